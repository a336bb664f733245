//! Commands that the user starts: the tests on the accepted lines, the search for a hunk to blame, and their own.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::checks::{Launch, Trial, run_suite};
use super::test_run::{TestRun, TestVerdict};
use crate::checks::{self, TestPlan};
use crate::draft::{Decision, Draft};
use crate::protocol::{Event, Level, TestResult, Transient};

use crate::repo::Layer;
use crate::stage::{Command, Purpose, Reach};
use crate::workspace::{CommandRequest, Output};

const USER_COMMAND_TIMEOUT: Duration = Duration::from_secs(3_600);

pub(super) fn accepted_layer(draft: &Draft) -> Layer {
    draft.layer_with(|_, _, decision| decision == Decision::Accepted)
}

impl Shared {
    fn accepted_plan(&self, draft: &Draft) -> Result<TestPlan> {
        self.plan_for(&accepted_layer(draft))?
            .context("No tests were found. Set `command` under `[test]` in .galley/config.toml.")
    }

    pub(super) fn test(&self, cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.workspace;
        workspace.draft.merge_saves()?;
        let tree = checks::tree_fingerprint(&workspace.project);
        let draft = workspace.draft.snapshot();
        let plan = self.accepted_plan(&draft)?;
        let run = match self.run_tests(&plan, Trial { layer: &accepted_layer(&draft), cancel }) {
            Err(_) if cancel.is_cancelled() => return Ok(()),
            run => run?,
        };
        let result = TestResult {
            command: workspace.secrets.redact(&plan.lines()),
            passed: run.verdict == TestVerdict::Passed,
            no_tests: run.verdict == TestVerdict::NoTests,
            summary: run.summary,
            failing: run.failing,
            caveat: run.caveat,
            selection: checks::selection_fingerprint(&draft),
            tree,
        };
        workspace.recorder.emit(Event::Tested { result });
        workspace.draft.update_test_freshness(Some(checks::tree_fingerprint(&workspace.project)));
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
                    .map(|tests| tests.result.passed || tests.result.no_tests)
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
        let draft = workspace.draft.snapshot();
        let plan = self.accepted_plan(&draft)?;
        let reach = self.check_reach(cancel)?;
        let opened = &workspace.config.get().settings.sandbox;
        if !(opened.ports.is_empty() && opened.sockets.is_empty() && opened.writable.is_empty()) || reach == Reach::Open
        {
            workspace.recorder.notice(Level::Warning, "The tests will run many times, and what they write outside the sandbox, such as to a database, is real.");
        }
        let failing = accepted_layer(&draft);
        let mut runs = Vec::new();
        workspace.calls.record("blame", &plan.lines(), |call| {
            let found = checks::find_blame(&draft, &mut |layer, trying| {
                if *layer == failing {
                    return Ok(false);
                }
                let label = format!("run {}: {trying}", runs.len() + 1);
                workspace.recorder.emit(Transient::Progress(label.clone()));
                // Each part is judged as `t` would judge it, since it may lack a package or its tests.
                let run = TestRun::of_plan(&self.plan_for(layer)?.unwrap_or_default(), |suite, builds| {
                    Ok(run_suite(workspace, suite, Trial { layer, cancel }, Launch { reach, builds, call })?.0)
                })?;
                runs.push(format!("{label}: {}", if run.has_failed() { "fails" } else { "passes" }));
                if cancel.is_cancelled() { bail!("cancelled") } else { Ok(!run.has_failed()) }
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
        workspace.calls.record("!", line, |call| {
            Ok(workspace
                .commands
                .run(&CommandRequest { purpose: Purpose::User, command, layer: None, call, cancel }, &mut |_| {})?
                .output)
        });
        Ok(())
    }
}
