//! Works out what a person reviews of a task's git changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::commit_diff::{CommitDiff, Differences, LostCommits};
use super::dropped_commits::note_dropped_commits;
use super::follow::follow;
use super::graph::{NewCommits, StoredCommit, is_ancestor};
use super::ref_changes::{DescribedRef, describe_ref, renamed_branches};
use super::trees::{self, Contents};
use super::{TaskObjects, obstacles};
use crate::draft::{
    Change, Commit, CommitFlag, Draft, GitChanges, History, HistoryChange, HistoryEntry, Moved, NoteKind, ObjectKind,
    Obstacle, Progress, ReplacedCommit, Write, flag_additions, flag_conflict_markers, flag_files, flag_stand_ins,
    is_branch_or_tag,
};
use crate::repo::git::Git;
use crate::repo::git::objects::Entry;
use crate::repo::git::state::{Operation, RepoState, parse_index_entries};
use crate::repo::{Hash, Ignores, Project, RelPath, Version};

/// No one reviews more than this. A task that has more has fetched them.
const MAX_COMMITS: usize = 1_000;
const MAX_REFS: usize = 200;

/// What is needed to flag a commit.
#[derive(Clone, Copy)]
pub struct Guards<'a> {
    pub project: &'a Project,
    pub is_secret: &'a dyn Fn(&[u8]) -> bool,
    pub is_hidden: &'a dyn Fn(&Path) -> bool,
}

/// `changes`, brought up to date with the user's repository, and their review. `draft` has the task's files, and the last
/// review, whose commits are not worked out again. A failure is an obstacle, so that nothing lands unseen.
pub fn describe(git: &Git, changes: &Arc<GitChanges>, draft: &Draft, guards: Guards<'_>) -> (Arc<GitChanges>, History) {
    if changes.is_empty() {
        return (changes.clone(), History::default());
    }
    let attempt = || -> Result<_> {
        let users = git.state()?;
        let objects = TaskObjects::new(git, changes)?;
        let mut followed = follow(&objects, changes, &users)?;
        // Staging and logs alone propose nothing, except where they resolve a conflict of the user's.
        if followed.head.is_some() || !followed.refs.is_empty() {
            objects.keep_needed(&mut followed, &users)?;
        }
        let task = followed.over(&users);
        let history =
            Reviewer { objects: &objects, changes: &followed, users: &users, task: &task, draft, guards }.history()?;
        Ok((if followed == **changes { changes.clone() } else { Arc::new(followed) }, history))
    };
    attempt().unwrap_or_else(|error| {
        let cause = format!("the task's history cannot be reviewed: {error:#}");
        (changes.clone(), History { obstacles: vec![Obstacle::Unreadable(cause)], ..History::default() })
    })
}

struct Reviewer<'a> {
    objects: &'a TaskObjects<'a>,
    changes: &'a GitChanges,
    users: &'a RepoState,
    task: &'a RepoState,
    draft: &'a Draft,
    guards: Guards<'a>,
}

/// A ref's name, with the objects that it moves from and to.
type RefMove<'a> = (&'a str, Moved<Option<String>>);

/// A change that is listed with the new commits that `tip` leads to.
struct Heading {
    change: HistoryChange,
    tip: Option<String>,
}

impl Reviewer<'_> {
    fn history(&self) -> Result<History> {
        let mut history =
            History { obstacles: obstacles::unfinished_work(self.changes, self.task), ..History::default() };
        let is_unfinished = history.obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Unfinished(_)));
        let mut stale = obstacles::stale_refs(self.changes, self.users);
        // Where HEAD has only gone to look, as in a bisection, it follows the user again once it is back.
        if is_unfinished && !self.changes.refs.keys().any(|name| is_branch_or_tag(name)) {
            stale.clear();
        }
        history.obstacles.extend(stale);
        history.obstacles.extend(obstacles::checked_out_elsewhere(self.changes, self.users));

        let renamed = renamed_branches(self.changes);
        let mut moves = self.moved_refs(&renamed)?;
        let mut last_headings = Vec::new();
        // Where HEAD is in the middle of an operation says nothing yet.
        if let Some(Moved { old, new }) = self.changes.head.as_ref().filter(|_| !is_unfinished) {
            let builds_on_detached = match (&old.commit, &new.commit) {
                (Some(old_commit), Some(new_commit)) if old.branch.is_none() && new.branch.is_none() && old != new => {
                    self.changes.objects.contains_key(new_commit) || is_ancestor(self.objects, old_commit, new_commit)?
                }
                _ => false,
            };
            let old_name = new.branch.as_deref().map(|branch| renamed.get(branch).copied().unwrap_or(branch));
            if builds_on_detached {
                moves.insert(0, ("HEAD", Moved { old: old.commit.clone(), new: new.commit.clone() }));
            } else if old.branch.as_deref() != old_name || (new.branch.is_none() && old != new) {
                let change = HistoryChange::Switch { from: old.clone(), to: new.clone() };
                last_headings.push(Heading { change, tip: new.commit.clone() });
            }
        }
        let mut headings = Vec::new();
        if !is_unfinished {
            headings.extend(self.resolution()?.map(|change| Heading { change, tip: None }));
        }
        let mut lost = Vec::new();
        for (name, moved) in &moves {
            let DescribedRef { mut change, tip, lost: ids } =
                describe_ref(self.objects, self.changes, name, moved, [self.users, self.task])?;
            change.has_secret = self.has_secret(name, moved);
            change.renamed_from = renamed.get(name).map(|from| (*from).to_owned());
            lost.extend(ids.into_iter().take(MAX_COMMITS).rev());
            headings.push(Heading { change: HistoryChange::Ref(change), tip });
        }
        headings.extend(last_headings);

        let changes = self.with_commits(headings, &lost, &mut history.obstacles)?;
        history.entries = changes.into_iter().map(entry).collect();
        let stand_ins = history.commits().flat_map(|commit| {
            let paths = commit.notes().filter(|(_, kind)| **kind == NoteKind::StandIn);
            paths.map(|(path, _)| Obstacle::StandIn { commit: commit.id.clone(), path: path.clone() }).take(1)
        });
        history.obstacles.extend(stand_ins.collect::<Vec<_>>());
        self.add_files(&mut history)?;
        Ok(history)
    }

    /// The branch that the task is on comes first, and tags last. A tag that came with a fetch is not proposed.
    fn moved_refs(&self, renamed: &BTreeMap<&str, &str>) -> Result<Vec<RefMove<'_>>> {
        let is_proposed = |(name, moved): &(&String, &Moved<Option<String>>)| {
            let is_fetched =
                moved.old.is_none() && moved.new.as_ref().is_some_and(|new| self.changes.fetched.contains(new));
            is_branch_or_tag(name) && !(name.starts_with("refs/tags/") && is_fetched)
        };
        let moves = self.changes.refs.iter().filter(is_proposed);
        let mut moves: Vec<_> = moves.map(|(name, moved)| (name.as_str(), moved.clone())).collect();
        // A renamed branch is listed once, and has moved from where its old name is.
        moves.retain(|(name, _)| !renamed.values().any(|from| from == name));
        for (name, moved) in &mut moves {
            if let Some(source) = renamed.get(*name).and_then(|from| self.changes.refs.get(*from)) {
                moved.old.clone_from(&source.old);
            }
        }
        ensure!(moves.len() <= MAX_REFS, "it changes {} refs, over the limit of {MAX_REFS}", moves.len());
        moves.sort_by_key(|(name, _)| Some(*name) != self.task.head.branch.as_deref());
        Ok(moves)
    }

    /// What the task has done with the user's own merge, rebase, cherry-pick or revert.
    fn resolution(&self) -> Result<Option<HistoryChange>> {
        let Some(operation) = self.users.operation() else { return Ok(None) };
        let unmerged = self.objects.git().read(&["ls-files", "--unmerged", "-z"]).output()?;
        let mut conflicts = parse_index_entries(&unmerged);
        conflicts.retain(|path, stages| match self.changes.index.get(path) {
            Some(moved) if self.changes.head.is_none() && moved.old != *stages => false,
            Some(moved) => moved.new.iter().all(|entry| entry.stage == 0),
            None => self.changes.head.is_some(),
        });
        let resolved: Vec<RelPath> = conflicts.into_keys().collect();
        let progress = match &self.changes.head {
            Some(head) if self.task.operation().is_none() && self.changes.changes_operation() => {
                let has_new_commits = match (&head.new.branch, operation) {
                    (_, Operation::Bisect) => false,
                    // An aborted rebase goes back to its branch, which has not moved.
                    (Some(branch), Operation::Rebase) => self.changes.refs.contains_key(branch),
                    _ => head.new.commit.as_ref().is_some_and(|commit| self.changes.objects.contains_key(commit)),
                };
                if has_new_commits { Progress::Concluded } else { Progress::Aborted }
            }
            _ if resolved.is_empty() => return Ok(None),
            _ => Progress::StillUnderWay,
        };
        Ok(Some(HistoryChange::Resolution { operation, progress, resolved }))
    }

    /// Each heading, followed by its commits. `lost` are the commits that the refs lose, oldest first.
    fn with_commits(
        &self,
        headings: Vec<Heading>,
        lost: &[String],
        obstacles: &mut Vec<Obstacle>,
    ) -> Result<Vec<HistoryChange>> {
        let new = NewCommits::of(self.changes);
        let mut seen = BTreeSet::new();
        let mut groups = Vec::new();
        for Heading { change, tip } in headings {
            groups.push((change, tip.map(|tip| new.leading_to(&tip, &mut seen)).unwrap_or_default()));
        }
        ensure!(seen.len() <= MAX_COMMITS, "it has {} new commits, over the limit of {MAX_COMMITS}", seen.len());

        let mut published = BTreeSet::new();
        let remote_refs = self.changes.refs.iter().filter(|(name, _)| name.starts_with("refs/remotes/"));
        for tip in remote_refs.filter_map(|(_, moved)| moved.new.as_ref()).chain(&self.changes.fetched) {
            new.leading_to(tip, &mut published);
        }
        let stored = self.objects.load(lost.iter().map(String::as_str))?;
        let mut distinct = BTreeSet::new();
        let lost =
            lost.iter().filter(|id| distinct.insert(*id)).filter_map(|id| StoredCommit::parse(id, stored.get(id)?));
        let lost: Vec<StoredCommit> = lost.collect();
        // With nothing lost, a commit's diff depends on that commit alone. An obstacle may have gone since.
        let is_reusable = lost.is_empty() && self.draft.history().obstacles.is_empty();
        let earlier = self.draft.history().commits().filter(|commit| is_reusable && commit.replaces.is_empty());
        let earlier: BTreeMap<&str, &Arc<Commit>> = earlier.map(|commit| (commit.id.as_str(), commit)).collect();
        let all: Vec<&StoredCommit> = groups.iter().flat_map(|(_, commits)| commits).copied().collect();
        let mut lost = LostCommits::new(lost, &all);

        let mut changes = Vec::new();
        for (heading, commits) in groups {
            changes.push(heading);
            for commit in commits {
                let (files, replaces) = match earlier.get(commit.id.as_str()) {
                    Some(earlier) => (earlier.changes.clone(), Vec::new()),
                    None => {
                        let CommitDiff { files, replaces } = lost.diff(self.objects, commit)?;
                        let Differences { writes, mut submodules } = files;
                        submodules.retain(|path, id| {
                            !published.contains(&commit.id) && !obstacles::submodule_has(self.objects.git(), path, id)
                        });
                        obstacles.extend(
                            submodules.into_keys().map(|path| Obstacle::Submodule { commit: commit.id.clone(), path }),
                        );
                        (self.flagged(writes), replaces)
                    }
                };
                let mut flags = self.flags_of(commit);
                if matches!(&replaces[..], [old] if old.author != commit.author) {
                    flags.push(CommitFlag::OtherAuthor);
                }
                changes.push(HistoryChange::Commit(Arc::new(Commit {
                    id: commit.id.clone(),
                    parents: commit.parents.clone(),
                    author: commit.author.clone(),
                    authored: commit.authored,
                    message: commit.message.clone(),
                    replaces: replaces
                        .into_iter()
                        .map(|old| ReplacedCommit { id: old.id, message: old.message })
                        .collect(),
                    changes: files,
                    flags,
                    is_published: published.contains(&commit.id),
                })));
            }
        }
        Ok(changes)
    }

    /// Looks at a new ref's name, and at each new tag object that the ref leads through.
    fn has_secret(&self, name: &str, Moved { old, new }: &Moved<Option<String>>) -> bool {
        let new_tag = |id: &str| self.changes.objects.get(id).filter(|object| object.kind == ObjectKind::Tag);
        let tags = std::iter::successors(new.as_deref().and_then(new_tag), |tag| {
            new_tag(tag.content.bytes().lines().next()?.strip_prefix(b"object ")?.to_str().ok()?)
        });
        let texts = tags.take(self.changes.objects.len()).map(|tag| tag.content.bytes());
        texts.chain(old.is_none().then_some(name.as_bytes())).any(self.guards.is_secret)
    }

    fn flags_of(&self, commit: &StoredCommit) -> Vec<CommitFlag> {
        let mut flags = Vec::new();
        if (self.guards.is_secret)(commit.message.as_bytes()) {
            flags.push(CommitFlag::SecretInMessage);
        }
        if self.changes.unhooked.contains(&commit.id) {
            flags.push(CommitFlag::SkippedHooks);
        }
        flags
    }

    /// A commit's files, with the flags that the draft would give them.
    fn flagged(&self, writes: Vec<Write>) -> Vec<Arc<Change>> {
        let Guards { project, is_secret, .. } = self.guards;
        let mut rules = self.draft.proposed();
        rules.retain(|path, _| path.ends_with(".gitignore"));
        let mut ignores = Ignores::new(project.view(&rules));
        let mut flags = Vec::new();
        for Write { path, old, new } in &writes {
            if old.is_none() && ignores.is_ignored(path, false) {
                flags.push((path.clone(), NoteKind::Ignored));
            }
            // Lines are searched only in text.
            if new.as_ref().is_some_and(|new| !new.is_text() && is_secret(new.bytes())) {
                flags.push((path.clone(), NoteKind::Secret));
            }
        }
        let mut files = Draft::from_writes(writes);
        let nothing = Draft::default();
        flag_additions(&mut files, &nothing, is_secret);
        flag_conflict_markers(&mut files, &nothing);
        flag_stand_ins(&mut files, &nothing, &project.credentials);
        flag_files(&mut files, &nothing, &flags);
        files.changes().cloned().collect()
    }

    /// Sorts out the drafted files that go from the user's HEAD to the task's, and so hold nothing else.
    fn add_files(&self, history: &mut History) -> Result<()> {
        let moved = trees::diff(self.objects, self.users.head.commit.as_deref(), self.task.head.commit.as_deref())?;
        let is_stale = history.obstacles.iter().any(Obstacle::is_stale);
        let hidden = moved.keys().filter(|path| (self.guards.is_hidden)(path) && self.draft.get(path).is_none());
        history.obstacles.extend(hidden.filter(|_| !is_stale).take(1).cloned().map(Obstacle::HiddenFile));

        let sides = |change: &Change| Some((&moved.get(change.base_path())?.old, &moved.get(&change.path)?.new));
        let drafted: Vec<&Arc<Change>> = self.draft.changes().filter(|change| sides(change).is_some()).collect();
        let entries = drafted.iter().filter_map(|change| sides(change)).flat_map(|(old, new)| [old, new]);
        let contents = Contents::load(self.objects, entries.flatten())?;
        let is_same = |entry: &Option<Entry>, file: &Option<Version>| match (contents.version(entry.as_ref()), file) {
            // Git keeps one bit of the mode, and may convert line endings.
            (Some(committed), Some(file)) => {
                committed.mode.is_executable() == file.mode.is_executable()
                    && (committed.content == file.content
                        || (file.is_text() && committed.bytes() == file.bytes().replace("\r\n", "\n")))
            }
            (committed, file) => committed.is_none() && file.is_none(),
        };
        let shown: BTreeSet<RelPath> = history
            .commits()
            .flat_map(|commit| &commit.changes)
            .flat_map(|change| [change.path.clone(), change.base_path().clone()])
            .collect();
        // The lines that go with a dropped commit are left among the hunks, where the person sees them.
        let of_dropped = note_dropped_commits(self.objects, history)?;
        let drafted = drafted.into_iter().filter(|change| !of_dropped.contains(change.base_path()));
        let mut known: BTreeMap<RelPath, Hash> = BTreeMap::new();
        for change in drafted {
            if sides(change).is_some_and(|(old, new)| is_same(old, &change.base) && is_same(new, &change.proposed)) {
                let is_shown = shown.contains(&change.path) || shown.contains(change.base_path());
                let files = if is_shown { &mut history.committed_files } else { &mut known };
                files.insert(change.path.clone(), change.revision());
            }
        }
        if !known.is_empty() {
            history.entries.push(entry(HistoryChange::KnownFiles(known)));
        }
        Ok(())
    }
}

fn entry(change: HistoryChange) -> HistoryEntry {
    HistoryEntry { change, decision: Default::default(), comment: None }
}
