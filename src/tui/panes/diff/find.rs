//! Searches the draft.

use super::cursor::Cursor;
use super::document::{Document, HunkIndex};
use super::rows::Row;
use crate::tui::input::action::Direction;
use crate::tui::input::search::{Search, indexes_after};

/// The next hunk and row that match, wrapping around the end and looking into whatever is folded.
pub fn next_match(
    document: &Document,
    cursor: Cursor,
    search: &Search,
    direction: Direction,
) -> Option<(HunkIndex, usize)> {
    let mut hunks = Vec::new();
    for section in 0..document.section_count() {
        let count = document.file(section).map_or(1, |file| file.change.diff().hunks.len());
        hunks.extend((0..count).map(|index| HunkIndex { section, index }));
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
    let change = document.file(hunk.section).map(|file| &file.change);
    let is_match = |row: &Row| match (row, change) {
        (Row::Entry, _) => search.is_in(document.listed_text(hunk.section)),
        (Row::Text(text), _) => search.is_in(&text.words),
        (Row::File, Some(change)) => search.is_in(change.path.as_bytes()),
        (Row::Same { new, .. }, Some(change)) => search.is_in(change.diff().new.line(*new)),
        (Row::Changed { old, new, .. }, Some(change)) => {
            old.is_some_and(|line| search.is_in(change.diff().old.line(line)))
                || new.is_some_and(|line| search.is_in(change.diff().new.line(line)))
        }
        _ => false,
    };
    let rows = document.unfolded_rows(hunk);
    (0..rows.len()).filter(|at| is_match(&rows[*at])).collect()
}
