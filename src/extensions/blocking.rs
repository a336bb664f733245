//! Runs the async clients, for MCP and the web, from a tool's own thread.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::error::{ErrorCode, Failure};
use crate::http::runtime;

/// Runs `work` to its end, the time limit or a cancel. `if_late` is the message for the time limit.
pub(super) fn block_on<T>(
    work: impl Future<Output = Result<T>>,
    time_limit: Duration,
    if_late: &str,
    cancel: &CancellationToken,
) -> Result<T> {
    let limited = async { timeout(time_limit, work).await };
    match runtime()?.block_on(cancel.run_until_cancelled(limited)) {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) => bail!(Failure::new(ErrorCode::TimedOut, if_late)),
        None => bail!(Failure::cancelled()),
    }
}
