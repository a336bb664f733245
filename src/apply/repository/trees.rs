//! Compares commits, and names objects as git does.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::draft::{Moved, ObjectKind};
use crate::history::{Contents, TaskObjects, diff_trees};
use crate::repo::git::objects::Entry;
use crate::repo::git::state::IndexEntry;
use crate::repo::{Hash, Layer, RelPath};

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
    let as_index = |entry: Option<Entry>| entry.iter().map(merged_entry).collect();
    let differences = diff_trees(objects, old, new)?.into_iter();
    Ok(differences.map(|(path, moved)| (path, Moved { old: as_index(moved.old), new: as_index(moved.new) })).collect())
}

/// The files of `new` that differ from those of `old`, as git stores them. Submodules are left out.
pub(super) fn files_between(objects: &TaskObjects<'_>, old: Option<&str>, new: &str) -> Result<Layer> {
    let mut differences = diff_trees(objects, old, Some(new))?;
    differences.retain(|_, moved| !moved.old.iter().chain(&moved.new).any(Entry::is_submodule));
    let contents = Contents::load(objects, differences.values().filter_map(|moved| moved.new.as_ref()))?;
    Ok(differences.into_iter().map(|(path, moved)| (path, contents.version(moved.new.as_ref()))).collect())
}

pub fn merged_entry(Entry { mode, object }: &Entry) -> IndexEntry {
    IndexEntry { stage: 0, mode: mode.clone(), object: object.clone() }
}
