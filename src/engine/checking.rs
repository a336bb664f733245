//! Commands that the user starts: the tests on the accepted lines, the search for a hunk to blame, and their own.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::checks::{self, TestOutputReader};
use crate::draft::{Decision, Draft};
use crate::journal::{Event, Level, TestResult, Transient};
use crate::policy::Act;
use crate::repo::Layer;
use crate::stage::{Command, Exit, Purpose, Reach};
use crate::tools::{Output, Run};

const USER_COMMAND_TIMEOUT: Duration = Duration::from_secs(3_600);

fn accepted_layer(draft: &Draft) -> Layer {
    draft.layer_with(|_, _, decision| decision == Decision::Accepted)
}

impl Shared {
    /// The test command for the accepted lines, once the policy allows it, and its shell line.
    fn test_command(&self, draft: &Draft, cancel: &CancellationToken) -> Result<(Command, String)> {
        let (workspace, config) = (&self.workspace, self.workspace.config());
        if config.trust.leaves_out("test.command") {
            bail!(
                "The project's test command is left out until you trust the project. Type /trust to see what that allows."
            );
        }
        let line = checks::test_command(workspace.project.view(&accepted_layer(draft)), &config.settings.test)
            .context("No tests were found. Set `command` under `[test]` in .galley/config.toml.")?;
        let reach = if workspace.permit(Act::Test, cancel)? { Reach::Confined } else { Reach::Open };
        Ok((Command { reach, ..Command::shell(&line, config.settings.test.timeout_secs.into()) }, line))
    }

    pub(super) fn test(&self, cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.workspace;
        workspace.follow()?;
        let (tree, draft) = (checks::tree_fingerprint(&workspace.project), workspace.draft());
        let (command, line) = self.test_command(&draft, cancel)?;
        let mut failure = None;
        workspace.log_call("test", &line, None, |call| {
            let mut reader = TestOutputReader::default();
            let run = Run { purpose: Purpose::Check, command, layer: Some(&accepted_layer(&draft)), call, cancel };
            let finished = workspace
                .run(&run, &mut |piece| reader.push(piece))
                .inspect_err(|error| failure = Some(anyhow::anyhow!("{error:#}")))?;
            if finished.exit == Exit::Cancelled {
                return Ok(finished.output);
            }
            let counts = reader.finish();
            let mut parts: Vec<String> = counts
                .iter()
                .flat_map(|counts| [(counts.failed, "failed"), (counts.passed, "passed"), (counts.skipped, "skipped")])
                .filter(|(number, _)| *number > 0)
                .map(|(number, word)| format!("{number} {word}"))
                .collect();
            // The exit status decides. Where the counts do not explain it, it is shown.
            match (finished.exit.is_success(), &counts) {
                (true, None) => parts.push("passed".to_owned()),
                (true, Some(_)) if parts.is_empty() => parts.push("no test ran".to_owned()),
                (false, counts)
                    if counts.as_ref().is_none_or(|counts| counts.failed == 0)
                        || !matches!(finished.exit, Exit::Code(_)) =>
                {
                    parts.insert(0, format!("failed ({})", finished.exit))
                }
                _ => {}
            }
            let result = TestResult {
                command: workspace.redact(&line),
                passed: finished.exit.is_success(),
                summary: parts.join(", "),
                failing: counts.unwrap_or_default().failing,
                caveat: finished.caveat,
                selection: draft.accepted_fingerprint(),
                tree,
            };
            let summary = result.summary.clone();
            workspace.recorder.emit(Event::Tested { result });
            workspace.check_tests(Some(checks::tree_fingerprint(&workspace.project)));
            Ok(Output { summary, ..finished.output })
        });
        failure.map_or(Ok(()), Err)
    }

    pub(super) fn blame(&self, cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.workspace;
        let fresh_result = || {
            workspace.recorder.read(|state| {
                state
                    .tests
                    .as_ref()
                    .filter(|tests| !tests.selection_changed && !tests.tree_changed)
                    .map(|tests| tests.result.passed)
            })
        };
        if fresh_result().is_none() {
            self.test(cancel)?;
        }
        match fresh_result() {
            Some(true) => bail!(super::NotNow("The accepted lines pass, so there is no hunk to blame.")),
            None => return Ok(()),
            Some(false) => {}
        }
        let draft = workspace.draft();
        let (command, line) = self.test_command(&draft, cancel)?;
        let opened = &workspace.config().settings.sandbox;
        if !(opened.ports.is_empty() && opened.sockets.is_empty() && opened.writable.is_empty())
            || command.reach == Reach::Open
        {
            workspace.recorder.notice(Level::Warning, "The tests will run many times, and what they write outside the sandbox, such as to a database, is real.");
        }
        let (failing, mut runs) = (accepted_layer(&draft), Vec::new());
        workspace.log_call("blame", &line, None, |call| {
            let found = checks::find_blame(&draft, &mut |layer, trying| {
                if *layer == failing {
                    return Ok(false);
                }
                let label = format!("run {}: {trying}", runs.len() + 1);
                workspace.recorder.emit(Transient::Progress(label.clone()));
                let run = Run { purpose: Purpose::Check, command: command.clone(), layer: Some(layer), call, cancel };
                let exit = workspace.run(&run, &mut |_| {})?.exit;
                runs.push(format!("{label}: {}", if exit.is_success() { "passes" } else { "fails" }));
                if exit == Exit::Cancelled { bail!("cancelled") } else { Ok(exit.is_success()) }
            });
            workspace.recorder.emit(Transient::Progress(String::new()));
            let found = found?;
            let verdict = found.describe(&draft);
            workspace.recorder.emit(Event::Blamed { verdict: verdict.clone(), hunk: found.first_hunk().cloned() });
            Ok(Output::new(&verdict, format!("{}\n{verdict}", runs.join("\n"))))
        });
        Ok(())
    }

    /// `!COMMAND`. It is the user's own, so it has their network and their home; only the project is the draft.
    pub(super) fn run_users_command(&self, line: &str, cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.workspace;
        let command = Command {
            reach: Reach::Open,
            folder: workspace.project.started_in.clone(),
            ..Command::shell(line, USER_COMMAND_TIMEOUT)
        };
        workspace.log_call("!", line, None, |call| {
            Ok(workspace.run(&Run { purpose: Purpose::User, command, layer: None, call, cancel }, &mut |_| {})?.output)
        });
        Ok(())
    }
}
