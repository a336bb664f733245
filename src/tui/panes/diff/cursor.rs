//! Where the user is in the draft.

use std::ops::Range;

use super::document::{Document, HunkIndex, Section};
use super::rows::Row;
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

    pub fn is_on_conflict(self, document: &Document) -> bool {
        document.file(self.hunk.section).is_some_and(|file| file.change.has_conflict(self.hunk.index))
    }

    /// What a key acts on: the selected lines, the hunk, or all of a folded file.
    pub fn picked(self, document: &Document) -> Pick {
        let Some(file) = document.file(self.hunk.section) else { return Pick::default() };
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
        let Some(file) = document.file(self.hunk.section) else { return self.history_text(document) };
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

    /// A commit's message, or else the text as it is shown.
    fn history_text(self, document: &Document) -> String {
        let Some(section) = document.section(self.hunk.section) else { return String::new() };
        if let Section::Entry(entry) = section
            && let Some(commit) = document.commit(entry)
        {
            return commit.message.clone();
        }
        let line = |row: Row| match row {
            Row::Text(text) => format!("{}{}\n", text.marker, text.words),
            _ => format!("{}\n", document.listed_text(self.hunk.section)),
        };
        document.unfolded_rows(self.hunk).into_iter().map(line).collect()
    }
}
