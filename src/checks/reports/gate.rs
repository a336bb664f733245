//! Holds the reports to `[quality]`, and sums them up.

use std::fmt::Write as _;

use super::sarif::Lint;
use crate::checks::junit::{Case, Verdict, tally};
use crate::config::QualitySettings;

const LISTED: usize = 50;

/// The lines of `flaky_tests.txt`.
#[derive(Default)]
pub struct Flaky(Vec<String>);

/// Runners spell one test as `a/b.py::c`, `a.b.c` and `a::b::c`.
fn spelling(name: &str) -> String {
    name.trim().to_lowercase().replace(".py::", ".").replace("::", ".").replace(['/', '#'], ".")
}

impl Flaky {
    pub fn read(text: &str) -> Self {
        let lines = text
            .trim_start_matches('\u{feff}')
            .split(['\n', '\r'])
            .map(|line| line.split(" #").next().unwrap_or_default().trim());
        Self(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(spelling).collect())
    }

    /// A line matches whole words of a test's name, so that `test_add` does not excuse `test_address`. `*` is any text.
    fn covers(&self, case: &Case) -> bool {
        let name = spelling(&case.full_name());
        self.0.iter().any(|line| {
            let pattern = format!(r"(?:^|\W){}(?:$|\W)", regex::escape(line).replace(r"\*", ".*"));
            line.split('*').all(|part| name.contains(part))
                && regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(&name))
        })
    }
}

/// Each is `None` where its file is missing.
pub struct Reports {
    pub tests: Option<Vec<Case>>,
    pub lint: Option<Lint>,
    pub flaky: Flaky,
}

impl Reports {
    /// The names of the failed tests that are, or are not, known to be flaky.
    pub fn failed(&self, flaky: bool) -> Vec<String> {
        let failed = self.tests.iter().flatten().filter(|case| case.verdict == Verdict::Failed);
        failed.filter(|case| self.flaky.covers(case) == flaky).map(Case::full_name).collect()
    }

    pub fn missing(&self) -> Vec<&'static str> {
        [self.tests.is_none().then_some("JUnit"), self.lint.is_none().then_some("SARIF")]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Why the gate fails; nothing if it passes.
    pub fn objections(&self, limits: &QualitySettings) -> Vec<String> {
        let (failed, missing, no_lint) = (self.failed(false).len(), self.missing(), Lint::default());
        let (lint, is_strict) =
            (self.lint.as_ref().unwrap_or(&no_lint), limits.fail_on_missing_reports.unwrap_or(missing.len() == 2));
        let objections = [
            (failed > limits.max_test_failures)
                .then(|| format!("failed tests: {failed}, of at most {}", limits.max_test_failures)),
            (lint.errors > limits.max_lint_errors)
                .then(|| format!("lint errors: {}, of at most {}", lint.errors, limits.max_lint_errors)),
            (lint.warnings > 0 && !limits.allow_lint_warnings)
                .then(|| format!("lint warnings: {}, and none is allowed", lint.warnings)),
            (is_strict && !missing.is_empty())
                .then(|| format!("there is no {} report; `galley report` writes one", missing.join(" or "))),
            (limits.fail_on_missing_reports != Some(false) && !lint.unfinished.is_empty())
                .then(|| format!("{} did not run", lint.unfinished.join(" and "))),
        ];
        objections.into_iter().flatten().collect()
    }

    pub fn summary(&self) -> serde_json::Value {
        let lint = |count: fn(&Lint) -> usize| self.lint.as_ref().map_or(0, count);
        serde_json::json!({
            "tests_total": self.tests.as_ref().map_or(0, Vec::len), "tests_failed": self.failed(false).len(),
            "lint_errors": lint(|lint| lint.errors), "lint_warnings": lint(|lint| lint.warnings), "flaky_failed": self.failed(true).len(),
        })
    }

    pub fn as_markdown(&self, limits: &QualitySettings) -> String {
        let objections = self.objections(limits);
        let verdict = if objections.is_empty() {
            "passed".to_owned()
        } else {
            format!("failed ({})", plain(&objections.join("; ")))
        };
        let tests = self.tests.as_ref().map_or("no report".to_owned(), |cases| {
            let [passed, skipped] = [Verdict::Passed, Verdict::Skipped].map(|verdict| tally(cases, verdict));
            format!(
                "{passed} passed, {} failed, {} flaky, {skipped} skipped",
                self.failed(false).len(),
                self.failed(true).len()
            )
        });
        let lint = self
            .lint
            .as_ref()
            .map_or("no report".to_owned(), |lint| format!("errors: {}, warnings: {}", lint.errors, lint.warnings));
        let mut text = format!("# Summary\n\n- Quality gate: {verdict}\n- Tests: {tests}\n- Lint: {lint}\n");
        let rules = self.lint.iter().flat_map(|lint| lint.rules.iter().cloned()).collect();
        for (heading, names) in [
            ("Failed tests", self.failed(false)),
            ("Flaky tests that failed", self.failed(true)),
            ("Lint rules", rules),
        ] {
            if !names.is_empty() {
                let _ = writeln!(text, "\n## {heading}\n");
                text.extend(names.iter().take(LISTED).map(|name| format!("- {}\n", plain(name))));
                text.extend((names.len() > LISTED).then(|| format!("- and {} more\n", names.len() - LISTED)));
            }
        }
        text
    }
}

/// A name from a report, which must not become markup.
fn plain(text: &str) -> String {
    let escaped = |c: char| {
        if "\\`*_[]<>&#!|~@".contains(c) {
            format!("\\{c}")
        } else if c.is_control() {
            " ".to_owned()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escaped).collect()
}
