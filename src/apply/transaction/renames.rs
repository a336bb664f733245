//! The renames that put one file in place, with fallbacks for file systems that lack `renameat2`'s flags.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, RenameFlags, renameat_with};

/// Swaps the two files.
pub fn exchange(temporary: &Path, target: &Path) -> io::Result<()> {
    match renameat_with(CWD, temporary, CWD, target, RenameFlags::EXCHANGE) {
        // Network file systems cannot swap. A hard link keeps hold of the old file instead.
        Err(rustix::io::Errno::INVAL | rustix::io::Errno::NOTSUP) => {
            let aside = aside_of(temporary);
            let linked = fs::hard_link(target, &aside).or_else(|_| fs::copy(target, &aside).map(drop));
            linked.and_then(|()| fs::rename(temporary, target)).and_then(|()| fs::rename(&aside, temporary))
        }
        outcome => Ok(outcome?),
    }
}

/// Where the old file waits on a file system that cannot swap. A leftover must be removed: it is a hard link to the
/// user's file, and a later copy onto it would empty that file.
pub fn aside_of(temporary: &Path) -> PathBuf {
    temporary.with_extension("old")
}

/// Moves `temporary` to where no file is, making its folders and clearing away empty ones in its place.
pub fn put_new(temporary: &Path, target: &Path) -> io::Result<()> {
    if fs::symlink_metadata(target).is_ok_and(|found| found.is_dir()) {
        remove_empty_folders(target)?;
    }
    if let Some(folder) = target.parent() {
        fs::create_dir_all(folder)?;
    }
    match renameat_with(CWD, temporary, CWD, target, RenameFlags::NOREPLACE) {
        Err(rustix::io::Errno::INVAL | rustix::io::Errno::NOTSUP) if fs::symlink_metadata(target).is_err() => {
            fs::rename(temporary, target)
        }
        outcome => Ok(outcome?),
    }
}

pub fn has_files(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| !entry.file_type().is_ok_and(|kind| kind.is_dir()) || has_files(&entry.path()))
}

fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}
