//! The marks by which one layer of an overlay hides the layers below it.
//!
//! A whiteout hides one path. An opaque folder hides what the lower layers have in that folder.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use nix::sys::stat::{Mode, SFlag, mknod};

const OPAQUE: &str = "user.overlay.opaque";

pub fn create(place: &Path) -> io::Result<()> {
    Ok(mknod(place, SFlag::S_IFCHR, Mode::empty(), 0)?)
}

pub fn is_whiteout(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device() && metadata.rdev() == 0
}

pub fn is_opaque(folder: &Path) -> bool {
    rustix::fs::lgetxattr(folder, OPAQUE, &mut [0u8; 8][..]).is_ok()
}

#[cfg(target_os = "linux")]
pub fn make_opaque(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::lsetxattr(folder, OPAQUE, b"y", rustix::fs::XattrFlags::empty())?)
}

/// Returns whether the folder was opaque.
pub fn clear_opaque(folder: &Path) -> bool {
    rustix::fs::lremovexattr(folder, OPAQUE).is_ok()
}

/// Removes both kinds of mark from the tree at `top`, so that it hides nothing of the user's.
pub fn clear_all(top: &Path) -> io::Result<()> {
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        clear_opaque(&folder);
        for entry in fs::read_dir(&folder).into_iter().flatten() {
            let entry = entry?;
            let kind = entry.file_type()?;
            if kind.is_dir() {
                pending.push(entry.path());
            } else if kind.is_char_device() {
                fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}
