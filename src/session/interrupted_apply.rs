//! Ends the round of review of a session that was killed after its apply had written the files.

use std::time::SystemTime;

use jiff::Timestamp;

use super::Shared;
use super::landing::applied_event;
use crate::apply::transaction::Applied;
use crate::apply::undo;
use crate::draft::Draft;
use crate::protocol::Decider;
use crate::repo::Project;

/// Call this before the draft follows the tree, which would take Galley's own write for a save of the user's.
/// `last_written` is when the session's journal last changed before this run.
pub(super) fn finish_review(shared: &Shared, last_written: SystemTime) {
    let workspace = &shared.workspace;
    let Some(applied) = unrecorded_apply(&workspace.project, &workspace.draft.snapshot(), last_written) else { return };
    let report = workspace.draft.update(|draft| {
        let report = draft.review_report(true);
        shared.record_review(draft, true, None);
        draft.settle(true);
        Ok(report)
    });
    if let Ok(Some(report)) = report {
        workspace.inbox.tell(&report);
    }
    workspace.recorder.emit(applied_event(&applied, Decider::Recovery));
}

/// The apply that wrote exactly what `draft` still has to write.
fn unrecorded_apply(project: &Project, draft: &Draft, last_written: SystemTime) -> Option<Applied> {
    let mut writes = draft.writes();
    if writes.is_empty() {
        return None;
    }
    writes.sort_by(|one, other| one.path.cmp(&other.path));
    let is_in_tree = writes.iter().all(|write| project.read(&write.path).is_ok_and(|found| found == write.new));
    let history = undo::history(project);
    let found = history.iter().find(|applied| {
        let mut written = applied.writes.clone();
        written.sort_by(|one, other| one.path.cmp(&other.path));
        // An older apply of the same lines may since have been taken back by hand.
        let is_this_sessions = is_in_tree || Timestamp::try_from(last_written).is_ok_and(|then| applied.at >= then);
        written == writes && is_this_sessions && undo::undone_by(&history, applied.id).is_none()
    });
    found.cloned()
}
