//! Keeps the two ends of a move together when one of them waits for a person.

use std::collections::{BTreeSet, HashMap};

use super::change::{Change, ChangesByPath};
use crate::repo::RelPath;

/// Shorter lines, such as `}` or `else:`, recur without having moved.
const MIN_MOVED_BYTES: usize = 16;

/// The `waiting` files, and each file that loses a line which a waiting one gains. Applying that file alone would
/// leave the line in neither.
pub(super) fn with_origins(changes: &ChangesByPath, mut waiting: BTreeSet<RelPath>) -> BTreeSet<RelPath> {
    if waiting.is_empty() {
        return waiting;
    }
    let mut origins: HashMap<&[u8], Vec<&Change>> = HashMap::new();
    for change in changes.values() {
        let diff = change.diff();
        for line in diff.blocks.iter().flat_map(|block| block.old.clone()) {
            let text = diff.old.line(line).trim_ascii();
            if text.len() >= MIN_MOVED_BYTES {
                origins.entry(text).or_default().push(change);
            }
        }
    }
    let mut unvisited: Vec<&Change> =
        waiting.iter().filter_map(|path| changes.get(path)).map(|change| &**change).collect();
    while let Some(change) = unvisited.pop() {
        let diff = change.diff();
        for line in diff.blocks.iter().flat_map(|block| block.new.clone()) {
            for origin in origins.remove(diff.new.line(line).trim_ascii()).unwrap_or_default() {
                if waiting.insert(origin.path.clone()) {
                    unvisited.push(origin);
                }
            }
        }
    }
    waiting
}
