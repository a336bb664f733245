//! Collects a reply as a protocol parses it, and reports its progress.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::{ModelError, Progress, Prompt, Reply};
use crate::protocol::{Block, Message, Role, ToolCall, Usage};

const MAX_CALLS: usize = 256;
/// The activity is updated after each this many bytes of reasoning.
const REASONING_STEP_BYTES: usize = 300;

/// A call that came from no server, and so needs an id.
pub fn new_call(name: &str, arguments: String) -> Block {
    Block::Call(ToolCall { id: new_call_id(), name: name.to_owned(), arguments })
}

/// Mistral takes exactly nine letters or digits.
fn new_call_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
}

/// How much of a reply has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Partial,
    /// Only the token counts may still follow.
    AllContent,
    Closed,
}

pub struct ReplyBuilder<'a> {
    blocks: Vec<Block>,
    usage: Option<Usage>,
    cut_off: bool,
    completion: Completion,
    has_new_output: bool,
    /// The service's name in opaque blocks.
    service: &'a str,
    calls: usize,
    reasoning_bytes: usize,
    progress: &'a mut dyn FnMut(Progress<'_>),
}

impl<'a> ReplyBuilder<'a> {
    pub fn new(service: &'a str, progress: &'a mut dyn FnMut(Progress<'_>)) -> Self {
        Self {
            blocks: Vec::new(),
            usage: None,
            cut_off: false,
            completion: Completion::Partial,
            has_new_output: false,
            service,
            calls: 0,
            reasoning_bytes: 0,
            progress,
        }
    }

    pub fn completion(&self) -> Completion {
        self.completion
    }

    pub(super) fn set_completion(&mut self, completion: Completion) {
        self.completion = completion;
    }

    pub(super) fn set_usage(&mut self, usage: Usage) {
        self.usage = Some(usage);
    }

    /// Notes that the reply ran into the length limit.
    pub(super) fn set_cut_off(&mut self) {
        self.cut_off = true;
    }

    /// Notes that the frame had some of the model's own output, which shows that the model is not silent.
    pub(super) fn note_output(&mut self) {
        self.has_new_output = true;
    }

    /// Whether the model has written anything since this was last asked.
    pub fn take_has_new_output(&mut self) -> bool {
        std::mem::take(&mut self.has_new_output)
    }

    pub(super) fn report_text(&mut self, text: &str) {
        if !text.is_empty() {
            self.note_output();
            (self.progress)(Progress::Text(text));
        }
    }

    pub fn report_activity(&mut self, activity: &str) {
        (self.progress)(Progress::Activity(activity));
    }

    /// The activity has a growing number, so that long reasoning does not look like a hang.
    pub(super) fn report_reasoning(&mut self, text: &str) {
        self.note_output();
        let before = self.reasoning_bytes;
        self.reasoning_bytes += text.len();
        let steps = self.reasoning_bytes / REASONING_STEP_BYTES;
        if steps > before / REASONING_STEP_BYTES {
            self.report_activity(&format!("thinking, about {} words", steps * REASONING_STEP_BYTES / 6));
        } else if before == 0 {
            self.report_activity("thinking");
        }
    }

    /// Fails once the reply has too many calls.
    pub(super) fn report_call(&mut self, name: &str) -> Result<(), ModelError> {
        self.note_output();
        self.calls += 1;
        self.report_activity(&format!("writing a call to {name}"));
        if self.calls > MAX_CALLS {
            let message = format!("The model made over {MAX_CALLS} calls in one reply, so none was run. Ask again.");
            return Err(ModelError::Unreadable(message));
        }
        Ok(())
    }

    pub(super) fn add_text(&mut self, text: &str) {
        if !text.is_empty() {
            self.blocks.push(Block::Text { text: text.into() });
        }
    }

    pub(super) fn add_reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            self.blocks.push(Block::Reasoning { text: text.into() });
        }
    }

    pub(super) fn add_call(&mut self, call: ToolCall) {
        self.blocks.push(Block::Call(call));
    }

    /// Adds data that this service needs back unchanged.
    pub(super) fn add_opaque(&mut self, data: Value) {
        self.blocks.push(Block::Opaque { provider: self.service.to_owned(), data });
    }

    pub fn build(mut self, prompt: &Prompt<'_>) -> Reply {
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
        let message = Message { role: Role::Assistant, blocks: self.blocks };
        Reply { message, usage: self.usage, cut_off: self.cut_off }
    }
}
