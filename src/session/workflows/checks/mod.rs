//! Tests, pre-commit checks and linters, run on the stage.

mod accepted;
mod checker;
mod suite;
mod test_run;

use std::{fs, io};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::apply::{self, Span};
use crate::checks::{Framework, Scope};
use crate::repo::{Layer, Project, RelPath};
use crate::workspace::Workspace;
pub use accepted::{accepted_layer, blame, refuse_outdated_pass, test_accepted};
pub use checker::{Checker, JUNIT_REPORT, TestFailures};
pub use test_run::{TestRun, TestVerdict};

pub const NO_TESTS: &str = "no tests were found; set `command` under `[test]` in .galley/config.toml";

/// Runs the pre-commit checks and the affected tests on the whole draft. They only inform the review.
pub fn check_proposal(workspace: &Workspace, cancel: &CancellationToken) -> Result<()> {
    let layer = workspace.draft.snapshot().proposed();
    let checker = Checker::new(workspace, &layer, cancel);
    let files: Vec<RelPath> = layer.keys().cloned().collect();
    let mut checks = checker.precommit_checks(&files)?;
    for check in &mut checks {
        check.is_required = false;
    }
    checker.run_precommit(&checks)?;
    if let Some(selection) = checker.select_tests(&files, Framework::Auto)? {
        checker.run_selected(&selection)?;
    }
    Ok(())
}

/// Runs all the tests on the user's files, and writes their report. Returns `None` if the project has no tests.
pub fn test_all(workspace: &Workspace, cancel: &CancellationToken) -> Result<Option<TestRun>> {
    let project = &workspace.project;
    remove_report(project, JUNIT_REPORT)?;
    // From the root, every package is tested anyway.
    let changed = if project.started_in.as_os_str().is_empty() { Vec::new() } else { uncommitted_files(project) };
    let no_changes = Layer::new();
    let checker = Checker::new(workspace, &no_changes, cancel);
    let Some(plan) = checker.plan(&changed, Scope::All)? else { return Ok(None) };
    let run = checker.run_tests(&plan)?;
    checker.write_junit(&run)?;
    Ok(Some(run))
}

pub struct AffectedTests {
    /// `None` if the change affects no test.
    pub run: Option<TestRun>,
    /// Why these tests were chosen.
    pub reason: String,
}

/// Runs the tests that can be affected by what differs from `revision`, or by default from HEAD.
pub fn test_affected(
    workspace: &Workspace,
    revision: Option<&str>,
    framework: Framework,
    cancel: &CancellationToken,
) -> Result<AffectedTests> {
    let changed = match revision {
        Some(revision) => {
            changed_files(&workspace.project, revision).context("cannot tell what has changed; check --changed-from")?
        }
        None => uncommitted_files(&workspace.project),
    };
    let no_changes = Layer::new();
    let checker = Checker::new(workspace, &no_changes, cancel);
    let selection = checker.select_tests(&changed, framework)?.context(NO_TESTS)?;
    // With no run there is no report, since an empty one would pass for a good one.
    let Some(run) = checker.run_selected(&selection)? else {
        return Ok(AffectedTests { run: None, reason: selection.reason });
    };
    checker.write_junit(&run)?;
    Ok(AffectedTests { run: Some(run), reason: selection.reason })
}

/// Call it before a report is made anew, so that a run which fails leaves no older report to pass for its own.
pub fn remove_report(project: &Project, name: &str) -> Result<()> {
    let path = project.own_file(name)?;
    match fs::remove_file(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove the old report {}", path.display())),
    }
}

fn changed_files(project: &Project, revision: &str) -> Result<Vec<RelPath>> {
    Ok(apply::changes(project, Span::ToFiles(revision))?.into_iter().map(|write| write.path).collect())
}

/// Empty in a project without git or without a commit.
fn uncommitted_files(project: &Project) -> Vec<RelPath> {
    changed_files(project, "HEAD").unwrap_or_else(|error| {
        tracing::debug!("no uncommitted files are known: {error:#}");
        Vec::new()
    })
}
