//! Moving through the draft: by hunk, by row, and by search.

use super::rows::Row;
use super::{DiffPane, Outcome, Position, Selection, Spot};
use crate::tui::Look;
use crate::tui::action::Action;

impl DiffPane {
    pub(super) fn jump(&mut self, spot: Spot) {
        self.cursor = spot;
        self.selection = None;
        self.found = None;
        self.reveal = Some(None);
    }

    pub(super) fn move_by(&mut self, action: Action) {
        let cursor = self.cursor;
        let page = (self.size.1 as isize - 2).max(1);
        if let (Some(selection), Action::Up | Action::Down) = (self.selection, action) {
            let row = self.changed_row(selection.row, action == Action::Down).unwrap_or(selection.row);
            return self.select(Selection { row, ..selection });
        }
        // The arrows read through a hunk that is taller than the pane before they leave it.
        let goes_on_below = self.bottom.is_some_and(|next| next.spot == cursor);
        let starts_above = self.top.spot == cursor && (self.top.row, self.top.part) != (0, 0);
        match action {
            Action::Down if goes_on_below => self.scroll += 1,
            Action::Up if starts_above => self.scroll -= 1,
            Action::NextHunk | Action::Down => self.after(cursor).into_iter().for_each(|next| self.jump(next)),
            Action::PreviousHunk | Action::Up => self.jump(self.before(cursor).unwrap_or(cursor)),
            Action::PageDown => self.scroll += page,
            Action::PageUp => self.scroll -= page,
            Action::NextFile => self.go_to_file(cursor.file + 1),
            Action::PreviousFile => self.go_to_file(cursor.file.saturating_sub(1)),
            Action::Top => self.go_to_file(0),
            Action::Bottom => self.jump(self.before(Spot { file: self.files.len(), hunk: 0 }).unwrap_or(cursor)),
            _ => {}
        }
    }

    /// Carries out the scrolling that keys asked for, now that the pane's size is known.
    pub(super) fn settle_scroll(&mut self, look: &Look) {
        let height = usize::from(self.size.1).saturating_sub(1).max(1);
        if let Some(row) = self.reveal.take() {
            let rows = self.rows(self.cursor).len();
            let first = Position { spot: self.cursor, row: row.unwrap_or(0).min(rows - 1), part: 0 };
            let end = Position { row: row.map_or(rows, |row| row + 1), ..first };
            if first < self.top || self.forward(self.top, height, look).is_some_and(|below| below < end) {
                // A row comes with some above it. A hunk goes to the top, unless that would leave room unused.
                self.top = if row.is_some() { self.backward(first, height / 3, look) } else { first };
            }
            if self.forward(self.top, height, look).is_none() {
                self.top = self.top.min(self.last_page(height, look));
            }
        }
        let scroll = std::mem::take(&mut self.scroll);
        if scroll != 0 {
            let last = self.last_page(height, look);
            self.top = match scroll {
                ..0 => self.backward(self.top, scroll.unsigned_abs(), look),
                _ => self.forward(self.top, scroll.unsigned_abs(), look).unwrap_or(last).min(last.max(self.top)),
            };
            // What a key would decide must be on the screen.
            let lowest = self.forward(self.top, height - 1, look).map_or(self.cursor, |position| position.spot);
            self.cursor = self.cursor.min(lowest).max(self.top.spot);
            self.selection = None;
        }
    }

    fn last_page(&self, height: usize, look: &Look) -> Position {
        let spot = self.before(Spot { file: self.files.len(), hunk: 0 }).unwrap_or_default();
        self.backward(Position { spot, row: self.rows(spot).len(), part: 0 }, height, look)
    }

    pub(super) fn next_row(&self, at: Position) -> Option<Position> {
        if at.row + 1 < self.rows(at.spot).len() {
            return Some(Position { row: at.row + 1, part: 0, ..at });
        }
        self.after(at.spot).map(|spot| Position { spot, row: 0, part: 0 })
    }

    /// `None` past the end of the draft.
    fn forward(&self, mut at: Position, mut rows: usize, look: &Look) -> Option<Position> {
        loop {
            let left = self.lay_out(at, at.part + rows + 1, look, false).len().saturating_sub(at.part);
            if left > rows {
                return Some(Position { part: at.part + rows, ..at });
            }
            at = self.next_row(at)?;
            rows = rows - left;
        }
    }

    fn backward(&self, mut at: Position, mut rows: usize, look: &Look) -> Position {
        while rows > at.part {
            rows -= at.part;
            at = match (at.row.checked_sub(1), self.before(at.spot)) {
                (Some(row), _) => Position { row, part: 0, ..at },
                (None, Some(spot)) => Position { spot, row: self.rows(spot).len() - 1, part: 0 },
                (None, None) => return Position::default(),
            };
            at.part = self.lay_out(at, super::draw::MAX_PARTS, look, false).len();
        }
        Position { part: at.part - rows, ..at }
    }

    /// Goes to the next row that has the search text, round the end and into folded files.
    pub fn find(&mut self, forward: bool) -> Outcome {
        let (Some(pattern), Some(start)) = (self.search.clone(), self.files.get(self.cursor.file).map(|_| self.cursor))
        else {
            return Outcome::Nothing;
        };
        let spots = self
            .files
            .iter()
            .enumerate()
            .flat_map(|(file, known)| (0..known.change.diff().hunks.len()).map(move |hunk| Spot { file, hunk }));
        let mut spots: Vec<Spot> = spots.collect();
        if !forward {
            spots.reverse();
        }
        let at = spots.iter().position(|spot| *spot == start).unwrap_or(0);
        spots.rotate_left(at);
        let found = spots.iter().chain([&start]).enumerate().find_map(|(step, spot)| {
            let change = &self.files[spot.file].change;
            let diff = change.diff();
            let rows = self.make_rows(*spot, false);
            let is_past =
                |row: usize| step > 0 || self.found.is_none_or(|last| if forward { row > last } else { row < last });
            let mut hits = (0..rows.len()).filter(|row| is_past(*row)).filter(|row| match rows[*row] {
                Row::File => pattern.is_match(change.path.as_bytes()),
                Row::Same { new, .. } => pattern.is_match(diff.new.line(new)),
                Row::Changed { old, new, .. } => {
                    old.is_some_and(|line| pattern.is_match(diff.old.line(line)))
                        || new.is_some_and(|line| pattern.is_match(diff.new.line(line)))
                }
                _ => false,
            });
            Some((*spot, if forward { hits.next() } else { hits.next_back() }?))
        });
        let Some((spot, row)) = found else { return Outcome::Hint("Not found in the draft.") };
        if self.files[spot.file].folded {
            self.set_fold(spot.file, false);
        }
        self.jump(spot);
        self.moved = true;
        self.found = Some(row);
        self.reveal = Some(Some(row));
        Outcome::Nothing
    }
}
