//! What a test run's output says of its tests, and whether those that failed were run again and passed.

use std::collections::{HashMap, HashSet};

use super::cases::PrintedCase;
use super::formats::TestCounts;
use crate::checks::suites::junit::{Case, Verdict};

pub struct PrintedResults {
    counts: Option<TestCounts>,
    /// In the order in which they were printed.
    cases: Vec<PrintedCase>,
    /// The id in each of pytest's `FAILED` and `ERROR` lines. It does not print the tests that pass.
    pytest_failures: Vec<String>,
}

impl PrintedResults {
    pub(super) fn new(counts: Option<TestCounts>, cases: Vec<PrintedCase>, pytest_failures: Vec<String>) -> Self {
        Self { counts, cases, pytest_failures }
    }

    /// `None` if the output has no counts in a known format.
    pub fn counts(&self) -> Option<&TestCounts> {
        self.counts.as_ref()
    }

    pub fn into_cases(self) -> Vec<Case> {
        self.cases.into_iter().map(|printed| printed.case).collect()
    }

    /// Whether every failure that was counted has a name, and that test passed in a later run.
    /// `reported` is the report of the last run that wrote one.
    pub fn all_failures_passed_later(&self, reported: &[Case]) -> bool {
        let failures: Vec<&PrintedCase> =
            self.cases.iter().filter(|printed| printed.case.verdict == Verdict::Failed).collect();
        let named = (failures.len() + self.pytest_failures.len()) as u64;
        if self.counts.as_ref().is_none_or(|counts| counts.failed != named) {
            return false;
        }
        let passing = reported.iter().filter(|case| case.verdict == Verdict::Passed);
        let passing: HashSet<(String, &str)> = passing.map(|case| (case.class.clone(), case.name.as_str())).collect();
        self.pytest_failures.iter().all(|id| passing.contains(&junit_name_of(id))) && self.passed_later(&failures)
    }

    fn passed_later(&self, failures: &[&PrintedCase]) -> bool {
        let mut tests_by_run: HashMap<usize, HashSet<_>> = HashMap::new();
        let mut last_passing_run = HashMap::new();
        for printed in &self.cases {
            tests_by_run.entry(printed.run).or_default().insert(printed.identity());
            if printed.case.verdict == Verdict::Passed {
                last_passing_run.insert(printed.identity(), printed.run);
            }
        }
        let mut pairs_of_runs = HashSet::new();
        for failure in failures {
            match last_passing_run.get(&failure.identity()) {
                Some(later) if *later > failure.run => pairs_of_runs.insert((failure.run, *later)),
                _ => return false,
            };
        }
        // Two packages may each have a test of one name. A retry has some of the first run's tests, or all of them.
        pairs_of_runs.iter().all(|(first, later)| {
            tests_by_run[later].is_subset(&tests_by_run[first]) || tests_by_run[first].is_subset(&tests_by_run[later])
        })
    }

    /// For a run that passed after all. If it was repeated, each test counts once.
    pub fn forget_failures(&mut self) {
        let Some(counts) = &mut self.counts else {
            self.cases.retain(|printed| printed.case.verdict != Verdict::Failed);
            return;
        };
        let was_repeated = counts.failed > 0;
        counts.failed = 0;
        counts.failing.clear();
        let mut first_runs: HashMap<(String, String, String), usize> = HashMap::new();
        self.cases.retain(|printed| {
            let (group, class, name) = printed.identity();
            let slot = match printed.case.verdict {
                Verdict::Failed => return false,
                Verdict::Passed => &mut counts.passed,
                Verdict::Skipped => &mut counts.skipped,
            };
            let is_repeat = was_repeated
                && *first_runs.entry((group.to_owned(), class.to_owned(), name.to_owned())).or_insert(printed.run)
                    != printed.run;
            if is_repeat {
                *slot = slot.saturating_sub(1);
            }
            !is_repeat
        });
    }
}

/// The class and the name that pytest's report gives to `a/b.py::Class::test[x]`: `a.b.Class` and `test[x]`.
fn junit_name_of(id: &str) -> (String, &str) {
    let before_parameters = id.split('[').next().unwrap_or(id);
    let Some((path, _)) = before_parameters.rsplit_once("::") else { return (String::new(), id) };
    let parts: Vec<&str> = path.split("::").map(|part| part.strip_suffix(".py").unwrap_or(part)).collect();
    (parts.join(".").replace('/', "."), &id[path.len() + "::".len()..])
}
