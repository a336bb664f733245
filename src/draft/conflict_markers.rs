//! Flags the hunks that add the markers of a conflict.

use bstr::ByteSlice;

use super::{Change, Draft, Note, NoteKind};
use crate::repo::Version;

/// Checks the files that have changed since `earlier`.
pub fn flag_conflict_markers(draft: &mut Draft, earlier: &Draft) {
    for change in draft.delta_from(earlier).files {
        let mut flagged = Change::clone(&change);
        flagged.notes.retain(|note| note.kind != NoteKind::ConflictMarkers);
        let diff = change.diff();
        let has_conflict = has_conflict_markers(diff.new.content().bytes());
        for block in diff.blocks.iter().filter(|_| has_conflict) {
            let added = diff.new.span(block.new.clone());
            if has_marker(added, b'<') || has_marker(added, b'>') {
                flagged.add_note(Note { place: Some(block.old.clone()), kind: NoteKind::ConflictMarkers });
            }
        }
        if flagged.notes != change.notes {
            draft.insert(flagged);
        }
    }
}

pub fn has_conflict_markers(text: &[u8]) -> bool {
    // A row of one sign alone is also a heading's underline, or a drawing.
    has_marker(text, b'<') && has_marker(text, b'>')
}

/// For a file that had a conflict: even one marker says that resolving it is not finished.
pub fn has_any_conflict_marker(file: &Version) -> bool {
    has_marker(file.bytes(), b'<') || has_marker(file.bytes(), b'>')
}

fn has_marker(text: &[u8], sign: u8) -> bool {
    text.contains_str([sign; 7]) && text.lines().any(|line| line.first() == Some(&sign) && is_conflict_marker(line))
}

/// `<<<<<<< HEAD`, `|||||||`, `=======` or `>>>>>>> topic`. An attribute can make them longer.
pub(super) fn is_conflict_marker(line: &[u8]) -> bool {
    let mark = line.split_str(" ").next().unwrap_or_default();
    mark.len() >= 7 && b"<|=>".iter().any(|sign| mark.iter().all(|byte| byte == sign))
}
