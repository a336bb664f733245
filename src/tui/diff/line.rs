//! One line of code in the diff: its numbers, syntax colours, changed words and unseen characters.

use std::ops::Range;

use bstr::ByteSlice;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use regex::bytes::Regex;
use similar::{Algorithm, DiffTag};

use super::draw::MAX_PARTS;
use super::summary::status_mark;
use crate::draft::{Change, Decision};
use crate::tui::Look;
use crate::tui::highlight::colour_at;
use crate::tui::text::{Rows, width_of};

/// Longer lines are compared by their common start and end alone.
const MAX_WORD_DIFF_BYTES: usize = 1_000;

/// A line's decision, and whether to draw a mark for it.
type Mark = Option<(Decision, bool)>;

/// A line of the old or the new side.
#[derive(Clone, Copy)]
pub(super) struct Side {
    line: usize,
    is_changed: bool,
    /// The line on the other side that it replaces or is replaced by.
    twin: Option<usize>,
    mark: Mark,
}

impl Side {
    pub fn same(line: usize) -> Self {
        Self { line, is_changed: false, twin: None, mark: None }
    }

    pub fn changed(line: usize, twin: Option<usize>, mark: Mark) -> Self {
        Self { line, is_changed: true, twin, mark }
    }
}

pub(super) struct Code<'a> {
    pub change: &'a Change,
    pub look: &'a Look,
    pub search: Option<&'a Regex>,
    pub shown: bool,
    pub limit: usize,
}

impl Code<'_> {
    pub fn unified(
        &self,
        old: Option<usize>,
        new: Option<usize>,
        twin: Option<usize>,
        mark: Mark,
        width: u16,
    ) -> Vec<Line<'static>> {
        let (side, is_new) = match (old, new) {
            (Some(_), Some(line)) => (Side::same(line), true),
            _ => (Side::changed(new.or(old).unwrap_or_default(), twin, mark), new.is_some()),
        };
        // A narrow pane needs the room more than the second number.
        let numbers =
            if width >= 48 { format!("{} {}", self.number(old), self.number(new)) } else { self.number(new.or(old)) };
        self.column(numbers, side, is_new, width)
    }

    pub fn side_by_side(&self, old: Option<Side>, new: Option<Side>, width: u16) -> Vec<Line<'static>> {
        let half = width.saturating_sub(1) / 2;
        let [left, right] = [(old, false), (new, true)].map(|(side, is_new)| {
            side.map(|side| self.column(self.number(Some(side.line)), side, is_new, half)).unwrap_or_default()
        });
        let join = |row: usize| {
            let cells = |rows: &[Line<'static>]| {
                rows.get(row).map_or(vec![" ".repeat(half.into()).into()], |line| line.spans.clone())
            };
            [cells(&left), vec![Span::styled("│", self.look.theme.border)], cells(&right)].concat().into()
        };
        (0..left.len().max(right.len())).map(join).collect()
    }

    fn number(&self, line: Option<usize>) -> String {
        let diff = self.change.diff();
        let digits = diff.old.len().max(diff.new.len()).max(10).ilog10() as usize + 1;
        format!("{:>digits$}", line.map(|line| (line + 1).to_string()).unwrap_or_default())
    }

    /// Each row is exactly `width` wide.
    fn column(&self, numbers: String, side: Side, is_new: bool, width: u16) -> Vec<Line<'static>> {
        let theme = &self.look.theme;
        let (sign, tint) = match (side.is_changed, is_new) {
            (false, _) => (Span::raw("  "), Style::new()),
            (true, true) => (Span::styled("+ ", theme.added.patch(theme.good)), theme.added),
            (true, false) => (Span::styled("− ", theme.removed.patch(theme.bad)), theme.removed),
        };
        // A rejected line loses its tint, so what is still in play stands out.
        let rejected = matches!(side.mark, Some((Decision::Rejected, _)));
        let (sign, tint) = if rejected { (sign.style(theme.faint), theme.faint) } else { (sign, tint) };
        let mark = side
            .mark
            .filter(|(_, is_drawn)| *is_drawn)
            .map_or(" ".into(), |(decision, _)| status_mark([decision].into_iter().collect(), theme));
        let gutter = vec![mark, Span::styled(numbers + " ", theme.faint), sign];
        let room = usize::from(width).saturating_sub(width_of(&gutter));
        let continuation = vec![Span::raw(" ".repeat(width_of(&gutter) - 2)), Span::styled("  ", tint)];
        let rows = self.text(side, is_new, tint, rejected, room as u16).into_iter().enumerate().map(|(part, row)| {
            let padding = Span::styled(" ".repeat(room.saturating_sub(row.width())), tint);
            [if part == 0 { gutter.clone() } else { continuation.clone() }, row.spans, vec![padding]].concat().into()
        });
        rows.collect()
    }

    fn text(&self, side: Side, is_new: bool, tint: Style, rejected: bool, width: u16) -> Vec<Line<'static>> {
        let theme = &self.look.theme;
        let diff = self.change.diff();
        let (lines, others) = if is_new { (&diff.new, &diff.old) } else { (&diff.old, &diff.new) };
        let whole = split_ending(lines.line(side.line));
        let twin = side.twin.map(|twin| split_ending(others.line(twin)));
        let (text, ending) = whole;
        let text = if side.is_changed || side.line > 0 {
            text
        } else {
            text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
        };
        let visible = &text[..text.len().min(self.limit * usize::from(width) * 4)];

        let words = twin.map(|(twin, _)| changed_words(text, twin)).unwrap_or_default();
        let colours = match self.shown && !rejected {
            true => self.look.highlighter.colours(
                lines.content().hash(),
                &self.change.path.to_string_lossy(),
                side.line,
                |line| lines.line(line),
            ),
            false => Vec::new(),
        };
        let found: Vec<Range<usize>> =
            self.search.iter().flat_map(|pattern| pattern.find_iter(visible)).map(|hit| hit.range()).collect();
        let holding = |ranges: &'_ [Range<usize>], at: usize| {
            ranges.get(ranges.partition_point(|range| range.end <= at)).filter(|range| range.contains(&at)).cloned()
        };
        let blank_words: Vec<Range<usize>> =
            words.iter().filter(|range| text[(*range).clone()].iter().all(u8::is_ascii_whitespace)).cloned().collect();
        let trailing_from = if side.is_changed { text.trim_ascii_end().len() } else { usize::MAX };
        let emphasis = if rejected {
            Style::new()
        } else if is_new {
            theme.added_words
        } else {
            theme.removed_words
        };

        let mut rows = Rows::new(width, self.limit, theme.invisible);
        rows.keeps_words = true;
        rows.bytes(visible, |at| {
            let mut style = Style { fg: colour_at(&colours, at).or(tint.fg), ..tint };
            if holding(&words, at).is_some() {
                style = style.patch(emphasis);
            }
            let marks_space =
                at >= trailing_from || holding(&blank_words, at).is_some() || (side.is_changed && !text[at].is_ascii());
            (if holding(&found, at).is_some() { style.patch(theme.found) } else { style }, marks_space)
        });
        // An ending is named where it is what changed, or differs from its neighbours'.
        let usual = twin.map_or_else(|| split_ending(lines.line(side.line.saturating_sub(1))).1, |(_, ending)| ending);
        if side.is_changed && (ending.is_empty() || (ending != usual && !usual.is_empty())) {
            rows.plain(" ", tint);
            rows.plain(["‹no newline›", "‹LF›", "‹CRLF›"][ending.len()], tint.patch(theme.warning));
        }
        let is_cut = rows.is_full() && self.limit == MAX_PARTS;
        let mut rows = rows.finish();
        if let Some(last) = rows.last_mut().filter(|_| is_cut) {
            *last = crate::tui::text::clip(
                &format!("… {} bytes in all; e opens it", text.len()),
                theme.warning,
                width.into(),
            )
            .into();
        }
        rows
    }
}

fn split_ending(line: &[u8]) -> (&[u8], &[u8]) {
    line.split_at(line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).map_or(line.len(), <[u8]>::len))
}

/// The parts of `text` that `twin` lacks; none if the two have too little in common for that to help.
fn changed_words(text: &[u8], twin: &[u8]) -> Vec<Range<usize>> {
    if text.len().max(twin.len()) > MAX_WORD_DIFF_BYTES {
        let start = similar_run(text.iter(), twin.iter());
        let end = text.len() - similar_run(text[start..].iter().rev(), twin[start..].iter().rev());
        return Vec::from_iter((start < end).then_some(start..end));
    }
    let ours = words(text);
    let theirs = words(twin);
    let mut changed: Vec<Range<usize>> = Vec::new();
    let mut at: usize = 0;
    let mut shared: usize = 0;
    for (tag, _, new) in
        similar::capture_diff_slices(Algorithm::Myers, &theirs, &ours).iter().map(|operation| operation.as_tag_tuple())
    {
        let length: usize = ours.get(new).into_iter().flatten().map(|word| word.len()).sum();
        match changed.last_mut() {
            _ if tag == DiffTag::Equal => shared += text[at..at + length].trim().len(),
            Some(last) if last.end == at => last.end += length,
            _ => changed.extend((length > 0).then_some(at..at + length)),
        }
        at += length;
    }
    if 4 * shared >= text.trim().len().min(twin.trim().len()) { changed } else { Vec::new() }
}

/// Only the start of a very long line is drawn, so no more than that is compared.
fn similar_run<'a>(ours: impl Iterator<Item = &'a u8>, theirs: impl Iterator<Item = &'a u8>) -> usize {
    ours.zip(theirs).take(1 << 16).take_while(|(a, b)| a == b).count()
}

fn words(text: &[u8]) -> Vec<&[u8]> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    text.chunk_by(|a, b| in_word(a) && in_word(b)).collect()
}
