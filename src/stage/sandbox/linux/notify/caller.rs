//! A thread of the command that waits in a system call: its arguments, its memory, and the files that it names.

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result, pread};

const PATH_MAX: usize = 4_096;

/// The names by which a process means its own folder in `/proc`, and the place that each has there.
const OWN_NAMES: [(&str, &str); 6] = [
    ("/proc/self", ""),
    ("/proc/thread-self", ""),
    ("/dev/fd", "fd"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
];

pub struct Caller<'a> {
    listener: BorrowedFd<'a>,
    call: &'a libc::seccomp_notif,
}

impl<'a> Caller<'a> {
    pub fn new(listener: BorrowedFd<'a>, call: &'a libc::seccomp_notif) -> Self {
        Self { listener, call }
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.call.data.args[index]
    }

    /// `length` bytes from where an argument points.
    pub fn bytes(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        let bytes = self.read_up_to(index, length)?;
        if bytes.len() == length { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    /// The string that an argument points to.
    pub fn string(&self, index: usize) -> Result<CString> {
        let bytes = self.read_up_to(index, PATH_MAX)?;
        CStr::from_bytes_until_nul(&bytes).map(CStr::to_owned).map_err(|_| Errno::NAMETOOLONG)
    }

    /// What the caller has open as `descriptor`, or its working folder for `AT_FDCWD`.
    pub fn open_descriptor(&self, descriptor: i32) -> Result<OwnedFd> {
        let opened = fs::open(self.link_to(descriptor), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        opened.map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })
    }

    /// The path of what `open_descriptor` would open, as the caller sees it.
    pub fn path_of(&self, descriptor: i32) -> std::io::Result<PathBuf> {
        std::fs::read_link(self.link_to(descriptor))
    }

    /// The top of the caller's view of the file system, with its own mounts.
    pub fn open_root(&self) -> Result<OwnedFd> {
        fs::open(self.in_proc().join("root"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
    }

    /// The caller's mounts, in the format of `mountinfo`.
    pub fn mount_table(&self) -> std::io::Result<Vec<u8>> {
        std::fs::read(self.in_proc().join("mountinfo"))
    }

    fn link_to(&self, descriptor: i32) -> PathBuf {
        let name = if descriptor == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{descriptor}") };
        self.in_proc().join(name)
    }

    /// The file that the caller means by `path` from `folder`. `flags` are those of the `*at` calls.
    pub fn open_path(&self, folder: i32, path: &CStr, flags: i32) -> Result<OwnedFd> {
        if flags & !(libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        } else if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            return self.open_descriptor(folder);
        }
        let mut how = OFlags::PATH | OFlags::CLOEXEC;
        how.set(OFlags::NOFOLLOW, flags & libc::AT_SYMLINK_NOFOLLOW != 0);
        let path = Path::new(OsStr::from_bytes(path.to_bytes()));
        if path.is_relative() {
            return fs::openat(self.open_descriptor(folder)?, path, how, Mode::empty());
        }
        let own = OWN_NAMES.iter().find_map(|(name, place)| {
            let rest = path.strip_prefix(name).ok()?;
            Some(self.in_proc().join(place).components().chain(rest.components()).collect::<PathBuf>())
        });
        fs::open(own.as_deref().unwrap_or(path), how, Mode::empty())
    }

    /// Fails if the caller has gone, since its id, and all that was read under it, may then be another process's.
    pub fn require_waiting(&self) -> Result<()> {
        let listener = self.listener.as_raw_fd();
        let id = self.call.id;
        // SAFETY: the kernel reads `id`.
        match unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) } {
            0 => Ok(()),
            _ => Err(Errno::INTR),
        }
    }

    fn in_proc(&self) -> PathBuf {
        format!("/proc/{}", self.call.pid).into()
    }

    /// The read stops where the caller's memory does.
    fn read_up_to(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        let memory = fs::open(self.in_proc().join("mem"), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let mut bytes = vec![0; length];
        let count = pread(memory, &mut bytes[..], self.argument(index)).map_err(|_| Errno::FAULT)?;
        bytes.truncate(count);
        Ok(bytes)
    }
}
