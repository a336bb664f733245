//! Where a commit that is under way is written down, so that the next start can finish it after a crash.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::apply::transaction::ApplyLock;
use crate::repo::{Project, create_private_dir, write_atomically};

/// A folder for one commit, locked while its Galley lives. Dropping it removes the folder.
#[derive(Debug)]
pub struct CommitRecord {
    folder: PathBuf,
    stays: bool,
    _lock: File,
}

impl CommitRecord {
    /// The apply lock keeps another Galley from finding the folder before it is locked.
    pub(super) fn create(project: &Project, _: &ApplyLock<'_>) -> Result<Self> {
        let create = || -> io::Result<Self> {
            project.prepare_data()?;
            create_private_dir(&all_records(project))?;
            let folder = tempfile::tempdir_in(all_records(project))?.keep();
            let lock = File::open(&folder)?;
            lock.lock()?;
            Ok(Self { folder, stays: false, _lock: lock })
        };
        create().with_context(|| format!("cannot write in {}; check its space and permissions", project.data.display()))
    }

    /// Whether a commit is running or was interrupted.
    pub fn any(project: &Project) -> bool {
        fs::read_dir(all_records(project)).is_ok_and(|mut entries| entries.next().is_some())
    }

    /// The records whose Galley has died.
    pub fn interrupted(project: &Project, _: &ApplyLock<'_>) -> Vec<Self> {
        let take = |folder: PathBuf| {
            let lock = File::open(&folder).ok()?;
            lock.try_lock().ok()?;
            Some(Self { folder, stays: false, _lock: lock })
        };
        let Ok(entries) = fs::read_dir(all_records(project)) else { return Vec::new() };
        entries.flatten().filter_map(|entry| take(entry.path())).collect()
    }

    /// Leaves the record for the next start of Galley.
    pub fn keep(&mut self) {
        self.stays = true;
    }

    pub(super) fn write(&self, commit: &impl Serialize) -> Result<()> {
        write_atomically(&self.file(), &serde_json::to_vec(commit)?)
            .with_context(|| format!("cannot write {}; check the disk's free space", self.file().display()))
    }

    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        match fs::read(self.file()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => serde_json::from_slice(&bytes?)
                .with_context(|| format!("{} is damaged; check `git status`, then delete it", self.file().display())),
        }
    }

    fn file(&self) -> PathBuf {
        self.folder.join("commit.json")
    }
}

impl Drop for CommitRecord {
    fn drop(&mut self) {
        if !self.stays
            && let Err(error) = fs::remove_dir_all(&self.folder)
        {
            tracing::warn!("cannot remove {}: {error}", self.folder.display());
        }
    }
}

fn all_records(project: &Project) -> PathBuf {
    project.data.join("committing")
}
