//! Decides whether a task's git history may be passed on.
//!
//! A redacted object would have another name, and so would all that follows it. So a history goes whole or not at all.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::ByteSlice;
use serde_json::json;

use super::scrub::Scrubber;
use crate::draft::{Draft, DraftDelta, GitChanges, History, HistoryChange, Object, ObjectKind, Obstacle};
use crate::repo::{Blob, RelPath};

/// Trees can hold one another many times over, so their paths are bounded here.
const MAX_PATHS: usize = 1_000_000;

/// A task's history as it may be passed on. The error is a clause that says why it may not.
pub(super) fn passed_on(scrubber: &Scrubber, git: &Arc<GitChanges>, history: &History) -> Result<DraftDelta, String> {
    if let Some(reason) = why_withheld(scrubber, git, history) {
        return Err(reason);
    }
    let history = Some(with_comments_redacted(scrubber, history));
    Ok(DraftDelta { git: Some(git.clone()), history, ..DraftDelta::default() })
}

/// A whole draft that is only shown. In place of a history that is left out, it has an obstacle that says why.
pub(super) fn shown_draft(scrubber: &Scrubber, draft: &Draft) -> Draft {
    let mut shown = scrubber.draft(draft);
    shown.apply_delta(&passed_on(scrubber, draft.git_changes(), draft.history()).unwrap_or_else(|reason| {
        let obstacles = vec![Obstacle::Unreadable(format!("the history is not shown here, since {reason}"))];
        DraftDelta { history: Some(Arc::new(History { obstacles, ..History::default() })), ..DraftDelta::default() }
    }));
    shown
}

/// Why the history must be left out, as a clause. `None` if it may be passed on.
fn why_withheld(scrubber: &Scrubber, git: &GitChanges, history: &History) -> Option<String> {
    if git.is_empty() && history.is_empty() {
        return None;
    }
    if !git.blobs().chain(history.blobs()).all(Blob::is_loaded) {
        return Some("its content could not be searched for secrets".to_owned());
    }
    let Some(mut paths) = paths_of_new_files(git) else {
        return Some("it holds content that Galley cannot trace to a file".to_owned());
    };
    paths.extend(git.index.iter().filter(|(_, moved)| !moved.new.is_empty()).map(|(path, _)| path.clone()));
    let changes = history.commits().flat_map(|commit| &commit.changes);
    paths.extend(changes.flat_map(|change| [change.path.clone(), change.base_path().clone()]));
    let private = scrubber.private_among(&paths).first().map(RelPath::to_string);
    if let Some(path) = private.or_else(|| private_file_in_patches(scrubber, git)) {
        return Some(format!("it holds {path}, which is ignored or hidden"));
    }
    let mut seen = HashSet::new();
    let mut blobs = git.blobs().chain(history.blobs()).filter(|blob| seen.insert(blob.hash()));
    if blobs.any(|blob| scrubber.finds_secret(blob.bytes())) {
        return Some("a file or a message in it holds a secret".to_owned());
    }
    scrubber
        .finds_secret(messages(git, history).as_bytes())
        .then(|| "a message or a name in it holds a secret".to_owned())
}

/// `history` with the user's comments redacted. They are in no object, so no name changes.
fn with_comments_redacted(scrubber: &Scrubber, history: &History) -> Arc<History> {
    let mut history = history.clone();
    for entry in &mut history.entries {
        entry.comment = entry.comment.as_deref().map(|comment| scrubber.text(comment));
        if let HistoryChange::Commit(commit) = &mut entry.change {
            for change in Arc::make_mut(commit).changes.iter_mut().filter(|change| !change.notes.is_empty()) {
                let notes = &mut Arc::make_mut(change).notes;
                *notes = scrubber.fields(notes.clone()).unwrap_or_default();
            }
        }
    }
    Arc::new(history)
}

/// Every path at which a tree or the index has one of the task's own blobs. `None` if a blob has no path.
fn paths_of_new_files(git: &GitChanges) -> Option<BTreeSet<RelPath>> {
    let of_kind = |kind| git.objects.iter().filter(move |(_, object)| object.kind == kind);
    let mut subtrees = HashSet::new();
    for (name, tree) in of_kind(ObjectKind::Tree) {
        subtrees.extend(tree_entries(name, tree)?.into_iter().map(|(_, object)| object));
    }
    // A merge's state may name a tree that no commit has.
    let mut tops: BTreeSet<String> =
        of_kind(ObjectKind::Tree).map(|(name, _)| name).filter(|name| !subtrees.contains(*name)).cloned().collect();
    for (_, commit) in of_kind(ObjectKind::Commit) {
        tops.insert(commit.content.bytes().lines().next()?.strip_prefix(b"tree ")?.to_str().ok()?.to_owned());
    }

    let mut pending: Vec<(PathBuf, String)> = tops.into_iter().map(|top| (PathBuf::new(), top)).collect();
    for (path, moved) in &git.index {
        pending.extend(moved.old.iter().chain(&moved.new).map(|entry| (path.to_path_buf(), entry.object.clone())));
    }
    let mut paths = BTreeSet::new();
    let mut placed = HashSet::new();
    let mut visited = HashSet::new();
    while let Some((path, name)) = pending.pop() {
        let Some(object) = git.objects.get(&name) else { continue };
        if !visited.insert((path.clone(), name.clone())) {
            continue;
        }
        if visited.len() > MAX_PATHS {
            return None;
        }
        if object.kind == ObjectKind::Tree {
            pending.extend(tree_entries(&name, object)?.into_iter().map(|(file, name)| (path.join(file), name)));
        } else {
            paths.insert(RelPath::new(path).ok()?);
            placed.insert(name);
        }
    }
    of_kind(ObjectKind::Blob).all(|(name, _)| placed.contains(name)).then_some(paths)
}

/// Each entry's file name and object. An entry is a mode, a space, the name, a NUL and the object's name in binary.
fn tree_entries<'a>(name: &str, tree: &'a Object) -> Option<Vec<(&'a OsStr, String)>> {
    let mut entries = Vec::new();
    let mut rest = tree.content.bytes();
    while !rest.is_empty() {
        let (mode_and_name, after) = rest.split_once_str(b"\0")?;
        let (object, after) = after.split_at_checked(name.len() / 2)?;
        entries.push((OsStr::from_bytes(mode_and_name.split_once_str(b" ")?.1), hex::encode(object)));
        rest = after;
    }
    Some(entries)
}

/// A stopped rebase or `git am` keeps its patches among git's state files.
fn private_file_in_patches(scrubber: &Scrubber, git: &GitChanges) -> Option<String> {
    let files = git.files.values().flat_map(|file| file.old.iter().chain(&file.new));
    let mut patches = files.filter(|file| file.bytes().contains_str("diff --git "));
    patches.find_map(|patch| scrubber.private_file_in(&json!({"patch": patch.bytes().to_str_lossy()})))
}

/// The messages and names that a history has outside its objects, one a line.
fn messages(git: &GitChanges, history: &History) -> String {
    let logged = git.stashed.iter().chain(git.logs.values().flatten());
    let mut texts: Vec<&str> = logged.map(|line| line.split_once('\t').map_or("", |(_, message)| message)).collect();
    texts.extend(git.refs.keys().chain(git.logs.keys()).map(String::as_str));
    texts.extend(git.head.iter().flat_map(|head| [&head.old, &head.new]).filter_map(|head| head.branch.as_deref()));
    for commit in history.commits() {
        texts.push(&commit.message);
        texts.extend(commit.replaces.iter().map(|replaced| replaced.message.as_str()));
    }
    for change in history.refs() {
        texts.extend(change.before.listed.iter().chain(&change.after.listed).map(|line| line.subject.as_str()));
        texts.extend(change.annotation.as_deref());
    }
    texts.join("\n")
}
