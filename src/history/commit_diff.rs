//! What a person has to read of one commit.
//!
//! For an ordinary commit that is its diff. A merge, and a commit that rewrites others, are compared with what merging or
//! replaying would have given, so that the lines which the user already has stay out of the way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result};

use super::TaskObjects;
use super::graph::{StoredCommit, merge_base};
use super::trees::{self, Contents};
use crate::draft::{Lines, Write, blocks_between, merge};
use crate::repo::git::objects::Entry;
use crate::repo::{Blob, RelPath, Version};

/// The user's commits that a rewrite has taken off their refs, oldest first. Each can be replaced once.
pub struct LostCommits {
    commits: Vec<StoredCommit>,
    /// By a lost commit's place in `commits`, the new commit that has its author, date and message.
    reserved: BTreeMap<usize, String>,
    replaced: BTreeSet<usize>,
}

pub struct CommitDiff {
    pub files: Differences,
    pub replaces: Vec<StoredCommit>,
}

pub struct Differences {
    pub writes: Vec<Write>,
    /// The submodules among them, each with its new commit.
    pub submodules: BTreeMap<RelPath, String>,
}

impl LostCommits {
    pub fn new(mut commits: Vec<StoredCommit>, new: &[&StoredCommit]) -> Self {
        commits.retain(|commit| commit.parents.len() < 2);
        let mut reserved = BTreeMap::new();
        for commit in new {
            let is_same = |lost: &StoredCommit| has_same_author(lost, commit) && lost.message == commit.message;
            if let Some(at) = (0..commits.len()).find(|at| !reserved.contains_key(at) && is_same(&commits[*at])) {
                reserved.insert(at, commit.id.clone());
            }
        }
        Self { commits, reserved, replaced: BTreeSet::new() }
    }

    /// The diff of `commit`, against whichever lost commits make it shortest. Call it for parents first.
    pub fn diff(&mut self, objects: &TaskObjects<'_>, commit: &StoredCommit) -> Result<CommitDiff> {
        if let [ours, theirs] = &commit.parents[..]
            && let Some(base) = merge_base(objects, ours, theirs)?
        {
            return Ok(CommitDiff {
                files: differences(objects, commit, Some((Some(&base), theirs)))?,
                replaces: Vec::new(),
            });
        }
        let mut best = CommitDiff { files: differences(objects, commit, None)?, replaces: Vec::new() };
        let Some(first) = self.first_candidate(commit).filter(|_| commit.parents.len() < 2) else { return Ok(best) };
        let mut replaced = 0..0;
        for last in self.last_candidates(first, commit) {
            let replayed = (self.commits[first].first_parent(), self.commits[last].id.as_str());
            let files = differences(objects, commit, Some(replayed))?;
            let is_same_commit = best.replaces.is_empty() && self.reserved.contains_key(&first);
            if size(&files.writes) < size(&best.files.writes) || is_same_commit {
                replaced = first..last + 1;
                best = CommitDiff { files, replaces: self.commits[replaced.clone()].to_vec() };
            }
        }
        self.replaced.extend(replaced);
        Ok(best)
    }

    fn is_free(&self, at: usize) -> bool {
        !self.replaced.contains(&at) && !self.reserved.contains_key(&at)
    }

    /// A rebase, an amend and a squash keep the author's date. A reset and a new commit keep only the place.
    fn first_candidate(&self, commit: &StoredCommit) -> Option<usize> {
        let free = || (0..self.commits.len()).filter(|at| self.is_free(*at));
        let reserved = self.reserved.iter().find(|(_, id)| **id == commit.id).map(|(at, _)| *at);
        reserved.or_else(|| free().find(|at| has_same_author(&self.commits[*at], commit))).or_else(|| free().next())
    }

    /// The likely ends of a run of commits from `first`: itself, one with the same tree, and the last.
    fn last_candidates(&self, first: usize, commit: &StoredCommit) -> BTreeSet<usize> {
        let continues =
            |at: &usize| self.is_free(*at) && self.commits[*at].first_parent() == Some(&self.commits[at - 1].id);
        let run: Vec<usize> = (first + 1..self.commits.len()).take_while(continues).collect();
        let same_tree = run.iter().find(|at| self.commits[**at].tree == commit.tree);
        [&first].into_iter().chain(same_tree).chain(run.last()).copied().collect()
    }
}

fn has_same_author(one: &StoredCommit, other: &StoredCommit) -> bool {
    one.author == other.author && one.authored == other.authored
}

/// How much there is to read, in lines.
fn size(writes: &[Write]) -> usize {
    let lines = |version: &Option<Version>| {
        Lines::new(version.as_ref().map_or_else(|| Blob::new([]), |version| version.content.clone()))
    };
    let blocks = writes.iter().flat_map(|write| blocks_between(&lines(&write.old), &lines(&write.new)));
    writes.len() + blocks.map(|block| block.old.len() + block.new.len()).sum::<usize>()
}

/// The sides of one path: the commit's first parent and itself, and the two ends of what is merged or replayed.
struct Sides {
    parent: Option<Entry>,
    actual: Option<Entry>,
    base: Option<Entry>,
    other: Option<Entry>,
}

/// From the commit's first parent, with the changes from one end of `replayed` to the other merged in, to the commit.
fn differences(
    objects: &TaskObjects<'_>,
    commit: &StoredCommit,
    replayed: Option<(Option<&str>, &str)>,
) -> Result<Differences> {
    let mut own = trees::diff(objects, commit.first_parent(), Some(&commit.id))?;
    let others = replayed.map_or(Ok(Default::default()), |(base, tip)| trees::diff(objects, base, Some(tip)))?;
    let untouched: Vec<&RelPath> = others.keys().filter(|path| !own.contains_key(*path)).collect();
    let untouched = trees::entries_at(objects, Some(&commit.id), &untouched)?;

    let mut paths = BTreeMap::new();
    for (path, other) in others {
        let (parent, actual) = match own.remove(&path) {
            Some(own) => (own.old, own.new),
            None => (untouched.get(&path).cloned(), untouched.get(&path).cloned()),
        };
        let is_as_expected = actual == other.new && (parent == other.old || parent == other.new);
        if !is_as_expected {
            paths.insert(path, Sides { parent, actual, base: other.old, other: other.new });
        }
    }
    for (path, own) in own {
        paths.insert(path, Sides { base: own.old.clone(), other: own.old.clone(), parent: own.old, actual: own.new });
    }

    let entries = paths.values().flat_map(|sides| [&sides.parent, &sides.actual, &sides.base, &sides.other]);
    let contents = Contents::load(objects, entries.flatten())?;
    let mut writes = Vec::new();
    let mut submodules = BTreeMap::new();
    for (path, sides) in paths {
        let submodule = sides.actual.clone().filter(Entry::is_submodule);
        let [parent, actual, base, other] =
            [sides.parent, sides.actual, sides.base, sides.other].map(|entry| contents.version(entry.as_ref()));
        let merged = merge(base.as_ref(), parent.as_ref(), other.as_ref());
        let expected = if merged.conflicts.is_empty() {
            merged.version
        } else if let Some(marked) = with_markers(objects, [&parent, &base, &other])? {
            Some(marked)
        } else if parent == actual {
            other
        } else {
            parent
        };
        if expected != actual {
            submodules.extend(submodule.map(|entry| (path.clone(), entry.object)));
            writes.push(Write { path, old: expected, new: actual });
        }
    }
    Ok(Differences { writes, submodules })
}

/// The text with git's markers at each conflict, so that its diff shows what the resolution took from each side.
fn with_markers(objects: &TaskObjects<'_>, sides: [&Option<Version>; 3]) -> Result<Option<Version>> {
    let [Some(ours), _, Some(_)] = sides else { return Ok(None) };
    if !sides.into_iter().flatten().all(Version::is_text) {
        return Ok(None);
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let names = ["ours", "base", "theirs"];
    for (name, side) in names.into_iter().zip(sides) {
        fs::write(scratch.path().join(name), side.as_ref().map_or(&[][..], Version::bytes))?;
    }
    let labels = names.into_iter().flat_map(|name| ["-L", name]);
    let merge = objects.read(&["merge-file", "--quiet"]).args(labels).args(names.map(|name| scratch.path().join(name)));
    // The exit code is the number of conflicts, and the result replaces the first file.
    if let Err(conflicts) = merge.output() {
        tracing::trace!("{conflicts:#}");
    }
    let merged = fs::read(scratch.path().join("ours"))?;
    Ok((merged != ours.bytes()).then(|| Version::new(ours.mode, merged)))
}
