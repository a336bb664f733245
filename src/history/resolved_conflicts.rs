//! Settles the draft's conflicts that the agent has resolved in git, as in a rebase onto the user's new commit.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use bstr::ByteSlice;

use super::TaskObjects;
use super::graph::is_ancestor;
use crate::draft::{Change, Draft, Lines, Obstacle, blocks_between};
use crate::repo::Blob;
use crate::repo::git::{Git, versions_in_git};

/// For a command that took the draft from `earlier` to `draft`. A conflict is settled if the command took a stale history
/// onto the user's HEAD and rewrote the conflict's lines, and the user's side is in that commit.
///
/// Git has then shown the agent both sides. It never sees a save that is not committed, so such a conflict stays.
pub fn settle_resolved_conflicts(git: &Git, draft: &mut Draft, earlier: &Draft) -> Result<()> {
    if !earlier.history().obstacles.iter().any(Obstacle::is_stale) {
        return Ok(());
    }
    let mut conflicted = draft.delta_from(earlier).files;
    conflicted.retain(|change| change.is_conflicted());
    if conflicted.is_empty() || !builds_on_users_head(git, draft)? {
        return Ok(());
    }
    let paths: Vec<_> = conflicted.iter().map(|change| change.base_path()).collect();
    for (change, in_git) in conflicted.iter().zip(versions_in_git(git, &paths)?) {
        // Git may convert line endings on checkout.
        let lines = |bytes: &[u8]| Lines::new(Blob::new(bytes.replace("\r\n", "\n")));
        let saved = change.base.as_ref().map_or(&[][..], |version| version.bytes());
        let uncommitted = blocks_between(&lines(&in_git.head), &lines(saved));
        let rewritten = change.new_places(earlier.get(&change.path).map(Arc::as_ref));
        let mut settled = Change::clone(change);
        settled.settle_conflicts(|_, place| {
            rewritten.iter().any(|lines| touches(lines, place))
                && !uncommitted.iter().any(|block| touches(&block.new, place))
        });
        draft.insert(settled);
    }
    Ok(())
}

fn builds_on_users_head(git: &Git, draft: &Draft) -> Result<bool> {
    let users = git.state()?;
    let task = draft.git_changes().over(&users);
    let (Some(users_commit), Some(tasks_commit)) = (&users.head.commit, &task.head.commit) else { return Ok(false) };
    is_ancestor(&TaskObjects::new(git, draft.git_changes())?, users_commit, tasks_commit)
}

fn touches(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start <= other.end && other.start <= one.end
}
