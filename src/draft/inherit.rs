//! Keeps decisions and notes when a file's change is revised, as by a save or another edit.

use std::ops::Range;

use super::{Block, Change, Decision, Diff, Note, blocks_between};

/// Maps line numbers from one text to another.
struct LineMap(Vec<Block>);

impl LineMap {
    /// Where a line went, unless it changed.
    fn line(&self, line: usize) -> Option<usize> {
        match self.0[..self.0.partition_point(|block| block.old.start <= line)].last() {
            Some(block) => line.checked_sub(block.old.end).map(|after| block.new.end + after),
            None => Some(line),
        }
    }

    /// Where some lines went, widened to take in whatever replaced the first or the last.
    fn place(&self, place: &Range<usize>) -> Range<usize> {
        let covering = |line: usize| self.0.get(self.0.partition_point(|block| block.old.end <= line));
        let start = self.line(place.start).or(covering(place.start).map(|block| block.new.start)).unwrap_or(0);
        if place.is_empty() {
            return start..start;
        }
        let last = place.end - 1;
        let end = self.line(last).map(|line| line + 1).or(covering(last).map(|block| block.new.end));
        start..end.unwrap_or(start).max(start)
    }
}

/// Copies to `change` those decisions and notes of `earlier` that still apply.
///
/// A block's decisions go together. If one of its lines changed, all are pending again: otherwise an accepted removal
/// could be applied without the line that replaced it. Lines whose decision passes `may_vanish` are exempt, since they
/// were taken out on purpose.
pub(super) fn inherit(change: &mut Change, earlier: &Change, may_vanish: impl Fn(Decision) -> bool) {
    if has_same_header(change, earlier) {
        change.decisions.header = earlier.decisions.header;
    }
    let undecided = !earlier.any(|status| status.accepted || status.rejected);
    if undecided && earlier.notes.is_empty() {
        return;
    }
    let base_map = LineMap(blocks_between(&earlier.diff().old, &change.diff().old));
    // Removing every line and deleting the file look alike, but are not the same decision.
    let existence = |change: &Change| (change.base.is_some(), change.proposed.is_some());
    if existence(change) == existence(earlier) {
        inherit_line_decisions(change, earlier, &base_map, may_vanish);
    }
    for note in &earlier.notes {
        let place = note.place.as_ref().map(|place| base_map.place(place));
        change.add_note(Note { place, kind: note.kind.clone() });
    }
}

fn inherit_line_decisions(
    change: &mut Change,
    earlier: &Change,
    base_map: &LineMap,
    may_vanish: impl Fn(Decision) -> bool,
) {
    let was = earlier.diff();
    let now = change.diff().clone();
    let proposal_map = LineMap(blocks_between(&was.new, &now.new));
    for block in &was.blocks {
        if earlier.decisions.of(block).all(|decision| decision == Decision::Pending) {
            continue;
        }
        // For each line of the block: where it is now, if it is still a changed line, and its decision.
        let mut removed = Vec::new();
        for line in block.old.clone() {
            let moved = base_map.line(line).filter(|line| block_with(&now, *line, |block| &block.old).is_some());
            removed.push((moved, earlier.decisions.old.get(line)));
        }
        let mut added = Vec::new();
        let twin = twin_of(block, was, &now, base_map);
        let is_at_same_place = |line: &usize| {
            let holder = block_with(&now, *line, |block| &block.new);
            holder.is_some_and(|holder| touches(&holder.old, &base_map.place(&block.old)))
        };
        for line in block.new.clone() {
            let moved = match twin {
                Some(twin) => Some(twin.new.start + (line - block.new.start)),
                None => proposal_map.line(line).filter(is_at_same_place),
            };
            added.push((moved, earlier.decisions.new.get(line)));
        }
        if removed.iter().chain(&added).any(|(moved, decision)| moved.is_none() && !may_vanish(*decision)) {
            continue;
        }
        for (side, lines) in [(&mut change.decisions.old, removed), (&mut change.decisions.new, added)] {
            for (moved, decision) in lines {
                if let Some(line) = moved {
                    side.set(line..line + 1, decision);
                }
            }
        }
    }
}

/// Whether a decision on the header hunk of one would agree to the same as on the other's.
fn has_same_header(one: &Change, other: &Change) -> bool {
    let modes = |change: &Change| [&change.base, &change.proposed].map(|side| side.as_ref().map(|side| side.mode));
    let opaque_content = |change: &Change| change.is_opaque().then(|| change.revision());
    one.from == other.from
        && one.path == other.path
        && modes(one) == modes(other)
        && opaque_content(one) == opaque_content(other)
}

/// The block of `now` that makes the same change at the same place.
fn twin_of<'a>(block: &Block, was: &Diff, now: &'a Diff, base_map: &LineMap) -> Option<&'a Block> {
    let place = base_map.place(&block.old);
    let twin = now.blocks.get(now.blocks.partition_point(|candidate| candidate.old.start < place.start))?;
    (twin.old == place && now.new.span(twin.new.clone()) == was.new.span(block.new.clone())).then_some(twin)
}

fn block_with(diff: &Diff, line: usize, side: fn(&Block) -> &Range<usize>) -> Option<&Block> {
    diff.blocks
        .get(diff.blocks.partition_point(|block| side(block).end <= line))
        .filter(|block| side(block).contains(&line))
}

fn touches(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start <= b.end && b.start <= a.end
}
