//! File operations for folders that commands can write.
//!
//! A command can leave links, unreadable folders and very deep trees on a stage. These functions cope with all three.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::repo::{ReadError, RelPath, Version};

/// Removes a file, link or folder, also one that a command made read-only. It need not exist.
pub fn remove(path: &Path) -> io::Result<()> {
    remove_counting(path).map(drop)
}

/// As `remove`, and returns how many files and links were removed. It works at any depth.
pub fn remove_counting(top: &Path) -> io::Result<usize> {
    /// A folder further below `top` than this is first moved up, since the system cannot open a very long path.
    const MAX_BYTES_BELOW: usize = 200;
    match fs::symlink_metadata(top) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        Ok(found) if found.is_dir() => make_accessible(top, &found)?,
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
            make_accessible(&place, &entry.metadata()?)?;
            if next > 0 && place.as_os_str().len() > top.as_os_str().len() + MAX_BYTES_BELOW {
                let nearer = top.join(format!("{:032x}", fastrand::u128(..)));
                fs::rename(&place, &nearer)?;
                place = nearer;
            }
            folders.push(place);
        }
        next += 1;
    }
    for folder in folders.iter().rev() {
        fs::remove_dir(folder)?;
    }
    Ok(files)
}

/// Lets the owner read, write and enter a folder.
pub fn make_accessible(folder: &Path, metadata: &fs::Metadata) -> io::Result<()> {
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

/// Whether there is a folder at `path`, and not a link to one.
pub fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}

/// Removes `path` below `top`, unless a link lies on the way to it.
pub fn remove_below(top: &Path, path: &Path) -> io::Result<()> {
    match path_below(top, path) {
        Some(place) => remove(&place),
        None => Ok(()),
    }
}

/// `path` below `top`, if only real folders lie on the way to it.
pub fn path_below(top: &Path, path: &Path) -> Option<PathBuf> {
    Some(first_non_folder(top, path)).filter(|found| *found == top.join(path))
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

/// What a folder holds; nothing if it cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// What the folder at `path` below `top` holds, each entry as a path from `top`.
pub fn entries_below(top: &Path, path: &RelPath) -> impl Iterator<Item = RelPath> + use<> {
    let parent = path.clone();
    entries(&top.join(path)).filter_map(move |entry| RelPath::new(parent.join(entry.file_name()?)).ok())
}

/// Reads a regular file below `top`. It follows no link, on the way or at the end.
pub fn read_plain_file(top: &Path, path: &RelPath) -> Result<Option<Version>, ReadError> {
    match path_below(top, path) {
        Some(place) if is_plain_file(&place) => Version::read(&place),
        _ => Ok(None),
    }
}

/// Whether there is a regular file at `path`, and not a link to one.
pub fn is_plain_file(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_file())
}

/// Whether anything is at `path`, even a broken link.
pub fn is_present(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// Makes the folders above `path` below `top` real ones, removing whatever is in the way.
pub fn make_parent(top: &Path, path: &Path) -> io::Result<()> {
    make_folder(top, path.parent().unwrap_or(Path::new("")))
}

/// Removes the folders above `path` below `top`, up to the first that is not empty.
pub fn remove_empty_parents(top: &Path, path: &RelPath) {
    for parent in path.folders() {
        if fs::remove_dir(top.join(parent)).is_err() {
            break;
        }
    }
}

/// Puts a link to `target` at `place`, removing whatever is there.
pub fn replace_with_link(place: &Path, target: &Path) -> io::Result<()> {
    remove(place)?;
    std::os::unix::fs::symlink(target, place)
}
