//! Flags the hunks that no mode may apply unasked: those that add a secret, or throw away code or uncommitted work.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;

use super::{Change, Draft, Note, NoteKind};
use crate::repo::git::Git;

impl Draft {
    /// Puts these lines and findings in place of the file's earlier ones, each on the nearest hunk.
    pub fn set_findings(&mut self, change: &Change, findings: impl Iterator<Item = (usize, String)>) {
        let (mut noted, hunks) = (change.clone(), &change.diff().hunks);
        noted.notes.retain(|note| !matches!(note.kind, NoteKind::Finding { .. }));
        for (line, text) in findings {
            let nearest = hunks
                .iter()
                .min_by_key(|hunk| (hunk.new.start + 1).saturating_sub(line) + line.saturating_sub(hunk.new.end));
            noted.add_note(Note {
                place: nearest.and_then(|hunk| change.place_of(hunk)),
                kind: NoteKind::Finding { line, text },
            });
        }
        self.insert(noted);
    }
    /// Looks at the files that have changed since `earlier`.
    pub fn flag_additions(&mut self, earlier: &Self, is_secret: impl Fn(&[u8]) -> bool) {
        for change in self.delta_from(earlier).files {
            let (mut flagged, diff) = (Change::clone(&change), change.diff());
            flagged
                .notes
                .retain(|note| !matches!(note.kind, NoteKind::Secret | NoteKind::Elided | NoteKind::Finding { .. }));
            let elided = super::elisions(diff.old.content().bytes(), diff.new.content().bytes());
            for block in diff.blocks.iter().filter(|block| {
                elided
                    .get(elided.partition_point(|line| *line < block.new.start))
                    .is_some_and(|line| block.new.contains(line))
            }) {
                flagged.add_note(Note { place: Some(block.old.clone()), kind: NoteKind::Elided });
            }
            for block in diff.blocks.iter().filter(|block| is_secret(diff.new.span(block.new.clone()))) {
                flagged.add_note(Note { place: Some(block.old.clone()), kind: NoteKind::Secret });
            }
            self.insert(flagged);
        }
    }

    /// Looks at what is new since `earlier`. This is what `git checkout .`, `stash`, `reset --hard` and
    /// `clean` come to. A formatter or `sed` that keeps most of each line is not flagged.
    pub fn flag_lost_work(&mut self, earlier: &Self, git: &Git) {
        let mut changed = self.delta_from(earlier).files;
        changed.retain(|change| change.base.is_some());
        if changed.is_empty() {
            return;
        }
        let Some(committed) = git.committed(changed.iter().map(|change| change.base_path())) else { return };
        for (change, committed) in changed.iter().zip(committed) {
            let fresh: HashSet<_> =
                change.fresh_places(earlier.get(&change.path).map(Arc::as_ref)).into_iter().collect();
            let mut lost = lost_places(change, &committed.unwrap_or_default());
            lost.retain(|place| fresh.contains(place));
            if !lost.is_empty() {
                let mut flagged = Change::clone(change);
                lost.into_iter().for_each(|place| {
                    flagged.add_note(Note { place: Some(place), kind: NoteKind::RemovesUncommitted })
                });
                self.insert(flagged);
            }
        }
    }
}

fn lost_places(change: &Change, committed: &[u8]) -> Vec<Range<usize>> {
    let base = change.base.as_ref().map_or(&[][..], |version| version.bytes());
    // Endings are left out of every comparison, since git may convert them on checkout.
    if base.lines().eq(committed.lines()) {
        return Vec::new();
    }
    if change.is_opaque() {
        return Vec::from_iter((change.from.is_none()).then_some(0..0));
    }
    let diff = change.diff();
    let back_to_head = diff.new.content().bytes().lines().eq(committed.lines());
    let in_head: HashSet<&[u8]> = committed.lines().collect();
    let loses_work = |old: &[u8], new: &[u8]| {
        let mut uncommitted = old.lines().filter(|line| !in_head.contains(line) && !line.trim().is_empty()).peekable();
        if uncommitted.peek().is_none() {
            return false;
        }
        let kept: HashSet<&[u8]> = words(new).collect();
        let mostly_gone =
            |line: &[u8]| 2 * words(line).filter(|word| kept.contains(word)).count() < words(line).count();
        new.lines().all(|line| in_head.contains(line)) || uncommitted.any(mostly_gone)
    };
    let lost = diff
        .blocks
        .iter()
        .filter(|block| back_to_head || loses_work(diff.old.span(block.old.clone()), diff.new.span(block.new.clone())));
    lost.map(|block| block.old.clone()).collect()
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}
