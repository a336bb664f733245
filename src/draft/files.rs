//! The draft as a whole, and every way in which it changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::change::{ChangesByPath, FileState};
use super::history_decisions::{commits_with_rejected_lines, follow_commits, unchanged};
use super::inherit::inherit;
use super::moved_lines::with_origins;
use super::renames::{pair_renames, split_renames};
use super::{
    Change, Decision, DraftDelta, DrawnEntry, GitChanges, History, HistoryChange, HistoryDecision, Hunk, Note,
    NoteKind, Pick, Tally, merge,
};
use crate::repo::{Blob, Hash, Layer, Project, RelPath, Version};
use crate::text::count;

/// All that a session proposes: changes to files, and a change of history.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Draft {
    /// Every touched file, by the path that it is proposed to have.
    files: ChangesByPath,
    git: Arc<GitChanges>,
    history: Arc<History>,
}

/// A path's content before and after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    pub path: RelPath,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

/// What a tool, a command or a patch did to one path, as it saw it.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub write: Write,
    /// The user saved the file meanwhile, and `write.old` is that save, not what the author started from.
    pub raced: bool,
}

impl Proposal {
    pub fn new(path: RelPath, old: Option<Version>, new: Option<Version>) -> Self {
        Self { write: Write { path, old, new }, raced: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HunkId {
    pub path: RelPath,
    pub index: usize,
}

/// Reading.
impl Draft {
    /// Whether there is nothing to review. The task's git folder may still differ from the user's, as by a `git add`.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.history.is_empty()
    }

    pub fn git_changes(&self) -> &Arc<GitChanges> {
        &self.git
    }

    pub fn history(&self) -> &Arc<History> {
        &self.history
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let files = self.changes().flat_map(|change| change.versions()).map(|version| &version.content);
        files.chain(self.git.blobs()).chain(self.history.blobs())
    }

    pub fn changes(&self) -> impl ExactSizeIterator<Item = &Arc<Change>> {
        self.files.values()
    }

    pub fn get(&self, path: &RelPath) -> Option<&Arc<Change>> {
        self.files.get(path)
    }

    /// The change at `path`, if it is still the one that the user saw.
    pub fn as_drawn(&self, path: &RelPath, revision: Hash) -> Result<&Arc<Change>> {
        match self.get(path) {
            Some(change) if change.revision() == revision => Ok(change),
            _ => bail!("{path} changed while you were deciding, so nothing was done; look at it again"),
        }
    }

    /// The hunks and the entries of the history. A known file counts only as a part of its entry.
    pub fn tally(&self) -> Tally {
        let known = self.known_files();
        let files = self.changes().filter(|change| !known.contains(&change.path));
        files.map(|change| change.tally()).chain([self.history.tally()]).sum()
    }

    /// The unflagged files whose whole change comes from commits that the user has. They are decided as one entry.
    pub fn known_files(&self) -> BTreeSet<&RelPath> {
        let listed = self.history.entries.iter().filter_map(|entry| match &entry.change {
            HistoryChange::KnownFiles(files) => Some(files),
            _ => None,
        });
        unchanged(&self.files, listed.flatten())
            .filter(|change| !change.is_flagged())
            .map(|change| &change.path)
            .collect()
    }

    /// The indexes of the history's commits that make a change which the user has rejected in the files.
    pub fn commits_with_rejected_lines(&self) -> Vec<usize> {
        commits_with_rejected_lines(&self.files, &self.history)
    }

    /// A decision on these entries, with the decisions on files that follow from it.
    pub fn history_decision(&self, entries: Vec<DrawnEntry>, decision: Decision) -> HistoryDecision {
        HistoryDecision::new(&self.files, &self.history, entries, decision)
    }

    /// What there is to review, in a few words: `2 commits and 3 files`.
    pub fn contents(&self) -> String {
        let files = count(self.files.len(), "file", "files");
        let history = match self.history.commits().count() {
            _ if self.history.is_empty() => return files,
            0 => "a change of history".to_owned(),
            commits => count(commits, "commit", "commits"),
        };
        if self.files.is_empty() { history } else { format!("{history} and {files}") }
    }

    /// What the agent sees: the whole proposal, whatever has been decided so far.
    pub fn proposed(&self) -> Layer {
        layer_of(self.writes_to(Change::new_side))
    }

    /// What applying would write now.
    pub fn writes(&self) -> Vec<Write> {
        self.writes_to(|change| if change.in_tree { change.unrejected() } else { change.accepted() })
    }

    /// From the base to the accepted lines: what a commit holds.
    pub fn accepted_changes(&self) -> Vec<Write> {
        self.changes().flat_map(|change| writes_between(change.old_side(), change.accepted())).collect()
    }

    /// From the base to the whole proposal.
    pub fn proposed_changes(&self) -> Vec<Write> {
        self.changes().flat_map(|change| writes_between(change.old_side(), change.new_side())).collect()
    }

    pub fn accepted_hunks(&self) -> Vec<HunkId> {
        let mut accepted = Vec::new();
        for change in self.changes() {
            for (index, hunk) in change.diff().hunks.iter().enumerate() {
                if change.status(hunk).accepted {
                    accepted.push(HunkId { path: change.path.clone(), index });
                }
            }
        }
        accepted
    }

    /// The user's tree with just the changed lines that `take` passes, given their file, hunk and decision.
    pub fn layer_with(&self, take: impl Fn(&RelPath, usize, Decision) -> bool) -> Layer {
        layer_of(self.writes_to(|change| change.select(|hunk, decision| take(&change.path, hunk, decision))))
    }

    /// A hash of the accepted lines' text and the accepted entries. It stays the same through a merge that only moves them.
    pub fn accepted_fingerprint(&self) -> Hash {
        let mut parts: Vec<Hash> = Vec::new();
        for change in self.changes() {
            let diff = change.diff();
            let pick = change.pick(0..diff.hunks.len(), |decision| decision == Decision::Accepted);
            if pick.is_empty() {
                continue;
            }
            let header = change.proposed.as_ref().filter(|_| pick.header).map(|version| {
                let content = change.is_opaque().then(|| version.content.hash().to_string());
                format!("{} {:?} {content:?}", change.base_path(), version.mode)
            });
            parts.push(Hash::of_parts([change.path.to_string(), header.unwrap_or_default()]));
            parts.push(Hash::of_parts(pick.old.into_iter().flatten().map(|line| diff.old.line(line))));
            parts.push(Hash::of_parts(pick.new.into_iter().flatten().map(|line| diff.new.line(line))));
        }
        let accepted = self.history.entries.iter().filter(|entry| entry.decision == Decision::Accepted);
        parts.extend(accepted.map(|entry| entry.change.revision()));
        Hash::of_parts(parts)
    }

    fn writes_to(&self, target: impl Fn(&Change) -> FileState) -> Vec<Write> {
        self.changes().flat_map(|change| writes_between(change.on_disk(), target(change))).collect()
    }
}

fn writes_between((old_path, old): FileState, (path, new): FileState) -> Vec<Write> {
    let mut writes = if old_path == path {
        vec![Write { path, old, new }]
    } else {
        vec![Write { path: old_path, old, new: None }, Write { path, old: None, new }]
    };
    writes.retain(|write| write.old != write.new);
    writes
}

fn changes_of(writes: Vec<Write>) -> Vec<Change> {
    let change = |Write { path, old, new }| Change::between((RelPath::clone(&path), old), (path, new));
    writes.into_iter().filter_map(change).collect()
}

fn layer_of(writes: Vec<Write>) -> Layer {
    writes.into_iter().map(|write| (write.path, write.new)).collect()
}

/// Replaying the journal. None of this reads a file's content.
impl Draft {
    pub fn delta_from(&self, earlier: &Self) -> DraftDelta {
        let is_new = |change: &&Arc<Change>| !earlier.get(&change.path).is_some_and(|known| Arc::ptr_eq(known, change));
        let is_same_history =
            Arc::ptr_eq(&self.history, &earlier.history) || (self.history.is_empty() && earlier.history.is_empty());
        DraftDelta {
            files: self.changes().filter(is_new).cloned().collect(),
            dropped: earlier.files.keys().filter(|path| self.get(path).is_none()).cloned().collect(),
            git: (self.git != earlier.git).then(|| self.git.clone()),
            history: (!is_same_history).then(|| self.history.clone()),
            history_withheld: None,
        }
    }

    pub fn apply_delta(&mut self, delta: &DraftDelta) {
        for path in &delta.dropped {
            self.remove(path);
        }
        self.files.extend(delta.files.iter().map(|change| (change.path.clone(), change.clone())));
        if let Some(git) = &delta.git {
            self.git = git.clone();
        }
        if let Some(history) = &delta.history {
            self.history = history.clone();
        }
    }

    pub fn decide(&mut self, path: &RelPath, pick: &Pick, decision: Decision) {
        if let Some(change) = self.files.get_mut(path) {
            Arc::make_mut(change).decisions.set(pick, decision);
        }
    }

    pub fn decide_history(&mut self, decided: &HistoryDecision) {
        for drawn in &decided.entries {
            if let Some(entry) = Arc::make_mut(&mut self.history).entries.get_mut(drawn.index) {
                entry.decision = decided.decision;
            }
        }
        for file in &decided.files {
            self.decide(&file.path, &file.lines, file.decision);
        }
    }

    /// Fills in the contents of a draft that was read from a journal. A file whose content is lost leaves the draft,
    /// and is named with the cause. So does the history, which is named `.git`.
    pub fn load(&mut self, mut load: impl FnMut(&Blob) -> Result<()>) -> Vec<(String, anyhow::Error)> {
        let mut lost = Vec::new();
        let history_failure = self.git.blobs().chain(self.history.blobs()).find_map(|blob| load(blob).err());
        if let Some(error) = history_failure {
            lost.push((".git".to_owned(), error));
            self.forget_history();
        }
        self.files.retain(|path, change| {
            for version in change.versions() {
                if let Err(error) = load(&version.content) {
                    lost.push((path.to_string(), error));
                    return false;
                }
            }
            true
        });
        lost
    }
}

/// Changing.
impl Draft {
    /// A draft that proposes finished changes, such as a patch's.
    pub fn from_writes(writes: Vec<Write>) -> Self {
        Self::from_changes(changes_of(writes))
    }

    /// A draft for reviewing changes that the user's files hold already.
    pub fn from_writes_in_tree(writes: Vec<Write>) -> Self {
        let mut changes = changes_of(writes);
        for change in &mut changes {
            change.in_tree = true;
        }
        Self::from_changes(changes)
    }

    fn from_changes(changes: Vec<Change>) -> Self {
        let mut draft = Self::default();
        for change in changes {
            draft.insert(change);
        }
        let paths = draft.files.keys().cloned().collect();
        draft.pair_renames(&paths);
        draft
    }

    pub fn insert(&mut self, change: impl Into<Arc<Change>>) {
        let change = change.into();
        self.files.insert(change.path.clone(), change);
    }

    /// Replaces the task's git changes and their review. The entries that stay the same keep their decisions.
    pub fn set_history(&mut self, git: Arc<GitChanges>, mut history: History) {
        history.inherit(&self.history);
        // The agent may have dropped the only commits that were not accepted.
        let accepts_files = history.are_commits_accepted() && !self.history.are_commits_accepted();
        self.git = git;
        self.history = Arc::new(history);
        if accepts_files {
            for file in follow_commits(&self.files, &self.history, Decision::Accepted) {
                self.decide(&file.path, &file.lines, file.decision);
            }
        }
    }

    /// Makes the task's git folder follow the user's repository again.
    pub fn forget_history(&mut self) {
        self.git = Arc::default();
        self.history = Arc::default();
    }

    /// For comments and flags. The whole history is then journalled again.
    pub fn history_mut(&mut self) -> &mut History {
        Arc::make_mut(&mut self.history)
    }

    /// Accepts the history's pending entries, flagged or not, and no file.
    pub fn accept_history(&mut self) {
        let entries = self.history.drawn_entries(|decision| decision == Decision::Pending);
        self.decide_history(&HistoryDecision { entries, decision: Decision::Accepted, files: Vec::new() });
    }

    pub fn remove(&mut self, path: &RelPath) {
        self.files.remove(path);
    }

    pub(super) fn pair_renames(&mut self, touched: &BTreeSet<RelPath>) {
        pair_renames(&mut self.files, touched);
    }

    /// Replaces `earlier` with the change from `old` to `new`, which inherits its decisions and notes.
    pub(super) fn revise(
        &mut self,
        earlier: &Change,
        old: FileState,
        new: FileState,
        may_vanish: fn(Decision) -> bool,
    ) -> Option<&mut Change> {
        self.files.remove(&earlier.path);
        let mut change = Change::between(old, new)?;
        change.in_tree = earlier.in_tree;
        inherit(&mut change, earlier, may_vanish);
        Some(self.insert_for_editing(change))
    }

    fn insert_for_editing(&mut self, change: Change) -> &mut Change {
        let path = change.path.clone();
        Arc::make_mut(self.files.entry(path).insert_entry(Arc::new(change)).into_mut())
    }

    /// Adds what a tool or a command did. A file that has changed since the author read it is merged three ways.
    pub fn propose(&mut self, project: &Project, proposals: Vec<Proposal>) -> Result<()> {
        let paths: BTreeSet<RelPath> = proposals.iter().map(|proposal| proposal.write.path.clone()).collect();
        let touched = |change: &Change| paths.contains(&change.path) || paths.contains(change.base_path());
        // The agent edits the file as it is on disk, so a review of changes that are already there ends.
        self.files.retain(|_, change| !(change.in_tree && touched(change)));
        split_renames(&mut self.files, |change| change.from.as_ref().is_some_and(|from| paths.contains(from)));
        for Proposal { write: Write { path, old, new }, raced } in proposals {
            let earlier = self.get(&path).cloned();
            let (base, current) = match &earlier {
                Some(change) => (change.old_side(), change.proposed.clone()),
                None => {
                    let on_disk = project.read(&path).with_context(|| format!("cannot read {path}"))?;
                    ((path.clone(), on_disk.clone()), on_disk)
                }
            };
            let merged = merge(old.as_ref(), current.as_ref(), new.as_ref());
            let proposed = (path.clone(), merged.version);
            let change = match &earlier {
                Some(earlier) => self.revise(earlier, base, proposed, |_| false),
                None => Change::between(base, proposed).map(|change| self.insert_for_editing(change)),
            };
            let Some(change) = change else { continue };
            change.settle_conflicts(Change::keeps_lines);
            // The merge's conflicts are lines of `current`, which are the base's only if nothing was drafted before.
            if raced || (earlier.is_some() && !merged.conflicts.is_empty()) {
                change.mark_conflicts(change.new_places(earlier.as_deref()));
            } else {
                change.mark_conflicts(merged.conflicts);
            }
        }
        self.pair_renames(&paths);
        Ok(())
    }

    /// Merges in what the user has saved since each base was read. Returns the paths that had changed.
    pub fn merge_saves(&mut self, project: &Project) -> Vec<RelPath> {
        let exists = |path: &RelPath| project.read(path).is_ok_and(|version| version.is_some());
        // A rename no longer fits once the user has created or deleted either of its two files.
        split_renames(&mut self.files, |change| {
            let Some(from) = &change.from else { return false };
            let (present, absent) = if change.in_tree { (&change.path, from) } else { (from, &change.path) };
            !exists(present) || exists(absent)
        });
        let mut merged_paths = Vec::new();
        for earlier in self.changes().cloned().collect::<Vec<_>>() {
            let (path, known) = earlier.on_disk();
            // A file that cannot be read is left as it is here; applying then stops with the cause.
            let Some(saved) = project.read(&path).ok().filter(|saved| *saved != known) else { continue };
            if earlier.in_tree {
                self.revise(&earlier, earlier.old_side(), (path.clone(), saved), |_| false);
            } else {
                let merged = merge(known.as_ref(), saved.as_ref(), earlier.proposed.as_ref());
                let proposed = (earlier.path.clone(), merged.version);
                if let Some(change) = self.revise(&earlier, (path.clone(), saved), proposed, |_| false) {
                    change.mark_conflicts(merged.conflicts);
                }
            }
            merged_paths.push(path);
        }
        merged_paths
    }

    /// Sets the comment on a hunk, or on the picked lines of it. An empty one removes the hunk's comments.
    pub fn comment(&mut self, change: &Change, pick: &Pick, text: &str) {
        let mut change = change.clone();
        change.comment(pick, text);
        self.insert(change);
    }

    /// Accepts what is pending, as an auto mode or `--yes` does. These files stay pending as a whole: one with a
    /// flagged hunk, the `instructions` (which a link can give any name), and one whose lines moved to such a file.
    pub fn accept_unflagged(&mut self, instructions: &[RelPath]) {
        let needs_a_person = |change: &Change| change.in_tree || change.is_protected() || change.is_flagged();
        let waiting = self.changes().filter(|change| needs_a_person(change) || instructions.contains(&change.path));
        let waiting = with_origins(&self.files, waiting.map(|change| change.path.clone()).collect());
        self.accept_where(|change| !waiting.contains(&change.path));
    }

    /// Accepts flagged hunks too. A file with a conflict waits whole, since only a person can choose its side.
    pub fn accept_all(&mut self) {
        self.accept_where(|change| !change.is_conflicted());
    }

    fn accept_where(&mut self, accepts: impl Fn(&Change) -> bool) {
        for change in self.files.values_mut().filter(|change| accepts(change)) {
            let pending = change.pick(0..change.diff().hunks.len(), |decision| decision == Decision::Pending);
            Arc::make_mut(change).decisions.set(&pending, Decision::Accepted);
        }
    }

    /// Replaces a file's findings. Each is a line of the proposal with a text, and goes on the nearest hunk.
    pub fn set_findings(&mut self, change: &Change, findings: impl Iterator<Item = (usize, String)>) {
        let mut noted = change.clone();
        noted.notes.retain(|note| !matches!(note.kind, NoteKind::Finding { .. }));
        for (line, text) in findings {
            let distance = |hunk: &&Hunk| (hunk.new.start + 1).saturating_sub(line) + line.saturating_sub(hunk.new.end);
            let place = change.diff().hunks.iter().min_by_key(distance).and_then(|hunk| change.place_of(hunk));
            noted.add_note(Note { place, kind: NoteKind::Finding { line, text } });
        }
        self.insert(noted);
    }
}
