//! How a dependency folder on a stage differs from the user's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::dependencies::CACHE_FOLDERS;
use crate::repo::{Hash, RelPath};
use crate::stage::backend::BackendKind;
use crate::stage::file_ops::entries;
use crate::stage::stamp::{Stamp, changed_at};
use crate::stage::{mirror, whiteout};

/// A longer script is not searched for the project's path.
const MAX_SCRIPT_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub struct Difference {
    /// `None` if the user's file or folder is gone.
    pub written: Option<Stamp>,
    pub at: SystemTime,
}

pub type Differences = BTreeMap<RelPath, Difference>;

pub struct Comparer {
    kind: BackendKind,
    root: PathBuf,
    files: PathBuf,
    view_root: PathBuf,
    /// Whether each file was the same as the user's, when the two had these stamps.
    known: HashMap<RelPath, (Stamp, Option<Stamp>, bool)>,
    visited: usize,
}

fn is_cache(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let is_among_packages = path.parent().is_some_and(|parent| parent.ends_with("node_modules"));
    name == "__pycache__"
        || name.as_bytes().starts_with(b".galley-")
        || (is_among_packages && CACHE_FOLDERS.map(OsStr::new).contains(&name))
}

impl Comparer {
    /// `files` holds what commands wrote, and they saw the project at `view_root`.
    pub fn new(kind: BackendKind, root: &Path, files: PathBuf, view_root: &Path) -> Self {
        Self { kind, root: root.to_owned(), files, view_root: view_root.to_owned(), known: HashMap::new(), visited: 0 }
    }

    /// How many files were looked at since this was last asked.
    pub fn take_visited(&mut self) -> usize {
        std::mem::take(&mut self.visited)
    }

    pub fn compare(&mut self, top: &RelPath) -> Differences {
        let mut found = Differences::new();
        // Beside each path: whether the stage has all of its folder, with nothing of the user's showing through.
        let mut pending = vec![(top.clone(), self.kind == BackendKind::Mirror)];
        while let Some((path, is_complete)) = pending.pop() {
            let place = self.files.join(&path);
            let Ok(on_stage) = fs::symlink_metadata(&place) else { continue };
            let at = changed_at(&on_stage);
            self.visited += 1;
            if on_stage.is_dir() {
                let is_complete = is_complete || whiteout::is_opaque(&place);
                let names: HashSet<_> =
                    entries(&place).filter_map(|entry| Some(entry.file_name()?.to_owned())).collect();
                if is_complete {
                    for users in entries(&self.root.join(&path)) {
                        let name = users.file_name().unwrap_or_default();
                        let is_gone = !names.contains(name) && !CACHE_FOLDERS.map(OsStr::new).contains(&name);
                        if is_gone && let Ok(gone) = RelPath::new(path.join(name)) {
                            found.insert(gone, Difference { written: None, at });
                        }
                    }
                }
                let below = names.iter().filter_map(|name| RelPath::new(path.join(name)).ok());
                pending.extend(below.filter(|below| !is_cache(below)).map(|below| (below, is_complete)));
            } else if on_stage.file_type().is_char_device() {
                found.insert(path, Difference { written: None, at });
            } else if (on_stage.is_file() || on_stage.is_symlink()) && !self.is_as_users(&path, &on_stage) {
                found.insert(path, Difference { written: Some(Stamp::of(&on_stage)), at });
            }
        }
        found
    }

    fn is_as_users(&mut self, path: &RelPath, on_stage: &Metadata) -> bool {
        let users = Stamp::at(&self.root.join(path));
        if let Some((ours, theirs, is_same)) = self.known.get(path)
            && (*ours, *theirs) == (Stamp::of(on_stage), users)
        {
            return *is_same;
        }
        let is_same = self.has_users_content(path, on_stage).unwrap_or(false);
        if let Some(stamp) = Stamp::settled(on_stage) {
            self.known.insert(path.clone(), (stamp, users, is_same));
        }
        is_same
    }

    fn has_users_content(&self, path: &RelPath, on_stage: &Metadata) -> Option<bool> {
        let place = self.files.join(path);
        let original = self.root.join(path);
        // The mirror has the stage's own path in scripts and links.
        let at_root = |text: &[u8]| mirror::replace_path(text, &self.view_root, &self.root);
        if on_stage.is_symlink() {
            let target = fs::read_link(&place).ok()?;
            let is_same_link = || {
                Some(at_root(target.as_os_str().as_bytes()) == fs::read_link(&original).ok()?.as_os_str().as_bytes())
            };
            return Some(target == original || is_same_link()?);
        }
        let users = fs::symlink_metadata(&original).ok().filter(Metadata::is_file)?;
        let may_be_same =
            users.len() == on_stage.len() || (self.kind == BackendKind::Mirror && on_stage.len() <= MAX_SCRIPT_BYTES);
        if !may_be_same || (users.mode() ^ on_stage.mode()) & 0o100 != 0 {
            return Some(false);
        }
        let ours = fs::read(&place).ok()?;
        let theirs = fs::read(&original).ok()?;
        Some(ours == theirs || at_root(&ours) == theirs)
    }
}

/// Changes when any file below `top` does, apart from tools' caches.
pub fn deep_stamp(top: &Path) -> Hash {
    let mut stamps = Vec::new();
    let mut pending: Vec<PathBuf> = entries(top).collect();
    while let Some(place) = pending.pop() {
        match fs::symlink_metadata(&place) {
            _ if is_cache(&place) => {}
            Ok(found) if found.is_dir() => pending.extend(entries(&place)),
            found => stamps.push(format!("{place:?} {:?}", found.ok().as_ref().map(Stamp::of))),
        }
    }
    stamps.sort();
    Hash::of_parts(stamps)
}
