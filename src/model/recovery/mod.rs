//! Gets working tool calls out of any model, so that the agent sees only the structured kind.
//!
//! A model with tool support is asked as it is, and calls that it writes as text are recovered. One without is
//! given a text protocol. One too small for that is given the files that the request names.

mod dialects;
mod files;
mod json;
mod names;
mod prose;
#[cfg(test)]
mod tests;
mod text_protocol;
mod written;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Model, ModelError, Progress, Prompt, Reply};
use crate::config::ToolCalls;
use crate::protocol::{Block, Message, ModelInfo, Role, ToolCall};
pub use json::read_loosely;
pub use names::{argument_meant, tool_meant};
use prose::Expecting;

/// Below this many parameters, a model that was not trained to call tools does not learn it from a prompt.
const TOO_SMALL_FOR_A_PROTOCOL: f64 = 4e9;

/// The cap on a reply until the model has shown that it follows the text protocol.
const TRIAL_TOKENS: u32 = 2_048;

pub(super) struct Recovering {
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

    fn way(&self) -> ToolCalls {
        match way_of_calling(&self.info(), self.setting) {
            ToolCalls::Text if self.ignored_protocol.load(Ordering::Relaxed) => ToolCalls::Files,
            way => way,
        }
    }

    fn reply_in_text(
        &self,
        prompt: &Prompt<'_>,
        cancel: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let has_called = |message: &Message| message.calls().next().is_some() && Origin::of(message).is_none();
        let is_on_trial = self.setting == ToolCalls::Auto && !prompt.messages.iter().any(|message| has_called(message));
        let system = text_protocol::system(prompt);
        let messages = text_protocol::messages(prompt.messages);
        let max_tokens = prompt.max_tokens.or(is_on_trial.then_some(TRIAL_TOKENS));
        let plain = Prompt { system: &system, tools: &[], messages: &messages, max_tokens, ..*prompt };
        let reply = written::ask(&*self.model, &plain, (prompt.tools, Expecting::Calls), cancel, progress)?;
        if is_on_trial
            && !has_called(&reply.message)
            && let Some(message) = files::take_over(prompt.messages, &reply.message.text(), progress)
        {
            self.ignored_protocol.store(true, Ordering::Relaxed);
            return Ok(Reply { message, cut_off: false, ..reply });
        }
        Ok(reply)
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
        match self.way() {
            ToolCalls::Native if prompt.tools.is_empty() => self.model.reply(prompt, cancel, progress),
            // Such as a request for a summary, whose conversation may have calls all the same.
            _ if prompt.tools.is_empty() => {
                let messages = text_protocol::messages(prompt.messages);
                self.model.reply(&Prompt { messages: &messages, ..*prompt }, cancel, progress)
            }
            ToolCalls::Files => files::reply(&*self.model, prompt, cancel, progress),
            ToolCalls::Text => self.reply_in_text(prompt, cancel, progress),
            ToolCalls::Native | ToolCalls::Auto => {
                match written::ask(&*self.model, prompt, (prompt.tools, Expecting::Prose), cancel, progress) {
                    Err(error) if error.lacks_tools() && self.setting == ToolCalls::Auto => {
                        self.refused_tools.store(true, Ordering::Relaxed);
                        self.reply(prompt, cancel, progress)
                    }
                    outcome => outcome,
                }
            }
        }
    }
}

/// How a model starts out being given tools. Never `Auto`.
pub fn way_of_calling(info: &ModelInfo, setting: ToolCalls) -> ToolCalls {
    let size = info.parameters.map(|count| count as f64).or_else(|| parameters_in(&info.name));
    match setting {
        ToolCalls::Auto if info.tools != Some(false) => ToolCalls::Native,
        ToolCalls::Auto if size.is_some_and(|count| count < TOO_SMALL_FOR_A_PROTOCOL) => ToolCalls::Files,
        ToolCalls::Auto => ToolCalls::Text,
        chosen => chosen,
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

/// How an assistant's message came about, where it is not simply what the server sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Its calls came as text from a model that has a proper way to call.
    Recovered,
    /// Galley took this step for the model, without asking it.
    Galley,
    /// The model's words, with a step of Galley's in place of the call that it should have made.
    TakenOver,
}

impl Origin {
    /// No protocol sends another provider's opaque data, so the mark stays in the journal.
    const PROVIDER: &str = "galley";

    pub fn of(message: &Message) -> Option<Self> {
        message.blocks.iter().find_map(|block| match block {
            Block::Opaque { provider, data } if provider == Self::PROVIDER => Self::deserialize(data).ok(),
            _ => None,
        })
    }

    pub fn is_mark(block: &Block) -> bool {
        matches!(block, Block::Opaque { provider, .. } if provider == Self::PROVIDER)
    }

    fn mark(self) -> Block {
        Block::Opaque { provider: Self::PROVIDER.to_owned(), data: serde_json::json!(self) }
    }
}

fn call(name: &str, arguments: String) -> Block {
    Block::Call(ToolCall { id: super::wire::new_call_id(), name: name.to_owned(), arguments })
}

fn said(role: Role, text: &str) -> Message {
    Message { role, blocks: vec![Block::Text { text: text.into() }] }
}

/// In a fence that nothing in `text` can close.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}{language}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}
