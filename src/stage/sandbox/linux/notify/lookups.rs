//! The calls with which a program looks for a file. Galley only notes the path, and the call goes on unchanged.
//!
//! `execve` is not among them: the command makes that call before Galley listens.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::c_long;

use super::caller::Caller;

/// Which of a call's arguments are what.
#[derive(Clone, Copy)]
pub(super) struct Arguments {
    /// The descriptor of the folder that a relative path starts from. Without one, it is the working folder.
    folder: Option<usize>,
    path: usize,
    open_flags: Option<usize>,
}

const AT: Arguments = Arguments { folder: Some(0), path: 1, open_flags: None };
const PLAIN: Arguments = Arguments { folder: None, path: 0, open_flags: None };

pub(super) const CALLS: &[(c_long, Arguments)] = &[
    (libc::SYS_openat, Arguments { open_flags: Some(2), ..AT }),
    (libc::SYS_openat2, AT),
    (libc::SYS_newfstatat, AT),
    (libc::SYS_statx, AT),
    (libc::SYS_faccessat, AT),
    (libc::SYS_faccessat2, AT),
    (libc::SYS_chdir, PLAIN),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Arguments { open_flags: Some(1), ..PLAIN }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, PLAIN),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, PLAIN),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, PLAIN),
];

/// The absolute path that the call looks for. `None` if it only writes there, or names a file that is open already.
pub(super) fn wanted_path(caller: &Caller<'_>, arguments: Arguments) -> Option<PathBuf> {
    let only_writes = |flags: usize| caller.argument(flags) as i32 & libc::O_ACCMODE == libc::O_WRONLY;
    if arguments.open_flags.is_some_and(only_writes) {
        return None;
    }
    let name = caller.string(arguments.path).ok().filter(|name| !name.is_empty())?;
    let path = Path::new(OsStr::from_bytes(name.as_bytes()));
    if path.is_absolute() {
        return Some(path.to_owned());
    }
    let folder = arguments.folder.map_or(libc::AT_FDCWD, |index| caller.argument(index) as i32);
    Some(caller.path_of(folder).ok()?.join(path))
}
