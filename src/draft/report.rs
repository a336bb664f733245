//! A review in words, for the agent.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Change, Decision, Draft, HistoryChange, HistoryEntry, NoteKind, ReviewEnd, advice_for_agent, commit_reference,
    entry_name, entry_summary,
};
use crate::repo::RelPath;
use crate::text::list_names;

/// A review has to fit a small context window, so its lists are cut. The user's own comments never are.
const QUOTED_HUNKS: usize = 30;
const NAMED_HUNKS: usize = 40;

/// A rejection, an edit or a comment of the user's. It quotes its lines, since it outlasts them in the draft.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    pub kind: RemarkKind,
    /// `None` for an entry of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<RelPath>,
    /// `path:line` or the entry's name, as it was then.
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
    /// The user has written this message for a commit.
    pub fn of_message(commit: &str, message: &str) -> Self {
        let place = format!("the message of commit {commit}");
        Self { kind: RemarkKind::Edited, path: None, place, quote: format!("{}\n", message.trim_end()), comment: None }
    }

    /// Whether this rejected the very lines, or the very entry, that `draft` now has accepted.
    pub fn is_overruled_by(&self, draft: &Draft) -> bool {
        if self.kind != RemarkKind::Rejected {
            return false;
        }
        let Some(path) = &self.path else {
            let mut accepted = draft.history().entries.iter().filter(|entry| entry.decision == Decision::Accepted);
            // A commit's id changes with its ancestors, so it goes by its subject alone.
            return accepted.any(|entry| {
                quote_entry(entry) == self.quote
                    && (matches!(entry.change, HistoryChange::Commit(_)) || entry_name(&entry.change) == self.place)
            });
        };
        let Some(change) = draft.get(path) else { return false };
        (0..change.diff().hunks.len()).any(|hunk| quote_decided(change, hunk, Decision::Accepted) == self.quote)
    }
}

/// What the user rejected, edited and commented on in this round.
pub fn review_remarks(draft: &Draft) -> Vec<Remark> {
    let mut remarks: Vec<Remark> = draft.history().entries.iter().flat_map(remarks_on_entry).collect();
    for change in reviewed_files(draft) {
        for index in 0..change.diff().hunks.len() {
            remarks.extend(remarks_on_hunk(change, index));
        }
    }
    remarks
}

/// The files less the known ones, for which their entry speaks.
fn reviewed_files(draft: &Draft) -> impl Iterator<Item = &Change> {
    let known = draft.known_files();
    let is_reviewed = move |change: &&Change| !known.contains(&change.path) || !change.notes.is_empty();
    draft.changes().map(|change| &**change).filter(is_reviewed)
}

fn quote_entry(entry: &HistoryEntry) -> String {
    format!("{}\n", entry_summary(&entry.change))
}

fn remarks_on_entry(entry: &HistoryEntry) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let name = entry_name(&entry.change);
    let is_rejected = entry.decision == Decision::Rejected;
    if is_rejected || entry.comment.is_some() {
        let kind = if is_rejected { RemarkKind::Rejected } else { RemarkKind::Comment };
        let comment = entry.comment.clone();
        remarks.push(Remark { kind, path: None, place: name.clone(), quote: quote_entry(entry), comment });
    }
    let HistoryChange::Commit(commit) = &entry.change else { return remarks };
    for change in &commit.changes {
        for note in &change.notes {
            let NoteKind::Comment { text, quote } = &note.kind else { continue };
            let Some(hunk) = change.diff().hunks.get(change.hunks_of(note).start) else { continue };
            remarks.push(Remark {
                kind: RemarkKind::Comment,
                path: Some(change.path.clone()),
                place: format!("{} in {name}", change.locate(hunk)),
                quote: quote.clone(),
                comment: Some(text.clone()),
            });
        }
    }
    remarks
}

fn remarks_on_hunk(change: &Change, index: usize) -> Vec<Remark> {
    let hunk = &change.diff().hunks[index];
    let remark = |kind, quote| Remark {
        kind,
        path: Some(change.path.clone()),
        place: change.locate(hunk),
        quote,
        comment: None,
    };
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
    // An apply has a note of its own for the history that it lands.
    if end == ReviewEnd::Sent {
        // A commit that has to be amended is pending again after this round.
        let to_amend = draft.commits_with_rejected_lines();
        for (index, entry) in draft.history().entries.iter().enumerate() {
            if entry.decision == Decision::Accepted && !to_amend.contains(&index) {
                accepted.push(entry_name(&entry.change));
            }
        }
    }
    for change in reviewed_files(draft) {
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
    let mut rejects_lines = false;
    for remark in review_remarks(draft) {
        let is_rejection = remark.kind == RemarkKind::Rejected;
        rejects_lines |= is_rejection && remark.path.is_some();
        if is_rejection && quoted >= QUOTED_HUNKS && remark.comment.is_none() {
            unquoted += 1;
        } else {
            quoted += usize::from(is_rejection);
            details += &format!("\n{remark}");
        }
    }
    let of_history = what_becomes_of_history(draft, end);
    if accepted.is_empty() && details.is_empty() && of_history.is_empty() {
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
            ReviewEnd::Applied | ReviewEnd::Landed => "Accepted and written to their files",
            ReviewEnd::Sent => "Accepted",
        };
        report += &format!("{verb}: {}.\n", accepted.join(", "));
    }
    report += &details;
    if unquoted > 0 {
        report += &format!("\nRejected: {unquoted} more.\n");
    }
    if rejects_lines {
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
    for sentence in of_history {
        report += &format!("\n{sentence}\n");
    }
    Some(report)
}

/// What the agent has to do in git, or what has been done there.
fn what_becomes_of_history(draft: &Draft, end: ReviewEnd) -> Vec<String> {
    let history = draft.history();
    if end == ReviewEnd::Landed {
        return Vec::new();
    }
    if end == ReviewEnd::Applied && history.is_rejected() {
        return vec![
            "The user rejected all that you did in git, so it is gone: your HEAD, branches and index are theirs again. \
             Do not do it again unless asked."
                .to_owned(),
        ];
    }
    let mut sentences = Vec::new();
    if history.status().rejected {
        sentences.push(
            "What was rejected of your work in git is still there, and none of that work can land until it is gone. \
             Undo or change it with git."
                .to_owned(),
        );
    }
    let holders = draft.commits_with_rejected_lines().into_iter().map(|index| &history.entries[index]);
    let holders = holders.filter_map(|entry| match &entry.change {
        HistoryChange::Commit(commit) if entry.decision != Decision::Rejected => Some(commit_reference(commit)),
        _ => None,
    });
    let holders = list_names(holders, NAMED_HUNKS);
    if !holders.is_empty() {
        sentences.push(format!(
            "The rejected lines have left your work tree, but these commits still hold some: {holders}. \
             Amend each one to take them out."
        ));
    }
    if end == ReviewEnd::Sent {
        sentences.extend(history.next_obstacles().map(advice_for_agent));
    }
    sentences
}

fn is_edited(change: &Change, hunk: usize) -> bool {
    change.notes_on(hunk).any(|note| note.kind == NoteKind::Edited)
        && change.status(&change.diff().hunks[hunk]).accepted
}

fn quote_decided(change: &Change, hunk: usize, decision: Decision) -> String {
    change.quote(&change.pick([hunk], |line| line == decision))
}
