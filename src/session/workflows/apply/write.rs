//! The moment of writing. Locks are taken in this order: the hook lock, the pause of commands, the apply lock, the draft.

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::change::Selection;
use super::hook_lock::HookLock;
use super::log::{ApplyLog, NewApply, emit_all};
use super::options::Review;
use super::task_history::{self, HistoryStep, draft_changed};
use super::{ApplyContext, Approved, hold, message, review_round};
use crate::agent;
use crate::apply::transaction::{Applied, ApplyLock};
use crate::apply::undo::undo_title;
use crate::apply::{Filters, RepoChange, Script, stage_resolved};
use crate::draft::{Draft, ReviewEnd, Write};
use crate::error::Failure;
use crate::protocol::{Decider, Level, Transient};
use crate::text::count;
use crate::workspace::Workspace;

const MAX_LINK_WARNINGS: usize = 5;
const MAX_NAMED_FILES: usize = 20;

/// Writes the approved lines to the user's files, and takes the `history` step. Returns `None` if nothing was written.
///
/// `commit_message` names the apply in the undo history if the change has no other name.
pub(super) fn write(
    context: ApplyContext<'_>,
    approved: Approved<'_>,
    selection: &Selection,
    history: &HistoryStep,
    commit_message: Option<&str>,
) -> Result<Option<Applied>> {
    let ApplyContext { workspace, cancel, .. } = context;
    if let Some(undone) = &selection.undone {
        return write_undo(workspace, undone, selection, cancel).map(Some);
    }
    if let HistoryStep::Holds(warning) = history {
        workspace.recorder.notice(Level::Warning, warning.clone());
        return Ok(None);
    }
    let _no_hook_runs = match Review::of(approved) {
        Review::Unreviewed => Some(HookLock::for_unreviewed_write(&workspace.project, cancel)?),
        Review::Reviewed => None,
    };
    if workspace.commands.is_running() {
        workspace.recorder.emit(Transient::Hint("Applying once the running command has ended.".to_owned()));
    }
    // A running command's changes are relative to the draft that it was shown.
    let _paused = workspace.commands.pause(cancel)?;
    if matches!(approved, Approved::ByMode)
        && let Some(warning) = hold::reason_for_mode_to_hold(workspace)
    {
        workspace.recorder.notice(Level::Warning, warning);
        return Ok(None);
    }
    let lock = ApplyLock::take(&workspace.project, cancel)?;
    workspace.draft.merge_saves()?;
    if matches!(approved, Approved::ByMode) && !is_as_the_mode_saw_it(workspace, history) {
        workspace.recorder.notice(Level::Warning, "Nothing was applied: the history changed at the last moment.");
        return Ok(None);
    }
    accept(workspace, approved)?;
    let title = message::title(workspace, context.origin);
    let title = title.as_deref().or(commit_message).unwrap_or("review");
    let applied = write_accepted(context, &lock, approved, selection, history, title)?;
    match approved {
        Approved::ByMode => report_files_left(workspace),
        Approved::InReview { .. } if applied.is_none() => {
            workspace.recorder.notice(Level::Info, "Done; no file had to change.");
        }
        _ => {}
    }
    Ok(applied)
}

/// A command of the user's, or a commit of theirs, may have come after the mode looked at the history.
fn is_as_the_mode_saw_it(workspace: &Workspace, history: &HistoryStep) -> bool {
    let draft = workspace.draft.snapshot();
    match history {
        HistoryStep::Lands { .. } => history.fits(&task_history::accepted_by_mode(workspace, draft)),
        _ => draft.history().is_empty(),
    }
}

/// Records the decisions of a mode, or of a yes to the whole draft. After a crash, they identify the apply.
fn accept(workspace: &Workspace, approved: Approved<'_>) -> Result<()> {
    match approved {
        Approved::ByMode => {
            let instructions = agent::instruction_files(workspace);
            workspace.draft.update(|draft| {
                task_history::accept_by_mode(draft, &instructions);
                Ok(())
            })
        }
        Approved::WholeDraft { .. } => workspace.draft.update(|draft| {
            draft.accept_all();
            Ok(())
        }),
        Approved::InReview { .. } | Approved::Undo(_) => Ok(()),
    }
}

/// Writes the draft's accepted lines, and ends the round of review.
fn write_accepted(
    context: ApplyContext<'_>,
    lock: &ApplyLock<'_>,
    approved: Approved<'_>,
    selection: &Selection,
    history: &HistoryStep,
    title: &str,
) -> Result<Option<Applied>> {
    let ApplyContext { workspace, cancel, .. } = context;
    let by = match approved {
        Approved::ByMode => Decider::Policy,
        Approved::WholeDraft { .. } if workspace.approvals.applies_hunks() => Decider::Policy,
        _ => Decider::User,
    };
    let undoes = task_history::undone_apply(context);
    let log = ApplyLog::of(workspace);

    let mut written = None;
    let mut left_history = None;
    let report = workspace.draft.update(|draft| {
        if selection.fingerprint.is_some_and(|checked| checked != draft.accepted_fingerprint()) || !history.fits(draft)
        {
            bail!(draft_changed());
        }
        // A crash must not leave written files without the decisions behind them. The journal reports a failing disk.
        if let Err(error) = workspace.recorder.sync() {
            tracing::warn!("applying although the journal is not on the disk: {error:#}");
        }
        let writes = draft.writes();
        let mut git = history.change().cloned();
        if !matches!(approved, Approved::WholeDraft { .. }) {
            stage_resolved_files(context, Review::of(approved), draft, &writes, &mut git);
        }
        let git = git.filter(|change| !change.is_empty());
        if cancel.is_cancelled() {
            bail!(Failure::cancelled());
        }
        if !writes.is_empty() || git.is_some() {
            let apply = NewApply { title, by: by.clone(), review: Review::of(approved), undoes, writes, git };
            let (applied, events) = log.apply(lock, apply)?;
            warn_of_broken_links(workspace, draft, &applied.writes);
            written = Some((applied, events));
        }
        left_history = matches!(history, HistoryStep::Stays).then(|| draft.history().clone());
        let how = if matches!(history, HistoryStep::Lands { .. }) { ReviewEnd::Landed } else { ReviewEnd::Applied };
        let report = review_round::end(workspace, draft, by.clone(), how);
        match history {
            HistoryStep::Lands { .. } => task_history::note_landing(workspace, draft),
            HistoryStep::Dropped if !draft.history().is_empty() => {
                workspace.recorder.notice(Level::Info, "Only the files are taken. What was done with git is dropped.");
                draft.forget_history();
            }
            _ => {}
        }
        Ok(report)
    })?;
    if let Some(report) = report {
        workspace.inbox.tell(&report);
    }
    let Some((applied, events)) = written else { return Ok(None) };
    if let Some(report) = task_history::report_for_agent(&applied) {
        workspace.inbox.tell(&report);
    }
    workspace.seen.note_applied(&applied.writes);
    emit_all(workspace, events);
    if let Some(history) = left_history {
        task_history::say_that_it_stays(workspace, &history);
    }
    Ok(Some(applied))
}

/// A small model resolves a conflict and never runs `git add`. The files are right without that, so this only warns.
fn stage_resolved_files(
    context: ApplyContext<'_>,
    review: Review,
    draft: &Draft,
    writes: &[Write],
    change: &mut Option<RepoChange>,
) {
    let ApplyContext { workspace, cancel, .. } = context;
    let Some(git) = &workspace.project.git else { return };
    // Commands are paused by now, so such a filter cannot run on the stage either.
    let refuse = |script: &Script| bail!("the {} may run lines that no one has reviewed", script.name);
    let filters =
        || if review == Review::Reviewed && git.is_reviewed() { Filters::OnHost } else { Filters::OnStage(&refuse) };
    if let Err(error) = stage_resolved(git, draft, writes, change, filters, cancel)
        && !cancel.is_cancelled()
    {
        workspace.recorder.notice(Level::Warning, format!("Mark the resolved files with `git add`: {error:#}"));
    }
}

fn write_undo(
    workspace: &Workspace,
    undone: &Applied,
    selection: &Selection,
    cancel: &CancellationToken,
) -> Result<Applied> {
    let log = ApplyLog::of(workspace);
    let lock = ApplyLock::take(&workspace.project, cancel)?;
    if cancel.is_cancelled() {
        bail!(Failure::cancelled());
    }
    let apply = NewApply {
        title: &undo_title(undone),
        by: Decider::User,
        review: Review::Reviewed,
        undoes: Some(undone.id),
        writes: selection.writes.clone(),
        git: selection.undone_in_git.clone(),
    };
    let (applied, events) = log.apply(&lock, apply)?;
    emit_all(workspace, events);
    let names: Vec<String> = applied.writes.iter().take(MAX_NAMED_FILES).map(|write| write.path.to_string()).collect();
    let names = names.join(", ");
    if !names.is_empty() {
        workspace.inbox.tell(&format!("The user undid earlier changes to {names}. Read again before you edit there."));
    }
    if let Some(change) = &applied.git {
        workspace.inbox.tell(&format!("The user undid an earlier change in git, which has {}.", change.summary()));
    }
    // This fails only for a parked draft, which takes in the undo when the user returns to its branch.
    if let Err(error) = workspace.draft.merge_saves() {
        tracing::debug!("the draft does not follow the undo: {error:#}");
    }
    Ok(applied)
}

/// An apply replaces a file, so the file's other names keep the old content.
fn warn_of_broken_links(workspace: &Workspace, draft: &Draft, writes: &[Write]) {
    let linked = writes.iter().filter_map(|write| draft.get(&write.path)).filter(|change| change.is_hard_linked());
    for change in linked.take(MAX_LINK_WARNINGS) {
        let text = format!("{} had another hard link, which keeps the old content.", change.path);
        workspace.recorder.notice(Level::Warning, text);
    }
}

fn report_files_left(workspace: &Workspace) {
    let left = workspace.recorder.read(|state| state.draft.changes().len());
    if left > 0 {
        let text = format!(
            "Left for you to review: {} with a conflict or a flagged hunk, with instructions or settings, \
             or with lines that moved there.",
            count(left, "file", "files")
        );
        workspace.recorder.notice(Level::Warning, text);
    }
}
