//! Finds the project's credential files. Each scan costs one `stat` a folder, and reads only folders that changed.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::policy::Format;
use crate::repo::{RelPath, Stamp};

/// Other people's code and tools' caches.
const NOT_SEARCHED: [&str; 8] =
    [".git", "node_modules", "vendor", ".venv", "venv", "site-packages", "__pycache__", ".tox"];
/// A folder with one of these in it is a cache or an environment.
const MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];

#[derive(Default)]
pub(super) struct Scan {
    folders: HashMap<PathBuf, Folder>,
}

#[derive(Default)]
struct Folder {
    stamp: Option<Stamp>,
    files: Vec<RelPath>,
    below: Vec<PathBuf>,
    is_repository: bool,
}

#[derive(Default)]
pub(super) struct ScanResult {
    /// Files and links with the name of a credential file, or of a template for one.
    pub files: Vec<RelPath>,
    /// The work trees of the project's repository, its submodules and any clones, relative to the root.
    pub repositories: Vec<PathBuf>,
}

impl Scan {
    pub fn run(&mut self, root: &Path) -> ScanResult {
        let mut earlier = std::mem::take(&mut self.folders);
        let mut found = ScanResult::default();
        let mut unvisited = vec![PathBuf::new()];
        while let Some(path) = unvisited.pop() {
            let Some(metadata) = fs::symlink_metadata(root.join(&path)).ok().filter(Metadata::is_dir) else { continue };
            let stamp = reliable_stamp(&metadata);
            let folder = match earlier.remove(&path) {
                Some(known) if stamp.is_some() && known.stamp == stamp => known,
                _ => Folder { stamp, ..list(root, &path) },
            };
            found.files.extend_from_slice(&folder.files);
            unvisited.extend_from_slice(&folder.below);
            if folder.is_repository {
                found.repositories.push(path.clone());
            }
            self.folders.insert(path, folder);
        }
        found.files.sort();
        found.repositories.sort();
        found
    }
}

fn list(root: &Path, path: &Path) -> Folder {
    let mut folder = Folder::default();
    for entry in fs::read_dir(root.join(path)).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if MARKERS.iter().any(|marker| name == *marker) && !path.as_os_str().is_empty() {
            return Folder::default();
        }
        folder.is_repository |= name == ".git";
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if Format::of_file_or_template(name.as_ref()).is_some() {
                folder.files.extend(RelPath::new(path.join(name)));
            }
        } else if !NOT_SEARCHED.iter().any(|skipped| name == *skipped) {
            folder.below.push(path.join(name));
        }
    }
    folder
}

/// `None` while the file system's coarse clock could still give a further change the same stamp.
pub(super) fn reliable_stamp(metadata: &Metadata) -> Option<Stamp> {
    let age = SystemTime::now().duration_since(metadata.modified().ok()?).ok()?;
    (age > Duration::from_millis(20)).then(|| Stamp::from(metadata))
}
