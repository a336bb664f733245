//! The folders outside the user's own home that may hold private files: all but the system's and toolchains'.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::paths::{self, is_in_system, is_system_folder};

/// Each entry of these is someone's home folder.
const HOME_PARENTS: &str = "/home /Users";

/// Root's home, mounted disks, and the files of login sessions.
const OTHERS: &str = "/root /mnt /media /run/media /Volumes /run/user";

/// The folders at the top that belong to the system or hold its software, beside `paths::SYSTEM`.
const SYSTEM_AT_TOP: &str = "tmp var boot libx32 gnu cvmfs sw apps software Applications Developer private";

/// The same for `/var`, where macOS also keeps each user's temporary folder. The rest has mail, sites, logs and backups.
const SYSTEM_IN_VAR: &str = "lib cache db run lock opt local snap nix guix select folders";

/// These stay open if they lie in a private folder, or if a link leads from them into one.
const ALWAYS_NEEDED: &str = "/home/linuxbrew /etc/resolv.conf /etc/hosts /usr/local /tmp /var";

/// The folders that hold home folders. A site may keep them elsewhere, as in `/export/home`, where `home` then lies.
pub fn home_parents(home: Option<&Path>) -> Vec<PathBuf> {
    let mut parents: Vec<PathBuf> = HOME_PARENTS.split(' ').map(PathBuf::from).collect();
    let has_telling_name = |parent: &&Path| ["home", "homes", "users"].iter().any(|name| parent.ends_with(name));
    parents.extend(home.and_then(Path::parent).filter(has_telling_name).map(Path::to_owned));
    parents.retain(|parent| has_entries(parent));
    parents
}

pub fn others() -> Vec<PathBuf> {
    OTHERS.split(' ').map(PathBuf::from).filter(|folder| has_entries(folder)).collect()
}

/// The folders at the top and in `/var` that are not the system's, such as `/data`, `/srv` and `/var/www`.
pub fn beside_the_system() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for (parent, system) in [("/", SYSTEM_AT_TOP), ("/var", SYSTEM_IN_VAR)] {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let found = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
        folders.extend(found.filter(|path| !is_in_system(path) && !system.split(' ').any(|name| path.ends_with(name))));
    }
    folders.retain(|folder| has_entries(folder));
    folders
}

pub fn always_needed() -> impl Iterator<Item = &'static Path> {
    ALWAYS_NEEDED.split(' ').chain(paths::SYSTEM.split(' ')).map(Path::new)
}

/// Closing an empty folder would only cost each command two mounts.
fn has_entries(folder: &Path) -> bool {
    match fs::read_dir(folder) {
        Ok(mut entries) => entries.next().is_some(),
        Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
    }
}

/// The git checkouts directly in `folder`. Those among the system's folders, such as `/opt/homebrew`, are toolchains.
pub fn checkouts_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    folders.filter(|path| !is_in_system(path) && !is_system_folder(path) && path.join(".git").exists()).collect()
}

/// The folders, other than the system's, that the links directly in `folder` lead to.
pub fn link_targets_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let targets = links.filter_map(|link| link.path().canonicalize().ok());
    targets.filter(|target| target.is_dir() && !is_in_system(target) && !is_system_folder(target)).collect()
}
