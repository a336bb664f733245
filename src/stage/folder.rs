//! A stage's folder in the user's cache: claiming one, and handling what commands leave in it.

use std::fs::{self, File, Permissions};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Purpose, Unavailable};
use crate::repo::{Project, create_private_dir};

/// Locked for as long as it is held.
pub(super) struct StageFolder {
    path: PathBuf,
    _lock: File,
}

impl StageFolder {
    pub fn claim(project: &Project, purpose: Purpose) -> Result<Self> {
        let parent = place_for(project)?;
        let name = format!("{purpose:?}").to_lowercase();
        for number in 1.. {
            let path = parent.join(format!("{name}-{number}"));
            let lock = create_private_dir(&path).and_then(|()| File::create(path.join("lock")));
            let lock = lock.with_context(|| {
                format!("cannot create {}; set GALLEY_HOME to a folder that you can write", path.display())
            })?;
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path, _lock: lock }),
                Err(fs::TryLockError::WouldBlock) => {}
                Err(fs::TryLockError::Error(error)) => return Err(error).context("cannot lock a stage"),
            }
        }
        bail!("every stage is in use; close another Galley")
    }
}

impl Deref for StageFolder {
    type Target = Path;
    fn deref(&self) -> &Path {
        &self.path
    }
}

/// A stage cannot lie inside the tree that it shows, which the cache does when the project is the home folder.
fn place_for(project: &Project) -> Result<PathBuf> {
    let inside = |folder: &Path| {
        folder
            .ancestors()
            .find_map(|above| above.canonicalize().ok())
            .is_some_and(|real| real.starts_with(&project.root))
    };
    if !inside(&project.cache) {
        return Ok(project.cache.clone());
    }
    let user = nix::unistd::geteuid();
    let spare = std::env::temp_dir().join(format!("galley-{user}"));
    // Anyone can make a folder of that name first.
    let is_ours = |folder: &Path| {
        fs::symlink_metadata(folder)
            .is_ok_and(|found| found.is_dir() && std::os::unix::fs::MetadataExt::uid(&found) == user.as_raw())
    };
    if inside(&spare) || create_private_dir(&spare).is_err() || !is_ours(&spare) {
        bail!(Unavailable("Galley's cache is inside the project; set GALLEY_HOME to a folder outside it".to_owned()));
    }
    Ok(spare.join(project.cache.file_name().unwrap_or_default()))
}

/// Removes a file, link or folder, also one that a command made read-only. It need not exist.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => {
            open_up(path, &found)?;
            fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
            fs::remove_dir(path)
        }
        _ => fs::remove_file(path),
    }
}

/// Gives the owner full use of a folder.
pub(super) fn open_up(folder: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    match metadata.permissions().mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, Permissions::from_mode(mode | 0o700)),
    }
}

/// The first step of `path` below `top` that is not a real folder, or the whole path.
///
/// Commands can put links in a stage, so a path in it is never handed to the system unchecked.
pub(super) fn first_non_folder(top: &Path, path: &Path) -> PathBuf {
    let mut reached = top.to_owned();
    for name in path {
        reached.push(name);
        if !is_folder(&reached) {
            break;
        }
    }
    reached
}

/// Makes `path` below `top` a real folder, removing whatever is in the way.
pub(super) fn make_folder(top: &Path, path: &Path) -> io::Result<()> {
    let obstacle = first_non_folder(top, path);
    if !is_folder(&obstacle) {
        remove(&obstacle)?;
    }
    fs::create_dir_all(top.join(path))
}

pub(super) fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}
