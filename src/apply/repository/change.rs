//! A change of the user's repository, with each value as it is before and after, so that it can be checked and reversed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::branches::{self, Settings};
use super::index;
use super::staged_work::{Carried, carry_over};
use crate::apply::commit::NewCommit;
use crate::draft::{GitChanges, Moved, Obstacle, short_id};
use crate::history::TaskObjects;
use crate::repo::git::state::{Head, IndexEntry, Operation, RepoState, short_name};
use crate::repo::git::{Git, objects};
use crate::repo::{Blob, Hash, RelPath};
use crate::text::list_names;

const MAX_NAMED: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RepoChange {
    /// By full name. `None` is no such ref.
    pub refs: BTreeMap<String, Moved<Option<String>>>,
    /// Each renamed branch's new name, by its old one. `refs` has the one as deleted and the other as created.
    pub renames: BTreeMap<String, String>,
    /// The settings of the branches that are deleted, or that come back.
    pub settings: BTreeMap<String, Moved<Settings>>,
    /// HEAD must be at `old` even if it does not move.
    pub head: Moved<Head>,
    /// The merge, rebase or the like that is under way.
    pub operation: Moved<Option<Operation>>,
    /// No entries is no such path.
    pub index: BTreeMap<RelPath, Moved<Vec<IndexEntry>>>,
    /// The contents in `index` that merge this change with the user's staging, by name. Git gets them with the index.
    pub merged: BTreeMap<String, Blob>,
    /// The paths at which the user's staged lines overlap this change, and stay.
    pub overlaps: BTreeSet<RelPath>,
    /// The paths in `index` whose entry is that of `git add --intent-to-add`.
    pub intended: Moved<BTreeSet<RelPath>>,
    /// Git's state files, by their paths in the git folder.
    pub files: BTreeMap<RelPath, Moved<Option<Blob>>>,
    /// What `ORIG_HEAD` becomes, if HEAD's branch loses commits.
    pub orig_head: Option<String>,
    /// The commits that are new to the repository, oldest first.
    pub commits: Vec<NewCommit>,
    /// Identifies the task's history that this lands, for a session that was killed before it could record that.
    pub landed: Option<Hash>,
}

impl RepoChange {
    /// One that changes nothing yet.
    pub fn at(state: &RepoState) -> Self {
        Self { head: unmoved(state.head.clone()), operation: unmoved(state.operation()), ..Self::default() }
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.files.values().flat_map(|file| file.old.iter().chain(&file.new)).chain(self.merged.values())
    }

    pub fn is_empty(&self) -> bool {
        !self.changes_history() && self.index.is_empty() && self.overlaps.is_empty()
    }

    /// Gives `path`, whose entries are `staged`, what `carry_over` has made of them.
    pub(super) fn stage(&mut self, path: &RelPath, staged: Vec<IndexEntry>, carried: Carried) {
        let Carried { entries, content, overlaps } = carried;
        self.merged.extend(entries.first().map(|entry| entry.object.clone()).zip(content));
        if overlaps {
            self.overlaps.insert(path.clone());
        }
        if staged != entries {
            self.index.insert(path.clone(), Moved { old: staged, new: entries });
        }
    }

    /// Has the settings of each deleted branch go with it, as in `git branch -d`.
    pub(super) fn remove_settings(&mut self, git: &Git) -> Result<()> {
        let deleted = self.refs.iter().filter(|(name, moved)| moved.new.is_none() && !self.renames.contains_key(*name));
        self.settings.extend(branches::settings_to_remove(git, deleted.map(|(name, _)| name))?);
        Ok(())
    }

    /// Whether it does more than stage or unstage files.
    pub fn changes_history(&self) -> bool {
        !self.refs.is_empty() || self.head.old != self.head.new || self.operation.old != self.operation.new
    }

    pub(super) fn reversed(&self) -> Self {
        let is_on_same_branch = self.head.old.branch == self.head.new.branch;
        Self {
            refs: self.refs.iter().map(|(name, moved)| (name.clone(), back(moved))).collect(),
            renames: self.renames.iter().map(|(from, to)| (to.clone(), from.clone())).collect(),
            settings: self.settings.iter().map(|(name, moved)| (name.clone(), back(moved))).collect(),
            head: back(&self.head),
            operation: back(&self.operation),
            index: self.index.iter().map(|(path, moved)| (path.clone(), back(moved))).collect(),
            merged: BTreeMap::new(),
            overlaps: BTreeSet::new(),
            intended: back(&self.intended),
            files: self.files.iter().map(|(path, moved)| (path.clone(), back(moved))).collect(),
            orig_head: self.head.new.commit.clone().filter(|_| is_on_same_branch && self.head.old != self.head.new),
            commits: Vec::new(),
            landed: None,
        }
    }

    /// The change that takes this one back, and keeps what the user has staged since. `None` if nothing is left to take
    /// back. An error is a clause that says what has moved on.
    pub fn reversal(&self, git: &Git) -> Result<Option<Self>> {
        let now = RepoState::read(git)?;
        let mut reversal = self.reversed();
        let is_at_same_place = now.head == self.head.new && now.operation() == self.operation.new;
        if !self.changes_history() && !is_at_same_place {
            // The conflicts that were staged belong to an operation that has ended.
            return Ok(None);
        }
        let leaves_head_alone = self.head.old == self.head.new && self.index.is_empty() && self.files.is_empty();
        if leaves_head_alone {
            if let Some(branch) = now.head.branch.as_ref().filter(|branch| self.refs.contains_key(*branch)) {
                bail!("{} is checked out", short_name(branch));
            }
            reversal.head = unmoved(now.head.clone());
            reversal.operation = unmoved(now.operation());
        }
        for (path, file) in reversal.files.iter_mut().filter(|(path, _)| Operation::of_file(path).is_none()) {
            file.old = now.files.get(path).cloned();
        }
        reversal.check(&now)?;
        reversal.keep_later_staging(git)?;
        reversal.remove_settings(git)?;
        reversal.check_objects(git)?;
        Ok(Some(reversal).filter(|reversal| !reversal.is_empty()))
    }

    /// Merges the change of each index entry into what the user has staged there since.
    fn keep_later_staging(&mut self, git: &Git) -> Result<()> {
        let users = index::read(git, None, self.index.keys())?;
        let mut restaged: Vec<_> = self.index.extract_if(.., |path, moved| users.entries(path) != moved.old).collect();
        restaged.retain(|(path, moved)| users.entries(path) != moved.new);
        if restaged.is_empty() {
            return Ok(());
        }
        let objects = TaskObjects::new(git, &GitChanges::default())?;
        for (path, Moved { old, mut new }) in restaged {
            // An intent to add holds no content.
            if self.intended.new.remove(&path) {
                new.clear();
            }
            let staged = users.entries(&path);
            let carried = carry_over(&objects, Moved { old: &old, new: &new }, &staged, None)?;
            self.stage(&path, staged, carried);
        }
        Ok(())
    }

    /// Fails, with a clause that names the cause, unless HEAD, the refs and the operation are as this change expects.
    pub fn check(&self, now: &RepoState) -> Result<()> {
        for (name, moved) in &self.refs {
            let found = now.refs.get(name);
            if found != moved.old.as_ref() {
                bail!(has_moved(short_name(name), found));
            }
        }
        let Moved { old: head, new: new_head } = &self.head;
        ensure!(now.head.branch == head.branch, "HEAD is on {}, not on {}", place(&now.head), place(head));
        if now.head.commit != head.commit {
            bail!(has_moved(head.branch.as_deref().map_or("HEAD", short_name), now.head.commit.as_ref()));
        }
        let switched_to = new_head.branch.as_ref().filter(|_| new_head.branch != head.branch);
        if let Some(branch) = switched_to.filter(|branch| !self.refs.contains_key(*branch))
            && now.refs.get(branch) != new_head.commit.as_ref()
        {
            bail!(has_moved(short_name(branch), now.refs.get(branch)));
        }
        match (now.operation(), self.operation.old) {
            (found, expected) if found == expected => {}
            (Some(operation), _) => bail!("a {operation} is under way"),
            (None, Some(operation)) => bail!("the {operation} has ended"),
            (None, None) => {}
        }
        let has_changed = |(path, file): &(&RelPath, &Moved<Option<Blob>>)| now.files.get(*path) != file.old.as_ref();
        if let Some(operation) = self.files.iter().filter(has_changed).find_map(|(path, _)| Operation::of_file(path)) {
            bail!("the {operation} has moved on");
        }
        let elsewhere = &now.checked_out_elsewhere;
        if let Some(name) = self.refs.keys().chain(switched_to).find(|name| elsewhere.contains(*name)) {
            bail!(Obstacle::CheckedOutElsewhere { name: name.clone() }.to_string());
        }
        Ok(())
    }

    /// Fails unless the repository has every object that the new refs and index entries need.
    pub(super) fn check_objects(&self, git: &Git) -> Result<()> {
        let tips = self.refs.values().filter_map(|moved| moved.new.as_ref());
        let head = self.head.new.commit.as_ref().filter(|_| self.head.old != self.head.new);
        let input: String = tips.chain(head).flat_map(|tip| [tip, "\n"]).collect();
        if !input.is_empty() {
            let walk = ["rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", "--all"];
            let walk = git.read(&walk).env("GIT_NO_REPLACE_OBJECTS", "1").with_input(input);
            walk.output().context("git lacks a part of those commits")?;
        }
        let entries = self.index.iter().flat_map(|(path, moved)| moved.new.iter().map(move |entry| (path, entry)));
        let entries: Vec<_> =
            entries.filter(|(_, entry)| entry.mode != "160000" && !self.merged.contains_key(&entry.object)).collect();
        if entries.is_empty() {
            return Ok(());
        }
        let input: String = entries.iter().flat_map(|(_, entry)| [&entry.object, "\n"]).collect();
        let kinds = git.read(&["cat-file", "--batch-check=%(objecttype)"]).with_input(input).text()?;
        let missing: Vec<_> = entries.iter().zip(kinds.lines()).filter(|(_, kind)| *kind != "blob").collect();
        // A partial clone lacks the committed files that were never checked out.
        let paths: Vec<&RelPath> = missing.iter().map(|((path, _), _)| *path).collect();
        let committed = match &self.head.new.commit {
            Some(commit) => objects::find_in_commit(git, commit, &paths)?,
            None => objects::Entries::new(),
        };
        for ((path, entry), _) in missing {
            let is_promised = committed.get(*path).is_some_and(|committed| committed.object == entry.object);
            ensure!(is_promised, "git lacks the staged content of {path}");
        }
        Ok(())
    }

    /// A clause, such as "created branch topic at 1a2b3c4, switched to topic".
    pub fn summary(&self) -> String {
        let refs = self.refs.iter().filter_map(|(name, moved)| self.describe_ref(name, moved));
        let mut clauses = Vec::from_iter(Some(list_names(refs, MAX_NAMED)).filter(|refs| !refs.is_empty()));
        let Moved { old, new } = &self.head;
        match &new.branch {
            Some(branch) if old.branch.as_ref().and_then(|old| self.renames.get(old)) == Some(branch) => {}
            Some(_) if old.branch != new.branch => clauses.push(format!("switched to {}", place(new))),
            None if old != new => clauses.push(format!("detached HEAD at {}", place(new))),
            _ => {}
        }
        match (self.operation.old, self.operation.new) {
            (Some(operation), None) => clauses.push(format!("ended the {operation}")),
            (None, Some(operation)) => clauses.push(format!("reopened the {operation}")),
            _ => {}
        }
        if clauses.is_empty() && !self.index.is_empty() {
            let is_conflict = |moved: &Moved<Vec<IndexEntry>>| moved.new.iter().any(|entry| entry.stage > 0);
            let state = if self.index.values().any(is_conflict) { "in conflict" } else { "resolved" };
            clauses.push(format!("marked {} as {state}", list_names(self.index.keys(), MAX_NAMED)));
        }
        if !self.overlaps.is_empty() {
            let names = list_names(&self.overlaps, MAX_NAMED);
            clauses.push(format!("kept the overlapping staged lines of {names} (see `git diff --cached`)"));
        }
        clauses.join(", ")
    }

    /// A rename is described once, under the old name.
    fn describe_ref(&self, name: &str, moved: &Moved<Option<String>>) -> Option<String> {
        if self.renames.values().any(|to| to == name) {
            return None;
        }
        let Some(to) = self.renames.get(name) else { return describe_move(name, moved) };
        let renamed = format!("renamed branch {} to {}", short_name(name), short_name(to));
        let new = self.refs.get(to)?.new.clone();
        if new == moved.old {
            return Some(renamed);
        }
        Some(format!("{renamed}, {}", describe_move(to, &Moved { old: moved.old.clone(), new })?))
    }
}

fn unmoved<T: Clone>(value: T) -> Moved<T> {
    Moved { old: value.clone(), new: value }
}

fn back<T: Clone>(moved: &Moved<T>) -> Moved<T> {
    Moved { old: moved.new.clone(), new: moved.old.clone() }
}

fn has_moved(name: &str, now: Option<&String>) -> String {
    match now {
        Some(commit) => format!("{name} has moved to {}", short_id(commit)),
        None => format!("{name} has been deleted"),
    }
}

/// HEAD's branch, or else its commit.
fn place(head: &Head) -> &str {
    head.branch.as_deref().map(short_name).or(head.commit.as_deref().map(short_id)).unwrap_or("no commit")
}

fn describe_move(name: &str, moved: &Moved<Option<String>>) -> Option<String> {
    let kind = match name.split('/').nth(1)? {
        "heads" => "branch",
        "tags" => "tag",
        _ => return None,
    };
    let name = short_name(name);
    Some(match (moved.old.as_deref().map(short_id), moved.new.as_deref().map(short_id)) {
        (None, new) => format!("created {kind} {name} at {}", new?),
        (Some(old), None) => format!("deleted {kind} {name} (was {old})"),
        (Some(old), Some(new)) => format!("moved {name} from {old} to {new}"),
    })
}
