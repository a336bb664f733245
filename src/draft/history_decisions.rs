//! How decisions on a history's entries and on the draft's files bear on each other.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::ChangesByPath;
use super::edits::{Edit, all_edits, edits_in};
use super::rejected_commits::follow_rejections;
use super::{Change, Decision, DrawnEntry, History, HistoryChange, Pick};
use crate::repo::{Hash, RelPath};

/// A decision on some entries, with all that follows from it. Replaying it reads no file's content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryDecision {
    pub entries: Vec<DrawnEntry>,
    pub decision: Decision,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileDecision>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileDecision {
    pub path: RelPath,
    pub lines: Pick,
    pub decision: Decision,
}

impl HistoryDecision {
    /// Known files are decided with their entry. Committed files are accepted with the last commit, so that no line
    /// is reviewed twice, and are pending again once a commit is no longer accepted. A rejected commit takes with it
    /// the lines that only it brings.
    pub(super) fn new(
        changes: &ChangesByPath,
        history: &History,
        entries: Vec<DrawnEntry>,
        decision: Decision,
    ) -> Self {
        let decided: BTreeSet<usize> = entries.iter().map(|entry| entry.index).collect();
        let mut files = Vec::new();
        let mut were_commits_accepted = true;
        let mut are_commits_accepted = true;
        let mut rejected_before = BTreeSet::new();
        let mut rejected_now = BTreeSet::new();
        for (index, entry) in history.entries.iter().enumerate() {
            match &entry.change {
                HistoryChange::KnownFiles(known) if decided.contains(&index) => {
                    let unflagged = unchanged(changes, known).filter(|change| !change.is_flagged());
                    files.extend(unflagged.filter_map(|change| decide_lines(change, |_| true, decision)));
                }
                HistoryChange::Commit(_) => {
                    let now = if decided.contains(&index) { decision } else { entry.decision };
                    were_commits_accepted &= entry.decision == Decision::Accepted;
                    are_commits_accepted &= now == Decision::Accepted;
                    rejected_before.extend((entry.decision == Decision::Rejected).then_some(index));
                    rejected_now.extend((now == Decision::Rejected).then_some(index));
                }
                _ => {}
            }
        }
        let of_rejections = follow_rejections(changes, history, [&rejected_before, &rejected_now]);
        let mut changes = Cow::Borrowed(changes);
        for (path, lines, decision) in of_rejections {
            if let Some(change) = changes.to_mut().get_mut(&path) {
                Arc::make_mut(change).decisions.set(&lines, decision);
            }
            files.push(FileDecision { path, lines, decision });
        }
        if were_commits_accepted != are_commits_accepted {
            let decision = if are_commits_accepted { Decision::Accepted } else { Decision::Pending };
            files.extend(follow_commits(&changes, history, decision));
        }
        Self { entries, decision, files }
    }
}

/// Accepts the pending lines of the unflagged files that the commits show, or makes their accepted lines pending.
pub(super) fn follow_commits(changes: &ChangesByPath, history: &History, decision: Decision) -> Vec<FileDecision> {
    let committed = unchanged(changes, &history.committed_files);
    let unflagged = committed.filter(|change| !change.is_flagged() && !change.is_protected());
    unflagged.filter_map(|change| decide_lines(change, |line| line != Decision::Rejected, decision)).collect()
}

/// The drafted files that are still at the given revisions.
pub(super) fn unchanged<'a>(
    changes: &'a ChangesByPath,
    revisions: impl IntoIterator<Item = (&'a RelPath, &'a Hash)>,
) -> impl Iterator<Item = &'a Change> {
    let at_revision = |(path, revision): (&RelPath, &Hash)| changes.get(path).filter(|now| now.revision() == *revision);
    revisions.into_iter().filter_map(at_revision).map(|change| &**change)
}

fn decide_lines(change: &Change, takes: impl Fn(Decision) -> bool, decision: Decision) -> Option<FileDecision> {
    let lines = change.pick(0..change.diff().hunks.len(), |line| line != decision && takes(line));
    (!lines.is_empty()).then(|| FileDecision { path: change.path.clone(), lines, decision })
}

/// The indexes of the history's commits that make a change which the user has rejected in the draft's files.
pub(super) fn commits_with_rejected_lines(changes: &ChangesByPath, history: &History) -> Vec<usize> {
    if history.commits().next().is_none() {
        return Vec::new();
    }
    let mut rejected: HashMap<&RelPath, Vec<Edit<'_>>> = HashMap::new();
    for change in changes.values().filter(|change| change.any(|status| status.rejected)) {
        let mut edits = Vec::new();
        for hunk in 0..change.diff().hunks.len() {
            let of_hunk = edits_in(change, &change.pick([hunk], |line| line == Decision::Rejected));
            // A line such as `}` is in many commits, so it counts only if the hunk has nothing more telling.
            let has_telling = of_hunk.iter().any(Edit::is_telling);
            edits.extend(of_hunk.into_iter().filter(|edit| edit.is_telling() || !has_telling));
        }
        edits.sort_unstable();
        if let Some(from) = &change.from {
            rejected.insert(from, edits.clone());
        }
        rejected.insert(&change.path, edits);
    }
    let makes_one = |change: &Change| {
        let Some(edits) = rejected.get(&change.path).or(rejected.get(change.base_path())) else { return false };
        all_edits(change).iter().any(|edit| edits.binary_search(edit).is_ok())
    };
    let holds_one = |index: &usize| match &history.entries[*index].change {
        HistoryChange::Commit(commit) => commit.changes.iter().any(|change| makes_one(change)),
        _ => false,
    };
    (0..history.entries.len()).filter(holds_one).collect()
}
