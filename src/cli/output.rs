//! What a command returns: a result that prints as text or as JSON, remarks for stderr, and an exit code.

use std::io::{self, IsTerminal};

use serde_json::{Value, json};

use super::console;
use super::status::Status;
use crate::error::ErrorCode;
use crate::tui::harmless;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

#[must_use]
pub struct Output {
    /// For stdout, and already safe for a terminal.
    text: Vec<u8>,
    /// For stdout under `--json`, one value a line.
    json: Vec<Value>,
    /// For stderr, each with the one format that it is limited to, if any.
    remarks: Vec<(String, Option<Format>)>,
    status: Status,
}

impl Output {
    /// Prints nothing.
    pub fn silent(status: Status) -> Self {
        Self { text: Vec::new(), json: Vec::new(), remarks: Vec::new(), status }
    }

    /// A command that succeeded: one line of `text`, or a result object with `fields`.
    pub fn success(text: &str, fields: Value) -> Self {
        Self::result(Status::SUCCESS, &format!("{text}\n"), fields)
    }

    /// `text` as it is, or `{"type": "result", "ok", "exit_code"}` with `fields` added.
    pub fn result(status: Status, text: &str, fields: Value) -> Self {
        let mut result = json!({"type": "result", "ok": status.is_success(), "exit_code": status});
        if let (Value::Object(result), Value::Object(fields)) = (&mut result, fields) {
            result.extend(fields);
        }
        Self::listing(text, result).with_status(status)
    }

    /// `text` as it is, or JSON in a shape of the command's own.
    pub fn listing(text: &str, json: Value) -> Self {
        Self { text: harmless(text).as_bytes().to_vec(), json: vec![json], ..Self::silent(Status::SUCCESS) }
    }

    /// For a command that prints JSON with or without `--json`.
    pub fn json(json: Value) -> Self {
        Self { text: format!("{json}\n").into_bytes(), json: vec![json], ..Self::silent(Status::SUCCESS) }
    }

    /// Exact bytes for a program, and harmless ones for a terminal.
    pub fn diff(diff: Vec<u8>, mut fields: Value) -> Self {
        let text = String::from_utf8_lossy(&diff).into_owned();
        fields["diff"] = text.as_str().into();
        let output = Self::result(Status::SUCCESS, &text, fields);
        if io::stdout().is_terminal() { output } else { output.with_raw_text(diff) }
    }

    pub fn error(error: &anyhow::Error) -> Self {
        // The message may quote the user's files, and goes to them on stderr.
        tracing::info!(code = ErrorCode::of(error).name(), "the command failed");
        let code = ErrorCode::of(error);
        let message = format!("{error:#}");
        Self::result(Status::of(code), "", json!({"error": message, "code": code})).with_problem(message)
    }

    /// Replaces the text with bytes that Galley itself has made safe to show.
    pub fn with_raw_text(self, text: Vec<u8>) -> Self {
        Self { text, ..self }
    }

    /// A result object keeps the exit code that it was made with.
    pub fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }

    pub fn with_remark(self, remark: impl Into<String>) -> Self {
        self.with_remarks([remark.into()])
    }

    pub fn with_remarks(mut self, remarks: impl IntoIterator<Item = String>) -> Self {
        self.remarks.extend(remarks.into_iter().map(|remark| (remark, None)));
        self
    }

    pub fn with_remark_in(mut self, format: Format, remark: impl Into<String>) -> Self {
        self.remarks.push((remark.into(), Some(format)));
        self
    }

    /// A remark that says what went wrong.
    pub fn with_problem(self, problem: impl AsRef<str>) -> Self {
        self.with_problems([problem])
    }

    pub fn with_problems(self, problems: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.with_remarks(problems.into_iter().map(|problem| format!("galley: {}", problem.as_ref())))
    }

    /// Both outputs in turn, with the exit code of `next`.
    pub fn followed_by(mut self, next: Self) -> Self {
        self.text.extend(next.text);
        self.json.extend(next.json);
        self.remarks.extend(next.remarks);
        self.with_status(next.status)
    }

    pub fn status(&self) -> Status {
        self.status
    }

    pub fn print(self, format: Format) -> Status {
        match format {
            Format::Text => console::write_out(&self.text),
            Format::Json => {
                for value in &self.json {
                    console::print_json(value);
                }
            }
        }
        for (remark, only_in) in self.remarks {
            if only_in.is_none_or(|only_in| only_in == format) {
                console::tell(remark);
            }
        }
        self.status
    }
}

/// Rows in columns as wide as their longest cell.
pub fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    const MAX_WIDTH: usize = 80;
    let rows: Vec<_> = rows.map(|row| row.map(|cell| cell.replace('\n', " "))).collect();
    let width_of = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| width_of(column).min(MAX_WIDTH));
    let mut text = String::new();
    for row in &rows {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}  ")).collect();
        text += line.trim_end();
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;
    use crate::error::Failure;

    #[test]
    fn an_errors_code_decides_its_exit_code_whatever_its_words() {
        let coded = anyhow!(Failure::new(ErrorCode::TimedOut, "approval required")).context("cannot go on");
        let expected = json!({
            "type": "result", "ok": false, "exit_code": 124,
            "error": "cannot go on: approval required", "code": "timed_out",
        });
        assert_eq!(Output::error(&coded).json, [expected]);
        assert_eq!(Output::error(&anyhow!("--timed out")).status(), Status::FAILED);
    }
}
