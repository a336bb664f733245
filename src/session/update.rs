//! What a session tells its front end.

use std::sync::Arc;

use crate::error::Failure;
use crate::journal::State;
use crate::protocol::{Record, Reply, RequestId};

#[derive(Clone, Debug)]
pub enum Update {
    /// To be folded into the front end's `State`.
    Event(Arc<Record>),
    /// The state of a session that was resumed. It replaces the front end's.
    Restored(Box<State>),
    /// Every request gets exactly one, after the events that it caused.
    ///
    /// A failure has already come as an error notice, unless its code is `NotNow` or `Cancelled`.
    Reply { id: RequestId, result: Result<Reply, Failure> },
    /// Whether there is work that `Request::Cancel` would stop. Some work has no events, such as waiting for a lock.
    Busy(bool),
    /// The project's index has changed, so `Request::Complete` may give another answer.
    IndexChanged,
}

/// Called on any of the session's threads. It must not block.
pub type Listener = Arc<dyn Fn(Update) + Send + Sync>;
