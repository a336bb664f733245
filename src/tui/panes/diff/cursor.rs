//! Where the user is in the draft.

use std::ops::Range;

use super::document::{Document, HunkIndex};
use crate::draft::Pick;
use crate::tui::input::action::Direction;

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub hunk: HunkIndex,
    /// Set while the user decides line by line.
    pub selection: Option<Selection>,
    /// The row of the hunk that a search last stopped at.
    pub found_row: Option<usize>,
}

/// Rows of the cursor's hunk.
#[derive(Clone, Copy)]
pub struct Selection {
    /// The row that moves.
    pub row: usize,
    /// The row where a range began.
    pub anchor: Option<usize>,
}

impl Selection {
    pub fn rows(self) -> Range<usize> {
        let anchor = self.anchor.unwrap_or(self.row);
        anchor.min(self.row)..anchor.max(self.row) + 1
    }
}

impl Cursor {
    pub fn at(hunk: HunkIndex) -> Self {
        Self { hunk, selection: None, found_row: None }
    }

    /// What a key acts on: the selected lines, the hunk, or all of a folded file.
    pub fn picked(self, document: &Document) -> Pick {
        let file = &document.files()[self.hunk.file];
        match self.selection {
            Some(selection) => {
                let mut pick = Pick::default();
                for row in document.rows(self.hunk).get(selection.rows()).unwrap_or_default() {
                    if let Some(block) = row.changed_lines() {
                        pick.add(&block);
                    }
                }
                pick
            }
            None if file.is_folded => file.change.pick(0..file.change.diff().hunks.len(), |_| true),
            None => file.change.pick([self.hunk.index], |_| true),
        }
    }

    /// The nearest row of the hunk with a changed line, after or before `row`.
    pub fn changed_row(self, row: usize, direction: Direction, document: &Document) -> Option<usize> {
        let rows = document.rows(self.hunk);
        let is_changed = |at: &usize| rows[*at].changed_lines().is_some();
        match direction {
            Direction::Forward => (row + 1..rows.len()).find(is_changed),
            Direction::Backward => (0..row.min(rows.len())).rfind(is_changed),
        }
    }

    /// The selected lines, or the hunk as it would be. Of a hunk that only removes, what it removes.
    pub fn source_text(self, document: &Document) -> String {
        let Some(file) = document.files().get(self.hunk.file) else { return String::new() };
        let diff = file.change.diff();
        let picked = self.picked(document);
        let (side, ranges) = match diff.hunks.get(self.hunk.index) {
            _ if picked.new.is_empty() => (&diff.old, picked.old),
            Some(hunk) if self.selection.is_none() && !file.is_folded => (&diff.new, Vec::from([hunk.new.clone()])),
            _ => (&diff.new, picked.new),
        };
        let bytes: Vec<u8> = ranges.into_iter().flat_map(|lines| side.span(lines)).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
