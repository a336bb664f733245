//! What leaves the draft when a round of review ends.

use super::{Change, Decision, Draft};

/// How a round of review ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewEnd {
    /// The accepted lines were written to the user's files.
    Applied,
    /// The same, and the history has landed with them.
    Landed,
    /// The review goes to the agent, and no file is written.
    Sent,
}

/// Ends a round of review. Rejected lines leave the draft, and so do the comments, which the agent has been given.
/// Accepted lines leave if they were applied, and otherwise stay accepted. An apply forgets a rejected history.
pub fn end_review(draft: &mut Draft, end: ReviewEnd) {
    let applied = end != ReviewEnd::Sent;
    if applied && draft.history().is_rejected() {
        draft.forget_history();
    }
    for index in draft.commits_with_rejected_lines() {
        draft.history_mut().flag_rejected_lines(index);
    }
    if draft.history().has_comments() {
        draft.history_mut().remove_comments();
    }
    for earlier in draft.changes().cloned().collect::<Vec<_>>() {
        let mut reviewed = Change::clone(&earlier);
        reviewed.notes.retain(|note| {
            let undecided = earlier.hunks_of(note).any(|at| earlier.status(&earlier.diff().hunks[at]).pending);
            note.kind.needs_a_person() && (undecided || !applied)
        });
        let loses_lines = earlier.any(|status| status.rejected || (applied && status.accepted));
        if !loses_lines || (earlier.in_tree && !applied) {
            if reviewed.notes != earlier.notes {
                draft.insert(reviewed);
            }
        } else if applied {
            reviewed.decisions = Default::default();
            draft.revise(&reviewed, earlier.accepted(), earlier.unrejected(), |_| false);
        } else {
            let is_rejected = |decision| decision == Decision::Rejected;
            let revised = draft.revise(&reviewed, earlier.old_side(), earlier.unrejected(), is_rejected);
            if let Some(change) = revised.filter(|_| !earlier.any(|status| status.pending)) {
                // All that is left was accepted, however the new diff lines it up.
                change.decisions.set(&change.pick(0..change.diff().hunks.len(), |_| true), Decision::Accepted);
            }
        }
    }
}
