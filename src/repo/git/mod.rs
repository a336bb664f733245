//! The one way to git. Nothing here runs until a feature asks for it.
//!
//! The index, refs and objects are read by the `git` program, so that every repository works that git itself reads.
//! The one exception is `LooseHead`.

mod command;
mod filters;
pub mod objects;
mod recovery_refs;
mod stamps;
pub mod state;
#[cfg(test)]
pub mod tests;
mod tracked;
mod unreviewed;
mod versions;

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use bstr::ByteSlice;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::RelPath;
pub use command::{GitCommand, path_list};
pub use filters::{BlockedFilters, attributes};
pub use recovery_refs::leave_recovery_ref;
pub use stamps::Stamps;
use state::RepoState;
pub use tracked::{GitFileStamp, Tracked};
pub use unreviewed::Unreviewed;
pub use versions::{VersionsInGit, versions_in_git};

#[derive(Debug)]
pub struct Git {
    root: PathBuf,
    /// Reading a large index takes tens of milliseconds, so it is cached until the file changes.
    tracked: Mutex<Option<Arc<Tracked>>>,
    /// What git last said of HEAD, with the stamps of the files that hold it.
    branch: Mutex<Option<([Option<GitFileStamp>; 2], Branch)>>,
    state: Mutex<Option<(Stamps, Arc<RepoState>)>>,
}

/// Where the user is working. A draft belongs to one of these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Branch {
    Named(String),
    Detached,
    Rebasing,
    /// Git cannot read HEAD.
    Unknown,
}

impl fmt::Display for Branch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Named(name) => name,
            Self::Detached => "detached HEAD",
            Self::Rebasing => "a rebase",
            Self::Unknown => "a branch that git cannot read",
        })
    }
}

/// HEAD in its usual form: on a branch that has a file of its own. Every start and every apply asks for HEAD, and two
/// reads cost far less than a process. Any other form is left to git.
struct LooseHead {
    branch: String,
    commit: String,
}

impl LooseHead {
    fn read(git_folder: &Path) -> Option<Self> {
        let head = fs::read_to_string(git_folder.join("HEAD")).ok()?;
        let branch = head.strip_prefix("ref: refs/heads/")?.trim_end();
        let target = fs::read_to_string(git_folder.join(format!("refs/heads/{branch}"))).ok()?;
        let commit = target.trim_end();
        state::is_object_name(commit).then(|| Self { branch: branch.to_owned(), commit: commit.to_owned() })
    }
}

impl Git {
    /// `root` is the top of a work tree: the project's, or a submodule's.
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), tracked: Mutex::default(), branch: Mutex::default(), state: Mutex::default() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// For a command that only reads objects, refs, settings or the index.
    ///
    /// Such a command runs none of the repository's programs. So it is given the git folder, and then git also reads a
    /// repository that another user owns, as is usual in containers.
    pub fn read(&self, arguments: &[&str]) -> GitCommand {
        GitCommand::reader(&self.root, arguments).in_tree(&self.folder(), &self.root)
    }

    /// For a command that writes objects or refs.
    pub fn command(&self, arguments: &[&str]) -> GitCommand {
        // With a damaged git folder, git would go on to a repository further up.
        let above = self.root.parent().unwrap_or(&self.root);
        GitCommand::new(&self.root, arguments).env("GIT_CEILING_DIRECTORIES", above)
    }

    /// For a command that may run filters: one that reads or writes files, or writes a copy of the user's index. While
    /// the tree has unreviewed lines, the filters that run the project's code are turned off.
    pub fn command_with_filters(&self, arguments: &[&str]) -> Result<GitCommand> {
        let command = self.command(arguments);
        Ok(if self.is_reviewed() { command } else { BlockedFilters::of_project(self, &self.root)?.turn_off(command) })
    }

    /// Whether a person has reviewed all that Galley wrote to the work tree.
    pub fn is_reviewed(&self) -> bool {
        Unreviewed::of(self).is_empty()
    }

    /// This work tree's git folder. A linked work tree's lies elsewhere, and `.git` is a file that names it.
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

    /// Whether the refs are in git's newer format, and not in files.
    pub fn has_reftable(&self) -> bool {
        self.common_folder().join("reftable").exists()
    }

    pub fn branch(&self) -> Branch {
        let folder = self.folder();
        if folder.join("rebase-merge").exists() || folder.join("rebase-apply").exists() {
            return Branch::Rebasing;
        }
        if let Some(LooseHead { branch, .. }) = LooseHead::read(&folder) {
            return Branch::Named(branch);
        }
        // A reftable holds HEAD in its tables, and the file of that name never changes.
        let stamps = ["HEAD", "reftable/tables.list"].map(|name| GitFileStamp::of(&folder.join(name)));
        let mut cached = self.branch.lock();
        if let Some((_, branch)) = cached.as_ref().filter(|(known, _)| *known == stamps) {
            return branch.clone();
        }
        let branch = match self.head_ref() {
            Ok(Some(name)) => Branch::Named(name.strip_prefix("refs/heads/").unwrap_or(&name).to_owned()),
            Ok(None) => Branch::Detached,
            Err(_) => return Branch::Unknown,
        };
        *cached = Some((stamps, branch.clone()));
        branch
    }

    /// The full name of the branch that HEAD is on.
    pub fn head_ref(&self) -> Result<Option<String>> {
        if let Some(LooseHead { branch, .. }) = LooseHead::read(&self.folder()) {
            return Ok(Some(format!("refs/heads/{branch}")));
        }
        let name = self.read(&["symbolic-ref", "--quiet", "HEAD"]).answer()?;
        Ok(name.map(|name| name.trim().to_str_lossy().into_owned()))
    }

    pub fn signs_commits(&self) -> Result<bool> {
        Ok(self.read(&["config", "--type=bool", "--default=false", "commit.gpgSign"]).text()? == "true")
    }

    /// Whether git is changing the work tree right now.
    pub fn is_busy(&self) -> bool {
        let lock = fs::metadata(self.folder().join("index.lock")).and_then(|lock| lock.modified());
        // A crashed git leaves its lock behind for good.
        lock.is_ok_and(|taken| taken.elapsed().is_ok_and(|age| age.as_secs() < 30))
    }

    /// `None` if the branch has no commit yet.
    pub fn head_commit(&self) -> Result<Option<String>> {
        if let Some(LooseHead { commit, .. }) = LooseHead::read(&self.folder()) {
            return Ok(Some(commit));
        }
        let name = self.read(&["rev-parse", "--quiet", "--verify", "HEAD"]).answer()?;
        Ok(name.map(|name| name.trim().to_str_lossy().into_owned()))
    }

    /// HEAD's commit, for a record that can do without it.
    pub fn head(&self) -> Option<String> {
        self.head_commit().ok().flatten()
    }

    /// HEAD's entries at `paths`. There are none before the first commit.
    pub fn entries_in_head(&self, paths: &[&RelPath]) -> Result<objects::Entries> {
        match self.head_commit()? {
            Some(head) => objects::find_in_commit(self, &head, paths),
            None => Ok(objects::Entries::new()),
        }
    }

    /// What HEAD holds at each path, as git stores it.
    pub fn committed<'a>(&self, paths: impl IntoIterator<Item = &'a RelPath>) -> Result<Vec<Option<Vec<u8>>>> {
        let paths: Vec<&RelPath> = paths.into_iter().collect();
        let mut entries = self.entries_in_head(&paths)?;
        entries.retain(|_, entry| entry.is_file());
        let blobs = objects::read_blobs(self, entries.values())?;
        Ok(paths.into_iter().map(|path| blobs.get(&entries.get(path)?.object).cloned()).collect())
    }

    /// Runs git only if its files have changed. The `Arc` is the same for as long as the state is.
    pub fn state(&self) -> Result<Arc<RepoState>> {
        let mut cached = self.state.lock();
        if let Some((_, state)) = cached.as_ref().filter(|(stamps, _)| stamps.are_current()) {
            return Ok(state.clone());
        }
        let stamps = Stamps::of_state(self);
        let state = RepoState::read(self)?;
        let earlier = cached.take().map(|(_, earlier)| earlier).filter(|earlier| **earlier == state);
        let state = earlier.unwrap_or_else(|| Arc::new(state));
        *cached = Some((stamps, state.clone()));
        Ok(state)
    }

    pub fn tracked(&self) -> Arc<Tracked> {
        let mut cached = self.tracked.lock();
        if let Some(tracked) = cached.as_ref().filter(|tracked| tracked.is_current()) {
            return tracked.clone();
        }
        let tracked = Arc::new(Tracked::read(self));
        *cached = Some(tracked.clone());
        tracked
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
