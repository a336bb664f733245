//! The failure for a stage or a sandbox that this machine cannot give.

use std::fmt;

use crate::error::{ErrorCode, Failure};

/// The message starts with the code's name, for scripts that only have stderr.
const PREFIX: &str = "sandbox_unavailable: ";

pub fn unavailable(reason: impl fmt::Display) -> Failure {
    Failure::new(ErrorCode::SandboxUnavailable, format!("{PREFIX}{reason}"))
}

/// The message without the code's name, for use inside another message.
pub fn reason_of(failure: &Failure) -> &str {
    failure.message.trim_start_matches(PREFIX)
}
