//! From the names in a patch to paths in the project.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::hunk::excerpt;
use crate::repo::{Kind, MAX_PATH_BYTES, RelPath, View, quote_path};

/// What a patch does with the file that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Edit,
    Create,
    Delete,
    Rename,
    Copy,
}

#[derive(Clone, Debug)]
pub enum Names {
    /// Paths from the project's root.
    Exact { old: Vec<u8>, new: Vec<u8> },
    /// What a diff calls its two sides: `a/f` and `b/f`, `old/f` and `new/f`, `f.orig` and `f`.
    Labels { old: Vec<u8>, new: Vec<u8> },
}

impl Names {
    pub fn one(name: &[u8]) -> Self {
        Self::Exact { old: name.to_vec(), new: name.to_vec() }
    }

    /// For a diff whose other side is `/dev/null`.
    pub fn from_one_label(label: &[u8]) -> Self {
        Self::one(without_prefix(label).unwrap_or(label))
    }

    pub fn swapped(&self) -> Self {
        match self.clone() {
            Self::Exact { old, new } => Self::Exact { old: new, new: old },
            Self::Labels { old, new } => Self::Labels { old: new, new: old },
        }
    }

    /// The paths before and after, as far as the names alone tell.
    pub fn likeliest(&self) -> Result<(RelPath, RelPath)> {
        let (old, new) = match self {
            Self::Exact { old, new } => (old.as_slice(), new.as_slice()),
            Self::Labels { old, new } => (candidates(old, new)[0], candidates(old, new)[0]),
        };
        let path = |name: &[u8]| RelPath::from_bytes(name.strip_prefix(b"/").unwrap_or(name));
        Ok((path(old)?, path(new)?))
    }

    /// The paths that the file has before and after. The names are relative to `folder`.
    pub fn resolve(&self, action: Action, folder: &Path, view: View<'_>) -> Result<(RelPath, RelPath)> {
        let inside = |name: &[u8]| -> Result<RelPath> {
            ensure!(name.len() <= MAX_PATH_BYTES, "{}: this path is too long; check the patch", excerpt(name));
            let path = Path::new(OsStr::from_bytes(name));
            let from_root = path.strip_prefix(&view.project.root).map_or_else(|_| joined(folder, path), Path::to_owned);
            Ok(RelPath::new(from_root)?)
        };
        let exists = |path: &RelPath| matches!(view.kind(path), Some(Kind::File | Kind::Link));
        let mut candidates = match self {
            Self::Exact { old, new } if old != new => return Ok((inside(old)?, inside(new)?)),
            Self::Exact { new, .. } => vec![new.as_slice()],
            Self::Labels { old, new } => {
                if let Some((old, new)) = without_prefix(old).zip(without_prefix(new)).filter(|(old, new)| old != new) {
                    // Models rename a file by naming it differently on the two lines.
                    let from = inside(old)?;
                    let to = inside(new)?;
                    if action == Action::Edit && exists(&from) && !exists(&to) && !is_backup_pair(old, new) {
                        return Ok((from, to));
                    }
                }
                candidates(old, new)
            }
        };
        let likeliest = inside(candidates[0]);
        let folder_is_missing = |path: &RelPath| path.parent().is_some_and(|folder| view.kind(folder).is_none());
        if likeliest.as_ref().is_ok_and(folder_is_missing) {
            candidates.extend(undoubled(candidates[0]));
        }
        let existing = candidates.iter().filter_map(|name| inside(name).ok()).find(exists);
        let path = match existing {
            Some(existing) if action != Action::Create => existing,
            _ => likeliest?,
        };
        Ok((path.clone(), path))
    }
}

impl fmt::Display for Names {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Exact { old, .. } => old,
            Self::Labels { old, new } => candidates(old, new)[0],
        };
        formatter.write_str(&excerpt(quote_path(name).as_bytes()))
    }
}

/// `path` below `folder`, which each leading `..` climbs out of.
fn joined(mut folder: &Path, mut path: &Path) -> PathBuf {
    while let (Some(parent), Ok(rest)) = (folder.parent(), path.strip_prefix("..")) {
        folder = parent;
        path = rest;
    }
    folder.join(path)
}

fn without_prefix(name: &[u8]) -> Option<&[u8]> {
    name.strip_prefix(b"a/").or_else(|| name.strip_prefix(b"b/"))
}

/// `f` and `f.orig`, `f~` or `f.new`.
fn is_backup_pair(old: &[u8], new: &[u8]) -> bool {
    let suffix = old.strip_prefix(new).or_else(|| new.strip_prefix(old));
    suffix.is_some_and(|suffix| matches!(suffix, [b'.' | b'~' | b'_' | b'-', ..]))
}

/// The names that two labels can stand for, likeliest first. Never empty.
fn candidates<'a>(old: &'a [u8], new: &'a [u8]) -> Vec<&'a [u8]> {
    if old == new {
        return vec![new];
    }
    let (old, new) = without_prefix(old).zip(without_prefix(new)).unwrap_or((old, new));
    if is_backup_pair(old, new) {
        let shorter = if old.len() < new.len() { old } else { new };
        return vec![shorter];
    }
    let shared = old.rsplit_str("/").zip(new.rsplit_str("/")).take_while(|(old, new)| old == new);
    let length = shared.map(|(name, _)| name.len() + 1).sum::<usize>().saturating_sub(1);
    let mut names = Vec::from_iter((length > 0).then(|| &new[new.len() - length..]));
    // In a diff against a copy at an absolute path, the relative name is the likeliest.
    let at = if old.starts_with(b"/") == new.starts_with(b"/") { names.len() } else { 0 };
    names.splice(at..at, [old, new]);
    names.sort_by_key(|name| name.starts_with(b"/"));
    names
}

/// `a/f` or `src/src/f`, where a model has written a prefix once too often.
fn undoubled(name: &[u8]) -> Option<&[u8]> {
    let (first, rest) = name.split_once_str("/")?;
    let repeats = rest.strip_prefix(first).is_some_and(|rest| rest.starts_with(b"/"));
    without_prefix(name).or(repeats.then_some(rest))
}
