//! Commits the accepted lines alone, and leaves the user's staged and unstaged work as it was.
//!
//! The accepted change is merged twice, in the form that git stores: onto HEAD to make the commit, which
//! goes through a temporary index, and onto the user's own index, which is updated once the commit exists.

pub mod history;
mod objects;
mod program;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::draft::{Write, merge};
use crate::repo::{Layer, Project, RelPath, Version};
use objects::{Edits, Entries, Entry};
use program::GitCommand;

/// Editors run `git status` when HEAD moves, and that holds the index for a moment.
const INDEX_PATIENCE: Duration = Duration::from_secs(3);

/// What to do about the user's uncommitted work in a file to commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mine {
    /// Leave their lines out. An overlap is an error.
    Merge,
    /// Any such work is an error.
    Refuse,
    /// Commit those files whole.
    Include,
}

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    #[error("your uncommitted work in {} is in the way; commit it first, include it, or apply only", name_paths(.0))]
    Uncommitted(Vec<RelPath>),
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

fn name_paths(paths: &[RelPath]) -> String {
    const MAX_NAMED: usize = 5;
    let named = paths.iter().take(MAX_NAMED).map(RelPath::to_string).collect::<Vec<_>>().join(", ");
    if paths.len() > MAX_NAMED { format!("{named} and {} more", paths.len() - MAX_NAMED) } else { named }
}

/// A commit whose contents are settled and stored. Dropping it leaves only unreferenced objects.
#[derive(Debug)]
pub struct CommitPlan {
    root: PathBuf,
    git_folder: PathBuf,
    parent: Option<String>,
    head: Entries,
    staged: Entries,
    to_commit: Edits,
    to_stage: Edits,
}

/// Works out the commit of `accepted`. Call it before the apply, so that a refusal leaves nothing written.
pub fn plan_commit(project: &Project, accepted: &[Write], include_mine: Mine) -> Result<CommitPlan, CommitError> {
    let git = project.git.as_ref().context("this is no git repository; run `git init`, or apply without committing")?;
    let (root, git_folder) = (project.root.clone(), git.folder());
    check_ready(&root, &git_folder)?;
    let parent = head_commit(&root);
    let (head, staged) = (objects::list_commit(&root, parent.as_deref())?, objects::list_index(&root)?);
    let in_submodule = |write: &&Write| {
        write.path.ancestors().any(|folder| head.get(folder).or(staged.get(folder)).is_some_and(Entry::is_submodule))
    };
    if let Some(Write { path, .. }) = accepted.iter().find(in_submodule) {
        return Err(anyhow!("{path} is in a submodule; apply without committing, then commit there").into());
    }
    let store = |side: fn(&Write) -> &Option<Version>| {
        let files: Layer = accepted.iter().map(|write| (write.path.clone(), side(write).clone())).collect();
        objects::store_cleaned(project, &git_folder, &files, &head)
    };
    let (old, new) = (store(|write| &write.old)?, store(|write| &write.new)?);
    let paths: BTreeSet<&RelPath> = accepted.iter().map(|write| &write.path).collect();
    let is_mine = |path: &&RelPath| {
        [&head, &staged].iter().any(|side| side.get(*path) != old.get(*path) && side.get(*path) != new.get(*path))
    };
    let mine: Vec<&RelPath> = paths.iter().copied().filter(is_mine).collect();
    let mut to_commit: Edits = paths.iter().map(|&path| (path.clone(), new.get(path).cloned())).collect();
    let mut to_stage = to_commit.clone();
    match include_mine {
        _ if mine.is_empty() => {}
        Mine::Include => {}
        Mine::Refuse => return Err(CommitError::Uncommitted(mine.into_iter().cloned().collect())),
        Mine::Merge => {
            let (onto_head, onto_index) =
                (merge_onto(&root, &mine, [&old, &head, &new])?, merge_onto(&root, &mine, [&old, &staged, &new])?);
            let overlaps = |path: &RelPath| !onto_head.contains_key(path) || !onto_index.contains_key(path);
            let overlapping: Vec<RelPath> = mine.into_iter().filter(|path| overlaps(path)).cloned().collect();
            if !overlapping.is_empty() {
                return Err(CommitError::Uncommitted(overlapping));
            }
            to_commit.extend(onto_head);
            to_stage.extend(onto_index);
        }
    }
    if to_commit.iter().all(|(path, entry)| entry.as_ref() == head.get(path)) {
        return Err(anyhow!("the accepted lines change nothing in HEAD; apply without committing").into());
    }
    Ok(CommitPlan { root, git_folder, parent, head, staged, to_commit, to_stage })
}

fn check_ready(root: &Path, git_folder: &Path) -> Result<()> {
    let operations = [
        ("rebase-merge", "rebase"),
        ("rebase-apply", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    for (marker, operation) in operations {
        ensure!(
            !git_folder.join(marker).exists(),
            "a {operation} is in progress; finish it, or apply without committing"
        );
    }
    // This fails first if git is missing or distrusts the repository, which says nothing about a name.
    GitCommand::new(root, &["rev-parse", "--git-dir"]).output()?;
    for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
        ensure!(
            GitCommand::new(root, &["var", role]).output().is_ok(),
            "git does not know who you are; run `git config user.name NAME` and `git config user.email ADDRESS`"
        );
    }
    Ok(())
}

fn head_commit(root: &Path) -> Option<String> {
    GitCommand::new(root, &["rev-parse", "--quiet", "--verify", "HEAD"]).text().ok()
}

/// Merges the last of `sides` into the middle one, with the first as their base. A path with an overlap is left out.
fn merge_onto(root: &Path, paths: &[&RelPath], sides: [&Entries; 3]) -> Result<Edits> {
    let blobs = objects::read_blobs(root, paths.iter().flat_map(|&path| sides.map(|side| side.get(path))).flatten())?;
    let (mut edits, mut merged_paths, mut versions) = (Edits::new(), Vec::new(), Vec::new());
    for &path in paths {
        let [old, target, new] = sides.map(|side| side.get(path).map(|entry| objects::version_of(entry, &blobs)));
        let merged = merge(old.as_ref(), target.as_ref(), new.as_ref());
        match merged.version {
            _ if !merged.conflicts.is_empty() => {}
            None => drop(edits.insert(path.clone(), None)),
            Some(version) => {
                merged_paths.push(path.clone());
                versions.push(version);
            }
        }
    }
    edits.extend(merged_paths.into_iter().zip(objects::store_exact(root, &versions)?.into_iter().map(Some)));
    Ok(edits)
}

impl CommitPlan {
    /// Commits, after the apply, and gives the commit's name. `output` gets what git and its hooks print.
    pub fn commit(self, message: &str, output: &mut dyn FnMut(&[u8])) -> Result<String> {
        let sha = self
            .make_commit(message, output)
            .context("the files are applied but not committed; mend the cause and commit them with git")?;
        self.update_index(&sha).with_context(|| {
            format!("committed {sha}, but git's index is behind; run `git restore --staged` on the commit's files")
        })?;
        Ok(sha)
    }

    fn make_commit(&self, message: &str, output: &mut dyn FnMut(&[u8])) -> Result<String> {
        let root = &self.root;
        ensure!(self.wait_for_index(), "another git holds {}", self.git_folder.join("index.lock").display());
        ensure!(head_commit(root) == self.parent, "HEAD has moved meanwhile");
        let staged = objects::list_index(root)?;
        ensure!(
            self.to_stage.keys().all(|path| staged.get(path) == self.staged.get(path)),
            "they were staged meanwhile"
        );
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        if let Some(parent) = &self.parent {
            // Starting from the user's index spares git from reading every file again.
            if self.git_folder.join("index").exists() {
                fs::copy(self.git_folder.join("index"), &index)?;
            }
            GitCommand::new(root, &["read-tree", "--reset", parent]).with_index(&index).output()?;
        }
        self.edit_index(&self.to_commit)?.with_index(&index).output()?;
        let message_file = scratch.path().join("message");
        fs::write(&message_file, message)?;
        let commit = GitCommand::new(root, &["commit", "--cleanup=whitespace", "--file"]).with_argument(&message_file);
        commit.with_index(&index).stream(output)?;
        head_commit(root).context("git made no commit")
    }

    fn update_index(&self, sha: &str) -> Result<()> {
        let (committed, staged) = (objects::list_commit(&self.root, Some(sha))?, objects::list_index(&self.root)?);
        let mut edits = self.to_stage.clone();
        // A hook may have changed the commit. The index follows it wherever the user has nothing staged.
        for path in committed.keys().chain(self.head.keys()) {
            let planned = self.to_commit.get(path).map_or(self.head.get(path), Option::as_ref);
            if committed.get(path) != planned && staged.get(path) == self.head.get(path) {
                edits.insert(path.clone(), committed.get(path).cloned());
            }
        }
        self.wait_for_index();
        self.edit_index(&edits)?.output()?;
        // Scripts that use git's plumbing would take the new entries for modified files.
        let _ = GitCommand::new(&self.root, &["update-index", "-q", "--refresh"]).output();
        Ok(())
    }

    fn edit_index(&self, edits: &Edits) -> Result<GitCommand> {
        let any_entry = self.head.values().chain(self.to_commit.values().flatten()).next();
        objects::edit_index(&self.root, edits, any_entry.map_or(0, |entry| entry.object.len()))
    }

    /// Whether the index is free, or soon came free.
    fn wait_for_index(&self) -> bool {
        let (lock, started) = (self.git_folder.join("index.lock"), Instant::now());
        while lock.exists() && started.elapsed() < INDEX_PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
        }
        !lock.exists()
    }
}
