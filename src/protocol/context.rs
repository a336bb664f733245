//! What a conversation holds beside its messages, and what a compaction makes of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Block, Message, Role, Usage};
use crate::draft::Remark;
use crate::repo::Hash;

/// What a compaction repeats word for word, so that it outlives the messages that held it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PinnedContext {
    /// The user's messages, oldest first.
    pub requests: Vec<Arc<str>>,
    /// The rejections, comments and edits that are still in force.
    pub remarks: Vec<Remark>,
    /// The files sent since the last compaction, oldest first. A later version of a file replaces an earlier one.
    #[serde(rename = "briefings")]
    pub context_files: Vec<ContextFile>,
    /// The last compaction's summary.
    #[serde(flatten)]
    pub summary: Summary,
    /// The last compaction's recap.
    pub recap: Arc<str>,
}

/// A file of instructions, or the memory, as it was sent to the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextFile {
    /// Relative if the file is in the project.
    #[serde(rename = "source")]
    pub path: String,
    /// The hash of the whole file, even if `text` is cut. `None` once the file is gone.
    #[serde(rename = "content")]
    pub hash: Option<Hash>,
    pub text: Arc<str>,
}

impl ContextFile {
    pub fn note(&self) -> Block {
        Block::file_note(&self.path, self.text.clone())
    }
}

/// What is remembered of the messages that compactions have removed. The next compaction builds on it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// The model's own summary.
    #[serde(rename = "summary")]
    pub notes: Arc<str>,
    /// One line for each later step that the model could not summarise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
}

/// A shorter conversation that replaces the whole of the present one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compaction {
    pub method: CompactionMethod,
    #[serde(rename = "briefings")]
    pub context_files: Vec<ContextFile>,
    #[serde(flatten)]
    pub summary: Summary,
    /// The note that stands for the removed messages: the summary, the plan, and the pinned context.
    pub recap: Arc<str>,
    /// The messages that stay.
    pub messages: Vec<Arc<Message>>,
    /// What the request for a summary cost.
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompactionMethod {
    /// Only tool output and notes were dropped.
    Pruned,
    Summarised,
    /// The model gave no summary that fits, so a list of the latest steps stands in for one.
    Fallback,
}

impl Compaction {
    /// The new conversation: one user message with the context files and the recap, and then `messages`.
    pub fn conversation(&self) -> Vec<Arc<Message>> {
        let files = self.context_files.iter().filter(|file| !file.text.is_empty());
        let mut blocks: Vec<Block> = files.map(ContextFile::note).collect();
        if !self.recap.is_empty() {
            blocks.push(Block::note(self.recap.clone()));
        }
        let mut rest = self.messages.as_slice();
        // Some chat templates refuse two user messages in a row, so these two become one.
        if let [first, others @ ..] = rest
            && first.role == Role::User
        {
            blocks.extend_from_slice(&first.blocks);
            rest = others;
        }
        let mut conversation = vec![Arc::new(Message { role: Role::User, blocks })];
        conversation.extend_from_slice(rest);
        conversation
    }
}
