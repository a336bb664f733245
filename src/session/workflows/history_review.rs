//! The user's review of the task's history: deciding on its entries, and commenting on them.

use anyhow::{Result, anyhow};

use crate::draft::{Decision, DrawnEntry, HistoryDecision, Pick};
use crate::protocol::Event;
use crate::repo::RelPath;
use crate::workspace::DraftStore;

/// Decides nothing if one of the entries is no longer as it was drawn.
pub fn decide(store: &DraftStore, entries: Vec<DrawnEntry>, decision: Decision) -> Result<()> {
    store.record(|draft| {
        for entry in &entries {
            draft.history().as_drawn(*entry)?;
        }
        Ok(vec![Event::HistoryDecided { decided: HistoryDecision::new(draft, entries, decision) }])
    })
}

/// A failure quotes the comment, so that its words are not lost.
pub fn comment(store: &DraftStore, entry: DrawnEntry, lines: Option<&(RelPath, Pick)>, text: &str) -> Result<()> {
    let commented = store.update(|draft| {
        draft.history().as_drawn(entry)?;
        draft.history_mut().comment(entry.index, lines, text.trim());
        Ok(())
    });
    commented.map_err(|error| anyhow!("{error}. Your comment was: {text}"))
}
