//! Talking to a model. `providers` finds one, `protocols` has its wire formats, and `recovery` gets tool calls out of
//! one that does not make them properly.

mod error;
mod protocols;
mod providers;
mod recovery;
mod remote;
mod replay;
#[cfg(test)]
mod tests;
mod transport;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::error::{ErrorCode, Failure};
use crate::protocol::{Message, ModelInfo, Usage};
pub use error::ModelError;
pub use protocols::new_call;
pub use providers::{
    KeySource, ModelRow, ProviderRow, Search, key_source, models, providers, store_key, stored_keys, survey,
};
pub use recovery::{Recovering, argument_meant, fenced, initial_tool_mode, read_loosely, tool_meant};
use remote::Remote;
pub use replay::Replay;

/// The model that the settings name, or else one that `search` finds. The error says how to get one.
pub fn connect(config: &Config, search: &Search, cancel: &CancellationToken) -> anyhow::Result<Arc<dyn Model>> {
    let backend = &config.settings.backend;
    let (server, info) =
        providers::find_model(config, search, cancel).map_err(|error| match Failure::from(&error) {
            cancelled @ Failure { code: ErrorCode::Cancelled, .. } => cancelled,
            failure => Failure { code: ErrorCode::NoModel, ..failure },
        })?;
    tracing::info!("using the model {} at {}", info.name, server.address());
    Ok(Recovering::around(Arc::new(Remote::new(server, info, backend.clone())), backend.tool_calls))
}

pub trait Model: Send + Sync {
    fn info(&self) -> ModelInfo;

    /// Blocks until the reply is whole, and reports it to `progress` as it arrives.
    fn reply(
        &self,
        prompt: &Prompt<'_>,
        cancel: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError>;

    /// It can change with a reply, as the model shows what it cannot do.
    fn tool_mode(&self) -> ToolMode {
        ToolMode::Native
    }

    /// Called when the model has pasted code in place of a call. Changes its mode to `Files` and returns true, unless
    /// the user chose the mode or `conversation` shows that the model can call tools.
    fn fall_back_to_files(&self, _conversation: &[Arc<Message>]) -> bool {
        false
    }
}

/// How a model is given tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolMode {
    /// Through the wire protocol's own calls.
    Native,
    /// The prompt describes the tools, and the model writes calls in its reply.
    Text,
    /// Not at all. The agent's files driver makes the calls for it.
    Files,
}

/// From one request to the next, only `messages` changes, and only by growing.
#[derive(Clone, Copy, Default)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Arc<Message>],
    /// The most that the reply may hold; `None` leaves that to the server.
    pub max_tokens: Option<u32>,
    /// Used if the user has set no temperature.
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
    /// The countdown to the next try of a failed request.
    Retrying(&'a str),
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
