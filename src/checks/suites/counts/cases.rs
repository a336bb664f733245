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

#[derive(Default)]
pub(super) struct Cases {
    found: Vec<Case>,
    /// The runner whose lines these are. What a test prints may look like another's.
    runner: Option<usize>,
    class: String,
    /// The suites of Node's list that are open. Each ends in a line like a test's.
    suites: Vec<String>,
    /// The failed case whose output is being printed.
    detailing: Option<usize>,
    /// The list is over, and the summary repeats its failures.
    is_summary: bool,
}

impl Cases {
    pub fn read(&mut self, line: &str) {
        static PATTERNS: LazyLock<Vec<Regex>> =
            LazyLock::new(|| LINES.iter().flat_map(|line| Regex::new(line)).collect());
        self.follow(line);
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
        let name = part("name").unwrap_or_default().to_owned();
        // A compiler's notes have dashes and numbers too, so those alone do not tell the runner.
        let is_weak = self.runner.is_none() && part("verdict") == Some("-");
        if is_weak
            || self.is_summary
            || self.found.len() == MAX_CASES
            || self.suites.pop_if(|suite| *suite == name).is_some()
        {
            return;
        }
        let class = part("class").unwrap_or(&self.class).to_owned();
        let seconds = part("secs").and_then(|secs| secs.parse().ok());
        self.found.push(Case { class, name, verdict, seconds, detail: String::new() });
        self.runner = Some(runner);
    }

    /// Takes note of the lines around the tests' own.
    fn follow(&mut self, line: &str) {
        let words = line.split_whitespace().take(2).collect::<Vec<_>>();
        let bare = line.trim();
        if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
            self.detailing = self.found.iter().rposition(|case| case.name == name);
            return;
        }
        match words[..] {
            ["failures:"] => self.detailing = None,
            ["Running", _] if line.contains("/deps/") => {
                self.class =
                    line.rsplit('/').next().and_then(|file| file.rsplit_once('-')).unwrap_or_default().0.to_owned()
            }
            ["Doc-tests", name] => self.class = format!("{name}-doc"),
            ["▶", _] => self.suites.push(bare.trim_start_matches("▶ ").to_owned()),
            ["type:", "'suite'"] => drop(self.found.pop()),
            ["Summary", "["] | [_, "passing"] | ["ℹ", "tests"] => {
                self.is_summary = self.runner.is_some_and(|runner| runner != 0)
            }
            _ => {}
        }
        if let Some(case) =
            self.detailing.and_then(|at| self.found.get_mut(at)).filter(|case| case.detail.len() < MAX_DETAIL_BYTES)
        {
            case.detail.extend([line, "\n"]);
        }
    }

    pub fn finish(self) -> Vec<Case> {
        self.found
    }
}
