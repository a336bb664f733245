//! Checkpoints, and going back: `/checkpoint`, `/restore` and `/clear`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::startup;
use crate::draft::Draft;
use crate::error::Failure;
use crate::journal::{Checkpoint, Recorder, State, first_line, read_before};
use crate::protocol::{
    Block, CheckpointSummary, Choice, Conversation, Event, Level, Message, Parts, Reply, Request, Role,
};
use crate::workspace::Workspace;

/// How many changed files the agent is told of by name.
const MAX_NAMED_FILES: usize = 20;

pub fn create(workspace: &Workspace, name: &str) -> Result<()> {
    let name = first_line(&workspace.secrets.redact(name)).unwrap_or_else(|| "by hand".to_owned());
    let id = workspace.recorder.emit(Event::Checkpointed { name });
    workspace.recorder.notice(Level::Info, format!("Checkpoint {id} is made. /restore {id} goes back to it."));
    Ok(())
}

pub fn list(recorder: &Recorder) -> Result<Vec<Choice<CheckpointSummary>>> {
    let choice = |checkpoint: &Arc<Checkpoint>| Choice {
        item: CheckpointSummary { id: checkpoint.id, at: checkpoint.at, label: checkpoint.label.clone() },
        request: Request::Restore { checkpoint: checkpoint.id.to_string(), parts: None },
    };
    let choices: Vec<_> = recorder.read(|state| state.checkpoints.iter().rev().map(choice).collect());
    ensure!(!choices.is_empty(), Failure::not_now("There is no checkpoint yet. /checkpoint NAME makes one."));
    Ok(choices)
}

pub fn list_parts(checkpoint: String) -> Reply {
    let choice = |parts| Choice {
        item: parts,
        request: Request::Restore { checkpoint: checkpoint.clone(), parts: Some(parts) },
    };
    let choices = [Parts::Both, Parts::Draft, Parts::Conversation].map(choice).into();
    Reply::RestoreParts { checkpoint, choices }
}

/// Starts a new conversation on the same draft.
pub fn clear(workspace: &Workspace) -> Result<()> {
    let recorder = &workspace.recorder;
    let id = recorder.emit(Event::Rewound { to: None, conversation: Some(Box::default()) });
    let of_draft = if recorder.read(|state| state.draft.is_empty()) { "" } else { " The draft is kept." };
    recorder.notice(Level::Info, format!("A new conversation.{of_draft} /restore {id} brings the last one back."));
    startup::introduce(workspace)
}

/// `wanted` is a checkpoint's id or its name.
pub fn restore(workspace: &Workspace, wanted: &str, parts: Parts) -> Result<()> {
    let recorder = &workspace.recorder;
    let restores_draft = parts != Parts::Conversation;
    let restores_conversation = parts != Parts::Draft;
    workspace.draft.merge_saves()?;
    let Some(checkpoint) = recorder.read(|state| find(state, wanted)) else {
        bail!(Failure::not_now("There is no such checkpoint; /checkpoints lists them."))
    };
    let id = checkpoint.id;
    recorder.sync()?;
    let mut reader = read_before(&recorder.read(|state| state.journal.clone()), &workspace.project, id)?;
    ensure!(
        !restores_draft || reader.lost_files().is_empty(),
        "The draft at checkpoint {id} has been cleaned up, so nothing was restored. `/restore {id} conversation` still works."
    );
    let (then, _) = reader.state();

    // The agent last knew the draft as it was at the end of the conversation that it has from now on.
    let known_to_agent = if restores_conversation { then.draft.clone() } else { workspace.draft.snapshot() };
    let conversation = restores_conversation.then(|| Box::new(whole_conversation(&then)));
    let way_back = recorder.emit(Event::Rewound { to: Some(id), conversation });
    if restores_draft {
        workspace.draft.restore(then.draft)?;
    }
    tell_of_differences(workspace, &known_to_agent);

    let what = match parts {
        Parts::Both => "The conversation and the draft are",
        Parts::Conversation => "The conversation is",
        Parts::Draft => "The draft is",
    };
    let mut text = format!("{what} back at {id} ({}). /restore {way_back} takes this back.", checkpoint.label);
    if recorder.read(|state| state.last_applied > id) {
        text += " What was applied since stays in your files; /undo reverses it.";
    }
    recorder.notice(Level::Info, text);
    if restores_conversation {
        startup::introduce(workspace)?;
    }
    Ok(())
}

fn find(state: &State, wanted: &str) -> Option<Arc<Checkpoint>> {
    let checkpoints = &state.checkpoints;
    let by_id = checkpoints.iter().rfind(|known| known.id.to_string() == wanted);
    let by_name = || checkpoints.iter().rfind(|known| known.is_named && known.label.eq_ignore_ascii_case(wanted));
    by_id.or_else(by_name).cloned()
}

fn tell_of_differences(workspace: &Workspace, known: &Draft) {
    let now = workspace.draft.snapshot();
    if now.git_changes() != known.git_changes() {
        workspace.inbox.tell(
            "The user went back in time, so your commits, branches or index may differ from what you saw. Look with git before you go on there.",
        );
    }
    let known = known.proposed();
    let now = now.proposed();
    let differing: BTreeSet<_> =
        known.keys().chain(now.keys()).filter(|path| known.get(*path) != now.get(*path)).collect();
    if !differing.is_empty() {
        let names: Vec<String> = differing.iter().take(MAX_NAMED_FILES).map(ToString::to_string).collect();
        workspace.inbox.tell(&format!(
            "The user went back in time, so these files differ from what you saw: {}. Read again before you edit there.",
            names.join(", ")
        ));
    }
}

/// The conversation of `state`, in which the calls that had not run by then have a result that says so.
fn whole_conversation(state: &State) -> Conversation {
    let mut messages = state.conversation.clone();
    for id in state.unanswered_calls() {
        let text = "Not run: the user went back to before this call.".into();
        messages.push(Arc::new(Message { role: Role::Tool, blocks: vec![Block::Result { id, text, is_error: true }] }));
    }
    Conversation { messages, plan: state.plan.clone(), pinned: state.pinned.clone() }
}
