//! A review in words, for the agent.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Change, Decision, Draft, NoteKind, ReviewEnd};
use crate::repo::RelPath;

/// A review has to fit a small context window, so its lists are cut. The user's own comments never are.
const QUOTED_HUNKS: usize = 30;
const NAMED_HUNKS: usize = 40;

/// A rejection, an edit or a comment of the user's. It quotes its lines, since it outlasts them in the draft.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    pub kind: RemarkKind,
    pub path: RelPath,
    /// `path:line`, as it was then.
    pub place: String,
    pub quote: String,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemarkKind {
    Rejected,
    Edited,
    Comment,
}

impl fmt::Display for Remark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place, quote, .. } = self;
        match self.kind {
            RemarkKind::Rejected => write!(formatter, "Rejected, {place}:\n{quote}")?,
            RemarkKind::Edited => write!(formatter, "Edited by the user, {place}; keep their text:\n{quote}")?,
            RemarkKind::Comment => write!(formatter, "On {place}:\n{quote}")?,
        }
        if let Some(comment) = &self.comment {
            writeln!(formatter, "The user says: {comment}")?;
        }
        Ok(())
    }
}

impl Remark {
    /// Whether this rejected the very lines that `draft` now has accepted.
    pub fn is_overruled_by(&self, draft: &Draft) -> bool {
        let Some(change) = draft.get(&self.path).filter(|_| self.kind == RemarkKind::Rejected) else { return false };
        (0..change.diff().hunks.len()).any(|hunk| quote_decided(change, hunk, Decision::Accepted) == self.quote)
    }
}

/// What the user rejected, edited and commented on in this round.
pub fn review_remarks(draft: &Draft) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for change in draft.changes() {
        for index in 0..change.diff().hunks.len() {
            remarks.extend(remarks_on_hunk(change, index));
        }
    }
    remarks
}

fn remarks_on_hunk(change: &Change, index: usize) -> Vec<Remark> {
    let hunk = &change.diff().hunks[index];
    let remark =
        |kind, quote| Remark { kind, path: change.path.clone(), place: change.locate(hunk), quote, comment: None };
    let mut remarks = Vec::new();
    if is_edited(change, index) {
        remarks.push(remark(RemarkKind::Edited, quote_decided(change, index, Decision::Accepted)));
    }
    if change.status(hunk).rejected {
        remarks.push(remark(RemarkKind::Rejected, quote_decided(change, index, Decision::Rejected)));
    }
    for note in change.notes_on(index).filter(|note| change.hunks_of(note).start == index) {
        let NoteKind::Comment { text, quote } = &note.kind else { continue };
        let comment = Some(text.clone());
        // A comment on exactly the rejected lines is the reason for the rejection.
        let rejection = remarks
            .iter_mut()
            .find(|other| other.kind == RemarkKind::Rejected && other.quote == *quote && other.comment.is_none());
        match rejection {
            Some(rejection) => rejection.comment = comment,
            None => remarks.push(Remark { comment, ..remark(RemarkKind::Comment, quote.clone()) }),
        }
    }
    remarks
}

/// What the user accepted, rejected and edited, and why. `None` if they did nothing.
pub fn review_report(draft: &Draft, end: ReviewEnd) -> Option<String> {
    let mut accepted = Vec::new();
    let mut pending = 0;
    for change in draft.changes() {
        for (index, hunk) in change.diff().hunks.iter().enumerate() {
            let status = change.status(hunk);
            pending += usize::from(status.pending);
            if status.accepted && !is_edited(change, index) {
                accepted.push(change.locate(hunk));
            }
        }
    }
    let mut details = String::new();
    let mut quoted = 0;
    let mut unquoted = 0;
    for remark in review_remarks(draft) {
        let is_rejection = remark.kind == RemarkKind::Rejected;
        if is_rejection && quoted >= QUOTED_HUNKS && remark.comment.is_none() {
            unquoted += 1;
        } else {
            quoted += usize::from(is_rejection);
            details += &format!("\n{remark}");
        }
    }
    if accepted.is_empty() && details.is_empty() {
        return None;
    }

    let mut report = String::from("The user reviewed your changes.\n");
    if accepted.len() > NAMED_HUNKS {
        let more = accepted.len() - NAMED_HUNKS;
        accepted.truncate(NAMED_HUNKS);
        accepted.push(format!("{more} more"));
    }
    if !accepted.is_empty() {
        let verb = match end {
            ReviewEnd::Applied => "Accepted and written to their files",
            ReviewEnd::Sent => "Accepted",
        };
        report += &format!("{verb}: {}.\n", accepted.join(", "));
    }
    report += &details;
    if unquoted > 0 {
        report += &format!("\nRejected: {unquoted} more hunks.\n");
    }
    if quoted > 0 {
        if end == ReviewEnd::Sent && draft.changes().any(|change| change.in_tree) {
            report += "\nThe rejected changes are still in the files.";
        } else {
            report += "\nRejected changes are undone.";
        }
        report += " Do not make them again unless asked. Read a file again before you edit it.\n";
    }
    if pending > 0 {
        report += &format!("Hunks not yet decided, still in place: {pending}.\n");
    }
    Some(report)
}

fn is_edited(change: &Change, hunk: usize) -> bool {
    change.notes_on(hunk).any(|note| note.kind == NoteKind::Edited)
        && change.status(&change.diff().hunks[hunk]).accepted
}

fn quote_decided(change: &Change, hunk: usize, decision: Decision) -> String {
    change.quote(&change.pick([hunk], |line| line == decision))
}
