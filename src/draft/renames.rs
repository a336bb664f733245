//! Recognises a deleted file and a new one as one renamed file, and splits such a pair again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use bstr::ByteSlice;

use super::change::{Change, ChangesByPath};
use super::inherit::inherit;
use crate::repo::{Hash, RelPath};

/// Past this many pairs of files, only identical ones count as renamed. Git has such a limit too.
const MAX_COMPARISONS: usize = 10_000;

/// The share of distinct lines that a renamed file keeps, as in git.
const MIN_SIMILARITY_PERCENT: usize = 50;

/// Turns undecided deletions and new files into renames: identical files anywhere, and similar ones if either path is
/// among the `touched`.
pub(super) fn pair_renames(changes: &mut ChangesByPath, touched: &BTreeSet<RelPath>) {
    let deleted = candidates(changes, |change| change.proposed.is_none());
    if deleted.is_empty() {
        return;
    }
    let created = candidates(changes, |change| change.base.is_none());
    let mut by_content: HashMap<Option<Hash>, Vec<&Arc<Change>>> = HashMap::new();
    for old in deleted.iter().rev() {
        by_content.entry(content_hash(old)).or_default().push(old);
    }
    for new in &created {
        if let Some(old) = by_content.get_mut(&content_hash(new)).and_then(Vec::pop) {
            pair(changes, old, new);
        }
    }
    pair_similar(changes, touched);
}

fn pair_similar(changes: &mut ChangesByPath, touched: &BTreeSet<RelPath>) {
    let deleted = candidates(changes, |change| change.proposed.is_none() && !change.is_opaque());
    let created = candidates(changes, |change| change.base.is_none() && !change.is_opaque());
    if deleted.len() * created.len() > MAX_COMPARISONS {
        return;
    }
    let mut unpaired: Vec<_> = deleted.iter().map(|old| (old, distinct_lines(old))).collect();
    for new in &created {
        let lines = distinct_lines(new);
        let mut best = None;
        for (index, (old, old_lines)) in unpaired.iter().enumerate() {
            if touched.contains(&old.path) || touched.contains(&new.path) {
                let similarity = 100 * old_lines.intersection(&lines).count() / old_lines.len().max(lines.len());
                best = best.max(Some((similarity, index)));
            }
        }
        if let Some((MIN_SIMILARITY_PERCENT.., index)) = best {
            let (old, _) = unpaired.remove(index);
            pair(changes, old, new);
        }
    }
}

/// The changes that pass `is_wanted`, are not empty, and have no decision or note yet.
fn candidates(changes: &ChangesByPath, is_wanted: fn(&Change) -> bool) -> Vec<Arc<Change>> {
    let is_candidate = |change: &&Arc<Change>| {
        is_wanted(change)
            && change.versions().any(|version| !version.bytes().is_empty())
            && change.notes.is_empty()
            && !change.any(|status| status.accepted || status.rejected)
    };
    changes.values().filter(is_candidate).cloned().collect()
}

fn pair(changes: &mut ChangesByPath, old: &Change, new: &Change) {
    if old.in_tree == new.in_tree
        && let Some(mut renamed) = Change::between(old.old_side(), new.new_side())
    {
        renamed.in_tree = new.in_tree;
        changes.remove(&old.path);
        changes.insert(renamed.path.clone(), Arc::new(renamed));
    }
}

/// Turns the chosen renames back into a deletion and a new file.
pub(super) fn split_renames(changes: &mut ChangesByPath, is_chosen: impl Fn(&Change) -> bool) {
    for renamed in changes.values().filter(|change| is_chosen(change)).cloned().collect::<Vec<_>>() {
        let deletion = Change::between(renamed.old_side(), (renamed.base_path().clone(), None));
        let creation = Change::between((renamed.path.clone(), None), renamed.new_side());
        for mut half in deletion.into_iter().chain(creation) {
            half.in_tree = renamed.in_tree;
            inherit(&mut half, &renamed, |_| false);
            changes.insert(half.path.clone(), Arc::new(half));
        }
    }
}

fn content_hash(change: &Change) -> Option<Hash> {
    change.versions().next().map(|version| version.content.hash())
}

fn distinct_lines(change: &Change) -> HashSet<&[u8]> {
    change.versions().flat_map(|version| version.bytes().lines()).collect()
}
