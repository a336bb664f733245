//! Finds the files that extend Galley. The project's count only while they are what the user trusted.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::assignment::Assignment;
use super::inputs::Inputs;
use super::keys::{EXTENSION_KINDS, Key};
use super::trust::Trust;

const MAX_FILES: usize = 2_000;
const MAX_HASHED_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct Extension {
    pub path: PathBuf,
    /// The path to show: relative, if it is the project's.
    pub shown: String,
    pub is_trusted: bool,
}

impl Extension {
    /// Whether its file has this name, in any letter case.
    pub fn is_called(&self, name: &str) -> bool {
        self.path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// A hash of the names and contents of all the files beside and below it.
    pub fn fingerprint(&self) -> String {
        fingerprint(&files_in(self.folder()), Path::new(""))
    }
}

fn fingerprint(files: &[PathBuf], root: &Path) -> String {
    let mut hasher = Sha256::new();
    for path in files {
        let mut bytes = Vec::new();
        // A file that cannot be read counts as empty, so trust is asked for again once it can.
        if let Err(error) = File::open(path).and_then(|file| file.take(MAX_HASHED_BYTES).read_to_end(&mut bytes)) {
            tracing::warn!("cannot read {}: {error}", path.display());
        }
        hasher.update(Sha256::digest(path.strip_prefix(root).unwrap_or(path).as_os_str().as_encoded_bytes()));
        hasher.update(Sha256::digest(bytes));
    }
    hex::encode(hasher.finalize())
}

/// In the order of their paths.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let is_built = |entry: &ignore::DirEntry| {
        ["__pycache__", "target", "node_modules", ".git"].iter().any(|name| entry.file_name() == *name)
    };
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .follow_links(true)
        .max_depth(Some(8))
        .filter_entry(move |entry| !is_built(entry))
        .sort_by_file_name(Ord::cmp);
    walk.build().flatten().take(MAX_FILES).map(ignore::DirEntry::into_path).filter(|path| path.is_file()).collect()
}

/// The folders that other agents also read this kind from, both in the project and in the home folder.
fn shared_folders(kind: &str) -> &'static [&'static str] {
    if kind == "skills" { &[".claude", ".agents"] } else { &[] }
}

fn project_files(inputs: &Inputs, kind: &str) -> Vec<PathBuf> {
    shared_folders(kind)
        .iter()
        .chain(&inputs.compat.project_folders)
        .chain(&[".galley"])
        .flat_map(|folder| files_in(&inputs.project_root.join(folder).join(kind)))
        .collect()
}

fn shown(inputs: &Inputs, path: &Path) -> String {
    path.strip_prefix(&inputs.project_root).unwrap_or(path).display().to_string()
}

/// The project's files of one kind as a setting that needs trust: their names, and a hash of their contents.
fn as_setting(inputs: &Inputs, key: &'static Key) -> Option<Assignment> {
    const NAMED_FILES: usize = 12;
    let files = project_files(inputs, key.name);
    if files.is_empty() {
        return None;
    }
    let mut names: Vec<String> = files.iter().take(NAMED_FILES).map(|path| shown(inputs, path)).collect();
    if files.len() > NAMED_FILES {
        names.push(format!("and {} more", files.len() - NAMED_FILES));
    }
    Some(Assignment {
        key,
        value: vec![names.join(", "), fingerprint(&files, &inputs.project_root)].into(),
        source: "the project".to_owned(),
    })
}

pub(super) fn as_settings(inputs: &Inputs) -> Vec<Assignment> {
    EXTENSION_KINDS.iter().filter_map(|key| as_setting(inputs, key)).collect()
}

/// The files in each folder called `kind`: the user's, those that a variable names, and then the project's.
pub(super) fn find(inputs: &Inputs, trust: &Trust, kind: &str) -> Vec<Extension> {
    let extension = |path: PathBuf, is_trusted| Extension { shown: shown(inputs, &path), path, is_trusted };
    let mut found = Vec::new();
    for folder in users_folders(inputs, kind) {
        found.extend(files_in(&folder).into_iter().map(|path| extension(path, true)));
    }
    let setting = EXTENSION_KINDS.iter().find(|key| key.name == kind).and_then(|key| as_setting(inputs, key));
    let is_trusted = inputs.trusted || setting.is_some_and(|setting| trust.covers(&setting));
    found.extend(project_files(inputs, kind).into_iter().map(|path| extension(path, is_trusted)));
    found
}

fn users_folders(inputs: &Inputs, kind: &str) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Some(home) = &inputs.folders.home {
        folders.extend(shared_folders(kind).iter().map(|name| home.join(name).join(kind)));
    }
    folders.extend(inputs.compat.users_folders.iter().map(|folder| folder.join(kind)));
    folders.push(inputs.folders.config.join(kind));
    if matches!(kind, "plugins" | "shelves")
        && let Some(list) = inputs.variables.get(&format!("GALLEY_{}_DIR", kind.to_uppercase()))
    {
        // A later file wins, and the first folder of the list should.
        let named: Vec<PathBuf> = std::env::split_paths(list).collect();
        folders.extend(named.into_iter().rev().flat_map(std::path::absolute));
    }
    folders
}
