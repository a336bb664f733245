//! The places in a journal that a session can go back to.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::describe::first_line;
use crate::protocol::Event;
use crate::repo::Hash;

/// The limit for named checkpoints, and separately for automatic ones.
const MAX_CHECKPOINTS: usize = 200;

/// The state just before event `id`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: u64,
    pub at: Timestamp,
    pub label: String,
    pub is_named: bool,
    /// The blobs of a named checkpoint's draft and conversation, which are never cleaned up.
    pub(super) needed_blobs: BTreeSet<Hash>,
}

/// The label of the checkpoint that `event` calls for, if it calls for one.
pub(super) fn label_before(event: &Event, next_request: Option<&str>) -> Option<String> {
    let short = |text: &str| first_line(text).unwrap_or_default();
    match event {
        Event::Checkpointed { name } => Some(short(name)),
        Event::TurnStarted => Some(format!("before › {}", short(next_request.unwrap_or("go on")))),
        Event::CallStarted { tool, summary } if tool == "shell" || tool == "!" => {
            Some(format!("before $ {}", short(summary)))
        }
        Event::Rewound { to: Some(id), .. } => Some(format!("before /restore {id}")),
        Event::Rewound { to: None, .. } => Some("before /clear".to_owned()),
        _ => None,
    }
}

/// Adds `new`. At the limit, the oldest checkpoint of its kind makes room.
pub(super) fn add(checkpoints: &mut VecDeque<Arc<Checkpoint>>, new: Checkpoint) {
    let is_same_kind = |known: &Arc<Checkpoint>| known.is_named == new.is_named;
    if checkpoints.iter().filter(|known| is_same_kind(known)).count() >= MAX_CHECKPOINTS
        && let Some(oldest) = checkpoints.iter().position(is_same_kind)
    {
        checkpoints.remove(oldest);
    }
    checkpoints.push_back(Arc::new(new));
}
