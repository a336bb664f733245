//! The calls that change a file's mode, owner, times or extended attributes. Landlock controls none of them.

use std::ffi::{CString, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, Stat, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::{Caller, Handler};

/// Newer calls have one number on every architecture.
const FCHMODAT2: c_long = 452;
/// `setxattrat`, `removexattrat` and `file_setattr`. Programs fall back from them to the older calls.
pub const ABSENT_CALLS: [c_long; 3] = [463, 466, 469];
/// `chattr`'s `FS_IOC_SETFLAGS`, in both its sizes, and `FS_IOC_FSSETXATTR`.
pub const REFUSED_IOCTLS: [u32; 3] = [0x4008_6602, 0x4004_6602, 0x401c_5820];
const MAX_VALUE_BYTES: u64 = 64 << 10;

pub const CALLS: &[(c_long, Handler)] = &[
    (libc::SYS_fchmod, |call, writable| change(call, descriptor(call)?, mode(call, 1), writable)),
    (libc::SYS_fchmodat, |call, writable| change(call, path_at(call, 0)?, mode(call, 2), writable)),
    (FCHMODAT2, |call, writable| change(call, path_at(call, call.argument(3))?, mode(call, 2), writable)),
    (libc::SYS_fchown, |call, writable| change(call, descriptor(call)?, owner(call, 1), writable)),
    (libc::SYS_fchownat, |call, writable| change(call, path_at(call, call.argument(4))?, owner(call, 2), writable)),
    (libc::SYS_utimensat, |call, writable| {
        change(call, path_or_descriptor(call, call.argument(3))?, times(call, 2, Precision::Nanoseconds)?, writable)
    }),
    (libc::SYS_setxattr, |call, writable| change(call, path(call)?, set_attribute(call)?, writable)),
    (libc::SYS_lsetxattr, |call, writable| change(call, link(call)?, set_attribute(call)?, writable)),
    (libc::SYS_fsetxattr, |call, writable| change(call, descriptor(call)?, set_attribute(call)?, writable)),
    (libc::SYS_removexattr, |call, writable| change(call, path(call)?, remove_attribute(call)?, writable)),
    (libc::SYS_lremovexattr, |call, writable| change(call, link(call)?, remove_attribute(call)?, writable)),
    (libc::SYS_fremovexattr, |call, writable| change(call, descriptor(call)?, remove_attribute(call)?, writable)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, |call, writable| change(call, path(call)?, mode(call, 1), writable)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, |call, writable| change(call, path(call)?, owner(call, 1), writable)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, |call, writable| change(call, link(call)?, owner(call, 1), writable)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, |call, writable| change(call, path(call)?, times(call, 1, Precision::Seconds)?, writable)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, |call, writable| change(call, path(call)?, times(call, 1, Precision::Microseconds)?, writable)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, |call, writable| {
        change(call, path_or_descriptor(call, 0)?, times(call, 2, Precision::Microseconds)?, writable)
    }),
];

enum Change {
    Mode(Mode),
    Owner(Option<Uid>, Option<Gid>),
    Times(Timestamps),
    SetAttribute { name: CString, value: Vec<u8>, flags: XattrFlags },
    RemoveAttribute(CString),
}

#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Precision {
    Seconds,
    Microseconds,
    Nanoseconds,
}

fn descriptor(call: &Caller<'_>) -> Result<OwnedFd> {
    match call.argument(0) as i32 {
        ..0 => Err(Errno::BADF),
        descriptor => call.open_descriptor(descriptor),
    }
}

fn path(call: &Caller<'_>) -> Result<OwnedFd> {
    call.open_path(AT_FDCWD, &call.string(0)?, 0)
}

fn link(call: &Caller<'_>) -> Result<OwnedFd> {
    call.open_path(AT_FDCWD, &call.string(0)?, AT_SYMLINK_NOFOLLOW)
}

fn path_at(call: &Caller<'_>, flags: u64) -> Result<OwnedFd> {
    call.open_path(call.argument(0) as i32, &call.string(1)?, flags as i32)
}

fn path_or_descriptor(call: &Caller<'_>, flags: u64) -> Result<OwnedFd> {
    if call.argument(1) == 0 { descriptor(call) } else { path_at(call, flags) }
}

fn mode(call: &Caller<'_>, index: usize) -> Change {
    Change::Mode(Mode::from_raw_mode(call.argument(index) as u32 & 0o7777))
}

fn owner(call: &Caller<'_>, index: usize) -> Change {
    let id = |index| Some(call.argument(index) as u32).filter(|id| *id != u32::MAX);
    Change::Owner(id(index).map(Uid::from_raw), id(index + 1).map(Gid::from_raw))
}

fn times(call: &Caller<'_>, index: usize, precision: Precision) -> Result<Change> {
    let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
    if call.argument(index) == 0 {
        return Ok(Change::Times(Timestamps { last_access: now, last_modification: now }));
    }
    let (words_each, nanoseconds_each) = match precision {
        Precision::Seconds => (1, 0),
        Precision::Microseconds => (2, 1_000),
        Precision::Nanoseconds => (2, 1),
    };
    let bytes = call.bytes(index, 2 * words_each * size_of::<i64>())?;
    let words: Vec<i64> = bytes.as_chunks::<8>().0.iter().copied().map(i64::from_ne_bytes).collect();
    let time = |first: usize| Timespec {
        tv_sec: words[first],
        tv_nsec: words[first + words_each - 1].saturating_mul(nanoseconds_each),
    };
    Ok(Change::Times(Timestamps { last_access: time(0), last_modification: time(words_each) }))
}

/// The other namespaces need capabilities that Galley may have and the command has not.
fn attribute_name(call: &Caller<'_>) -> Result<CString> {
    let name = call.string(1)?;
    let is_ordinary = ["user.", "system."].iter().any(|namespace| name.as_bytes().starts_with(namespace.as_bytes()));
    if is_ordinary { Ok(name) } else { Err(Errno::OPNOTSUPP) }
}

fn set_attribute(call: &Caller<'_>) -> Result<Change> {
    let value = match call.argument(3) {
        0 => Vec::new(),
        length @ ..=MAX_VALUE_BYTES => call.bytes(2, length as usize)?,
        _ => return Err(Errno::TOOBIG),
    };
    let flags = XattrFlags::from_bits_retain(call.argument(4) as u32);
    Ok(Change::SetAttribute { name: attribute_name(call)?, value, flags })
}

fn remove_attribute(call: &Caller<'_>) -> Result<Change> {
    attribute_name(call).map(Change::RemoveAttribute)
}

fn change(call: &Caller<'_>, file: OwnedFd, change: Change, writable: &[PathBuf]) -> Result<()> {
    call.require_waiting()?;
    // This name leads to the open file itself, even if that is a link.
    let name = format!("/proc/self/fd/{}", file.as_raw_fd());
    let place = PathBuf::from(OsString::from_vec(fs::readlink(&name, Vec::new())?.into_bytes()));
    let status = fs::fstat(&file)?;
    // A pipe or a file in memory is in no folder.
    let is_nameless = place.is_relative() || status.st_nlink == 0;
    if !is_nameless && !writable.iter().any(|top| place.starts_with(top)) {
        return if is_needless(&change, &status) { Ok(()) } else { Err(Errno::PERM) };
    }
    match change {
        Change::Mode(_) if FileType::from_raw_mode(status.st_mode) == FileType::Symlink => Err(Errno::OPNOTSUPP),
        Change::Mode(mode) => fs::chmod(&name, mode),
        Change::Owner(user, group) => fs::chownat(&file, c"", user, group, AtFlags::EMPTY_PATH),
        Change::Times(times) => fs::utimensat(CWD, &name, &times, AtFlags::empty()),
        Change::SetAttribute { name: attribute, value, flags } => fs::setxattr(&name, &attribute, &value, flags),
        Change::RemoveAttribute(attribute) => fs::removexattr(&name, &attribute),
    }
}

/// Whether a command loses nothing if the change is not made: `chmod +x` on an installed program, or `touch /dev/null`.
fn is_needless(change: &Change, status: &Stat) -> bool {
    match change {
        Change::Mode(mode) => mode.as_raw_mode() == status.st_mode & 0o7777,
        Change::Owner(user, group) => {
            user.is_none_or(|user| user.as_raw() == status.st_uid)
                && group.is_none_or(|group| group.as_raw() == status.st_gid)
        }
        Change::Times(_) => FileType::from_raw_mode(status.st_mode) == FileType::CharacterDevice,
        Change::SetAttribute { .. } | Change::RemoveAttribute(_) => false,
    }
}
