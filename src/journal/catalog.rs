//! The list of a project's sessions. Each one's details are cached in a `.card` file until its journal grows.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::describe::first_line;
use super::reader::Reader;
use super::session_file::{cached_info_path, journals};
use crate::protocol::SessionSummary;
use crate::repo::{Hash, Project, write_atomically};

/// What a list of sessions shows of one.
#[derive(Debug, Serialize, Deserialize)]
pub struct SessionInfo {
    pub id: String,
    pub title: String,
    pub updated: Timestamp,
    pub branch: Option<String>,
    pub pending_hunks: usize,
    /// The blobs of its draft, its named checkpoints and its conversation.
    #[serde(rename = "needs")]
    pub needed_blobs: BTreeSet<Hash>,
    /// The journal's size when this was read from it.
    pub length: u64,
}

/// The project's sessions, newest first.
pub fn list_sessions(project: &Project) -> impl Iterator<Item = Result<SessionInfo>> {
    journals(project).into_iter().map(|(id, journal)| SessionInfo::read(project, id, &journal))
}

impl SessionInfo {
    pub(super) fn read(project: &Project, id: String, journal: &Path) -> Result<Self> {
        let file = fs::metadata(journal)?;
        let length = file.len();
        let updated = file.modified()?.try_into()?;
        let cache = cached_info_path(journal);
        if let Ok(bytes) = fs::read(&cache)
            && let Ok(cached) = serde_json::from_slice::<Self>(&bytes)
            && cached.id == id
            && cached.length == length
            && cached.updated == updated
        {
            return Ok(cached);
        }

        let mut reader = Reader::at_end(journal, project)?;
        let needed_blobs = reader.fold().state.needed_blobs();
        let (state, _) = reader.state();
        let title = match state.draft.changes().next() {
            _ if !state.title.is_empty() => state.title.clone(),
            Some(change) => format!("Review of {}", change.path),
            None => first_line(&state.input).unwrap_or_else(|| "Untitled".to_owned()),
        };
        let branch = state.parked.or(state.branch).map(|branch| branch.to_string());
        let pending_hunks = state.draft.tally().pending + state.draft.history().obstacles.len();
        let info = Self { id, title, updated, branch, pending_hunks, needed_blobs, length };
        if let Err(error) = write_atomically(&cache, &serde_json::to_vec(&info)?) {
            tracing::warn!("cannot cache a session's details in {}: {error}", cache.display());
        }
        Ok(info)
    }

    pub fn summary(&self) -> SessionSummary {
        SessionSummary {
            title: self.title.clone(),
            updated: self.updated,
            branch: self.branch.clone(),
            pending_hunks: self.pending_hunks,
        }
    }
}

pub fn age(since: Timestamp) -> String {
    match Timestamp::now().as_second().saturating_sub(since.as_second()) / 60 {
        ..1 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2_880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1_440),
    }
}
