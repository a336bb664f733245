//! Lays out rows of the draft for a pane of a given width, one at a time, so that only those in sight cost anything.

use bstr::ByteSlice;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::cursor::Cursor;
use super::document::{Document, HunkIndex, Section};
use super::file::File;
use super::history_layout::{heading, short_heading, text_rows};
use super::line::{Code, CodeLine, Colouring, LineChange, MAX_PARTS, Side};
use super::notes::{PROTECTED, note_rows};
use super::rows::Row;
use super::summary::{file_row, status_mark};
use crate::draft::{Change, Hunk, Status, short_id};
use crate::text::count;
use crate::tui::input::search::Search;
use crate::tui::render::look::Look;
use crate::tui::render::text::{clip, paragraph, width_of};

const DIVIDER: &str = "── Changes to your files ";
/// Runs down the side of an entry's files.
const RAIL: &str = "┊";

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
        self.document.rows(at.hunk).get(at.row).cloned()
    }

    fn entry_of(&self, hunk: HunkIndex) -> Option<usize> {
        self.document.section(hunk.section)?.entry()
    }

    /// The name of the file or the entry, for a screen that starts inside it.
    pub fn pinned_row(&self, top: Position) -> Option<Line<'static>> {
        let theme = self.look.theme();
        let width = usize::from(self.width);
        let entry = self.entry_of(top.hunk);
        match (self.row(top)?, self.document.file(top.hunk.section)) {
            (Row::Divider, _) => None,
            (Row::Entry, _) if top.part == 0 => None,
            (Row::File, _) | (_, None) => Some(short_heading(self.document, entry?, theme, width)),
            (_, Some(file)) => {
                let commit = entry.and_then(|entry| self.document.commit(entry));
                let lead = commit.map(|commit| Span::styled(format!("{} ", short_id(&commit.id)), theme.heading));
                Some(file_row(Vec::from_iter(lead), file, theme, width))
            }
        }
    }

    /// Up to `limit` parts of a row, as they appear on the screen.
    pub fn draw(&self, at: Position, limit: usize) -> Vec<Line<'static>> {
        let mut parts = self.parts(at, limit, Colouring::Syntax);
        let is_file = self.document.file(at.hunk.section).is_some();
        let is_in_entry = is_file && self.entry_of(at.hunk).is_some();
        let margin = if is_in_entry { Span::styled(RAIL, self.look.theme().faint) } else { Span::raw(" ") };
        let bar = match (self.row(at), self.cursor.selection) {
            (Some(Row::File | Row::Protected), _) if is_in_entry => margin,
            (Some(Row::File | Row::Protected | Row::Divider), _) => return parts,
            _ if at.hunk != self.cursor.hunk => margin,
            (_, Some(selection)) if selection.rows().contains(&at.row) => Span::styled("▶", self.bar),
            (_, Some(_)) => margin,
            (_, None) => Span::styled("▌", self.bar),
        };
        if let Some(search) = self.search.filter(|_| !is_file) {
            search.mark(&mut parts, self.look.theme().found);
        }
        for part in &mut parts {
            part.spans.insert(0, bar.clone());
        }
        parts
    }

    /// The parts of a row, without the cursor's bar. A long line of code stops after `limit`.
    fn parts(&self, at: Position, limit: usize, colouring: Colouring) -> Vec<Line<'static>> {
        let Some(row) = self.row(at) else { return Vec::new() };
        let theme = self.look.theme();
        let width = self.width.saturating_sub(1);
        match (row, self.document.file(at.hunk.section), self.entry_of(at.hunk)) {
            (row, Some(file), _) => self.file_parts(&row, at.hunk, file, limit, colouring),
            (Row::Text(text), ..) => text_rows(&text, theme, width),
            (_, None, Some(entry)) => {
                heading(self.document, entry, self.label_style(at.hunk, theme.heading), theme, width)
            }
            _ => Vec::new(),
        }
    }

    /// A label stands out under the cursor.
    fn label_style(&self, hunk: HunkIndex, usual: Style) -> Style {
        let theme = self.look.theme();
        if hunk == self.cursor.hunk { theme.focus.patch(theme.selected) } else { usual }
    }

    fn file_parts(
        &self,
        row: &Row,
        hunk: HunkIndex,
        file: &File,
        limit: usize,
        colouring: Colouring,
    ) -> Vec<Line<'static>> {
        let change = &*file.change;
        let theme = self.look.theme();
        let width = self.width.saturating_sub(1);
        let code = Code::new(change, self.look, self.search, colouring, limit);
        let is_side_by_side = self.document.format().side_by_side;
        match *row {
            Row::Entry | Row::Text(_) => Vec::new(),
            Row::Divider => {
                let rule = "─".repeat(usize::from(self.width).saturating_sub(DIVIDER.chars().count()));
                vec![Line::styled(format!("{DIVIDER}{rule}"), theme.faint)]
            }
            Row::File if self.entry_of(hunk).is_some() => vec![file_row(vec![" ".into()], file, theme, width.into())],
            Row::File => vec![file_row(Vec::new(), file, theme, self.width.into())],
            Row::Protected => {
                paragraph(Span::styled("! ", theme.warning), PROTECTED, theme.warning, width, theme.invisible)
            }
            Row::Folded => vec![self.folded_row(hunk, file, width)],
            Row::Hunk => self.hunk_heading(hunk, change, width),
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
                let old_line = old.map(|index| self.changed_line(hunk, change, Side::Old, index, new.or(counterpart)));
                let new_line = new.map(|index| self.changed_line(hunk, change, Side::New, index, old.or(counterpart)));
                match new_line.or(old_line) {
                    Some(line) if !is_side_by_side => code.unified(old, new, line, width),
                    _ => code.side_by_side(old_line, new_line, width),
                }
            }
        }
    }

    fn changed_line(
        &self,
        hunk: HunkIndex,
        change: &Change,
        side: Side,
        index: usize,
        counterpart: Option<usize>,
    ) -> CodeLine {
        let of_commit = self.document.commit_decision(hunk.section);
        let decision = of_commit.unwrap_or_else(|| match side {
            Side::Old => change.decisions.old.get(index),
            Side::New => change.decisions.new.get(index),
        });
        // Lines have marks of their own while they are being decided, or when the hunk's one mark cannot speak for all.
        let is_selecting = self.cursor.selection.is_some() && hunk == self.cursor.hunk;
        let has_mark = of_commit.is_none() && (is_selecting || self.document.is_mixed(hunk));
        CodeLine { side, index, change: Some(LineChange { counterpart, decision, has_mark }) }
    }

    /// The mark for `status`, unless the hunk is a commit's and has that commit's.
    fn mark(&self, hunk: HunkIndex, status: Status) -> Span<'static> {
        let of_commit = self.document.commit_decision(hunk.section).map(|decision| Status::from_iter([decision]));
        status_mark(of_commit.unwrap_or(status), self.look.theme())
    }

    fn folded_row(&self, hunk: HunkIndex, file: &File, width: u16) -> Line<'static> {
        let hunks = count(file.change.diff().hunks.len(), "hunk", "hunks");
        let why = if file.is_committed { "shown in the commits above" } else { "folded" };
        let room = usize::from(width).saturating_sub(2);
        let text = clip(&format!(" {hunks}, {why}; Enter opens"), self.look.theme().faint, room);
        [vec![self.mark(hunk, file.tally.as_status())], text].concat().into()
    }

    /// A hunk's number among the draft's, or the commit that it belongs to.
    fn hunk_label(&self, at: HunkIndex, change: &Change) -> String {
        if let Some(commit) = self.entry_of(at).and_then(|entry| self.document.commit(entry)) {
            return short_id(&commit.id).to_owned();
        }
        let hunks_before =
            |section| self.document.own_files_before(section).map(|file| file.change.diff().hunks.len()).sum::<usize>();
        match self.document.section(at.section) {
            Some(Section::File(_)) => {
                format!("{}/{}", hunks_before(at.section) + at.index + 1, hunks_before(usize::MAX))
            }
            _ => format!("{}/{}", at.index + 1, change.diff().hunks.len()),
        }
    }

    /// The hunk's mark and label, and then where it is, or for a header hunk what it changes.
    fn hunk_heading(&self, at: HunkIndex, change: &Change, width: u16) -> Vec<Line<'static>> {
        let theme = self.look.theme();
        let hunk = &change.diff().hunks[at.index];
        let label = Span::styled(format!(" {} ", self.hunk_label(at, change)), self.label_style(at, theme.faint));
        let lead = vec![self.mark(at, change.status(hunk)), " ".into(), label, " ".into()];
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
