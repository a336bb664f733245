//! One line of code in the diff: its numbers, syntax colours, changed words and unseen characters.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::summary::status_mark;
use super::words::changed_words;
use crate::draft::{Change, Decision, Lines};
use crate::text::without_bom;
use crate::tui::input::search::Search;
use crate::tui::render::highlight::colour_at;
use crate::tui::render::look::Look;
use crate::tui::render::text::{Rows, Whitespace, clip, width_of};

/// A line is drawn in at most this many rows, and says so if it goes on. Only minified files come near.
pub const MAX_PARTS: usize = 400;
/// A narrower pane shows one line number in place of two.
const WIDTH_FOR_BOTH_NUMBERS: u16 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
}

#[derive(Clone, Copy)]
pub struct CodeLine {
    pub side: Side,
    pub index: usize,
    /// `None` for a line of context.
    pub change: Option<LineChange>,
}

#[derive(Clone, Copy)]
pub struct LineChange {
    /// The line on the other side that this one replaces or is replaced by.
    pub counterpart: Option<usize>,
    pub decision: Decision,
    /// Whether the decision is shown in the gutter.
    pub has_mark: bool,
}

/// A line that is only measured is `Plain`, so that scrolling past it does not start the highlighter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Colouring {
    Plain,
    Syntax,
}

/// How a kind of line is drawn.
struct LineStyle {
    sign: Span<'static>,
    /// Of the whole row.
    tint: Style,
    changed_words: Style,
    colouring: Colouring,
}

/// Draws the lines of one file.
pub struct Code<'a> {
    change: &'a Change,
    look: &'a Look,
    search: Option<&'a Search>,
    colouring: Colouring,
    /// The most rows that a line may take.
    limit: usize,
}

impl<'a> Code<'a> {
    pub fn new(
        change: &'a Change,
        look: &'a Look,
        search: Option<&'a Search>,
        colouring: Colouring,
        limit: usize,
    ) -> Self {
        Self { change, look, search, colouring, limit: limit.min(MAX_PARTS) }
    }

    /// `old` and `new` are the line's indexes on the sides that have it.
    pub fn unified(&self, old: Option<usize>, new: Option<usize>, line: CodeLine, width: u16) -> Vec<Line<'static>> {
        let numbers = if width >= WIDTH_FOR_BOTH_NUMBERS {
            format!("{} {}", self.number(old), self.number(new))
        } else {
            self.number(Some(line.index))
        };
        self.column(numbers, line, width)
    }

    pub fn side_by_side(&self, old: Option<CodeLine>, new: Option<CodeLine>, width: u16) -> Vec<Line<'static>> {
        let half = width.saturating_sub(1) / 2;
        let column = |line: CodeLine| self.column(self.number(Some(line.index)), line, half);
        let left = old.map(column).unwrap_or_default();
        let right = new.map(column).unwrap_or_default();
        let spans_at = |rows: &[Line<'static>], row: usize| match rows.get(row) {
            Some(line) => line.spans.clone(),
            None => vec![" ".repeat(half.into()).into()],
        };
        let divider = Span::styled("│", self.look.theme().border);
        let join = |row: usize| [spans_at(&left, row), vec![divider.clone()], spans_at(&right, row)].concat().into();
        (0..left.len().max(right.len())).map(join).collect()
    }

    fn number(&self, line: Option<usize>) -> String {
        let diff = self.change.diff();
        let digits = diff.old.len().max(diff.new.len()).max(10).ilog10() as usize + 1;
        format!("{:>digits$}", line.map(|line| (line + 1).to_string()).unwrap_or_default())
    }

    fn style_of(&self, line: CodeLine) -> LineStyle {
        let theme = self.look.theme();
        let colouring = self.colouring;
        let Some(change) = line.change else {
            return LineStyle { sign: Span::raw("  "), tint: Style::new(), changed_words: Style::new(), colouring };
        };
        let (sign, tint, changed_words) = match line.side {
            Side::Old => (Span::styled("− ", theme.removed.patch(theme.bad)), theme.removed, theme.removed_words),
            Side::New => (Span::styled("+ ", theme.added.patch(theme.good)), theme.added, theme.added_words),
        };
        // A rejected line loses its colours, so that the others stand out.
        if change.decision == Decision::Rejected {
            let sign = sign.style(theme.faint);
            return LineStyle { sign, tint: theme.faint, changed_words: Style::new(), colouring: Colouring::Plain };
        }
        LineStyle { sign, tint, changed_words, colouring }
    }

    /// The line with its gutter. Each row is exactly `width` wide.
    fn column(&self, numbers: String, line: CodeLine, width: u16) -> Vec<Line<'static>> {
        let theme = self.look.theme();
        let style = self.style_of(line);
        let mark = match line.change {
            Some(change) if change.has_mark => status_mark([change.decision].into_iter().collect(), theme),
            _ => " ".into(),
        };
        let mut gutter = vec![mark, Span::styled(numbers + " ", theme.faint), style.sign.clone()];
        let gutter_width = width_of(&gutter);
        let room = usize::from(width).saturating_sub(gutter_width);
        let mut rows = Vec::new();
        for part in self.text(line, &style, room as u16) {
            let padding = Span::styled(" ".repeat(room.saturating_sub(part.width())), style.tint);
            rows.push([gutter, part.spans, vec![padding]].concat().into());
            gutter = vec![Span::raw(" ".repeat(gutter_width - 2)), Span::styled("  ", style.tint)];
        }
        rows
    }

    /// The lines of `side`, and those of the other side.
    fn sides(&self, side: Side) -> (&Lines, &Lines) {
        let diff = self.change.diff();
        match side {
            Side::Old => (&diff.old, &diff.new),
            Side::New => (&diff.new, &diff.old),
        }
    }

    fn text(&self, line: CodeLine, style: &LineStyle, width: u16) -> Vec<Line<'static>> {
        let theme = self.look.theme();
        let (lines, others) = self.sides(line.side);
        let is_changed = line.change.is_some();
        let (text, ending) = split_ending(lines.line(line.index));
        let counterpart =
            line.change.and_then(|change| change.counterpart).map(|index| split_ending(others.line(index)));
        // A byte-order mark is shown only where it may be what changed.
        let start = if line.index == 0 && !is_changed { text.len() - without_bom(text).len() } else { 0 };
        let visible = &text[start..text.len().min(start + self.limit * usize::from(width) * 4)];

        let colours = match style.colouring {
            Colouring::Plain => Vec::new(),
            Colouring::Syntax => {
                let name = self.change.path.to_string_lossy();
                self.look.highlighter().colours(lines.content().hash(), &name, line.index, |index| lines.line(index))
            }
        };
        let words = counterpart.map(|(other, _)| changed_words(text, other)).unwrap_or_default();
        let blank_words: Vec<Range<usize>> =
            words.iter().filter(|word| text[(*word).clone()].iter().all(u8::is_ascii_whitespace)).cloned().collect();
        let found = self.search.map(|search| search.matches(visible)).unwrap_or_default();
        let trailing_space = text.trim_ascii_end().len();

        let mut rows = Rows::new(width, self.limit, theme.invisible).keeping_words();
        rows.bytes(visible, |at| {
            let mut cell = Style { fg: colour_at(&colours, start + at).or(style.tint.fg), ..style.tint };
            if covers(&words, at) {
                cell = cell.patch(style.changed_words);
            }
            if covers(&found, at) {
                cell = cell.patch(theme.found);
            }
            // Whitespace is marked where a change to it would otherwise go unseen.
            let is_marked = is_changed && (at >= trailing_space || covers(&blank_words, at) || !visible[at].is_ascii());
            (cell, if is_marked { Whitespace::Marked } else { Whitespace::Blank })
        });
        // An ending is named if it is missing, or differs from that of the counterpart or of the line above.
        let (_, usual) = counterpart.unwrap_or_else(|| split_ending(lines.line(line.index.saturating_sub(1))));
        if is_changed && (ending.is_empty() || (ending != usual && !usual.is_empty())) {
            rows.plain(" ", style.tint);
            rows.plain(name_of_ending(ending), style.tint.patch(theme.warning));
        }
        let is_cut = rows.is_full() && self.limit == MAX_PARTS;
        let mut rows = rows.finish();
        if is_cut && let Some(last) = rows.last_mut() {
            *last = clip(&format!("… {} bytes in all; e opens it", text.len()), theme.warning, width.into()).into();
        }
        rows
    }
}

/// Whether one of `ranges`, which are in order and apart, contains `at`.
fn covers(ranges: &[Range<usize>], at: usize) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= at)).is_some_and(|range| range.contains(&at))
}

fn split_ending(line: &[u8]) -> (&[u8], &[u8]) {
    let text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    line.split_at(text.len())
}

fn name_of_ending(ending: &[u8]) -> &'static str {
    match ending {
        b"\r\n" => "‹CRLF›",
        b"\n" => "‹LF›",
        _ => "‹no newline›",
    }
}
