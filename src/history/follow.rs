//! Brings a task's git changes up to date with the user's repository, as far as that loses nothing on either side.

use anyhow::Result;

use super::TaskObjects;
use super::graph::is_ancestor;
use crate::draft::{GitChanges, Moved, is_branch_or_tag};
use crate::repo::git::state::{Operation, RepoState, logged_object};

/// Forgets each change that the user has made too. A ref that the user has moved is measured from there if the task has
/// taken in that move. What still differs from the user's `old` afterwards is stale.
pub fn follow(objects: &TaskObjects<'_>, changes: &GitChanges, users: &RepoState) -> Result<GitChanges> {
    let mut followed = changes.clone();
    for (name, Moved { old, new }) in &changes.refs {
        let now = users.refs.get(name).cloned();
        if now == *old {
            continue;
        }
        if now == *new || !is_branch_or_tag(name) {
            followed.refs.remove(name);
        } else if name.starts_with("refs/heads/") && has_taken_in(objects, changes, name, [old, &now, new])? {
            followed.refs.insert(name.clone(), Moved { old: now, new: new.clone() });
        }
    }
    if let Some(Moved { old, new }) = &changes.head
        && users.head != *old
    {
        // Otherwise landing would take the user back to a branch that they have left.
        let is_branch_current = [&old.branch, &new.branch].contains(&&users.head.branch) || changes.is_on_new_branch();
        let commits = [&old.commit, &users.head.commit, &new.commit];
        let began_operation = |(path, moved): (&crate::repo::RelPath, &Moved<_>)| {
            Operation::of_file(path).is_some() && Option::is_some(&moved.new)
        };
        if users.head == *new && !changes.files.iter().any(began_operation) {
            followed.head = None;
            followed.index.clear();
            followed.intended.clear();
            followed.files.clear();
        } else if is_branch_current && has_taken_in(objects, changes, "HEAD", commits)? {
            followed.head = Some(Moved { old: users.head.clone(), new: new.clone() });
        }
    }
    Ok(followed)
}

/// Whether the task's `new` builds on the user's move from `old` to `now`.
fn has_taken_in(
    objects: &TaskObjects<'_>,
    changes: &GitChanges,
    name: &str,
    [old, now, new]: [&Option<String>; 3],
) -> Result<bool> {
    let (Some(now), Some(new)) = (now, new) else { return Ok(false) };
    if !is_ancestor(objects, now, new)? {
        // The task may have gone there, and then have rewritten it.
        let mut moves = changes.logs.get(name).into_iter().flatten().filter_map(|line| logged_object(line));
        let is_newer = old.as_ref().map_or(Ok(true), |old| is_ancestor(objects, old, now))?;
        return Ok(is_newer && moves.any(|commit| commit == now));
    }
    let Some(old) = old else { return Ok(true) };
    // If the user has dropped a commit, the task must not bring it back.
    Ok(is_ancestor(objects, old, now)? || !is_ancestor(objects, old, new)?)
}
