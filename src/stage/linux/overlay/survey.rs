//! Sorts what is in the overlay's upper layer into source and build products.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::Overlay;
use crate::repo::{Ignores, Layer, RelPath, Version};
use crate::stage::folder::{self, Stamp};

/// Marks a folder that was removed and made again, so that nothing of the lower layers shows in it.
const OPAQUE: &str = "user.overlay.opaque";

#[derive(Default)]
pub(super) struct Findings {
    /// Files and links that were written.
    pub written: BTreeMap<RelPath, Metadata>,
    /// Paths that hide whatever the lower layers have at or below them.
    pub covers: Vec<RelPath>,
    pub kept: Vec<RelPath>,
}

/// What stays in one folder. Builds can leave thousands of files beside the sources, so a folder is read
/// again only when it or the rules for it have changed.
#[derive(Default)]
pub(super) struct Listing {
    /// The folder's stamp, and a digest of the ignore rules in force there.
    valid_for: Option<(Stamp, u64)>,
    kept: Vec<RelPath>,
    folders: Vec<PathBuf>,
}

fn digest(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

impl Overlay {
    /// Walks `upper`, removing whiteouts, opaque marks and whatever was done to `.git`.
    pub(super) fn survey(&mut self, upper: &Path) -> io::Result<Findings> {
        let (mut findings, mut known) = (Findings::default(), std::mem::take(&mut self.quiet));
        let mut listings = Vec::with_capacity(known.len());
        // A command that writes a `.gitignore` and builds, as project generators do, means it to count.
        let mut rules: Layer = self.layer.clone();
        // The layer makes source of an ignored path that it holds.
        let drafted: HashSet<&Path> = self.layer.keys().flat_map(|path| path.ancestors().skip(1)).collect();
        let git_files =
            self.project.git.as_ref().map(|git| [git.folder().join("index"), git.common_folder().join("info/exclude")]);
        let mut level = vec![(PathBuf::new(), digest(git_files.map(|files| files.map(|file| Stamp::at(&file)))))];
        while !level.is_empty() {
            let mut changed = Vec::new();
            for (parent, outer_rules) in std::mem::take(&mut level) {
                let (place, file) = (upper.join(&parent), parent.join(".gitignore"));
                let metadata = fs::symlink_metadata(&place)?;
                let stamp = Stamp::of(&metadata);
                let listing = known
                    .remove(parent.as_os_str())
                    .filter(|listing| listing.valid_for.is_some_and(|(known, _)| known == stamp));
                if listing.is_none() {
                    folder::open_up(&place, &metadata)?;
                    if let Ok(path) = RelPath::new(&parent)
                        && (rustix::fs::lremovexattr(&place, OPAQUE).is_ok() || self.was_file(&path))
                    {
                        findings.covers.push(path);
                    }
                    if let (Ok(path), Ok(Some(version))) = (RelPath::new(&file), Version::read(&upper.join(&file))) {
                        rules.insert(path, Some(version));
                    }
                }
                let in_layer =
                    rules.get(file.as_path()).map(|version| version.as_ref().map(|version| version.content.hash()));
                let in_force = digest((outer_rules, in_layer, Stamp::at(&self.project.root.join(file))));
                match listing.filter(|listing| {
                    listing.valid_for == Some((stamp, in_force)) && !drafted.contains(parent.as_path())
                }) {
                    Some(listing) => {
                        level.extend(listing.folders.iter().map(|below| (below.clone(), in_force)));
                        listings.push((parent, listing));
                    }
                    None => changed.push((parent, Stamp::settled(&metadata), in_force)),
                }
            }
            let mut ignores = Ignores::new(self.project.view(&rules));
            for (parent, stamp, in_force) in changed {
                let mut listing = self.list(upper, &parent, &mut ignores, &mut findings)?;
                // Taking a change out of the folder gives it another stamp, so this one then matches nothing.
                listing.valid_for = stamp.map(|stamp| (stamp, in_force));
                level.extend(listing.folders.iter().map(|below| (below.clone(), in_force)));
                listings.push((parent, listing));
            }
        }
        findings.kept = listings.iter().flat_map(|(_, listing)| listing.kept.iter().cloned()).collect();
        self.quiet = listings.into_iter().map(|(parent, listing)| (parent.into_os_string(), listing)).collect();
        findings.kept.sort_by(|a, b| a.as_bytes().cmp(b.as_bytes()));
        Ok(findings)
    }

    fn list(
        &self,
        upper: &Path,
        parent: &Path,
        ignores: &mut Ignores<'_>,
        findings: &mut Findings,
    ) -> io::Result<Listing> {
        let mut listing = Listing::default();
        for entry in fs::read_dir(upper.join(parent))? {
            let entry = entry?;
            let kind = entry.file_type()?;
            let Ok(path) = RelPath::new(parent.join(entry.file_name())) else {
                folder::remove(&entry.path())?;
                continue;
            };
            let is_whiteout = kind.is_char_device() && entry.metadata()?.rdev() == 0;
            let hides_folder = is_whiteout
                && (folder::is_folder(&self.project.root.join(&path))
                    || self.shown.files_below(&path).next().is_some());
            if ignores.is_ignored(&path, kind.is_dir() || hides_folder) {
                listing.kept.push(path);
            } else if kind.is_dir() {
                listing.folders.push(path.to_path_buf());
            } else {
                findings.covers.push(path.clone());
                if kind.is_file() || kind.is_symlink() {
                    findings.written.insert(path, entry.metadata()?);
                } else {
                    fs::remove_file(entry.path())?;
                }
            }
        }
        listing.kept.sort_by(|a, b| a.as_bytes().cmp(b.as_bytes()));
        listing.folders.sort();
        Ok(listing)
    }
}
