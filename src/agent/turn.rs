//! A turn: deliver what is queued, let the driver take a step, and go round again.

use super::compaction::{Cause, compact, compact_if_nearly_full};
use super::drivers::Driver;
use super::step_input::{self, Delivered};
use super::{Agent, system_prompt_of};
use crate::journal::{State, estimate_tokens};
use crate::protocol::{CallResult, Event, Outcome};
use crate::tools::Registry;
use crate::workspace::Workspace;

const UNCERTAIN: &str =
    "Galley stopped before this call's result was recorded, so it may or may not have run. Check before you repeat it.";

/// Works until the model has nothing more to do. However the turn ends, every call has its result, so the
/// conversation can go on.
pub fn take_turn(agent: &Agent<'_>) -> Outcome {
    let limit = agent.workspace.config.get().settings.agent.max_turns.get();
    let limit = agent.persona.map_or(limit, |persona| persona.max_turns().min(limit));
    prepare(agent);
    let mut driver = None;
    for _ in 0..limit {
        if step_input::deliver(agent) == Delivered::UserMessage {
            driver = None;
        }
        let driver = driver.get_or_insert_with(|| Driver::new(agent));
        compact_if_nearly_full(agent);
        if let Some(outcome) = driver.step(agent) {
            return outcome;
        }
    }
    Outcome::MaxTurns { limit }
}

/// `/compact`, outside a turn.
pub fn compact_now(agent: &Agent<'_>, cause: Cause<'_>) {
    prepare(agent);
    compact(agent, cause);
}

/// Records the estimated size of what every request holds before the conversation: `system` and the tool schemas.
pub fn measure_prompt(workspace: &Workspace, tools: &Registry, system: &str) {
    let prompt =
        estimate_tokens(system) + estimate_tokens(&serde_json::json!(tools.specs_for_model(workspace)).to_string());
    workspace.recorder.emit_from(|state| {
        (state.meter.prompt() != prompt).then_some(Event::Metered { prompt, window: state.meter.window() })
    });
}

fn prepare(agent: &Agent<'_>) {
    let recorder = &agent.workspace.recorder;
    agent.tools.announce_added_tools(agent.workspace);
    measure_prompt(agent.workspace, agent.tools, system_prompt_of(agent));
    // After a crash, the last reply's calls may lack results, and servers refuse such a conversation.
    for id in recorder.read(State::unanswered_calls) {
        let result = CallResult { text: UNCERTAIN.into(), ..CallResult::default() };
        recorder.emit(Event::CallFinished { call: 0, id: Some(id), result });
    }
}
