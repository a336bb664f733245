//! A text to read: help, a call's whole output, the settings, a diff.

use ratatui::style::Style;
use ratatui::text::Line;

use crate::draft::Lines;
use crate::repo::Blob;
use crate::tui::input::action::{Action, Direction};
use crate::tui::input::search::{Search, indexes_after, not_found};
use crate::tui::intent::{Intent, PageKind, Purpose};
use crate::tui::render::text::{Rows, Whitespace};
use crate::tui::render::theme::Theme;

/// Longer lines are split when the page is made, so that no row costs more than this to lay out.
const MAX_LINE_BYTES: usize = 4_000;
/// The column in which the help's descriptions start, and so go on when they wrap.
pub const HELP_COLUMN: usize = 20;

/// A row of the screen. A line that is too wide wraps into several parts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    line: usize,
    part: usize,
}

pub struct Page {
    kind: PageKind,
    title: String,
    lines: Lines,
    top: Position,
    /// Rows to scroll by at the next draw, which is when heights are known.
    pending_scroll: isize,
    height: usize,
    search: Option<Search>,
    /// The line that the search is on.
    found: Option<usize>,
}

/// Costs a pass over the text, so a long one is split before it is handed to the screen's thread.
pub fn split_lines(text: &[u8]) -> Lines {
    let mut bytes = Vec::with_capacity(text.len() + 1);
    for piece in text.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(MAX_LINE_BYTES)) {
        bytes.extend_from_slice(piece);
        if !piece.ends_with(b"\n") {
            bytes.push(b'\n');
        }
    }
    Lines::new(Blob::new(bytes))
}

impl Page {
    pub fn new(kind: PageKind, title: impl Into<String>, text: impl AsRef<[u8]>) -> Self {
        Self {
            kind,
            title: title.into(),
            lines: split_lines(text.as_ref()),
            top: Position::default(),
            pending_scroll: 0,
            height: 0,
            search: None,
            found: None,
        }
    }

    pub fn kind(&self) -> PageKind {
        self.kind
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn set_lines(&mut self, lines: Lines) {
        self.lines = lines;
        self.found = None;
    }

    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    /// Starts a search. An empty text ends it.
    pub fn search(&mut self, text: &str) -> Vec<Intent> {
        self.search = Search::new(text);
        self.find(Direction::Forward)
    }

    pub fn scroll_to_end(&mut self) {
        self.top = Position { line: self.lines.len(), part: 0 };
    }

    pub fn act(&mut self, action: Action) -> Vec<Intent> {
        let page = (self.height as isize - 1).max(1);
        match action {
            Action::Up => self.pending_scroll -= 1,
            Action::Down => self.pending_scroll += 1,
            Action::PageUp => self.pending_scroll -= page,
            Action::PageDown => self.pending_scroll += page,
            Action::Top => self.top = Position::default(),
            Action::Bottom => self.scroll_to_end(),
            Action::Back => self.search = None,
            Action::NextMatch => return self.find(Direction::Forward),
            Action::PreviousMatch => return self.find(Direction::Backward),
            Action::Search => {
                return vec![Intent::OpenPrompt {
                    title: "Search".to_owned(),
                    text: String::new(),
                    purpose: Purpose::Search,
                }];
            }
            Action::Copy => {
                return vec![Intent::Copy(String::from_utf8_lossy(self.lines.content().bytes()).into_owned())];
            }
            _ => {}
        }
        Vec::new()
    }

    fn find(&mut self, direction: Direction) -> Vec<Intent> {
        let Some(search) = &self.search else { return Vec::new() };
        // A new search starts with the top line of the screen.
        let from = self.found.or(self.top.line.checked_sub(1));
        self.found = indexes_after(from, self.lines.len(), direction).find(|line| search.is_in(self.lines.line(*line)));
        let Some(line) = self.found else { return not_found() };
        self.top = Position { line: line.saturating_sub(2), part: 0 };
        Vec::new()
    }

    /// The rows on the screen, and a label that says where they are in the text if it does not fit.
    pub fn rows(&mut self, theme: &Theme, width: u16, height: u16) -> (Vec<Line<'static>>, String) {
        self.height = height.into();
        let count = self.lines.len();
        let last_page = self.rows_before(Position { line: count, part: 0 }, self.height, theme, width);
        let mut top = match std::mem::take(&mut self.pending_scroll) {
            rows @ ..0 => self.rows_before(self.top.min(last_page), rows.unsigned_abs(), theme, width),
            rows => Position { part: self.top.part + rows.unsigned_abs(), ..self.top },
        };
        while top < last_page
            && let Some(part) = top.part.checked_sub(self.parts(top.line, theme, width).len())
        {
            top = Position { line: top.line + 1, part };
        }
        self.top = top.min(last_page);

        let parts = (self.top.line..count).flat_map(|line| self.parts(line, theme, width));
        let rows = parts.skip(self.top.part).take(self.height).collect();
        let fits = last_page == Position::default();
        (rows, if fits { String::new() } else { format!(" line {} of {count} ", self.top.line + 1) })
    }

    fn rows_before(&self, mut at: Position, mut rows: usize, theme: &Theme, width: u16) -> Position {
        while rows > at.part && at.line > 0 {
            rows -= at.part;
            at.line -= 1;
            at.part = self.parts(at.line, theme, width).len();
        }
        Position { part: at.part.saturating_sub(rows), ..at }
    }

    fn parts(&self, line: usize, theme: &Theme, width: u16) -> Vec<Line<'static>> {
        let mut text = self.lines.line(line).trim_ascii_end();
        let is_diff = self.lines.line(0).starts_with(b"diff ");
        let style = match text.first() {
            Some(b'+') if is_diff => theme.good,
            Some(b'-') if is_diff => theme.bad,
            _ => Style::new(),
        };
        let mut rows = Rows::new(width, usize::MAX, theme.invisible).keeping_words();
        if self.kind == PageKind::Help
            && let Some(entry) = text.strip_prefix(b"  ")
        {
            rows.lead("  ".into());
            rows.set_indent(vec![" ".repeat(HELP_COLUMN).into()]);
            text = entry;
        }
        let found = self.search.as_ref().map(|search| search.matches(text)).unwrap_or_default();
        rows.bytes(text, |at| {
            let is_found = found.iter().any(|hit| hit.contains(&at));
            (if is_found { theme.found } else { style }, Whitespace::Blank)
        });
        rows.finish()
    }
}
