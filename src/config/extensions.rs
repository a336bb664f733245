//! Finds the files that extend Galley. The project's count only while they are what the user trusted.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::keys::{EXTENSION_KINDS, Key};
use super::layers::Assignment;
use super::{Config, Inputs};

const MAX_FILES: usize = 2_000;
const MAX_HASHED_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct Extension {
    pub path: PathBuf,
    /// Relative, if it is the project's.
    pub shown: String,
    pub is_trusted: bool,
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

fn project_files(inputs: &Inputs, kind: &str) -> Vec<PathBuf> {
    inputs
        .others
        .project_folders
        .iter()
        .chain(&[".galley"])
        .flat_map(|folder| files_in(&inputs.project_root.join(folder).join(kind)))
        .collect()
}

fn shown(inputs: &Inputs, path: &Path) -> String {
    path.strip_prefix(&inputs.project_root).unwrap_or(path).display().to_string()
}

/// The project's files of one kind as a setting that needs trust: their names, and a hash of their contents.
fn as_setting(inputs: &Inputs, key: &'static Key) -> Option<Assignment> {
    let (files, mut hasher) = (Some(project_files(inputs, key.name)).filter(|files| !files.is_empty())?, Sha256::new());
    for path in &files {
        let mut bytes = Vec::new();
        let _ = File::open(path).and_then(|file| file.take(MAX_HASHED_BYTES).read_to_end(&mut bytes));
        hasher.update(Sha256::digest(shown(inputs, path)));
        hasher.update(Sha256::digest(bytes));
    }
    let mut names: Vec<String> = files.iter().take(12).map(|path| shown(inputs, path)).collect();
    names.extend((files.len() > names.len()).then(|| format!("and {} more", files.len() - 12)));
    Some(Assignment {
        key,
        value: vec![names.join(", "), hex::encode(hasher.finalize())].into(),
        source: "the project".to_owned(),
    })
}

pub(super) fn as_settings(inputs: &Inputs) -> Vec<Assignment> {
    EXTENSION_KINDS.iter().filter_map(|key| as_setting(inputs, key)).collect()
}

impl Config {
    /// The files in each folder called `kind`: the user's, and then the project's.
    pub fn extensions(&self, kind: &str) -> Vec<Extension> {
        let inputs = &self.inputs;
        let now = EXTENSION_KINDS.iter().find(|key| key.name == kind).and_then(|key| as_setting(inputs, key));
        let is_trusted = inputs.trusted || now.is_some_and(|now| self.trust.covers(&now));
        let users = inputs
            .others
            .users_folders
            .iter()
            .chain([&inputs.folders.config])
            .flat_map(|folder| files_in(&folder.join(kind)));
        let found = users
            .map(|path| (path, true))
            .chain(project_files(inputs, kind).into_iter().map(|path| (path, is_trusted)));
        found.map(|(path, is_trusted)| Extension { shown: shown(inputs, &path), path, is_trusted }).collect()
    }
}
