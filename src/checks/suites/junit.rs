//! JUnit XML: written from Galley's test runs, and read as other runners write it.

use anyhow::{Result, anyhow, ensure};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, escape};

use crate::text::decode_text;

const MAX_DETAIL_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Case {
    pub class: String,
    pub name: String,
    pub verdict: Verdict,
    pub seconds: Option<f64>,
    /// What a failed one printed.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    #[default]
    Passed,
    Failed,
    Skipped,
}

impl Case {
    pub fn full_name(&self) -> String {
        if self.class.ends_with(&format!(".{}", self.name)) {
            self.class.clone()
        } else if self.class.is_empty() || self.name.starts_with(&self.class) {
            self.name.clone()
        } else {
            format!("{}::{}", self.class, self.name)
        }
    }
}

pub fn tally(cases: &[Case], verdict: Verdict) -> usize {
    cases.iter().filter(|case| case.verdict == verdict).count()
}

/// XML cannot hold most control characters, even escaped.
fn xml(text: &str) -> String {
    let is_legal = |c: char| !(c.is_control() || "\u{fffe}\u{ffff}".contains(c)) || "\n\t".contains(c);
    escape::escape(text.replace(|c| !is_legal(c), "\u{fffd}")).into_owned()
}

pub fn write(cases: &[Case]) -> String {
    let counts = format!(
        r#"tests="{}" failures="{}" errors="0" skipped="{}""#,
        cases.len(),
        tally(cases, Verdict::Failed),
        tally(cases, Verdict::Skipped)
    );
    let mut text = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n<testsuite name=\"tests\" {counts}>\n"
    );
    for case in cases {
        let time = case.seconds.map(|seconds| format!(r#" time="{seconds:.3}""#)).unwrap_or_default();
        let inside = match case.verdict {
            Verdict::Passed => String::new(),
            Verdict::Skipped => "<skipped/>".to_owned(),
            Verdict::Failed => format!("<failure message=\"failed\">{}</failure>", xml(&case.detail)),
        };
        text += &format!(
            r#"<testcase classname="{}" name="{}"{time}>{inside}</testcase>"#,
            xml(&case.class),
            xml(&case.name)
        );
        text.push('\n');
    }
    text + "</testsuite>\n</testsuites>\n"
}

/// Every case of every suite. The error starts with the line.
pub fn read(text: &str) -> Result<Vec<Case>> {
    let text = decode_text(text.as_bytes());
    let mut reader = Reader::from_str(&text);
    read_cases(&mut reader).map_err(|error| {
        let bytes_read = text.bytes().take(reader.buffer_position() as usize);
        anyhow!("line {}: {error}", bytes_read.filter(|byte| *byte == b'\n').count() + 1)
    })
}

fn read_cases(reader: &mut Reader<&[u8]>) -> Result<Vec<Case>> {
    let mut report = Report::default();
    loop {
        match reader.read_event()? {
            Event::Start(tag) => report.open(&tag)?,
            Event::Empty(tag) => {
                report.open(&tag)?;
                report.close();
            }
            Event::End(_) => report.close(),
            Event::Text(words) => report.detail(&words),
            Event::CData(words) => report.detail(&words),
            Event::GeneralRef(name) => report.detail(&escape::unescape(&format!("&{};", &*name)).unwrap_or_default()),
            Event::Eof => break,
            _ => {}
        }
    }
    ensure!(report.open.is_empty(), "it ends inside <{}>, so it is cut short", report.open.join("><"));
    ensure!(report.has_suite, "it has no <testsuite>");
    Ok(report.cases)
}

struct OpenSuite {
    name: String,
    claimed_failures: usize,
    /// Its first case's place in `Report::cases`.
    first_case: usize,
}

#[derive(Default)]
struct Report {
    cases: Vec<Case>,
    /// The names of the elements that are open.
    open: Vec<String>,
    suites: Vec<OpenSuite>,
    has_suite: bool,
}

impl Report {
    fn open(&mut self, tag: &BytesStart<'_>) -> Result<()> {
        let attribute = |name: &str| -> Result<String> {
            let raw = tag.try_get_attribute(name)?.map(|found| found.value).unwrap_or_default();
            Ok(escape::unescape(&raw)?.into_owned())
        };
        let name = tag.local_name().as_ref().to_lowercase();
        let is_in_case = self.open.last().is_some_and(|last| last == "testcase");
        match (name.as_str(), self.cases.last_mut().filter(|_| is_in_case)) {
            ("testsuite" | "testsuites", _) => {
                let number = |name| attribute(name).map(|text| text.trim().parse::<usize>().unwrap_or(0));
                self.suites.push(OpenSuite {
                    name: attribute("name")?,
                    claimed_failures: number("failures")?.saturating_add(number("errors")?),
                    first_case: self.cases.len(),
                });
                self.has_suite = true;
            }
            ("testcase", _) => {
                // CTest gives the verdict in `status`. It also puts a <skipped> in a test whose program is missing, which it counts as failed.
                let verdict = match attribute("status")?.to_lowercase().as_str() {
                    "fail" | "failed" => Verdict::Failed,
                    "disabled" | "notrun" => Verdict::Skipped,
                    _ => Verdict::Passed,
                };
                let seconds = attribute("time")?.parse().ok();
                self.cases.push(Case {
                    class: attribute("classname")?,
                    name: attribute("name")?,
                    verdict,
                    seconds,
                    detail: String::new(),
                });
            }
            ("failure" | "error", Some(case)) => case.verdict = Verdict::Failed,
            ("skipped", Some(case)) if attribute("message")?.starts_with("Unable to find executable") => {
                case.verdict = Verdict::Failed
            }
            ("skipped", Some(case)) if case.verdict == Verdict::Passed => case.verdict = Verdict::Skipped,
            _ => {}
        }
        self.open.push(name);
        Ok(())
    }

    fn close(&mut self) {
        let is_suite = self.open.pop().is_some_and(|name| name == "testsuite" || name == "testsuites");
        // A suite that could not even be loaded has failures and no case to show for them.
        if is_suite
            && let Some(OpenSuite { name, claimed_failures: 1.., first_case }) = self.suites.pop()
            && tally(&self.cases[first_case..], Verdict::Failed) == 0
        {
            self.cases.push(Case { name, verdict: Verdict::Failed, ..Case::default() });
        }
    }

    fn detail(&mut self, words: &str) {
        let is_failure = self.open.last().is_some_and(|name| name == "failure" || name == "error");
        if let Some(case) = self.cases.last_mut().filter(|case| is_failure && case.detail.len() < MAX_DETAIL_BYTES) {
            case.detail += &words[..words.floor_char_boundary(MAX_DETAIL_BYTES)];
        }
    }
}

/// The JSON report of Jest, which Vitest writes too. `root` is taken off its paths.
pub(super) fn read_jest(report: &serde_json::Value, root: &str) -> Option<Vec<Case>> {
    let mut cases = Vec::new();
    for file in report["testResults"].as_array()? {
        let path = file["name"].as_str()?;
        let before = cases.len();
        let class = path.strip_prefix(root).unwrap_or(path).trim_start_matches('/').to_owned();
        for test in file["assertionResults"].as_array()? {
            let verdict = match test["status"].as_str()? {
                "passed" => Verdict::Passed,
                "failed" => Verdict::Failed,
                _ => Verdict::Skipped,
            };
            let name = test["fullName"].as_str()?.trim().to_owned();
            let detail = test["failureMessages"][0].as_str().unwrap_or_default().to_owned();
            cases.push(Case {
                class: class.clone(),
                name,
                verdict,
                seconds: test["duration"].as_f64().map(|millis| millis / 1e3),
                detail,
            });
        }
        if file["status"] == "failed" && tally(&cases[before..], Verdict::Failed) == 0 {
            let detail = file["message"].as_str().unwrap_or_default().to_owned();
            cases.push(Case { name: class, verdict: Verdict::Failed, detail, ..Case::default() });
        }
    }
    Some(cases)
}
