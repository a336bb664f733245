//! Says which paths outside the project commands can read, and which closed ones a command went without.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::access::Access;
use super::environment;
use crate::policy::{is_credential_file, without_prose};
use crate::repo::Project;
use crate::stage::home::{self, Entry, MANIFESTS};
use crate::stage::{Command, Exit, StageOptions};

/// How programs say that they did not get a file, in lower case.
const SIGNS: [&str; 16] = [
    "no such file",
    "permission denied",
    "not permitted",
    "not found",
    "not exist",
    "not an existing",
    "not a directory",
    "no module named",
    "enoent",
    "eacces",
    "cannot ",
    "can't ",
    "could not ",
    "couldn't ",
    "unable to ",
    "failed to ",
];

/// These speak of a write, which opening a path does not allow.
const SIGNS_OF_WRITING: [&str; 4] = ["cannot create", "cannot touch", "cannot remove", "read-only file system"];

/// The name of a module that was not found follows these, in quotes.
const MISSING_MODULE: [&str; 6] = [
    "No module named ",
    "Cannot find module ",
    "Cannot find package ",
    "Could not resolve ",
    "Can't resolve ",
    "resolve import ",
];

/// A sign speaks of the paths within this many lines of it.
const NEARBY_LINES: usize = 3;

/// One question names no more paths than this.
const MAX_PATHS: usize = 12;

/// How confined commands see a path outside the project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// A toolchain, a package cache, or a path that the user opened.
    Open,
    /// In the home folder. The user can open it.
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
    /// As it is for `command`.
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
        let path = Path::new(spelled);
        match ["~", "$HOME", "${HOME}"].iter().find_map(|home| path.strip_prefix(home).ok()) {
            Some(rest) => self.access.home_folder.as_ref()?.join(rest),
            None => self.root.join(path),
        }
        .canonicalize()
        .ok()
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
        self.visibility(path) == Visibility::Closed
            && !self.access.home.leads_to_entry(path)
            && !self.root.starts_with(path)
    }

    /// The repository or outermost package that a path is in, since a build needs more than the first file that it missed.
    fn whole(&self, path: &Path) -> PathBuf {
        let around: Vec<&Path> = path.ancestors().take_while(|above| self.can_open(above)).collect();
        let repository = around.iter().find(|folder| folder.join(".git").exists());
        let package = around.iter().rfind(|folder| is_package(folder));
        repository.or(package).copied().unwrap_or(path).to_owned()
    }

    /// What to ask the user for, so that commands can use these paths. One question covers every path dependency.
    pub fn to_open(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let mut wanted: BTreeSet<PathBuf> =
            paths.into_iter().filter(|path| self.can_open(path)).map(|path| self.whole(&path)).collect();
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
        while let Some(package) = pending.pop().filter(|_| seen.len() < 4 * MAX_PATHS) {
            if !package.starts_with(&self.root) && seen.insert(package.clone()) {
                pending.extend(home::declared_by(&package));
            }
        }
        seen.iter().filter(|package| self.can_open(package)).map(|package| self.whole(package)).collect()
    }

    /// The closed paths that a confined command went without, judged by its line and by what it printed.
    pub fn missed_by(
        project: &Project,
        options: &StageOptions,
        command: &Command,
        exit: Exit,
        printed: &str,
    ) -> Vec<PathBuf> {
        let is_write = |line: &str| {
            let line = line.to_ascii_lowercase();
            SIGNS_OF_WRITING.iter().any(|sign| line.contains(sign))
        };
        let lines: Vec<&str> = printed.lines().filter(|line| !is_write(line)).collect();
        let arguments: Vec<String> = command.arguments.iter().map(|argument| without_prose(argument)).collect();
        let is_sign = |line: &str| {
            let line = line.to_ascii_lowercase();
            SIGNS.iter().any(|sign| line.contains(sign))
        };
        let signs: Vec<bool> = lines.iter().map(|line| is_sign(line)).collect();
        // A pipe into `tail` hides a failure, so the exit code alone does not decide.
        let near_sign = |number: &usize| {
            signs[number.saturating_sub(NEARBY_LINES)..signs.len().min(number + NEARBY_LINES + 1)].contains(&true)
        };
        let mut words: BTreeSet<&str> =
            (0..lines.len()).filter(near_sign).flat_map(|number| paths_in(lines[number])).collect();
        if matches!(exit, Exit::Code(1..)) {
            words.extend(arguments.iter().flat_map(|argument| paths_in(argument)));
        }
        let modules: BTreeSet<&str> = lines.iter().filter_map(|line| missing_module(line)).collect();
        // A pattern such as `data/*` just matches nothing, so a path through a link counts even if all went well.
        let named: Vec<&str> =
            arguments.iter().flat_map(|line| words_in(line)).filter(|word| !word.is_empty()).collect();
        let in_errors = lines.iter().zip(&signs).filter(|(_, is_sign)| **is_sign).flat_map(|(line, _)| words_in(line));
        let mut inner: BTreeSet<String> = named
            .iter()
            .copied()
            .filter(|word| word.trim_end_matches('/').contains('/'))
            .chain(in_errors)
            .map(str::to_owned)
            .collect();
        // On the copy, a command can enter a closed folder, and its errors then name only the files there.
        inner.extend(named.windows(2).filter(|pair| pair[0] == "cd").map(|pair| pair[1].to_owned()));
        for module in modules.iter().map(|module| module.replace('.', "/")) {
            inner.extend(["", "src/"].map(|folder| format!("{folder}{}", module.trim_start_matches('/'))));
        }
        let linked: BTreeSet<PathBuf> = inner.iter().filter_map(|word| behind_link(&project.root, word)).collect();
        if words.is_empty() && modules.is_empty() && linked.is_empty() {
            return Vec::new();
        }

        let boundary = Self::new(project, options, command);
        let mut missed: Vec<PathBuf> = words.iter().filter_map(|word| boundary.resolve(word)).chain(linked).collect();
        // Node and Python name the module, and not the path behind its link.
        if !modules.is_empty() {
            let installed = home::installed_in(&project.root, boundary.pythons.iter().cloned());
            let packages = installed.into_iter().chain(home::declared_by(&project.root));
            missed.extend(packages.filter(|package| modules.iter().any(|module| home::provides(package, module))));
        }
        boundary.to_open(missed)
    }
}

fn is_package(folder: &Path) -> bool {
    MANIFESTS.iter().any(|name| folder.join(name).is_file())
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

fn words_in(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "\"'`‘’:=,;()[]<>|&".contains(c))
}

/// The words in a line that could be paths outside the project. One in quotes may have spaces.
fn paths_in(line: &str) -> impl Iterator<Item = &str> {
    let quoted = line.split(['"', '\'', '`', '‘', '’', ':', '\n']).map(str::trim);
    let words =
        words_in(line).map(|word| word.trim_end_matches(['.', '*']).trim_start_matches("-I").trim_start_matches("-L"));
    quoted
        .chain(words)
        .filter(|word| ["/", "~/", "../", "$HOME/", "${HOME}/"].iter().any(|start| word.starts_with(start)))
}

fn missing_module(line: &str) -> Option<&str> {
    let (_, rest) = MISSING_MODULE.iter().find_map(|words| line.split_once(words))?;
    rest.split(['\'', '"']).find(|part| !part.is_empty())
}
