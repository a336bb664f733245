//! A text to read: help, a call's whole output, the settings, a diff.

use ratatui::style::Style;
use ratatui::text::Line;
use regex::bytes::Regex;

use crate::draft::Lines;
use crate::repo::Blob;
use crate::tui::Look;
use crate::tui::action::Action;
use crate::tui::text::Rows;

/// Longer lines are split when the page is made, so that no row costs more than this to lay out.
const MAX_LINE_BYTES: usize = 4_000;

pub struct Page {
    pub title: String,
    /// The entry of Logs that it shows, while more of it may come.
    pub call: Option<u64>,
    pub search: Option<Regex>,
    /// The column in which an indented line goes on.
    pub hanging_indent: usize,
    lines: Lines,
    /// The first line on the screen, and how many of its rows are above that.
    top: (usize, usize),
    scroll: isize,
    height: usize,
    found: Option<usize>,
}

impl Page {
    pub fn new(title: impl Into<String>, text: &[u8]) -> Self {
        Self {
            title: title.into(),
            call: None,
            search: None,
            hanging_indent: 0,
            lines: Self::split(text),
            top: (0, 0),
            scroll: 0,
            height: 0,
            found: None,
        }
    }

    /// Costs a pass over the text, so a long one is split before it is handed to the screen.
    pub fn split(text: &[u8]) -> Lines {
        let pieces = text.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(MAX_LINE_BYTES));
        let mut bytes = Vec::with_capacity(text.len() + 1);
        for piece in pieces {
            bytes.extend_from_slice(piece);
            bytes.extend((!piece.ends_with(b"\n")).then_some(b'\n'));
        }
        Lines::new(Blob::new(bytes))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.lines.content().bytes()).into_owned()
    }

    pub fn replace(&mut self, lines: Lines) {
        self.lines = lines;
    }

    /// Says whether it could be done.
    pub fn act(&mut self, action: Action) -> bool {
        let page = (self.height as isize - 1).max(1);
        match action {
            Action::Up => self.scroll -= 1,
            Action::Down => self.scroll += 1,
            Action::PageUp => self.scroll -= page,
            Action::PageDown => self.scroll += page,
            Action::Top => self.top = (0, 0),
            Action::Bottom => self.top = (self.lines.len(), 0),
            Action::NextMatch | Action::PreviousMatch => return self.find(action == Action::NextMatch),
            _ => {}
        }
        true
    }

    fn find(&mut self, forward: bool) -> bool {
        let (count, Some(pattern)) = (self.lines.len(), &self.search) else { return false };
        let from = self.found.unwrap_or((self.top.0 + count).saturating_sub(1));
        self.found =
            crate::tui::search::next_place(count, Some(from), forward, |line| pattern.is_match(self.lines.line(*line)));
        self.top = self.found.map_or(self.top, |line| (line.saturating_sub(2), 0));
        self.found.is_some()
    }

    /// The rows on the screen, and where they are in the text.
    pub fn rows(&mut self, look: &Look, width: u16, height: u16) -> (Vec<Line<'static>>, String) {
        self.height = height.into();
        let count = self.lines.len();
        let back = |(mut line, mut part): (usize, usize), mut rows: usize| {
            while rows > part && line > 0 {
                rows = rows - part;
                line = line - 1;
                part = self.lay_out(line, look, width).len();
            }
            (line, part.saturating_sub(rows))
        };
        let last = back((count, 0), self.height);
        let mut top = if self.scroll < 0 {
            back(self.top.min(last), self.scroll.unsigned_abs())
        } else {
            (self.top.0, self.top.1 + self.scroll.unsigned_abs())
        };
        while top < last && top.1 >= self.lay_out(top.0, look, width).len() {
            top = (top.0 + 1, top.1 - self.lay_out(top.0, look, width).len());
        }
        self.top = top.min(last);
        self.scroll = 0;
        let rows = (self.top.0..count)
            .flat_map(|line| self.lay_out(line, look, width))
            .skip(self.top.1)
            .take(self.height)
            .collect();
        (rows, if last == (0, 0) { String::new() } else { format!(" line {} of {count} ", self.top.0 + 1) })
    }

    fn lay_out(&self, line: usize, look: &Look, width: u16) -> Vec<Line<'static>> {
        let theme = &look.theme;
        let text = self.lines.line(line).trim_ascii_end();
        let style = match text.first() {
            Some(b'+') if self.lines.line(0).starts_with(b"diff ") => theme.good,
            Some(b'-') if self.lines.line(0).starts_with(b"diff ") => theme.bad,
            _ => Style::new(),
        };
        let found: Vec<_> =
            self.search.iter().flat_map(|pattern| pattern.find_iter(text)).map(|hit| hit.range()).collect();
        let mut rows = Rows::new(width, usize::MAX, theme.invisible);
        rows.keeps_words = true;
        if text.starts_with(b"  ") {
            rows.lead("  ".into());
            rows.indent = vec![" ".repeat(self.hanging_indent).into()];
        }
        let skipped = if rows.is_at_row_start() { 0 } else { 2 };
        let is_found = |at: usize| found.iter().any(|hit| hit.contains(&(skipped + at)));
        rows.bytes(&text[skipped..], |at| (if is_found(at) { theme.found } else { style }, false));
        rows.finish()
    }
}
