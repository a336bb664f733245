//! Contents on disk, one plain file for each hash.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{Blob, Hash};

/// A scratch file this old was left by a process that died.
const SCRATCH_LIFE: Duration = Duration::from_secs(24 * 3600);

/// A lock on the store's folder: shared by those who save, and exclusive while a file is removed.
pub struct StoreLock(File);

impl Drop for StoreLock {
    fn drop(&mut self) {
        // A child that was forked meanwhile shares the descriptor, and would otherwise keep the lock.
        if let Err(error) = self.0.unlock() {
            tracing::warn!("cannot unlock the store: {error}");
        }
    }
}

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
        self.save_and_hold(blobs.into_iter().collect()).map(drop)
    }

    /// As `save`, and the lock holds off clean-up, so that the caller can first record that it needs the blobs.
    pub fn save_and_hold(&self, blobs: Vec<&Blob>) -> io::Result<Option<StoreLock>> {
        if blobs.is_empty() {
            return Ok(None);
        }
        let lock = self.lock(File::lock_shared)?;
        // A blob that is already stored is marked as just used, so that no clean-up removes it now.
        let touch =
            |blob: &Blob| File::open(self.path(blob.hash())).and_then(|file| file.set_modified(SystemTime::now()));
        let mut absent: Vec<&Blob> =
            blobs.into_iter().filter(|blob| blob.is_loaded() && touch(blob).is_err()).collect();
        absent.sort_by_key(|blob| blob.hash());
        absent.dedup();
        write_in_parallel(&absent, |blob| {
            let mut file = self.scratch()?;
            file.write_all(blob.bytes())?;
            self.persist(file, blob.hash())
        })?;
        if !absent.is_empty() {
            lock.0.sync_all()?;
        }
        Ok(Some(lock))
    }

    fn lock(&self, take: fn(&File) -> io::Result<()>) -> io::Result<StoreLock> {
        create_private_dir(&self.folder)?;
        let folder = File::open(&self.folder)?;
        // NFS cannot lock a folder exclusively. The times of last use still spare what is being saved.
        if let Err(error) = take(&folder) {
            tracing::debug!("cannot lock the store: {error}");
        }
        Ok(StoreLock(folder))
    }

    /// A file to fill bit by bit and then hand to `persist`, for content too long to hold in memory.
    pub fn scratch(&self) -> io::Result<NamedTempFile> {
        create_private_dir(&self.folder)?;
        NamedTempFile::new_in(&self.folder)
    }

    /// Stores a scratch file under the hash of its content.
    pub fn persist(&self, file: NamedTempFile, hash: Hash) -> io::Result<()> {
        // The kernel's own stamp comes from a coarser clock, and could be earlier than a clean-up that has begun.
        file.as_file().set_modified(SystemTime::now())?;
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

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.files().iter().map(|(_, size, _)| size).sum()
    }

    /// Waits until nobody holds the store, and gives that time as the file system would record it.
    pub fn wait_for_writers(&self) -> io::Result<SystemTime> {
        let lock = self.lock(File::lock)?;
        lock.0.set_modified(SystemTime::now())?;
        lock.0.metadata()?.modified()
    }

    /// Removes what `may_remove` passes, least recently used first, until the store is down to `size` bytes. What
    /// was used since `began` stays.
    pub fn trim(&self, size: u64, began: SystemTime, may_remove: impl Fn(Hash) -> bool) -> io::Result<()> {
        let mut files = self.files();
        files.sort();
        let mut total: u64 = files.iter().map(|(_, length, _)| length).sum();
        for (used, length, path) in files {
            if total <= size {
                break;
            }
            let is_unwanted = match Hash::from_hex(path.file_name().unwrap_or_default().as_encoded_bytes()) {
                Some(hash) => may_remove(hash),
                None => used.elapsed().is_ok_and(|age| age > SCRATCH_LIFE),
            };
            if is_unwanted {
                let _no_writers = self.lock(File::lock)?;
                if fs::metadata(&path).and_then(|file| file.modified()).is_ok_and(|used| used < began) {
                    fs::remove_file(path)?;
                    total -= length;
                }
            }
        }
        Ok(())
    }

    /// Each file's time of last use, length and path.
    fn files(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let describe = |entry: fs::DirEntry| {
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?, file.len(), entry.path()))
        };
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(describe).collect()
    }
}

/// Runs durable writes on several threads, since the disk serves flushes that wait together in one go.
pub fn write_in_parallel<T: Sync, E: Send>(items: &[T], write: impl Fn(&T) -> Result<(), E> + Sync) -> Result<(), E> {
    const THREADS: usize = 16;
    let write_all = |batch: &[T]| batch.iter().try_for_each(&write);
    let mut batches = items.chunks(items.len().div_ceil(THREADS).max(4));
    std::thread::scope(|scope| {
        let first = batches.next().unwrap_or_default();
        let threads: Vec<_> = batches.map(|batch| scope.spawn(move || write_all(batch))).collect();
        write_all(first)?;
        for thread in threads {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(())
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
    replace(NamedTempFile::new_in(folder)?, path, bytes)
}

/// The same for a file that Galley writes in the user's project. It keeps its mode, and a new one obeys the umask.
pub fn write_in_project(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let existing = fs::symlink_metadata(path).ok().filter(|file| file.is_file()).map(|file| file.permissions());
    let requested = existing.clone().unwrap_or(fs::Permissions::from_mode(0o666));
    let file = tempfile::Builder::new().permissions(requested).tempfile_in(folder)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing)?;
    }
    replace(file, path, bytes)
}

fn replace(mut file: NamedTempFile, path: &Path, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    File::open(path.parent().unwrap_or(Path::new(".")))?.sync_all()
}
