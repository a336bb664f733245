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

    /// A line names a whole test, with or without its module and class, so that `adds an item` does not excuse
    /// `adds an item twice`. It covers each of the test's parameters. `*` is any text.
    fn covers(&self, case: &Case) -> bool {
        let name = spelling(&case.full_name());
        let bare = name.split_once('[').filter(|_| name.ends_with(']')).map_or(name.as_str(), |(bare, _)| bare);
        // A dot or a slash in a name of several words is part of its text.
        let path_length = name.find(char::is_whitespace).unwrap_or(name.len()).min(bare.len());
        let after_dots = name[..path_length].match_indices('.').map(|(at, _)| at + 1);
        let after_suites =
            [" > ", " › "].into_iter().flat_map(|mark| name.match_indices(mark)).map(|(at, mark)| at + mark.len());
        let own_name = name.strip_suffix(&spelling(&case.name)).map(str::len);
        let starts: Vec<usize> = [0].into_iter().chain(after_dots).chain(after_suites).chain(own_name).collect();
        let endings = || starts.iter().flat_map(|start| [name.get(*start..), bare.get(*start..)]).flatten();
        self.0.iter().any(|line| endings().any(|ending| is_match(line, ending)))
    }
}

/// Whether all of `text` fits `pattern`, in which `*` is any text.
fn is_match(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

/// Each is `None` where its file is missing.
#[derive(Default)]
pub struct Reports {
    /// Why a report is not about the project's files as they are now.
    pub outdated: Vec<String>,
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
        let failed = self.failed().len();
        let missing = self.missing();
        let no_lint = Lint::default();
        let lint = self.lint.as_ref().unwrap_or(&no_lint);
        let is_strict = limits.fail_on_missing_reports.unwrap_or(self.tests.is_none());
        let ran_none = self.tests.as_ref().is_some_and(|cases| tally(cases, Verdict::Skipped) == cases.len());
        let objections = [
            (ran_none && limits.fail_on_missing_reports != Some(false))
                .then(|| "no test ran, according to the JUnit report".to_owned()),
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
        self.outdated.iter().cloned().chain(objections.into_iter().flatten()).collect()
    }

    pub fn summary(&self) -> serde_json::Value {
        let lint = |count: fn(&Lint) -> usize| self.lint.as_ref().map_or(0, count);
        serde_json::json!({
            "tests_total": self.tests.as_ref().map_or(0, Vec::len), "tests_failed": self.failed().len(),
            "lint_errors": lint(|lint| lint.errors), "lint_warnings": lint(|lint| lint.warnings), "flaky_failed": self.failed_but_flaky().len(),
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
