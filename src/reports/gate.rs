//! Holds the reports to `[quality]`, and sums them up.

use super::flaky::Flaky;
use super::sarif::Lint;
use crate::checks::junit::{Case, Verdict, tally};
use crate::config::QualitySettings;

const MAX_LISTED: usize = 50;

/// In a JUnit report of the impacted tests alone.
pub const PARTIAL_MARK: &str = "<!-- galley: impacted tests only -->\n";

/// What the gate has read. A report is `None` if its file is missing.
#[derive(Default)]
pub struct Reports {
    /// Why a report is not about the project's files as they are now.
    pub outdated: Vec<String>,
    pub tests: Option<Vec<Case>>,
    /// Whether `tests` are only those that a change could affect.
    pub is_partial: bool,
    pub lint: Option<Lint>,
    pub flaky: Flaky,
}

impl Reports {
    /// The names of the failed tests that are not known to be flaky.
    pub fn failed(&self) -> Vec<String> {
        self.failed_cases().filter(|case| !self.flaky.covers(case)).map(Case::full_name).collect()
    }

    pub fn failed_but_flaky(&self) -> Vec<String> {
        self.failed_cases().filter(|case| self.flaky.covers(case)).map(Case::full_name).collect()
    }

    fn failed_cases(&self) -> impl Iterator<Item = &Case> {
        self.tests.iter().flatten().filter(|case| case.verdict == Verdict::Failed)
    }

    pub fn missing(&self) -> Vec<&'static str> {
        let mut missing = Vec::new();
        if self.tests.is_none() {
            missing.push("JUnit");
        }
        if self.lint.is_none() {
            missing.push("SARIF");
        }
        missing
    }

    /// Why the gate fails; nothing if it passes.
    pub fn objections(&self, limits: &QualitySettings) -> Vec<String> {
        let failed = self.failed().len();
        let missing = self.missing();
        let no_lint = Lint::default();
        let lint = self.lint.as_ref().unwrap_or(&no_lint);
        let is_strict = limits.fail_on_missing_reports.unwrap_or(self.tests.is_none());
        let ran_none = self.tests.as_ref().is_some_and(|cases| tally(cases, Verdict::Skipped) == cases.len());
        let needs_evidence = limits.fail_on_missing_reports != Some(false);
        let mut objections = self.outdated.clone();
        if ran_none && needs_evidence {
            objections.push("no test ran, according to the JUnit report".to_owned());
        }
        if failed > limits.max_test_failures {
            objections.push(format!("failed tests: {failed}, of at most {}", limits.max_test_failures));
        }
        if lint.errors > limits.max_lint_errors {
            objections.push(format!("lint errors: {}, of at most {}", lint.errors, limits.max_lint_errors));
        }
        if lint.warnings > 0 && !limits.allow_lint_warnings {
            objections.push(format!("lint warnings: {}, and none is allowed", lint.warnings));
        }
        if is_strict && !missing.is_empty() {
            objections.push(format!("there is no {} report; `galley report` writes one", missing.join(" or ")));
        }
        if needs_evidence && !lint.unfinished.is_empty() {
            objections.push(format!("{} did not run", lint.unfinished.join(" and ")));
        }
        objections
    }

    pub fn summary(&self) -> serde_json::Value {
        let lint = |count: fn(&Lint) -> usize| self.lint.as_ref().map_or(0, count);
        serde_json::json!({
            "tests_total": self.tests.as_ref().map_or(0, Vec::len),
            "tests_failed": self.failed().len(),
            "lint_errors": lint(|lint| lint.errors),
            "lint_warnings": lint(|lint| lint.warnings),
            "flaky_failed": self.failed_but_flaky().len(),
        })
    }

    pub fn as_markdown(&self, limits: &QualitySettings) -> String {
        let objections = self.objections(limits);
        let verdict = if objections.is_empty() {
            "passed".to_owned()
        } else {
            format!("failed ({})", escape_markdown(&objections.join("; ")))
        };
        let tests = self.tests.as_ref().map_or("no report".to_owned(), |cases| {
            let passed = tally(cases, Verdict::Passed);
            let skipped = tally(cases, Verdict::Skipped);
            let scope = if self.is_partial { " (impacted tests only)" } else { "" };
            format!(
                "{passed} passed, {} failed, {} flaky, {skipped} skipped{scope}",
                self.failed().len(),
                self.failed_but_flaky().len()
            )
        });
        let lint = self
            .lint
            .as_ref()
            .map_or("no report".to_owned(), |lint| format!("errors: {}, warnings: {}", lint.errors, lint.warnings));
        let mut text = format!("# Summary\n\n- Quality gate: {verdict}\n- Tests: {tests}\n- Lint: {lint}\n");
        let rules = self.lint.iter().flat_map(|lint| lint.rules.iter().cloned()).collect();
        for (heading, names) in [
            ("Failed tests", self.failed()),
            ("Flaky tests that failed", self.failed_but_flaky()),
            ("Lint rules", rules),
        ] {
            if !names.is_empty() {
                text += &format!("\n## {heading}\n\n");
                text.extend(names.iter().take(MAX_LISTED).map(|name| format!("- {}\n", escape_markdown(name))));
                if names.len() > MAX_LISTED {
                    text += &format!("- and {} more\n", names.len() - MAX_LISTED);
                }
            }
        }
        text
    }
}

/// A name from a report, which must not become markup.
fn escape_markdown(text: &str) -> String {
    let escaped = |c: char| {
        if "\\`*_[]<>&#!|~@$".contains(c) {
            format!("\\{c}")
        } else if c.is_control() {
            " ".to_owned()
        } else {
            c.to_string()
        }
    };
    let text = text.chars().map(escaped).collect::<String>().replace("://", "\\://").replace("www.", "www\\.");
    // At its start, a name could also open a list, a rule or a block of code.
    let text = text.trim_start();
    let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let opens_block = if number.is_empty() { rest.starts_with(['-', '+', '=']) } else { rest.starts_with(['.', ')']) };
    format!("{number}{}{rest}", if opens_block { "\\" } else { "" })
}
