//! Talking to a model: one file a wire protocol, behind one trait.

mod anthropic;
mod chat_completions;
mod discovery;
mod error;
mod http;
mod keys;
mod listing;
mod ollama;
mod overview;
mod recovery;
mod remote;
mod replay;
mod responses;
mod server;
#[cfg(test)]
mod tests;
mod thinking;
mod wire;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::protocol::{Message, ModelInfo, Usage};
pub use discovery::{Search, survey};
pub use error::ModelError;
pub use http::{client as http_client, client_builder as http_client_builder, runtime};
pub use keys::{key_source, store_key, stored_keys};
pub use overview::{ModelRow, ProviderRow, models, providers};
pub use recovery::{Origin, argument_meant, read_loosely, tool_meant, way_of_calling};
pub use replay::Replay;
pub use server::Server;

/// The model that the settings give, or else one that a `search` finds. The error says how to get one.
pub fn connect(config: &Config, search: &Search) -> anyhow::Result<Arc<dyn Model>> {
    let model = Arc::new(discovery::connect(config, search)?);
    Ok(recovery::Recovering::around(model, config.settings.backend.tool_calls))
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
#[derive(Clone, Copy, Default)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Arc<Message>],
    /// The most that the reply may hold; `None` leaves that to the server.
    pub max_tokens: Option<u32>,
    /// For when the user has set none.
    pub temperature: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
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
