//! What a commit needs in order to conclude the user's own merge, cherry-pick or revert.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::{Author, NewCommit};
use crate::apply::repository::{RepoChange, index, merged_entry};
use crate::draft::{Moved, Write, has_any_conflict_marker};
use crate::repo::RelPath;
use crate::repo::git::Git;
use crate::repo::git::objects::{Edits, Entries, Entry};
use crate::repo::git::state::{IndexEntry, Operation, RepoState, object_names_in};
use crate::text::list_names;

/// `git commit` removes these when it concludes an operation.
const CLEARED_FILES: [&str; 7] =
    ["AUTO_MERGE", "CHERRY_PICK_HEAD", "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "REVERT_HEAD", "SQUASH_MSG"];

/// An operation that has stopped before its commit.
#[derive(Clone, Debug)]
pub struct Conclusion {
    operation: Operation,
    state: RepoState,
}

impl Conclusion {
    /// `None` unless a merge, a cherry-pick or a revert waits for its commit.
    pub fn find(git: &Git) -> Result<Option<Self>> {
        // Each of the three writes this file, even in a reftable, so most commits need no look at the refs.
        if !git.folder().join("MERGE_MSG").exists() {
            return Ok(None);
        }
        let state = RepoState::read(git)?;
        let Some(operation) = state.operation() else { return Ok(None) };
        let found = Self { operation, state };
        let waits_for_commit = match operation {
            Operation::Merge => true,
            Operation::CherryPick => found.file("CHERRY_PICK_HEAD").is_some(),
            Operation::Revert => found.file("REVERT_HEAD").is_some(),
            Operation::Rebase | Operation::Bisect => false,
        };
        Ok(waits_for_commit.then_some(found))
    }

    fn file(&self, name: &str) -> Option<&[u8]> {
        self.state.files.get(std::path::Path::new(name)).map(|content| content.bytes())
    }

    /// The message that git has prepared, without its comments.
    pub fn message(&self, git: &Git) -> Result<String> {
        git.read(&["stripspace", "--strip-comments"]).with_input(self.file("MERGE_MSG").unwrap_or_default()).text()
    }

    /// A cherry-pick keeps its commit's author.
    pub fn author(&self, git: &Git) -> Result<Option<Author>> {
        let Some(picked) = self.file("CHERRY_PICK_HEAD").into_iter().flat_map(object_names_in).next() else {
            return Ok(None);
        };
        let show = ["log", "-1", "--no-show-signature", "--format=%an%x00%ae%x00@%ad", "--date=raw", picked, "--"];
        let fields = git.read(&show).text()?;
        let [name, email, date] = fields.split('\0').collect::<Vec<_>>()[..] else { return Ok(None) };
        Ok(Some(Author { name: name.to_owned(), email: email.to_owned(), date: Some(date.to_owned()) }))
    }

    /// The commit's parents after the first.
    pub(super) fn merged(&self) -> Vec<&str> {
        self.file("MERGE_HEAD").into_iter().flat_map(object_names_in).collect()
    }

    /// The index as the commit starts from it, and the paths in conflict, which it lacks and `accepted` resolves.
    ///
    /// `resolution` is what the apply does to the index before the commit is made.
    pub(super) fn index(
        &self,
        git: &Git,
        accepted: &[Write],
        resolution: Option<&RepoChange>,
    ) -> Result<(Entries, BTreeSet<RelPath>)> {
        let operation = self.operation;
        ensure!(
            self.file("MERGE_AUTOSTASH").is_none(),
            "this {operation} has stashed your work, which only `git commit` brings back; apply, then commit with git"
        );
        let staged = index::read_all(git)?;
        let intended = staged.intended(git)?;
        let mut entries = Entries::new();
        let mut conflicted = BTreeSet::new();
        let mut unresolved = Vec::new();
        for path in staged.paths().filter(|path| !intended.contains(*path)) {
            let write = accepted.iter().find(|write| staged.is_unmerged(path) && write.path == *path);
            let resolved = resolution.and_then(|change| change.index.get(path)).map(|moved| moved.new.clone());
            match (write, &resolved.unwrap_or_else(|| staged.entries(path))[..]) {
                (Some(write), _) if write.new.as_ref().is_some_and(has_any_conflict_marker) => unresolved.push(path),
                (Some(_), _) => _ = conflicted.insert(path.clone()),
                (None, []) => {}
                (None, [IndexEntry { stage: 0, mode, object }]) => {
                    entries.insert(path.clone(), Entry { mode: mode.clone(), object: object.clone() });
                }
                (None, _) => unresolved.push(path),
            }
        }
        if !unresolved.is_empty() {
            let names = list_names(unresolved, 5);
            bail!(
                "the {operation} still has a conflict in {names}; resolve it (with `git add`, if by hand), \
                 or apply without committing"
            );
        }
        Ok((entries, conflicted))
    }

    /// The change that makes `commit` HEAD's, stages `to_stage` and clears the operation's state.
    pub(super) fn change(&self, git: &Git, commit: NewCommit, to_stage: &Edits) -> Result<RepoChange> {
        let mut change = RepoChange::at(&self.state);
        change.head.new.commit = Some(commit.id.clone());
        if let Some(branch) = &self.state.head.branch {
            let moved = Moved { old: self.state.head.commit.clone(), new: Some(commit.id.clone()) };
            change.refs.insert(branch.clone(), moved);
        }
        change.commits.push(commit);

        let staged = index::read(git, None, to_stage.keys())?;
        for (path, entry) in to_stage {
            let moved = Moved { old: staged.entries(path), new: entry.iter().map(merged_entry).collect() };
            if moved.old != moved.new {
                change.index.insert(path.clone(), moved);
            }
        }

        // With more commits to pick, `git cherry-pick --continue` goes on from here.
        let is_last_pick = self.file("sequencer/todo").is_some_and(|todo| todo.lines().count() <= 1);
        let mut remaining = self.state.clone();
        for (path, content) in &self.state.files {
            if CLEARED_FILES.iter().any(|name| path.starts_with(name))
                || (is_last_pick && path.starts_with("sequencer"))
            {
                change.files.insert(path.clone(), Moved { old: Some(content.clone()), new: None });
                remaining.files.remove(path);
            }
        }
        change.operation.new = remaining.operation();
        change.check(&RepoState::read(git)?).context("the repository has changed meanwhile")?;
        Ok(change)
    }
}
