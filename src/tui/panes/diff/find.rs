//! Searches the draft.

use super::cursor::Cursor;
use super::document::{Document, HunkIndex};
use super::rows::{Row, hunk_rows};
use crate::tui::input::action::Direction;
use crate::tui::input::search::{Search, indexes_after};

/// The next hunk and row that match, wrapping around the end and looking into folded files.
pub fn next_match(
    document: &Document,
    cursor: Cursor,
    search: &Search,
    direction: Direction,
) -> Option<(HunkIndex, usize)> {
    let mut hunks = Vec::new();
    for (at, file) in document.files().iter().enumerate() {
        hunks.extend((0..file.change.diff().hunks.len()).map(|index| HunkIndex { file: at, index }));
    }
    let start = hunks.iter().position(|hunk| *hunk == cursor.hunk)?;
    let first_in = |hunk: HunkIndex, after: Option<usize>| {
        let mut rows = matching_rows(document, hunk, search).into_iter();
        let row = match direction {
            Direction::Forward => rows.find(|row| after.is_none_or(|after| *row > after)),
            Direction::Backward => rows.rfind(|row| after.is_none_or(|after| *row < after)),
        };
        Some((hunk, row?))
    };
    first_in(cursor.hunk, cursor.found_row)
        .or_else(|| indexes_after(Some(start), hunks.len(), direction).find_map(|at| first_in(hunks[at], None)))
}

fn matching_rows(document: &Document, hunk: HunkIndex, search: &Search) -> Vec<usize> {
    let change = &document.files()[hunk.file].change;
    let diff = change.diff();
    let is_match = |row: Row| match row {
        Row::File => search.is_in(change.path.as_bytes()),
        Row::Same { new, .. } => search.is_in(diff.new.line(new)),
        Row::Changed { old, new, .. } => {
            old.is_some_and(|line| search.is_in(diff.old.line(line)))
                || new.is_some_and(|line| search.is_in(diff.new.line(line)))
        }
        _ => false,
    };
    let rows = hunk_rows(change, hunk.index, document.format());
    (0..rows.len()).filter(|at| is_match(rows[*at])).collect()
}
