//! The user's review of the task's history: deciding on its entries, commenting on them, and editing a message.

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio_util::sync::CancellationToken;

use crate::draft::{Decision, DrawnEntry, HistoryChange, Pick, Remark, short_id};
use crate::error::Failure;
use crate::history;
use crate::protocol::Event;
use crate::repo::RelPath;
use crate::workspace::{DraftStore, Workspace};

/// Decides nothing if one of the entries is no longer as it was drawn.
pub fn decide(store: &DraftStore, entries: Vec<DrawnEntry>, decision: Decision) -> Result<()> {
    store.record(|draft| {
        for entry in &entries {
            draft.history().as_drawn(*entry)?;
        }
        Ok(vec![Event::HistoryDecided { decided: draft.history_decision(entries, decision) }])
    })
}

/// A failure quotes the comment, so that its words are not lost.
pub fn comment(store: &DraftStore, entry: DrawnEntry, lines: Option<&(RelPath, Pick)>, text: &str) -> Result<()> {
    let commented = store.update(|draft| {
        draft.history().as_drawn(entry)?;
        draft.history_mut().comment(entry.index, lines, text.trim());
        Ok(())
    });
    commented.map_err(|error| anyhow!("{error}. Your comment was: {text}"))
}

/// Waits for a running command. A failure quotes the message, so that its words are not lost.
pub fn reword(workspace: &Workspace, commit: DrawnEntry, message: &str, cancel: &CancellationToken) -> Result<()> {
    let reworded = try_to_reword(workspace, commit, message, cancel);
    reworded.map_err(|error| anyhow!("{}. Your message was: {message}", format!("{error:#}").trim_end_matches('.')))
}

fn try_to_reword(workspace: &Workspace, drawn: DrawnEntry, message: &str, cancel: &CancellationToken) -> Result<()> {
    let git = workspace.project.git.as_ref().context("this folder is no git repository")?;
    // A running command reads its git folder back when it ends, which would undo the new message.
    let _paused = workspace.commands.pause(cancel)?;
    let earlier = workspace.draft.snapshot().history().as_drawn(drawn)?.clone();
    let HistoryChange::Commit(commit) = &earlier.change else { bail!(Failure::not_now("Only a commit has a message")) };
    if message.trim_end() == commit.message.trim_end() {
        return Ok(());
    }
    ensure!(!commit.is_published, "This commit has been pushed, so its message cannot change");
    workspace.draft.change_history(|changes| history::reword(git, changes, &commit.id, message))?;

    // The user wrote all that differs, so their decision and their comment stand.
    let reworded = workspace.draft.update(|draft| {
        let Some(entry) = draft.history_mut().entries.get_mut(drawn.index) else { return Ok(None) };
        let HistoryChange::Commit(reworded) = &entry.change else { return Ok(None) };
        if reworded.diff_revision() != commit.diff_revision() {
            return Ok(None);
        }
        let reworded = reworded.clone();
        entry.decision = earlier.decision;
        entry.comment = earlier.comment;
        Ok(Some(reworded))
    })?;
    let id = reworded.as_ref().map_or(&commit.id, |reworded| &reworded.id);
    let remark = Remark::of_message(short_id(id), &workspace.secrets.redact(message));
    workspace
        .inbox
        .tell(&format!("{remark}That commit was {}. The commits after it have new ids too.", short_id(&commit.id)));
    workspace.recorder.emit(Event::Reviewed { remarks: vec![remark], lifted: Vec::new(), message: None });
    Ok(())
}
