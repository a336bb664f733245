//! Changes to a new mount namespace, prepared so that a child can make them without allocating.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::c_ulong;
use nix::errno::Errno;

/// What the mount table gives as the source of each overlay of Galley's.
pub const OVERLAY_SOURCE: &str = "galley";

pub struct Step {
    /// Completes "cannot …" in the error.
    purpose: &'static str,
    action: Action,
    need: Need,
}

#[derive(Clone, Copy)]
enum Need {
    Required,
    /// Required unless the command would not find the step's target anyway.
    IfPresent,
    Optional,
}

impl Step {
    pub fn new(purpose: &'static str, action: Action) -> Self {
        Self { purpose, action, need: Need::Required }
    }

    pub fn optional(action: Action) -> Self {
        Self { purpose: "", action, need: Need::Optional }
    }

    /// A step that has nothing to do if the command would not find its target anyway.
    pub fn if_present(purpose: &'static str, action: Action) -> Self {
        Self { purpose, action, need: Need::IfPresent }
    }

    pub fn purpose(&self) -> &'static str {
        self.purpose
    }

    /// Returns whether the command may still start. If not, errno says why.
    pub fn take(&self) -> bool {
        self.action.perform()
            || match self.need {
                Need::Required => false,
                Need::IfPresent => matches!(Errno::last(), Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES),
                Need::Optional => true,
            }
    }
}

#[derive(Clone, Copy)]
pub enum Attribute {
    ReadOnly,
    NoDevices,
}

impl Attribute {
    fn flag(self) -> u64 {
        match self {
            Self::ReadOnly => libc::MOUNT_ATTR_RDONLY,
            Self::NoDevices => libc::MOUNT_ATTR_NODEV,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    OneMount,
    AllMountsBelow,
}

pub enum Action {
    Mount { source: CString, target: CString, kind: CString, flags: c_ulong, options: CString },
    Attributes { path: CString, set: u64, clear: u64, depth: Depth },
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
        Self::mount(OVERLAY_SOURCE, target, "overlay", 0, options)
    }

    /// A new, empty file system of a kind that needs no device.
    pub fn fresh(kind: &str, target: &str) -> io::Result<Self> {
        Self::mount(kind, target, kind, libc::MS_NOSUID | libc::MS_NODEV, "")
    }

    pub fn set(path: impl AsRef<Path>, attribute: Attribute, depth: Depth) -> io::Result<Self> {
        Ok(Self::Attributes { path: c_path(path)?, set: attribute.flag(), clear: 0, depth })
    }

    pub fn clear(path: impl AsRef<Path>, attribute: Attribute, depth: Depth) -> io::Result<Self> {
        Ok(Self::Attributes { path: c_path(path)?, set: 0, clear: attribute.flag(), depth })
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
                Self::Attributes { path, set, clear, depth } => {
                    let change = libc::mount_attr { attr_set: *set, attr_clr: *clear, propagation: 0, userns_fd: 0 };
                    let flags = if *depth == Depth::AllMountsBelow { libc::AT_RECURSIVE } else { 0 };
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
