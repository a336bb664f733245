//! What a confined command finds in the user's home folder: nothing but what is listed here.
//!
//! `Plan` gathers the paths that tools need, and `Home` is the result, which both back ends enforce.

mod credential_files;
mod path_dependencies;
mod places;
mod plan;
mod settings;
mod skeleton;
mod toolchains;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use credential_files::credential_files_in;
pub use path_dependencies::{MANIFESTS, declared_by, installed_in, manifests, provides};
pub use places::Warming;
pub use plan::{Needs, plan};
pub use skeleton::Skeleton;

/// How commands see a path, and everything below it that has no entry of its own.
#[derive(Clone, Debug)]
pub enum Entry {
    /// A read-only folder that holds only the entries below it.
    Closed,
    /// The same, but commands can write it, and what they write stays on the stage.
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

#[derive(Debug, Default)]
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

    /// Whether commands are kept from what is really at `path`, which has no link in it.
    pub fn closes(&self, path: &Path) -> bool {
        matches!(self.entry_for(path), Some((_, Entry::Closed | Entry::Scratch)))
            && !self.listable.iter().any(|folder| path.starts_with(folder))
    }
}
