//! Detects changes to files from their metadata.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// The size, the modification time and the change time. It differs once a file, or a folder's list, has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(u64, i64, i64);

impl Stamp {
    pub fn at(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().as_ref().map(Self::of)
    }

    /// Quicker than `at` for many paths below one open folder. An empty `path` is that folder.
    pub fn below(top: &File, path: &Path) -> Option<Self> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let found = nix::sys::stat::fstatat(top, path, nix::fcntl::AtFlags::AT_SYMLINK_NOFOLLOW).ok()?;
        Some(Self(
            found.st_size as u64,
            nanos(found.st_mtime, found.st_mtime_nsec),
            nanos(found.st_ctime, found.st_ctime_nsec),
        ))
    }

    pub fn of(metadata: &fs::Metadata) -> Self {
        Self(
            metadata.len(),
            nanos(metadata.mtime(), metadata.mtime_nsec()),
            nanos(metadata.ctime(), metadata.ctime_nsec()),
        )
    }

    /// Each time is in seconds and nanoseconds.
    pub fn from_parts(size: u64, modified: (i64, i64), changed: (i64, i64)) -> Self {
        Self(size, nanos(modified.0, modified.1), nanos(changed.0, changed.1))
    }

    /// `None` while the file system's coarse clock could still give a further change the same time.
    pub fn settled(metadata: &fs::Metadata) -> Option<Self> {
        changed_at(metadata).elapsed().is_ok_and(|age| age > Duration::from_millis(20)).then(|| Self::of(metadata))
    }
}

fn nanos(secs: i64, nanos: i64) -> i64 {
    secs.wrapping_mul(1_000_000_000).wrapping_add(nanos)
}

/// The inode's change time, which unlike the modification time no program can set back.
pub fn changed_at(metadata: &fs::Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32)
}
