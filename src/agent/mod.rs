//! The loop: ask the model, run its calls, take in what the user has said meanwhile, and go round again.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::journal::{Block, CallResult, Event, Level, Message, Outcome, Role, State, Transient};
use crate::model::{Model, ModelError, Progress, Prompt, Reply};
use crate::tools::{Registry, Workspace};

const CUT_OFF: &str = "Not run: your reply hit the length limit, so this call is incomplete. Make a smaller one.";
const CANCELLED: &str = "Not run: the user cancelled.";
const UNCERTAIN: &str =
    "Galley stopped before this call's result was recorded, so it may or may not have run. Check before you repeat it.";

/// The same bytes in every request. Whatever can change is said in a later message instead.
pub fn system_prompt() -> &'static str {
    include_str!("../../assets/prompts/system.md").trim_end()
}

pub struct Agent<'a> {
    pub workspace: &'a Workspace,
    pub model: &'a dyn Model,
    pub tools: &'a Registry,
    pub cancel: &'a CancellationToken,
}

impl Agent<'_> {
    /// Works until the model has nothing more to do. However it ends, every call has its result, so the
    /// conversation can go on.
    pub fn take_turn(&self) -> Outcome {
        let (recorder, limit) = (&self.workspace.recorder, self.workspace.config().settings.agent.max_turns.get());
        self.answer_lost_calls();
        for _ in 0..limit {
            recorder.emit_from(|state| (!state.queue.is_empty()).then(|| said(Role::User, state.queue.clone())));
            let reply = match self.ask_model() {
                Ok(reply) => reply,
                Err(ModelError::Cancelled) => return Outcome::Cancelled,
                Err(error @ ModelError::Silent { .. }) => return Outcome::TimedOut { error: error.to_string() },
                Err(error) => return Outcome::Failed { error: self.workspace.redact(&error.to_string()) },
            };
            let message = Arc::new(reply.message);
            let calls: Vec<_> = message.calls().collect();
            if calls.is_empty() && message.text().trim().is_empty() {
                return Outcome::Failed {
                    error:
                        "The model sent an empty reply. Its window may be full; check the server's log, or try again."
                            .to_owned(),
                };
            }
            recorder.emit(Event::Message { message: message.clone() });
            if let Some(usage) = reply.usage {
                recorder.emit(Event::Usage { usage });
            }
            for (index, call) in calls.iter().enumerate() {
                let is_cut = reply.cut_off && index + 1 == calls.len();
                let skip = if self.cancel.is_cancelled() { Some(CANCELLED) } else { is_cut.then_some(CUT_OFF) };
                self.tools.call(self.workspace, call, skip, self.cancel);
            }
            if self.cancel.is_cancelled() {
                return Outcome::Cancelled;
            } else if calls.is_empty() && reply.cut_off {
                return Outcome::Failed {
                    error:
                        "The reply stopped at the model's length limit. Ask it to go on, or give it a larger window."
                            .to_owned(),
                };
            } else if calls.is_empty() && recorder.read(|state| state.queued_messages().next().is_none()) {
                return Outcome::Done;
            }
        }
        Outcome::MaxTurns { limit }
    }

    fn ask_model(&self) -> Result<Reply, ModelError> {
        let recorder = &self.workspace.recorder;
        let messages = recorder.read(|state| state.conversation.clone());
        let prompt =
            Prompt { system: system_prompt(), tools: self.tools.specs(), messages: &messages, ..Prompt::default() };
        let mut shown = String::new();
        let reply = self.model.reply(&prompt, self.cancel, &mut |progress| {
            let update = match progress {
                Progress::Text(text) => {
                    if shown.is_empty() {
                        recorder.emit(Transient::Activity(String::new()));
                    }
                    shown.push_str(text);
                    Transient::Text(text.to_owned())
                }
                Progress::Activity(text) => Transient::Activity(self.workspace.redact(text)),
                Progress::Notice(text) => return recorder.notice(Level::Warning, text),
            };
            recorder.emit(update);
        });
        recorder.emit(Transient::Activity(String::new()));
        if reply.is_err() && !shown.trim().is_empty() {
            // What the user has read stays in the conversation, so that they can answer it.
            recorder.emit(said(Role::Assistant, vec![Block::Text { text: shown.into() }]));
            self.workspace.tell_agent("Your last reply was interrupted.");
        }
        reply
    }

    /// After a crash, the last reply's calls may lack results, and servers refuse such a conversation.
    fn answer_lost_calls(&self) {
        for id in self.workspace.recorder.read(State::unanswered_calls) {
            let result = CallResult { text: UNCERTAIN.into(), ..CallResult::default() };
            self.workspace.recorder.emit(Event::CallFinished { call: 0, id: Some(id), result });
        }
    }
}

fn said(role: Role, blocks: Vec<Block>) -> Event {
    Event::Message { message: Arc::new(Message { role, blocks }) }
}
