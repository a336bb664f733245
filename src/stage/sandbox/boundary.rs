//! Says which paths outside the project commands can read, and which closed ones a command went without.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::access::{Access, expand_path};
use super::environment;
use super::lookups::{Lookups, without_dots};
use super::mentions::Mentions;
use crate::policy::is_credential_file;
use crate::repo::Project;
use crate::stage::command::Command;
use crate::stage::exit::Exit;
use crate::stage::home::{self, Entry};
use crate::stage::options::StageOptions;

/// One question names no more paths than this.
const MAX_PATHS: usize = 12;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Ordinary tools look for these in the home folder, and no check passes for the lack of one: ignore rules, Node
/// packages above the project, terminal descriptions, and the records of update checks and telemetry.
const INCIDENTAL_NAMES: [&str; 9] = [
    ".git",
    ".gitignore",
    ".ignore",
    "node_modules",
    "package.json",
    "package-lock.json",
    ".terminfo",
    "configstore",
    "telemetry",
];

/// How confined commands see a path outside the project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// A toolchain, a package cache, or a path that the user opened.
    Open,
    /// In the home folder or another private one. The user can open it.
    Closed,
    /// A credential, or in `sandbox.hidden`. No question opens it.
    Hidden,
    /// The rest of the system, and settings that commands get a version of.
    Other,
}

pub struct Boundary {
    root: PathBuf,
    access: Access,
    /// The active Python environments.
    pythons: Vec<PathBuf>,
}

impl Boundary {
    /// The boundary that `command` has.
    pub fn new(project: &Project, options: &StageOptions, command: &Command) -> Self {
        let variables = environment::for_command(command, &project.root, options);
        let pythons = ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(|name| variables.get(OsStr::new(name)));
        Self {
            root: project.root.clone(),
            pythons: pythons.map(PathBuf::from).collect(),
            access: Access::new(project, options, &project.cache, &[], command, &variables),
        }
    }

    /// The real path that a command at the project's root means by `spelled`, if it exists.
    pub fn resolve(&self, spelled: &str) -> Option<PathBuf> {
        expand_path(spelled.as_ref(), &self.root, self.access.home_folder.as_deref())?.canonicalize().ok()
    }

    /// `path` has no link in it.
    pub fn visibility(&self, path: &Path) -> Visibility {
        let home = &self.access.home;
        if self.access.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return Visibility::Hidden;
        }
        match home.entry_for(path) {
            _ if path.starts_with(&self.root) => Visibility::Other,
            _ if home.closes(path) => Visibility::Closed,
            Some((_, Entry::Open | Entry::Cache(_) | Entry::Closed | Entry::Scratch)) => Visibility::Open,
            _ => Visibility::Other,
        }
    }

    /// Whether a question could open `path`. The home folder itself, and the others that lead to open paths, take a setting.
    fn can_open(&self, path: &Path) -> bool {
        let home = &self.access.home;
        let is_closed_checkout = || {
            !home.has_entry_below(path)
                && self.access.home_folder.as_deref() != Some(path)
                && path.join(".git").exists()
        };
        self.visibility(path) == Visibility::Closed
            && !self.root.starts_with(path)
            && (!home.leads_to_entry(path) || is_closed_checkout())
    }

    /// The repository or outermost package that a path is in, since a build needs more than the first file that it missed.
    fn enclosing_package(&self, path: &Path) -> PathBuf {
        let around: Vec<&Path> = path.ancestors().take_while(|above| self.can_open(above)).collect();
        let repository = around.iter().find(|folder| folder.join(".git").exists());
        let package = around.iter().rfind(|folder| home::has_manifest(folder));
        repository.or(package).copied().unwrap_or(path).to_owned()
    }

    /// What to ask the user for, so that commands can use these paths. One question covers every path dependency.
    pub fn to_open(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let mut wanted: BTreeSet<PathBuf> =
            paths.into_iter().filter(|path| self.can_open(path)).map(|path| self.enclosing_package(&path)).collect();
        if wanted.is_empty() {
            return Vec::new();
        }
        let dependencies = self.closed_dependencies();
        if dependencies.iter().any(|dependency| wanted.contains(dependency)) {
            wanted.extend(dependencies);
        }
        let mut wanted: Vec<PathBuf> = wanted.into_iter().collect();
        wanted.dedup_by(|inner, outer| inner.starts_with(outer));
        wanted.truncate(MAX_PATHS);
        wanted
    }

    /// The project's path dependencies, and theirs.
    fn closed_dependencies(&self) -> Vec<PathBuf> {
        let mut seen = BTreeSet::new();
        let mut pending = home::declared_by(&self.root);
        while let Some(package) = pending.pop()
            && seen.len() < 4 * MAX_PATHS
        {
            if !package.starts_with(&self.root) && seen.insert(package.clone()) {
                pending.extend(home::declared_by(&package));
            }
        }
        seen.iter().filter(|package| self.can_open(package)).map(|package| self.enclosing_package(package)).collect()
    }

    /// The closed paths that exist, and that a script looked for or that its `source` names.
    ///
    /// Each is the path as the script spelled it, since opening that also opens the links on the way.
    pub fn withheld_from(&self, lookups: &Lookups, source: &str) -> Vec<PathBuf> {
        let looked_for = lookups.paths();
        let mut withheld = BTreeSet::new();
        for path in &looked_for {
            let Some(closed) = self.closed_part(path).filter(|closed| !self.is_incidental(closed)) else { continue };
            // A tool that creates a folder for its records first looks for each folder above that.
            let mut below = looked_for.range::<PathBuf, _>(path..).take_while(|later| later.starts_with(path)).skip(1);
            if !(closed == *path && below.any(|inner| self.is_incidental(inner))) {
                withheld.insert(closed);
            }
        }

        let named = Mentions::find(&[source.to_owned()], Exit::Code(1), "").outside_project;
        for spelled in named {
            let path = expand_path(spelled.as_ref(), &self.root, self.access.home_folder.as_deref());
            withheld.extend(path.filter(|path| path.is_file()).and_then(|path| self.closed_part(&without_dots(&path))));
        }
        let mut withheld: Vec<PathBuf> = withheld.into_iter().collect();
        withheld.dedup_by(|inner, outer| inner.starts_with(outer));
        withheld.truncate(MAX_PATHS);
        withheld
    }

    /// What must be opened for a command to reach `path`, after following the links that it can see.
    ///
    /// `None` if the command reaches it, if it does not exist, or if it is hidden.
    fn closed_part(&self, path: &Path) -> Option<PathBuf> {
        if self.visibility(&path.canonicalize().ok()?) == Visibility::Hidden {
            return None;
        }
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let first_link = path.ancestors().filter(|above| above.is_symlink()).last();
            let Some(link) = first_link.filter(|link| !self.can_open(link)) else {
                return self.can_open(&path).then_some(path);
            };
            // A credential file is served through its link.
            if link.starts_with(&self.root) && is_credential_file(link) {
                return None;
            }
            let target = link.parent()?.join(link.read_link().ok()?);
            path = without_dots(&target.join(path.strip_prefix(link).ok()?));
        }
        None
    }

    /// Whether a closed path is a cache, a tool's state, a folder that many tools share, or has an incidental name.
    fn is_incidental(&self, path: &Path) -> bool {
        let home = &self.access.home;
        let Some((closed_folder, Entry::Closed)) = home.entry_for(path) else { return true };
        let is_state_or_shared = home.variables().iter().any(|variable| match variable.name {
            "XDG_STATE_HOME" => path.starts_with(&variable.path),
            "XDG_CONFIG_HOME" | "XDG_DATA_HOME" => variable.path.starts_with(path),
            _ => false,
        });
        let mut names = path.strip_prefix(closed_folder).unwrap_or(path).iter();
        is_state_or_shared || names.any(|name| INCIDENTAL_NAMES.iter().any(|incidental| name == *incidental))
    }

    /// The closed paths that a confined command went without, judged by its line and by what it printed.
    pub fn missed_by(
        project: &Project,
        options: &StageOptions,
        command: &Command,
        exit: Exit,
        printed: &str,
    ) -> Vec<PathBuf> {
        let mentions = Mentions::find(&command.arguments, exit, printed);
        let linked: BTreeSet<PathBuf> =
            mentions.in_project.iter().filter_map(|path| behind_link(&project.root, path)).collect();
        if mentions.outside_project.is_empty() && mentions.modules.is_empty() && linked.is_empty() {
            return Vec::new();
        }

        let boundary = Self::new(project, options, command);
        let mut missed: Vec<PathBuf> =
            mentions.outside_project.iter().filter_map(|path| boundary.resolve(path)).chain(linked).collect();
        // Node and Python name the module, and not the path behind its link.
        if !mentions.modules.is_empty() {
            let installed = home::installed_in(&project.root, boundary.pythons.iter().cloned());
            let packages = installed.into_iter().chain(home::declared_by(&project.root));
            missed.extend(
                packages.filter(|package| mentions.modules.iter().any(|module| home::provides(package, module))),
            );
        }
        boundary.to_open(missed)
    }
}

/// Where a link on the way to a path in the project leads out of it. A credential file is served through its link.
fn behind_link(root: &Path, spelled: &str) -> Option<PathBuf> {
    let mut place = root.to_owned();
    for part in root.join(spelled).strip_prefix(root).ok()?.iter().take_while(|part| *part != "..") {
        place.push(part);
        if place.symlink_metadata().ok()?.is_symlink() && !is_credential_file(&place) {
            place = place.canonicalize().ok()?;
            if !place.starts_with(root) {
                return Some(place);
            }
        }
    }
    None
}
