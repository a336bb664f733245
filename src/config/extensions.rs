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

impl Extension {
    /// Its file's name is this one, in any letter case.
    pub fn is_called(&self, name: &str) -> bool {
        self.path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Of the names and contents of all the files beside and below it.
    pub fn fingerprint(&self) -> String {
        fingerprint(&files_in(self.folder()), Path::new(""))
    }
}

fn fingerprint(files: &[PathBuf], root: &Path) -> String {
    let mut hasher = Sha256::new();
    for path in files {
        let mut bytes = Vec::new();
        let _ = File::open(path).and_then(|file| file.take(MAX_HASHED_BYTES).read_to_end(&mut bytes));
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

/// Agents share their skills, in the project and in the home folder alike.
fn shared_folders(kind: &str) -> &'static [&'static str] {
    if kind == "skills" { &[".claude", ".agents"] } else { &[] }
}

fn project_files(inputs: &Inputs, kind: &str) -> Vec<PathBuf> {
    shared_folders(kind)
        .iter()
        .chain(&inputs.others.project_folders)
        .chain(&[".galley"])
        .flat_map(|folder| files_in(&inputs.project_root.join(folder).join(kind)))
        .collect()
}

fn shown(inputs: &Inputs, path: &Path) -> String {
    path.strip_prefix(&inputs.project_root).unwrap_or(path).display().to_string()
}

/// The project's files of one kind as a setting that needs trust: their names, and a hash of their contents.
fn as_setting(inputs: &Inputs, key: &'static Key) -> Option<Assignment> {
    let files = Some(project_files(inputs, key.name)).filter(|files| !files.is_empty())?;
    let mut names: Vec<String> = files.iter().take(12).map(|path| shown(inputs, path)).collect();
    names.extend((files.len() > names.len()).then(|| format!("and {} more", files.len() - 12)));
    Some(Assignment {
        key,
        value: vec![names.join(", "), fingerprint(&files, &inputs.project_root)].into(),
        source: "the project".to_owned(),
    })
}

pub(super) fn as_settings(inputs: &Inputs) -> Vec<Assignment> {
    EXTENSION_KINDS.iter().filter_map(|key| as_setting(inputs, key)).collect()
}

impl Config {
    /// The files in each folder called `kind`: the user's, those that a variable names, and then the project's.
    pub fn extensions(&self, kind: &str) -> Vec<Extension> {
        let inputs = &self.inputs;
        let now = EXTENSION_KINDS.iter().find(|key| key.name == kind).and_then(|key| as_setting(inputs, key));
        let is_trusted = inputs.trusted || now.is_some_and(|now| self.trust.covers(&now));
        let shared =
            inputs.folders.home.iter().flat_map(|home| shared_folders(kind).iter().map(|name| home.join(name)));
        let own = inputs.others.users_folders.iter().chain([&inputs.folders.config]).cloned();
        let variable = ["plugins", "shelves"].contains(&kind).then(|| format!("GALLEY_{}_DIR", kind.to_uppercase()));
        let named: Vec<PathBuf> =
            variable.and_then(|name| inputs.variables.get(&name)).into_iter().flat_map(std::env::split_paths).collect();
        let named = named.into_iter().rev().flat_map(std::path::absolute);
        let users = shared.chain(own).map(|folder| folder.join(kind)).chain(named).flat_map(|folder| files_in(&folder));
        let found = users
            .map(|path| (path, true))
            .chain(project_files(inputs, kind).into_iter().map(|path| (path, is_trusted)));
        found.map(|(path, is_trusted)| Extension { shown: shown(inputs, &path), path, is_trusted }).collect()
    }
}
