//! A stage's record of what package managers wrote. It is on disk, where the session's checks read it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::manifests::Manifests;
use crate::repo::RelPath;
use crate::stage::folder::{self, Stamp};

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
        folder::remove(&stage.join(FOLDER).join("ledger.json"))?;
        folder::remove(&stage.join(FOLDER))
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
        serde_json::from_slice(&fs::read(self.place.join("ledger.json")).unwrap_or_default()).unwrap_or_default()
    }

    /// Replaces the record after `copy` has run. A crash in between leaves no record, and so nothing to borrow.
    pub fn write(
        &self,
        installs: &BTreeMap<RelPath, Install>,
        copy: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        folder::remove(&self.place.join("ledger.json"))?;
        copy()?;
        fs::write(self.place.join("ledger.new"), serde_json::to_vec(installs)?)?;
        fs::rename(self.place.join("ledger.new"), self.place.join("ledger.json"))
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // Closing is not enough while another thread's new child still has a copy of the descriptor.
        let _ = self.lock.unlock();
    }
}

/// Copies the file or link at `path` below `from` to the same path below `to`, in place of whatever is there.
pub fn copy_between(from: &Path, to: &Path, path: &RelPath) -> io::Result<()> {
    folder::make_folder(to, path.parent().unwrap_or(Path::new("")))?;
    folder::remove(&to.join(path))?;
    folder::copy_file(&from.join(path), &fs::symlink_metadata(from.join(path))?, &to.join(path))
}
