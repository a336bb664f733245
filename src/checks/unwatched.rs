//! Hashes the folders that are not looked at on each save: installed packages, builds' folders, and path dependencies.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::repo::products::is_input;
use crate::repo::{Hash, Stamp};
use crate::stage::{CACHE_FOLDERS, holds_packages};

/// For each folder. It takes a few seconds to look at this many.
pub const MAX_ENTRIES: usize = 1_000_000;

/// A folder in which a hand edit can change a test's result.
pub enum Unwatched {
    /// Every file counts, since packages ship compiled code and databases too.
    Packages(PathBuf),
    /// Compiled files, logs and the like do not count.
    Other(PathBuf),
    /// A package outside the project. What its git ignores does not count.
    Source(PathBuf),
}

impl Unwatched {
    pub fn place(&self) -> &Path {
        let (Self::Packages(place) | Self::Other(place) | Self::Source(place)) = self;
        place
    }

    /// Covers the folder's files by their sizes, modes and times. `None` if it has more than `MAX_ENTRIES`.
    pub fn fingerprint(&self) -> Option<Hash> {
        if let Self::Source(place) = self {
            return fingerprint_of_source(place);
        }
        let mut hasher = Sha256::new();
        let mut entries_left = MAX_ENTRIES;
        let mut pending = vec![self.place().to_owned()];
        while let Some(folder) = pending.pop() {
            let mut entries: Vec<_> =
                fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES + 1).collect();
            entries_left = entries_left.checked_sub(entries.len())?;
            entries.sort_by_cached_key(fs::DirEntry::file_name);
            for entry in entries {
                let place = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    if !CACHE_FOLDERS.iter().any(|cache| place.ends_with(cache)) {
                        pending.push(place);
                    }
                } else if (matches!(self, Self::Packages(_)) || is_input(&place))
                    && let Ok(file) = entry.metadata()
                {
                    hasher.update(place.as_os_str().as_encoded_bytes());
                    hasher.update(numbers_of(&file).as_flattened());
                }
            }
        }
        Some(hasher.into())
    }
}

fn fingerprint_of_source(top: &Path) -> Option<Hash> {
    let mut walk = ignore::WalkBuilder::new(top);
    walk.require_git(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| !entry.path().join("CACHEDIR.TAG").exists() && !holds_packages(entry.path()));
    let mut hasher = Sha256::new();
    for (number, entry) in walk.build().flatten().enumerate() {
        if number == MAX_ENTRIES {
            return None;
        }
        if let Some(file) = entry.metadata().ok().filter(|file| !file.is_dir() && is_input(entry.path())) {
            hasher.update(entry.path().as_os_str().as_encoded_bytes());
            hasher.update(numbers_of(&file).as_flattened());
        }
    }
    Some(hasher.into())
}

fn numbers_of(file: &Metadata) -> [[u8; 8]; 4] {
    let Stamp { size, modified, changed } = Stamp::from(file);
    // pnpm and uv link one file into many projects, and each new link moves its change time.
    let changed = if file.nlink() == 1 { changed } else { 0 };
    [size.to_le_bytes(), u64::from(file.mode()).to_le_bytes(), modified.to_le_bytes(), changed.to_le_bytes()]
}
