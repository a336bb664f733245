//! A task's change of history as a person reviews it: its entries, and a decision on each.
//!
//! It is worked out from the task's `GitChanges` and the user's repository, and again whenever either changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Change, Decision, Note, NoteKind, Pick, Status, Tally};
use crate::repo::git::state::{Head, Operation, short_name};
use crate::repo::{Blob, Hash, RelPath};
use crate::text::count;

const CHANGED_MEANWHILE: &str = "The history changed while you were deciding, so nothing was done; look at it again";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// In the order to read them: each ref, followed by those of its new commits that no earlier ref has, oldest first.
    pub entries: Vec<HistoryEntry>,
    /// While there is one, the history cannot land, and no mode applies the files.
    pub obstacles: Vec<Obstacle>,
    /// The drafted files whose whole change the commits show, each with its revision.
    pub committed_files: BTreeMap<RelPath, Hash>,
    /// By the name of a rewritten ref, its old commits that nothing replaces, newest first.
    pub dropped_commits: BTreeMap<String, Vec<CommitLine>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub change: HistoryChange,
    #[serde(default)]
    pub decision: Decision,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryChange {
    Ref(RefChange),
    Commit(Arc<Commit>),
    /// HEAD goes to another branch, or is detached.
    Switch {
        from: Head,
        to: Head,
    },
    /// The user's own operation. `resolved` lists the paths that are no longer in conflict.
    Resolution {
        operation: Operation,
        progress: Progress,
        resolved: Vec<RelPath>,
    },
    /// The drafted files whose whole change comes from commits that the user has, each with its revision.
    KnownFiles(BTreeMap<RelPath, Hash>),
}

/// An entry of the history as it was on the screen. A request fails if the entry is no longer that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrawnEntry {
    pub index: usize,
    pub revision: Hash,
}

/// What the task has done with an operation that the user began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    StillUnderWay,
    Concluded,
    Aborted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefChange {
    /// The full name, or `HEAD` for commits on a detached one.
    pub name: String,
    /// The full name that a renamed branch has in the user's repository. `old` is where that one is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    pub old: Option<String>,
    pub new: Option<String>,
    pub kind: RefChangeKind,
    /// The commits that the ref loses, and those that it gains, newest first.
    pub before: CommitList,
    pub after: CommitList,
    /// The commit that `new` leads to. They differ for an annotated tag.
    #[serde(default)]
    pub commit: Option<String>,
    /// The tree that `new` leads to.
    pub tree: Option<String>,
    /// An annotated tag's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotation: Option<String>,
    /// How many of the commits that it gains the user's repository has already, as a rebase's new base.
    #[serde(default)]
    pub existing: usize,
    /// Its name is new and looks like a secret, or its tag's message does.
    #[serde(default)]
    pub has_secret: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefChangeKind {
    Created,
    /// It keeps all of its commits, and gains some.
    Advanced,
    /// It loses commits, and gains none.
    Rewound,
    Rewritten,
    Deleted,
    /// It has another name, and the same commits.
    Renamed,
}

impl RefChangeKind {
    pub fn only_adds(self) -> bool {
        matches!(self, Self::Created | Self::Advanced)
    }
}

/// The first of some commits, and how many there are in all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommitList {
    pub listed: Vec<CommitLine>,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitLine {
    pub id: String,
    pub subject: String,
}

/// A commit that the user's repository does not have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    /// As `Name <address>`.
    pub author: String,
    /// In seconds since 1970.
    pub authored: i64,
    pub message: String,
    /// The user's commits that this one rewrites, oldest first.
    pub replaces: Vec<ReplacedCommit>,
    /// The diff from its parent. For a merge, and for a commit that replaces others, it is only what differs from
    /// merging or replaying those. Flags on files, such as that of a secret, are notes here.
    pub changes: Vec<Arc<Change>>,
    pub flags: Vec<CommitFlag>,
    /// A remote has it already, so it lands unchanged: it cannot be signed or reworded.
    pub is_published: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplacedCommit {
    pub id: String,
    pub message: String,
}

/// Why only a person may accept a commit, apart from the notes on its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommitFlag {
    SecretInMessage,
    /// It was made with the user's hooks turned off.
    SkippedHooks,
    /// The commit that it replaces has another author.
    OtherAuthor,
    /// The user has rejected some of its lines in the draft.
    RejectedLines,
}

/// Why a change of history cannot land, whoever accepts it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// The task began this operation, or took the user's to another stop, and has not ended it.
    Unfinished(Operation),
    /// The task has this many entries in the stash.
    Stash(usize),
    /// These paths are in conflict in the task's index, as after a `git stash pop` that did not merge.
    Unmerged(Vec<RelPath>),
    /// The user has moved this ref, or `HEAD`, since the task changed it. `commit` is where it is now.
    Stale { name: String, commit: Option<String> },
    /// The user has gone to another branch since the task moved HEAD.
    Switched(Box<BranchSwitch>),
    /// Another work tree of the user's is on this branch.
    CheckedOutElsewhere { name: String },
    /// A commit holds a stand-in in place of a secret.
    StandIn { commit: String, path: RelPath },
    /// A commit points a submodule at a commit that the user's submodule does not have.
    Submodule { commit: String, path: RelPath },
    /// HEAD's move changes a file that commands cannot see, and that the draft therefore lacks.
    HiddenFile(RelPath),
    /// The history could not be worked out, or is past a limit. The text is a clause that says why.
    Unreadable(String),
}

/// What it takes to bring a task's commits to the branch that the user has switched to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BranchSwitch {
    /// The user's HEAD.
    pub to: Head,
    /// The commit that the task's own commits start from. `None` if they start the history.
    pub base: Option<String>,
    /// The task is on the user's branch already, or on one that it has created.
    pub keeps_branch: bool,
    /// The branch that the task has moved and must put back, with the user's commit for it. `None` is no such branch.
    pub put_back: Option<(String, Option<String>)>,
    /// The task's commit for the user's branch, if the task moved that branch without being on it. Its files then lack
    /// what that commit changes.
    pub not_checked_out: Option<String>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.obstacles.is_empty()
    }

    pub fn commits(&self) -> impl Iterator<Item = &Arc<Commit>> {
        self.entries.iter().filter_map(|entry| match &entry.change {
            HistoryChange::Commit(commit) => Some(commit),
            _ => None,
        })
    }

    /// The files that its commits change, under their old and new names.
    pub fn committed_paths(&self) -> BTreeSet<&RelPath> {
        let changes = self.commits().flat_map(|commit| &commit.changes);
        changes.flat_map(|change| [&change.path, change.base_path()]).collect()
    }

    pub fn refs(&self) -> impl Iterator<Item = &RefChange> {
        self.entries.iter().filter_map(|entry| match &entry.change {
            HistoryChange::Ref(change) => Some(change),
            _ => None,
        })
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let changes = self.commits().flat_map(|commit| &commit.changes);
        changes.flat_map(|change| change.versions()).map(|version| &version.content)
    }

    pub fn status(&self) -> Status {
        self.entries.iter().map(|entry| entry.decision).collect()
    }

    /// Each entry counts as a hunk does.
    pub fn tally(&self) -> Tally {
        self.entries.iter().map(|entry| Tally::from(Status::from_iter([entry.decision]))).sum()
    }

    /// Whether it has entries, and all of them are accepted.
    pub fn is_accepted(&self) -> bool {
        self.status() == Status { accepted: true, ..Status::default() }
    }

    pub(super) fn are_commits_accepted(&self) -> bool {
        let mut commits = self.entries.iter().filter(|entry| matches!(entry.change, HistoryChange::Commit(_)));
        commits.all(|entry| entry.decision == Decision::Accepted)
    }

    /// The obstacles to clear next. No rebase can start while an operation is unfinished, and it may be that rebase.
    pub fn next_obstacles(&self) -> impl Iterator<Item = &Obstacle> {
        let is_unfinished = self.obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Unfinished(_)));
        self.obstacles.iter().filter(move |obstacle| !(is_unfinished && obstacle.is_stale()))
    }

    /// Whether no mode may land it. A mode then applies no file either.
    pub fn needs_a_person(&self) -> bool {
        !self.obstacles.is_empty() || self.entries.iter().any(|entry| entry.change.needs_a_person())
    }

    /// A hash of all entries as they are drawn. A request includes it, to say which history the user saw.
    pub fn revision(&self) -> Hash {
        Hash::of_parts(self.entries.iter().map(|entry| entry.change.revision()))
    }

    /// Whether an apply forgets it: all entries are rejected, and no stash or unfinished operation holds other work.
    pub fn is_rejected(&self) -> bool {
        self.status() == Status { rejected: true, ..Status::default() }
            && !self.obstacles.iter().any(Obstacle::holds_work)
    }

    /// The entries whose decision passes `keep`.
    pub fn drawn_entries(&self, keep: impl Fn(Decision) -> bool) -> Vec<DrawnEntry> {
        let indexes = (0..self.entries.len()).filter(|index| keep(self.entries[*index].decision));
        indexes.filter_map(|index| self.drawn_entry(index)).collect()
    }

    pub fn drawn_entry(&self, index: usize) -> Option<DrawnEntry> {
        Some(DrawnEntry { index, revision: self.entries.get(index)?.change.revision() })
    }

    /// The entry, if it is still the one that the user saw.
    pub fn as_drawn(&self, drawn: DrawnEntry) -> Result<&HistoryEntry> {
        match self.entries.get(drawn.index) {
            Some(entry) if entry.change.revision() == drawn.revision => Ok(entry),
            _ => bail!(CHANGED_MEANWHILE),
        }
    }

    /// Fails unless the whole history is still the one that the user saw.
    pub fn require_revision(&self, revision: Hash) -> Result<()> {
        if self.revision() != revision {
            bail!(CHANGED_MEANWHILE);
        }
        Ok(())
    }

    /// Sets the comment on an entry, or on some lines of a file in a commit. An empty text removes it.
    pub fn comment(&mut self, index: usize, lines: Option<&(RelPath, Pick)>, text: &str) {
        let Some(entry) = self.entries.get_mut(index) else { return };
        let (Some((path, lines)), HistoryChange::Commit(commit)) = (lines, &mut entry.change) else {
            entry.comment = (!text.is_empty()).then(|| text.to_owned());
            return;
        };
        if let Some(change) = Arc::make_mut(commit).changes.iter_mut().find(|change| change.path == *path) {
            Arc::make_mut(change).comment(lines, text);
        }
    }

    pub fn has_comments(&self) -> bool {
        self.entries.iter().any(|entry| entry.comment.is_some())
            || self.commits().flat_map(|commit| &commit.changes).flat_map(|change| &change.notes).any(is_comment)
    }

    pub(super) fn remove_comments(&mut self) {
        for entry in &mut self.entries {
            entry.comment = None;
            let HistoryChange::Commit(commit) = &mut entry.change else { continue };
            if commit.changes.iter().flat_map(|change| &change.notes).any(is_comment) {
                for change in &mut Arc::make_mut(commit).changes {
                    Arc::make_mut(change).notes.retain(|note| !is_comment(note));
                }
            }
        }
    }

    /// Flags a commit whose lines the user has rejected in the files. It is no longer accepted.
    pub(super) fn flag_rejected_lines(&mut self, index: usize) {
        let Some(HistoryEntry { change: HistoryChange::Commit(commit), decision, .. }) = self.entries.get_mut(index)
        else {
            return;
        };
        if !commit.flags.contains(&CommitFlag::RejectedLines) {
            Arc::make_mut(commit).flags.push(CommitFlag::RejectedLines);
        }
        if *decision == Decision::Accepted {
            *decision = Decision::Pending;
        }
    }

    /// Takes over the decisions and comments of the entries that `earlier` had too, and its flags of rejected lines.
    pub fn inherit(&mut self, earlier: &Self) {
        let known: BTreeMap<Hash, &HistoryEntry> =
            earlier.entries.iter().map(|entry| (entry.change.revision(), entry)).collect();
        // A new message takes no line out of a commit, so what is about its lines goes by its diff.
        let is_marked = |commit: &&Arc<Commit>| {
            commit.flags.contains(&CommitFlag::RejectedLines)
                || commit.changes.iter().flat_map(|change| &change.notes).any(is_comment)
        };
        let marked: BTreeMap<Hash, &Arc<Commit>> =
            earlier.commits().filter(is_marked).map(|commit| (commit.diff_revision(), commit)).collect();
        let commented: Vec<&HistoryEntry> = earlier.entries.iter().filter(|entry| entry.comment.is_some()).collect();
        for entry in &mut self.entries {
            if let Some(earlier) = known.get(&entry.change.revision()) {
                entry.decision = earlier.decision;
                entry.comment.clone_from(&earlier.comment);
            } else if let Some(earlier) = commented.iter().find(|earlier| earlier.change.is_about_same(&entry.change)) {
                // A comment that has not been sent yet must outlast the agent's next commit.
                entry.comment.clone_from(&earlier.comment);
            }
            if let HistoryChange::Commit(commit) = &mut entry.change
                && !marked.is_empty()
                && let Some(earlier) = marked.get(&commit.diff_revision())
            {
                Arc::make_mut(commit).inherit_marks(earlier);
            }
        }
    }
}

fn is_comment(note: &Note) -> bool {
    matches!(note.kind, NoteKind::Comment { .. })
}

impl HistoryChange {
    /// A hash of what a person reads. It leaves out the names of new commits, which change with an ancestor's message.
    pub fn revision(&self) -> Hash {
        let parts = match self {
            Self::Ref(RefChange { name, renamed_from, old, kind, before, after, tree, annotation, .. }) => {
                let moved = format!("{name} {old:?} {kind:?} {} {} {tree:?} {annotation:?}", before.count, after.count);
                [moved].into_iter().chain(renamed_from.clone()).collect()
            }
            Self::Commit(commit) => {
                let Commit { author, authored, message, replaces, .. } = &**commit;
                vec![format!("{author} {authored} {message:?} {replaces:?} {}", commit.diff_revision())]
            }
            Self::Switch { from, to } => {
                let detached_at = to.commit.as_ref().filter(|_| to.branch.is_none());
                vec![format!("{from:?} {:?} {detached_at:?}", to.branch)]
            }
            Self::Resolution { operation, progress, resolved } => {
                vec![format!("{operation} {progress:?} {resolved:?}")]
            }
            Self::KnownFiles(files) => files.iter().map(|(path, revision)| format!("{path} {revision}")).collect(),
        };
        Hash::of_parts(parts)
    }

    /// Whether the two are about the same ref, commit or operation, at different times.
    pub fn is_about_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Ref(one), Self::Ref(other)) => one.name == other.name,
            (Self::Commit(one), Self::Commit(other)) => one.subject() == other.subject(),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    pub fn needs_a_person(&self) -> bool {
        match self {
            Self::Ref(change) => change.has_secret || change.renamed_from.is_some() || !change.kind.only_adds(),
            Self::Commit(commit) => commit.is_flagged(),
            Self::Switch { to, .. } => to.branch.is_none(),
            Self::Resolution { progress, .. } => *progress == Progress::Aborted,
            Self::KnownFiles(_) => false,
        }
    }
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    pub fn notes(&self) -> impl Iterator<Item = (&RelPath, &NoteKind)> {
        self.changes.iter().flat_map(|change| change.notes.iter().map(|note| (&change.path, &note.kind)))
    }

    pub fn is_flagged(&self) -> bool {
        !self.flags.is_empty()
            || self.notes().any(|(_, kind)| kind.needs_a_person())
            || self.changes.iter().any(|change| change.is_protected())
    }

    /// A hash of its changes alone.
    pub fn diff_revision(&self) -> Hash {
        Hash::of_parts(self.changes.iter().map(|change| format!("{} {}", change.path, change.revision())))
    }

    /// `earlier` has the same diff.
    fn inherit_marks(&mut self, earlier: &Self) {
        if earlier.flags.contains(&CommitFlag::RejectedLines) && !self.flags.contains(&CommitFlag::RejectedLines) {
            self.flags.push(CommitFlag::RejectedLines);
        }
        for (change, earlier) in self.changes.iter_mut().zip(&earlier.changes) {
            for note in earlier.notes.iter().filter(|note| is_comment(note)) {
                Arc::make_mut(change).add_note(note.clone());
            }
        }
    }
}

impl Obstacle {
    /// Whether the user's repository has moved under the task.
    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Stale { .. } | Self::Switched(_))
    }

    /// Whether git holds edits that are in no commit, or has left the files half-way through an operation.
    pub fn holds_work(&self) -> bool {
        matches!(self, Self::Unfinished(_) | Self::Stash(_) | Self::Unmerged(_))
    }
}

/// A clause that names the state, for the user and the model alike.
impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unfinished(operation) => write!(formatter, "a {operation} is unfinished"),
            Self::Stash(entries) => {
                write!(formatter, "the stash has {} from this task, not popped", count(*entries, "entry", "entries"))
            }
            Self::Unmerged(paths) => {
                write!(formatter, "git has an unresolved conflict in {}", crate::text::list_names(paths.iter(), 5))
            }
            Self::Stale { name, commit: None } if name == "HEAD" => formatter
                .write_str("the project's HEAD, or its merge or rebase, is no longer what this task began with"),
            Self::Stale { name, .. } => {
                write!(formatter, "{} has moved in the project since this task built on it", short_name(name))
            }
            Self::Switched(switch) => {
                let branch = switch.to.branch.as_deref().map_or("a detached HEAD", short_name);
                write!(formatter, "the project has switched to {branch} since this task began its work in git")
            }
            Self::CheckedOutElsewhere { name } => {
                write!(formatter, "{} is checked out in another work tree", short_name(name))
            }
            Self::StandIn { commit, path } => {
                write!(formatter, "commit {} has a stand-in for a secret in {path}", short_id(commit))
            }
            Self::Submodule { commit, path } => write!(
                formatter,
                "commit {} needs a commit in the submodule {path} that the project does not have",
                short_id(commit)
            ),
            Self::HiddenFile(path) => write!(formatter, "it changes {path}, which is hidden from commands"),
            Self::Unreadable(cause) => formatter.write_str(cause),
        }
    }
}

/// An object's name as git usually prints it.
pub fn short_id(id: &str) -> &str {
    id.get(..7).unwrap_or(id)
}
