//! Tells that a file has changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// In nanoseconds since 1970.
    pub modified: i64,
    /// Unlike `modified`, no program can set this back.
    pub changed: i64,
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let nanoseconds = |seconds: i64, rest: i64| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        Self {
            size: file.size(),
            modified: nanoseconds(file.mtime(), file.mtime_nsec()),
            changed: nanoseconds(file.ctime(), file.ctime_nsec()),
        }
    }
}

impl Stamp {
    /// For content that is not on the disk, and so has no times.
    pub fn of_size(size: u64) -> Self {
        Self { size, ..Self::default() }
    }

    /// `None` for anything but a regular file.
    pub fn of(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().filter(Metadata::is_file).map(|file| Self::from(&file))
    }
}
