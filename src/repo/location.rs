//! What identifies a project's folder even after it is renamed or moved.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::Path;
use std::time::SystemTime;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{Hash, write_atomically};

const FILE: &str = "location.json";
const MAX_LOG_LINE_BYTES: u64 = 4096;

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Location {
    root: BString,
    /// The folder's inode and time of creation, which a rename keeps.
    folder: Option<(u64, SystemTime)>,
    /// The hash of the first line of git's log of HEAD. It holds the time of the clone, and survives a move to
    /// another disk.
    clone: Option<Hash>,
}

impl Location {
    pub fn of(root: &Path) -> Self {
        let folder = fs::metadata(root).and_then(|folder| Ok((folder.ino(), folder.created()?))).ok();
        Self { root: root.as_os_str().as_bytes().into(), folder, clone: first_log_line(root) }
    }

    pub fn stored_in(data: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(data.join(FILE)).ok()?).ok()
    }

    pub fn root(&self) -> &Path {
        Path::new(std::ffi::OsStr::from_bytes(&self.root))
    }

    pub fn is_same_folder(&self, other: &Self) -> bool {
        self.folder.is_some() && self.folder == other.folder
    }

    /// Whether the folder that was here has another name beside it, as after `mv app app.old`. If it is simply gone,
    /// a new clone in its place goes on with its sessions.
    pub fn is_renamed_nearby(&self) -> bool {
        let siblings = self.root().parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let mut same_inode = siblings.filter(|entry| self.folder.is_some_and(|(inode, _)| entry.ino() == inode));
        same_inode.any(|entry| self.is_same_folder(&Self::of(&entry.path())))
    }

    /// Whether the project that was here is now at `now`. A copy is another project for as long as the original stays.
    pub fn has_moved_to(&self, now: &Self) -> bool {
        if self.is_same_folder(now) {
            // A folder that is mounted in two places has not moved.
            return !self.is_same_folder(&Self::of(self.root()));
        }
        self.clone.is_some() && self.clone == now.clone && !self.root().exists()
    }
}

fn first_log_line(root: &Path) -> Option<Hash> {
    let log = root.join(".git/logs/HEAD");
    // Opening a pipe would wait for a writer.
    if !log.is_file() {
        return None;
    }
    let file = File::open(&log).ok()?;
    let mut line = Vec::new();
    BufReader::new(file.take(MAX_LOG_LINE_BYTES)).read_until(b'\n', &mut line).ok()?;
    (!line.is_empty()).then(|| Hash::of(line))
}

/// Stores the location of the project at `root` in its `data` folder, which must exist. A failure is only logged, since
/// all that it costs is that a later move goes unnoticed.
pub(super) fn record(root: &Path, data: &Path) {
    let bytes = serde_json::to_vec(&Location::of(root)).map_err(io::Error::from);
    if let Err(error) = bytes.and_then(|bytes| write_atomically(&data.join(FILE), &bytes)) {
        tracing::warn!("cannot record where the project is: {error}");
    }
}

pub(super) fn is_recorded(data: &Path) -> bool {
    data.join(FILE).exists()
}
