//! The read-only data that panes draw from and act on.

use std::sync::Arc;

use super::look::Look;
use super::theme::Theme;
use crate::journal::{Entry, Item, State};

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub state: &'a State,
    /// Entries from before those that the state holds, read back from the journal.
    pub older: &'a [Arc<Entry>],
    pub look: &'a Look,
    pub spinner: &'static str,
    /// There is work that the user could cancel.
    pub is_busy: bool,
    /// There is no session, only a journal or a patch to look at.
    pub read_only: bool,
}

impl<'a> Scene<'a> {
    pub fn theme(&self) -> &'a Theme {
        self.look.theme()
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &'a Entry> + use<'a> {
        self.older.iter().chain(&self.state.entries).map(Arc::as_ref)
    }

    pub fn entry_count(&self) -> usize {
        self.older.len() + self.state.entries.len()
    }

    pub fn entry(&self, index: usize) -> Option<&'a Entry> {
        self.older.get(index).or_else(|| self.state.entries.get(index - self.older.len())).map(Arc::as_ref)
    }

    /// The index of the first entry at or after event `seq`.
    pub fn index_of(&self, seq: u64) -> usize {
        self.older.partition_point(|entry| entry.seq < seq)
            + self.state.entries.partition_point(|entry| entry.seq < seq)
    }

    /// Whether a call of `tool` has started and not finished.
    pub fn is_running(&self, tool: &str) -> bool {
        let mut running = self.state.running.keys().filter_map(|seq| self.entry(self.index_of(*seq)));
        running.any(|entry| matches!(&entry.item, Item::Call(call) if call.tool == tool))
    }
}
