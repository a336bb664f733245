//! The end of a goal: all the tests run on what was applied, and the outcome goes into `update_plan.yaml`.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::apply::ApplyOutcome;
use super::checks::{self as check_workflows, TestRun};
use crate::checks::junit::{Verdict, tally};
use crate::protocol::{Level, Step, StepStatus, Transient};
use crate::reports::{self, Goal};
use crate::text::count;
use crate::workspace::Workspace;

const MAX_SHOWN_GOALS: usize = 100;
const MAX_SHOWN_CHARS: usize = 500;
const DONE: &str = "done";
const FAILED: &str = "failed";

/// Records the goal whether or not it was reached. Fails if the apply failed, or if the tests do.
pub fn finish(
    workspace: &Workspace,
    goal: &str,
    applied: Result<ApplyOutcome>,
    cancel: &CancellationToken,
) -> Result<ApplyOutcome> {
    let mut record = Goal { step: workspace.secrets.scrubber().request(goal), ..Goal::default() };
    let outcome = applied.and_then(|mut applied| {
        record.commit = applied.commit.as_ref().map(|commit| format!("{commit:.7}"));
        let run = match applied.full_test_run.take() {
            Some(run) => Some(run),
            None => check_workflows::test_all(workspace, cancel)?,
        };
        record.notes = Some(describe(run.as_ref()));
        if let Some(run) = run {
            run.require_success()?;
        }
        Ok(applied)
    });
    record.status = if outcome.is_ok() { DONE } else { FAILED }.to_owned();
    if let (None, Err(error)) = (&record.notes, &outcome) {
        record.notes = Some(workspace.secrets.redact(&format!("{error:#}")));
    }
    if let Err(error) = reports::record_goal(&workspace.project, &record) {
        workspace.recorder.notice(Level::Error, workspace.secrets.redact(&format!("{error:#}")));
    }
    show(workspace);
    outcome
}

fn describe(run: Option<&TestRun>) -> String {
    let Some(run) = run else { return "No tests were found.".to_owned() };
    let all = count(run.cases.len(), "test", "tests");
    let failed = count(tally(&run.cases, Verdict::Failed), "failure", "failures");
    format!("JUnit: {all}, {failed}\n{}", run.tail)
}

/// Sends the project's latest goals to the Plan pane.
pub fn show(workspace: &Workspace) {
    let goals = reports::goals(&workspace.project).unwrap_or_else(|error| {
        tracing::warn!("the goals are not shown: {error:#}");
        Vec::new()
    });
    let step = |goal: &Goal| Step {
        text: goal.step.chars().take(MAX_SHOWN_CHARS).collect(),
        status: match goal.status.as_str() {
            DONE => StepStatus::Done,
            FAILED => StepStatus::Failed,
            _ => StepStatus::Pending,
        },
    };
    let latest = &goals[goals.len().saturating_sub(MAX_SHOWN_GOALS)..];
    workspace.recorder.emit(Transient::Goals(latest.iter().map(step).collect()));
}
