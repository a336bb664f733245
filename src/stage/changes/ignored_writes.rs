//! Finds the text that a command wrote to ignored paths, so that it can be named.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use super::classify::{Class, Classifier, has_product_name, is_too_deep};
use crate::draft::{Dropped, DroppedKind};
use crate::repo::RelPath;
use crate::stage::folder::Stamp;

/// Past this many files in one ignored folder, the folder is named in their place.
const NAMED_IN_A_FOLDER: usize = 20;

const REASON: &str = "git ignores that path, so it is only on the stage. The user can add it with /take";

#[derive(Default)]
pub struct IgnoredWrites {
    /// The files that their names do not rule out, as they were after the last command.
    files: HashMap<RelPath, Stamp>,
    /// Builds leave thousands of files, so a folder is read again only when it has changed.
    listings: HashMap<RelPath, (Option<Stamp>, Vec<RelPath>)>,
    named: BTreeSet<RelPath>,
}

impl IgnoredWrites {
    /// The files at or below the `outputs` paths in `top` that are not as at the last call, by kept path.
    pub fn scan(
        &mut self,
        top: &Path,
        outputs: &[RelPath],
        classifier: &mut Classifier<'_>,
    ) -> Vec<(RelPath, Vec<RelPath>)> {
        let files = std::mem::take(&mut self.files);
        let mut listings = std::mem::take(&mut self.listings);
        let mut written = Vec::new();
        for start in outputs.iter().filter(|path| !has_product_name(path)) {
            let mut changed = Vec::new();
            let mut open = vec![start.clone()];
            while let Some(path) = open.pop() {
                let Ok(found) = fs::symlink_metadata(top.join(&path)) else { continue };
                let stamp = Stamp::of(&found);
                if found.is_dir() {
                    let entries = match listings.remove(&path) {
                        Some((known, entries)) if known == Some(stamp) => entries,
                        _ => list(top, &path, classifier),
                    };
                    open.extend_from_slice(&entries);
                    self.listings.insert(path, (Stamp::settled(&found), entries));
                } else if found.is_file() || found.is_symlink() {
                    if files.get(&path) != Some(&stamp) {
                        changed.push(path.clone());
                    }
                    self.files.insert(path, stamp);
                }
            }
            if !changed.is_empty() {
                changed.sort();
                written.push((start.clone(), changed));
            }
        }
        written
    }

    /// Names those of the files `written` at or below `start` that `is_worth_naming`.
    pub fn name(
        &mut self,
        start: &RelPath,
        written: Vec<RelPath>,
        is_worth_naming: impl FnMut(&RelPath) -> bool,
    ) -> Vec<Dropped> {
        let mut paths: Vec<RelPath> = written.into_iter().filter(is_worth_naming).take(NAMED_IN_A_FOLDER + 1).collect();
        if paths.len() > NAMED_IN_A_FOLDER {
            paths = vec![start.clone()];
        }
        self.named.extend(paths.iter().cloned());
        paths.iter().map(|path| Dropped::new(path, DroppedKind::Ignored, REASON)).collect()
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

fn list(top: &Path, folder: &RelPath, classifier: &mut Classifier<'_>) -> Vec<RelPath> {
    if classifier.folder(folder) == Class::Product || is_too_deep(folder) {
        return Vec::new();
    }
    let entries = fs::read_dir(top.join(folder)).into_iter().flatten().flatten();
    let entries = entries.filter_map(|entry| {
        let path = RelPath::new(folder.join(entry.file_name())).ok()?;
        (entry.file_type().ok()?.is_dir() || !has_product_name(&path)).then_some(path)
    });
    entries.collect()
}
