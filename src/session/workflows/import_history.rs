//! Takes a task's commits, branches and tags from a journal that was made elsewhere, and trusts none of it.
//!
//! Nothing else of that task's git folder comes across: a rebase's list of steps, for one, can hold commands.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, bail, ensure};

use crate::draft::{Draft, GitChanges, Object, ObjectKind, Obstacle, is_branch_or_tag, short_id};
use crate::history::TaskObjects;
use crate::repo::git::Git;
use crate::repo::git::state::{Head, Operation, RepoState, is_object_name};
use crate::workspace::Workspace;

/// The history is described anew, so it starts pending. What cannot come across is named in `problems`.
pub fn take_in(workspace: &Workspace, theirs: &Draft, problems: &mut Vec<String>) {
    let changes = theirs.git_changes();
    if !changes.stashed.is_empty() {
        problems.push("That task had edits in its stash. They are left out.".to_owned());
    }
    if changes.head.is_none() && !changes.refs.keys().any(|name| is_branch_or_tag(name)) {
        return;
    }
    let taken = workspace.project.git.as_ref().context("this folder is no git repository").and_then(|git| {
        let verified = verify(git, changes)?;
        workspace.draft.change_history(|_| Ok(verified))
    });
    if let Err(cause) = taken {
        problems.push(format!("The journal's commits are left out, and only its files are proposed: {cause:#}."));
    }
}

/// The part of `theirs` that may come across, if all of it is sound and fits the user's repository.
fn verify(git: &Git, theirs: &GitChanges) -> Result<GitChanges> {
    let left_open = theirs.files.iter().filter(|(_, moved)| moved.new.is_some());
    if let Some(operation) = left_open.filter_map(|(path, _)| Operation::of_file(path)).next() {
        bail!("{}", Obstacle::Unfinished(operation));
    }
    let users = RepoState::read(git)?;
    let mut changes = GitChanges {
        head: theirs.head.clone().filter(|head| head.new != users.head),
        refs: theirs.refs.clone(),
        unhooked: theirs.unhooked.clone(),
        objects: theirs.objects.clone(),
        large_files: theirs.large_files.clone(),
        ..GitChanges::default()
    };
    changes.refs.retain(|name, moved| is_branch_or_tag(name) && moved.new.as_ref() != users.refs.get(name));

    let heads = || changes.head.iter().flat_map(|head| [&head.old, &head.new]);
    let is_valid_ref = |name: &String| !name.contains('\0') && git2::Reference::is_valid_name(name);
    let is_valid_head =
        |head: &Head| head.branch.iter().all(|name| name.starts_with("refs/heads/") && is_valid_ref(name));
    ensure!(
        changes.refs.keys().all(is_valid_ref) && heads().all(is_valid_head),
        "it names a ref that git does not allow"
    );
    let of_refs = changes.refs.values().flat_map(|moved| moved.old.iter().chain(&moved.new));
    let named: BTreeSet<&str> = of_refs.chain(heads().flat_map(|head| &head.commit)).map(String::as_str).collect();
    ensure!(named.iter().all(|name| is_object_name(name)), "it has a commit id that is none");
    verify_objects(git, &changes.objects)?;

    let objects = TaskObjects::new(git, &changes)?;
    let present = objects.sizes(named.iter().copied())?;
    if let Some(missing) = named.iter().find(|name| !present.contains_key(**name)) {
        bail!("this repository lacks commit {}, which they build on; fetch it first", short_id(missing));
    }
    let tips: String = named.iter().flat_map(|name| [name, "\n"]).collect();
    let walk = objects.read(&["rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"]).with_input(tips);
    ensure!(walk.output().is_ok(), "this repository lacks commits or files that they build on; fetch those first");
    Ok(changes)
}

/// Git takes a stored object's name on trust, so a false one could show the review one thing and land another.
fn verify_objects(git: &Git, objects: &BTreeMap<String, Object>) -> Result<()> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    for kind in [ObjectKind::Blob, ObjectKind::Tree, ObjectKind::Commit, ObjectKind::Tag] {
        let mut names = Vec::new();
        let mut files = Vec::new();
        for (name, object) in objects.iter().filter(|(_, object)| object.kind == kind) {
            let file = folder.path().join(names.len().to_string());
            fs::write(&file, object.content.bytes()).context("cannot write a temporary file; free some space")?;
            files.extend([file.as_os_str().as_encoded_bytes(), b"\n"].concat());
            names.push(name.as_str());
        }
        if names.is_empty() {
            continue;
        }
        // This also refuses an object that `git fsck` would, such as a tree with `.git` in it.
        let hashed = git.read(&["hash-object", "-t", kind.name(), "--no-filters", "--stdin-paths"]).with_input(files);
        let is_sound = hashed.text().is_ok_and(|hashes| hashes.lines().eq(names));
        ensure!(is_sound, "one of its git objects is damaged, redacted, or for another kind of repository");
    }
    Ok(())
}
