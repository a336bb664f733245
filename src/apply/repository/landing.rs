//! Works out what a task's history does to the user's repository. What lands is what the history's entries show.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::change::RepoChange;
use super::index::Staged;
use super::staged_work::{Carried, carry_over};
use super::trees::{differences, files_between, merged_entry};
use super::{index, lines, new_objects};
use crate::apply::commit::NewCommit;
use crate::draft::{
    Decision, Draft, GitChanges, History, HistoryChange, Moved, Obstacle, Progress, RefChangeKind, is_branch_or_tag,
};
use crate::history::{TaskObjects, sign};
use crate::repo::git::objects::{find_in_commit, list_commit};
use crate::repo::git::state::{Head, IndexEntry, Operation, RepoState, is_object_name, is_state_file};
use crate::repo::{Hash, Layer, Project, RelPath};

/// These say what git did last, and belong to no operation.
const LASTING_FILES: [&str; 2] = ["FETCH_HEAD", "ORIG_HEAD"];
/// An operation keeps these refs for as long as it is under way.
const OPERATION_REFS: [&str; 2] = ["refs/bisect/", "refs/rewritten/"];

/// A history that fits the user's repository as it is now. Nothing has been written yet.
pub struct Landing<'a> {
    project: &'a Project,
    draft: &'a Draft,
    objects: TaskObjects<'a>,
    users: RepoState,
    change: RepoChange,
    /// The files that the new HEAD, or a resolution, changes.
    landed: BTreeMap<RelPath, Vec<IndexEntry>>,
}

impl<'a> Landing<'a> {
    /// An error is a clause that says why the history cannot land.
    pub fn plan(project: &'a Project, draft: &'a Draft) -> Result<Self> {
        let git = project.git.as_deref().context("the project is no git repository")?;
        let history = draft.history();
        let changes = draft.git_changes();
        if let Some(obstacle) = history.obstacles.first() {
            bail!(obstacle.to_string());
        }
        let users = RepoState::read(git)?;
        let mut change = move_refs(history, changes, &users)?;
        change.landed = Some(landing_id(draft));
        if has_ended_operation(history) {
            end_operation(&mut change, changes, &users);
        }
        change.check(&users)?;
        change.remove_settings(git)?;
        let objects = TaskObjects::new(git, changes)?;
        let mut landing = Self { project, draft, objects, users, change, landed: BTreeMap::new() };
        landing.plan_index()?;
        landing.unstage_what_other_branches_hold()?;
        Ok(landing)
    }

    fn plan_index(&mut self) -> Result<()> {
        let git = self.objects.git();
        let history = self.draft.history();
        let changes = self.draft.git_changes();
        let Moved { old: old_head, new: new_head } = &self.change.head;
        let committed = differences(&self.objects, old_head.commit.as_deref(), new_head.commit.as_deref())?;
        let resolves = progress(history).is_some();
        let users = if resolves { index::read_all(git)? } else { index::read(git, None, committed.keys())? };
        // Where the task has not edited its index, that has HEAD's files once HEAD is its own, and else the user's.
        let old_files = match &changes.head {
            Some(_) if resolves => Some(list_commit(git, old_head.commit.as_deref())?),
            _ => None,
        };
        let tasks = |path: &RelPath| match (changes.index.get(path).or(committed.get(path)), &old_files) {
            (Some(moved), _) => moved.new.clone(),
            (None, Some(files)) => Vec::from_iter(files.get(path).map(merged_entry)),
            (None, None) => users.entries(path),
        };

        let mut wanted = BTreeMap::new();
        for (path, Moved { old, new }) in &committed {
            let staged = users.entries(path);
            let keeps_staging = staged != *old && staged == tasks(path);
            wanted.insert(path, if keeps_staging { staged } else { new.clone() });
            self.landed.insert(path.clone(), new.clone());
        }
        let mut resolved: BTreeSet<&RelPath> =
            users.paths().filter(|path| resolves && users.is_unmerged(path)).collect();
        if has_ended_operation(history) {
            resolved.extend(users.paths().chain(changes.index.keys()).chain(committed.keys()));
            resolved.extend(old_files.iter().flat_map(BTreeMap::keys));
        }
        let accepted = self.draft.layer_with(|_, _, decision| decision == Decision::Accepted);
        for path in resolved {
            let entries = tasks(path);
            let in_head = match (committed.get(path), &old_files) {
                (Some(moved), _) => Some(moved.new.clone()),
                (None, files) => files.as_ref().map(|files| Vec::from_iter(files.get(path).map(merged_entry))),
            };
            if entries == users.entries(path) || Some(&entries) == in_head.as_ref() {
                wanted.insert(path, entries);
                continue;
            }
            // No one reviews what is only staged. The task may have edited the file again after `git add`.
            self.landed.entry(path.clone()).or_insert_with(|| entries.clone());
            if lines::is_as_applied(self.project, &self.objects, &accepted, path, &entries)? {
                wanted.insert(path, entries);
            } else if let Some(in_head) = in_head.filter(|_| has_ended_operation(history)) {
                wanted.insert(path, in_head);
            }
        }

        let intended = users.intended(git)?;
        let mut new_objects = None;
        for (path, new) in wanted {
            let staged = users.entries(path);
            // What the task only intends to add is staging of its own.
            if staged == new || (changes.intended.contains(path) && !committed.contains_key(path)) {
                continue;
            }
            self.change.intended.old.extend(intended.get(path).cloned());
            self.landed.entry(path.clone()).or_insert_with(|| new.clone());
            let in_old_head = match (committed.get(path), &old_files) {
                (Some(moved), _) => moved.old.clone(),
                (None, files) => files.iter().filter_map(|files| files.get(path)).map(merged_entry).collect(),
            };
            let mut has_users_work = staged != in_old_head
                && !users.is_unmerged(path)
                && !intended.contains(path)
                && !drops_staging(history);
            if has_users_work && let [entry] = &staged[..] {
                let new_objects = match &new_objects {
                    Some(listed) => listed,
                    None => new_objects.insert(self.new_objects()?),
                };
                has_users_work = !new_objects.contains(&entry.object);
            }
            let carried = if has_users_work {
                let applied = accepted.get(path).cloned();
                let file = applied.map(|new| self.project.read(path).map(|old| Moved { old, new })).transpose()?;
                carry_over(&self.objects, Moved { old: &in_old_head, new: &new }, &staged, file.as_ref())?
            } else {
                Carried { entries: new, content: None, overlaps: false }
            };
            self.change.stage(path, staged, carried);
        }
        self.refuse_displaced_staging(&users)
    }

    /// Git drops an entry without a word when another needs its path as a folder, or takes the place of its folder.
    fn refuse_displaced_staging(&self, users: &Staged) -> Result<()> {
        let index = &self.change.index;
        let is_filled = |path: &Path| index.get(path).is_some_and(|moved| !moved.new.is_empty());
        let filled = index.keys().filter(|path| is_filled(path));
        let folders: BTreeSet<&Path> = filled.flat_map(|path| path.folders()).collect();
        let mut remaining = users.paths().filter(|path| !index.contains_key(*path) || is_filled(path));
        match remaining.find(|path| folders.contains(&***path) || path.folders().any(is_filled)) {
            Some(path) => bail!("what you have staged in {path} is in the way of its files. Commit or unstage that"),
            None => Ok(()),
        }
    }

    /// Staged work that the task has committed on a branch which it then left goes from the index, as from the files.
    fn unstage_what_other_branches_hold(&mut self) -> Result<()> {
        let git = self.objects.git();
        let changes = self.draft.git_changes();
        let Some(head) = &self.change.head.old.commit else { return Ok(()) };
        let mut paths = self.draft.history().committed_paths();
        paths.retain(|path| !self.landed.contains_key(*path));
        let users = index::read(git, None, paths.iter().copied())?;
        if users.paths().next().is_none() {
            return Ok(());
        }
        let committed = find_in_commit(git, head, &Vec::from_iter(paths.iter().copied()))?;
        let new_objects = self.new_objects()?;
        for path in paths {
            let old = users.entries(path);
            let new = Vec::from_iter(committed.get(path).map(merged_entry));
            let is_unstaged_in_task = changes.index.get(path).map_or(changes.head.is_some(), |moved| moved.new == new);
            let is_committed = matches!(&old[..], [entry] if entry.stage == 0 && new_objects.contains(&entry.object));
            if old != new && is_unstaged_in_task && is_committed {
                self.change.index.insert(path.clone(), Moved { old, new });
            }
        }
        Ok(())
    }

    /// The objects that the landed refs and HEAD bring to the repository.
    fn new_objects(&self) -> Result<BTreeSet<String>> {
        let tips = self.change.refs.values().map(|moved| &moved.new).chain([&self.change.head.new.commit]).flatten();
        let listing = new_objects::list(&self.objects, &tips.map(String::as_str).collect(), &self.users)?;
        Ok(String::from_utf8_lossy(&listing).lines().map(str::to_owned).collect())
    }

    /// The files that HEAD's move, a resolution or a commit on any branch changes.
    pub fn changed_files(&self) -> BTreeSet<&RelPath> {
        self.landed.keys().chain(self.draft.history().committed_paths()).collect()
    }

    /// For each ref with commits of the task's that the new HEAD lacks: its name, and the files in which it differs.
    pub fn other_tips(&self) -> Result<Vec<(&str, Layer)>> {
        let history = self.draft.history();
        let head = self.change.head.new.commit.as_deref();
        let own = history.commits().filter(|commit| !commit.is_published);
        let mut unseen: BTreeMap<&str, &[String]> = own.map(|commit| (&*commit.id, &commit.parents[..])).collect();
        let mut pending = Vec::from_iter(head);
        while let Some(commit) = pending.pop() {
            pending.extend(unseen.remove(commit).unwrap_or_default().iter().map(String::as_str));
        }
        let mut tips = Vec::new();
        for moved in history.refs() {
            if let Some(tip) = moved.commit.as_deref().filter(|tip| unseen.remove(*tip).is_some()) {
                tips.push((moved.name.as_str(), files_between(&self.objects, head, tip)?));
            }
        }
        Ok(tips)
    }

    /// The first drafted file with a line that would land in git, and that is not accepted.
    pub fn first_unaccepted(&self) -> Result<Option<RelPath>> {
        lines::first_unaccepted(self.project, &self.objects, self.draft, &self.landed)
    }

    /// Signs what the user's git would sign, and stores the objects in the user's repository.
    pub fn store_objects(self, cancel: &CancellationToken) -> Result<RepoChange> {
        let Self { draft, objects, users, mut change, .. } = self;
        let changes = draft.git_changes();
        let commits = || draft.history().commits();
        let unpublished = commits().filter(|commit| !commit.is_published).map(|commit| commit.id.as_str()).collect();
        let tips: Vec<&str> = change.refs.values().filter_map(|moved| moved.new.as_deref()).collect();
        let renamed = sign(&objects, changes, &unpublished, &tips, cancel)?;
        for tip in change.refs.values_mut().map(|moved| &mut moved.new).chain([&mut change.head.new.commit]).flatten() {
            *tip = renamed.get(tip);
        }
        change.commits = commits()
            .map(|commit| NewCommit { id: renamed.get(&commit.id), subject: commit.subject().to_owned() })
            .collect();

        let tips = change.refs.values().map(|moved| &moved.new).chain([&change.head.new.commit]).flatten();
        let staged = change.index.values().flat_map(|moved| &moved.new).map(|entry| &entry.object);
        let staged = staged.filter(|object| changes.objects.contains_key(*object));
        new_objects::store(&objects, changes, &tips.chain(staged).map(String::as_str).collect(), &users, cancel)?;
        change.check_objects(objects.git())?;
        Ok(change)
    }
}

/// Tells one task's history from another that reads the same.
pub fn landing_id(draft: &Draft) -> Hash {
    let changes = serde_json::to_vec(&**draft.git_changes()).unwrap_or_default();
    Hash::of_parts([Hash::of(changes), draft.history().revision()])
}

fn progress(history: &History) -> Option<Progress> {
    history.entries.iter().find_map(|entry| match entry.change {
        HistoryChange::Resolution { progress, .. } => Some(progress),
        _ => None,
    })
}

fn has_ended_operation(history: &History) -> bool {
    progress(history).is_some_and(|progress| progress != Progress::StillUnderWay)
}

/// An abort drops the staged work of its operation, and its entry says so. A bisection stages nothing.
fn drops_staging(history: &History) -> bool {
    history.entries.iter().any(|entry| match entry.change {
        HistoryChange::Resolution { operation, progress, .. } => {
            progress == Progress::Aborted && operation != Operation::Bisect
        }
        _ => false,
    })
}

/// The moves of refs and of HEAD. The history may come from another person's journal, so its names are checked.
fn move_refs(history: &History, changes: &GitChanges, users: &RepoState) -> Result<RepoChange> {
    let mut change = RepoChange::at(users);
    if let Some(head) = &changes.head {
        change.head.old = head.old.clone();
        // A rebase ends on its branch, which is no switch.
        change.head.new = if has_ended_operation(history) { head.new.clone() } else { head.old.clone() };
    }
    for entry in &history.entries {
        if let HistoryChange::Switch { from, to } = &entry.change {
            change.head = Moved { old: from.clone(), new: to.clone() };
        }
    }
    for moved in history.refs() {
        if moved.name == "HEAD" {
            change.head.new = Head { branch: None, commit: moved.new.clone() };
            continue;
        }
        ensure!(is_branch_or_tag(&moved.name) && !moved.name.contains('\0'), "{:?} is no branch or tag", moved.name);
        change.refs.insert(moved.name.clone(), Moved { old: moved.old.clone(), new: moved.new.clone() });
        if let Some(from) = &moved.renamed_from {
            let are_branches = [from, &moved.name].iter().all(|name| name.starts_with("refs/heads/"));
            ensure!(are_branches && moved.old.is_some() && moved.new.is_some(), "the task's history is damaged");
            change.refs.insert(from.clone(), Moved { old: moved.old.clone(), new: None });
            change.refs.insert(moved.name.clone(), Moved { old: None, new: moved.new.clone() });
            change.renames.insert(from.clone(), moved.name.clone());
            if change.head.new.branch.as_ref() == Some(from) {
                change.head.new.branch = Some(moved.name.clone());
            }
        }
        if change.head.new.branch.as_ref() == Some(&moved.name) {
            // Unless the task was on this branch, its files are not those of the branch's new commit.
            ensure!(changes.head.is_some(), Obstacle::Stale { name: "HEAD".to_owned(), commit: None }.to_string());
            change.head.new.commit.clone_from(&moved.new);
            if matches!(moved.kind, RefChangeKind::Rewound | RefChangeKind::Rewritten) {
                change.orig_head.clone_from(&moved.old);
            }
        }
    }
    let Head { branch, commit } = &change.head.new;
    let is_head_valid = branch.as_ref().map_or(commit.is_some(), |branch| branch.starts_with("refs/heads/"));
    let objects = change.refs.values().flat_map(|moved| [&moved.old, &moved.new]).chain([commit]);
    let are_objects_valid = objects.flatten().all(|object| is_object_name(object));
    ensure!(is_head_valid && are_objects_valid, "the task's history is damaged");
    Ok(change)
}

/// Removes the state of the user's operation. What the task has written in its place never lands.
fn end_operation(change: &mut RepoChange, changes: &GitChanges, users: &RepoState) {
    let mut remaining = users.clone();
    for (path, moved) in &changes.files {
        if is_state_file(path) && !LASTING_FILES.iter().any(|name| path.starts_with(name)) && moved.old.is_some() {
            change.files.insert(path.clone(), Moved { old: moved.old.clone(), new: None });
            remaining.files.remove(path);
        }
    }
    change.operation.new = remaining.operation();
    for (name, object) in &users.refs {
        let is_removed = changes.refs.get(name).is_some_and(|moved| moved.new.is_none());
        if is_removed && OPERATION_REFS.iter().any(|prefix| name.starts_with(prefix)) {
            change.refs.insert(name.clone(), Moved { old: Some(object.clone()), new: None });
        }
    }
}
