//! Error codes. Code that must tell one failure from another reads the code, never the message.

use std::panic::{self, AssertUnwindSafe};

use serde::{Deserialize, Serialize};

/// The kind of a failure. Scripts and journals hold these names: add new ones, and rename none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// A person must allow it, and none has.
    ApprovalRequired,
    TimedOut,
    Cancelled,
    /// The request makes no sense just now. The screen shows the message as a hint.
    NotNow,
    /// The draft changed between its checks and the write.
    DraftChanged,
    /// Of a command line, or of a tool call.
    InvalidArguments,
    UnknownTool,
    UnknownPlugin,
    /// Commands must be confined, and this machine cannot do that.
    SandboxUnavailable,
    /// A script or a plugin printed no JSON.
    ChildInvalidJson,
    PrecommitFailed,
    TestsFailed,
    GitCommitFailed,
    RateLimited,
    /// An MCP caller asked for a variable that `[secrets] env_allow` does not list.
    SecretsEnvDenied,
    /// An MCP caller tried to reach one of the server's own tools through another.
    ServerToolProxyDenied,
    PayloadTooLarge,
    /// A program to run on the host is not installed.
    ProgramNotFound,
    /// A program on the host exited with a status other than 0.
    ProgramFailed,
    /// No model is set or found, or its key cannot be had.
    NoModel,
    ModelUnreachable,
    ModelKeyRejected,
    /// The model's server refused the request, for a reason that has no code of its own.
    ModelRefused,
    /// The model's reply was cut short, or cannot be read.
    ModelReplyInvalid,
    /// The conversation does not fit the model's window.
    ContextOverflow,
    /// A bug in Galley: the work panicked.
    Internal,
    /// Any failure without a code of its own, and any code that a later Galley wrote.
    #[serde(other)]
    Failed,
}

impl ErrorCode {
    /// The code of the `Failure` that `error` is, or that it was made from by adding context.
    pub fn of(error: &anyhow::Error) -> Self {
        error.downcast_ref::<Failure>().map_or(Self::Failed, |failure| failure.code)
    }

    /// The name in JSON output.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// An error with a code. Its message says what went wrong and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: ErrorCode,
    pub message: String,
}

impl Failure {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn not_now(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::NotNow, message)
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorCode::Cancelled, "cancelled")
    }

    /// For the model: the user cancelled its call before the call began.
    pub fn not_run() -> Self {
        Self::new(ErrorCode::Cancelled, "Not run: the user cancelled.")
    }
}

impl From<&anyhow::Error> for Failure {
    fn from(error: &anyhow::Error) -> Self {
        Self::new(ErrorCode::of(error), format!("{error:#}"))
    }
}

/// Runs `work`, and turns a panic in it into a failure.
pub fn catch_panic<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        let message = format!(
            "This stopped on a bug in Galley: {cause}. The session is saved. Please report it with the log that `galley doctor` names."
        );
        Err(Failure::new(ErrorCode::Internal, message).into())
    })
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_code_survives_added_context() {
        let error = anyhow!(Failure::new(ErrorCode::TimedOut, "it took too long")).context("cannot run the hook");
        assert_eq!(Failure::from(&error), Failure::new(ErrorCode::TimedOut, "cannot run the hook: it took too long"));
        assert_eq!(ErrorCode::of(&anyhow!("timed_out")), ErrorCode::Failed);
    }

    #[test]
    fn an_unknown_code_reads_as_a_plain_failure() {
        assert_eq!(ErrorCode::ApprovalRequired.name(), "approval_required");
        assert_eq!(serde_json::from_str::<ErrorCode>("\"from_a_later_galley\"").unwrap(), ErrorCode::Failed);
    }
}
