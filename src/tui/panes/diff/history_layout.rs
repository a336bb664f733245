//! Lays out the history's own rows: the heading of an entry, and the text under it.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::document::{Document, Section};
use super::line::MAX_PARTS;
use super::rows::{Text, Tone};
use super::summary::{file_row, status_mark};
use crate::draft::{entry_name, entry_summary};
use crate::tui::render::text::{Rows, clip, width_of};
use crate::tui::render::theme::Theme;

/// The entry's mark, its name in `name_style`, and what happens to it.
pub fn heading(document: &Document, entry: usize, name_style: Style, theme: &Theme, width: u16) -> Vec<Line<'static>> {
    let change = &document.history().entries[entry].change;
    let mut rows = Rows::new(width, MAX_PARTS, theme.invisible);
    rows.set_indent(vec![Span::raw("  ")]);
    rows.lead(status_mark(document.entry(entry).status, theme));
    rows.plain(&format!(" {} ", entry_name(change)), name_style);
    rows.plain(" ", Style::new());
    rows.words(&entry_summary(change), theme.title);
    if document.entry(entry).is_folded && document.commit(entry).is_some() {
        rows.words("  (folded)", theme.faint);
    }
    finish(rows, theme, width)
}

/// The heading in one row, for a list or for the top of the screen.
pub fn short_heading(document: &Document, entry: usize, theme: &Theme, width: usize) -> Line<'static> {
    let change = &document.history().entries[entry].change;
    let mut spans = vec![status_mark(document.entry(entry).status, theme), " ".into()];
    if change.needs_a_person() {
        spans.push(Span::styled("! ", theme.warning));
    }
    spans.extend(clip(&entry_name(change), theme.heading, width.saturating_sub(width_of(&spans))));
    spans.push("  ".into());
    spans.extend(clip(&entry_summary(change), Style::new(), width.saturating_sub(width_of(&spans))));
    spans.into()
}

/// A file's or an entry's row in the list of files, which starts with the mark of its decisions.
pub fn listed_row(document: &Document, section: usize, theme: &Theme, width: usize) -> Line<'static> {
    match (document.section(section), document.file(section)) {
        (Some(Section::Entry(entry)), _) => short_heading(document, entry, theme, width),
        (_, Some(file)) => file_row(vec![status_mark(file.tally.as_status(), theme), " ".into()], file, theme, width),
        _ => Line::default(),
    }
}

pub fn text_rows(text: &Text, theme: &Theme, width: u16) -> Vec<Line<'static>> {
    let style = match text.tone {
        Tone::Plain => Style::new(),
        Tone::Faint => theme.faint,
        Tone::Warning => theme.warning,
        Tone::Obstacle => theme.bad.bold(),
        Tone::Comment => theme.comment,
        Tone::Gained => theme.good,
        Tone::Lost => theme.bad,
    };
    let marker = Span::styled(text.marker, style);
    let mut rows = Rows::new(width, MAX_PARTS, theme.invisible);
    rows.set_indent(vec![Span::raw(" ".repeat(marker.width()))]);
    rows.lead(marker);
    rows.words(text.words.trim_end(), style);
    finish(rows, theme, width)
}

fn finish(rows: Rows, theme: &Theme, width: u16) -> Vec<Line<'static>> {
    let is_cut = rows.is_full();
    let mut rows = rows.finish();
    if is_cut && let Some(last) = rows.last_mut() {
        *last = clip("  … this line goes on; copy it to read all", theme.warning, width.into()).into();
    }
    rows
}
