//! Flags hunks that add a secret or elide code, and whole files that the stage or a tool has doubts about.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{Change, Draft, Note, NoteKind, elisions};
use crate::repo::{Hash, RelPath};

/// Checks the added lines of the files that have changed since `earlier`. Their findings are out of date, and go.
pub fn flag_additions(draft: &mut Draft, earlier: &Draft, is_secret: impl Fn(&[u8]) -> bool) {
    for change in draft.delta_from(earlier).files {
        // Before the copy is made, or that would work the diff out again.
        let diff = change.diff();
        let mut flagged = Change::clone(&change);
        flagged
            .notes
            .retain(|note| !matches!(note.kind, NoteKind::Secret | NoteKind::Elided | NoteKind::Finding { .. }));
        // One search of all added lines costs far less than one for each block, and seldom finds anything.
        let added: Vec<&[u8]> = diff.blocks.iter().map(|block| diff.new.span(block.new.clone())).collect();
        let adds_secret = is_secret(&added.concat());
        let elided_lines = elisions(diff.old.content().bytes(), diff.new.content().bytes());
        for block in &diff.blocks {
            let next_elided = elided_lines.get(elided_lines.partition_point(|line| *line < block.new.start));
            if next_elided.is_some_and(|line| block.new.contains(line)) {
                flagged.add_note(Note { place: Some(block.old.clone()), kind: NoteKind::Elided });
            }
            if adds_secret && is_secret(diff.new.span(block.new.clone())) {
                flagged.add_note(Note { place: Some(block.old.clone()), kind: NoteKind::Secret });
            }
        }
        draft.insert(flagged);
    }
}

/// Flags whole files. `flags` names them by the paths that their author saw, which are those of `earlier`.
pub fn flag_files(draft: &mut Draft, earlier: &Draft, flags: &[(RelPath, NoteKind)]) {
    let by_base: HashMap<RelPath, RelPath> =
        draft.changes().map(|change| (change.base_path().clone(), change.path.clone())).collect();
    for (path, kind) in flags {
        let base = earlier.get(path).map_or(path, |change| change.base_path());
        if let Some(change) = draft.get(path).or_else(|| draft.get(by_base.get(base)?)) {
            let mut flagged = Change::clone(change);
            flagged.notes.retain(|note| note.kind != *kind);
            flagged.add_file_note(kind.clone());
            draft.insert(flagged);
        }
    }
    unflag_finished_moves(draft);
}

/// A file that was moved aside, and then back or on to a proposed path, is not lost.
fn unflag_finished_moves(draft: &mut Draft) {
    let is_move = |note: &Note| matches!(note.kind, NoteKind::MovedAway { .. });
    let moved: Vec<Arc<Change>> = draft.changes().filter(|change| change.notes.iter().any(is_move)).cloned().collect();
    if moved.is_empty() {
        return;
    }
    let proposed: HashSet<Hash> =
        draft.changes().filter_map(|change| Some(change.proposed.as_ref()?.content.hash())).collect();
    let mut finished = BTreeSet::new();
    for change in moved {
        if change.proposed.is_some() || change.versions().any(|base| proposed.contains(&base.content.hash())) {
            let mut unflagged = Change::clone(&change);
            unflagged.notes.retain(|note| !is_move(note));
            draft.insert(unflagged);
            finished.insert(change.path.clone());
        }
    }
    if !finished.is_empty() {
        draft.pair_renames(&finished);
    }
}
