//! Works out the task's `GitChanges` from what a command has left in the git folder.
//!
//! Each value is compared with what the command found, not with the user's, who may have moved on meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::refs::{LaidOut, read_state};
use crate::draft::{Dropped, DroppedKind, GitChanges, Moved, ObjectKind, is_branch_or_tag};
use crate::repo::git::state::{Operation, RepoState, logged_object, object_names_in};

/// Enough for `HEAD@{N}` and `git switch -`, and few enough to repeat in each event of the journal.
const MAX_LOG_LINES: usize = 100;

/// Refs that git makes for its own work, or that follow a remote.
const UNREMARKABLE_REFS: [&str; 6] =
    ["refs/remotes/", "refs/bisect/", "refs/rewritten/", "refs/original/", "refs/prefetch/", "refs/worktree/"];

/// `shown` with the command's changes to HEAD, the refs, the state files, the stash and the logs.
pub fn refs_and_state(folder: &Path, laid_out: &LaidOut, shown: &GitChanges) -> Result<GitChanges> {
    let before = laid_out.state();
    let users = laid_out.users();
    let after = read_state(folder)?;
    let mut left = shown.clone();

    left.refs.retain(|name, moved| before.refs.get(name) == moved.new.as_ref());
    note_moves(&mut left.refs, &before.refs, &after.refs);
    left.files.retain(|path, moved| before.files.get(path) == moved.new.as_ref());
    note_moves(&mut left.files, &before.files, &after.files);

    let old = shown.head.as_ref().map_or(&before.head, |head| &head.old).clone();
    left.head = (old != after.head || left.changes_operation()).then(|| Moved { old, new: after.head.clone() });
    left.files.retain(|_, moved| moved.old != moved.new);
    if left.head.is_some() {
        // From here on the task has its own operation, so it keeps the files that it has not changed too.
        for (path, content) in after.files.iter().filter(|(path, _)| Operation::of_file(path).is_some()) {
            let same = Some(content.clone());
            left.files.entry(path.clone()).or_insert(Moved { old: same.clone(), new: same });
        }
    }

    let stashed = |state: &RepoState| -> BTreeSet<String> {
        state.stash.iter().filter_map(|line| logged_object(line)).map(str::to_owned).collect()
    };
    let users_stash = stashed(users);
    left.unstashed = users_stash.difference(&stashed(&after)).cloned().collect();
    left.stashed.clone_from(&after.stash);
    left.stashed.retain(|line| logged_object(line).is_some_and(|object| !users_stash.contains(object)));

    left.logs.retain(|name, _| name == "HEAD" || after.refs.contains_key(name));
    let branches = after.refs.keys().filter(|name| name.starts_with("refs/heads/"));
    for name in ["HEAD"].into_iter().chain(branches.map(String::as_str)) {
        let added = laid_out.new_log_lines(folder, name);
        if !added.is_empty() {
            let log = left.logs.entry(name.to_owned()).or_default();
            log.extend(added);
            log.drain(..log.len().saturating_sub(MAX_LOG_LINES));
        }
    }
    if let Some(fetch_head) = left.files.get(Path::new("FETCH_HEAD")).and_then(|moved| moved.new.as_ref()) {
        left.fetched.extend(object_names_in(fetch_head.bytes()).map(str::to_owned));
    }
    Ok(left)
}

/// Adds each difference between `before` and `after` to `moves`. A value that has moved already keeps its first `old`.
fn note_moves<K: Ord + Clone, V: PartialEq + Clone>(
    moves: &mut BTreeMap<K, Moved<Option<V>>>,
    before: &BTreeMap<K, V>,
    after: &BTreeMap<K, V>,
) {
    for key in
        before.keys().chain(after.keys()).filter(|key| before.get(key) != after.get(key)).collect::<BTreeSet<_>>()
    {
        let old = moves.remove(key).map_or_else(|| before.get(key).cloned(), |moved| moved.old);
        let new = after.get(key).cloned();
        if old != new {
            moves.insert(key.clone(), Moved { old, new });
        }
    }
}

/// Names what the command did that stays in the task, where a person could expect it to reach their repository.
pub fn never_proposed(shown: &GitChanges, left: &GitChanges) -> Vec<Dropped> {
    let mut dropped = Vec::new();
    for (name, moved) in &left.refs {
        let is_remarkable = !is_branch_or_tag(name) && !UNREMARKABLE_REFS.iter().any(|start| name.starts_with(start));
        if is_remarkable && shown.refs.get(name) != Some(moved) {
            let reason = "of git's refs, only branches and tags reach the project";
            dropped.push(Dropped::new(format!(".git/{name}"), DroppedKind::Other, reason));
        }
    }
    if !left.unstashed.is_subset(&shown.unstashed) {
        let reason = "the project's own stash keeps its entries. Drop them there once the draft is applied";
        dropped.push(Dropped::new(".git/refs/stash", DroppedKind::Other, reason));
    }
    dropped
}

/// Notes that the commits which are new in `left` have not passed the user's hooks.
pub fn mark_unhooked(shown: &GitChanges, left: &mut GitChanges) {
    let commits = left.objects.iter().filter(|(_, object)| object.kind == ObjectKind::Commit);
    let new: Vec<String> = commits.map(|(id, _)| id.clone()).filter(|id| !shown.objects.contains_key(id)).collect();
    left.unhooked.extend(new);
}
