//! `galley test` and `galley test impacted`.

use anyhow::{Context as _, Result};
use serde_json::json;

use super::errand::{Errand, Shows};
use super::{Context, FAILED, TIMED_OUT, console};
use crate::apply::{self, Span};
use crate::checks::Framework;
use crate::checks::junit::{Verdict, tally};
use crate::repo::{Layer, RelPath};
use crate::session::{Review, TestRun, TestVerdict, Trial};

pub const NO_TESTS: &str = "no tests were found; set `command` under `[test]` in .galley/config.toml";

#[derive(Debug, clap::Subcommand)]
pub enum Which {
    /// Run all the tests, as `galley test` does
    All,
    /// Run the tests that a change can affect
    Impacted {
        /// Count all that differs from this revision; by default, what is uncommitted
        #[arg(long, value_name = "REF")]
        changed_from: Option<String>,
        #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
        framework: Framework,
    },
}

pub fn run(context: &Context, which: Option<Which>) -> Result<u8> {
    let errand = context.errand(Review::default(), Shows::Output)?;
    errand.session.workspace.approvals.ensure_tests_allowed()?;
    let (run, reason) = match which {
        None | Some(Which::All) => (Some(errand.session.test_everything(&errand.cancel)?.context(NO_TESTS)?), None),
        Some(Which::Impacted { changed_from, framework }) => {
            impacted(context, &errand, changed_from.as_deref(), framework)?
        }
    };
    let code = run.as_ref().map_or(0, |run| match run.verdict {
        TestVerdict::Passed => 0,
        TestVerdict::TimedOut => TIMED_OUT,
        TestVerdict::Failed | TestVerdict::NoTests => FAILED,
    });
    let cases = run.as_ref().map_or(&[][..], |run| &run.cases);
    let report = context.project.own_path("reports/junit.xml");
    let failing: Vec<String> =
        cases.iter().filter(|case| case.verdict == Verdict::Failed).map(|case| case.full_name()).collect();
    run.iter().flat_map(|run| &run.caveat).for_each(console::tell);
    if context.flags.json {
        console::print_json(&json!({
            "type": "result", "ok": code == 0, "exit_code": code, "selection": reason, "report": run.as_ref().map(|_| report.to_string_lossy()),
            "passed": tally(cases, Verdict::Passed), "skipped": tally(cases, Verdict::Skipped), "failed": failing.len(), "failing": failing,
            "summary": run.as_ref().map(|run| &run.summary),
        }));
    } else {
        let names: String = failing.iter().take(50).map(|name| format!("failed: {name}\n")).collect();
        console::print(&format!("{names}{}\n", run.map_or("no test ran".to_owned(), |run| run.summary)));
    }
    Ok(code)
}

fn impacted(
    context: &Context,
    errand: &Errand,
    from: Option<&str>,
    framework: Framework,
) -> Result<(Option<TestRun>, Option<String>)> {
    let session = &errand.session;
    let trial = Trial { layer: &Layer::new(), cancel: &errand.cancel };
    let changes = match from {
        Some(revision) => apply::changes(&context.project, Span::ToFiles(revision))
            .context("cannot tell what has changed; check --changed-from")?,
        None => apply::changes(&context.project, Span::ToFiles("HEAD")).unwrap_or_default(),
    };
    let changed: Vec<RelPath> = changes.into_iter().map(|write| write.path).collect();
    let selection = session.select_tests(&changed, framework, trial)?.context(NO_TESTS)?;
    let run = selection.plan.map(|plan| session.run_tests(&plan, trial)).transpose()?;
    // With no run, an empty report would pass for a good one.
    run.iter().try_for_each(|run| session.write_junit(run, trial.layer).map(drop))?;
    Ok((run, Some(selection.reason)))
}
