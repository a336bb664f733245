//! The paths in git's index.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bstr::ByteSlice;

use super::Git;
use crate::repo::RelPath;

/// What made git fail may be fixed without a change to the index.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Changes whenever one of git's own files does. Git replaces its files by renaming, so the inode changes too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GitFileStamp([i64; 4]);

impl GitFileStamp {
    pub fn of(file: &Path) -> Option<Self> {
        let file = fs::metadata(file).ok()?;
        Some(Self([file.ino() as i64, file.size() as i64, file.mtime(), file.mtime_nsec()]))
    }
}

/// The paths that git tracks, those in submodules included.
#[derive(Debug, Default)]
pub struct Tracked {
    /// Sorted by their bytes.
    paths: Vec<Box<[u8]>>,
    /// The files that this was read from.
    sources: Vec<(PathBuf, Option<GitFileStamp>)>,
    /// Those that are checked out, each before the ones inside it.
    submodules: Vec<Arc<Git>>,
    failure: Option<(String, Instant)>,
}

impl Tracked {
    pub(super) fn read(git: &Git) -> Self {
        let mut tracked = Self::default();
        if let Err(error) = tracked.add(git, b"") {
            tracked.failure = Some((format!("{error:#}"), Instant::now()));
        }
        tracked.paths.sort_unstable();
        tracked
    }

    fn add(&mut self, git: &Git, prefix: &[u8]) -> Result<()> {
        self.depend_on(git.folder().join("index"));
        let listing = git.read(&["ls-files", "--stage", "-z"]).output()?;
        for (fields, name) in listing.split_str("\0").filter_map(|row| row.split_once_str("\t")) {
            let path = [prefix, name].concat();
            if fields.starts_with(b"160000")
                && let Ok(folder) = RelPath::from_bytes(name)
            {
                let folder = git.root().join(folder);
                if folder.join(".git").exists() && !folder.is_symlink() {
                    let submodule = Arc::new(Git::new(&folder));
                    self.submodules.push(submodule.clone());
                    // A submodule that git cannot read holds up the changes in it, not those of the whole project.
                    if let Err(error) = self.add(&submodule, &[&path[..], b"/"].concat()) {
                        tracing::warn!("cannot list the files of the submodule {}: {error:#}", folder.display());
                    }
                } else {
                    self.depend_on(folder.join(".git"));
                }
            }
            self.paths.push(path.into());
        }
        Ok(())
    }

    fn depend_on(&mut self, file: PathBuf) {
        let stamp = GitFileStamp::of(&file);
        self.sources.push((file, stamp));
    }

    pub(super) fn is_current(&self) -> bool {
        self.failure.as_ref().is_none_or(|(_, at)| at.elapsed() < RETRY_AFTER)
            && self.sources.iter().all(|(file, stamp)| GitFileStamp::of(file) == *stamp)
    }

    /// Why git could not list the paths. A guard must then take any path for one that may be tracked.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_ref().map(|(cause, _)| cause.as_str())
    }

    pub fn submodules(&self) -> &[Arc<Git>] {
        &self.submodules
    }

    pub fn has_file(&self, path: &Path) -> bool {
        self.paths.binary_search_by(|known| (**known).cmp(path.as_os_str().as_bytes())).is_ok()
    }

    pub fn has_file_in(&self, folder: &Path) -> bool {
        let prefix = [folder.as_os_str().as_bytes(), b"/"].concat();
        let first = self.paths.partition_point(|known| **known < *prefix);
        self.paths.get(first).is_some_and(|known| known.starts_with(&prefix))
    }
}
