//! Gets structured tool calls out of a model that does not make them properly.
//!
//! A model with tool support is asked as it is, and calls that it writes as text are recovered. A model without is
//! given a text protocol. One that is too small even for that is left to the agent's files driver.

mod dialects;
mod json;
mod names;
mod prose;
#[cfg(test)]
mod tests;
mod text_calls;
mod text_protocol;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

use super::{Model, ModelError, Progress, Prompt, Reply, ToolMode};
use crate::config::ToolCalls;
use crate::protocol::{Message, ModelInfo, Origin};
pub use json::read_loosely;
pub use names::{argument_meant, tool_meant};
use prose::Expecting;
pub use text_protocol::fenced;

/// Below this many parameters, a model that was not trained to call tools does not learn it from a prompt.
const TOO_SMALL_FOR_A_PROTOCOL: f64 = 4e9;

/// The cap on a reply until the model has shown that it follows the text protocol.
const UNPROVEN_MAX_TOKENS: u32 = 2_048;

/// A model whose replies have structured calls, however it writes them.
pub struct Recovering {
    model: Arc<dyn Model>,
    setting: ToolCalls,
    /// The server refused a request because it had tools.
    refused_tools: AtomicBool,
    /// The model pasted code where the text protocol asked for a call.
    ignored_protocol: AtomicBool,
}

impl Recovering {
    pub fn around(model: Arc<dyn Model>, setting: ToolCalls) -> Arc<dyn Model> {
        Arc::new(Self {
            model,
            setting,
            refused_tools: AtomicBool::new(false),
            ignored_protocol: AtomicBool::new(false),
        })
    }

    /// Whether Galley chose the text protocol, and the model has yet to make a call with it.
    fn is_unproven(&self, conversation: &[Arc<Message>]) -> bool {
        let has_own_call = |message: &Arc<Message>| message.has_calls() && Origin::of(message).is_none();
        self.setting == ToolCalls::Auto && !conversation.iter().any(has_own_call)
    }

    fn reply_with_text_protocol(
        &self,
        prompt: &Prompt<'_>,
        cancel: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let system = text_protocol::system(prompt);
        let messages = text_protocol::messages(prompt.messages);
        let max_tokens = prompt.max_tokens.or(self.is_unproven(prompt.messages).then_some(UNPROVEN_MAX_TOKENS));
        let plain = Prompt { system: &system, tools: &[], messages: &messages, max_tokens, ..*prompt };
        text_calls::ask(&*self.model, &plain, prompt.tools, Expecting::Calls, cancel, progress)
    }
}

impl Model for Recovering {
    fn info(&self) -> ModelInfo {
        let info = self.model.info();
        if self.refused_tools.load(Ordering::Relaxed) { ModelInfo { tools: Some(false), ..info } } else { info }
    }

    fn reply(
        &self,
        prompt: &Prompt<'_>,
        cancel: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let mode = self.tool_mode();
        if prompt.tools.is_empty() && mode == ToolMode::Native {
            return self.model.reply(prompt, cancel, progress);
        }
        if prompt.tools.is_empty() {
            // A request without tools may still have calls in its conversation.
            let messages = text_protocol::messages(prompt.messages);
            return self.model.reply(&Prompt { messages: &messages, ..*prompt }, cancel, progress);
        }
        if mode != ToolMode::Native {
            return self.reply_with_text_protocol(prompt, cancel, progress);
        }
        match text_calls::ask(&*self.model, prompt, prompt.tools, Expecting::Prose, cancel, progress) {
            Err(error) if error.lacks_tools() && self.setting == ToolCalls::Auto => {
                self.refused_tools.store(true, Ordering::Relaxed);
                tracing::info!("the server refused tools; the tool mode is now {:?}", self.tool_mode());
                match self.tool_mode() {
                    // The agent sees the new mode, and changes its driver.
                    ToolMode::Files => Err(error),
                    ToolMode::Native | ToolMode::Text => self.reply_with_text_protocol(prompt, cancel, progress),
                }
            }
            outcome => outcome,
        }
    }

    fn tool_mode(&self) -> ToolMode {
        match initial_tool_mode(&self.info(), self.setting) {
            ToolMode::Text if self.ignored_protocol.load(Ordering::Relaxed) => ToolMode::Files,
            mode => mode,
        }
    }

    fn fall_back_to_files(&self, conversation: &[Arc<Message>]) -> bool {
        let falls_back = self.tool_mode() == ToolMode::Text && self.is_unproven(conversation);
        self.ignored_protocol.fetch_or(falls_back, Ordering::Relaxed);
        falls_back
    }
}

/// The mode that a model starts in.
pub fn initial_tool_mode(info: &ModelInfo, setting: ToolCalls) -> ToolMode {
    let size = info.parameters.map(|count| count as f64).or_else(|| parameters_in(&info.name));
    match setting {
        ToolCalls::Native => ToolMode::Native,
        ToolCalls::Text => ToolMode::Text,
        ToolCalls::Files => ToolMode::Files,
        ToolCalls::Auto if info.tools != Some(false) => ToolMode::Native,
        ToolCalls::Auto if size.is_some_and(|count| count < TOO_SMALL_FOR_A_PROTOCOL) => ToolMode::Files,
        ToolCalls::Auto => ToolMode::Text,
    }
}

/// The size in a name such as `gemma3:1b` or `SmolLM2-360M-Instruct`.
fn parameters_in(name: &str) -> Option<f64> {
    let size = |word: &str| match word.strip_suffix('b') {
        Some(billions) => Some(billions.parse::<f64>().ok()? * 1e9),
        // `1m` is the length of a window.
        None => word.strip_suffix('m')?.parse::<f64>().ok().filter(|millions| *millions >= 50.0).map(|m| m * 1e6),
    };
    let name = name.to_lowercase();
    name.trim_end_matches(".gguf").split(['-', '_', ':', '/', '@', ' ']).filter_map(size).max_by(f64::total_cmp)
}
