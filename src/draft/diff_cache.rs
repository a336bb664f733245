//! The diff of a `Change`, computed once.

use std::sync::{Arc, OnceLock};

use super::diff::Diff;
use crate::repo::{Hash, Mode, Version};

/// Everything that a diff is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct DiffKey {
    sides: [Option<Side>; 2],
    is_renamed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Side {
    mode: Mode,
    content: Hash,
    /// A blob reads as empty until it is loaded.
    is_loaded: bool,
}

impl DiffKey {
    pub fn new(sides: [&Option<Version>; 2], is_renamed: bool) -> Self {
        let side = |Version { mode, content }: &Version| Side {
            mode: *mode,
            content: content.hash(),
            is_loaded: content.is_loaded(),
        };
        Self { sides: sides.map(|version| version.as_ref().map(side)), is_renamed }
    }
}

/// Each diff is stored with its key, so a change whose fields are assigned never gives a stale one.
#[derive(Clone, Debug, Default)]
pub struct DiffCache(OnceLock<Box<Entry>>);

#[derive(Clone, Debug)]
struct Entry {
    key: DiffKey,
    diff: Arc<Diff>,
    /// For another key. This entry cannot be replaced, since its diff may still be borrowed.
    next: DiffCache,
}

impl DiffCache {
    pub(super) fn get_or_compute(&self, key: DiffKey, compute: impl Fn() -> Diff) -> &Arc<Diff> {
        let entry = self.0.get_or_init(|| Box::new(Entry { key, diff: Arc::new(compute()), next: Self::default() }));
        if entry.key == key { &entry.diff } else { entry.next.get_or_compute(key, compute) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draft::Change;
    use crate::repo::RelPath;

    #[test]
    fn a_diff_is_computed_once_and_follows_an_assigned_side() {
        let path = RelPath::new("a.txt").unwrap();
        let text = |text: &str| Some(Version::new(Mode::PLAIN, text));
        let mut change = Change::between((path.clone(), text("a\n")), (path, text("a\nb\n"))).unwrap();
        assert_eq!(change.diff().added, 1);
        assert!(Arc::ptr_eq(change.diff(), change.clone().diff()));
        change.proposed = text("a\nb\nc\n");
        assert_eq!(change.diff().added, 2);
    }
}
