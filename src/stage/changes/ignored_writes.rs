//! Finds the text that a command wrote to ignored paths, so that it can be named.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Metadata};
use std::path::Path;

use super::classify::{Class, Classifier, is_too_deep};
use crate::draft::{Dropped, DroppedKind};
use crate::repo::RelPath;
use crate::repo::products::has_product_name;
use crate::stage::stamp::Stamp;
use crate::stage::whiteout;

/// Past this many files in one ignored folder, the folder is named in their place.
pub const MAX_NAMED_IN_A_FOLDER: usize = 20;

const REASON: &str = "git ignores that path, so it is only on the stage. The user can add it with /take";

#[derive(Default)]
pub struct IgnoredWrites {
    /// The files without a build product's name, as they were after the last command.
    files: HashMap<RelPath, Stamp>,
    /// Builds leave thousands of files, so a folder is read again only when it has changed.
    listings: HashMap<RelPath, Listing>,
    named: BTreeSet<RelPath>,
}

struct Listing {
    /// `None` if the folder has to be read again.
    stamp: Option<Stamp>,
    entries: Vec<RelPath>,
    is_opaque: bool,
}

/// What one scan of a stage's build outputs found.
#[derive(Default)]
pub struct Scan {
    /// Each build output, with its files that are new or changed since the last scan.
    pub written: Vec<(RelPath, Vec<RelPath>)>,
    /// The whiteouts and opaque folders, which hide the user's files at or below them.
    pub covers: Vec<RelPath>,
}

impl IgnoredWrites {
    /// Walks the `build_outputs` in `top`.
    pub fn scan(&mut self, top: &Path, build_outputs: &[RelPath], classifier: &mut Classifier<'_>) -> Scan {
        let last_files = std::mem::take(&mut self.files);
        let mut last_listings = std::mem::take(&mut self.listings);
        let mut scan = Scan::default();
        for build_output in build_outputs.iter().filter(|path| !has_product_name(path)) {
            let mut changed = Vec::new();
            let mut pending = vec![build_output.clone()];
            while let Some(path) = pending.pop() {
                let Ok(found) = fs::symlink_metadata(top.join(&path)) else { continue };
                let stamp = Stamp::of(&found);
                if found.is_dir() {
                    let listing = match last_listings.remove(&path) {
                        Some(listing) if listing.stamp == Some(stamp) => listing,
                        _ => list(top, &path, &found, classifier),
                    };
                    if listing.is_opaque {
                        scan.covers.push(path.clone());
                    }
                    pending.extend_from_slice(&listing.entries);
                    self.listings.insert(path, listing);
                } else if whiteout::is_whiteout(&found) {
                    scan.covers.push(path);
                } else if found.is_file() || found.is_symlink() {
                    if last_files.get(&path) != Some(&stamp) {
                        changed.push(path.clone());
                    }
                    self.files.insert(path, stamp);
                }
            }
            if !changed.is_empty() {
                changed.sort();
                scan.written.push((build_output.clone(), changed));
            }
        }
        scan
    }

    /// Names those of the files `written` at or below `build_output` that `is_worth_naming`.
    pub fn name(
        &mut self,
        build_output: &RelPath,
        written: Vec<RelPath>,
        is_worth_naming: impl FnMut(&RelPath) -> bool,
    ) -> Vec<Dropped> {
        let mut paths: Vec<RelPath> =
            written.into_iter().filter(is_worth_naming).take(MAX_NAMED_IN_A_FOLDER + 1).collect();
        if paths.len() > MAX_NAMED_IN_A_FOLDER {
            paths = vec![build_output.clone()];
        }
        self.named.extend(paths.iter().cloned());
        paths.iter().map(|path| Dropped::new(path, DroppedKind::Ignored, REASON)).collect()
    }

    pub fn has_named(&self, path: &RelPath) -> bool {
        self.named.contains(path)
    }

    /// The paths that were named and that the last scan no longer found.
    pub fn take_withdrawn(&mut self) -> Vec<RelPath> {
        let is_gone = |path: &RelPath| !self.files.contains_key(path) && !self.listings.contains_key(path);
        self.named.extract_if(.., is_gone).collect()
    }

    /// The files that the last scan found at or below `path`.
    pub fn files_at(&self, path: &RelPath) -> Vec<RelPath> {
        self.files.keys().filter(|file| file.starts_with(path)).cloned().collect()
    }
}

fn list(top: &Path, folder: &RelPath, metadata: &Metadata, classifier: &mut Classifier<'_>) -> Listing {
    let mut listing = Listing { stamp: Stamp::settled(metadata), entries: Vec::new(), is_opaque: false };
    if classifier.folder(folder) == Class::Product || is_too_deep(folder) {
        return listing;
    }
    listing.is_opaque = whiteout::is_opaque(&top.join(folder));
    for entry in fs::read_dir(top.join(folder)).into_iter().flatten().flatten() {
        let Ok(path) = RelPath::new(folder.join(entry.file_name())) else { continue };
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) || !has_product_name(&path) {
            listing.entries.push(path);
        }
    }
    listing
}
