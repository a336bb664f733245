//! A task's change of history as a person reviews it: its entries, and a decision on each.
//!
//! It is worked out from the task's `GitChanges` and the user's repository, and again whenever either changes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Change, Decision, NoteKind, Status, Tally};
use crate::repo::git::state::{Head, Operation, short_name};
use crate::repo::{Blob, Hash, RelPath};
use crate::text::count;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// In the order to read them: each ref, followed by those of its new commits that no earlier ref has, oldest first.
    pub entries: Vec<HistoryEntry>,
    /// While there is one, the history cannot land, and no mode applies the files.
    pub obstacles: Vec<Obstacle>,
    /// The drafted files whose whole change the commits show, each with its revision.
    pub committed_files: BTreeMap<RelPath, Hash>,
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
    pub old: Option<String>,
    pub new: Option<String>,
    pub kind: RefChangeKind,
    /// The commits that the ref loses, and those that it gains, newest first.
    pub before: CommitList,
    pub after: CommitList,
    /// The tree that `new` leads to.
    pub tree: Option<String>,
    /// An annotated tag's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotation: Option<String>,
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
    /// Another work tree of the user's is on this branch.
    CheckedOutElsewhere { name: String },
    /// A commit holds a stand-in in place of a secret.
    StandIn { commit: String, path: RelPath },
    /// HEAD's move changes a file that commands cannot see, and that the draft therefore lacks.
    HiddenFile(RelPath),
    /// The history could not be worked out, or is past a limit. The text is a clause that says why.
    Unreadable(String),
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

    /// Whether no mode may land it. A mode then applies no file either.
    pub fn needs_a_person(&self) -> bool {
        !self.obstacles.is_empty() || self.entries.iter().any(|entry| entry.change.needs_a_person())
    }

    /// A hash of all entries as they are drawn. A request includes it, to say which history the user saw.
    pub fn revision(&self) -> Hash {
        Hash::of_parts(self.entries.iter().map(|entry| entry.change.revision()))
    }

    /// Takes over the decisions and comments of the entries that `earlier` had too, and its flags of rejected lines.
    pub fn inherit(&mut self, earlier: &Self) {
        let known: BTreeMap<Hash, &HistoryEntry> =
            earlier.entries.iter().map(|entry| (entry.change.revision(), entry)).collect();
        for entry in &mut self.entries {
            let Some(earlier) = known.get(&entry.change.revision()) else { continue };
            entry.decision = earlier.decision;
            entry.comment.clone_from(&earlier.comment);
            if let (HistoryChange::Commit(commit), HistoryChange::Commit(earlier)) =
                (&mut entry.change, &earlier.change)
                && earlier.flags.contains(&CommitFlag::RejectedLines)
            {
                Arc::make_mut(commit).flags.push(CommitFlag::RejectedLines);
            }
        }
    }
}

impl HistoryChange {
    /// A hash of what a person reads. It leaves out the names of new commits, which change with an ancestor's message.
    pub fn revision(&self) -> Hash {
        let parts = match self {
            Self::Ref(RefChange { name, old, kind, before, after, tree, annotation, .. }) => {
                vec![format!("{name} {old:?} {kind:?} {} {} {tree:?} {annotation:?}", before.count, after.count)]
            }
            Self::Commit(commit) => {
                let Commit { author, authored, message, replaces, .. } = &**commit;
                let files = commit.changes.iter().map(|change| format!("{} {}", change.path, change.revision()));
                [format!("{author} {authored} {message:?} {replaces:?}")].into_iter().chain(files).collect()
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

    pub fn needs_a_person(&self) -> bool {
        match self {
            Self::Ref(change) => !matches!(change.kind, RefChangeKind::Created | RefChangeKind::Advanced),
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
            Self::Stale { name, .. } => {
                write!(formatter, "{} has moved in the project since this task changed it", short_name(name))
            }
            Self::CheckedOutElsewhere { name } => {
                write!(formatter, "{} is checked out in another work tree", short_name(name))
            }
            Self::StandIn { commit, path } => {
                write!(formatter, "commit {} has a stand-in for a secret in {path}", short_id(commit))
            }
            Self::HiddenFile(path) => write!(formatter, "it changes {path}, which is hidden from commands"),
            Self::Unreadable(cause) => formatter.write_str(cause),
        }
    }
}

/// An object's name as git usually prints it.
pub fn short_id(id: &str) -> &str {
    id.get(..7).unwrap_or(id)
}
