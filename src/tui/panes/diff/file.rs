//! One file as the Diff pane holds it.

use std::cell::OnceCell;
use std::sync::Arc;

use super::rows::starts_folded;
use crate::draft::{Change, Tally};
use crate::repo::Hash;

pub struct File {
    pub change: Arc<Change>,
    pub tally: Tally,
    pub is_folded: bool,
    /// The commits above show all of its change.
    pub is_committed: bool,
    /// Worked out once, since a history can name many thousands of files.
    pub revision: OnceCell<Hash>,
}

impl File {
    /// `earlier` is the same file in the last copy of the draft, and `committed` the revision that the commits show.
    /// `chosen_fold` says whether the user has folded or unfolded it.
    pub fn new(
        change: &Arc<Change>,
        earlier: Option<&Self>,
        committed: Option<Hash>,
        chosen_fold: impl FnOnce() -> Option<bool>,
    ) -> Self {
        let same_lines = earlier.filter(|file| Arc::ptr_eq(file.change.diff(), change.diff()));
        let tally = match same_lines {
            Some(file) if Arc::ptr_eq(&file.change, change) => file.tally,
            _ => change.tally(),
        };
        let revision = same_lines.map(|file| file.revision.clone()).unwrap_or_default();
        let mut file = Self { change: change.clone(), tally, is_folded: false, is_committed: false, revision };
        file.is_committed = committed.is_some_and(|revision| revision == file.revision());
        file.is_folded = match same_lines {
            Some(earlier) if earlier.is_committed == file.is_committed => earlier.is_folded,
            _ => chosen_fold().unwrap_or_else(|| starts_folded(change, file.is_committed)),
        };
        file
    }

    pub fn revision(&self) -> Hash {
        *self.revision.get_or_init(|| self.change.revision())
    }

    /// Whether only decisions differ.
    pub fn has_rows_of(&self, earlier: &Self) -> bool {
        Arc::ptr_eq(self.change.diff(), earlier.change.diff())
            && self.change.notes == earlier.change.notes
            && self.is_folded == earlier.is_folded
    }

    /// A folded file counts as one hunk.
    pub fn shown_hunks(&self) -> usize {
        if self.is_folded { 1 } else { self.change.diff().hunks.len() }
    }
}
