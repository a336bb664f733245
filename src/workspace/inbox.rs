//! Notes from Galley to an agent. They wait in the journal's queue until the agent's next step.

use std::sync::Arc;

use super::secrets::Secrets;
use crate::journal::Recorder;
use crate::protocol::{Block, Event};
use crate::repo::RelPath;
use crate::text::list_names;

const MAX_NAMED_FILES: usize = 20;

pub struct Inbox {
    recorder: Recorder,
    secrets: Arc<Secrets>,
}

impl Inbox {
    pub(super) fn new(recorder: &Recorder, secrets: &Arc<Secrets>) -> Self {
        Self { recorder: recorder.clone(), secrets: secrets.clone() }
    }

    /// Queues a redacted note, unless the same one is waiting.
    pub fn tell(&self, text: &str) {
        queue(&self.recorder, self.note(text));
    }

    /// As `tell`, unless the conversation has the note already.
    pub fn tell_once(&self, text: &str) {
        if !self.has_told(text) {
            self.tell(text);
        }
    }

    /// Whether the conversation has this note.
    pub fn has_told(&self, text: &str) -> bool {
        let text = self.secrets.redact(text);
        let is_same = |block: &Block| matches!(block, Block::Note { text: told, .. } if **told == text);
        self.recorder.read(|state| state.conversation.iter().flat_map(|message| &message.blocks).any(is_same))
    }

    /// Says that the user saved these files. Only the first agent to look notices a save, so a sub-agent tells its
    /// parent too.
    pub(super) fn tell_of_saves(&self, paths: &[RelPath]) {
        if paths.is_empty() {
            return;
        }
        let names = list_names(paths, MAX_NAMED_FILES);
        let note = self.note(&format!("The user edited {names}. Read again before you edit there."));
        queue(&self.recorder, note.clone());
        if let Some(parent) = self.recorder.of_parent() {
            queue(&parent, note);
        }
    }

    fn note(&self, text: &str) -> Block {
        Block::note(self.secrets.redact(text))
    }
}

fn queue(recorder: &Recorder, block: Block) {
    recorder.emit_from(|state| (!state.queue.contains(&block)).then_some(Event::Queued { block }));
}
