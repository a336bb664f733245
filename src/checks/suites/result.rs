//! Runs of the project's tests, all or some, that give a result for each test.

use std::collections::BTreeSet;

use anyhow::Result;

use super::counts::MAX_NAMES;
use super::detect;
use super::junit::{self, Case, Verdict};
use super::plan::{Runner, Status, Suite};
use crate::checks::TestCounts;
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

/// A line of `suite`'s as it is run from the root, with a report where the runner can write one. The others' output
/// is read instead.
pub fn reporting(suite: &Suite, line: &str, view: View<'_>) -> String {
    let script = detect::test_script(view, &suite.folder).filter(|_| detect::is_test_script(line));
    let line = match (suite.runner, script.as_deref().and_then(detect::runner_of)) {
        (_, Some("jest")) => detect::with_script_arguments(line, " --json --outputFile=\"$GALLEY_REPORT\""),
        (_, Some("vitest")) => {
            detect::with_script_arguments(line, " --reporter=default --reporter=json --outputFile=\"$GALLEY_REPORT\"")
        }
        // Maven leaves the reports of tests that are gone. Gradle does not, and may rightly run nothing again.
        (Runner::Maven, _) => {
            let reports = "find . -path '*/target/surefire-reports/TEST-*.xml'";
            format!("{reports} -exec rm -f {{}} +\n{}", gathering(line, reports))
        }
        (Runner::Gradle, _) => gathering(line, "find . -path '*/build/test-results/test*/TEST-*.xml'"),
        (Runner::Python, _) => format!("{}{line}", python_surroundings(suite, view)),
        _ => line.to_owned(),
    };
    let junit = "export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS --junitxml=\\\"$GALLEY_REPORT\\\"\"";
    with_report(&format!("{junit}\n{}", suite.shell_from_root(&line)))
}

/// `line`, followed by joining the JUnit files that `find` lists, without what the tests printed.
fn gathering(line: &str, find: &str) -> String {
    let without_output = r"/<system-(out|err)>/ { skip = 1 } !skip { print } /<\/system-(out|err)>/ { skip = 0 }";
    format!("{line}; status=$?\n{find} -exec awk '{without_output}' {{}} + > \"$GALLEY_REPORT\"; exit $status")
}

fn python_surroundings(suite: &Suite, view: View<'_>) -> String {
    // A check may have borrowed an environment that the user does not have yet.
    let mut lines =
        "for v in venv .venv; do if test -x $v/bin/python3; then PATH=\"$PWD/$v/bin:$PATH\"; fi; done\n".to_owned();
    let is_project = ["pyproject.toml", "setup.py"].iter().any(|name| detect::has(view, suite.folder.join(name)));
    if !suite.folder.as_os_str().is_empty() && !is_project {
        // With no manifest, its tests may import from their own folder or from the root.
        lines += "export PYTHONPATH=\"${PYTHONPATH:+$PYTHONPATH:}$OLDPWD\"\n";
    }
    lines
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
    /// Takes back the pass of a run in which tests failed, as after `| tee` or `|| true`. Where the status is the
    /// runner's own, only its report can do so: a passing test may print what looks like a failure.
    pub fn settle(mut self, status: Status) -> Self {
        if !self.passed {
            return self;
        }
        let reported = self.reported().unwrap_or_default();
        let named = |verdict| reported.iter().filter(move |case| case.verdict == verdict).map(Case::full_name);
        // A test that is run again until it passes is in the report twice.
        let passing: BTreeSet<String> = named(Verdict::Passed).collect();
        let is_printed = status == Status::Indirect && self.counts.as_ref().is_some_and(|counts| counts.failed > 0);
        self.passed = !is_printed && named(Verdict::Failed).all(|name| passing.contains(&name));
        if self.passed {
            self.printed.retain(|case| case.verdict != Verdict::Failed);
        }
        self
    }

    fn reported(&self) -> Option<Vec<Case>> {
        let reported = junit::read(&String::from_utf8_lossy(self.report)).ok();
        reported.or_else(|| junit::read_jest(&serde_json::from_slice(self.report).ok()?, self.root))
    }

    /// As the output gives them, or else the report.
    pub fn counts(&self) -> Option<TestCounts> {
        let counts = self.counts.cloned().or_else(|| {
            let cases = self.reported()?;
            let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped]
                .map(|verdict| junit::tally(&cases, verdict) as u64);
            let failing = cases.iter().filter(|case| case.verdict == Verdict::Failed).take(MAX_NAMES);
            Some(TestCounts { passed, failed, skipped, failing: failing.map(Case::full_name).collect() })
        })?;
        Some(if self.passed { TestCounts { failed: 0, failing: Vec::new(), ..counts } } else { counts })
    }

    /// A run that failed always has a failed case, and one whose tests cannot be told apart is a case itself.
    pub fn cases(self, command: &str) -> Vec<Case> {
        let mut cases = self.reported().filter(|reported| reported.len() >= self.printed.len()).unwrap_or(self.printed);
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
