//! What the four protocols have in common: the request that they are given, and the reply that they fill.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{ModelError, Progress, Prompt, Reply};
use crate::config::{Effort, Quirk};
use crate::protocol::{Block, Message, Role, ToolCall, Usage};
use crate::repo::Hash;

const MAX_CALLS: usize = 256;

pub(super) trait Wire: Send + Sync {
    /// The protocol's name, and its endpoint below the server's base address.
    fn names(&self) -> (&'static str, &'static str);

    /// The conversation comes last, so that each request starts with the bytes of the one before.
    fn body(&self, ask: &Ask<'_>) -> Value;

    fn reader(&self) -> Box<dyn ReadReply>;
}

pub(super) trait ReadReply {
    /// Takes one frame of a stream, or a whole reply that was not streamed.
    fn take(&mut self, frame: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError>;

    /// Moves all that is still held into the reply's blocks.
    fn finish(self: Box<Self>, reply: &mut Incoming<'_>);
}

/// One request, as this server will take it.
pub(super) struct Ask<'a> {
    pub prompt: &'a Prompt<'a>,
    pub model: &'a str,
    pub temperature: Option<f64>,
    pub effort: Option<Effort>,
    pub max_tokens: Option<u32>,
    pub window: Option<u64>,
    pub takes_images: bool,
    pub quirks: &'a [Quirk],
    /// Names the service, whose opaque data no other is sent.
    pub origin: &'a str,
    /// Opaque data that the service has refused to take back.
    pub stale: &'a BTreeSet<Hash>,
}

/// A piece of what the user said.
pub(super) enum Said<'a> {
    Text(&'a str),
    Image { media_type: &'a str, base64: String },
}

impl Ask<'_> {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// The block's data, if it is this service's own and still good.
    pub fn own<'b>(&self, block: &'b Block) -> Option<&'b Value> {
        match block {
            Block::Opaque { provider, data } if provider == self.origin => {
                Some(data).filter(|data| self.stale.is_empty() || !self.stale.contains(&Hash::of(data.to_string())))
            }
            _ => None,
        }
    }

    pub fn said<'b>(&self, message: &'b Message) -> Vec<Said<'b>> {
        let piece = |block: &'b Block| match block {
            Block::Text { text } | Block::Note { text } if !text.trim().is_empty() => Some(Said::Text(text)),
            Block::Image { media_type, content } if self.takes_images && content.is_loaded() => {
                Some(Said::Image { media_type, base64: STANDARD.encode(content.bytes()) })
            }
            Block::Image { .. } => Some(Said::Text("[The user attached an image, which you cannot be shown.]")),
            _ => None,
        };
        message.blocks.iter().filter_map(piece).collect()
    }

    /// Each message, and whether it is a user's that follows another. A failed request leaves one unanswered, and
    /// some chat templates insist on turns.
    pub fn turns(&self) -> impl Iterator<Item = (&Message, bool)> {
        let messages = self.prompt.messages;
        let is_users = |at: Option<usize>| at.is_some_and(|at| messages[at].role == Role::User);
        messages
            .iter()
            .enumerate()
            .map(move |(at, message)| (&**message, is_users(Some(at)) && is_users(at.checked_sub(1))))
    }
}

pub(super) fn joined(said: &[Said<'_>]) -> String {
    let texts = said.iter().filter_map(|piece| if let Said::Text(text) = piece { Some(*text) } else { None });
    texts.collect::<Vec<_>>().join("\n\n")
}

/// Servers refuse a whole request whose history has arguments that are no JSON object.
pub(super) fn arguments_of(call: &ToolCall) -> Option<Value> {
    serde_json::from_str(&call.arguments).ok().filter(Value::is_object)
}

pub(super) fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Arguments come as JSON text, or from some servers as the object itself.
pub(super) fn as_json_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        whole => whole.to_string(),
    }
}

/// Mistral takes exactly nine letters or digits.
pub(super) fn new_call_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Open,
    /// Only the token counts may still follow.
    Whole,
    Closed,
}

/// A reply, as far as it has come.
pub(super) struct Incoming<'a> {
    pub blocks: Vec<Block>,
    pub usage: Option<Usage>,
    pub cut_off: bool,
    pub stage: Stage,
    /// The last frame had some of the model's own output.
    pub heard: bool,
    origin: &'a str,
    calls: usize,
    thought_bytes: usize,
    progress: &'a mut dyn FnMut(Progress<'_>),
}

impl<'a> Incoming<'a> {
    pub fn new(origin: &'a str, progress: &'a mut dyn FnMut(Progress<'_>)) -> Self {
        Self {
            blocks: Vec::new(),
            usage: None,
            cut_off: false,
            stage: Stage::Open,
            heard: false,
            origin,
            calls: 0,
            thought_bytes: 0,
            progress,
        }
    }

    pub fn show(&mut self, text: &str) {
        self.heard |= !text.is_empty();
        if !text.is_empty() {
            (self.progress)(Progress::Text(text));
        }
    }

    pub fn doing(&mut self, activity: &str) {
        (self.progress)(Progress::Activity(activity));
    }

    /// A number that grows shows that a long thought is not a hang.
    pub fn thinking(&mut self, text: &str) {
        const BYTES_PER_STEP: usize = 300;
        let before = self.thought_bytes;
        self.heard = true;
        self.thought_bytes = before + text.len();
        match self.thought_bytes / BYTES_PER_STEP {
            0 if before == 0 => self.doing("thinking"),
            steps if steps > before / BYTES_PER_STEP => {
                self.doing(&format!("thinking, about {} words", steps * BYTES_PER_STEP / 6))
            }
            _ => {}
        }
    }

    pub fn calling(&mut self, name: &str) -> Result<(), ModelError> {
        self.heard = true;
        self.calls = self.calls + 1;
        self.doing(&format!("writing a call to {name}"));
        let too_many = || {
            ModelError::Unreadable(format!(
                "The model made over {MAX_CALLS} calls in one reply, so none was run. Ask again."
            ))
        };
        if self.calls > MAX_CALLS { Err(too_many()) } else { Ok(()) }
    }

    pub fn add_text(&mut self, text: &str) {
        self.blocks.extend((!text.is_empty()).then(|| Block::Text { text: text.into() }));
    }

    pub fn add_reasoning(&mut self, text: &str) {
        self.blocks.extend((!text.is_empty()).then(|| Block::Reasoning { text: text.into() }));
    }

    /// Keeps what this service needs back unchanged.
    pub fn keep(&mut self, data: Value) {
        self.blocks.push(Block::Opaque { provider: self.origin.to_owned(), data });
    }

    pub fn into_reply(mut self, prompt: &Prompt<'_>) -> Reply {
        // Some servers number their calls anew in each reply, and others refuse a history in which an id repeats.
        let mut ids: BTreeSet<String> =
            prompt.messages.iter().flat_map(|message| message.calls()).map(|call| call.id.clone()).collect();
        for block in &mut self.blocks {
            if let Block::Call(call) = block
                && (call.id.is_empty() || !ids.insert(call.id.clone()))
            {
                call.id = new_call_id();
            }
        }
        Reply {
            message: Message { role: Role::Assistant, blocks: self.blocks },
            usage: self.usage,
            cut_off: self.cut_off,
        }
    }
}
