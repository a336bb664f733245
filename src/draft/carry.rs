//! Moves decisions and notes from one round of a file's change to the next.

use std::ops::Range;

use super::{Block, Change, Decision, Diff, Note, blocks_between};

/// Follows line numbers from one text to another.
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
        let end = place
            .end
            .checked_sub(1)
            .filter(|_| !place.is_empty())
            .and_then(|last| self.line(last).map(|line| line + 1).or(covering(last).map(|block| block.new.end)));
        start..end.unwrap_or(start).max(start)
    }
}

impl Change {
    /// Takes over what was decided and noted on `earlier`, as far as it still holds.
    ///
    /// A block's decisions go together. If one of its lines changed, all are pending again: otherwise an
    /// accepted removal could be applied without the line that replaced it. Lines whose decision
    /// `may_vanish` passes are exempt, for when they were taken out on purpose.
    pub(super) fn inherit(&mut self, earlier: &Self, may_vanish: impl Fn(Decision) -> bool) {
        if self.header_meaning() == earlier.header_meaning() {
            self.decisions.header = earlier.decisions.header;
        }
        let undecided = !earlier.any(|status| status.accepted || status.rejected);
        if undecided && earlier.notes.is_empty() {
            return;
        }
        let was = earlier.diff().clone();
        let now = self.diff().clone();
        let base_map = LineMap(blocks_between(&was.old, &now.old));
        let proposal_map = LineMap(blocks_between(&was.new, &now.new));
        // Removing every line and deleting the file look alike, but are not the same decision.
        let same_kind =
            |a: &Self, b: &Self| (a.base.is_some(), a.proposed.is_some()) == (b.base.is_some(), b.proposed.is_some());
        let decided =
            was.blocks.iter().filter(|block| earlier.decisions.of(block).any(|line| line != Decision::Pending));
        for block in decided.filter(|_| same_kind(self, earlier)).collect::<Vec<_>>() {
            let twin = twin_of(block, &was, &now, &base_map);
            let removed = block.old.clone().map(|line| {
                let moved = base_map.line(line).filter(|line| in_block(&now, *line, |block| &block.old));
                (moved, earlier.decisions.old.get(line))
            });
            let added = block.new.clone().map(|line| {
                let moved = match twin {
                    Some(twin) => Some(twin.new.start + (line - block.new.start)),
                    None => proposal_map.line(line).filter(|moved| {
                        block_with(&now, *moved, |block| &block.new)
                            .is_some_and(|host| touches(&host.old, &base_map.place(&block.old)))
                    }),
                };
                (moved, earlier.decisions.new.get(line))
            });
            let removed: Vec<_> = removed.collect();
            let added: Vec<_> = added.collect();
            if removed.iter().chain(&added).all(|(moved, decision)| moved.is_some() || may_vanish(*decision)) {
                for (side, lines) in [(&mut self.decisions.old, removed), (&mut self.decisions.new, added)] {
                    for (line, decision) in lines.into_iter().filter_map(|(moved, decision)| Some((moved?, decision))) {
                        side.set(line..line + 1, decision);
                    }
                }
            }
        }
        for note in &earlier.notes {
            let place = note.place.as_ref().map(|place| base_map.place(place));
            self.add_note(Note { place, kind: note.kind.clone() });
        }
    }

    /// Adds a note, unless it is there already or no hunk is at its place.
    pub(super) fn add_note(&mut self, note: Note) {
        if !self.hunks_of(&note).is_empty() && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// All that a decision on the header hunk agrees to.
    fn header_meaning(&self) -> impl PartialEq + use<> {
        let modes = [&self.base, &self.proposed].map(|version| version.as_ref().map(|version| version.mode));
        (self.from.clone(), self.path.clone(), modes, self.is_opaque().then(|| self.revision()))
    }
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

fn in_block(diff: &Diff, line: usize, side: fn(&Block) -> &Range<usize>) -> bool {
    block_with(diff, line, side).is_some()
}

fn touches(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start <= b.end && b.start <= a.end
}
