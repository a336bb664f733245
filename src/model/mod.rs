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

use crate::config::Config;
use crate::journal::{Message, ModelInfo, Usage};
pub use discovery::USUAL_SERVERS;
pub use error::ModelError;
pub use replay::Replay;

/// The model that the settings give, or else one at the `candidates`. Every model on a server comes through
/// here. The error says how to get one.
pub fn connect(config: &Config, candidates: &[&str]) -> anyhow::Result<Arc<dyn Model>> {
    discovery::connect(config, candidates)
}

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
#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Arc<Message>],
    /// The most that the reply may hold; `None` leaves that to the server.
    pub max_tokens: Option<u32>,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: serde_json::Value,
}

pub enum Progress<'a> {
    Text(&'a str),
    /// What is happening while there is no text to show.
    Activity(&'a str),
    /// Something that the user should know, such as a setting that this model cannot take.
    Notice(&'a str),
}

#[derive(Debug)]
pub struct Reply {
    pub message: Message,
    /// `None` if the server counts no tokens.
    pub usage: Option<Usage>,
    /// The reply ran into the model's length limit, so its last call may be incomplete.
    pub cut_off: bool,
}
