//! A model without a server, for tests of what lies above the wire protocols.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Live, Scratch};
use crate::config::ToolCalls;
use crate::model::{Model, ModelError, Progress, Prompt, Recovering, Reply};
use crate::protocol::{Message, ModelInfo, Role};

/// Streams each of its replies a character at a time. A reply that ends in `✂` hit the length limit there.
pub struct ScriptedModel {
    info: ModelInfo,
    replies: Mutex<VecDeque<String>>,
    requests: Mutex<Vec<SentRequest>>,
}

#[derive(Clone)]
pub struct SentRequest {
    /// The system prompt and the messages.
    pub text: String,
    pub tools: usize,
    pub max_tokens: Option<u32>,
}

impl ScriptedModel {
    /// `tools` is what its server says of tool support.
    pub fn new(name: &str, tools: Option<bool>, replies: &[&str]) -> Arc<Self> {
        Arc::new(Self {
            info: ModelInfo { name: name.into(), tools, context_window: Some(8_192), ..ModelInfo::default() },
            replies: Mutex::new(replies.iter().map(|reply| (*reply).to_owned()).collect()),
            requests: Mutex::default(),
        })
    }

    pub fn requests(&self) -> Vec<SentRequest> {
        self.requests.lock().clone()
    }
}

impl Model for ScriptedModel {
    fn info(&self) -> ModelInfo {
        self.info.clone()
    }

    fn reply(
        &self,
        prompt: &Prompt<'_>,
        _: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let messages: Vec<String> = prompt.messages.iter().map(|message| message.text()).collect();
        self.requests.lock().push(SentRequest {
            text: format!("{}\n{}", prompt.system, messages.join("\n")),
            tools: prompt.tools.len(),
            max_tokens: prompt.max_tokens,
        });
        let script = self.replies.lock().pop_front().unwrap_or("Done.".into());
        let text = script.trim_end_matches('✂');
        for letter in text.chars() {
            progress(Progress::Text(&letter.to_string()));
        }
        Ok(Reply { message: Message::plain(Role::Assistant, text), usage: None, cut_off: text != script })
    }
}

/// A session whose model has no tool support. The size in `name` decides its tool mode.
pub fn session_without_tools(name: &str, files: &[(&str, &str)], replies: &[&str]) -> (Live, Arc<ScriptedModel>) {
    let model = ScriptedModel::new(name, Some(false), replies);
    let recovering = Recovering::around(model.clone(), ToolCalls::Auto);
    (Live::start_with(Scratch::with(files), "", Vec::new(), |setup| setup.model = Some(recovering)), model)
}
