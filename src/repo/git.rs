//! Reads a git repository. Nothing here runs until a feature asks for it.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::RelPath;

#[derive(Debug)]
pub struct Git {
    root: PathBuf,
    /// Reading a large index takes tens of milliseconds, so it is kept until the file changes.
    tracked: Mutex<Option<(IndexStamp, Arc<Tracked>)>>,
}

type IndexStamp = Option<(u64, i64, i64)>;

/// The paths in git's index, sorted by their bytes.
#[derive(Debug, Default)]
pub struct Tracked(Vec<Box<[u8]>>);

impl Tracked {
    pub fn has_file(&self, path: &Path) -> bool {
        self.0.binary_search_by(|known| (**known).cmp(path.as_os_str().as_bytes())).is_ok()
    }

    pub fn has_file_in(&self, folder: &Path) -> bool {
        let prefix = [folder.as_os_str().as_bytes(), b"/"].concat();
        let first = self.0.partition_point(|known| **known < *prefix);
        self.0.get(first).is_some_and(|known| known.starts_with(&prefix))
    }
}

/// Where the user is working. A draft belongs to one of these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Branch {
    Named(String),
    Detached,
    Rebasing,
}

impl fmt::Display for Branch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Named(name) => name,
            Self::Detached => "detached HEAD",
            Self::Rebasing => "a rebase",
        })
    }
}

impl Git {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), tracked: Mutex::default() }
    }

    pub fn open(&self) -> Result<git2::Repository, git2::Error> {
        git2::Repository::open(&self.root)
    }

    /// This work tree's git folder. A linked work tree's lies elsewhere, and `.git` is a file that names it.
    ///
    /// Found without libgit2, which refuses a repository that another user owns, as is usual in containers.
    pub fn folder(&self) -> PathBuf {
        let dot_git = self.root.join(".git");
        let pointer = fs::read_to_string(&dot_git).unwrap_or_default();
        pointer.strip_prefix("gitdir:").map_or(dot_git, |target| self.root.join(target.trim()))
    }

    /// The folder that all work trees of the repository share.
    pub fn common_folder(&self) -> PathBuf {
        let folder = self.folder();
        let common = fs::read_to_string(folder.join("commondir")).unwrap_or_default();
        folder.join(common.trim()).canonicalize().unwrap_or(folder)
    }

    pub fn branch(&self) -> Branch {
        let folder = self.folder();
        if folder.join("rebase-merge").exists() || folder.join("rebase-apply").exists() {
            return Branch::Rebasing;
        }
        let head = fs::read_to_string(folder.join("HEAD")).unwrap_or_default();
        head.trim().strip_prefix("ref: refs/heads/").map_or(Branch::Detached, |name| Branch::Named(name.to_owned()))
    }

    /// Whether git is changing the work tree right now.
    pub fn is_busy(&self) -> bool {
        let lock = fs::metadata(self.folder().join("index.lock")).and_then(|lock| lock.modified());
        // A crashed git leaves its lock behind for good.
        lock.is_ok_and(|taken| taken.elapsed().is_ok_and(|age| age.as_secs() < 30))
    }

    pub fn head(&self) -> Option<String> {
        Some(self.open().ok()?.head().ok()?.target()?.to_string())
    }

    /// What HEAD holds at each path, as git stores it. `None` if nothing is committed yet.
    pub fn committed<'a>(&self, paths: impl IntoIterator<Item = &'a RelPath>) -> Option<Vec<Option<Vec<u8>>>> {
        let repository = self.open().ok()?;
        let tree = repository.head().ok()?.peel_to_tree().ok()?;
        let read = |path: &RelPath| Some(repository.find_blob(tree.get_path(path).ok()?.id()).ok()?.content().to_vec());
        Some(paths.into_iter().map(read).collect())
    }

    pub fn tracked(&self) -> Arc<Tracked> {
        let index = self.folder().join("index");
        let stamp = fs::metadata(&index).ok().map(|index| (index.ino(), index.mtime(), index.mtime_nsec()));
        let mut cached = self.tracked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((known, tracked)) = &*cached
            && *known == stamp
        {
            return tracked.clone();
        }
        let mut paths: Vec<Box<[u8]>> = git2::Index::open(&index)
            .map(|index| index.iter().map(|entry| entry.path.into()).collect())
            .unwrap_or_default();
        paths.sort_unstable();
        cached.insert((stamp, Arc::new(Tracked(paths)))).1.clone()
    }

    pub(super) fn exclude_file(&self) -> PathBuf {
        self.common_folder().join("info/exclude")
    }

    /// Hides a file from `git status` without touching any file that is committed.
    pub fn exclude(&self, pattern: &str) -> io::Result<()> {
        let path = self.exclude_file();
        if !fs::read_to_string(&path).unwrap_or_default().lines().any(|line| line == pattern) {
            fs::create_dir_all(self.common_folder().join("info"))?;
            write!(File::options().append(true).create(true).open(path)?, "\n{pattern}\n")?;
        }
        Ok(())
    }
}
