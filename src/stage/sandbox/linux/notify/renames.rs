//! Renames of folders on an overlay.
//!
//! An overlay in a user namespace fails `rename(2)` with `EXDEV` for a folder that a lower layer has. Galley then makes
//! the move itself, through the command's own mount. Every other rename is left to the kernel.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use libc::c_long;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags, ResolveFlags, StatxFlags};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::folder_move::{self, Entry};
use crate::stage::sandbox::linux::mount_steps::OVERLAY_SOURCE;

/// Which of a call's arguments are what. Each path comes with the descriptor of the folder that it starts from, if any.
#[derive(Clone, Copy)]
pub(super) struct Arguments {
    from: (Option<usize>, usize),
    to: (Option<usize>, usize),
    flags: Option<usize>,
}

const AT: Arguments = Arguments { from: (Some(0), 1), to: (Some(2), 3), flags: None };

pub(super) const CALLS: &[(c_long, Arguments)] = &[
    (libc::SYS_renameat2, Arguments { flags: Some(4), ..AT }),
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    (libc::SYS_renameat, AT),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Arguments { from: (None, 0), to: (None, 1), flags: None }),
];

/// The outcome of the call, if Galley has made it. `None` leaves it to the kernel.
pub(super) fn rename_folder(caller: &Caller<'_>, arguments: Arguments) -> Option<Result<()>> {
    let flags = RenameFlags::from_bits(arguments.flags.map_or(0, |index| caller.argument(index) as u32))?;
    let is_exchange = flags.contains(RenameFlags::EXCHANGE);
    let from = named_entry(caller, arguments.from)?;
    if !is_folder(&from) && !is_exchange {
        return None;
    }
    let to = named_entry(caller, arguments.to)?;
    let mount = mount_of(&from.parent, OsStr::new(""))?;
    // Galley is outside the command's mount namespace, so the kernel would let it rename a mount point.
    let is_on_mount = |entry: &Entry| {
        mount_of(&entry.parent, OsStr::new("")) == Some(mount)
            && mount_of(&entry.parent, &entry.name).is_none_or(|own| own == mount)
    };
    if !is_on_mount(&from) || !is_on_mount(&to) || !is_stage_overlay(caller, mount) {
        return None;
    }
    caller.require_waiting().ok()?;

    let rename = || fs::renameat_with(&from.parent, &from.name, &to.parent, &to.name, flags);
    Some(match rename() {
        Err(Errno::XDEV) if is_exchange => {
            let mut folders = [&from, &to].into_iter().filter(|entry| is_folder(entry));
            folders.try_for_each(|folder| folder_move::make_renamable(caller, folder)).and_then(|()| rename())
        }
        Err(Errno::XDEV) => folder_move::move_folder(caller, &from, &to, flags),
        outcome => outcome,
    })
}

/// What a path argument names, with its parent opened in the caller's own view of the file system.
fn named_entry(caller: &Caller<'_>, (folder, path): (Option<usize>, usize)) -> Option<Entry> {
    let spelled = caller.string(path).ok()?;
    let spelled = spelled.as_bytes().trim_end_with(|character| character == '/');
    let (parent, name) = spelled.split_at(spelled.rfind_byte(b'/').map_or(0, |slash| slash + 1));
    if matches!(name, b"" | b"." | b"..") {
        return None;
    }
    let mut parent = Path::new(OsStr::from_bytes(parent)).to_owned();
    if parent.is_relative() {
        let folder = folder.map_or(libc::AT_FDCWD, |index| caller.argument(index) as i32);
        parent = caller.path_of(folder).ok()?.join(parent);
    }
    let how = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let within_root = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    let root = caller.open_root().ok()?;
    // The kernel gives up on a path with `..` if anything on the machine is renamed or mounted meanwhile.
    let mut tries = std::iter::repeat_with(|| fs::openat2(&root, &parent, how, Mode::empty(), within_root)).take(100);
    let parent = tries.find(|opened| !matches!(opened, Err(Errno::AGAIN)))?.ok()?;
    Some(Entry { parent, name: OsString::from(OsStr::from_bytes(name)) })
}

fn is_folder(entry: &Entry) -> bool {
    fs::statat(&entry.parent, &entry.name, AtFlags::SYMLINK_NOFOLLOW)
        .is_ok_and(|status| FileType::from_raw_mode(status.st_mode) == FileType::Directory)
}

/// The id of the mount that `name` in `folder` is on. An empty name means the folder itself.
fn mount_of(folder: &OwnedFd, name: &OsStr) -> Option<u64> {
    let status = fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH, StatxFlags::MNT_ID).ok()?;
    Some(status.stx_mnt_id)
}

/// Whether Galley made this mount. The machine's own files may be on an overlay too, as in a container.
fn is_stage_overlay(caller: &Caller<'_>, mount: u64) -> bool {
    let id = format!("{mount} ");
    let kind_and_source = format!(" - overlay {OVERLAY_SOURCE} ");
    let table = caller.mount_table().unwrap_or_default();
    table.lines().any(|line| line.starts_with_str(&id) && line.contains_str(&kind_and_source))
}
