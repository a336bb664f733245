//! Recognises a deleted file and a new one as one renamed file, and parts them again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use bstr::ByteSlice;

use super::{Change, Draft};
use crate::repo::{Hash, RelPath};

/// Past this many pairs of files, only identical ones count as renamed. Git has such a limit too.
const MAX_COMPARISONS: usize = 10_000;

impl Draft {
    /// Pairs files that are at least half alike. Only `touched` paths are looked at, and only while undecided.
    pub fn pair_renames(&mut self, touched: &BTreeSet<RelPath>) {
        let untouched_by_user = |change: &&Arc<Change>| {
            change.from.is_none() && change.notes.is_empty() && !change.any(|status| status.accepted || status.rejected)
        };
        let one_sided = |keep: fn(&Change) -> bool| -> Vec<Arc<Change>> {
            let has_content = |change: &&Arc<Change>| change.versions().any(|version| !version.bytes().is_empty());
            self.changes()
                .filter(|change| keep(change))
                .filter(has_content)
                .filter(untouched_by_user)
                .cloned()
                .collect()
        };
        let deleted = one_sided(|change| change.proposed.is_none());
        if deleted.is_empty() {
            return;
        }
        let created = one_sided(|change| change.base.is_none());
        let mut by_content: HashMap<Option<Hash>, Vec<&Arc<Change>>> = HashMap::new();
        for old in deleted.iter().rev() {
            by_content.entry(content_hash(old)).or_default().push(old);
        }
        for new in &created {
            if let Some(old) = by_content.get_mut(&content_hash(new)).and_then(Vec::pop) {
                self.pair(old, new);
            }
        }
        let unpaired = |changes: &[Arc<Change>]| -> Vec<Arc<Change>> {
            let remains = |change: &&Arc<Change>| self.get(&change.path).is_some_and(|now| Arc::ptr_eq(now, change));
            changes.iter().filter(remains).filter(|change| !change.is_opaque()).cloned().collect()
        };
        let deleted = unpaired(&deleted);
        let created = unpaired(&created);
        if deleted.len() * created.len() > MAX_COMPARISONS {
            return;
        }
        let mut candidates: Vec<_> = deleted.iter().map(|old| (old, distinct_lines(old))).collect();
        for new in &created {
            let lines = distinct_lines(new);
            let scores = candidates.iter().enumerate().filter_map(|(index, (old, old_lines))| {
                let relevant = touched.contains(&old.path) || touched.contains(&new.path);
                relevant
                    .then(|| (100 * old_lines.intersection(&lines).count() / old_lines.len().max(lines.len()), index))
            });
            if let Some((50.., best)) = scores.max() {
                self.pair(candidates.remove(best).0, new);
            }
        }
    }

    fn pair(&mut self, old: &Change, new: &Change) {
        if old.in_tree == new.in_tree
            && let Some(mut renamed) = Change::between(old.old_side(), new.new_side())
        {
            renamed.in_tree = new.in_tree;
            self.files.remove(&old.path);
            self.insert(renamed);
        }
    }

    /// Turns the chosen renames back into a deletion and a new file.
    pub(super) fn split_renames(&mut self, chosen: impl Fn(&Change) -> bool) {
        for renamed in self.changes().filter(|change| chosen(change)).cloned().collect::<Vec<_>>() {
            let deletion = Change::between(renamed.old_side(), (renamed.base_path().clone(), None));
            let creation = Change::between((renamed.path.clone(), None), renamed.new_side());
            for mut half in deletion.into_iter().chain(creation) {
                half.in_tree = renamed.in_tree;
                half.inherit(&renamed, |_| false);
                self.insert(half);
            }
        }
    }
}

fn content_hash(change: &Change) -> Option<Hash> {
    change.versions().next().map(|version| version.content.hash())
}

fn distinct_lines(change: &Change) -> HashSet<&[u8]> {
    change.versions().flat_map(|version| version.bytes().lines()).collect()
}
