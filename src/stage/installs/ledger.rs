//! A stage's record of what package managers wrote. It is on disk, where the session's checks read it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::manifests::Manifests;
use crate::repo::RelPath;
use crate::stage::stamp::Stamp;
use crate::stage::{file_ops, records};

const FOLDER: &str = "installed";

/// What package managers did to one dependency folder, measured against the user's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Install {
    /// Where the commands saw the project.
    pub view_root: PathBuf,
    /// As the last install left them.
    pub manifests: Manifests,
    /// Each has a copy in `Ledger::copies`. The stamp is the original's when it was copied.
    pub written: BTreeMap<RelPath, Stamp>,
    pub removed: BTreeSet<RelPath>,
}

/// Locked for as long as it is held, so that no check reads half of an install.
pub struct Ledger {
    place: PathBuf,
    lock: File,
}

impl Ledger {
    pub fn exists(stage: &Path) -> bool {
        stage.join(FOLDER).join("ledger.json").exists()
    }

    pub fn erase(stage: &Path) -> io::Result<()> {
        file_ops::remove(&stage.join(FOLDER).join("ledger.json"))?;
        file_ops::remove(&stage.join(FOLDER))
    }

    pub fn lock(stage: &Path) -> io::Result<Self> {
        let place = stage.join(FOLDER);
        fs::create_dir_all(place.join("files"))?;
        let lock = File::create(place.join("lock"))?;
        lock.lock()?;
        Ok(Self { place, lock })
    }

    /// The folder that holds each written file at its path in the project.
    pub fn copies(&self) -> PathBuf {
        self.place.join("files")
    }

    pub fn read(&self) -> BTreeMap<RelPath, Install> {
        records::read(&self.place.join("ledger.json"))
    }

    /// Replaces the record after `copy` has run. A crash in between leaves no record, and so nothing to share.
    pub fn write(
        &self,
        installs: &BTreeMap<RelPath, Install>,
        copy: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        file_ops::remove(&self.place.join("ledger.json"))?;
        copy()?;
        records::write(&self.place.join("ledger.json"), installs)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // Closing is not enough while another thread's new child still has a copy of the descriptor.
        if let Err(error) = self.lock.unlock() {
            tracing::warn!("cannot unlock the record of installed packages: {error}");
        }
    }
}

/// Copies the file or link at `path` below `from` to the same path below `to`, in place of whatever is there.
pub fn copy_between(from: &Path, to: &Path, path: &RelPath) -> io::Result<()> {
    file_ops::make_parent(to, path)?;
    file_ops::remove(&to.join(path))?;
    file_ops::copy_file(&from.join(path), &fs::symlink_metadata(from.join(path))?, &to.join(path))
}
