//! The usual driver: the model gets the whole conversation and its tools, and makes the calls itself.

use super::loops::{LoopDetector, Verdict};
use super::step;
use crate::agent::budget::record_overflow;
use crate::agent::compaction::{Cause, compact};
use crate::agent::{Agent, system_prompt_of};
use crate::model::{ModelError, Prompt, Reply};
use crate::protocol::{Level, Outcome};

/// How often one request is made smaller after the server has refused it for its size.
const MAX_OVERFLOWS: usize = 3;

pub struct NativeDriver {
    loops: LoopDetector,
}

impl NativeDriver {
    pub(super) fn new(agent: &Agent<'_>) -> Self {
        Self { loops: LoopDetector::new(&agent.workspace.draft.snapshot()) }
    }

    /// Runs the reply's calls, and warns or stops a model that repeats itself. Returns the outcome if the turn ends.
    pub(super) fn act_on(&mut self, agent: &Agent<'_>, reply: Reply) -> Option<Outcome> {
        let workspace = agent.workspace;
        let outcome = step::record_and_run(agent, reply, |call, result| {
            self.loops.observe(call, &result, &workspace.draft.snapshot());
        });
        if outcome.is_some() {
            return outcome;
        }
        match self.loops.verdict() {
            Verdict::GoOn => None,
            Verdict::Nudge(doing) => {
                workspace.recorder.notice(Level::Warning, format!("The agent keeps {doing}, and is told so."));
                let advice =
                    format!("You keep {doing}. Try another way, or stop and tell the user what is in the way.");
                workspace.inbox.tell(&advice);
                None
            }
            Verdict::Stop(doing) => Some(Outcome::failed(format!(
                "Stopped, since the agent keeps {doing}. The draft is kept; give it a hint to go on."
            ))),
        }
    }
}

/// Sends the conversation. If the server says that it is too long, compacts it and tries again.
pub(super) fn ask(agent: &Agent<'_>) -> Result<Reply, ModelError> {
    let recorder = &agent.workspace.recorder;
    let size = || recorder.read(|state| state.meter.conversation());
    for _ in 0..MAX_OVERFLOWS {
        let overflow = match ask_once(agent) {
            Err(error) if error.is_overflow() => error,
            other => return other,
        };
        record_overflow(recorder, &overflow);
        let before = size();
        compact(agent, Cause::Overflow);
        if size() >= before {
            return Err(if agent.cancel.is_cancelled() { ModelError::Cancelled } else { overflow });
        }
    }
    ask_once(agent)
}

fn ask_once(agent: &Agent<'_>) -> Result<Reply, ModelError> {
    let messages = agent.workspace.recorder.read(|state| state.conversation.clone());
    let tools = agent.tools.specs_for_model(agent.workspace);
    let prompt = Prompt { system: system_prompt_of(agent), tools: &tools, messages: &messages, ..Prompt::default() };
    step::request_reply(agent, &prompt)
}
