//! A stage's folder in the user's cache: claiming one, and handling what commands leave in it.

use std::fs::{self, File, Permissions};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{Kind, StageRole, Unavailable, owner};
use crate::repo::{Project, create_private_dir};

/// A stage that has not been used for this long is removed.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// Marks a folder in an overlay's upper layer through which nothing of the lower layers shows.
pub const OPAQUE: &str = "user.overlay.opaque";

/// Locked for as long as it is held.
pub struct StageFolder {
    path: PathBuf,
    lock: File,
}

impl StageFolder {
    /// One that `session` has had before, or else one that no other session needs.
    pub fn claim(project: &Project, role: StageRole, kind: Kind, session: &str) -> Result<Self> {
        let parent = place_for(project)?;
        let prefix = format!("{role:?}-{kind:?}-").to_lowercase();
        let is_of_kind =
            |stage: &PathBuf| stage.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix));
        let own = owner::stages_of(&parent, session).into_iter().filter(is_of_kind);
        for path in own.chain((1..).map(|number: u64| parent.join(format!("{prefix}{number}")))) {
            let is_available = || !owner::is_reserved(&path) || owner::belongs_to(&path, session);
            // Asked again under the lock, and before it so that waiting stages still grow old.
            if is_available()
                && let Some(folder) = Self::lock(&path)?
                && is_available()
            {
                return Ok(folder);
            }
        }
        bail!("every stage is in use; close another Galley")
    }

    /// Creates the folder if need be. `None` if it is in use.
    pub fn lock(path: &Path) -> Result<Option<Self>> {
        let lock = create_private_dir(path).and_then(|()| File::create(path.join("lock")));
        let lock = lock.with_context(|| {
            format!("cannot create {}; set GALLEY_HOME to a folder that you can write", path.display())
        })?;
        match lock.try_lock() {
            // A sweep may have taken the folder away between the opening and the locking.
            Ok(()) if path.join("lock").exists() => Ok(Some(Self { path: path.canonicalize()?, lock })),
            Ok(()) | Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error).context("cannot lock a stage"),
        }
    }

    /// Removes the old stages of every project, in the background.
    pub fn sweep_others_once(&self) {
        static SWEPT: Once = Once::new();
        if let Some(stages) = self.path.ancestors().nth(2) {
            SWEPT.call_once(|| {
                let stages = stages.to_owned();
                let _ = std::thread::Builder::new().spawn(move || sweep(&stages));
            });
        }
    }
}

impl Drop for StageFolder {
    fn drop(&mut self) {
        let _ = self.lock.set_modified(SystemTime::now());
        // Closing is not enough while another thread's new child still has a copy of the descriptor.
        let _ = self.lock.unlock();
    }
}

pub fn sweep(stages: &Path) {
    for project in entries(stages).filter(|project| is_folder(project)) {
        for stage in entries(&project) {
            // Renamed first, so that a removal that is cut short leaves nothing that passes for a stage.
            let swept = stage.with_extension("swept");
            let lock = File::open(stage.join("lock")).ok().filter(|lock| {
                let used = lock.metadata().and_then(|lock| lock.modified());
                used.is_ok_and(|used| used.elapsed().is_ok_and(|age| age > KEPT_FOR)) && lock.try_lock().is_ok()
            });
            if stage == swept || (lock.is_some() && fs::rename(&stage, &swept).is_ok()) {
                let _ = remove(&swept);
                let _ = fs::remove_dir(&project);
            }
        }
    }
}

impl Deref for StageFolder {
    type Target = Path;
    fn deref(&self) -> &Path {
        &self.path
    }
}

/// A stage cannot lie inside the tree that it shows, which the cache does when the project is the home folder.
pub fn place_for(project: &Project) -> Result<PathBuf> {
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
    let is_ours =
        |folder: &Path| fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir() && found.uid() == user.as_raw());
    if inside(&spare) || create_private_dir(&spare).is_err() || !is_ours(&spare) {
        bail!(Unavailable("Galley's cache is inside the project; set GALLEY_HOME to a folder outside it".to_owned()));
    }
    Ok(spare.join(project.cache.file_name().unwrap_or_default()))
}

/// Removes a file, link or folder, also one that a command made read-only. It need not exist.
pub fn remove(path: &Path) -> io::Result<()> {
    remove_counting(path).map(drop)
}

/// Gives the number of files and links that went. Works at any depth.
pub fn remove_counting(top: &Path) -> io::Result<usize> {
    /// A folder further below `top` than this is first moved up, since the system cannot open a very long path.
    const MAX_BYTES_BELOW: usize = 200;
    match fs::symlink_metadata(top) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        Ok(found) if found.is_dir() => open_up(top, &found)?,
        _ => return fs::remove_file(top).map(|()| 1),
    }
    let mut folders = vec![top.to_owned()];
    let mut next = 0;
    let mut files = 0;
    while let Some(folder) = folders.get(next) {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let mut place = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(place)?;
                files += 1;
                continue;
            }
            open_up(&place, &entry.metadata()?)?;
            if next > 0 && place.as_os_str().len() > top.as_os_str().len() + MAX_BYTES_BELOW {
                let nearer = top.join(format!("{:032x}", fastrand::u128(..)));
                fs::rename(&place, &nearer)?;
                place = nearer;
            }
            folders.push(place);
        }
        next += 1;
    }
    folders.iter().rev().try_for_each(fs::remove_dir)?;
    Ok(files)
}

/// Gives the owner full use of a folder.
pub fn open_up(folder: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    match metadata.permissions().mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, Permissions::from_mode(mode | 0o700)),
    }
}

/// The first step of `path` below `top` that is not a real folder, or the whole path.
///
/// Commands can put links in a stage, so a path in it is never handed to the system unchecked.
pub fn first_non_folder(top: &Path, path: &Path) -> PathBuf {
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
pub fn make_folder(top: &Path, path: &Path) -> io::Result<()> {
    let obstacle = first_non_folder(top, path);
    if !is_folder(&obstacle) {
        remove(&obstacle)?;
    }
    fs::create_dir_all(top.join(path))
}

pub fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}

/// Removes `path` below `top`, unless a link lies on the way to it.
pub fn remove_below(top: &Path, path: &Path) -> io::Result<()> {
    reach(top, path).map_or(Ok(()), |found| remove(&found))
}

/// `path` below `top`, if only real folders lie on the way to it.
pub fn reach(top: &Path, path: &Path) -> Option<PathBuf> {
    Some(first_non_folder(top, path)).filter(|found| *found == top.join(path))
}

/// What a folder holds; nothing if it cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Sets the time of a file, or of a link itself.
pub fn set_modified(path: &Path, modified: SystemTime) -> io::Result<()> {
    use nix::sys::stat::{UtimensatFlags, utimensat};
    let time = modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().into();
    Ok(utimensat(nix::fcntl::AT_FDCWD, path, &time, &time, UtimensatFlags::NoFollowSymlink)?)
}

/// Copies a file or link with its time, cloning it where the file system can. `target` must not exist.
pub fn copy_file(source: &Path, metadata: &fs::Metadata, target: &Path) -> io::Result<()> {
    if metadata.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(source)?, target)?;
    } else {
        fs::copy(source, target)?;
    }
    set_modified(target, metadata.modified()?)
}

/// Tells whether a file or a folder's list has changed, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(u64, i64, i64);

impl Stamp {
    pub fn at(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().as_ref().map(Self::of)
    }

    /// For many paths in one open folder, which may itself be meant by an empty path.
    pub fn below(top: &File, path: &Path) -> Option<Self> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let found = nix::sys::stat::fstatat(top, path, nix::fcntl::AtFlags::AT_SYMLINK_NOFOLLOW).ok()?;
        Some(Self(
            found.st_size as u64,
            nanos(found.st_mtime, found.st_mtime_nsec),
            nanos(found.st_ctime, found.st_ctime_nsec),
        ))
    }

    /// The size, the modification time and the change time, which no program can set back.
    pub fn of(metadata: &fs::Metadata) -> Self {
        Self(
            metadata.len(),
            nanos(metadata.mtime(), metadata.mtime_nsec()),
            nanos(metadata.ctime(), metadata.ctime_nsec()),
        )
    }

    /// `None` while the file system's coarse clock could still give a further change the same time.
    pub fn settled(metadata: &fs::Metadata) -> Option<Self> {
        changed_at(metadata).elapsed().is_ok_and(|age| age > Duration::from_millis(20)).then(|| Self::of(metadata))
    }
}

fn nanos(secs: i64, nanos: i64) -> i64 {
    secs.wrapping_mul(1_000_000_000).wrapping_add(nanos)
}

/// The inode's change time, which unlike the modification time no program can set back.
pub fn changed_at(metadata: &fs::Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32)
}
