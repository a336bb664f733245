//! What a list of sessions shows of each. A card is kept beside its journal, and made again once that has grown.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Reader, sessions};
use crate::repo::{Hash, Project};

#[derive(Debug, Serialize, Deserialize)]
pub struct Card {
    pub id: String,
    pub title: String,
    pub updated: Timestamp,
    pub branch: Option<String>,
    pub pending_hunks: usize,
    /// The stored contents that its draft, its named checkpoints and its conversation cannot do without.
    pub needs: BTreeSet<Hash>,
    length: u64,
}

/// The project's sessions, newest first.
pub fn cards(project: &Project) -> impl Iterator<Item = Result<Card>> {
    sessions::list(project).into_iter().map(|(id, journal)| Card::of(project, id, &journal))
}

impl Card {
    pub(super) fn of(project: &Project, id: String, journal: &Path) -> Result<Self> {
        let file = fs::metadata(journal)?;
        let kept_at = journal.with_extension("card");
        let length = file.len();
        let updated = file.modified()?.try_into()?;
        let kept = fs::read(&kept_at).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        if let Some(card) = kept.filter(|card| (&card.id, card.length, card.updated) == (&id, length, updated)) {
            return Ok(card);
        }
        let mut reader = Reader::at_end(journal, project)?;
        let needs = reader.fold.state.needs();
        let (state, _) = reader.state();
        let title = match state.draft.changes().next() {
            _ if !state.title.is_empty() => state.title.clone(),
            Some(change) => format!("Review of {}", change.path),
            None => super::first_line(&state.input).unwrap_or_else(|| "Untitled".to_owned()),
        };
        let branch = state.parked.or(state.branch).map(|branch| branch.to_string());
        let card = Self { id, title, updated, branch, pending_hunks: state.draft.tally().pending, needs, length };
        let _ = crate::repo::write_atomically(&kept_at, &serde_json::to_vec(&card)?);
        Ok(card)
    }

    /// `3 h ago · main · 2 pending`
    pub fn facts(&self) -> String {
        let pending = (self.pending_hunks > 0).then(|| format!("{} pending", self.pending_hunks));
        [Some(age(self.updated)), self.branch.clone(), pending].into_iter().flatten().collect::<Vec<_>>().join(" · ")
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
