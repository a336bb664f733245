//! Commands that the user starts: the tests on the accepted lines, the search for a hunk to blame, and their own.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::checks::Trial;
use crate::checks;
use crate::draft::{Decision, Draft};
use crate::journal::{Event, Level, TestResult, Transient};

use crate::repo::Layer;
use crate::stage::{Command, Exit, Purpose, Reach};
use crate::tools::{Output, Run};

const USER_COMMAND_TIMEOUT: Duration = Duration::from_secs(3_600);

pub(super) fn accepted_layer(draft: &Draft) -> Layer {
    draft.layer_with(|_, _, decision| decision == Decision::Accepted)
}

impl Shared {
    /// The shell line that tests the accepted lines.
    fn accepted_test_line(&self, draft: &Draft) -> Result<String> {
        self.test_line(&accepted_layer(draft))?
            .context("No tests were found. Set `command` under `[test]` in .galley/config.toml.")
    }

    pub(super) fn test(&self, cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.workspace;
        workspace.follow()?;
        let (tree, draft) = (checks::tree_fingerprint(&workspace.project), workspace.draft());
        let line = self.accepted_test_line(&draft)?;
        let run = match self.run_tests(&line, Trial { layer: &accepted_layer(&draft), cancel }) {
            Err(_) if cancel.is_cancelled() => return Ok(()),
            run => run?,
        };
        let result = TestResult {
            command: workspace.redact(&line),
            passed: run.exit.is_success(),
            summary: run.summary,
            failing: run.failing,
            caveat: run.caveat,
            selection: draft.accepted_fingerprint(),
            tree,
        };
        workspace.recorder.emit(Event::Tested { result });
        workspace.check_tests(Some(checks::tree_fingerprint(&workspace.project)));
        Ok(())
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
        let line = self.accepted_test_line(&draft)?;
        let command = self.check_command(&line, cancel)?;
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
