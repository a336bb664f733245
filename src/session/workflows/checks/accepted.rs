//! The tests on the accepted lines, and the search for the hunk that makes them fail.

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::checker::Checker;
use super::test_run::TestVerdict;
use crate::checks::{self, FullFingerprint, TestPlan};
use crate::draft::{Decision, Draft};
use crate::error::Failure;
use crate::protocol::{Event, Level, TestResult, Transient};
use crate::repo::Layer;
use crate::stage::Confinement;
use crate::workspace::{Output, Workspace};

/// The changes that make the user's tree hold just the accepted lines.
pub fn accepted_layer(draft: &Draft) -> Layer {
    draft.layer_with(|_, _, decision| decision == Decision::Accepted)
}

fn require_tests(checker: Checker<'_>) -> Result<TestPlan> {
    checker.test_plan()?.context("No tests were found. Set `command` under `[test]` in .galley/config.toml.")
}

/// Records the result, with the selection and the tree that it holds for.
pub fn test_accepted(workspace: &Workspace, cancel: &CancellationToken) -> Result<()> {
    workspace.draft.merge_saves()?;
    // To test again what has not changed is to ask for the result with the real secrets.
    if fresh_result(workspace).is_some_and(|result| result.read_stand_ins) {
        workspace.real_secrets.offer(cancel);
    }
    let FullFingerprint { tree, unwatched, caveat: tree_caveat } = checks::full_fingerprint(&workspace.project);
    let draft = workspace.draft.snapshot();
    let layer = accepted_layer(&draft);
    let checker = Checker::new(workspace, &layer, cancel);
    let plan = require_tests(checker)?;
    let run = checker.run_tests(&plan)?;
    let caveats = [run.caveat, workspace.real_secrets.caveat(&run.stand_ins), tree_caveat];
    let result = TestResult {
        command: workspace.secrets.redact(&plan.lines()),
        passed: run.verdict == TestVerdict::Passed,
        no_tests: run.verdict == TestVerdict::NoTests,
        summary: run.summary,
        failing: run.failing,
        caveat: caveats.into_iter().flatten().reduce(|first, second| format!("{first}; {second}")),
        selection: checks::selection_fingerprint(&draft),
        tree,
        unwatched: Some(unwatched),
        read_stand_ins: !run.stand_ins.is_empty(),
    };
    workspace.recorder.emit(Event::Tested { result });
    workspace.draft.update_test_freshness(Some(checks::tree_fingerprint(&workspace.project)));
    Ok(())
}

/// The last result, unless the selection or the tree has changed since.
fn fresh_result(workspace: &Workspace) -> Option<TestResult> {
    workspace.recorder.read(|state| {
        let tests = state.tests.as_ref().filter(|tests| !tests.selection_changed && !tests.tree_changed)?;
        Some(tests.result.clone())
    })
}

/// Looks at the tree if the last result still counts as fresh, since ignored folders are not watched.
fn recheck_freshness(workspace: &Workspace) {
    let Some(result) = fresh_result(workspace) else { return };
    let FullFingerprint { tree, unwatched, .. } = checks::full_fingerprint(&workspace.project);
    let is_unedited = result.unwatched.is_none_or(|tested| tested == unwatched);
    // Any other hash than the tested tree's makes the result stale.
    workspace.draft.update_test_freshness(Some(if is_unedited { tree } else { unwatched }));
}

/// Fails if a pass is on show that no longer holds. It is then shown as stale, so a second try goes through.
pub fn refuse_outdated_pass(workspace: &Workspace) -> Result<(), Failure> {
    if !fresh_result(workspace).is_some_and(|result| result.passed) {
        return Ok(());
    }
    recheck_freshness(workspace);
    if fresh_result(workspace).is_some() {
        return Ok(());
    }
    Err(Failure::not_now(
        "Nothing was written: your files or packages have changed since the tests passed. Test again, or apply again.",
    ))
}

/// Runs the tests on subsets of the accepted hunks, and records which of them makes the tests fail.
pub fn blame(workspace: &Workspace, cancel: &CancellationToken) -> Result<()> {
    recheck_freshness(workspace);
    if fresh_result(workspace).is_none() {
        test_accepted(workspace, cancel)?;
    }
    let Some(result) = fresh_result(workspace) else {
        bail!(Failure::not_now("The files or the accepted lines changed while the tests ran. Try again."));
    };
    if result.passed || result.no_tests {
        bail!(Failure::not_now("The accepted lines pass, so there is no hunk to blame."));
    }
    let draft = workspace.draft.snapshot();
    let failing = accepted_layer(&draft);
    let checker = Checker::new(workspace, &failing, cancel);
    let plan = require_tests(checker)?;
    let confinement = checker.confinement()?;
    warn_of_real_effects(workspace, confinement);

    // The entry of Logs shows a search that fails.
    workspace.calls.record("blame", &plan.lines(), |call| {
        let mut runs = Vec::new();
        let found = checks::find_blame(&draft, &mut |layer, trying| {
            if *layer == failing {
                return Ok(false);
            }
            let label = format!("run {}: {trying}", runs.len() + 1);
            workspace.recorder.emit(Transient::Progress(label.clone()));
            // Each subset gets a plan of its own, since it may lack a package or its tests.
            let checker = Checker::new(workspace, layer, cancel);
            let run = checker.run_tests_in_call(&checker.test_plan()?.unwrap_or_default(), confinement, call)?;
            runs.push(format!("{label}: {}", if run.has_failed() { "fails" } else { "passes" }));
            if cancel.is_cancelled() {
                bail!(Failure::cancelled());
            }
            Ok(!run.has_failed())
        });
        workspace.recorder.emit(Transient::Progress(String::new()));
        let found = found?;
        let verdict = found.describe(&draft);
        workspace.recorder.emit(Event::Blamed { verdict: verdict.clone(), hunk: found.first_hunk().cloned() });
        Ok(Output::new(&verdict, format!("{}\n{verdict}", runs.join("\n"))))
    });
    Ok(())
}

fn warn_of_real_effects(workspace: &Workspace, confinement: Confinement) {
    let config = workspace.config.get();
    let sandbox = &config.settings.sandbox;
    let is_sealed = sandbox.ports.is_empty() && sandbox.sockets.is_empty() && sandbox.writable.is_empty();
    if confinement == Confinement::Unconfined || !is_sealed {
        let text =
            "The tests will run many times, and what they write outside the sandbox, such as to a database, is real.";
        workspace.recorder.notice(Level::Warning, text);
    }
}
