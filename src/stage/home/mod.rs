//! What a confined command finds in the user's home folder and other private folders: nothing but what is listed here.
//!
//! `needs` gathers the paths that tools need in a `Plan`. `Home` is the result, which both back ends enforce.

mod credential_files;
mod needs;
mod path_dependencies;
mod paths;
mod places;
mod plan;
mod private_folders;
mod settings;
mod skeleton;
mod toolchains;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use credential_files::{MAX_SEARCHED_FOLDERS, credential_files_in};
pub use needs::{Needs, plan};
pub use path_dependencies::{declared_by, has_manifest, installed_in, manifests, path_dependencies_of, provides};
pub use places::Warming;
pub use skeleton::Skeleton;

/// How commands see a path, and everything below it that has no entry of its own.
#[derive(Clone, Debug)]
pub enum Entry {
    /// A read-only folder that holds only the entries below it.
    Closed,
    /// Like `Closed`, but commands can write it, and what they write stays on the stage.
    Scratch,
    /// The user's package cache. What commands write to it stays on the stage.
    Cache(Warming),
    /// As it really is.
    Open,
    /// The stage's view of the project.
    Project,
    /// A link on the way to another entry, with the path that it ends at.
    Link(PathBuf),
    /// A settings file in which there is no credential.
    Settings(Vec<u8>),
    /// What is left of a settings file without its credentials.
    CleanedSettings(Vec<u8>),
}

#[derive(Debug)]
pub struct Home {
    /// No path has a link before its last name.
    entries: BTreeMap<PathBuf, Entry>,
    /// The folders that were opened whole, though some of what is in them may be hidden.
    listable: Vec<PathBuf>,
    /// Where each variable that names one of these places leads.
    variables: Vec<Variable>,
}

#[derive(Debug)]
pub struct Variable {
    pub name: &'static str,
    pub path: PathBuf,
    /// Whether the user set it. If not, tools work the path out from `HOME`.
    pub is_set: bool,
}

impl Home {
    fn new(variables: Vec<Variable>) -> Self {
        Self { entries: BTreeMap::new(), listable: Vec::new(), variables }
    }

    fn insert(&mut self, path: PathBuf, entry: Entry) {
        self.entries.insert(path, entry);
    }

    fn add_listable(&mut self, folder: PathBuf) {
        self.listable.push(folder);
    }

    /// Each folder comes before what is in it.
    pub fn entries(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.entries.iter().map(|(path, entry)| (path.as_path(), entry))
    }

    pub fn listable(&self) -> &[PathBuf] {
        &self.listable
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The entry that decides how `path` is seen. With none, the path is outside every closed folder.
    pub fn entry_for<'p>(&self, path: &'p Path) -> Option<(&'p Path, &Entry)> {
        path.ancestors().find_map(|above| Some((above, self.entries.get(above)?)))
    }

    /// Whether `path` lies inside another entry.
    pub fn is_nested(&self, path: &Path) -> bool {
        path.parent().is_some_and(|parent| self.entry_for(parent).is_some())
    }

    /// Whether there is an entry at `path` or below it.
    pub fn leads_to_entry(&self, path: &Path) -> bool {
        self.entries.range(path.to_owned()..).next().is_some_and(|(first, _)| first.starts_with(path))
    }

    pub fn has_entry_below(&self, folder: &Path) -> bool {
        let mut later = self.entries.range(folder.to_owned()..).map(|(path, _)| path);
        later.find(|path| *path != folder).is_some_and(|next| next.starts_with(folder))
    }

    /// Whether commands cannot read what is really at `path`, which has no link in it.
    pub fn closes(&self, path: &Path) -> bool {
        matches!(self.entry_for(path), Some((_, Entry::Closed | Entry::Scratch)))
            && !self.listable.iter().any(|folder| path.starts_with(folder))
    }
}
