//! Moves HEAD and the index to a commit, as one step.
//!
//! The index is locked as git locks it, HEAD moves only if it is still the commit's parent, and then the new index takes
//! the old one's place. A record written beforehand lets the next start finish this after a crash.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::CommitRecord;
use super::index::{NextIndex, Obstacle};
use crate::repo::git::Git;
use crate::repo::git::objects::{self, Edits, Entry};
use crate::repo::{Hash, Layer, Project, RelPath};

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

/// Where HEAD points. `branch` is `None` if it is detached, and `commit` before the first commit.
#[derive(Clone, Debug)]
pub(super) struct Head {
    pub branch: Option<String>,
    pub commit: Option<String>,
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
pub enum RefHook {
    Run,
    Skip,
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
        project: &Project,
        unapplied: &Layer,
        Head { branch, commit: parent }: Head,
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

    /// Moves HEAD and the index. The caller holds the apply lock. `cancel` stops only a hook.
    pub(super) fn publish(
        &self,
        git: &Git,
        record: &mut CommitRecord,
        ref_hook: RefHook,
        cancel: &CancellationToken,
    ) -> Result<Result<(), Obstacle>> {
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
            Ok(()) => self.move_head(git, ref_hook, cancel)?,
            obstacle => obstacle,
        };
        if outcome.is_ok()
            && let Err(error) = next.install()
        {
            record.keep();
            return Err(error).with_context(|| format!("committed {:.7}, but cannot replace git's index", self.tip()));
        }
        Ok(outcome)
    }

    fn move_head(&self, git: &Git, ref_hook: RefHook, cancel: &CancellationToken) -> Result<Result<(), Obstacle>> {
        if git.head_ref()? != self.branch {
            return Ok(Err(Obstacle::Changed));
        }
        let reason = format!("commit: {}", self.subject());
        let parent = self.parent.as_deref().unwrap_or_default();
        let command = git.command(&["update-ref", "-m", &reason, "HEAD", self.tip(), parent]);
        let command = match ref_hook {
            RefHook::Run => command.with_hooks().cancel_on(cancel),
            RefHook::Skip => command,
        };
        let Err(error) = command.output() else { return Ok(Ok(())) };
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
            if is_unchanged {
                match pending.publish(git, record, RefHook::Skip, &CancellationToken::new()) {
                    Ok(Ok(())) => return Ok(Some(Recovered::Finished(pending))),
                    Ok(Err(obstacle)) => tracing::warn!("an interrupted commit is not published: {obstacle}"),
                    Err(error) => tracing::warn!("an interrupted commit is not published: {error:#}"),
                }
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
