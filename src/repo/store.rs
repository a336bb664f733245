//! Contents on disk, one plain file for each hash.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{Blob, Hash};

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn path(&self, hash: Hash) -> PathBuf {
        self.folder.join(hash.to_string())
    }

    /// Returns once every blob would survive a power cut.
    pub fn save<'a>(&self, blobs: impl IntoIterator<Item = &'a Blob>) -> io::Result<()> {
        // One that is there is marked as just used, so that no clean-up takes it now.
        let touch =
            |blob: &Blob| File::open(self.path(blob.hash())).and_then(|file| file.set_modified(SystemTime::now()));
        let absent = blobs.into_iter().filter(|blob| blob.is_loaded() && touch(blob).is_err());
        let absent: Vec<&Blob> =
            absent.map(|blob| (blob.hash(), blob)).collect::<HashMap<_, _>>().into_values().collect();
        write_side_by_side(&absent, |blob| {
            let mut file = self.scratch()?;
            file.write_all(blob.bytes())?;
            self.keep(file, blob.hash())
        })?;
        if absent.is_empty() { Ok(()) } else { File::open(&self.folder)?.sync_all() }
    }

    /// A file to fill bit by bit and then hand to `keep`, for content too long to hold in memory.
    pub fn scratch(&self) -> io::Result<NamedTempFile> {
        create_private_dir(&self.folder)?;
        NamedTempFile::new_in(&self.folder)
    }

    pub fn keep(&self, file: NamedTempFile, hash: Hash) -> io::Result<()> {
        file.as_file().sync_data()?;
        file.persist(self.path(hash))?;
        Ok(())
    }

    pub fn load(&self, blob: &Blob) -> Result<()> {
        if !blob.is_loaded() {
            let path = self.path(blob.hash());
            let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(blob.fill(bytes), "{} is damaged", path.display());
        }
        Ok(())
    }

    /// Above `cap` bytes, removes what was used longest ago until a fifth of that is free. It keeps what is
    /// `needed`, and what was used after `recent`, which a session may be about to name.
    pub fn trim(&self, cap: u64, recent: SystemTime, needed: impl FnOnce() -> Result<BTreeSet<Hash>>) -> Result<()> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<(SystemTime, u64, PathBuf)> = entries
            .filter_map(|entry| {
                entry.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len(), entry.path())))
            })
            .collect();
        let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
        if total <= cap {
            return Ok(());
        }
        let needed: BTreeSet<PathBuf> = needed()?.into_iter().map(|hash| self.path(hash)).collect();
        files.sort();
        for (_, size, path) in files.iter().filter(|(.., path)| !needed.contains(path)) {
            if total > cap / 5 * 4 && fs::metadata(path)?.modified()? < recent {
                fs::remove_file(path)?;
                total -= size;
            }
        }
        Ok(())
    }
}

/// Runs durable writes on several threads, since the disk serves flushes that wait together in one go.
pub fn write_side_by_side<T: Sync, E: Send>(items: &[T], write: impl Fn(&T) -> Result<(), E> + Sync) -> Result<(), E> {
    const THREADS: usize = 16;
    let mut shares = items.chunks(items.len().div_ceil(THREADS).max(4));
    std::thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> = shares.map(|share| scope.spawn(|| share.iter().try_for_each(&write))).collect();
        own.iter().try_for_each(&write)?;
        others.into_iter().try_for_each(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Creates a folder, and those above it, that only the user can enter.
pub fn create_private_dir(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Durably replaces one of Galley's own files; a crash leaves the old or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}
