//! What a task has done with git, as plain data.
//!
//! The task's git folder is the user's repository with these changes laid over it, as its files are the user's tree with
//! the draft's files over it. So the folder is only a cache, and whatever the task has not changed follows the user.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::repo::git::state::{Head, IndexEntry, Operation, RepoState, logged_object};
use crate::repo::{Blob, RelPath};

/// A value as the task found it in the user's repository, and as the task has left it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moved<T> {
    pub old: T,
    pub new: T,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ObjectKind {
    Blob,
    Tree,
    Commit,
    Tag,
}

impl ObjectKind {
    const ALL: [Self; 4] = [Self::Blob, Self::Tree, Self::Commit, Self::Tag];

    /// As git spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Blob => "blob",
            Self::Tree => "tree",
            Self::Commit => "commit",
            Self::Tag => "tag",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// A git object. The content is not compressed, so that it can be searched for secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub kind: ObjectKind,
    pub content: Blob,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitChanges {
    /// Set once the task has moved HEAD, or has changed an operation's state. HEAD then no longer follows the user's.
    pub head: Option<Moved<Head>>,
    /// By full name. `None` is no such ref.
    pub refs: BTreeMap<String, Moved<Option<String>>>,
    /// Laid over the commit in `head` if there is one, and else over the user's index. No entries is no such path.
    pub index: BTreeMap<RelPath, Moved<Vec<IndexEntry>>>,
    /// The paths of `git add --intent-to-add`.
    pub intended: BTreeSet<RelPath>,
    /// Git's state files, by their paths in the git folder. With `head` set, those of an operation are here even if
    /// they have not changed.
    pub files: BTreeMap<RelPath, Moved<Option<Blob>>>,
    /// The lines that the task has added to the stash's log, oldest first.
    pub stashed: Vec<String>,
    /// The user's stash entries that the task has popped or dropped. The user keeps them.
    pub unstashed: BTreeSet<String>,
    /// The latest lines that the task has added to the logs of HEAD and of branches.
    pub logs: BTreeMap<String, Vec<String>>,
    /// The objects that `git fetch` has reported.
    pub fetched: BTreeSet<String>,
    /// The commits that a command made while it had git's hooks turned off.
    pub unhooked: BTreeSet<String>,
    /// The objects that all of the above need and that the user's refs do not reach, by name.
    pub objects: BTreeMap<String, Object>,
    /// The contents that Git LFS has stored for the task, each under its own hash.
    pub large_files: Vec<Blob>,
}

impl GitChanges {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let files = self.files.values().flat_map(|file| file.old.iter().chain(&file.new));
        files.chain(self.objects.values().map(|object| &object.content)).chain(&self.large_files)
    }

    /// Whether the task has begun, advanced or ended a merge, a rebase or the like.
    pub fn changes_operation(&self) -> bool {
        self.files.iter().any(|(path, moved)| Operation::of_file(path).is_some() && moved.old != moved.new)
    }

    /// Whether HEAD is on a branch that the task has created.
    pub fn is_on_new_branch(&self) -> bool {
        let branch = self.head.as_ref().and_then(|head| head.new.branch.as_ref());
        branch.and_then(|branch| self.refs.get(branch)).is_some_and(|moved| moved.old.is_none())
    }

    /// Whether both have HEAD, the refs, the stash and any operation in the same place. Staging and logs may differ.
    pub fn has_same_history(&self, other: &Self) -> bool {
        let place = |changes: &Self| {
            let refs: Vec<_> = changes.refs.iter().map(|(name, moved)| (name.clone(), moved.new.clone())).collect();
            let files = changes.files.iter().filter(|(path, _)| Operation::of_file(path).is_some());
            let files: Vec<_> = files.map(|(path, moved)| (path.clone(), moved.new.clone())).collect();
            (changes.head.as_ref().map(|head| head.new.clone()), refs, files, changes.stashed.clone())
        };
        place(self) == place(other)
    }

    /// These changes, with the work of `other` beside them: its stash, its other refs, and a new branch at its HEAD.
    /// Also returns that branch's short name, if `other` has a commit there that is not here.
    pub fn with_side_branch(&self, other: &Self) -> (Self, Option<String>) {
        let mut both = self.clone();
        both.objects.extend(other.objects.clone());
        both.large_files.extend(other.large_files.iter().filter(|file| !self.large_files.contains(file)).cloned());
        both.stashed.extend(other.stashed.iter().filter(|line| !self.stashed.contains(line)).cloned());
        let head = other.head.as_ref().map(|head| &head.new);
        let mut branch = None;
        let mut keep = |commit: &String| {
            if other.objects.contains_key(commit) && !self.objects.contains_key(commit) {
                let name = branch.insert(format!("shell-{}", super::short_id(commit)));
                both.refs.insert(format!("refs/heads/{name}"), Moved { old: None, new: Some(commit.clone()) });
            }
        };
        let is_taken = |name: &String| {
            let is_checked_out = |head: Option<&Head>| head.is_some_and(|head| head.branch.as_ref() == Some(name));
            self.refs.contains_key(name)
                || is_checked_out(head)
                || is_checked_out(self.head.as_ref().map(|head| &head.new))
        };
        let (taken, free): (Vec<_>, Vec<_>) = other.refs.iter().partition(|(name, _)| is_taken(name));
        let branches = taken.into_iter().filter(|(name, _)| name.starts_with("refs/heads/"));
        for commit in
            branches.filter_map(|(_, moved)| moved.new.as_ref()).chain(head.and_then(|head| head.commit.as_ref()))
        {
            keep(commit);
        }
        both.refs.extend(free.into_iter().map(|(name, moved)| (name.clone(), moved.clone())));
        (both, branch)
    }

    /// The task's repository, given the user's as it is now.
    pub fn over(&self, users: &RepoState) -> RepoState {
        let mut state = users.clone();
        for (name, moved) in &self.refs {
            // Nothing proposes the other refs, so there the user's later move wins.
            if is_branch_or_tag(name) || users.refs.get(name) == moved.old.as_ref() {
                set(&mut state.refs, name, &moved.new);
            }
        }
        if self.head.is_some() {
            // An operation that the user has begun since belongs to their index, not to the task's.
            state.files.retain(|path, _| Operation::of_file(path).is_none());
        }
        for (path, moved) in &self.files {
            if self.head.is_some() || users.files.get(path) == moved.old.as_ref() {
                set(&mut state.files, path, &moved.new);
            }
        }
        if let Some(Moved { new: head, .. }) = &self.head {
            if let Some(branch) = &head.branch {
                set(&mut state.refs, branch, &head.commit);
            }
            state.head = head.clone();
        } else if let Some(branch) = &state.head.branch {
            state.head.commit = state.refs.get(branch).cloned();
        }
        state.stash.retain(|line| logged_object(line).is_none_or(|object| !self.unstashed.contains(object)));
        state.stash.extend(self.stashed.iter().cloned());
        state
    }
}

/// Only these refs are proposed. Remote-tracking refs, notes and the like stay in the task.
pub fn is_branch_or_tag(name: &str) -> bool {
    name.starts_with("refs/heads/") || name.starts_with("refs/tags/")
}

fn set<K: Ord + Clone, V: Clone>(map: &mut BTreeMap<K, V>, key: &K, value: &Option<V>) {
    match value {
        Some(value) => map.insert(key.clone(), value.clone()),
        None => map.remove(key),
    };
}
