//! The mirror's copies of the user's ignored files and small ignored folders.
//!
//! As on the overlay, what a command does to one lasts on the stage until the user changes their own.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::paths;
use crate::repo::{Mode, RelPath, Version};
use crate::stage::changes::classify::{Class, Classifier, is_too_deep};
use crate::stage::file_ops::{self, is_folder};
use crate::stage::records;
use crate::stage::stamp::Stamp;

/// For one ignored file or folder.
const MAX_ENTRIES: usize = 2_000;
const MAX_BYTES: u64 = 64 << 20;
/// For all of them together.
const MAX_TOTAL_BYTES: u64 = 512 << 20;
/// Text up to this size has the project's path replaced by the mirror's.
const MAX_TRANSLATED_BYTES: u64 = 1 << 20;

/// Tools' folders whose absence only makes a run slower, apart from those with `cache` in their names.
const CACHES: [&str; 10] = [
    ".hypothesis",
    ".tox",
    ".nox",
    ".gradle",
    ".angular",
    ".turbo",
    ".nyc_output",
    "CMakeFiles",
    ".galley-run",
    "galley-cmake",
];

pub struct IgnoredCopies {
    root: PathBuf,
    top: PathBuf,
    /// Holds `copies` for the next process.
    record: PathBuf,
    copies: HashMap<RelPath, Copied>,
    /// Copies that a command removed.
    removed: HashSet<RelPath>,
    /// Folders that are over the limit, and are not measured again.
    large: HashSet<RelPath>,
    /// What the last `select` left out for its size.
    uncopied: Vec<RelPath>,
    /// The tools' folders that the last `select` left out, apart from mere caches.
    tool_folders: Vec<RelPath>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Copied {
    Folder,
    File { original: Stamp, copy: Stamp },
}

pub type Originals = Vec<(RelPath, Metadata)>;

impl IgnoredCopies {
    pub fn open(root: &Path, top: &Path, stage: &Path) -> Self {
        let record = stage.join("ignored.json");
        let copies = records::read(&record);
        Self {
            root: root.to_owned(),
            top: top.to_owned(),
            record,
            copies,
            removed: HashSet::new(),
            large: HashSet::new(),
            uncopied: Vec::new(),
            tool_folders: Vec::new(),
        }
    }

    /// All that is to be copied at or below the user's ignored `paths`, each folder before what it holds.
    pub fn select(&mut self, paths: Vec<RelPath>, classifier: &mut Classifier<'_>) -> Originals {
        let mut originals = Vec::new();
        let mut total = 0;
        self.uncopied.clear();
        self.tool_folders.clear();
        for path in paths {
            let listed = if self.large.contains(&path) { None } else { self.list(&path, classifier) };
            match listed {
                Some((found, bytes)) if total + bytes <= MAX_TOTAL_BYTES => {
                    originals.extend(found);
                    total += bytes;
                }
                None if is_folder(&self.root.join(&path)) => {
                    self.large.insert(path.clone());
                    self.uncopied.push(path);
                }
                _ => self.uncopied.push(path),
            }
        }
        originals
    }

    pub fn uncopied(&self) -> &[RelPath] {
        &self.uncopied
    }

    pub fn tool_folders(&self) -> &[RelPath] {
        &self.tool_folders
    }

    /// What is at or below `top`, with its size, or `None` if that is over the limit. Tools' folders stay out: their files name the user's tree.
    fn list(&mut self, top: &RelPath, classifier: &mut Classifier<'_>) -> Option<(Originals, u64)> {
        let mut originals = Vec::new();
        let mut bytes = 0;
        let mut pending = vec![top.clone()];
        while let Some(path) = pending.pop() {
            let Ok(found) = fs::symlink_metadata(self.root.join(&path)) else { continue };
            if found.is_dir() && classifier.folder(&path) != Class::Product && !is_too_deep(&path) {
                pending.extend(file_ops::entries_below(&self.root, &path).take(MAX_ENTRIES + 1));
                originals.push((path, found));
            } else if found.is_dir() && !is_cache(&path) {
                self.tool_folders.push(path);
            } else if found.is_file() || found.is_symlink() {
                bytes += found.len();
                originals.push((path, found));
            }
            if originals.len() + pending.len() > MAX_ENTRIES || bytes > MAX_BYTES {
                return None;
            }
        }
        Some((originals, bytes))
    }

    /// Brings the copies up to date. A removal lasts while it is among the stage's `build_outputs`. Returns the time of the
    /// newest file that was copied and that a build could take for its own result.
    pub fn update(&mut self, originals: &Originals, build_outputs: &[RelPath]) -> io::Result<Option<SystemTime>> {
        if !self.removed.is_empty() {
            let build_outputs: HashSet<&Path> = build_outputs.iter().map(|path| &**path).collect();
            self.removed.retain(|path| path.ancestors().any(|above| build_outputs.contains(above)));
        }
        let wanted: HashSet<&RelPath> = originals.iter().map(|(path, _)| path).collect();
        let mut unwanted: Vec<RelPath> = self.copies.keys().filter(|path| !wanted.contains(path)).cloned().collect();
        unwanted.sort();
        for path in unwanted.iter().rev() {
            if self.is_as_copied(path) {
                file_ops::remove_below(&self.top, path)?;
            }
            self.copies.remove(path);
            self.removed.remove(path);
        }
        let mut newest = None;
        for (path, found) in originals {
            let is_current = match self.copies.get(path) {
                Some(Copied::Folder) => found.is_dir(),
                Some(Copied::File { original, .. }) => *original == Stamp::of(found),
                None => false,
            };
            if is_current && (self.removed.contains(path) || fs::symlink_metadata(self.top.join(path)).is_ok()) {
                continue;
            }
            self.removed.remove(path);
            match self.copy(path, found) {
                // The user has just removed it, or cannot read it either.
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {}
                other => other?,
            }
            if found.is_file() && path.extension().is_none_or(|extension| extension != "log") {
                newest = newest.max(found.modified().ok());
            }
        }
        Ok(newest)
    }

    fn copy(&mut self, path: &RelPath, found: &Metadata) -> io::Result<()> {
        if found.is_dir() {
            file_ops::make_folder(&self.top, path)?;
            self.copies.insert(path.clone(), Copied::Folder);
            return Ok(());
        }
        let source = self.root.join(path);
        let target = self.top.join(path);
        file_ops::make_parent(&self.top, path)?;
        file_ops::remove(&target)?;
        // A compiler's list of dependencies, or a link, would otherwise lead a command back to the user's files.
        let small = if found.len() <= MAX_TRANSLATED_BYTES { Version::read(&source).ok().flatten() } else { None };
        let naming_root = small.filter(|version| {
            (version.is_text() || version.mode == Mode::Link)
                && version.bytes().contains_str(self.root.as_os_str().as_bytes())
        });
        match naming_root {
            Some(version) => {
                Version::new(version.mode, paths::replace(version.bytes(), &self.root, &self.top)).create(&target)?;
                file_ops::set_modified(&target, found.modified()?)?;
            }
            None => file_ops::copy_file(&source, found, &target)?,
        }
        let copy = Stamp::of(&fs::symlink_metadata(target)?);
        self.copies.insert(path.clone(), Copied::File { original: Stamp::of(found), copy });
        Ok(())
    }

    /// Whether `path` is a file that is still the copy that was made.
    pub fn is_as_copied(&self, path: &RelPath) -> bool {
        matches!(self.copies.get(path), Some(Copied::File { copy, .. }) if Stamp::at(&self.top.join(path)) == Some(*copy))
    }

    /// Whether all that is at or below `path` is as it was copied.
    pub fn is_untouched(&self, path: &RelPath) -> bool {
        let mut pending = vec![path.clone()];
        while let Some(path) = pending.pop() {
            let place = self.top.join(&path);
            if matches!(self.copies.get(&path), Some(Copied::Folder)) && file_ops::is_folder(&place) {
                pending.extend(file_ops::entries_below(&self.top, &path));
            } else if !self.is_as_copied(&path) {
                return false;
            }
        }
        true
    }

    /// Notes the copies that the last command removed.
    pub fn note_removals(&mut self) {
        let is_missing = |path: &&RelPath| fs::symlink_metadata(self.top.join(path)).is_err();
        self.removed = self.copies.keys().filter(is_missing).cloned().collect();
    }

    /// The topmost of the copies that commands have removed.
    pub fn removed(&self) -> Vec<RelPath> {
        let is_topmost = |path: &&RelPath| !path.folders().any(|above| self.removed.contains(above));
        self.removed.iter().filter(is_topmost).cloned().collect()
    }

    /// For when something else has taken the place of the copies at or below `path`.
    pub fn forget(&mut self, path: &RelPath) {
        if matches!(self.copies.remove(path), Some(Copied::Folder)) {
            self.copies.retain(|copied, _| !copied.starts_with(path));
        }
    }

    pub fn save(&self) -> io::Result<()> {
        records::write(&self.record, &self.copies)
    }
}

fn is_cache(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.contains("cache") || CACHES.contains(&&*name)
}
