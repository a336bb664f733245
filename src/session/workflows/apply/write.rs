//! The moment of writing. Locks are taken in this order: the hook lock, the pause of commands, the apply lock, the draft.

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::change::Selection;
use super::hook_lock::HookLock;
use super::log::{ApplyLog, NewApply, emit_all};
use super::options::Review;
use super::{ApplyContext, Approved, hold, message, review_round};
use crate::agent;
use crate::apply::transaction::{Applied, ApplyLock};
use crate::apply::undo::undo_title;
use crate::draft::{Draft, Write};
use crate::error::{ErrorCode, Failure};
use crate::protocol::{Decider, Level, Transient};
use crate::text::count;
use crate::workspace::Workspace;

const MAX_LINK_WARNINGS: usize = 5;
const MAX_NAMED_FILES: usize = 20;

/// Writes the approved lines to the user's files. Returns `None` if nothing was written.
///
/// `commit_message` names the apply in the undo history if the change has no other name.
pub(super) fn write(
    context: ApplyContext<'_>,
    approved: Approved<'_>,
    selection: &Selection,
    commit_message: Option<&str>,
) -> Result<Option<Applied>> {
    let ApplyContext { workspace, cancel, .. } = context;
    if let Some(undone) = &selection.undone {
        return write_undo(workspace, undone, &selection.writes, cancel).map(Some);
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
    accept(workspace, approved)?;
    let title = message::title(workspace, context.origin);
    let title = title.as_deref().or(commit_message).unwrap_or("review");
    let applied = write_accepted(context, &lock, approved, selection, title)?;
    match approved {
        Approved::ByMode => report_files_left(workspace),
        Approved::InReview { .. } if applied.is_none() => {
            workspace.recorder.notice(Level::Info, "Done; no file had to change.");
        }
        _ => {}
    }
    Ok(applied)
}

/// Records the decisions of a mode, or of a yes to the whole draft. After a crash, they identify the apply.
fn accept(workspace: &Workspace, approved: Approved<'_>) -> Result<()> {
    match approved {
        Approved::ByMode => {
            let instructions = agent::instruction_files(workspace);
            workspace.draft.update(|draft| {
                draft.accept_unflagged(&instructions);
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
    title: &str,
) -> Result<Option<Applied>> {
    let ApplyContext { workspace, origin, cancel, .. } = context;
    let by = match approved {
        Approved::ByMode => Decider::Policy,
        Approved::WholeDraft { .. } if workspace.approvals.applies_hunks() => Decider::Policy,
        _ => Decider::User,
    };
    let is_first_apply = workspace.recorder.read(|state| state.last_applied == 0);
    let undoes = origin.undoes.filter(|_| is_first_apply);
    let log = ApplyLog::of(workspace);

    let mut written = None;
    let report = workspace.draft.update(|draft| {
        if selection.fingerprint.is_some_and(|checked| checked != draft.accepted_fingerprint()) {
            let message =
                "The accepted lines changed before they could be written, so nothing was. Look at them again.";
            bail!(Failure::new(ErrorCode::DraftChanged, message));
        }
        // A crash must not leave written files without the decisions behind them. The journal reports a failing disk.
        if let Err(error) = workspace.recorder.sync() {
            tracing::warn!("applying although the journal is not on the disk: {error:#}");
        }
        let writes = draft.writes();
        if cancel.is_cancelled() {
            bail!(Failure::cancelled());
        }
        if !writes.is_empty() {
            let apply = NewApply { title, by: by.clone(), review: Review::of(approved), undoes, writes };
            let (applied, events) = log.apply(lock, apply)?;
            warn_of_broken_links(workspace, draft, &applied.writes);
            written = Some((applied, events));
        }
        Ok(review_round::end(workspace, draft, by.clone()))
    })?;
    if let Some(report) = report {
        workspace.inbox.tell(&report);
    }
    let Some((applied, events)) = written else { return Ok(None) };
    workspace.seen.note_applied(&applied.writes);
    emit_all(workspace, events);
    Ok(Some(applied))
}

fn write_undo(
    workspace: &Workspace,
    undone: &Applied,
    writes: &[Write],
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
        writes: writes.to_vec(),
    };
    let (applied, events) = log.apply(&lock, apply)?;
    emit_all(workspace, events);
    let names: Vec<String> = applied.writes.iter().take(MAX_NAMED_FILES).map(|write| write.path.to_string()).collect();
    let names = names.join(", ");
    workspace.inbox.tell(&format!("The user undid earlier changes to {names}. Read again before you edit there."));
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
