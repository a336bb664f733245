//! Which rows of the draft are on the screen.

use ratatui::layout::Size;
use ratatui::text::Line;

use super::bookmark::Likeness;
use super::document::{Document, HunkIndex};
use super::layout::{Layout, Position};

/// What the next frame must bring into view.
#[derive(Clone, Copy)]
pub enum Reveal {
    /// The cursor's hunk, or as much of it as fits.
    Hunk,
    /// One row of that hunk.
    Row(usize),
}

#[derive(Default)]
pub struct Viewport {
    top: Position,
    /// What followed the last row of the last frame; `None` if the draft ended on the screen.
    bottom: Option<Position>,
    size: Size,
    reveal: Option<Reveal>,
    /// Rows to scroll by at the next draw, which is when heights are known.
    pending_scroll: isize,
}

impl Viewport {
    pub fn top(&self) -> Position {
        self.top
    }

    /// Whether the start of `hunk` is above the screen, and the rest of it on the screen.
    pub fn is_inside(&self, hunk: HunkIndex) -> bool {
        self.top.hunk == hunk && self.top != Position::start_of(hunk)
    }

    pub fn continues_below(&self, hunk: HunkIndex) -> bool {
        self.bottom.is_some_and(|next| next.hunk == hunk)
    }

    pub fn reveal(&mut self, reveal: Reveal) {
        self.reveal = Some(reveal);
    }

    pub fn scroll_rows(&mut self, rows: isize) {
        self.pending_scroll += rows;
    }

    pub fn scroll_pages(&mut self, pages: isize) {
        self.pending_scroll += pages * (self.size.height as isize - 2).max(1);
    }

    pub fn start_at(&mut self, hunk: HunkIndex) {
        self.top = Position::start_of(hunk);
    }

    /// The draft has changed, and the top hunk is now `found` there.
    pub fn relocate(&mut self, found: Option<(HunkIndex, Likeness)>, document: &Document) {
        self.top = match found {
            Some((hunk, Likeness::SameFile)) => {
                Position { hunk, row: self.top.row.min(document.rows(hunk).len() - 1), ..self.top }
            }
            Some((hunk, _)) => Position::start_of(hunk),
            None => Position::default(),
        };
    }

    /// After a change of size, `cursor` is brought back into view.
    pub fn resize(&mut self, size: Size, cursor: Reveal) {
        if self.size != size {
            self.size = size;
            self.top.part = 0;
            self.reveal.get_or_insert(cursor);
        }
    }

    /// The first row is kept for the name of the file or the entry.
    fn page_height(&self) -> usize {
        usize::from(self.size.height).saturating_sub(1).max(1)
    }

    /// Carries out the pending reveal and scroll. After a scroll, returns the hunk that the cursor must move to,
    /// because what a key would decide has to be on the screen.
    pub fn settle(&mut self, layout: &Layout<'_>) -> Option<HunkIndex> {
        if let Some(reveal) = self.reveal.take() {
            self.bring_into_view(reveal, layout);
        }
        let height = self.page_height();
        self.top = match std::mem::take(&mut self.pending_scroll) {
            0 => return None,
            rows @ ..0 => layout.backward(self.top, rows.unsigned_abs()),
            rows => {
                let last_page = layout.last_page(height);
                layout.forward(self.top, rows.unsigned_abs()).unwrap_or(last_page).min(last_page.max(self.top))
            }
        };
        let cursor = layout.cursor().hunk;
        let lowest = layout.forward(self.top, height - 1).map_or(cursor, |position| position.hunk);
        Some(cursor.min(lowest).max(self.top.hunk))
    }

    fn bring_into_view(&mut self, reveal: Reveal, layout: &Layout<'_>) {
        let height = self.page_height();
        let hunk = layout.cursor().hunk;
        let row_count = layout.document().rows(hunk).len();
        let rows = match reveal {
            Reveal::Hunk => 0..row_count,
            Reveal::Row(row) => row.min(row_count - 1)..row + 1,
        };
        let first = Position { hunk, row: rows.start, part: 0 };
        let end = Position { row: rows.end, ..first };
        if first < self.top || layout.forward(self.top, height).is_some_and(|below| below < end) {
            self.top = match reveal {
                Reveal::Hunk => first,
                Reveal::Row(_) => layout.backward(first, height / 3),
            };
        }
        // Near the end of the draft, scroll back rather than leave rows unused.
        if layout.forward(self.top, height).is_none() {
            self.top = self.top.min(layout.last_page(height));
        }
    }

    pub fn rows(&mut self, layout: &Layout<'_>) -> Vec<Line<'static>> {
        let height = usize::from(self.size.height);
        let mut lines = Vec::from_iter(layout.pinned_row(self.top));
        let mut next = Some(self.top);
        while lines.len() < height
            && let Some(at) = next
        {
            let end = at.part + height - lines.len();
            // One part more than fits tells whether the row goes on below the screen.
            let parts = layout.draw(at, end + 1);
            next = if parts.len() > end { Some(Position { part: end, ..at }) } else { layout.next_row(at) };
            lines.extend(parts.into_iter().take(end).skip(at.part));
        }
        self.bottom = next;
        lines
    }
}
