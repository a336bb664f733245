//! What a ref loses and gains.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use bstr::ByteSlice;

use super::TaskObjects;
use super::graph::split_object;
use crate::draft::{CommitLine, CommitList, GitChanges, Moved, ObjectKind, RefChange, RefChangeKind};
use crate::repo::git::state::{RepoState, short_name};

const MAX_LISTED_COMMITS: usize = 50;

pub struct DescribedRef {
    pub change: RefChange,
    /// The commit that the ref now leads to.
    pub tip: Option<String>,
    /// All that `change.before` counts, newest first.
    pub lost: Vec<String>,
}

/// `users` and `task` are the two repositories. A new ref gains what no ref of the user's has, and a deleted one loses
/// what no ref of the task's has.
pub fn describe_ref(
    objects: &TaskObjects<'_>,
    changes: &GitChanges,
    name: &str,
    Moved { old, new }: &Moved<Option<String>>,
    [users, task]: [&RepoState; 2],
) -> Result<DescribedRef> {
    let peel = |object: &Option<String>, kind: &str| {
        let peel = |object| objects.read(&["rev-parse", "--verify", "--quiet", &format!("{object}^{{{kind}}}")]).text();
        let peeled = object.as_ref().map(peel).transpose();
        peeled.map_err(|_| anyhow!("{} does not lead to a commit", short_name(name)))
    };
    let is_tag = name.starts_with("refs/tags/");
    let tip = if is_tag { peel(new, "commit")? } else { new.clone() };
    let (lost, gained) = match (old, new) {
        (Some(old), Some(new)) => (log(objects, old, [new.as_str()])?, log(objects, new, [old.as_str()])?),
        (Some(old), None) => (log(objects, old, task.tips())?, Vec::new()),
        (None, Some(new)) => (Vec::new(), log(objects, new, users.tips())?),
        (None, None) => (Vec::new(), Vec::new()),
    };
    let kind = match (old, new) {
        (None, _) => RefChangeKind::Created,
        (_, None) => RefChangeKind::Deleted,
        _ if old == new => RefChangeKind::Renamed,
        // A tag is meant to stay where it is.
        _ if is_tag => RefChangeKind::Rewritten,
        _ if lost.is_empty() => RefChangeKind::Advanced,
        _ if gained.is_empty() => RefChangeKind::Rewound,
        _ => RefChangeKind::Rewritten,
    };
    let mut annotation = None;
    if is_tag {
        let tags = objects.load(new.as_deref())?.into_values().filter(|object| object.kind == ObjectKind::Tag);
        annotation = tags.map(|tag| split_object(&tag).1).next();
    }
    let change = RefChange {
        name: name.to_owned(),
        renamed_from: None,
        old: old.clone(),
        new: new.clone(),
        kind,
        before: listed(&lost),
        after: listed(&gained),
        commit: tip.clone(),
        tree: peel(new, "tree")?,
        annotation,
        existing: gained.iter().filter(|line| !changes.objects.contains_key(&line.id)).count(),
        has_secret: false,
    };
    Ok(DescribedRef { change, tip, lost: lost.into_iter().map(|line| line.id).collect() })
}

/// The old name of each branch that the task has renamed, by its new name. Git notes a rename in the branch's log.
pub fn renamed_branches(changes: &GitChanges) -> BTreeMap<&str, &str> {
    let is_deleted = |name: &str| changes.refs.get(name).is_some_and(|moved| moved.new.is_none());
    let mut renamed: BTreeMap<&str, &str> = BTreeMap::new();
    for (name, _) in changes.refs.iter().filter(|(_, moved)| moved.old.is_none()) {
        let lines = changes.logs.get(name).into_iter().flatten().rev();
        let mut earlier = name.as_str();
        for (from, to) in lines.filter_map(|line| line.split_once("\tBranch: renamed ")?.1.split_once(" to ")) {
            if to == earlier && !is_deleted(earlier) {
                earlier = from;
            }
        }
        if earlier.starts_with("refs/heads/") && is_deleted(earlier) && !renamed.values().any(|from| *from == earlier) {
            renamed.insert(name, earlier);
        }
    }
    renamed
}

fn listed(commits: &[CommitLine]) -> CommitList {
    CommitList { listed: commits.iter().take(MAX_LISTED_COMMITS).cloned().collect(), count: commits.len() }
}

/// The commits that `tip` leads to and none of `others` does, newest first.
fn log<'a>(objects: &TaskObjects<'_>, tip: &str, others: impl IntoIterator<Item = &'a str>) -> Result<Vec<CommitLine>> {
    let mut input = format!("{tip}\n");
    input.extend(others.into_iter().flat_map(|other| ["^", other, "\n"]));
    let arguments = ["rev-list", "--topo-order", "--encoding=UTF-8", "--format=%H %s", "--stdin"];
    let listing = objects.read(&arguments).with_input(input).output()?;
    // Each commit has a line of git's own before the one that was asked for.
    let lines = listing.lines().skip(1).step_by(2).map(|line| line.to_str_lossy());
    let parse = |line: std::borrow::Cow<'_, str>| {
        let (id, subject) = line.split_once(' ').unwrap_or((&line, ""));
        CommitLine { id: id.to_owned(), subject: subject.to_owned() }
    };
    Ok(lines.map(parse).collect())
}
