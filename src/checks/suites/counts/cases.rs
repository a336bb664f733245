//! Each test's own line in a runner's output.

use std::sync::LazyLock;

use regex::Regex;

use crate::checks::suites::junit::{Case, Verdict};

/// Far above any real suite.
const MAX_CASES: usize = 1_000_000;
const MAX_DETAIL_BYTES: usize = 8 << 10;

/// One for each runner: Cargo, nextest, unittest, Go, CTest, TAP, and the lists of Mocha and Node.
const LINES: [&str; 7] = [
    r"^test (?<name>.+) \.\.\. (?<verdict>ok|FAILED|ignored)",
    r"^ +(?<verdict>PASS|FAIL|SKIP|TIMEOUT|SIG[A-Z]+) \[ *(?<secs>[0-9.]*)s?\] (?:\(.*?\) )?(?<class>\S+) (?<name>.+)$",
    r"^(?<name>\w+) \((?<class>[\w.]+)\) \.\.\. (?<verdict>ok|FAIL|ERROR|skipped|expected failure|unexpected success)",
    r"^--- (?<verdict>PASS|FAIL|SKIP): (?<name>\S+) \((?<secs>[0-9.]+)s\)",
    r"^ *[0-9]+/[0-9]+ Test +#[0-9]+: (?<name>.+?) \.* *\**(?<verdict>[A-Z][A-Za-z:() ]*?) +(?<secs>[0-9.]+) sec$",
    r"^ *(?<verdict>ok|not ok) [0-9]+ (?:- )?(?<name>.*?)(?<skip> # (?i:skip|todo).*)?$",
    r"^ *(?<verdict>[✔✓✖﹣]|  [0-9]+\)|  -) (?<name>.+?)(?: \([0-9.]+m?s\))?(?<skip> # (?:SKIP|TODO).*)?$",
];

/// Cargo's place in `LINES`.
const CARGO: usize = 0;

pub struct PrintedCase {
    pub case: Case,
    /// Go's package or Cargo's test program. Tests of one name differ by this.
    pub group: String,
    /// It rises with each summary that the output has, so a repeated test has a higher one.
    pub run: usize,
}

impl PrintedCase {
    /// The same for each run of one test.
    pub fn identity(&self) -> (&str, &str, &str) {
        (&self.group, &self.case.class, &self.case.name)
    }
}

#[derive(Default)]
pub(super) struct Cases {
    found: Vec<PrintedCase>,
    /// The place in `LINES` of the first runner that was seen. What a test prints may look like another's lines.
    runner: Option<usize>,
    class: String,
    group: String,
    run: usize,
    /// The suites of Node's list that are open. Each ends in a line like a test's.
    suites: Vec<String>,
    /// The failed case whose output is being printed.
    case_being_detailed: Option<usize>,
    /// The list is over, and the summary repeats its failures.
    is_in_summary: bool,
}

impl Cases {
    pub fn read(&mut self, line: &str) {
        static PATTERNS: LazyLock<Vec<Regex>> =
            LazyLock::new(|| LINES.iter().flat_map(|line| Regex::new(line)).collect());
        self.read_surroundings(line);
        let mut patterns = PATTERNS.iter().enumerate().filter(|(at, _)| self.runner.is_none_or(|runner| runner == *at));
        let Some((runner, found)) = patterns.find_map(|(at, pattern)| Some((at, pattern.captures(line)?))) else {
            return;
        };
        let part = |name: &str| found.name(name).map(|part| part.as_str().trim());
        let verdict = match part("verdict").unwrap_or_default() {
            _ if part("skip").is_some() => Verdict::Skipped,
            "ok" | "PASS" | "Passed" | "✔" | "✓" | "expected failure" => Verdict::Passed,
            "ignored" | "SKIP" | "skipped" | "Skipped" | "Not Run (Disabled)" | "﹣" | "-" => Verdict::Skipped,
            _ => Verdict::Failed,
        };
        // No summary lists a test that passed, so this is the next run.
        if verdict == Verdict::Passed {
            self.is_in_summary = false;
        }
        // A compiler's notes have dashes too, so a dash alone does not show which runner this is.
        let is_too_vague = self.runner.is_none() && part("verdict") == Some("-");
        if is_too_vague || self.is_in_summary || self.found.len() == MAX_CASES {
            return;
        }
        let name = part("name").unwrap_or_default().to_owned();
        if self.suites.last() == Some(&name) {
            self.suites.pop();
            return;
        }
        let class = part("class").unwrap_or(&self.class).to_owned();
        let seconds = part("secs").and_then(|secs| secs.parse().ok());
        let case = Case { class, name, verdict, seconds, detail: String::new() };
        self.found.push(PrintedCase { case, group: self.group.clone(), run: self.run });
        self.runner = Some(runner);
    }

    /// Takes note of the lines around the tests' own: headings, summaries, and the output of failed tests.
    fn read_surroundings(&mut self, line: &str) {
        if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
            self.case_being_detailed = self.found.iter().rposition(|printed| printed.case.name == name);
            return;
        }
        let first_words: Vec<&str> = line.split_whitespace().take(2).collect();
        match first_words[..] {
            ["failures:"] => self.case_being_detailed = None,
            ["Running", _] if line.contains("/deps/") => {
                let program = line.rsplit('/').next().unwrap_or(line);
                program.rsplit_once('-').unwrap_or_default().0.clone_into(&mut self.class);
                program.clone_into(&mut self.group);
            }
            ["Doc-tests", name] => self.class = format!("{name}-doc"),
            ["▶", _] => self.suites.push(line.trim().trim_start_matches("▶ ").to_owned()),
            // In TAP, this follows the point of a suite, which is no test.
            ["type:", "'suite'"] => {
                self.found.pop();
            }
            ["Summary", "["] | [_, "passing"] | ["ℹ", "tests"] => {
                self.is_in_summary = self.runner.is_some_and(|runner| runner != CARGO);
                self.run += 1;
            }
            // Go names a package after its tests.
            ["ok" | "FAIL", package] if line.contains('\t') => {
                for printed in self.found.iter_mut().rev().take_while(|printed| printed.run == self.run) {
                    package.clone_into(&mut printed.group);
                }
                self.run += 1;
            }
            ["test", "result:"] | ["Ran", _] => self.run += 1,
            _ if line.starts_with("1..") || line.contains("% tests passed") => self.run += 1,
            _ => {}
        }
        if let Some(printed) = self.case_being_detailed.and_then(|at| self.found.get_mut(at))
            && printed.case.detail.len() < MAX_DETAIL_BYTES
        {
            printed.case.detail.extend([line, "\n"]);
        }
    }

    pub fn finish(self) -> Vec<PrintedCase> {
        self.found
    }
}
