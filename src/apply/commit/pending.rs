//! Moves HEAD and the index to a commit, as one step.
//!
//! The index is locked as git locks it, HEAD moves only if it is still the commit's parent, and then the new index takes
//! the old one's place. A record written beforehand lets the next start finish this after a crash.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::CommitRecord;
use crate::repo::git::objects::{self, Edits, Entry};
use crate::repo::git::{Git, Stamp};
use crate::repo::{Hash, Layer, Project, RelPath};

/// In the git folder: the index as it will be. While Galley holds git's lock, the lock file has the same bytes.
const NEXT_INDEX: &str = "galley-index";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewCommit {
    pub id: String,
    pub subject: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct IndexChange {
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// Commits that exist as objects, and what it takes to make them the branch's.
#[derive(Debug, Serialize, Deserialize)]
pub struct PendingCommit {
    branch: Option<String>,
    parent: Option<String>,
    /// Oldest first.
    commits: Vec<NewCommit>,
    index: BTreeMap<RelPath, IndexChange>,
    /// What the user's files hold once the lines are applied.
    files: BTreeMap<RelPath, Option<Hash>>,
    apply: Option<u64>,
}

/// Whether moving HEAD runs the user's `reference-transaction` hook, which cannot be confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swap {
    WithHook,
    WithoutHook,
}

/// What another git did in the same moment. A later try may succeed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("another git holds {}; if none is running, delete that file", .0.display())]
    Locked(PathBuf),
    #[error("another git keeps changing HEAD or the index")]
    Changed,
}

/// What became of a commit that a crash interrupted.
pub enum Recovered {
    Finished(PendingCommit),
    /// HEAD has moved or the files do not hold its lines, so the commit is not made.
    Abandoned(PendingCommit),
}

impl PendingCommit {
    /// `unapplied` is what is still to be written to the user's files.
    pub(super) fn new(
        (project, unapplied): (&Project, &Layer),
        (branch, parent): (Option<String>, Option<String>),
        commits: Vec<NewCommit>,
        index: BTreeMap<RelPath, IndexChange>,
        apply: Option<u64>,
    ) -> Self {
        let content = |path: &RelPath| match unapplied.get(path) {
            Some(version) => version.as_ref().map(|version| version.content.hash()),
            None => content_of(project, path),
        };
        let files = index.keys().map(|path| (path.clone(), content(path))).collect();
        Self { branch, parent, commits, index, files, apply }
    }

    pub fn commits(&self) -> &[NewCommit] {
        &self.commits
    }

    pub fn apply(&self) -> Option<u64> {
        self.apply
    }

    /// The commit that HEAD moves to.
    pub fn tip(&self) -> &str {
        self.commits.last().map_or("", |commit| &commit.id)
    }

    pub fn subject(&self) -> &str {
        self.commits.last().map_or("", |commit| &commit.subject)
    }

    /// The caller has the turn to write.
    pub(super) fn publish(&self, git: &Git, record: &mut CommitRecord, swap: Swap) -> Result<Result<(), Obstacle>> {
        let mut next = NextIndex::copy(git)?;
        let staged = next.entries()?;
        for (path, IndexChange { before, after }) in &self.index {
            if ![before.as_ref(), after.as_ref()].contains(&staged.get(path)) {
                bail!("{path} was staged meanwhile");
            }
        }
        next.edit(&self.index.iter().map(|(path, change)| (path.clone(), change.after.clone())).collect())?;
        record.write(self)?;
        let outcome = match next.lock()? {
            Ok(()) => self.move_head(git, swap)?,
            obstacle => obstacle,
        };
        if outcome.is_ok() {
            let installed = next.install().inspect_err(|_| record.keep());
            installed.with_context(|| format!("committed {:.7}, but cannot replace git's index", self.tip()))?;
        }
        Ok(outcome)
    }

    fn move_head(&self, git: &Git, swap: Swap) -> Result<Result<(), Obstacle>> {
        if git.head_ref()? != self.branch {
            return Ok(Err(Obstacle::Changed));
        }
        let reason = format!("commit: {}", self.subject());
        let parent = self.parent.as_deref().unwrap_or_default();
        let command = git.command(&["update-ref", "-m", &reason, "HEAD", self.tip(), parent]);
        let Err(error) = if swap == Swap::WithHook { command.with_hooks() } else { command }.output() else {
            return Ok(Ok(()));
        };
        match git.head_commit()? {
            head if head == self.parent => Err(error),
            // The git that a killed Galley had started got there first.
            Some(head) if head == self.tip() => Ok(Ok(())),
            _ => Ok(Err(Obstacle::Changed)),
        }
    }

    /// Finishes the commit of an interrupted `record`. Call it once any interrupted apply is dealt with.
    pub fn recover(project: &Project, record: &mut CommitRecord) -> Result<Option<Recovered>> {
        let Some(pending) = record.read::<Self>()? else { return Ok(None) };
        let Some(git) = &project.git else { return Ok(Some(Recovered::Abandoned(pending))) };
        NextIndex::release_stale_lock(git)?;
        let head = git.head_commit()?;
        if head == pending.parent && git.head_ref()? == pending.branch {
            let is_unchanged = pending.files.iter().all(|(path, content)| content_of(project, path) == *content);
            if is_unchanged && matches!(pending.publish(git, record, Swap::WithoutHook), Ok(Ok(()))) {
                return Ok(Some(Recovered::Finished(pending)));
            }
        }
        let contains = git.read(&["merge-base", "--is-ancestor", pending.tip(), "HEAD"]).answer();
        if !matches!(contains, Ok(Some(_))) {
            return Ok(Some(Recovered::Abandoned(pending)));
        }
        pending.catch_up_index(git)?;
        Ok(Some(Recovered::Finished(pending)))
    }

    /// Stages the commit's files, but for those that the user has staged or committed since.
    fn catch_up_index(&self, git: &Git) -> Result<()> {
        let paths = Vec::from_iter(self.index.keys());
        let committed = objects::find_in_commit(git, self.tip(), &paths)?;
        let head = objects::find_in_commit(git, "HEAD", &paths)?;
        let mut next = NextIndex::copy(git)?;
        let staged = next.entries()?;
        let is_behind = |(path, change): &(&RelPath, &IndexChange)| {
            staged.get(*path) == change.before.as_ref() && head.get(*path) == committed.get(*path)
        };
        let edits: Edits =
            self.index.iter().filter(is_behind).map(|(path, change)| (path.clone(), change.after.clone())).collect();
        if !edits.is_empty() {
            next.edit(&edits)?;
            next.lock()??;
            next.install()?;
        }
        Ok(())
    }
}

fn content_of(project: &Project, path: &RelPath) -> Option<Hash> {
    project.read(path).ok().flatten().map(|version| version.content.hash())
}

/// A changed copy of the user's index. Dropping it gives up the lock, and leaves their index as it was.
struct NextIndex<'a> {
    git: &'a Git,
    file: PathBuf,
    index: PathBuf,
    lock: PathBuf,
    copied_from: Option<Stamp>,
    holds_lock: bool,
}

impl<'a> NextIndex<'a> {
    fn copy(git: &'a Git) -> Result<Self> {
        let [file, index, lock] = [NEXT_INDEX, "index", "index.lock"].map(|name| git.folder().join(name));
        // What a crash left may be a second name of the index itself, or the lock of a git that edited the copy.
        for left in [&file, &file.with_extension("lock")] {
            let _ = fs::remove_file(left);
        }
        let next = Self { git, copied_from: Stamp::of(&index), file, index, lock, holds_lock: false };
        if next.copied_from.is_some() {
            copy_with_time(&next.index, &next.file).context("cannot copy git's index; check the disk's free space")?;
        }
        Ok(next)
    }

    fn release_stale_lock(git: &Git) -> io::Result<()> {
        let [file, lock] = [NEXT_INDEX, "index.lock"].map(|name| git.folder().join(name));
        match (fs::read(file), fs::read(&lock)) {
            (Ok(ours), Ok(held)) if ours == held => fs::remove_file(lock),
            _ => Ok(()),
        }
    }

    fn entries(&self) -> Result<objects::Entries> {
        objects::parse_index(&self.git.read(&["ls-files", "--stage", "-z"]).with_index(&self.file).output()?)
    }

    fn edit(&self, edits: &Edits) -> Result<()> {
        let command = self.git.on_files(&["update-index", "-z", "--index-info"])?.with_index(&self.file);
        command.with_input(objects::index_info(self.git, edits)?).output()?;
        Ok(File::open(&self.file)?.sync_all()?)
    }

    fn lock(&mut self) -> Result<Result<(), Obstacle>> {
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
        Ok(if Stamp::of(&self.index) == self.copied_from { Ok(()) } else { Err(Obstacle::Changed) })
    }

    fn install(mut self) -> io::Result<()> {
        fs::rename(&self.lock, &self.index)?;
        self.holds_lock = false;
        // Scripts that use git's plumbing would take the new entries for modified files.
        let _ = self.git.on_files(&["update-index", "-q", "--refresh"]).and_then(|refresh| refresh.output());
        Ok(())
    }
}

impl Drop for NextIndex<'_> {
    fn drop(&mut self) {
        if self.holds_lock {
            let _ = fs::remove_file(&self.lock);
        }
        let _ = fs::remove_file(&self.file);
    }
}

/// Git distrusts entries that are as new as the index, and must go on doing so.
fn copy_with_time(source: &Path, target: &Path) -> io::Result<()> {
    let modified = fs::metadata(source)?.modified()?;
    fs::copy(source, target)?;
    File::open(target)?.set_modified(modified)
}
