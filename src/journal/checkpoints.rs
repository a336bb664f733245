//! The places in a journal that a session can go back to.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{State, first_line};
use crate::protocol::{Block, Event, Record};
use crate::repo::Hash;

/// Of the named ones, and of the others.
const MAX_CHECKPOINTS: usize = 200;

/// The state just before event `id`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: u64,
    pub at: Timestamp,
    pub label: String,
    pub is_named: bool,
    /// What a named one's draft holds, which is never cleaned up.
    needs: BTreeSet<Hash>,
}

impl State {
    /// Takes a checkpoint if `record`, which is not yet folded, calls for one.
    pub(super) fn checkpoint_before(&mut self, record: &Record) {
        let brief = |text: &str| first_line(text).unwrap_or_default();
        let label = match &record.event {
            Event::Checkpointed { name } => brief(name),
            Event::TurnStarted => format!("before › {}", brief(self.queued_messages().next().unwrap_or("go on"))),
            Event::CallStarted { tool, summary } if tool == "shell" || tool == "!" => {
                format!("before $ {}", brief(summary))
            }
            Event::Rewound { to: Some(id), .. } => format!("before /restore {id}"),
            Event::Rewound { to: None, .. } => "before /clear".to_owned(),
            _ => return,
        };
        let is_named = matches!(record.event, Event::Checkpointed { .. });
        let needs = if is_named { self.own_needs().collect() } else { BTreeSet::new() };
        if self.checkpoints.iter().filter(|known| known.is_named == is_named).count() >= MAX_CHECKPOINTS
            && let Some(oldest) = self.checkpoints.iter().position(|known| known.is_named == is_named)
        {
            self.checkpoints.remove(oldest);
        }
        self.checkpoints.push_back(Arc::new(Checkpoint { id: record.seq, at: record.at, label, is_named, needs }));
    }

    fn own_needs(&self) -> impl Iterator<Item = Hash> {
        let versions = self.draft.changes().flat_map(|change| change.versions()).map(|version| &version.content);
        let blocks = self.conversation.iter().flat_map(|message| &message.blocks).chain(&self.queue);
        versions.chain(blocks.filter_map(Block::image)).map(|blob| blob.hash())
    }

    pub(super) fn needs(&self) -> BTreeSet<Hash> {
        self.own_needs()
            .chain(self.checkpoints.iter().flat_map(|checkpoint| checkpoint.needs.iter().copied()))
            .collect()
    }
}
