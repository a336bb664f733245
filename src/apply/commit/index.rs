//! Replaces the user's index, under git's own lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::apply::transaction::remove_if_present;
use crate::repo::git::objects::{self, Edits};
use crate::repo::git::{Git, GitFileStamp};

/// In the git folder: the index as it will be. While Galley holds git's lock, the lock file has the same bytes.
const NEXT_INDEX: &str = "galley-index";

/// What another git did in the same moment. A later try may succeed.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("another git holds {}; if none is running, delete that file", .0.display())]
    Locked(PathBuf),
    #[error("another git keeps changing HEAD or the index")]
    Changed,
}

/// A changed copy of the user's index. Dropping it gives up the lock, and leaves their index as it was.
pub struct NextIndex<'a> {
    git: &'a Git,
    file: PathBuf,
    index: PathBuf,
    lock: PathBuf,
    copied_from: Option<GitFileStamp>,
    holds_lock: bool,
}

impl<'a> NextIndex<'a> {
    pub fn copy(git: &'a Git) -> Result<Self> {
        let file = git.folder().join(NEXT_INDEX);
        let index = git.folder().join("index");
        let lock = git.folder().join("index.lock");
        Self::remove_leftovers(git);
        let next = Self { git, copied_from: GitFileStamp::of(&index), file, index, lock, holds_lock: false };
        if next.copied_from.is_some() {
            copy_with_time(&next.index, &next.file).context("cannot copy git's index; check the disk's free space")?;
        }
        Ok(next)
    }

    /// What a crash left may be a second name of the index itself, or the lock of a git that edited the copy.
    pub fn remove_leftovers(git: &Git) {
        let file = git.folder().join(NEXT_INDEX);
        remove_if_present(&file.with_extension("lock"));
        remove_if_present(&file);
    }

    /// Removes git's lock on the index if a Galley that died has left it.
    pub fn release_stale_lock(git: &Git) -> io::Result<()> {
        let lock = git.folder().join("index.lock");
        match (fs::read(git.folder().join(NEXT_INDEX)), fs::read(&lock)) {
            (Ok(ours), Ok(held)) if ours == held => fs::remove_file(lock),
            _ => Ok(()),
        }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// A new repository has no index, and git's lock is made from the copy.
    pub fn create_if_missing(&self) -> Result<()> {
        if self.copied_from.is_none() {
            self.git.command(&["read-tree", "--empty"]).with_index(&self.file).output()?;
        }
        Ok(())
    }

    pub fn entries(&self) -> Result<objects::Entries> {
        objects::parse_index(&self.git.read(&["ls-files", "--stage", "-z"]).with_index(&self.file).output()?)
    }

    pub fn edit(&self, edits: &Edits) -> Result<()> {
        let command = self.git.command_with_filters(&["update-index", "-z", "--index-info"])?.with_index(&self.file);
        command.with_input(objects::index_info(self.git, edits)?).output()?;
        Ok(File::open(&self.file)?.sync_all()?)
    }

    pub fn lock(&mut self) -> Result<Result<(), Obstacle>> {
        // Some file systems have no hard links.
        let taken = fs::hard_link(&self.file, &self.lock)
            .or_else(|_| File::create_new(&self.lock)?.write_all(&fs::read(&self.file)?));
        match taken {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Ok(Err(Obstacle::Locked(self.lock.clone())));
            }
            taken => taken.with_context(|| format!("cannot create {}", self.lock.display()))?,
        }
        self.holds_lock = true;
        Ok(if GitFileStamp::of(&self.index) == self.copied_from { Ok(()) } else { Err(Obstacle::Changed) })
    }

    pub fn install(self) -> io::Result<()> {
        let git = self.git;
        self.install_unrefreshed()?;
        refresh(git);
        Ok(())
    }

    pub fn install_unrefreshed(mut self) -> io::Result<()> {
        fs::rename(&self.lock, &self.index)?;
        self.holds_lock = false;
        Ok(())
    }
}

impl Drop for NextIndex<'_> {
    fn drop(&mut self) {
        if self.holds_lock {
            remove_if_present(&self.lock);
        }
        remove_if_present(&self.file);
    }
}

/// Git distrusts entries that are as new as the index, and must go on doing so.
fn copy_with_time(source: &Path, target: &Path) -> io::Result<()> {
    let modified = fs::metadata(source)?.modified()?;
    fs::copy(source, target)?;
    File::open(target)?.set_modified(modified)
}

/// Without this, scripts that use git's plumbing would take new entries for modified files.
pub(super) fn refresh(git: &Git) {
    // Git also fails if any file is really modified.
    if let Err(error) =
        git.command_with_filters(&["update-index", "-q", "--refresh"]).and_then(|refresh| refresh.output())
    {
        tracing::debug!("the index is not refreshed: {error:#}");
    }
}
