//! Warnings for the user about conditions that are found again on every turn or command.

use std::sync::Arc;

use super::secrets::Secrets;
use crate::journal::{Entry, Item, Recorder};
use crate::protocol::Level;

pub struct Warnings {
    recorder: Recorder,
    secrets: Arc<Secrets>,
}

impl Warnings {
    pub(super) fn new(recorder: &Recorder, secrets: &Arc<Secrets>) -> Self {
        Self { recorder: recorder.clone(), secrets: secrets.clone() }
    }

    /// Shows a redacted warning, unless Chat has it already.
    pub fn warn_once(&self, text: &str) {
        let text = self.secrets.redact(text);
        let is_same = |entry: &Arc<Entry>| matches!(&entry.item, Item::Notice(_, shown) if *shown == text);
        if !self.recorder.read(|state| state.entries.iter().any(is_same)) {
            self.recorder.notice(Level::Warning, text);
        }
    }
}
