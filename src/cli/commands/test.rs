//! `galley test` and `galley test impacted`.

use anyhow::{Context as _, Result};
use serde_json::json;

use crate::checks::Framework;
use crate::checks::junit::{Verdict, tally};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::progress::Detail;
use crate::cli::status::Status;
use crate::error::ErrorCode;
use crate::session::Start;
use crate::session::workflows::checks::{JUNIT_REPORT, NO_TESTS, TestRun, TestVerdict};

const MAX_NAMED_FAILURES: usize = 50;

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

pub fn run(context: &Context, which: Option<Which>) -> Result<Output> {
    let session = context.one_shot(Start::default(), Detail::Output)?;
    match which {
        None | Some(Which::All) => Ok(describe(context, Some(&session.test_all()?.context(NO_TESTS)?), None)),
        Some(Which::Impacted { changed_from, framework }) => {
            let affected = session.test_affected(changed_from.as_deref(), framework)?;
            Ok(describe(context, affected.run.as_ref(), Some(&affected.reason)))
        }
    }
}

/// `selection` says why these tests were chosen.
fn describe(context: &Context, run: Option<&TestRun>, selection: Option<&str>) -> Output {
    let status = match run.map(|run| run.verdict) {
        None | Some(TestVerdict::Passed) => Status::SUCCESS,
        Some(TestVerdict::TimedOut) => Status::of(ErrorCode::TimedOut),
        Some(TestVerdict::Failed | TestVerdict::NoTests) => Status::FAILED,
    };
    let cases = run.map_or(&[][..], |run| &run.cases);
    let failing: Vec<String> =
        cases.iter().filter(|case| case.verdict == Verdict::Failed).map(|case| case.full_name()).collect();
    let summary = run.map(|run| run.summary.as_str());
    let report = context.project().own_path(JUNIT_REPORT);
    let fields = json!({
        "selection": selection,
        "report": run.map(|_| report.to_string_lossy()),
        "passed": tally(cases, Verdict::Passed),
        "skipped": tally(cases, Verdict::Skipped),
        "failed": failing.len(),
        "failing": failing,
        "summary": summary,
        "all_tests": run.is_some_and(|run| !run.is_partial),
        "caveat": run.and_then(|run| run.caveat.as_deref()),
    });
    let names: String = failing.iter().take(MAX_NAMED_FAILURES).map(|name| format!("failed: {name}\n")).collect();
    let text = format!("{names}{}\n", summary.unwrap_or("no test ran"));
    Output::result(status, &text, fields)
}
