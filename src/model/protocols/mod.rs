//! The wire protocols, one file each. A protocol writes a request's body and parses the reply's frames; it does no I/O.

mod anthropic;
mod chat_completions;
mod json;
mod ollama;
mod reply;
mod request;
mod responses;
mod thinking;

use serde_json::Value;

use super::error::ModelError;
use crate::config::Protocol;
pub(super) use anthropic::VERSION as ANTHROPIC_VERSION;
pub(super) use json::items;
pub use reply::new_call;
pub(super) use reply::{Completion, ReplyBuilder};
pub(super) use request::WireRequest;

pub(super) fn wire_protocol(protocol: Protocol) -> &'static dyn WireProtocol {
    match protocol {
        Protocol::ChatCompletions => &chat_completions::ChatCompletions,
        Protocol::Ollama => &ollama::Ollama,
        Protocol::Anthropic => &anthropic::Anthropic,
        Protocol::Responses => &responses::Responses,
    }
}

pub(super) trait WireProtocol: Send + Sync {
    /// Its name in error messages.
    fn name(&self) -> &'static str;

    /// The path of a request, below the server's base address.
    fn endpoint(&self) -> &'static str;

    fn framing(&self) -> Framing {
        Framing::ServerSentEvents
    }

    /// The conversation must come last in the body, so that each request starts with the bytes of the one before.
    fn body(&self, request: &WireRequest<'_>) -> Value;

    fn parser(&self) -> Box<dyn ReplyParser>;
}

/// How a streamed reply is split into frames of JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    ServerSentEvents,
    Lines,
}

pub(super) trait ReplyParser {
    /// Parses one frame of a stream, or a whole reply that was not streamed.
    fn parse(&mut self, frame: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError>;

    /// Adds the blocks that the frames came to.
    fn finish(self: Box<Self>, reply: &mut ReplyBuilder<'_>);
}
