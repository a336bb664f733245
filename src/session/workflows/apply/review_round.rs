//! Ends a round of review: journals the user's remarks, and takes the decided lines out of the draft.

use std::time::SystemTime;

use jiff::Timestamp;

use super::log::{applied_events, emit_all};
use super::task_history::{note_landing, report_for_agent};
use crate::apply::transaction::Applied;
use crate::apply::{landing_id, undo};
use crate::draft::{Draft, Remark, ReviewEnd, Write, end_review, review_remarks, review_report};
use crate::protocol::{Decider, Event, Level};
use crate::repo::{Hash, Project};
use crate::workspace::Workspace;

/// For a draft whose accepted lines have been written. Returns what the agent is to be told.
pub(super) fn end(workspace: &Workspace, draft: &mut Draft, by: Decider, how: ReviewEnd) -> Option<String> {
    // The user may have commented or rejected while the turn ran, before a mode accepted the rest.
    let remarks = review_remarks(draft);
    let is_by_mode = by == Decider::Policy;
    let report = if is_by_mode && remarks.is_empty() { None } else { review_report(draft, how) };
    if is_by_mode && remarks.iter().any(|remark| remark.comment.is_some()) {
        workspace.recorder.notice(Level::Info, "Your comments go to the agent with your next message.");
    }
    if draft.history().is_rejected() {
        workspace.recorder.notice(Level::Info, "The rejected history is dropped. Your repository has none of it.");
    }
    record_review(workspace, draft, by, None);
    end_review(draft, how);
    report
}

/// Journals this round's rejections and comments, so that compaction keeps them.
///
/// If a person has accepted lines that they rejected in an earlier round, that rejection is lifted.
/// `message` is the hash of the review's text, if that is being sent as a message.
pub fn record_review(workspace: &Workspace, draft: &Draft, by: Decider, message: Option<Hash>) {
    let redact = |remark: Remark| Remark {
        quote: workspace.secrets.redact(&remark.quote),
        comment: remark.comment.as_ref().map(|comment| workspace.secrets.redact(comment)),
        ..remark
    };
    let remarks: Vec<Remark> = review_remarks(draft).into_iter().map(redact).collect();
    let mut lifted = Vec::new();
    if by != Decider::Policy {
        lifted = workspace.recorder.read(|state| state.pinned.remarks.clone());
        lifted.retain(|remark| remark.is_overruled_by(draft));
    }
    if !remarks.is_empty() || !lifted.is_empty() {
        workspace.recorder.emit(Event::Reviewed { remarks, lifted, message });
    }
}

/// Ends the round of a session that was killed after its apply had written the files.
///
/// Call it before the draft merges saves, which would take Galley's own write for one of the user's.
/// `last_written` is when the session's journal last changed before this run.
pub fn finish_interrupted_review(workspace: &Workspace, last_written: SystemTime) {
    let draft = workspace.draft.snapshot();
    let landing = unrecorded_landing(&workspace.project, &draft);
    let has_landed = landing.is_some();
    let Some(applied) = landing.or_else(|| unrecorded_apply(&workspace.project, &draft, last_written)) else { return };
    let ended = workspace.draft.update(|draft| {
        let how = if has_landed { ReviewEnd::Landed } else { ReviewEnd::Applied };
        let report = end(workspace, draft, Decider::Recovery, how);
        if has_landed {
            note_landing(workspace, draft);
        }
        Ok(report)
    });
    match ended {
        Ok(Some(report)) => workspace.inbox.tell(&report),
        Ok(None) => {}
        Err(error) => tracing::warn!("cannot end the review of an interrupted apply: {error:#}"),
    }
    if let Some(report) = report_for_agent(&applied) {
        workspace.inbox.tell(&report);
    }
    emit_all(workspace, applied_events(&applied, Decider::Recovery));
}

/// The apply that landed the history which `draft` still has.
fn unrecorded_landing(project: &Project, draft: &Draft) -> Option<Applied> {
    if !draft.history().is_accepted() {
        return None;
    }
    let id = Some(landing_id(draft));
    let history = undo::history(project);
    let found = history.iter().find(|applied| applied.git.as_ref().is_some_and(|change| change.landed == id));
    found.filter(|applied| undo::undone_by(&history, applied.id).is_none()).cloned()
}

/// The apply that wrote exactly what `draft` still has to write.
fn unrecorded_apply(project: &Project, draft: &Draft, last_written: SystemTime) -> Option<Applied> {
    let writes = sorted(draft.writes());
    if writes.is_empty() {
        return None;
    }
    let is_in_tree = writes.iter().all(|write| project.read(&write.path).is_ok_and(|found| found == write.new));
    let history = undo::history(project);
    let found = history.iter().find(|applied| {
        // An older apply of the same lines may since have been taken back by hand.
        let is_this_sessions = is_in_tree || Timestamp::try_from(last_written).is_ok_and(|then| applied.at >= then);
        is_this_sessions && sorted(applied.writes.clone()) == writes && undo::undone_by(&history, applied.id).is_none()
    });
    found.cloned()
}

fn sorted(mut writes: Vec<Write>) -> Vec<Write> {
    writes.sort_by(|one, other| one.path.cmp(&other.path));
    writes
}
