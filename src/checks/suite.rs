//! Runs of the project's tests, all or some, that give a result for each test.

use anyhow::Result;

use super::junit::{self, Case, Verdict};
use super::{TestCounts, detect};
use crate::repo::View;

/// Where a command on the stage leaves what Galley is to read. Its folder is ignored in every project.
pub const REPORT_FILE: &str = "target/.galley-run/report";

/// Runs a shell line on the stage, and gives what it wrote to `$GALLEY_REPORT`.
pub type Ask<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Framework {
    Auto,
    Cargo,
    Npm,
    Pytest,
    Ctest,
}

/// `line`, with `$GALLEY_REPORT` naming a fresh `REPORT_FILE`.
pub fn with_report(line: &str) -> String {
    format!(
        "export GALLEY_REPORT=\"$PWD/{REPORT_FILE}\"; mkdir -p \"${{GALLEY_REPORT%/*}}\"; rm -f \"$GALLEY_REPORT\"\n{line}"
    )
}

/// `line`, in which a runner that can writes a report of its own. The others' output is read instead.
pub fn reporting(line: &str, view: View<'_>) -> String {
    let flags =
        match detect::test_script(view).filter(|_| detect::is_test_script(line)).as_deref().and_then(detect::runner_of)
        {
            Some("jest") => " --json --outputFile=\"$GALLEY_REPORT\"",
            Some("vitest") => " --reporter=default --reporter=json --outputFile=\"$GALLEY_REPORT\"",
            _ => "",
        };
    let line = if flags.is_empty() { line.to_owned() } else { detect::with_script_arguments(line, flags) };
    with_report(&format!("export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS --junitxml=\\\"$GALLEY_REPORT\\\"\"\n{line}"))
}

/// What is known of a finished run.
pub struct Evidence<'a> {
    pub passed: bool,
    pub counts: Option<&'a TestCounts>,
    /// Those that the output named.
    pub printed: Vec<Case>,
    pub report: &'a [u8],
    /// The end of the output.
    pub output: &'a str,
    pub root: &'a str,
}

impl Evidence<'_> {
    /// A run that failed always has a failed case, and one whose tests cannot be told apart is a case itself.
    pub fn cases(self, command: &str) -> Vec<Case> {
        let reported = junit::read(&String::from_utf8_lossy(self.report)).ok();
        let reported = reported.or_else(|| junit::read_jest(&serde_json::from_slice(self.report).ok()?, self.root));
        let mut cases = reported.filter(|reported| reported.len() >= self.printed.len()).unwrap_or(self.printed);
        let none_ran = self.counts.is_some_and(|counts| counts.passed == 0 && counts.failed == 0);
        if (cases.is_empty() && !none_ran) || (!self.passed && junit::tally(&cases, Verdict::Failed) == 0) {
            let verdict = if self.passed { Verdict::Passed } else { Verdict::Failed };
            cases.push(Case { name: command.to_owned(), verdict, ..Case::default() });
        }
        // Only the first gets the output, or the report would grow with its square.
        if let Some(case) = cases.iter_mut().find(|case| case.verdict == Verdict::Failed && case.detail.is_empty()) {
            self.output.clone_into(&mut case.detail);
        }
        cases
    }
}
