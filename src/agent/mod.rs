//! The loop: ask the model, run its calls, take in what the user has said meanwhile, and go round again.

mod briefing;
mod budget;
mod compaction;
mod contents;
mod loops;
mod news;
mod recap;
pub mod saved_prompts;
mod sub_agents;
mod summary;
mod tool_limits;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::journal::{State, estimate_tokens};
use crate::model::{Model, ModelError, Progress, Prompt, Reply};
use crate::protocol::{Block, CallResult, Event, Level, Message, Outcome, Role, ToolCall, Transient};
use crate::tools::Registry;
use crate::workspace::Workspace;
pub use briefing::instruction_files;
use budget::{Budget, window_after_overflow};
pub use compaction::Cause;
pub use contents::describe_window;
use loops::{Loops, Verdict};
pub use sub_agents::{Persona, Task};

const CUT_OFF: &str = "Not run: your reply hit the length limit, so this call is incomplete. Make a smaller one.";
const CANCELLED: &str = "Not run: the user cancelled.";
const UNCERTAIN: &str =
    "Galley stopped before this call's result was recorded, so it may or may not have run. Check before you repeat it.";
/// How often one request is made smaller after the server has refused it for its size.
const OVERFLOWS: usize = 3;
const CALLS_AT_ONCE: usize = 4;

/// The same bytes in every request. Whatever can change is said in a later message instead.
pub fn system_prompt() -> &'static str {
    include_str!("../../assets/prompts/system.md").trim_end()
}

/// Tells the gauge what every request holds before the conversation begins.
pub fn measure_prompt(workspace: &Workspace, tools: &Registry, system: &str) {
    let prompt = estimate_tokens(system) + estimate_tokens(&serde_json::json!(tools.given(workspace)).to_string());
    workspace.recorder.emit_from(|state| {
        (state.meter.prompt != prompt).then_some(Event::Metered { prompt, window: state.meter.window })
    });
}

pub struct Agent<'a> {
    pub workspace: &'a Workspace,
    pub model: &'a dyn Model,
    pub tools: &'a Registry,
    /// `None` for the agent that the user talks to.
    pub persona: Option<&'a Persona>,
    pub cancel: &'a CancellationToken,
}

impl Agent<'_> {
    /// Works until the model has nothing more to do. However it ends, every call has its result, so the
    /// conversation can go on.
    pub fn take_turn(&self) -> Outcome {
        let limit = self.workspace.config.get().settings.agent.max_turns.get();
        let limit = self.persona.map_or(limit, |persona| persona.max_turns.min(limit));
        self.prepare();
        let mut loops = Loops::starting_from(&self.workspace.draft.snapshot());
        for _ in 0..limit {
            if self.deliver_news() {
                loops = Loops::starting_from(&self.workspace.draft.snapshot());
            }
            if let Some(outcome) = self.step(&mut loops).or_else(|| self.break_loop(loops.verdict())) {
                return outcome;
            }
        }
        Outcome::MaxTurns { limit }
    }

    /// `/compact`, outside a turn.
    pub fn compact_now(&self, cause: Cause<'_>) {
        self.prepare();
        self.compact(cause);
    }

    /// One reply and its calls. Gives the turn's outcome if that is the end of it.
    fn step(&self, loops: &mut Loops) -> Option<Outcome> {
        let recorder = &self.workspace.recorder;
        let failed = |error: &str| Some(Outcome::Failed { error: error.to_owned() });
        let reply = match self.ask_within_window() {
            Ok(reply) => reply,
            Err(ModelError::Cancelled) => return Some(Outcome::Cancelled),
            Err(error @ ModelError::Silent { .. }) => return Some(Outcome::TimedOut { error: error.to_string() }),
            Err(error) => return failed(&self.workspace.secrets.redact(&error.to_string())),
        };
        let message = Arc::new(reply.message);
        let calls: Vec<_> = message.calls().collect();
        if calls.is_empty() && message.text().trim().is_empty() {
            return failed(
                "The model sent an empty reply. Its window may be full; check the server's log, or try again.",
            );
        }
        recorder.emit(Event::Message { message: message.clone() });
        if let Some(usage) = reply.usage {
            recorder.emit(Event::Usage { usage });
        }
        let (whole, cut) = calls.split_at(calls.len().saturating_sub(reply.cut_off.into()));
        let shares = |call: &ToolCall| self.tools.runs_beside_others(self.workspace, call);
        let groups =
            whole.chunk_by(|one, next| shares(one) && shares(next)).flat_map(|group| group.chunks(CALLS_AT_ONCE));
        for (group, skip) in groups.map(|group| (group, None)).chain([(cut, Some(CUT_OFF))]) {
            let skip = if self.cancel.is_cancelled() { Some(CANCELLED) } else { skip };
            for (call, result) in
                group.iter().zip(self.tools.call_side_by_side(self.workspace, group, skip, self.cancel))
            {
                recorder.read(|state| loops.observe(call, &result.text, !result.ok, &state.draft));
            }
        }
        if self.cancel.is_cancelled() {
            Some(Outcome::Cancelled)
        } else if calls.is_empty() && reply.cut_off {
            failed("The reply stopped at the model's length limit. Ask it to go on, or give it a larger window.")
        } else {
            (calls.is_empty() && recorder.read(|state| state.queued_messages().next().is_none()))
                .then_some(Outcome::Done)
        }
    }

    fn break_loop(&self, verdict: Verdict) -> Option<Outcome> {
        match verdict {
            Verdict::GoOn => None,
            Verdict::Nudge(doing) => {
                self.workspace.recorder.notice(Level::Warning, format!("The agent keeps {doing}, and is told so."));
                self.workspace
                    .inbox
                    .tell(&format!("You keep {doing}. Try another way, or stop and tell the user what is in the way."));
                None
            }
            Verdict::Stop(doing) => Some(Outcome::Failed {
                error: format!("Stopped, since the agent keeps {doing}. The draft is kept; give it a hint to go on."),
            }),
        }
    }

    /// Makes room first if the window is nearly full, and again if the server says that it is not enough.
    fn ask_within_window(&self) -> Result<Reply, ModelError> {
        let recorder = &self.workspace.recorder;
        if recorder.read(|state| state.context_tokens > Budget::of(state).limit && state.conversation.len() > 1) {
            self.compact(Cause::NearlyFull);
        }
        let size = || recorder.read(|state| state.meter.conversation);
        for _ in 0..OVERFLOWS {
            let error = match self.ask_model() {
                Err(error) if error.is_overflow() => error,
                other => return other,
            };
            recorder.emit_from(|state| {
                let window = Some(window_after_overflow(&error.to_string(), state.context_tokens));
                Some(Event::Metered { prompt: state.meter.prompt, window })
            });
            let before = size();
            self.compact(Cause::Overflow);
            if size() >= before {
                return Err(if self.cancel.is_cancelled() { ModelError::Cancelled } else { error });
            }
        }
        self.ask_model()
    }

    fn ask_model(&self) -> Result<Reply, ModelError> {
        let recorder = &self.workspace.recorder;
        let messages = recorder.read(|state| state.conversation.clone());
        let tools = self.tools.given(self.workspace);
        let prompt = Prompt { system: self.system_prompt(), tools: &tools, messages: &messages, ..Prompt::default() };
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
                Progress::Activity(text) => Transient::Activity(self.workspace.secrets.redact(text)),
                Progress::Notice(text) => return recorder.notice(Level::Warning, text),
            };
            recorder.emit(update);
        });
        recorder.emit(Transient::Activity(String::new()));
        if reply.is_err() && !shown.trim().is_empty() {
            // What the user has read stays in the conversation, so that they can answer it.
            recorder.emit(said(Role::Assistant, vec![Block::Text { text: shown.into() }]));
            self.workspace.inbox.tell("Your last reply was interrupted.");
        }
        reply
    }

    fn system_prompt(&self) -> &str {
        self.persona.map_or(system_prompt(), |persona| &persona.prompt)
    }

    fn prepare(&self) {
        self.tools.offer_added(self.workspace);
        measure_prompt(self.workspace, self.tools, self.system_prompt());
        // After a crash, the last reply's calls may lack results, and servers refuse such a conversation.
        for id in self.workspace.recorder.read(State::unanswered_calls) {
            let result = CallResult { text: UNCERTAIN.into(), ..CallResult::default() };
            self.workspace.recorder.emit(Event::CallFinished { call: 0, id: Some(id), result });
        }
    }
}

fn said(role: Role, blocks: Vec<Block>) -> Event {
    Event::Message { message: Arc::new(Message { role, blocks }) }
}
