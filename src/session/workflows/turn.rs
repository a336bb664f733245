//! From the user's message to the end of the agent's turn.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::apply::{self, ApplyContext, ApplyOptions};
use super::unfinished_git::Reminders;
use super::{attachments, kind, report_error, staging};
use crate::agent::{self, Agent, saved_prompts};
use crate::apply::Series;
use crate::error::{Failure, catch_panic};
use crate::extensions::packs::Library;
use crate::journal::{Recorder, State, trim_when_due};
use crate::model::ToolMode;
use crate::patch::Patch;
use crate::protocol::{Block, Event, Outcome, Role, Transient};
use crate::session::current_model::CurrentModel;
use crate::session::toolbox::Toolbox;
use crate::tools::HookEvent;
use crate::workspace::Workspace;

/// How long a person's first turn waits for MCP servers. The agent reaches a later one through `find_tools`.
const WAIT_FOR_SERVERS: Duration = Duration::from_secs(2);

/// What a workflow needs in order to run the agent.
#[derive(Clone, Copy)]
pub struct AgentContext<'a> {
    pub workspace: &'a Workspace,
    pub toolbox: &'a Toolbox,
    pub model: &'a CurrentModel,
    /// The mails that the draft came in, for an auto mode's apply.
    pub series: &'a Series,
    pub attended: bool,
}

/// Why a turn should run.
pub enum Trigger {
    /// A message is queued. The turn before this one may take it, and then this one does not run.
    Message,
    /// The last turn stopped early, and the user wants it to go on.
    Continue,
    /// A message is queued, and the turn starts with this pack loaded.
    Pack(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// A goal's turn has ended well, with changes in the draft.
    GoalProposed,
    Other,
}

/// What becomes of a turn's changes.
#[derive(Clone, Copy)]
enum Changes {
    StayInDraft,
    FollowApprovalMode,
}

/// Queues what the user has typed. Returns why a turn should run, if one should.
pub fn receive(workspace: &Workspace, typed: &str) -> Option<Trigger> {
    let expanded = saved_prompts::expand(workspace, typed).unwrap_or_else(|error| {
        // The line then goes as it was typed, so that its words are not lost.
        report_error(workspace, &error);
        None
    });
    let text = expanded.as_deref().unwrap_or(typed);
    if !text.trim().is_empty() {
        queue(workspace, text);
        return Some(Trigger::Message);
    }
    workspace.recorder.read(|state| {
        if has_queued_message(state) {
            Some(Trigger::Message)
        } else {
            stopped_early(state).then_some(Trigger::Continue)
        }
    })
}

pub fn queue(workspace: &Workspace, text: &str) {
    // The attachments go first, since a running turn may take the text at once.
    for block in attachments::read(workspace, text) {
        workspace.recorder.emit(Event::Queued { block });
    }
    workspace.recorder.emit(Event::Queued { block: Block::Text { text: text.into() } });
}

/// Runs a turn, if `trigger` still calls for one. Its outcome is in `Event::TurnEnded`.
pub fn run(context: AgentContext<'_>, trigger: &Trigger, cancel: &CancellationToken) -> Ending {
    let workspace = context.workspace;
    let recorder = &workspace.recorder;
    let mut pack = None;
    match trigger {
        Trigger::Pack(name) => pack = Some(name.as_str()),
        _ if recorder.read(has_queued_message) => {}
        Trigger::Continue if recorder.read(stopped_early) => {
            if recorder.read(model_spoke_last) {
                workspace.inbox.tell("Go on from where you stopped.");
            }
        }
        Trigger::Message | Trigger::Continue => return Ending::Other,
    }
    let is_goal = kind::goal(recorder).is_some();
    let changes = if is_goal { Changes::StayInDraft } else { Changes::FollowApprovalMode };
    let outcome = record_turn(context, pack, changes, cancel);
    if let Err(error) = trim_when_due(&workspace.project, workspace.config.get().settings.storage.max_bytes()) {
        tracing::warn!("old data was not cleaned up, and the next turn tries again: {error:#}");
    }
    // The user may have applied the goal during the turn.
    let has_proposal = kind::goal(recorder).is_some() && recorder.read(|state| !state.draft.is_empty());
    if outcome == Outcome::Done && has_proposal { Ending::GoalProposed } else { Ending::Other }
}

/// Runs a turn on `request`, whose changes stay in the draft in every mode. Fails unless the turn ends well.
pub fn propose(context: AgentContext<'_>, request: &str, cancel: &CancellationToken) -> Result<()> {
    queue(context.workspace, request);
    match record_turn(context, None, Changes::StayInDraft, cancel).failure() {
        Some(failure) => Err(failure.into()),
        None => Ok(()),
    }
}

pub fn last_answer(recorder: &Recorder) -> String {
    let reply = recorder.read(|state| state.conversation.iter().rfind(|said| said.role == Role::Assistant).cloned());
    reply.map(|reply| reply.text()).unwrap_or_default()
}

fn has_queued_message(state: &State) -> bool {
    state.queued_messages().next().is_some()
}

fn stopped_early(state: &State) -> bool {
    state.last_outcome.as_ref().is_some_and(|outcome| *outcome != Outcome::Done)
}

fn model_spoke_last(state: &State) -> bool {
    state.conversation.last().is_some_and(|last| last.role == Role::Assistant && last.calls().next().is_none())
}

/// Puts a turn between its two events. It ends even if the agent panics.
fn record_turn(context: AgentContext<'_>, pack: Option<&str>, changes: Changes, cancel: &CancellationToken) -> Outcome {
    let workspace = context.workspace;
    workspace.recorder.emit(Event::TurnStarted);
    let ended = catch_panic(|| take_turn(context, pack, changes, cancel));
    let outcome = ended.unwrap_or_else(|error| Failure::from(&error).into());
    if let Some(problem) = outcome.problem() {
        let notified = catch_panic(|| {
            context.toolbox.registry().notify(workspace, HookEvent::Error(&problem), cancel);
            Ok(())
        });
        if let Err(error) = notified {
            report_error(workspace, &error);
        }
    }
    workspace.recorder.emit(Event::TurnEnded { outcome: outcome.clone() });
    outcome
}

fn take_turn(
    context: AgentContext<'_>,
    pack: Option<&str>,
    changes: Changes,
    cancel: &CancellationToken,
) -> Result<Outcome> {
    let AgentContext { workspace, toolbox, .. } = context;
    workspace.draft.merge_saves()?;
    workspace.recorder.emit(Transient::Activity("looking for a model".to_owned()));
    toolbox.servers().start(&workspace.config.get());
    let model = context.model.get(workspace, cancel)?;
    if workspace.recorder.read(|state| state.conversation.is_empty()) {
        toolbox.servers().wait(if context.attended { WAIT_FOR_SERVERS } else { Duration::MAX }, cancel);
    }
    let before = workspace.draft.snapshot();
    let agent = Agent { workspace, model: &*model, tools: toolbox.registry(), persona: None, cancel };
    let outcome = run_agent(&agent, toolbox, pack)?;
    workspace.commands.report_unshared_packages(cancel)?;
    staging::report_new_staging(workspace, &before);
    if outcome != Outcome::Done {
        return Ok(outcome);
    }
    let draft = workspace.draft.snapshot();
    match changes {
        Changes::StayInDraft if draft.delta_from(&before).files.is_empty() => take_patch_from_answer(context, cancel)?,
        Changes::FollowApprovalMode if !draft.is_empty() && workspace.approvals.applies_hunks() => {
            apply_by_policy(context, cancel)?;
        }
        _ => {}
    }
    Ok(outcome)
}

/// Runs the agent with its hooks, for as long as it or a pack has more to do, or it has yet to hear of unfinished git work.
fn run_agent(agent: &Agent<'_>, toolbox: &Toolbox, pack: Option<&str>) -> Result<Outcome> {
    let Agent { workspace, cancel, .. } = *agent;
    let extensions = toolbox.extensions();
    let message = &workspace.recorder.read(|state| state.queued_messages().collect::<Vec<_>>().join("\n"));
    if let Some(name) = pack {
        extensions.request(Library::find(&workspace.config.get()).get(name)?.require_trust()?);
    }
    extensions.load(workspace, cancel);
    if let Some(name) = pack {
        workspace.inbox.tell(&toolbox.call(workspace, "skill", &json!({"name": name}), None, cancel)?.text);
    }
    toolbox.registry().notify(workspace, HookEvent::BeforeAgent { message }, cancel);
    let mut reminders = Reminders::new(workspace.draft.snapshot());
    // Under the files driver the model cannot run git.
    let mut has_git_work = || agent.model.tool_mode() != ToolMode::Files && reminders.remind(workspace);
    let mut outcome = agent::take_turn(agent);
    while outcome == Outcome::Done && (has_git_work() || extensions.on_agent_idle(workspace, cancel)) {
        outcome = agent::take_turn(agent);
    }
    let response = &last_answer(&workspace.recorder);
    toolbox.registry().notify(workspace, HookEvent::AfterAgent { message, response }, cancel);
    Ok(if cancel.is_cancelled() { Outcome::Cancelled } else { outcome })
}

/// Some models answer a goal with a diff, whatever tools they have.
fn take_patch_from_answer(context: AgentContext<'_>, cancel: &CancellationToken) -> Result<()> {
    let answer = last_answer(&context.workspace.recorder);
    if Patch::read(answer.as_bytes()).is_ok() {
        let called = context.toolbox.call(context.workspace, "apply_patch", &json!({"patch": answer}), None, cancel);
        called.context("The model answered with a patch that does not apply")?;
    }
    Ok(())
}

fn apply_by_policy(context: AgentContext<'_>, cancel: &CancellationToken) -> Result<()> {
    let workspace = context.workspace;
    let origin = &kind::origin(&workspace.recorder, context.series);
    let model = &|| context.model.get(workspace, cancel);
    let outcome = apply::apply(ApplyContext { workspace, origin, model, cancel }, &ApplyOptions::auto())?;
    if outcome.applied.is_some() {
        kind::finish_undo(&workspace.recorder);
    }
    Ok(())
}
