//! The contents that Git LFS stores beside the objects, for the files that a task has added.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bstr::ByteSlice;

use crate::draft::{GitChanges, ObjectKind};
use crate::repo::git::Git;
use crate::repo::{Hash, RelPath};
use crate::stage::file_ops;

/// From the specification of a pointer file.
const POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/";
const MAX_POINTER_BYTES: usize = 1024;

fn place_of(hash: Hash) -> PathBuf {
    let name = hash.to_string();
    ["lfs/objects", &name[..2], &name[2..4], &name].iter().collect()
}

pub fn write(folder: &Path, changes: &GitChanges) -> io::Result<()> {
    for content in &changes.large_files {
        if !file_ops::is_plain_file(&folder.join(place_of(content.hash()))) {
            super::write(folder, place_of(content.hash()), content.bytes())?;
        }
    }
    Ok(())
}

/// Sets `changes.large_files` to what the pointers among its objects name, and the user's repository lacks.
pub fn read_back(git: &Git, folder: &Path, changes: &mut GitChanges) -> Result<()> {
    let blobs = changes.objects.values().filter(|object| object.kind == ObjectKind::Blob);
    let pointers = blobs.map(|object| object.content.bytes());
    let pointers = pointers.filter(|bytes| bytes.len() <= MAX_POINTER_BYTES && bytes.starts_with(POINTER_START));
    let named = |pointer: &[u8]| pointer.lines().find_map(|line| Hash::from_hex(line.strip_prefix(b"oid sha256:")?));
    let mut wanted: BTreeSet<Hash> = pointers.filter_map(named).collect();
    changes.large_files.retain(|content| wanted.remove(&content.hash()));
    let users = git.common_folder();
    for hash in wanted.into_iter().filter(|hash| !users.join(place_of(*hash)).exists()) {
        let stored = file_ops::read_plain_file(folder, &RelPath::new(place_of(hash))?);
        let stored = stored.context("a file that Git LFS has stored cannot be kept")?;
        changes.large_files.extend(stored.map(|version| version.content).filter(|content| content.hash() == hash));
    }
    Ok(())
}
