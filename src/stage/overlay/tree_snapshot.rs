//! Which names the user's source folders held when a command began.
//!
//! The overlay reads the user's tree as it is at each moment. A file's change time shows a save made during a command, but
//! not that the file was deleted or that a folder above it was swapped for another.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::repo::{RelPath, View};
use crate::stage::changes::classify::{Class, Classifier, is_too_deep};
use crate::stage::file_ops;
use crate::stage::stamp::Stamp;

#[derive(Default)]
pub struct TreeSnapshot {
    folders: HashMap<PathBuf, Folder>,
}

#[derive(Default)]
struct Folder {
    /// `None` if it has to be read again.
    stamp: Option<Stamp>,
    inode: u64,
    /// The hashes of its entries' names, sorted.
    names: Vec<u64>,
    source_folders: Vec<PathBuf>,
}

fn hash_of(name: &OsStr) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}

impl TreeSnapshot {
    /// Costs one `stat` for each source folder, and reads those that have changed.
    pub fn refresh(&mut self, view: View<'_>, upper: &Path) {
        let mut classifier = Classifier::new(view, upper);
        let mut known = std::mem::take(&mut self.folders);
        self.folders.reserve(known.len());
        let mut pending = vec![PathBuf::new()];
        while let Some(path) = pending.pop() {
            let place = view.project.root.join(&path);
            let Some(found) = fs::symlink_metadata(&place).ok().filter(fs::Metadata::is_dir) else { continue };
            let mut folder = known.remove(&path).unwrap_or_default();
            if folder.stamp != Some(Stamp::of(&found)) || folder.inode != found.ino() {
                folder = Folder { stamp: Stamp::settled(&found), inode: found.ino(), ..Folder::default() };
                for entry in fs::read_dir(place).into_iter().flatten().flatten() {
                    folder.names.push(hash_of(&entry.file_name()));
                    if entry.file_type().is_ok_and(|kind| kind.is_dir())
                        && let Ok(below) = RelPath::new(path.join(entry.file_name()))
                        && !is_too_deep(&below)
                        && classifier.folder(&below) == Class::Source
                    {
                        folder.source_folders.push(below.to_path_buf());
                    }
                }
                folder.names.sort_unstable();
            }
            pending.extend_from_slice(&folder.source_folders);
            self.folders.insert(path, folder);
        }
    }

    /// Whether the user has since made or deleted `path`, or put another folder above it.
    pub fn has_changed_at(&self, root: &Path, path: &RelPath) -> bool {
        let exists = file_ops::path_below(root, path).is_some_and(|place| fs::symlink_metadata(place).is_ok());
        let mut above = PathBuf::new();
        for name in path.iter() {
            // The snapshot does not hold ignored folders.
            let Some(folder) = self.folders.get(&above) else { return false };
            if folder.names.binary_search(&hash_of(name)).is_err() {
                return exists;
            }
            if exists && !fs::symlink_metadata(root.join(&above)).is_ok_and(|found| found.ino() == folder.inode) {
                return true;
            }
            above.push(name);
        }
        !exists
    }
}
