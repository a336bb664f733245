//! Exit codes. This is the only place that turns an error into one.

use std::process::ExitCode;

use serde::Serialize;

use crate::error::{ErrorCode, Failure};

/// As in a shell, a process that a signal ended exits with this plus the signal's number.
const SIGNAL_BASE: u8 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Status(u8);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const FAILED: Self = Self(1);
    /// `mcp serve` has reached `--max-runtime-secs`.
    pub const RUNTIME_OVER: Self = Self(2);

    pub fn of(code: ErrorCode) -> Self {
        match code {
            ErrorCode::ApprovalRequired => Self(2),
            ErrorCode::InvalidArguments => Self(64),
            ErrorCode::TimedOut => Self(124),
            ErrorCode::Cancelled => Self::of_signal(libc::SIGINT),
            _ => Self::FAILED,
        }
    }

    pub fn of_signal(signal: i32) -> Self {
        Self(SIGNAL_BASE.saturating_add(signal as u8))
    }

    /// Passes on the exit code of the screen, or of a program that Galley ran for the user.
    pub fn passed_on(code: u8) -> Self {
        Self(code)
    }

    pub fn success_if(has_succeeded: bool) -> Self {
        if has_succeeded { Self::SUCCESS } else { Self::FAILED }
    }

    pub fn is_success(self) -> bool {
        self == Self::SUCCESS
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status.0)
    }
}

pub fn wrong_usage(message: impl Into<String>) -> Failure {
    Failure::new(ErrorCode::InvalidArguments, message)
}

pub fn approval_required(message: impl Into<String>) -> Failure {
    Failure::new(ErrorCode::ApprovalRequired, message)
}
