//! The user's commits that a rewrite leaves out. No new commit shows their lines going, so they are named.

use std::collections::BTreeSet;

use anyhow::Result;
use bstr::ByteSlice;

use super::{TaskObjects, trees};
use crate::draft::{CommitLine, History, RefChange, RefChangeKind};
use crate::repo::RelPath;

/// Each takes a run of git. Past this many, the list alone says enough.
const MAX_READ_COMMITS: usize = 200;

/// Sets `history.dropped_commits`. Returns the files that those commits changed.
pub fn note_dropped_commits(objects: &TaskObjects<'_>, history: &mut History) -> Result<BTreeSet<RelPath>> {
    let replaced: BTreeSet<String> =
        history.commits().flat_map(|commit| &commit.replaces).map(|old| old.id.clone()).collect();
    let mut files = BTreeSet::new();
    let is_rewrite =
        |change: &&RefChange| change.kind == RefChangeKind::Rewritten && !change.name.starts_with("refs/tags/");
    for change in history.refs().filter(is_rewrite).cloned().collect::<Vec<_>>() {
        let (Some(old), Some(new)) = (&change.old, &change.new) else { continue };
        let is_all_replaced = change.before.count == change.before.listed.len()
            && change.before.listed.iter().all(|line| replaced.contains(&line.id));
        if is_all_replaced {
            continue;
        }
        // A rebase also skips a commit whose change the new base has already.
        let only_in_old =
            ["log", "--no-show-signature", "--left-only", "--cherry-pick", "--no-merges", "--format=%H %P%x09%s"];
        let listing = objects.read(&only_in_old).arg(format!("{old}...{new}")).output()?;
        let mut dropped = Vec::new();
        for line in listing.to_str_lossy().lines() {
            let Some((ids, subject)) = line.split_once('\t') else { continue };
            let mut ids = ids.split_whitespace();
            let Some(id) = ids.next().filter(|id| !replaced.contains(*id)) else { continue };
            if dropped.len() < MAX_READ_COMMITS {
                files.extend(trees::diff(objects, ids.next(), Some(id))?.into_keys());
            }
            dropped.push(CommitLine { id: id.to_owned(), subject: subject.to_owned() });
        }
        if !dropped.is_empty() {
            history.dropped_commits.insert(change.name, dropped);
        }
    }
    Ok(files)
}
