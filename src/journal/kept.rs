//! The conversation's part of the fold: its size, what outlives a compaction, and the compaction itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{State, shorten};
use crate::draft::Remark;
use crate::protocol::{Block, Message, Role, Usage};
use crate::repo::Hash;

/// Past these, items leave from the middle: the first ones set the task, and the last ones are current.
const MAX_ITEMS: usize = 300;
const MAX_BYTES: usize = 256 << 10;
const MAX_ITEM_TOKENS: u64 = 12_000;
const MAX_BRIEFINGS: usize = 64;

/// What is said again, word for word, when earlier messages leave the conversation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kept {
    pub requests: Vec<Arc<str>>,
    /// The rejections, comments and edits that are still in force.
    pub remarks: Vec<Remark>,
    /// Those given since the last compaction, oldest first. A later one replaces an earlier one of its source.
    pub briefings: Vec<Briefing>,
    /// From the last compaction.
    pub summary: Arc<str>,
    pub recap: Arc<str>,
}

/// A file of instructions, or the memory, as the model was given it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Briefing {
    /// The file's path, which is relative if it is in the project.
    pub source: String,
    /// Of the whole file, though `text` may be cut. `None` once the file is gone.
    pub content: Option<Hash>,
    pub text: Arc<str>,
}

/// The whole of a shorter conversation: the briefings and the recap as notes, and then `messages`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compaction {
    pub method: Method,
    pub briefings: Vec<Briefing>,
    /// The part of the recap that the next compaction builds on.
    pub summary: Arc<str>,
    pub recap: Arc<str>,
    pub messages: Vec<Arc<Message>>,
    /// What asking for the summary cost.
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Only tool output and notes were dropped.
    Pruned,
    Summarised,
    /// The model gave no summary that fits, so a list of the latest steps stands in for one.
    Fallback,
}

impl Compaction {
    pub fn conversation(&self) -> Vec<Arc<Message>> {
        let notes = self.briefings.iter().map(|briefing| &briefing.text).chain([&self.recap]);
        let mut blocks: Vec<Block> =
            notes.filter(|text| !text.is_empty()).map(|text| Block::Note { text: text.clone() }).collect();
        // Some chat templates insist that the two sides take turns.
        let joined = self.messages.first().filter(|first| first.role == Role::User);
        blocks.extend(joined.iter().flat_map(|first| first.blocks.iter().cloned()));
        let rest = self.messages.iter().skip(joined.is_some().into()).cloned();
        [Arc::new(Message { role: Role::User, blocks })].into_iter().chain(rest).collect()
    }
}

impl Kept {
    /// Whether a note is one that each compaction writes anew.
    pub fn is_restated(&self, note: &str) -> bool {
        *self.recap == *note || self.briefings.iter().any(|briefing| *briefing.text == *note)
    }

    pub(super) fn hear(&mut self, message: &Message) {
        for block in &message.blocks {
            // A review that was sent is in `remarks`, from where an acceptance can lift it.
            if let Block::Text { text } = block
                && !self.remarks.last().is_some_and(|remark| text.contains(&remark.to_string()))
            {
                let text: Arc<str> = shorten(text, MAX_ITEM_TOKENS).into();
                if self.requests.first() != Some(&text) || self.requests.len() > 1 {
                    let repeated = self.requests.iter().rposition(|known| *known == text).filter(|at| *at > 0);
                    repeated.map(|at| self.requests.remove(at));
                    self.requests.push(text);
                }
            }
        }
        bound(&mut self.requests, |request| request.len());
    }

    pub(super) fn review(&mut self, remarks: &[Remark], lifted: &[Remark]) {
        self.remarks.retain(|known| !remarks.contains(known) && !lifted.contains(known));
        let cut = |remark: &Remark| Remark {
            comment: remark.comment.as_ref().map(|comment| shorten(comment, MAX_ITEM_TOKENS)),
            ..remark.clone()
        };
        self.remarks.extend(remarks.iter().map(cut));
        bound(&mut self.remarks, |remark| remark.quote.len() + remark.comment.as_ref().map_or(0, String::len));
    }
}

fn bound<T>(items: &mut Vec<T>, size: impl Fn(&T) -> usize) {
    let mut bytes: usize = items.iter().map(&size).sum();
    while items.len() > MAX_ITEMS || (bytes > MAX_BYTES && items.len() > 2) {
        bytes -= size(&items.remove(items.len() / 3));
    }
}

impl State {
    /// The model's window in tokens, if the server, the settings or an overflow has told it.
    pub fn window(&self) -> Option<u64> {
        let declared = self.model.as_ref().and_then(|model| model.context_window);
        declared.into_iter().chain(self.meter.window).filter(|window| *window > 0).min()
    }

    pub(super) fn converse(&mut self, message: Arc<Message>) {
        let estimate = message.estimated_tokens();
        self.meter.conversation = self.meter.conversation.saturating_add(estimate);
        self.context_tokens = self.context_tokens.saturating_add(self.meter.in_tokens(estimate));
        self.conversation.push(message);
    }

    /// Puts another conversation in place of this one, and sets the gauge to match.
    pub(super) fn set_conversation(&mut self, messages: Vec<Arc<Message>>) {
        self.meter.conversation = messages.iter().map(|message| message.estimated_tokens()).sum();
        self.conversation = messages;
        self.context_tokens = self.meter.total();
    }

    /// `usage` is that of the reply that ends the conversation.
    pub(super) fn count(&mut self, usage: &Usage) {
        let reply = self.conversation.last().map_or(0, |reply| reply.estimated_tokens());
        if self.meter.calibrate(usage.input_tokens, self.meter.conversation.saturating_sub(reply)) {
            self.context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        }
    }

    pub(super) fn brief(&mut self, briefing: &Briefing) {
        self.queue.push(Block::Note { text: briefing.text.clone() });
        self.kept.briefings.push(briefing.clone());
        self.kept.briefings.drain(..self.kept.briefings.len().saturating_sub(MAX_BRIEFINGS));
    }

    pub(super) fn compact(&mut self, compaction: &Compaction) {
        self.set_conversation(compaction.conversation());
        self.kept.briefings.clone_from(&compaction.briefings);
        self.kept.summary = compaction.summary.clone();
        self.kept.recap = compaction.recap.clone();
    }
}
