//! Changes to a new mount namespace, prepared so that a child can make them without allocating.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::c_ulong;
use nix::errno::Errno;

pub struct Step {
    /// Completes "cannot …". A step without it may fail.
    pub purpose: Option<&'static str>,
    pub action: Action,
    needs_target: bool,
}

impl Step {
    pub fn new(purpose: &'static str, action: Action) -> Self {
        Self { purpose: Some(purpose), action, needs_target: true }
    }

    pub fn optional(action: Action) -> Self {
        Self { purpose: None, action, needs_target: false }
    }

    /// A step that has nothing to do if the command would not find its target anyway.
    pub fn if_present(purpose: &'static str, action: Action) -> Self {
        Self { purpose: Some(purpose), action, needs_target: false }
    }

    /// Whether the command may still start. If not, errno says why.
    pub fn take(&self) -> bool {
        self.action.perform()
            || self.purpose.is_none()
            || (!self.needs_target && matches!(Errno::last(), Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES))
    }
}

pub enum Action {
    Mount { source: CString, target: CString, kind: CString, flags: c_ulong, options: CString },
    Attribute { path: CString, attribute: u64, on: bool, recursive: bool },
    Enter(CString),
}

pub fn c_path(path: impl AsRef<Path>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_os_str().as_bytes())?)
}

impl Action {
    fn mount(
        source: impl AsRef<Path>,
        target: impl AsRef<Path>,
        kind: &str,
        flags: c_ulong,
        options: &str,
    ) -> io::Result<Self> {
        Ok(Self::Mount {
            source: c_path(source)?,
            target: c_path(target)?,
            kind: c_path(kind)?,
            flags,
            options: c_path(options)?,
        })
    }

    pub fn make_private() -> io::Result<Self> {
        Self::mount("none", "/", "", libc::MS_REC | libc::MS_PRIVATE, "")
    }

    pub fn bind(source: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<Self> {
        Self::mount(source, target, "", libc::MS_BIND | libc::MS_REC, "")
    }

    pub fn overlay(target: &Path, options: &str) -> io::Result<Self> {
        Self::mount("galley", target, "overlay", 0, options)
    }

    /// A new, empty file system of a kind that needs no device.
    pub fn fresh(kind: &str, target: &str) -> io::Result<Self> {
        Self::mount(kind, target, kind, libc::MS_NOSUID | libc::MS_NODEV, "")
    }

    pub fn read_only(path: impl AsRef<Path>, on: bool, recursive: bool) -> io::Result<Self> {
        Ok(Self::Attribute { path: c_path(path)?, attribute: libc::MOUNT_ATTR_RDONLY, on, recursive })
    }

    pub fn no_devices(path: impl AsRef<Path>, on: bool, recursive: bool) -> io::Result<Self> {
        Ok(Self::Attribute { path: c_path(path)?, attribute: libc::MOUNT_ATTR_NODEV, on, recursive })
    }

    /// A set of terminals that has none of the user's in it.
    pub fn fresh_terminals() -> io::Result<Self> {
        Self::mount("devpts", "/dev/pts", "devpts", libc::MS_NOSUID, "newinstance,ptmxmode=0666")
    }

    pub fn enter(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self::Enter(c_path(path)?))
    }

    fn perform(&self) -> bool {
        // SAFETY: every pointer is to a string or a structure that outlives the call.
        unsafe {
            match self {
                Self::Mount { source, target, kind, flags, options } => {
                    libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), *flags, options.as_ptr().cast()) == 0
                }
                Self::Attribute { path, attribute, on, recursive } => {
                    let (attr_set, attr_clr) = if *on { (*attribute, 0) } else { (0, *attribute) };
                    let change = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
                    let flags = if *recursive { libc::AT_RECURSIVE } else { 0 };
                    libc::syscall(
                        libc::SYS_mount_setattr,
                        libc::AT_FDCWD,
                        path.as_ptr(),
                        flags,
                        &raw const change,
                        size_of_val(&change),
                    ) == 0
                }
                Self::Enter(path) => libc::chdir(path.as_ptr()) == 0,
            }
        }
    }
}
