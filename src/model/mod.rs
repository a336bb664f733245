//! Talking to a model: one file a wire protocol, behind one trait.

mod chat_completions;
mod discovery;
mod error;
mod http;
mod replay;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::journal::{Message, ModelInfo};
pub use discovery::{USUAL_SERVERS, connect};
pub use error::ModelError;
pub use replay::Replay;

pub trait Model: Send + Sync {
    fn info(&self) -> ModelInfo;

    /// Blocks until the reply is whole, telling `progress` of it as it comes.
    fn reply(
        &self,
        prompt: &Prompt<'_>,
        cancel: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError>;
}

/// From one request to the next, only `messages` changes, and only by growing.
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Arc<Message>],
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct ToolSpec {
    pub name: &'static str,
    pub description: &'static str,
    pub parameters: serde_json::Value,
}

pub enum Progress<'a> {
    Text(&'a str),
    /// What is happening while there is no text to show.
    Activity(&'a str),
}

#[derive(Debug)]
pub struct Reply {
    pub message: Message,
    /// Tokens in and out, if the server counts them.
    pub usage: Option<(u64, u64)>,
    /// The reply ran into the model's length limit, so its last call may be incomplete.
    pub cut_off: bool,
}
