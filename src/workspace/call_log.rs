//! Records each call of a tool, hook or check as an entry of Logs, redacted and cut to size.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::capture::cut_middle;
use super::secrets::Secrets;
use crate::error::{ErrorCode, Failure};
use crate::journal::Recorder;
use crate::protocol::{CallResult, Event};
use crate::repo::{Blob, Hash, Project};

const MIN_RESULT_BYTES: u64 = 4_000;
const MAX_RESULT_BYTES: u64 = 24_000;
/// Room for the remarks that a tool adds to a text that it has already cut to the budget.
const REMARK_BYTES: usize = 2_000;
const MAX_NAME_CHARS: usize = 64;
const MAX_SUBJECT_CHARS: usize = 2_000;
const MAX_SUMMARY_CHARS: usize = 200;

/// What a call returns, before it is redacted and cut.
#[derive(Debug)]
pub struct Output {
    pub ok: bool,
    /// A few words for Logs.
    pub summary: String,
    pub text: String,
    /// The whole output in the store, if `text` is already cut.
    pub whole: Option<Hash>,
    pub exit_code: Option<i32>,
    /// What a command itself printed, without Galley's remarks.
    pub printed: Option<Arc<str>>,
    /// Why the call failed, if that has a code.
    pub code: Option<ErrorCode>,
    /// Whether `text` is only a part of what was asked for, such as one page of a file.
    pub is_partial: bool,
    /// The tool's own note that `text` ends with.
    pub footer: Option<String>,
}

impl Output {
    pub fn new(summary: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            ok: true,
            summary: summary.into(),
            text: text.into(),
            whole: None,
            exit_code: None,
            printed: None,
            code: None,
            is_partial: false,
            footer: None,
        }
    }

    /// Ends the text with a note of the tool's own.
    pub fn with_footer(self, footer: String) -> Self {
        Self { text: self.text + &footer, footer: Some(footer), ..self }
    }

    pub fn failure(code: ErrorCode, summary: impl Into<String>, text: impl Into<String>) -> Self {
        Self { ok: false, code: Some(code), ..Self::new(summary, text) }
    }
}

impl From<anyhow::Error> for Output {
    fn from(error: anyhow::Error) -> Self {
        let Failure { code, message } = Failure::from(&error);
        Self::failure(code, message.lines().next().unwrap_or_default(), &message)
    }
}

/// Why a call failed.
pub fn failure_of(result: &CallResult, cancel: &CancellationToken) -> Failure {
    let code = if cancel.is_cancelled() { ErrorCode::Cancelled } else { result.code.unwrap_or(ErrorCode::Failed) };
    Failure::new(code, &*result.text)
}

pub struct CallLog {
    project: Project,
    recorder: Recorder,
    secrets: Arc<Secrets>,
}

impl CallLog {
    pub(super) fn new(project: &Project, recorder: &Recorder, secrets: &Arc<Secrets>) -> Self {
        Self { project: project.clone(), recorder: recorder.clone(), secrets: secrets.clone() }
    }

    /// The most bytes that one result may hold. At four bytes a token, that is a quarter of the model's window.
    pub fn result_budget(&self) -> usize {
        let window = self.recorder.read(|state| state.window());
        window.unwrap_or(u64::MAX).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES) as usize
    }

    /// Runs `work` as one entry of Logs, whose number it is given. The result stays out of the conversation.
    pub fn record(&self, tool: &str, subject: &str, work: impl FnOnce(u64) -> Result<Output>) -> CallResult {
        self.record_as(None, tool, subject, work)
    }

    /// As `record`, but the result also answers the model's call `id`.
    pub fn record_for_model(
        &self,
        id: &str,
        tool: &str,
        subject: &str,
        work: impl FnOnce(u64) -> Result<Output>,
    ) -> CallResult {
        self.record_as(Some(id.to_owned()), tool, subject, work)
    }

    fn record_as(
        &self,
        id: Option<String>,
        tool: &str,
        subject: &str,
        work: impl FnOnce(u64) -> Result<Output>,
    ) -> CallResult {
        let started = Instant::now();
        let call = self.recorder.emit(Event::CallStarted {
            tool: tool.chars().take(MAX_NAME_CHARS).collect(),
            summary: self.secrets.redact(subject).chars().take(MAX_SUBJECT_CHARS).collect(),
        });
        let output = match panic::catch_unwind(AssertUnwindSafe(|| work(call))) {
            Ok(outcome) => outcome.unwrap_or_else(Output::from),
            Err(panic) => {
                // The job reports the panic. The entry must end too, or it would be shown as running for ever.
                let text = "Galley failed during this call, which may or may not have taken effect.";
                self.finish(call, id, Output::failure(ErrorCode::Failed, "internal error", text), started);
                panic::resume_unwind(panic)
            }
        };
        self.finish(call, id, output, started)
    }

    fn finish(&self, call: u64, id: Option<String>, output: Output, started: Instant) -> CallResult {
        let mut text = self.secrets.redact(&output.text);
        let mut whole = output.whole;
        let budget = self.result_budget();
        let is_too_long = text.len() > budget + REMARK_BYTES;
        if is_too_long {
            whole = whole.or_else(|| self.store(&text));
            text = cut_middle(text.as_bytes(), text.as_bytes(), text.len() as u64, budget);
        }
        let printed = output.printed.map(|printed| self.secrets.redact(&printed));
        let result = CallResult {
            ok: output.ok,
            summary: self.secrets.redact(&output.summary).chars().take(MAX_SUMMARY_CHARS).collect(),
            status_lines: printed
                .as_ref()
                .and_then(|printed| text.lines().count().checked_sub(printed.lines().count())),
            text: text.into(),
            output: whole,
            exit_code: output.exit_code,
            printed: printed.map(Arc::from),
            code: output.code.filter(|code| *code != ErrorCode::Failed),
            millis: started.elapsed().as_millis() as u64,
            is_partial: output.is_partial || is_too_long,
            footer: output.footer,
        };
        tracing::debug!(call, ok = result.ok, code = ?result.code, millis = result.millis, "call finished");
        self.recorder.emit(Event::CallFinished { call, id, result: result.clone() });
        result
    }

    fn store(&self, text: &str) -> Option<Hash> {
        let blob = Blob::new(text.as_bytes());
        match self.project.store().save([&blob]) {
            Ok(()) => Some(blob.hash()),
            Err(error) => {
                tracing::warn!("cannot store a call's whole output: {error:#}");
                None
            }
        }
    }
}
