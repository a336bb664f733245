//! What every protocol makes its request's body from.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::config::{Effort, Quirk};
use crate::model::Prompt;
use crate::protocol::{Block, Message, ToolCall};
use crate::repo::Hash;

/// A prompt, with the settings that this server will take.
pub struct WireRequest<'a> {
    pub prompt: &'a Prompt<'a>,
    pub model: &'a str,
    pub temperature: Option<f64>,
    pub effort: Option<Effort>,
    pub max_tokens: Option<u32>,
    pub window: Option<u64>,
    pub takes_images: bool,
    pub quirks: &'a [Quirk],
    /// The service's name in opaque blocks. It is sent only its own.
    pub service: &'a str,
    /// The hashes of the opaque data that the service has refused to take back.
    pub stale: &'a BTreeSet<Hash>,
}

/// A piece of a message's text and images.
pub(super) enum Content<'a> {
    Text(&'a str),
    Image { media_type: &'a str, base64: String },
}

/// The data of an opaque block, if this service wrote it and still takes it.
pub(super) fn opaque_data<'b>(request: &WireRequest<'_>, block: &'b Block) -> Option<&'b Value> {
    let Block::Opaque { provider, data } = block else { return None };
    let is_stale = || !request.stale.is_empty() && request.stale.contains(&Hash::of(data.to_string()));
    (provider == request.service && !is_stale()).then_some(data)
}

pub(super) fn content_of<'b>(request: &WireRequest<'_>, message: &'b Message) -> Vec<Content<'b>> {
    let piece = |block: &'b Block| match block {
        Block::Text { text } | Block::Note { text, .. } if !text.trim().is_empty() => Some(Content::Text(text)),
        Block::Image { media_type, content } if request.takes_images && content.is_loaded() => {
            Some(Content::Image { media_type, base64: STANDARD.encode(content.bytes()) })
        }
        Block::Image { .. } => Some(Content::Text("[The user attached an image, which you cannot be shown.]")),
        _ => None,
    };
    message.blocks.iter().filter_map(piece).collect()
}

pub(super) fn joined_text(content: &[Content<'_>]) -> String {
    let texts = content.iter().filter_map(|piece| match piece {
        Content::Text(text) => Some(*text),
        Content::Image { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}

/// `None` if the arguments are no JSON object. Servers refuse a whole request whose history has such a call.
pub(super) fn arguments_of(call: &ToolCall) -> Option<Value> {
    serde_json::from_str(&call.arguments).ok().filter(Value::is_object)
}
