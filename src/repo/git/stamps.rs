//! Tells, without running git, whether what was read from some of git's files may have changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::state::state_file_names;
use super::{Git, GitFileStamp};

/// A file system's clock is coarse, so a second change within this time may get the same stamp.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Take them before reading the files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamps {
    files: Vec<(PathBuf, Option<GitFileStamp>)>,
    has_unsettled_folder: bool,
}

impl Stamps {
    /// Of all that `RepoState::read` reads. Git moves a ref by a rename, which changes the stamp of the ref's folder.
    pub(super) fn of_state(git: &Git) -> Self {
        let own = git.folder();
        let common = git.common_folder();
        let mut stamps = Self::default();
        for name in ["HEAD", "reftable/tables.list"] {
            stamps.add(own.join(name));
        }
        for name in state_file_names() {
            stamps.add_tree(&own.join(name));
        }
        for name in ["HEAD", "worktrees", "packed-refs", "reftable/tables.list", "logs/refs/stash"] {
            stamps.add(common.join(name));
        }
        for work_tree in fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten() {
            for name in ["HEAD", "reftable/tables.list"] {
                stamps.add(work_tree.path().join(name));
            }
        }
        let recovery_refs = common.join("refs/galley");
        let mut folders = vec![own.join("refs"), common.join("refs")];
        folders.dedup();
        while let Some(folder) = folders.pop() {
            stamps.add(folder.clone());
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(below.map(|entry| entry.path()).filter(|folder| *folder != recovery_refs));
        }
        stamps
    }

    pub fn add(&mut self, path: PathBuf) {
        if let Ok(found) = fs::metadata(&path)
            && found.is_dir()
        {
            let changed =
                SystemTime::UNIX_EPOCH + Duration::new(found.ctime().unsigned_abs(), found.ctime_nsec() as u32);
            self.has_unsettled_folder |= changed.elapsed().is_ok_and(|age| age < CLOCK_TICK);
        }
        let stamp = GitFileStamp::of(&path);
        self.files.push((path, stamp));
    }

    /// Adds a file, or a folder with the entries at its top.
    pub fn add_tree(&mut self, path: &Path) {
        self.add(path.to_owned());
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            self.add(entry.path());
        }
    }

    pub fn are_current(&self) -> bool {
        !self.has_unsettled_folder && self.files.iter().all(|(path, stamp)| GitFileStamp::of(path) == *stamp)
    }
}
