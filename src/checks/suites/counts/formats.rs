//! The lines in which each test runner gives its counts and names its failures.

use serde::{Deserialize, Serialize};

pub const MAX_NAMES: usize = 100;
const MAX_NAME_CHARS: usize = 200;

const MAX_PYTEST_FAILURES: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    /// The first of them, if there are many.
    pub failing: Vec<String>,
}

/// Each reader of a format returns `Some` if the line was its own. That lets it use `?` to give up on a line.
type Reader = fn(&mut Formats, &str) -> Option<()>;

/// Every format is looked for at once and the counts add up, since one command may run several runners.
#[derive(Default)]
pub(super) struct Formats {
    counts: Option<TestCounts>,
    failing: Vec<String>,
    /// Whole, and with repeats, unlike `failing`.
    pytest_failures: Vec<String>,
    /// TAP's points, which count only if no summary follows them.
    points: Option<TestCounts>,
    place: Place,
    /// From unittest's `Ran` line, until its verdict.
    ran: Option<u64>,
    /// The indent of the last TAP point, if that failed. A failure above it is only its suite's.
    failed_point: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Anywhere,
    /// These two repeat the output of failed tests, which must not count again.
    Nextest,
    CTest,
    NodeFailures,
    /// After Mocha's counts, where a number is followed by a suite's name, not a test's.
    MochaDetails,
}

impl Formats {
    pub fn read(&mut self, line: &str) {
        let readers: &[Reader] = match self.place {
            Place::Nextest => &[Self::nextest],
            Place::CTest => &[Self::ctest],
            _ => &[
                Self::start_of_wrapper,
                Self::cargo,
                Self::unittest,
                Self::go,
                Self::tap,
                Self::node,
                Self::jest,
                Self::mocha,
                Self::pytest,
                Self::maven,
                Self::nothing_found,
                Self::nothing_made,
            ],
        };
        for reader in readers {
            if reader(self, line).is_some() {
                break;
            }
        }
    }

    pub fn take_pytest_failures(&mut self) -> Vec<String> {
        std::mem::take(&mut self.pytest_failures)
    }

    pub fn finish(mut self) -> Option<TestCounts> {
        if let Some(points) = self.points.take() {
            self.add(&[(points.passed, "passed"), (points.failed, "failed"), (points.skipped, "skipped")]);
        }
        let mut counts = self.counts?;
        // Passing tests may print lines that look like failures.
        if counts.failed > 0 {
            counts.failing = self.failing;
        }
        Some(counts)
    }

    /// Adds numbers by their words. `None` if no word is an outcome of a test.
    fn add(&mut self, found: &[(u64, &str)]) -> Option<()> {
        let mut recognised = None;
        for &(number, word) in found {
            if tally(&mut self.counts, number, word).is_some() {
                recognised = Some(());
            }
        }
        recognised
    }

    /// Adds each `NUMBER WORD` of a summary.
    fn add_summary(&mut self, text: &str) -> Option<()> {
        let words: Vec<&str> = text.split([' ', ',', ';']).filter(|word| !word.is_empty()).collect();
        self.add(&words.windows(2).filter_map(|pair| Some((pair[0].parse().ok()?, pair[1]))).collect::<Vec<_>>())
    }

    fn name_failure(&mut self, name: &str) -> Option<()> {
        if self.failing.len() < MAX_NAMES {
            let name: String = name.trim().chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect();
            if !name.is_empty() && !self.failing.contains(&name) {
                self.failing.push(name);
            }
        }
        Some(())
    }

    fn add_failure(&mut self, name: &str) -> Option<()> {
        self.name_failure(name);
        self.add(&[(1, "failed")])
    }

    /// The start of a run of CTest or nextest.
    fn start_of_wrapper(&mut self, line: &str) -> Option<()> {
        if line.starts_with("Test project ") {
            self.place = Place::CTest;
        } else if line.trim_start().starts_with("Starting ") && line.contains(" across ") && line.contains(" binar") {
            self.place = Place::Nextest;
        } else {
            return None;
        }
        Some(())
    }

    fn cargo(&mut self, line: &str) -> Option<()> {
        match line.strip_prefix("test result: ") {
            Some(summary) => self.add_summary(summary),
            None => {
                let quiet = || line.strip_suffix(" --- FAILED");
                self.name_failure(
                    line.strip_prefix("test ").and_then(|rest| rest.strip_suffix(" ... FAILED")).or_else(quiet)?,
                )
            }
        }
    }

    fn nextest(&mut self, line: &str) -> Option<()> {
        let (status, rest) = line.trim_start().split_once(" [")?;
        let (_, rest) = rest.split_once("] ")?;
        if status == "Summary" {
            self.place = Place::Anywhere;
            return self.add_summary(rest);
        }
        if !["FAIL", "TIMEOUT", "ABORT"].contains(&status) && !status.starts_with("SIG") {
            return None;
        }
        self.name_failure(rest.strip_prefix('(').and_then(|rest| rest.split_once(") ")).map_or(rest, |(_, name)| name))
    }

    fn ctest(&mut self, line: &str) -> Option<()> {
        if line.contains("% tests passed") || line.starts_with("No tests were found") {
            self.place = Place::Anywhere;
            return self.add(&[(0, "passed")]);
        }
        let (position, rest) = line.strip_suffix(" sec")?.split_once(" Test ")?;
        let (name, verdict) = rest.split_once(": ").filter(|_| position.contains('/'))?.1.split_once(" .")?;
        if verdict.contains(" Passed") {
            self.add(&[(1, "passed")])
        } else if verdict.contains("Skipped") || verdict.contains("Disabled") {
            self.add(&[(1, "skipped")])
        } else {
            self.add_failure(name)
        }
    }

    fn pytest(&mut self, line: &str) -> Option<()> {
        if let Some(rest) = line.strip_prefix("FAILED ").or(line.strip_prefix("ERROR ")) {
            let id = rest.split(" - ").next().filter(|id| id.contains(".py"))?;
            if self.pytest_failures.len() < MAX_PYTEST_FAILURES {
                self.pytest_failures.push(id.to_owned());
            }
            return self.name_failure(id);
        }
        let text = line.trim_matches(['=', ' ']);
        if !text.starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let (summary, time) = text.rsplit_once(" in ")?;
        time.split(' ').next()?.strip_suffix('s')?.parse::<f64>().ok()?;
        self.add_summary(summary)
    }

    fn unittest(&mut self, line: &str) -> Option<()> {
        if let Some(name) =
            ["FAIL: ", "ERROR: ", "UNEXPECTED SUCCESS: "].iter().find_map(|mark| line.strip_prefix(mark))
        {
            let (method, _) = name.split_once(" (")?;
            return if method.contains(' ') { None } else { self.name_failure(name) };
        }
        if let Some(rest) = line.strip_prefix("Ran ") {
            self.ran = Some(rest.split_once(" test")?.0.parse().ok()?);
            return Some(());
        }
        let details = line.strip_prefix("OK").or(line.strip_prefix("FAILED"))?.trim_matches([' ', '(', ')']);
        let ran = self.ran.take()?;
        let sum = |wanted: &[&str]| {
            let pairs = details.split(", ").filter_map(|pair| pair.split_once('='));
            let numbers = pairs.filter(|(key, _)| wanted.contains(key)).filter_map(|(_, number)| number.parse().ok());
            numbers.fold(0, u64::saturating_add)
        };
        let failed = sum(&["failures", "errors", "unexpected successes"]);
        let skipped = sum(&["skipped", "expected failures"]);
        self.add(&[
            (ran.saturating_sub(failed).saturating_sub(skipped), "passed"),
            (failed, "failed"),
            (skipped, "skipped"),
        ])
    }

    /// Subtests are indented, and count as part of their test.
    fn go(&mut self, line: &str) -> Option<()> {
        let (verdict, rest) = line.strip_prefix("--- ")?.split_once(": ")?;
        let (name, _) = rest.strip_suffix("s)")?.rsplit_once(" (")?;
        match verdict {
            "PASS" => self.add(&[(1, "passed")]),
            "SKIP" => self.add(&[(1, "skipped")]),
            "FAIL" => self.add_failure(name),
            _ => None,
        }
    }

    fn tap(&mut self, line: &str) -> Option<()> {
        let point = line.trim_start();
        let rest = point.strip_prefix("not ").unwrap_or(point).strip_prefix("ok ")?;
        let (number, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        number.parse::<u64>().ok()?;
        let (name, directive) = rest.split_once("# ").unwrap_or((rest, ""));
        let word = match directive.get(..4).map(str::to_ascii_lowercase).as_deref() {
            Some("skip" | "todo") => "skipped",
            _ if point.starts_with("not ") => "failed",
            _ => "passed",
        };
        let indent = line.len() - point.len();
        if word == "failed" {
            if self.failed_point.is_none_or(|last| last <= indent) {
                self.name_failure(name.trim_start_matches("- "));
            }
            self.failed_point = Some(indent);
        }
        if indent == 0 {
            self.failed_point = None;
            tally(&mut self.points, 1, word);
        }
        Some(())
    }

    /// The summary of `node --test`, which tape and other TAP producers share.
    fn node(&mut self, line: &str) -> Option<()> {
        if line == "✖ failing tests:" {
            self.place = Place::NodeFailures;
            return Some(());
        }
        if let Some(name) = line.strip_prefix("✖ ").filter(|_| self.place == Place::NodeFailures) {
            return self.name_failure(name.rsplit_once(" (").map_or(name, |(name, _)| name));
        }
        let (word, number) = line.strip_prefix("# ").or(line.strip_prefix("ℹ "))?.split_once(' ')?;
        let word = match word {
            "pass" => "passed",
            "fail" | "cancelled" => "failed",
            "skip" | "skipped" | "todo" => "skipped",
            _ => return None,
        };
        self.add(&[(number.trim().parse().ok()?, word)])?;
        self.points = None;
        Some(())
    }

    /// The total of one module. The lines for each class end in a time.
    fn maven(&mut self, line: &str) -> Option<()> {
        let (_, rest) = line.split_once("Tests run: ").filter(|_| !line.contains("Time elapsed"))?;
        let numbers: Vec<u64> = rest.split([',', ' ']).filter_map(|word| word.parse().ok()).collect();
        let [ran, failures, errors, skipped, ..] = numbers[..] else { return None };
        let failed = failures.saturating_add(errors);
        self.add(&[
            (ran.saturating_sub(failed).saturating_sub(skipped), "passed"),
            (failed, "failed"),
            (skipped, "skipped"),
        ])
    }

    /// Jest and Vitest, when they are told to pass with no tests.
    fn nothing_found(&mut self, line: &str) -> Option<()> {
        let line = line.strip_suffix(", exiting with code 0")?;
        if ["No tests found", "No test files found"].contains(&line) { self.add(&[(0, "passed")]) } else { None }
    }

    /// The outermost make, when the tests' target has nothing to run.
    fn nothing_made(&mut self, line: &str) -> Option<()> {
        let line = line.strip_prefix("make: ")?.strip_suffix('.')?;
        let target = line.strip_prefix("Nothing to be done for ").or(line.strip_suffix(" is up to date"))?;
        let target = target.trim_matches(['\'', '`']);
        if ["test", "tests", "check"].contains(&target) { self.add(&[(0, "passed")]) } else { None }
    }

    /// Vitest too.
    fn jest(&mut self, line: &str) -> Option<()> {
        if let Some(name) = line.strip_prefix("  ● ").or(line.strip_prefix(" FAIL  ")) {
            return if name == "Console" { None } else { self.name_failure(name) };
        }
        self.add_summary(line.strip_prefix("Tests: ").or(line.trim_start().strip_prefix("Tests  "))?)
    }

    fn mocha(&mut self, line: &str) -> Option<()> {
        let (number, rest) = line.strip_prefix("  ")?.trim_start().split_once(' ')?;
        if let Some(number) = number.strip_suffix(')') {
            number.parse::<u64>().ok().filter(|_| self.place != Place::MochaDetails)?;
            return self.name_failure(rest);
        }
        let word = match rest.split_once(" (").map_or(rest, |(word, _)| word) {
            "passing" => "passed",
            "failing" => "failed",
            "pending" => "skipped",
            _ => return None,
        };
        self.add(&[(number.parse().ok()?, word)])?;
        self.place = Place::MochaDetails;
        Some(())
    }
}

/// `None` if `word` is no outcome of a test.
fn tally(counts: &mut Option<TestCounts>, number: u64, word: &str) -> Option<()> {
    let slot = match word {
        "passed" | "xpassed" => &mut counts.get_or_insert_default().passed,
        "failed" | "error" | "errors" | "timed" => &mut counts.get_or_insert_default().failed,
        "skipped" | "ignored" | "xfailed" | "todo" => &mut counts.get_or_insert_default().skipped,
        _ => return None,
    };
    *slot = slot.saturating_add(number);
    Some(())
}
