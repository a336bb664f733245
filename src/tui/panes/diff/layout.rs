//! Lays out rows of the draft for a pane of a given width, one at a time, so that only those in sight cost anything.

use bstr::ByteSlice;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::cursor::Cursor;
use super::document::{Document, File, HunkIndex};
use super::line::{Code, CodeLine, Colouring, LineChange, MAX_PARTS, Side};
use super::notes::note_rows;
use super::rows::Row;
use super::summary::{file_row, status_mark};
use crate::draft::{Change, Hunk};
use crate::text::count;
use crate::tui::input::search::Search;
use crate::tui::render::look::Look;
use crate::tui::render::text::{clip, paragraph, width_of};

const PROTECTED: &str = "Instructions or settings, which steer the agent. No mode applies them unasked.";

/// A row of the screen. A row of a hunk that is too wide wraps into several parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub hunk: HunkIndex,
    pub row: usize,
    pub part: usize,
}

impl Position {
    pub fn start_of(hunk: HunkIndex) -> Self {
        Self { hunk, row: 0, part: 0 }
    }
}

pub struct Layout<'a> {
    document: &'a Document,
    cursor: Cursor,
    look: &'a Look,
    search: Option<&'a Search>,
    width: u16,
    /// Of the bar that marks the cursor.
    bar: Style,
}

impl<'a> Layout<'a> {
    pub fn new(
        document: &'a Document,
        cursor: Cursor,
        look: &'a Look,
        search: Option<&'a Search>,
        width: u16,
        bar: Style,
    ) -> Self {
        Self { document, cursor, look, search, width, bar }
    }

    pub fn document(&self) -> &Document {
        self.document
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub fn next_row(&self, at: Position) -> Option<Position> {
        if at.row + 1 < self.document.rows(at.hunk).len() {
            return Some(Position { row: at.row + 1, part: 0, ..at });
        }
        self.document.after(at.hunk).map(Position::start_of)
    }

    fn previous_row(&self, at: Position) -> Option<Position> {
        if let Some(row) = at.row.checked_sub(1) {
            return Some(Position { row, part: 0, ..at });
        }
        let hunk = self.document.before(at.hunk)?;
        Some(Position { hunk, row: self.document.rows(hunk).len() - 1, part: 0 })
    }

    /// The position `rows` rows of the screen below `at`; `None` past the end of the draft.
    pub fn forward(&self, mut at: Position, mut rows: usize) -> Option<Position> {
        loop {
            let parts_left = self.parts(at, at.part + rows + 1, Colouring::Plain).len().saturating_sub(at.part);
            if parts_left > rows {
                return Some(Position { part: at.part + rows, ..at });
            }
            rows -= parts_left;
            at = self.next_row(at)?;
        }
    }

    /// The position `rows` rows of the screen above `at`, or the start of the draft.
    pub fn backward(&self, mut at: Position, mut rows: usize) -> Position {
        while rows > at.part {
            rows -= at.part;
            let Some(previous) = self.previous_row(at) else { return Position::default() };
            at = Position { part: self.parts(previous, MAX_PARTS, Colouring::Plain).len(), ..previous };
        }
        Position { part: at.part - rows, ..at }
    }

    /// The top of a screen of `height` rows that ends with the draft.
    pub fn last_page(&self, height: usize) -> Position {
        let hunk = self.document.last();
        self.backward(Position { hunk, row: self.document.rows(hunk).len(), part: 0 }, height)
    }

    fn row(&self, at: Position) -> Option<Row> {
        self.document.rows(at.hunk).get(at.row).copied()
    }

    /// The file's name, for a screen that starts inside the file.
    pub fn pinned_file_row(&self, top: Position) -> Option<Line<'static>> {
        let file = &self.document.files()[top.hunk.file];
        (self.row(top) != Some(Row::File)).then(|| file_row(Vec::new(), file, self.look.theme(), self.width.into()))
    }

    /// Up to `limit` parts of a row, as they appear on the screen.
    pub fn draw(&self, at: Position, limit: usize) -> Vec<Line<'static>> {
        let mut parts = self.parts(at, limit, Colouring::Syntax);
        if matches!(self.row(at), Some(Row::File | Row::Protected)) {
            return parts;
        }
        let bar = match self.cursor.selection {
            _ if at.hunk != self.cursor.hunk => " ",
            Some(selection) if selection.rows().contains(&at.row) => "▶",
            Some(_) => " ",
            None => "▌",
        };
        for part in &mut parts {
            part.spans.insert(0, Span::styled(bar, self.bar));
        }
        parts
    }

    /// The parts of a row, without the cursor's bar. A long line of code stops after `limit`.
    fn parts(&self, at: Position, limit: usize, colouring: Colouring) -> Vec<Line<'static>> {
        let Some(row) = self.row(at) else { return Vec::new() };
        let file = &self.document.files()[at.hunk.file];
        let change = &*file.change;
        let theme = self.look.theme();
        let width = self.width.saturating_sub(1);
        let code = Code::new(change, self.look, self.search, colouring, limit);
        let is_side_by_side = self.document.format().side_by_side;
        match row {
            Row::File => vec![file_row(Vec::new(), file, theme, self.width.into())],
            Row::Protected => {
                paragraph(Span::styled("! ", theme.warning), PROTECTED, theme.warning, width, theme.invisible)
            }
            Row::Folded => vec![self.folded_row(file, width)],
            Row::Hunk => self.hunk_heading(at.hunk, width),
            Row::Note(index) => note_rows(&change.notes[index].kind, theme, width),
            Row::Same { old, new } => {
                let old_line = CodeLine { side: Side::Old, index: old, change: None };
                let new_line = CodeLine { side: Side::New, index: new, change: None };
                if is_side_by_side {
                    code.side_by_side(Some(old_line), Some(new_line), width)
                } else {
                    code.unified(Some(old), Some(new), new_line, width)
                }
            }
            Row::Changed { old, new, counterpart } => {
                let old_line = old.map(|index| self.changed_line(at.hunk, Side::Old, index, new.or(counterpart)));
                let new_line = new.map(|index| self.changed_line(at.hunk, Side::New, index, old.or(counterpart)));
                match new_line.or(old_line) {
                    Some(line) if !is_side_by_side => code.unified(old, new, line, width),
                    _ => code.side_by_side(old_line, new_line, width),
                }
            }
        }
    }

    fn changed_line(&self, hunk: HunkIndex, side: Side, index: usize, counterpart: Option<usize>) -> CodeLine {
        let decisions = &self.document.files()[hunk.file].change.decisions;
        let decision = match side {
            Side::Old => decisions.old.get(index),
            Side::New => decisions.new.get(index),
        };
        // Lines have marks of their own while they are being decided, or when the hunk's one mark cannot speak for all.
        let is_selecting = self.cursor.selection.is_some() && hunk == self.cursor.hunk;
        let has_mark = is_selecting || self.document.is_mixed(hunk);
        CodeLine { side, index, change: Some(LineChange { counterpart, decision, has_mark }) }
    }

    fn folded_row(&self, file: &File, width: u16) -> Line<'static> {
        let theme = self.look.theme();
        let hunks = count(file.change.diff().hunks.len(), "hunk", "hunks");
        let text = clip(&format!(" {hunks}, folded; Enter opens"), theme.faint, usize::from(width).saturating_sub(2));
        [vec![status_mark(file.tally.as_status(), theme)], text].concat().into()
    }

    /// The hunk's mark and number, and then where it is, or for a header hunk what it changes.
    fn hunk_heading(&self, at: HunkIndex, width: u16) -> Vec<Line<'static>> {
        let theme = self.look.theme();
        let files = self.document.files();
        let change = &files[at.file].change;
        let hunk = &change.diff().hunks[at.index];
        let hunks_in = |files: &[File]| files.iter().map(|file| file.change.diff().hunks.len()).sum::<usize>();
        let number = format!(" {}/{} ", hunks_in(&files[..at.file]) + at.index + 1, hunks_in(files));
        let style = if at == self.cursor.hunk { theme.focus.patch(theme.selected) } else { theme.faint };
        let lead = vec![status_mark(change.status(hunk), theme), " ".into(), Span::styled(number, style), " ".into()];
        let lead_width = width_of(&lead);
        if !hunk.is_header() {
            let place = clip(&enclosing_line(change, hunk), theme.faint, usize::from(width).saturating_sub(lead_width));
            return vec![[lead, place].concat().into()];
        }
        // The facts wrap under a blank marker as wide as the lead, which then takes its place.
        let facts = change.header_facts().join("; ");
        let mut rows = paragraph(" ".repeat(lead_width).into(), &facts, theme.warning, width, theme.invisible);
        if let Some(first) = rows.first_mut() {
            first.spans[0].content.to_mut().drain(..lead_width);
            first.spans.splice(..0, lead);
        }
        rows
    }
}

/// The nearest line above the change that is indented less than it: the function or class that it is in.
fn enclosing_line(change: &Change, hunk: &Hunk) -> String {
    let diff = change.diff();
    let Some(block) = diff.blocks_of(hunk).first() else { return String::new() };
    let indent = |line: &[u8]| line.iter().take(200).position(|byte| !byte.is_ascii_whitespace());
    let first = if block.new.is_empty() { diff.old.line(block.old.start) } else { diff.new.line(block.new.start) };
    let depth = indent(first).unwrap_or(1);
    let mut above = (block.new.start.saturating_sub(300)..block.new.start).rev().map(|line| diff.new.line(line));
    let opens = |line: &&[u8]| indent(line).is_some_and(|at| at < depth && at <= 4 && line[at].is_ascii_alphabetic());
    let Some(line) = above.find(opens) else { return String::new() };
    line[..line.len().min(200)].trim().to_str_lossy().into_owned()
}
