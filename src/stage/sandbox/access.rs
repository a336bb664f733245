//! What a confined command may reach, worked out from the settings once for both back ends.

use std::fs;
use std::path::{Path, PathBuf};

use super::lookups::LookupRecorder;
use super::process::Variables;
use super::{credentials, remembered};
use crate::config::Net;
use crate::policy::Hidden;
use crate::repo::{Project, RelPath};
use crate::stage::command::Command;
use crate::stage::home::{self, Home, Needs};
use crate::stage::options::StageOptions;

/// The only devices that a confined command can open.
pub const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub const SHARED_MEMORY: &str = "/dev/shm";

const HOME_SPELLINGS: [&str; 3] = ["~", "$HOME", "${HOME}"];

/// Every path here exists and has no link in it.
pub struct Access {
    pub home_folder: Option<PathBuf>,
    pub home: Home,
    /// Outside the project.
    pub hidden: Vec<PathBuf>,
    pub hidden_in_project: Vec<RelPath>,
    /// Opened folders that stay hidden, since they are too large to search for credential files.
    pub unsearched: Vec<PathBuf>,
    /// Patterns for `.gitattributes`. They also match hidden files that only old commits have.
    pub hidden_from_git: Vec<Vec<u8>>,
    /// Outside the project: no setting opens the user's tree.
    pub writable: Vec<PathBuf>,
    /// The command's own files, inside the project or outside it.
    pub readable: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub ports: Vec<u16>,
    pub network: bool,
    pub lookups: Option<LookupRecorder>,
}

impl Access {
    /// `credential_files` are the project's that must be hidden, since they have no stand-ins.
    pub fn new(
        project: &Project,
        options: &StageOptions,
        stage: &Path,
        credential_files: &[PathBuf],
        command: &Command,
        variables: &Variables,
    ) -> Self {
        let extras = &command.extras;
        let sandbox = &options.settings.sandbox;
        let folders = &options.folders;
        let root = &project.root;
        let home = folders.home.as_ref().and_then(|home| home.canonicalize().ok());
        let expand = |path: &PathBuf| expand_path(path, root, folders.home.as_deref());
        let resolve = |paths: &[PathBuf]| -> Vec<PathBuf> {
            let existing = paths.iter().filter_map(expand).filter(|path| path.exists());
            existing.filter_map(|path| path.canonicalize().ok()).collect()
        };
        let mut writable = resolve(&sandbox.writable);
        let sockets = resolve(&sandbox.sockets);

        let remembered = remembered::read(project);
        let opened_by_user = [&sandbox.readable, &sandbox.writable, &sandbox.sockets, &remembered, &extras.opened];
        let opened = opened_by_user.into_iter().chain([&extras.readable, &extras.writable]).flatten();
        let program = command.arguments.first().filter(|program| program.starts_with('/')).map(PathBuf::from);
        let plan = home::plan(&Needs {
            project,
            home: folders.home.as_deref(),
            variables,
            programs: &extras.programs.iter().chain(&program).filter_map(expand).collect::<Vec<_>>(),
            readable: &opened.filter_map(expand).collect::<Vec<_>>(),
            writable: &writable,
        });

        let galleys_folders = [&folders.config, &folders.data, &folders.cache, &project.data, &stage.join("..")];
        let mut always_hidden = resolve(&galleys_folders.map(PathBuf::clone));
        let hidden_by_setting = Hidden::new(&sandbox.hidden, root, home.as_deref());
        always_hidden.extend(hidden_by_setting.existing().iter().cloned());

        let mut hidden = credential_files.to_vec();
        hidden.extend(resolve(&credentials::of_user(home.as_deref())));
        // The project's own credential files get stand-ins.
        let skipped: Vec<PathBuf> = always_hidden.iter().chain([root]).cloned().collect();
        let mut unsearched = Vec::new();
        for folder in plan.users_folders() {
            match home::credential_files_in(folder, &skipped) {
                Some(files) => hidden.extend(files),
                None => unsearched.push(folder.to_owned()),
            }
        }
        hidden.retain(|path| !plan.serves_without_credentials(path));
        hidden.extend(plan.exposed_settings());
        // Naming a credential file in a setting opens it. A variable may name a device, as in `NETRC=/dev/null`.
        let named_readable = resolve(&sandbox.readable);
        hidden.retain(|path| !writable.contains(path) && !named_readable.contains(path) && !is_device_path(path));

        hidden.extend(always_hidden);
        hidden.extend(unsearched.iter().cloned());

        // A hidden folder may hold something that the command needs, which then stays.
        let readable = resolve(&extras.readable);
        let own_writable = resolve(&extras.writable);
        let mut needed: Vec<PathBuf> =
            sockets.iter().chain([root]).chain(&readable).chain(&own_writable).cloned().collect();
        needed.extend(project.git.as_ref().map(|git| git.common_folder()).filter(|folder| !folder.starts_with(root)));
        let mut hidden: Vec<PathBuf> = hidden.iter().flat_map(|path| around(path, &needed)).collect();
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let hidden_in_project =
            hidden.iter().filter_map(|path| RelPath::new(path.strip_prefix(root).ok()?).ok()).collect();
        hidden.retain(|path| !path.starts_with(root));
        writable.extend(own_writable);
        writable.retain(|path| !path.starts_with(root));
        Self {
            home_folder: home,
            home: plan.finish(&hidden),
            hidden,
            hidden_in_project,
            unsearched,
            hidden_from_git: hidden_by_setting.git_patterns(root),
            writable,
            readable,
            sockets,
            ports: sandbox.ports.clone(),
            network: sandbox.net == Net::Full,
            lookups: extras.lookups.clone().map(LookupRecorder::new),
        }
    }

    /// Says that a folder which the user opened is not open after all.
    pub fn caveat(&self) -> Option<String> {
        Some(format!(
            "{} stays hidden, since it has more than {} folders to search for credential files; \
             open a part of it, or list its large parts in `[sandbox] hidden`",
            self.unsearched.first()?.display(),
            home::MAX_SEARCHED_FOLDERS
        ))
    }
}

/// The full path that `spelled` means at the project's `root`. It may start with `~` or `$HOME`.
pub fn expand_path(spelled: &Path, root: &Path, home: Option<&Path>) -> Option<PathBuf> {
    match HOME_SPELLINGS.iter().find_map(|home| spelled.strip_prefix(home).ok()) {
        Some(rest) => Some(home?.join(rest)),
        None => Some(root.join(spelled)),
    }
}

/// Whether `path` is in `/dev`, and not among the ordinary files of shared memory.
pub fn is_device_path(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with(SHARED_MEMORY)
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

/// The file system as a command on the mirror may use it.
pub struct Grants {
    /// Every other path can be read.
    pub closed: Vec<PathBuf>,
    /// The stage's own folders, which can be written although they lie in a closed one.
    pub own: Vec<PathBuf>,
    /// What can be read although it lies in a closed folder.
    pub linked: Vec<PathBuf>,
    /// Folders whose names can be read even if a file in them is closed.
    pub listable: Vec<PathBuf>,
}
