//! A model that plays back scripted replies, for the demo.

use std::thread;
use std::time::Duration;

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{Model, ModelError, Progress, Prompt, Reply};
use crate::protocol::{Block, Message, ModelInfo, Role, ToolCall};

#[derive(Deserialize)]
pub struct Replay {
    /// The pause after each word, so that a reply reads as it would from a real model.
    #[serde(default)]
    word_millis: u64,
    /// In order. The last one answers all further requests.
    replies: Vec<ScriptedReply>,
}

#[derive(Deserialize)]
struct ScriptedReply {
    #[serde(default)]
    text: String,
    #[serde(default)]
    calls: Vec<ScriptedCall>,
}

#[derive(Deserialize)]
struct ScriptedCall {
    tool: String,
    #[serde(flatten)]
    arguments: serde_json::Value,
}

impl Model for Replay {
    fn info(&self) -> ModelInfo {
        ModelInfo { name: "replayed model".to_owned(), context_window: Some(16_384), ..ModelInfo::default() }
    }

    fn reply(
        &self,
        prompt: &Prompt<'_>,
        cancel: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let number = prompt.messages.iter().filter(|message| message.role == Role::Assistant).count();
        let mut blocks = Vec::new();
        if let Some(ScriptedReply { text, calls }) = self.replies.get(number).or(self.replies.last()) {
            for word in text.split_inclusive(' ') {
                if cancel.is_cancelled() {
                    return Err(ModelError::Cancelled);
                }
                progress(Progress::Text(word));
                thread::sleep(Duration::from_millis(self.word_millis));
            }
            if !text.is_empty() {
                blocks.push(Block::Text { text: text.as_str().into() });
            }
            blocks.extend(calls.iter().enumerate().map(|(index, call)| {
                Block::Call(ToolCall {
                    id: format!("{number}-{index}"),
                    name: call.tool.clone(),
                    arguments: call.arguments.to_string(),
                })
            }));
        }
        Ok(Reply { message: Message { role: Role::Assistant, blocks }, usage: None, cut_off: false })
    }
}
