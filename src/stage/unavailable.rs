//! The failure for a stage or a sandbox that this machine cannot give.

use std::fmt;

use crate::error::{ErrorCode, Failure};

pub fn unavailable(reason: impl Into<String>) -> Failure {
    Failure::new(ErrorCode::SandboxUnavailable, reason)
}

/// For a command that is refused before it starts. The message names the code too, for scripts that only have stderr.
pub fn refused(reason: impl fmt::Display) -> Failure {
    unavailable(format!("{}: {reason}", ErrorCode::SandboxUnavailable.name()))
}
