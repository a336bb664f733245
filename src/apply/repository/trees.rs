//! Compares commits, and names objects as git does.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use crate::draft::{Moved, ObjectKind};
use crate::history::TaskObjects;
use crate::repo::git::state::{IndexEntry, is_object_name};
use crate::repo::{Hash, RelPath};

/// The name of an object in a repository whose names have `length` digits.
pub(super) fn object_name(kind: ObjectKind, content: &[u8], length: usize) -> String {
    if length == 64 {
        let header = format!("{} {}\0", kind.name(), content.len());
        return Hash::of([header.as_bytes(), content].concat()).to_string();
    }
    let name = git2::ObjectType::from_str(kind.name()).and_then(|kind| git2::Oid::hash_object(kind, content).ok());
    name.map(|name| name.to_string()).unwrap_or_default()
}

pub(super) fn empty_object(kind: ObjectKind, length: usize) -> String {
    object_name(kind, b"", length)
}

/// The files that differ between two commits, as entries of an index. `None` is the time before the first commit.
pub(super) fn differences(
    objects: &TaskObjects<'_>,
    old: Option<&str>,
    new: Option<&str>,
) -> Result<BTreeMap<RelPath, Moved<Vec<IndexEntry>>>> {
    let Some(either) = old.or(new).filter(|_| old != new) else { return Ok(BTreeMap::new()) };
    let nothing = empty_object(ObjectKind::Tree, either.len());
    let ends = [old, new].map(|commit| commit.unwrap_or(&nothing));
    ensure!(ends.into_iter().all(is_object_name), "the task's history is damaged");
    let compare = ["diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none"];
    let listing = objects.read(&compare).args(ends).output()?;
    let fields: Vec<&[u8]> = listing.split_str("\0").collect();
    let mut differences = BTreeMap::new();
    for row in fields.chunks_exact(2) {
        let words = row[0].to_str_lossy();
        let [old_mode, new_mode, old, new, _] = words.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        let path = RelPath::from_bytes(row[1]).context("a commit has a file that cannot be checked out")?;
        differences.insert(path, Moved { old: entries(old_mode, old), new: entries(new_mode, new) });
    }
    Ok(differences)
}

fn entries(mode: &str, object: &str) -> Vec<IndexEntry> {
    if mode == "000000" {
        return Vec::new();
    }
    vec![IndexEntry { stage: 0, mode: mode.to_owned(), object: object.to_owned() }]
}
