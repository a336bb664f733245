//! Copies a task's objects into the user's repository. Until a ref names them, they change nothing there.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use tokio_util::sync::CancellationToken;

use super::trees::object_name;
use crate::draft::{GitChanges, Object, short_id};
use crate::history::TaskObjects;
use crate::repo::git::Git;
use crate::repo::git::state::RepoState;
use crate::repo::{Blob, write_in_project};

/// Git LFS takes no longer file for a pointer.
const MAX_POINTER_BYTES: usize = 1024;

/// The names of the objects that `tips` need and `users` lacks, one on each line.
pub(super) fn list(objects: &TaskObjects<'_>, tips: &BTreeSet<&str>, users: &RepoState) -> Result<Vec<u8>> {
    let mut input: String = tips.iter().flat_map(|tip| [tip, "\n"]).collect();
    input.extend(users.tips().flat_map(|tip| ["^", tip, "\n"]));
    // What is missing is found afterwards, in the user's repository itself.
    let walk = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing", "--stdin"];
    objects.read(&walk).with_input(input).output()
}

/// Stores what `tips` need and `users` lacks, and the contents that Git LFS keeps for those files.
pub(super) fn store(
    objects: &TaskObjects<'_>,
    changes: &GitChanges,
    tips: &BTreeSet<&str>,
    users: &RepoState,
    cancel: &CancellationToken,
) -> Result<()> {
    if changes.objects.is_empty() || tips.is_empty() {
        return Ok(());
    }
    let needed = list(objects, tips, users)?;
    if needed.is_empty() {
        return Ok(());
    }
    let mut pointers = Vec::new();
    for name in needed.lines().filter_map(|name| name.to_str().ok()) {
        let Some(Object { kind, content }) = changes.objects.get(name) else { continue };
        // In a journal from elsewhere, a false name would show one content in the review and land another.
        let is_true_name = object_name(*kind, content.bytes(), name.len()) == name;
        ensure!(is_true_name, "the task's object {} is damaged", short_id(name));
        if content.bytes().len() <= MAX_POINTER_BYTES {
            pointers.push(content.bytes());
        }
    }
    let git = objects.git();
    let pack = objects.read(&["pack-objects", "--quiet", "--local", "--stdout"]).with_input(needed);
    let pack = pack.cancel_on(cancel).output()?;
    // A pack's header ends with the number of its objects.
    if pack.get(8..12) != Some(&[0; 4]) {
        let unpack = git.command(&["index-pack", "--stdin", "--fsck-objects"]).env("GIT_NO_LAZY_FETCH", "1");
        unpack.with_input(pack).cancel_on(cancel).output().context("git refuses the task's objects")?;
    }
    for content in changes.large_files.iter().filter(|content| pointers.iter().any(|bytes| points_to(bytes, content))) {
        store_large_file(git, content).context("cannot store a file for Git LFS; check the disk's free space")?;
    }
    Ok(())
}

/// Whether `bytes` are the pointer that Git LFS commits in place of `content`.
pub(super) fn points_to(bytes: &[u8], content: &Blob) -> bool {
    bytes.len() <= MAX_POINTER_BYTES && bytes.contains_str(format!("\noid sha256:{}\n", content.hash()))
}

fn store_large_file(git: &Git, content: &Blob) -> Result<()> {
    let storage = git.read(&["config", "--default=lfs", "lfs.storage"]).text()?;
    let name = content.hash().to_string();
    let folder: PathBuf = git.common_folder().join(storage).join("objects").join(&name[..2]).join(&name[2..4]);
    if !folder.join(&name).exists() {
        ensure!(content.is_loaded(), "its content is lost");
        std::fs::create_dir_all(&folder)?;
        write_in_project(&folder.join(&name), content.bytes())?;
    }
    Ok(())
}
