//! Judges a finished run of a suite, from its exit status, its output and its report.

use std::collections::BTreeSet;
use std::path::Path;

use super::counts::{MAX_NAMES, PrintedResults, TestCounts};
use super::junit::{self, Case, Verdict};
use super::suite::{Runner, Suite};
use super::{detect, plan, retries};
use crate::checks::project_files;
use crate::repo::{RelPath, View};
use crate::stage::Exit;
use crate::text::decode_text;

/// How pytest, and unittest from Python 3.12, say that they found no test.
const PYTHON_FOUND_NONE: Exit = Exit::Code(5);

/// What a run of `suite_line` left.
pub struct SuiteOutput<'a> {
    pub exit: Exit,
    pub printed: PrintedResults,
    /// What it wrote to `REPORT_FILE`.
    pub report: &'a [u8],
    /// The end of its output.
    pub tail: &'a str,
    /// The name of the one case that stands for a suite whose tests cannot be told apart.
    pub label: &'a str,
}

#[derive(Debug, PartialEq)]
pub enum SuiteVerdict {
    Passed,
    /// The command failed, or was stopped.
    Failed,
    /// Tests failed, but the command exited with 0, as after `| tee` or `|| true`.
    FailedSilently,
    /// The command ended well without running a test. `test_file` is one that it should have run.
    NoneRan {
        test_file: Option<RelPath>,
    },
}

pub struct SuiteResult {
    pub verdict: SuiteVerdict,
    pub counts: Option<TestCounts>,
    /// A suite that failed always has a failed case.
    pub cases: Vec<Case>,
}

pub fn judge_suite(suite: &Suite, view: View<'_>, output: SuiteOutput<'_>) -> SuiteResult {
    let SuiteOutput { exit, mut printed, report, tail, label } = output;
    let mut reported = read_report(report, &view.project.root);
    let passed =
        exit.is_success() && !has_hidden_failure(suite, view, &printed, reported.as_deref().unwrap_or_default());
    if passed {
        printed.forget_failures();
        if let Some(reported) = &mut reported {
            reported.retain(|case| case.verdict != Verdict::Failed);
        }
    }
    let counts = printed.counts().cloned().or_else(|| reported.as_deref().map(count));
    let none_ran = match &counts {
        Some(counts) => counts.passed == 0 && counts.failed == 0,
        None => always_prints_counts(suite.runner()) || skips_its_tests(suite, view),
    };
    let ended_well = passed || (exit == PYTHON_FOUND_NONE && suite.runner() == Runner::Python);
    if ended_well && none_ran {
        let verdict = SuiteVerdict::NoneRan { test_file: plan::a_test_file_of(view, suite) };
        return SuiteResult { verdict, counts, cases: Vec::new() };
    }

    let printed = printed.into_cases();
    let mut cases = reported.filter(|reported| reported.len() >= printed.len()).unwrap_or(printed);
    if cases.is_empty() || (!passed && junit::tally(&cases, Verdict::Failed) == 0) {
        let verdict = if passed { Verdict::Passed } else { Verdict::Failed };
        cases.push(Case { name: label.to_owned(), verdict, ..Case::default() });
    }
    // Only the first gets the output, or the report would grow with its square.
    if let Some(case) = cases.iter_mut().find(|case| case.verdict == Verdict::Failed && case.detail.is_empty()) {
        tail.clone_into(&mut case.detail);
    }
    let verdict = if passed {
        SuiteVerdict::Passed
    } else if exit.is_success() {
        SuiteVerdict::FailedSilently
    } else {
        SuiteVerdict::Failed
    };
    SuiteResult { verdict, counts, cases }
}

/// Whether a test failed for good in a run that exited with 0.
fn has_hidden_failure(suite: &Suite, view: View<'_>, printed: &PrintedResults, reported: &[Case]) -> bool {
    // A test that its runner repeats until it passes is in the report twice.
    let names = |verdict| reported.iter().filter(move |case| case.verdict == verdict).map(Case::full_name);
    let passing: BTreeSet<String> = names(Verdict::Passed).collect();
    if names(Verdict::Failed).any(|name| !passing.contains(&name)) {
        return true;
    }
    // A passing test may print what looks like a failure, so the output counts only where a script could lose the status.
    printed.counts().is_some_and(|counts| counts.failed > 0)
        && !has_runners_status(suite, view)
        && !printed.all_failures_passed_later(reported)
}

/// Whether the exit status of the suite's line is the test runner's own.
fn has_runners_status(suite: &Suite, view: View<'_>) -> bool {
    let is_one_call =
        || project_files::test_script(view, suite.folder()).as_deref().and_then(detect::node_runner_of).is_some();
    match suite.runner() {
        Runner::Node => is_one_call() || retries::only_repeats_its_runner(suite, view),
        Runner::Configured | Runner::Make => retries::only_repeats_its_runner(suite, view),
        Runner::Cargo | Runner::Go | Runner::Ctest | Runner::Python | Runner::Maven | Runner::Gradle => true,
    }
}

/// Whether Galley always learns of a test that this runner has run.
fn always_prints_counts(runner: Runner) -> bool {
    !matches!(runner, Runner::Configured | Runner::Make | Runner::Cargo | Runner::Node)
}

/// Whether a package has test files, and a script such as `echo no tests yet` in place of their runner.
fn skips_its_tests(suite: &Suite, view: View<'_>) -> bool {
    suite.runner() == Runner::Node
        && project_files::test_script(view, suite.folder()).is_some_and(|script| detect::runs_nothing(&script))
        && plan::a_test_file_of(view, suite).is_some()
}

/// The cases of a report in JUnit's format or in Jest's.
fn read_report(report: &[u8], root: &Path) -> Option<Vec<Case>> {
    let junit = junit::read(&decode_text(report)).ok();
    junit.or_else(|| junit::read_jest(&serde_json::from_slice(report).ok()?, &root.to_string_lossy()))
}

fn count(cases: &[Case]) -> TestCounts {
    let tally = |verdict| junit::tally(cases, verdict) as u64;
    let failing = cases.iter().filter(|case| case.verdict == Verdict::Failed).take(MAX_NAMES);
    TestCounts {
        passed: tally(Verdict::Passed),
        failed: tally(Verdict::Failed),
        skipped: tally(Verdict::Skipped),
        failing: failing.map(Case::full_name).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::{Scope, TestOutputReader, plan_tests};
    use crate::config::TestSettings;
    use crate::repo::Layer;
    use crate::testing::Scratch;

    const PYTEST_FAILS: &str =
        "FAILED tests/test_cart.py::Cart::test_rounds[1.5] - assert 1\n1 failed, 2 passed in 0.1s\n";
    const PYTEST_PASSES: &str = "1 passed, 2 deselected in 0.1s\n";

    /// The result of a `command` that printed `output` and exited with 0.
    fn judge(command: &str, files: &[(&str, &str)], output: &str, report: &str) -> SuiteResult {
        let scratch = Scratch::with(files);
        let no_draft = Layer::new();
        let view = scratch.project.view(&no_draft);
        let settings = TestSettings { command: Some(command.to_owned()), ..TestSettings::default() };
        let suite = &plan_tests(view, &settings, &[], Scope::All).unwrap().suites[0];
        let mut reader = TestOutputReader::default();
        reader.push(output.as_bytes());
        let printed = reader.finish();
        judge_suite(
            suite,
            view,
            SuiteOutput { exit: Exit::Code(0), printed, report: report.as_bytes(), tail: "", label: "" },
        )
    }

    fn passes(command: &str, files: &[(&str, &str)], output: &str, report: &str) -> bool {
        let result = judge(command, files, output, report);
        let has_passed = result.verdict == SuiteVerdict::Passed;
        assert_eq!(junit::tally(&result.cases, Verdict::Failed) == 0, has_passed, "{command}: {output}");
        assert_eq!(result.counts.unwrap().failed == 0, has_passed, "{command}: {output}");
        has_passed
    }

    #[test]
    fn a_script_that_only_repeats_its_runner_has_the_runners_status() {
        let output = format!("{PYTEST_FAILS}{PYTEST_PASSES}");
        let retry = "pytest -q || pytest -q --lf";
        let makefile = format!("all:\n\tcc a.c\ntest:\n\t@{retry}\n\nlint:\n\ttrue\n");
        let package = r#"{"scripts": {"test": "npx jest || npx jest --onlyFailures"}}"#;
        let script = format!("#!/bin/sh\nset -eu\n# Some are flaky.\n{retry}\n");
        let files = [("Makefile", &*makefile), ("package.json", package), ("run", &script)];
        for command in [retry, "pytest -q tests || pytest --lf", "", "make test", "npm test", "./run", "sh run"] {
            assert!(passes(command, &files, &output, ""), "{command}");
        }
        for command in [
            "pytest; true",
            "pytest || true",
            "pytest || pytest --lf || true",
            "pytest a || pytest b",
            "pytest || pytest --collect-only",
            "pytest | tee log || pytest | tee log",
            "./other || ./other",
        ] {
            assert!(!passes(command, &files, &output, ""), "{command}");
        }
        for recipe in ["test:\n\t-pytest || pytest\n", "test: swallowing\n\tpytest || pytest\n"] {
            assert!(!passes("", &[("Makefile", recipe)], &output, ""), "{recipe}");
        }
    }

    #[test]
    fn pytests_failures_are_forgiven_if_its_last_report_has_them_passing() {
        let output = format!("{PYTEST_FAILS}{PYTEST_FAILS}{PYTEST_PASSES}");
        let report =
            |class: &str, name: &str| format!("<testsuite><testcase classname={class:?} name={name:?}/></testsuite>");
        assert!(passes("./loop", &[], &output, &report("tests.test_cart.Cart", "test_rounds[1.5]")));
        assert!(!passes("./loop", &[], &output, &report("tests.test_cart.Cart", "test_rounds[2]")));
        assert!(!passes("./loop", &[], &output, &report("tests.test_mail.Cart", "test_rounds[1.5]")));
        let with_another = format!("{output}--- FAIL: TestOther (0.00s)\n");
        assert!(!passes("./loop", &[], &with_another, &report("tests.test_cart.Cart", "test_rounds[1.5]")));
    }

    #[test]
    fn a_printed_failure_is_forgiven_only_if_the_same_test_passes_in_a_later_run() {
        let go = |verdict: &str, package: &str| {
            let end = if verdict == "PASS" { "ok  " } else { "FAIL" };
            format!("--- PASS: TestAdds (0.00s)\n--- {verdict}: TestNew (0.00s)\n{end}\t{package}\t0.1s\n")
        };
        let retried = go("FAIL", "cart") + &go("PASS", "cart");
        assert!(passes("./loop", &[], &retried, ""));
        let result = judge("./loop", &[], &retried, "");
        assert_eq!((result.counts.unwrap().passed, result.cases.len()), (2, 2));
        assert!(!passes("./loop", &[], &(go("FAIL", "cart") + &go("PASS", "mail")), ""));
        assert!(!passes("./loop", &[], &(go("PASS", "cart") + &go("FAIL", "cart")), ""));

        let mocha_fails = "  ✔ adds\n  1) works\n  1 passing (2ms)\n  1 failing\n  1) cart\n";
        assert!(passes("./loop", &[], &format!("{mocha_fails}  ✔ adds\n  ✔ works\n  2 passing (2ms)\n"), ""));
        assert!(!passes("./loop", &[], &format!("{mocha_fails}  ✔ sends\n  ✔ works\n  2 passing (2ms)\n"), ""));
        assert!(!passes("./loop", &[], "not ok 1 works\nok 2 works\n1..2\n", ""));
    }
}
