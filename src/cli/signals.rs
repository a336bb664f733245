//! Ctrl+C, SIGTERM and their like, for a command without a screen.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::status::Status;

/// From its creation on, a signal cancels the command's work and no longer ends the process.
pub struct Interrupt {
    cancel: CancellationToken,
    first_signal: Arc<OnceLock<i32>>,
}

impl Interrupt {
    pub fn listen() -> Result<Self> {
        let interrupt = Self { cancel: CancellationToken::new(), first_signal: Arc::default() };
        let cancel = interrupt.cancel.clone();
        let first_signal = interrupt.first_signal.clone();
        crate::tui::on_signals(move |signal| {
            first_signal.get_or_init(|| signal);
            cancel.cancel();
        })?;
        Ok(interrupt)
    }

    pub fn token(&self) -> &CancellationToken {
        &self.cancel
    }

    /// `None` if no signal has come.
    pub fn status(&self) -> Option<Status> {
        self.first_signal.get().map(|signal| Status::of_signal(*signal))
    }
}
