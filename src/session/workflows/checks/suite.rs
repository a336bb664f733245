//! Runs one test suite on the checks' stage, and judges its output.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::test_run::TestRun;
use crate::checks::{self, Suite, SuiteOutput, SuiteResult, SuiteVerdict, TestOutputReader};
use crate::error::ErrorCode;
use crate::repo::{Layer, RelPath};
use crate::stage::{Builds, Command, Confinement, StageRole};
use crate::workspace::{CommandRequest, CommandResult, Output, Workspace};

const TAIL_LINES: usize = 20;

/// How a suite's command is started.
#[derive(Clone, Copy)]
pub(super) struct Launch<'a> {
    pub layer: &'a Layer,
    pub confinement: Confinement,
    pub builds: Builds,
    /// The entry of Logs that the output goes to.
    pub call: u64,
    pub cancel: &'a CancellationToken,
}

/// If the tests that the suite was narrowed to are none, or are all skipped, the whole suite runs.
pub(super) fn run(workspace: &Workspace, suite: &Suite, launch: Launch<'_>) -> Result<(TestRun, Output)> {
    let Launch { layer, confinement, builds, call, cancel } = launch;
    let view = workspace.project.view(layer);
    let line = checks::suite_line(suite, view);
    let mut command = Command::shell(&line, workspace.config.get().settings.test.timeout_secs.into());
    command.confinement = confinement;
    command.extras.builds = builds;
    let request = CommandRequest { role: StageRole::Check, command, layer: Some(layer), call, cancel };
    let mut reader = TestOutputReader::default();
    let CommandResult { exit, output, caveat, stand_ins, .. } =
        workspace.commands.run(&request, &mut |piece| reader.push(piece))?;

    let tail = tail_of(&output);
    let report = read_report(workspace, cancel)?;
    let label = workspace.secrets.redact(&suite.label());
    let suite_output = SuiteOutput { exit, printed: reader.finish(), report: &report, tail: &tail, label: &label };
    let SuiteResult { verdict, counts, cases } = checks::judge_suite(suite, view, suite_output);
    let run = match verdict {
        SuiteVerdict::NoneRan { .. } if suite.is_narrowed() => {
            return run(workspace, &suite.widened(), Launch { builds: Builds::Reused, ..launch });
        }
        SuiteVerdict::NoneRan { test_file } => TestRun::empty(test_file),
        SuiteVerdict::FailedSilently => TestRun::failed_silently(counts, cases),
        SuiteVerdict::Passed | SuiteVerdict::Failed => TestRun::ended(exit, counts, cases),
    };
    Ok((TestRun { tail, caveat, stand_ins, ..run }, output))
}

pub(super) fn tail_of(output: &Output) -> String {
    let lines: Vec<&str> = output.text.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

/// What the last check wrote to `$GALLEY_REPORT`. Empty if it wrote nothing that can be read.
pub(super) fn read_report(workspace: &Workspace, cancel: &CancellationToken) -> Result<Vec<u8>> {
    match workspace.commands.read_ignored(StageRole::Check, &RelPath::new(checks::REPORT_FILE)?, cancel) {
        Ok(Some(report)) => Ok(workspace.secrets.redact(&String::from_utf8_lossy(report.bytes())).into_bytes()),
        Ok(None) => Ok(Vec::new()),
        Err(error) if ErrorCode::of(&error) == ErrorCode::Cancelled => Err(error),
        Err(error) => {
            tracing::warn!("a check's report cannot be read: {error}");
            Ok(Vec::new())
        }
    }
}
