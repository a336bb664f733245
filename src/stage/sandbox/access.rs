//! What a confined command may reach, worked out from the settings once for both back ends.

use std::fs;
use std::path::{Path, PathBuf};

use super::process::Variables;
use super::{credentials, remembered};
use crate::config::Net;
use crate::repo::{Project, RelPath};
use crate::stage::home::{self, Home, Needs};
use crate::stage::{Command, StageOptions};

/// The only devices that a confined command can open.
pub const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Every path here exists and has no link in it.
pub struct Access {
    pub home_folder: Option<PathBuf>,
    pub home: Home,
    /// Outside the project.
    pub hidden: Vec<PathBuf>,
    pub hidden_in_project: Vec<RelPath>,
    /// The same for `.gitattributes`, with what only old commits have.
    pub hidden_from_git: Vec<Vec<u8>>,
    /// Outside the project: no setting opens the user's tree.
    pub writable: Vec<PathBuf>,
    /// Wherever they lie.
    pub readable: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub ports: Vec<u16>,
    pub network: bool,
}

impl Access {
    pub fn new(
        project: &Project,
        options: &StageOptions,
        stage: &Path,
        closed: &[PathBuf],
        command: &Command,
        variables: &Variables,
    ) -> Self {
        let extras = &command.extras;
        let sandbox = &options.settings.sandbox;
        let folders = &options.folders;
        let root = &project.root;
        let home = folders.home.as_ref().and_then(|home| home.canonicalize().ok());
        let full = |path: &PathBuf| match ["~", "$HOME", "${HOME}"].iter().find_map(|home| path.strip_prefix(home).ok())
        {
            Some(rest) => Some(folders.home.as_ref()?.join(rest)),
            None => Some(root.join(path)),
        };
        let resolve = |paths: &[PathBuf]| -> Vec<PathBuf> {
            paths
                .iter()
                .filter_map(full)
                .filter(|path| path.exists())
                .filter_map(|path| path.canonicalize().ok())
                .collect()
        };
        let mut writable = resolve(&sandbox.writable);
        let sockets = resolve(&sandbox.sockets);

        let remembered = remembered::read(project);
        let named = [&sandbox.readable, &sandbox.writable, &sandbox.sockets, &remembered];
        let opened = named.into_iter().chain([&extras.opened, &extras.readable, &extras.writable]).flatten();
        let program = command.arguments.first().filter(|program| program.starts_with('/')).map(PathBuf::from);
        let plan = home::plan(&Needs {
            project,
            home: folders.home.as_deref(),
            variables,
            programs: &extras.programs.iter().chain(&program).filter_map(full).collect::<Vec<_>>(),
            readable: &opened.filter_map(full).collect::<Vec<_>>(),
            writable: &writable,
        });

        let mut usual = closed.to_vec();
        usual.extend(resolve(&credentials::of_user(home.as_deref())));
        usual.extend(plan.users_folders().flat_map(home::credential_files_in));
        usual.retain(|path| !plan.cleans(path));
        usual.extend(plan.exposed_settings());
        let named = resolve(&sandbox.readable);
        usual.retain(|path| !writable.contains(path) && !named.contains(path) && !path.starts_with("/dev"));
        let galleys =
            [&folders.config, &folders.data, &folders.cache, &project.data, &stage.join("..")].map(PathBuf::clone);
        let hidden = crate::policy::Hidden::new(&sandbox.hidden, root, home.as_deref());
        let all = usual.into_iter().chain(resolve(&galleys)).chain(hidden.existing().iter().cloned());

        // A hidden folder may hold something that the command needs, which then stays.
        let readable = resolve(&extras.readable);
        let own = resolve(&extras.writable);
        let needed: Vec<PathBuf> = sockets.iter().chain([root]).chain(&readable).chain(&own).cloned().collect();
        writable.extend(own);
        let mut all: Vec<PathBuf> = all.flat_map(|path| around(&path, &needed)).collect();
        all.sort();
        all.dedup_by(|inner, outer| inner.starts_with(outer));
        let in_project = |paths: &[PathBuf]| {
            paths.iter().filter_map(|path| RelPath::new(path.strip_prefix(root).ok()?).ok()).collect()
        };
        let hidden_in_project = in_project(&all);
        all.retain(|path| !path.starts_with(root));
        writable.retain(|path| !path.starts_with(root));
        Self {
            home_folder: home,
            home: plan.finish(&all),
            hidden: all,
            hidden_in_project,
            hidden_from_git: hidden.git_patterns(root),
            writable,
            readable,
            sockets,
            ports: sandbox.ports.clone(),
            network: sandbox.net == Net::Full,
        }
    }
}

/// The fewest files and folders that cover all of `top` but the `holes` in it. Links cover nothing.
pub fn around(top: &Path, holes: &[PathBuf]) -> Vec<PathBuf> {
    let holes: Vec<PathBuf> = holes.iter().filter(|hole| hole.starts_with(top)).cloned().collect();
    if holes.is_empty() {
        return vec![top.to_owned()];
    }
    if holes.iter().any(|hole| hole == top) {
        return Vec::new();
    }
    let entries = fs::read_dir(top).into_iter().flatten().flatten();
    let real = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    real.flat_map(|entry| around(&entry.path(), &holes)).collect()
}

/// The file system as a command on the copy back end may use it.
pub struct Grants {
    /// All else can be read, and nothing else written.
    pub closed: Vec<PathBuf>,
    /// The stage's own folders, which lie in a closed one.
    pub own: Vec<PathBuf>,
    /// What can be read although it lies in a closed folder.
    pub linked: Vec<PathBuf>,
    /// Folders whose names can be read even if a file in them is closed.
    pub listable: Vec<PathBuf>,
}
