//! Moves a folder that an overlay cannot rename.
//!
//! A new folder gets a hard link to each file, which makes the overlay copy that file up. The new folder is renamed to
//! the destination, and only then is the old one removed. So the destination appears whole, and a move that fails loses
//! nothing. No step follows a link or enters another mount, so a path that the sandbox hides is never copied.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{
    self, AtFlags, Dir, FileType, Gid, Mode, OFlags, RenameFlags, ResolveFlags, Stat, Timespec, Timestamps, Uid,
};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use crate::stage::changes::classify::MAX_LEVELS;

/// A name in an open folder.
pub(super) struct Entry {
    pub(super) parent: OwnedFd,
    pub(super) name: OsString,
}

/// The names that were linked. Only these are removed, so a file that is written during the move is not lost.
#[derive(Default)]
struct Linked {
    files: Vec<OsString>,
    folders: Vec<(OsString, Linked)>,
}

/// Fails with `EXDEV` if a mount lies in the folder.
pub(super) fn move_folder(caller: &Caller<'_>, from: &Entry, to: &Entry, flags: RenameFlags) -> Result<()> {
    let temporary = temporary_name();
    let mut linked = Linked::default();
    let moved = link_tree(caller, (&from.parent, &from.name), (&to.parent, &temporary), &mut linked, 0)
        .and_then(|()| fs::renameat_with(&to.parent, &temporary, &to.parent, &to.name, flags));
    let removed = match moved {
        Ok(()) => remove_tree(&from.parent, &from.name, &linked),
        Err(_) => remove_tree(&to.parent, &temporary, &linked),
    };
    moved.and(removed)
}

/// Replaces a folder with an equal one that the overlay can rename.
pub(super) fn make_renamable(caller: &Caller<'_>, folder: &Entry) -> Result<()> {
    let aside = Entry { parent: rustix::io::fcntl_dupfd_cloexec(&folder.parent, 0)?, name: temporary_name() };
    move_folder(caller, folder, &aside, RenameFlags::empty())?;
    fs::renameat(&aside.parent, &aside.name, &folder.parent, &folder.name)
}

fn temporary_name() -> OsString {
    format!(".galley-move-{:016x}", fastrand::u64(..)).into()
}

fn open_folder(parent: &OwnedFd, name: &OsStr) -> Result<OwnedFd> {
    let how = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    fs::openat2(parent, name, how, Mode::empty(), ResolveFlags::NO_XDEV | ResolveFlags::NO_SYMLINKS)
}

/// Makes the folder `to`, with a link to each file in `from`. `linked` has what was made, even after a failure.
fn link_tree(
    caller: &Caller<'_>,
    from: (&OwnedFd, &OsStr),
    to: (&OwnedFd, &OsStr),
    linked: &mut Linked,
    level: usize,
) -> Result<()> {
    if level > MAX_LEVELS {
        return Err(Errno::XDEV);
    }
    let old = open_folder(from.0, from.1)?;
    let status = fs::fstat(&old)?;
    fs::mkdirat(to.0, to.1, Mode::RWXU)?;
    let new = open_folder(to.0, to.1)?;
    for entry in Dir::read_from(&old)?.collect::<Result<Vec<_>>>()? {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        // A cancelled command does not wait for a large folder.
        caller.require_waiting()?;
        let kind = FileType::from_raw_mode(fs::statat(&old, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
        if kind == FileType::Directory {
            let mut below = Linked::default();
            let outcome = link_tree(caller, (&old, name), (&new, name), &mut below, level + 1);
            linked.folders.push((name.to_owned(), below));
            outcome?;
        } else {
            fs::linkat(&old, name, &new, name, AtFlags::empty())?;
            linked.files.push(name.to_owned());
        }
    }
    copy_attributes(&status, &new)
}

fn copy_attributes(status: &Stat, folder: &OwnedFd) -> Result<()> {
    if let Err(error) = fs::fchown(folder, Some(Uid::from_raw(status.st_uid)), Some(Gid::from_raw(status.st_gid))) {
        tracing::debug!("cannot give a moved folder its owner: {error}");
    }
    fs::fchmod(folder, Mode::from_raw_mode(status.st_mode & 0o7777))?;
    let last_access = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT };
    let last_modification = Timespec { tv_sec: status.st_mtime as _, tv_nsec: status.st_mtime_nsec as _ };
    fs::futimens(folder, &Timestamps { last_access, last_modification })
}

/// Removes the `linked` names from a folder, and then the folder. What has gone already is no failure.
fn remove_tree(parent: &OwnedFd, name: &OsStr, linked: &Linked) -> Result<()> {
    let unless_gone =
        |outcome: Result<()>| outcome.or_else(|error| if error == Errno::NOENT { Ok(()) } else { Err(error) });
    let folder = match open_folder(parent, name) {
        Ok(folder) => folder,
        Err(error) => return unless_gone(Err(error)),
    };
    let mode = Mode::from_raw_mode(fs::fstat(&folder)?.st_mode & 0o7777);
    if !mode.contains(Mode::RWXU) {
        fs::fchmod(&folder, mode | Mode::RWXU)?;
    }
    for file in &linked.files {
        unless_gone(fs::unlinkat(&folder, file, AtFlags::empty()))?;
    }
    for (name, below) in &linked.folders {
        remove_tree(&folder, name, below)?;
    }
    unless_gone(fs::unlinkat(parent, name, AtFlags::REMOVEDIR))
}
