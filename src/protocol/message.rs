//! The conversation with the model, in a form that belongs to no wire protocol.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::repo::Blob;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: Arc<str>,
    },
    /// A fact from Galley, such as a review. The model gets it as text; Chat does not show it as the user's words.
    Note {
        text: Arc<str>,
        /// Whether it is an outline of the project, which a later outline need not repeat.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_outline: bool,
        #[serde(default, skip_serializing_if = "NoteSource::is_unrecorded")]
        source: NoteSource,
    },
    Reasoning {
        text: Arc<str>,
    },
    Image {
        media_type: String,
        content: Blob,
    },
    Call(ToolCall),
    Result {
        id: String,
        text: Arc<str>,
        is_error: bool,
    },
    /// What one provider needs back unchanged, such as a signature.
    Opaque {
        provider: String,
        data: serde_json::Value,
    },
}

/// Whose text a note holds. That of a private file is left out of whatever is passed on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteSource {
    /// The note was stored without this field.
    #[default]
    Unrecorded,
    Galley,
    /// An attachment or a context file. The path is relative if the file is in the project.
    File(String),
}

impl NoteSource {
    fn is_unrecorded(&self) -> bool {
        *self == Self::Unrecorded
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Exactly as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

impl Block {
    pub fn note(text: impl Into<Arc<str>>) -> Self {
        Self::Note { text: text.into(), is_outline: false, source: NoteSource::Galley }
    }

    /// A note that gives the model text from the file at `path`.
    pub fn file_note(path: impl Into<String>, text: impl Into<Arc<str>>) -> Self {
        Self::Note { text: text.into(), is_outline: false, source: NoteSource::File(path.into()) }
    }

    pub fn image(&self) -> Option<&Blob> {
        if let Self::Image { content, .. } = self { Some(content) } else { None }
    }
}

impl Message {
    /// A message of one text block.
    pub fn plain(role: Role, text: &str) -> Self {
        Self { role, blocks: vec![Block::Text { text: text.into() }] }
    }

    /// What was said, without notes, reasoning or calls.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text } => Some(&**text),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn has_calls(&self) -> bool {
        self.calls().next().is_some()
    }

    pub fn reasoning(&self) -> String {
        self.blocks
            .iter()
            .filter_map(|block| if let Block::Reasoning { text } = block { Some(&**text) } else { None })
            .collect()
    }

    /// Each result's call id, its text, and whether it is an error.
    pub fn results(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Result { id, text, is_error } => Some((id.as_str(), &**text, *is_error)),
            _ => None,
        })
    }
}
