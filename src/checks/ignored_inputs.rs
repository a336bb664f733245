//! The ignored files that tests may read: installed packages, generated source, data and local settings.
//!
//! What the user's own builds and test runs write does not count, unless it is source code.

use std::collections::VecDeque;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::unwatched::Unwatched;
use crate::repo::products::{is_code, is_input, is_output_folder, is_record_folder};
use crate::repo::{Category, Hash, Ignores, Kind, RelPath, Stamp, View};
use crate::stage::{holds_packages, install_markers, site_packages};

/// For each ignored folder, from the top down. Of the folders past this, only their own times count on a save.
const MAX_ENTRIES: usize = 20_000;

/// Builds write these, but tests read all that is in them.
const GENERATED_INPUT_FOLDERS: [&str; 1] = ["generated"];

#[derive(Default)]
pub struct IgnoredInputs {
    /// The ignored files that lie beside source.
    pub loose_files: Vec<RelPath>,
    /// The files in ignored folders, apart from packages.
    pub files_in_folders: Vec<RelPath>,
    /// Full paths that change whenever packages, or the parts of a folder past the limit, do.
    pub markers: Vec<PathBuf>,
    /// The folders of which the fields above cover only a part.
    pub unwatched: Vec<Unwatched>,
}

impl IgnoredInputs {
    pub fn find(view: View<'_>) -> Self {
        let mut folders = vec![PathBuf::new()];
        view.walk(Path::new(""), &mut |path, kind| {
            if kind == Kind::Folder {
                folders.push(path.to_path_buf());
            }
            ControlFlow::Continue(())
        });
        Self::in_folders(view, &folders)
    }

    /// `source_folders` are all the folders that are not ignored, the root among them.
    pub fn in_folders(view: View<'_>, source_folders: &[PathBuf]) -> Self {
        let root = &view.project.root;
        let mut ignores = Ignores::new(view);
        let mut inputs = Self::default();
        for folder in source_folders {
            for (name, kind) in view.list(folder) {
                let Ok(path) = RelPath::new(folder.join(name)) else { continue };
                if !ignores.is_ignored(&path, kind == Kind::Folder) {
                    continue;
                }
                let place = root.join(&path);
                if kind != Kind::File && holds_packages(&place) {
                    inputs.add_packages(&place);
                }
                if kind == Kind::Folder {
                    inputs.add_folder(root, &path, &mut ignores);
                } else if ignores.category(&path, false) != Category::Tool && is_input(&place) {
                    inputs.loose_files.push(path);
                }
            }
        }
        // An active Python environment may be outside the project.
        for prefix in ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os) {
            inputs.markers.extend(install_markers(Path::new(&prefix)));
            if !Path::new(&prefix).starts_with(root) {
                inputs.unwatched.extend(site_packages(Path::new(&prefix)).map(Unwatched::Packages));
            }
        }
        inputs
    }

    fn add_packages(&mut self, place: &Path) {
        self.markers.extend(install_markers(place));
        self.unwatched.push(Unwatched::Packages(place.to_owned()));
    }

    fn add_unwatched(&mut self, place: PathBuf) {
        if !self.unwatched.iter().any(|known| known.place() == place) {
            self.unwatched.push(Unwatched::Other(place));
        }
    }

    fn add_folder(&mut self, root: &Path, top: &RelPath, ignores: &mut Ignores<'_>) {
        let mut entries_left = MAX_ENTRIES;
        let mut pending = VecDeque::from([top.clone()]);
        while let Some(folder) = pending.pop_front() {
            let place = root.join(&folder);
            if folder.file_name().is_some_and(is_record_folder) && folder == *top {
                continue;
            }
            if ignores.is_tool_folder(&folder) {
                if folder != *top && holds_packages(&place) {
                    self.add_packages(&place);
                }
                continue;
            }
            if folder == *top && is_for_builds(top) {
                self.add_unwatched(place.clone());
            }
            let mut entries: Vec<_> =
                fs::read_dir(&place).into_iter().flatten().flatten().take(entries_left + 1).collect();
            if entries.len() > entries_left {
                entries_left = 0;
                if !is_for_output(top) {
                    self.markers.push(place);
                    self.add_unwatched(root.join(top));
                }
                continue;
            }
            entries_left -= entries.len();
            entries.sort_by_cached_key(fs::DirEntry::file_name);
            for entry in entries {
                let Ok(path) = RelPath::new(folder.join(entry.file_name())) else { continue };
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push_back(path);
                } else if is_code(&path) || (!is_for_output(top) && is_input(&entry.path())) {
                    self.files_in_folders.push(path);
                }
            }
        }
    }

    /// Covers the installed packages and the ignored folders, by sizes and times.
    pub fn folders_fingerprint(&self, root: &Path) -> Hash {
        let files = self.files_in_folders.iter().map(|file| root.join(file));
        Hash::of_parts(files.chain(self.markers.iter().cloned()).filter_map(|place| {
            let stamp = Stamp::from(&fs::symlink_metadata(&place).ok()?);
            let numbers = [stamp.size.to_le_bytes(), stamp.modified.to_le_bytes(), stamp.changed.to_le_bytes()];
            Some([place.as_os_str().as_encoded_bytes(), numbers.as_flattened()].concat())
        }))
    }
}

/// Whether an ignored folder is a build's or, like `.idea`, a program's own.
pub fn is_for_output(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    let is_generated_input = GENERATED_INPUT_FOLDERS.iter().any(|known| name == *known);
    name.as_encoded_bytes().starts_with(b".") || (is_output_folder(name) && !is_generated_input)
}

/// Whether an ignored folder holds what a build made, which tests may read, and not what a running program keeps.
fn is_for_builds(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    is_output_folder(name) && is_for_output(folder) && name != "cache"
}
