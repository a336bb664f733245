//! Reads each linter's JSON report. A reader returns `None` if the linter did not get as far as a report.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub path: String,
    pub line: u64,
    pub column: u64,
    pub rule: String,
    pub is_error: bool,
    pub message: String,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// A line or a column, which count from 1.
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(1).max(1)
}

pub fn read_clippy(report: &[u8]) -> Option<Vec<Finding>> {
    let lines: Vec<Value> = serde_json::Deserializer::from_slice(report).into_iter().map_while(Result::ok).collect();
    let finding = |line: &Value| {
        let message = &line["message"];
        let span = message["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
        Some(Finding {
            path: text(&span["file_name"]),
            line: number(&span["line_start"]),
            column: number(&span["column_start"]),
            rule: message["code"]["code"].as_str().unwrap_or("rustc").to_owned(),
            is_error: message["level"] == "error",
            message: text(&message["message"]),
        })
    };
    let findings: Vec<Finding> = lines.iter().filter_map(finding).collect();
    // A build that fails for no reason in the code, such as a missing dependency, has not been linted.
    (lines.last()?["success"] == true || findings.iter().any(|finding| finding.is_error)).then_some(findings)
}

pub fn read_eslint(report: &[u8]) -> Option<Vec<Finding>> {
    let files: Vec<Value> = serde_json::from_slice(report).ok()?;
    let findings = files.iter().flat_map(|file| {
        file["messages"].as_array().into_iter().flatten().map(|message| Finding {
            path: text(&file["filePath"]),
            line: number(&message["line"]),
            column: number(&message["column"]),
            rule: message["ruleId"].as_str().unwrap_or("parse-error").to_owned(),
            is_error: message["severity"] == 2,
            message: text(&message["message"]),
        })
    });
    Some(findings.collect())
}

pub fn read_ruff(report: &[u8]) -> Option<Vec<Finding>> {
    let finding = |found: &Value| Finding {
        path: text(&found["filename"]),
        line: number(&found["location"]["row"]),
        column: number(&found["location"]["column"]),
        rule: found["code"].as_str().unwrap_or("syntax-error").to_owned(),
        is_error: found["severity"].as_str().is_none_or(|severity| severity == "error"),
        message: text(&found["message"]),
    };
    Some(serde_json::from_slice::<Vec<Value>>(report).ok()?.iter().map(finding).collect())
}
