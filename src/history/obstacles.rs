//! The states in which a task's history cannot land.

use std::collections::BTreeSet;

use super::graph::NewCommits;
use crate::draft::{BranchSwitch, GitChanges, Obstacle, is_branch_or_tag};
use crate::repo::RelPath;
use crate::repo::git::Git;
use crate::repo::git::state::{Operation, RepoState};

/// What the task has begun and not ended.
pub fn unfinished_work(changes: &GitChanges, task: &RepoState) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    let has_left_branch = changes.head.as_ref().is_some_and(|head| head.old.branch != head.new.branch);
    let has_moved = changes.head.is_some();
    match task.operation() {
        // Each step of the user's own bisection moves HEAD, and writes files that never land.
        Some(operation)
            if changes.changes_operation() || has_left_branch || (has_moved && operation == Operation::Bisect) =>
        {
            obstacles.push(Obstacle::Unfinished(operation));
        }
        Some(_) => {}
        None => {
            let unmerged = changes.index.iter().filter(|(_, moved)| moved.new.iter().any(|entry| entry.stage > 0));
            let paths: Vec<_> = unmerged.map(|(path, _)| path.clone()).collect();
            if !paths.is_empty() {
                obstacles.push(Obstacle::Unmerged(paths));
            }
        }
    }
    if !changes.stashed.is_empty() {
        obstacles.push(Obstacle::Stash(changes.stashed.len()));
    }
    obstacles
}

/// What the user has moved since the task changed it.
pub fn stale_refs(changes: &GitChanges, users: &RepoState) -> Vec<Obstacle> {
    let mut stale = Vec::new();
    for (name, moved) in changes.refs.iter().filter(|(name, _)| is_branch_or_tag(name)) {
        if users.refs.get(name) != moved.old.as_ref() {
            stale.push((name.clone(), users.refs.get(name).cloned()));
        }
    }
    let switch = branch_switch(changes, users);
    if let Some((branch, _)) = switch.as_ref().and_then(|switch| switch.put_back.as_ref()) {
        stale.retain(|(name, _)| name != branch);
    }
    let is_head_stale = match &changes.head {
        Some(head) => {
            let is_of_operation = |path: &&RelPath| Operation::of_file(path).is_some();
            let mut paths = changes.files.keys().chain(users.files.keys()).filter(is_of_operation);
            let has_other_operation =
                paths.any(|path| users.files.get(path) != changes.files.get(path).and_then(|moved| moved.old.as_ref()));
            users.head != head.old || has_other_operation
        }
        // The user has gone to a branch that the task moved, so the draft lacks the files of its commits.
        None => users.head.branch.as_ref().is_some_and(|branch| changes.refs.contains_key(branch)),
    };
    if is_head_stale && switch.is_none() && !stale.iter().any(|(name, _)| Some(name) == users.head.branch.as_ref()) {
        let stayed = changes
            .head
            .as_ref()
            .is_some_and(|head| head.old.branch == users.head.branch && head.old.commit != users.head.commit);
        let name = users.head.branch.clone().filter(|_| stayed).unwrap_or_else(|| "HEAD".to_owned());
        // No rebase helps if only the user's operation has changed.
        let has_moved = changes.head.as_ref().is_none_or(|head| head.old != users.head);
        stale.push((name, users.head.commit.clone().filter(|_| has_moved)));
    }
    let stale = stale.into_iter().map(|(name, commit)| Obstacle::Stale { name, commit });
    switch.map(|switch| Obstacle::Switched(Box::new(switch))).into_iter().chain(stale).collect()
}

/// `None` unless the user has left the branch on which the task found them.
fn branch_switch(changes: &GitChanges, users: &RepoState) -> Option<BranchSwitch> {
    if users.operation().is_some() || users.head.commit.is_none() {
        return None;
    }
    let Some(head) = &changes.head else {
        let moved = changes.refs.get(users.head.branch.as_ref()?).filter(|moved| moved.old == users.head.commit)?;
        let not_checked_out = Some(moved.new.clone()?);
        return Some(BranchSwitch {
            to: users.head.clone(),
            base: None,
            keeps_branch: true,
            put_back: None,
            not_checked_out,
        });
    };
    if head.old.branch == users.head.branch {
        return None;
    }
    let tip = head.new.commit.as_deref()?;
    let new = NewCommits::of(changes);
    let base = new.leading_to(tip, &mut BTreeSet::new()).first().map_or(Some(tip), |oldest| oldest.first_parent());
    let keeps_branch = head.new.branch == users.head.branch || changes.is_on_new_branch();
    let moved = head.new.branch.as_ref().filter(|branch| !keeps_branch && changes.refs.contains_key(*branch));
    Some(BranchSwitch {
        to: users.head.clone(),
        base: base.map(str::to_owned),
        keeps_branch,
        put_back: moved.map(|branch| (branch.clone(), users.refs.get(branch).cloned())),
        not_checked_out: None,
    })
}

/// The branches that the task has moved or gone to, and that another work tree of the user's is on.
pub fn checked_out_elsewhere(changes: &GitChanges, users: &RepoState) -> Vec<Obstacle> {
    let mut taken = users.checked_out_elsewhere.clone();
    let switched_to =
        changes.head.as_ref().and_then(|head| head.new.branch.as_ref().filter(|_| head.new.branch != head.old.branch));
    taken.retain(|name| changes.refs.contains_key(name) || Some(name) == switched_to);
    taken.into_iter().map(|name| Obstacle::CheckedOutElsewhere { name }).collect()
}

/// Whether the user's submodule at `path` has `commit`. What a command commits there lasts only for that command.
pub fn submodule_has(git: &Git, path: &RelPath, commit: &str) -> bool {
    let submodule = Git::new(&git.root().join(path));
    submodule.folder().exists() && submodule.read(&["cat-file", "-e", commit]).output().is_ok()
}
