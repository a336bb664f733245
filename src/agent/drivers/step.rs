//! What a step of any driver is made of: a request to the model, and a reply whose calls are run.

use std::sync::Arc;

use crate::agent::Agent;
use crate::error::{ErrorCode, Failure};
use crate::model::{ModelError, Progress, Prompt, Reply};
use crate::protocol::{CallResult, Event, Level, Message, Outcome, Role, ToolCall, Transient};

const CUT_OFF: &str = "Not run: your reply hit the length limit, so this call is incomplete. Make a smaller one.";
const CANCELLED: &str = "Not run: the user cancelled.";
const CALLS_AT_ONCE: usize = 4;

/// Sends `prompt`, and streams the reply to the user.
pub(super) fn request_reply(agent: &Agent<'_>, prompt: &Prompt<'_>) -> Result<Reply, ModelError> {
    let workspace = agent.workspace;
    let recorder = &workspace.recorder;
    let mut shown = String::new();
    let reply = agent.model.reply(prompt, agent.cancel, &mut |progress| {
        let event = match progress {
            Progress::Text(text) => {
                if shown.is_empty() {
                    recorder.emit(Transient::Activity(String::new()));
                }
                shown.push_str(text);
                Transient::Text(text.to_owned()).into()
            }
            Progress::Activity(text) => Transient::Activity(workspace.secrets.redact(text)).into(),
            Progress::Retrying(text) => Transient::Retrying(workspace.secrets.redact(text)).into(),
            Progress::Notice(text) => Event::notice(Level::Warning, text),
        };
        recorder.emit(event);
    });
    recorder.emit(Transient::Activity(String::new()));
    if reply.is_err() && !shown.trim().is_empty() {
        // What the user has read stays in the conversation, so that they can answer it.
        recorder.emit(Event::Message { message: Arc::new(Message::plain(Role::Assistant, &shown)) });
        workspace.inbox.tell("Your last reply was interrupted.");
    }
    reply
}

/// How a turn ends whose request failed.
pub(super) fn outcome_of(agent: &Agent<'_>, error: ModelError) -> Outcome {
    let Failure { code, message } = error.into();
    tracing::info!("a request to the model ended with {}", code.name());
    Failure::new(code, agent.workspace.secrets.redact(&message)).into()
}

/// Records `reply`, runs its calls, and gives each result to `on_result`. Returns the outcome if that ends the turn.
pub(super) fn record_and_run(
    agent: &Agent<'_>,
    reply: Reply,
    mut on_result: impl FnMut(&ToolCall, CallResult),
) -> Option<Outcome> {
    let recorder = &agent.workspace.recorder;
    let invalid = |message: &str| Some(Failure::new(ErrorCode::ModelReplyInvalid, message).into());
    let message = Arc::new(reply.message);
    if !message.has_calls() && message.text().trim().is_empty() {
        return invalid("The model sent an empty reply. Its window may be full; check the server's log, or try again.");
    }
    recorder.emit(Event::Message { message: message.clone() });
    if let Some(usage) = reply.usage {
        recorder.emit(Event::Usage { usage });
    }

    let mut run = |group: &[&ToolCall], reason_to_skip: Option<&str>| {
        let reason_to_skip = if agent.cancel.is_cancelled() { Some(CANCELLED) } else { reason_to_skip };
        let results = agent.tools.call_in_parallel(agent.workspace, group, reason_to_skip, agent.cancel);
        for (call, result) in group.iter().zip(results) {
            on_result(call, result);
        }
    };
    let mut calls: Vec<&ToolCall> = message.calls().collect();
    let incomplete = if reply.cut_off { calls.pop() } else { None };
    let is_parallel = |call: &ToolCall| agent.tools.can_run_in_parallel(agent.workspace, call);
    for neighbours in calls.chunk_by(|one, next| is_parallel(one) && is_parallel(next)) {
        for group in neighbours.chunks(CALLS_AT_ONCE) {
            run(group, None);
        }
    }
    if let Some(call) = incomplete {
        run(&[call], Some(CUT_OFF));
    }

    if agent.cancel.is_cancelled() {
        Some(Outcome::Cancelled)
    } else if message.has_calls() {
        None
    } else if reply.cut_off {
        invalid("The reply stopped at the model's length limit. Ask it to go on, or give it a larger window.")
    } else if recorder.read(|state| state.queued_messages().next().is_some()) {
        None
    } else {
        Some(Outcome::Done)
    }
}
