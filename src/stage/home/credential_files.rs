//! Finds the credential files in a folder of the user's that is open, such as a sibling project.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;

use crate::policy::{Format, find_secrets, holds_credential};
use crate::stage::stamp::Stamp;

/// An opened folder with more folders than this stays hidden as a whole.
pub const MAX_SEARCHED_FOLDERS: usize = 200_000;

/// Large, and filled by package managers and compilers.
const NOT_SEARCHED: [&str; 5] = ["node_modules", "site-packages", "dist-packages", "__pycache__", "pkg/mod"];

/// Cargo and other tools put one of these in their build folders and caches.
const CACHE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", ".rustc_info.json"];

/// Every command searches, so only what has changed is read again.
static SEARCH: LazyLock<Mutex<Search>> = LazyLock::new(Mutex::default);

/// The credential files below `top`, apart from the `skipped` folders. `None` if there are too many folders to search.
pub fn credential_files_in(top: &Path, skipped: &[PathBuf]) -> Option<Vec<PathBuf>> {
    SEARCH.lock().run(top, skipped, MAX_SEARCHED_FOLDERS)
}

#[derive(Default)]
struct Search {
    listings: HashMap<PathBuf, Listing>,
    /// Whether each file held a secret when it had this stamp.
    verdicts: HashMap<PathBuf, (Stamp, bool)>,
}

#[derive(Default)]
struct Listing {
    /// `None` if the folder has to be read again.
    stamp: Option<Stamp>,
    folders: Vec<PathBuf>,
    /// The files and links that have the name of a credential file, and git's settings.
    candidates: Vec<PathBuf>,
}

impl Search {
    fn run(&mut self, top: &Path, skipped: &[PathBuf], max_folders: usize) -> Option<Vec<PathBuf>> {
        let mut candidates = Vec::new();
        let mut pending = vec![top.to_owned()];
        let mut searched = 0;
        while let Some(folder) = pending.pop() {
            searched += 1;
            if searched > max_folders {
                return None;
            }
            let stamp = fs::symlink_metadata(&folder).ok().as_ref().and_then(Stamp::settled);
            let listing = self.listings.entry(folder.clone()).or_default();
            if stamp.is_none() || listing.stamp != stamp {
                *listing = Listing { stamp, ..list(&folder) };
            }
            candidates.extend_from_slice(&listing.candidates);
            pending.extend(listing.folders.iter().filter(|below| !skipped.contains(below)).cloned());
        }

        let mut found = Vec::new();
        for candidate in candidates {
            // A link's name says what its target holds.
            let Ok(file) = candidate.canonicalize() else { continue };
            let is_searched = file.starts_with(top) && !skipped.iter().any(|folder| file.starts_with(folder));
            if (file == candidate || is_searched) && self.holds_secret(&candidate) {
                found.push(file);
            }
        }
        Some(found)
    }

    fn holds_secret(&mut self, file: &Path) -> bool {
        let Some(metadata) = fs::metadata(file).ok().filter(fs::Metadata::is_file) else { return false };
        if let Some((stamp, verdict)) = self.verdicts.get(file)
            && *stamp == Stamp::of(&metadata)
        {
            return *verdict;
        }
        let verdict = may_hold_secret(file);
        if let Some(stamp) = Stamp::settled(&metadata) {
            self.verdicts.insert(file.to_owned(), (stamp, verdict));
        }
        verdict
    }
}

fn list(folder: &Path) -> Listing {
    let mut listing = Listing::default();
    let mut is_cache = false;
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        let path = entry.path();
        if !kind.is_dir() {
            is_cache |= CACHE_MARKERS.iter().any(|marker| path.ends_with(marker));
            if Format::of(&path).is_some() {
                listing.candidates.push(path);
            }
        } else if path.ends_with(".git") {
            listing.candidates.push(path.join("config"));
        } else if !NOT_SEARCHED.iter().any(|name| path.ends_with(name)) {
            listing.folders.push(path);
        }
    }
    if is_cache {
        listing.folders.clear();
    }
    listing
}

/// Builds need the certificates and settings that only have the name of a credential file.
fn may_hold_secret(file: &Path) -> bool {
    match Format::of(file) {
        // Git's settings.
        None => fs::read(file).is_ok_and(|text| holds_credential(&text)),
        Some(Format::Dotenv) => true,
        Some(format) => fs::read(file).map_or(true, |bytes| !find_secrets(format, &bytes).is_empty()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn every_folder_is_searched_and_later_changes_are_seen() {
        let scratch = Scratch::with(&[("a/b/c/.env", "A=1"), ("a/.npmrc", "fund=false"), ("node_modules/x/.env", "")]);
        let root = &scratch.project.root;
        for number in 0..1_100 {
            fs::create_dir(scratch.at(&format!("folder{number}"))).unwrap();
        }
        let mut search = Search::default();
        let mut found = |skipped: &[PathBuf]| {
            let mut files = search.run(root, skipped, MAX_SEARCHED_FOLDERS).unwrap();
            files.sort();
            files
        };
        assert_eq!(found(&[]), [scratch.at("a/b/c/.env")]);
        scratch.write("a/.npmrc", "//registry.example.org/:_authToken=k3J9x7Qm2Lp8Zr4Vt6Wn");
        scratch.write("folder7/values", "B=2");
        std::os::unix::fs::symlink("../folder7/values", scratch.at("folder9/.env")).unwrap();
        assert_eq!(found(&[scratch.at("a/b")]), ["a/.npmrc", "folder7/values"].map(|name| scratch.at(name)));
        assert_eq!(Search::default().run(root, &[], 1_000), None);
    }
}
