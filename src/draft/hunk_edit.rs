//! The user's own text for a hunk.

use anyhow::{Result, bail};

use super::diff::push_lines;
use super::{Change, Decision, Draft, Note, NoteKind};
use crate::repo::{Mode, Version};

/// Replaces a hunk's new side, context included, with the user's own text, and accepts that.
pub fn edit_hunk(draft: &mut Draft, earlier: &Change, index: usize, text: &[u8]) -> Result<()> {
    let diff = earlier.diff();
    let Some(hunk) = diff.hunks.get(index).filter(|hunk| !hunk.is_header() && !earlier.in_tree) else {
        bail!("this hunk has no proposed lines to edit");
    };
    let mut bytes = diff.new.span(0..hunk.new.start).to_vec();
    push_lines(&mut bytes, text);
    push_lines(&mut bytes, diff.new.span(hunk.new.end..diff.new.len()));
    let mode = earlier.versions().last().map_or(Mode::PLAIN, |version| version.mode);
    let proposed = (earlier.proposed.is_some() || !bytes.is_empty()).then(|| Version::new(mode, bytes));
    if let Some(change) = draft.revise(earlier, earlier.old_side(), (earlier.path.clone(), proposed), |_| false) {
        let edited = Note { place: Some(hunk.old.clone()), kind: NoteKind::Edited };
        // A neighbouring hunk can touch this one's context without being part of the edit.
        let inside = |at: &usize| {
            let place = change.place_of(&change.diff().hunks[*at]);
            place.is_none_or(|place| place.start <= hunk.old.end && hunk.old.start <= place.end)
        };
        let hunks: Vec<usize> = change.hunks_of(&edited).filter(inside).collect();
        change.decisions.set(&change.pick(hunks.iter().copied(), |_| true), Decision::Accepted);
        // The user has rewritten these hunks, so their flags are settled.
        for note in std::mem::take(&mut change.notes) {
            let is_settled = note.kind.needs_a_person() && change.hunks_of(&note).all(|at| hunks.contains(&at));
            if !is_settled {
                change.notes.push(note);
            }
        }
        for at in hunks {
            change.add_note(Note { place: change.place_of(&change.diff().hunks[at]), kind: NoteKind::Edited });
        }
    }
    Ok(())
}
