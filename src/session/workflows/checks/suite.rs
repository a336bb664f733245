//! Runs one test suite on the checks' stage, and judges its output.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::test_run::TestRun;
use crate::checks::{self, Evidence, Runner, Suite, TestOutputReader};
use crate::repo::{Layer, RelPath};
use crate::stage::{Builds, Command, Confinement, Exit, StageRole};
use crate::workspace::{CommandRequest, CommandResult, Output, Workspace};

const TAIL_LINES: usize = 20;

/// How pytest, and unittest from Python 3.12, say that they found no test.
const PYTHON_FOUND_NONE: Exit = Exit::Code(5);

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
    let line = checks::reporting(suite, suite.narrowed.as_ref().unwrap_or(&suite.line), view);
    let mut command = Command::shell(&line, workspace.config.get().settings.test.timeout_secs.into());
    command.confinement = confinement;
    command.extras.builds = builds;
    let request = CommandRequest { role: StageRole::Check, command, layer: Some(layer), call, cancel };
    let mut reader = TestOutputReader::default();
    let CommandResult { exit, output, caveat, .. } =
        workspace.commands.run(&request, &mut |piece| reader.push(piece))?;

    let (counts, printed) = reader.finish_with_cases();
    let tail = tail_of(&output);
    let evidence = Evidence {
        passed: exit.is_success(),
        counts: counts.as_ref(),
        printed,
        report: &read_report(workspace)?,
        output: &tail,
        root: &workspace.project.root.to_string_lossy(),
    };
    let evidence = evidence.settle(suite.status(view));
    let counts = evidence.counts();
    let passed = evidence.passed;
    let none_ran = match &counts {
        Some(counts) => counts.passed == 0 && counts.failed == 0,
        None => suite.always_counts() || suite.passes_over_its_tests(view),
    };
    let ended_well = passed || (exit == PYTHON_FOUND_NONE && suite.runner == Runner::Python);
    let is_empty = ended_well && none_ran;
    if is_empty && suite.narrowed.is_some() {
        let whole = Suite { narrowed: None, ..suite.clone() };
        return run(workspace, &whole, Launch { builds: Builds::Reused, ..launch });
    }
    let label = workspace.secrets.redact(&suite.label());
    let run = if is_empty {
        TestRun::empty(suite.a_test_file(view))
    } else if exit.is_success() && !passed {
        TestRun::failed_silently(counts, evidence.cases(&label))
    } else {
        TestRun::ended(exit, counts, evidence.cases(&label))
    };
    Ok((TestRun { tail, caveat, ..run }, output))
}

pub(super) fn tail_of(output: &Output) -> String {
    let lines: Vec<&str> = output.text.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

/// What the last check wrote to `$GALLEY_REPORT`. Empty if it wrote nothing that can be read.
pub(super) fn read_report(workspace: &Workspace) -> Result<Vec<u8>> {
    match workspace.commands.read_ignored(StageRole::Check, &RelPath::new(checks::REPORT_FILE)?) {
        Ok(Some(report)) => Ok(workspace.secrets.redact(&String::from_utf8_lossy(report.bytes())).into_bytes()),
        Ok(None) => Ok(Vec::new()),
        Err(error) => {
            tracing::warn!("a check's report cannot be read: {error}");
            Ok(Vec::new())
        }
    }
}
