//! The verdict of a test suite, or of several together.

use std::time::SystemTime;

use anyhow::Result;

use crate::checks::junit::{Case, Verdict};
use crate::checks::{Suite, TestCounts, TestPlan};
use crate::error::{ErrorCode, Failure};
use crate::repo::RelPath;
use crate::stage::{Builds, Exit};

/// Among several suites, the one whose verdict comes last here decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TestVerdict {
    /// No test ran, and there is none to run. That is no pass, and holds no change back.
    NoTests,
    Passed,
    Failed,
    TimedOut,
}

#[derive(Clone, Debug)]
pub struct TestRun {
    pub verdict: TestVerdict,
    /// The counts, or else how the command ended.
    pub summary: String,
    pub failing: Vec<String>,
    pub cases: Vec<Case>,
    /// The last lines of the output.
    pub tail: String,
    /// Whether only the impacted tests ran, and the project has others.
    pub is_partial: bool,
    /// Why the result may differ in the user's tree.
    pub caveat: Option<String>,
    /// The credential files that the tests opened, and in which they got stand-ins.
    pub stand_ins: Vec<RelPath>,
    pub began: SystemTime,
}

/// The exit status is shown where the counts do not explain it.
fn summarise(exit: Exit, counts: Option<&TestCounts>) -> String {
    let mut parts = Vec::new();
    if let Some(counts) = counts {
        for (number, word) in [(counts.failed, "failed"), (counts.passed, "passed"), (counts.skipped, "skipped")] {
            if number > 0 {
                parts.push(format!("{number} {word}"));
            }
        }
    }
    let counts_explain_exit = matches!(exit, Exit::Code(_)) && counts.is_some_and(|counts| counts.failed > 0);
    if exit.is_success() && parts.is_empty() {
        parts.push("passed".to_owned());
    } else if !exit.is_success() && !counts_explain_exit {
        parts.insert(0, format!("failed ({exit})"));
    }
    parts.join(", ")
}

impl TestRun {
    fn of(verdict: TestVerdict, summary: String) -> Self {
        let began = SystemTime::now();
        Self {
            verdict,
            summary,
            failing: Vec::new(),
            cases: Vec::new(),
            tail: String::new(),
            is_partial: false,
            caveat: None,
            stand_ins: Vec::new(),
            began,
        }
    }

    /// A run in which tests ran, or which failed.
    pub(super) fn ended(exit: Exit, counts: Option<TestCounts>, cases: Vec<Case>) -> Self {
        let verdict = match exit {
            Exit::Code(0) => TestVerdict::Passed,
            Exit::TimedOut { .. } => TestVerdict::TimedOut,
            _ => TestVerdict::Failed,
        };
        let summary = summarise(exit, counts.as_ref());
        Self { failing: counts.unwrap_or_default().failing, cases, ..Self::of(verdict, summary) }
    }

    /// A run in which tests failed, though its command did not.
    pub(super) fn failed_silently(counts: Option<TestCounts>, cases: Vec<Case>) -> Self {
        let tally = counts.as_ref().filter(|counts| counts.failed > 0);
        let tally = tally.map_or("failed".to_owned(), |counts| summarise(Exit::Code(0), Some(counts)));
        let summary = format!("{tally}, though the command exited with 0");
        Self { failing: counts.unwrap_or_default().failing, cases, ..Self::of(TestVerdict::Failed, summary) }
    }

    /// A run that ended well without running a test. It fails if there is a `test_file`.
    pub(super) fn empty(test_file: Option<RelPath>) -> Self {
        match test_file {
            Some(file) => Self::not_run(&file, format!("no test ran, though {file} has tests")),
            None => Self::of(TestVerdict::NoTests, "no test ran".to_owned()),
        }
    }

    fn without_runner(file: &RelPath) -> Self {
        Self::not_run(file, format!("no command runs {file}; set `command` under `[test]` in .galley/config.toml"))
    }

    fn not_run(file: &RelPath, summary: String) -> Self {
        let case =
            Case { name: file.to_string(), verdict: Verdict::Failed, detail: summary.clone(), ..Case::default() };
        Self { cases: vec![case], ..Self::of(TestVerdict::Failed, summary) }
    }

    /// Calls `run_suite` for each suite of `plan`, even after one has failed.
    pub(super) fn of_plan(plan: &TestPlan, mut run_suite: impl FnMut(&Suite, Builds) -> Result<Self>) -> Result<Self> {
        let began = SystemTime::now();
        let mut runs = Vec::new();
        for suite in &plan.suites {
            let builds = if runs.is_empty() { plan.builds } else { Builds::Reused };
            runs.push((suite.label(), run_suite(suite, builds)?));
        }
        if let Some(file) = plan.without_runner.first() {
            runs.push((String::new(), Self::without_runner(file)));
        }
        Ok(Self::together(runs, began))
    }

    /// One verdict for runs that are each given with a label. The worst decides, and is named first.
    fn together(mut runs: Vec<(String, Self)>, began: SystemTime) -> Self {
        runs.sort_by_key(|(_, run)| std::cmp::Reverse(run.verdict));
        let is_one = runs.len() == 1;
        let summary = |(label, run): &(String, Self)| {
            if is_one || label.is_empty() { run.summary.clone() } else { format!("{} ({label})", run.summary) }
        };
        let mut summary = runs.iter().map(summary).collect::<Vec<_>>().join("; ");
        let mut runs = runs.into_iter().map(|(_, run)| run);
        let Some(mut all) = runs.next() else { return Self::empty(None) };
        for run in runs {
            all.failing.extend(run.failing);
            all.cases.extend(run.cases);
            all.caveat = all.caveat.or(run.caveat);
            all.stand_ins.extend(run.stand_ins);
        }
        all.stand_ins.sort();
        all.stand_ins.dedup();
        if !all.stand_ins.is_empty() {
            summary += " (with stand-ins)";
        }
        Self { summary, began, ..all }
    }

    pub fn has_failed(&self) -> bool {
        self.verdict >= TestVerdict::Failed
    }

    pub fn require_success(&self) -> Result<(), Failure> {
        let message = format!("the tests fail: {}\n{}", self.summary, self.tail);
        match self.verdict {
            TestVerdict::NoTests | TestVerdict::Passed => Ok(()),
            TestVerdict::TimedOut => Err(Failure { code: ErrorCode::TimedOut, message }),
            TestVerdict::Failed => Err(Failure { code: ErrorCode::TestsFailed, message }),
        }
    }
}
