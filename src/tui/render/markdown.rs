//! Markdown as rows of the screen, whole or as it streams.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::highlight::{Highlighter, colour_at};
use super::look::Look;
use super::text::{Rows, Whitespace};
use super::theme::Theme;
use crate::repo::Hash;

/// Deeper nesting is drawn at this depth.
const MAX_INDENTS: usize = 8;
/// Of a block that is still arriving, no more than this is laid out again for each frame.
const MAX_OPEN_BYTES: usize = 4_000;

/// A whole text, with syntax colours in its code blocks.
pub fn render(text: &str, width: u16, look: &Look) -> Vec<Line<'static>> {
    Renderer::new(width, look.theme(), Some(look.highlighter())).render(text)
}

/// Without syntax colours, for text that is still growing: each new line would have its whole block parsed again.
fn render_plain(text: &str, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    Renderer::new(width, theme, None).render(text)
}

/// The source of each code block.
pub fn code_blocks(markdown: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut open: Option<String> = None;
    for event in Parser::new(markdown) {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(_)), _) => open = Some(String::new()),
            (Event::Text(text), Some(code)) => code.push_str(&text),
            (Event::End(TagEnd::CodeBlock), _) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

/// A reply that is still arriving. Finished blocks are laid out once, so the cost of a frame does not grow with it.
#[derive(Default)]
pub struct Stream {
    width: u16,
    /// The text up to this offset has its final rows, the first `finished_rows`.
    finished_to: usize,
    finished_rows: usize,
    /// The line that opened the code block which `finished_to` is inside; empty outside one.
    fence: String,
    laid_out_to: usize,
    rows: Vec<Line<'static>>,
}

impl Stream {
    pub fn rows(&self) -> &[Line<'static>] {
        &self.rows
    }

    pub fn update(&mut self, text: &str, width: u16, theme: &Theme) {
        if width != self.width || text.len() < self.laid_out_to || !text.is_char_boundary(self.finished_to) {
            *self = Self { width, ..Self::default() };
        }
        if text.len() == self.laid_out_to {
            return;
        }
        self.rows.truncate(self.finished_rows);
        let open = self.unfinished(text);
        let last_block = start_of_last_block(&open);
        // A long block is cut. That may misplace a row or two, until the whole reply is drawn anew.
        let is_long = open.len() - last_block > MAX_OPEN_BYTES;
        let cut = if is_long { break_near_end(&open) } else { last_block };
        if cut > self.fence.len() {
            self.rows.extend(render_plain(&open[..cut], width, theme));
            self.finished_to += cut - self.fence.len();
            if is_long {
                self.fence = unclosed_fence(&open[..cut]);
            } else {
                self.fence.clear();
                self.rows.push(Line::default());
            }
            self.finished_rows = self.rows.len();
        }
        self.rows.extend(render_plain(&self.unfinished(text), width, theme));
        self.laid_out_to = text.len();
    }

    fn unfinished(&self, text: &str) -> String {
        format!("{}{}", self.fence, &text[self.finished_to..])
    }
}

/// The offset of the last top-level block that is sure to be separate from the one above it.
fn start_of_last_block(text: &str) -> usize {
    let mut depth = 0_usize;
    let mut start = 0;
    for (event, place) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            Event::Start(_) => {
                // Until it has a blank line before it and a whole first line, more text could still join the two.
                if depth == 0 && text[..place.start].ends_with("\n\n") && text[place.start..].contains('\n') {
                    start = place.start;
                }
                depth += 1;
            }
            Event::End(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    start
}

/// The offset after a line break or a space near the end of `text`, or else its end.
fn break_near_end(text: &str) -> usize {
    let after_last = |separator: char| {
        let at = text.trim_end().rfind(separator)? + 1;
        (text.len() - at < MAX_OPEN_BYTES / 2).then_some(at)
    };
    after_last('\n').or_else(|| after_last(' ')).unwrap_or(text.len())
}

/// The line that opens the code block in which `text` ends; empty if it ends in none.
fn unclosed_fence(text: &str) -> String {
    let mut fence = String::new();
    for line in text.lines().map(str::trim_start) {
        if line.starts_with("```") || line.starts_with("~~~") {
            fence = if fence.is_empty() { format!("{line:.40}\n") } else { String::new() };
        }
    }
    fence
}

struct Renderer<'a> {
    theme: &'a Theme,
    highlighter: Option<&'a Highlighter>,
    width: u16,
    rows: Rows,
    styles: Vec<Style>,
    indents: Vec<Span<'static>>,
    /// For each open list, its next number; `None` for bullets.
    numbers: Vec<Option<u64>>,
    /// The next block needs a blank row before it.
    gap: bool,
    /// A list item's marker has just been drawn, so its first block starts on the same row.
    after_marker: bool,
    /// The language and text of the open code block.
    code: Option<(String, String)>,
    table: Option<Vec<Vec<String>>>,
    /// The address to draw after the open link; `None` if the link's text is the address.
    link: Option<String>,
}

impl<'a> Renderer<'a> {
    fn new(width: u16, theme: &'a Theme, highlighter: Option<&'a Highlighter>) -> Self {
        Self {
            theme,
            highlighter,
            width,
            rows: Rows::new(width, usize::MAX, theme.invisible),
            styles: Vec::new(),
            indents: Vec::new(),
            numbers: Vec::new(),
            gap: false,
            after_marker: false,
            code: None,
            table: None,
            link: None,
        }
    }

    fn render(mut self, text: &str) -> Vec<Line<'static>> {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        for event in Parser::new_ext(text, options) {
            self.add(event);
        }
        self.rows.finish()
    }

    fn add(&mut self, event: Event<'_>) {
        let theme = self.theme;
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.text(&text, Style::new()),
            Event::Code(text) => self.text(&text, theme.code),
            // Models break lines where they mean a new one.
            Event::SoftBreak | Event::HardBreak => self.rows.new_row(),
            Event::TaskListMarker(done) => self.text(if done { "[x] " } else { "[ ] " }, theme.faint),
            Event::Rule => {
                self.begin_block();
                self.rows
                    .plain(&"─".repeat(usize::from(self.width).saturating_sub(self.rows.indent_width())), theme.border);
                self.gap = true;
            }
        }
    }

    fn text(&mut self, text: &str, style: Style) {
        self.link = self.link.take().filter(|address| address != text);
        self.after_marker = false;
        if let Some((_, code)) = &mut self.code {
            code.push_str(text);
        } else if let Some(cell) = self.table.as_mut().and_then(|table| table.last_mut()?.last_mut()) {
            cell.push_str(text);
        } else {
            self.rows.words(text, self.styles.last().copied().unwrap_or_default().patch(style));
        }
    }

    fn begin_block(&mut self) {
        if !std::mem::take(&mut self.after_marker) {
            if !self.rows.is_at_row_start() {
                self.rows.new_row();
            }
            if std::mem::take(&mut self.gap) {
                self.rows.new_row();
            }
        }
    }

    fn indent(&mut self, by: Span<'static>) {
        self.indents.push(by);
        self.rows.set_indent(self.indents.iter().take(MAX_INDENTS).cloned().collect());
    }

    fn outdent(&mut self) {
        self.indents.pop();
        self.rows.set_indent(self.indents.iter().take(MAX_INDENTS).cloned().collect());
    }

    fn next_list_marker(&mut self) -> String {
        let Some(Some(number)) = self.numbers.last_mut() else { return "• ".to_owned() };
        let marker = format!("{number}. ");
        *number = number.saturating_add(1);
        marker
    }

    fn open(&mut self, tag: Tag<'_>) {
        let theme = self.theme;
        let mut style = self.styles.last().copied().unwrap_or_default();
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.begin_block(),
            Tag::Heading { .. } => {
                self.begin_block();
                style = style.patch(theme.heading);
            }
            Tag::BlockQuote(_) => self.indent(Span::styled("│ ", theme.faint)),
            Tag::CodeBlock(kind) => {
                let language =
                    if let CodeBlockKind::Fenced(info) = &kind { info.split([' ', ',']).next() } else { None };
                self.code = Some((language.unwrap_or_default().to_owned(), String::new()));
            }
            Tag::List(first) => self.numbers.push(first),
            Tag::Item => {
                self.begin_block();
                let marker = self.next_list_marker();
                self.rows.plain(&marker, theme.faint);
                self.indent(Span::raw(" ".repeat(marker.chars().count())));
                self.after_marker = true;
            }
            Tag::Table(_) => self.table = Some(Vec::new()),
            Tag::TableHead | Tag::TableRow => {
                if let Some(table) = &mut self.table {
                    table.push(Vec::new());
                }
            }
            Tag::TableCell => {
                if let Some(row) = self.table.as_mut().and_then(|table| table.last_mut()) {
                    row.push(String::new());
                }
            }
            Tag::Emphasis => style = style.italic(),
            Tag::Strong => style = style.bold(),
            Tag::Strikethrough => style = style.crossed_out(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.link = Some(dest_url.into_string());
                style = style.patch(theme.link);
            }
            _ => {}
        }
        self.styles.push(style);
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.gap = true,
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.after_marker = false;
                self.outdent();
            }
            TagEnd::List(_) => {
                self.numbers.pop();
                self.gap |= self.numbers.is_empty();
            }
            TagEnd::CodeBlock => self.draw_code(),
            TagEnd::Table => self.draw_table(),
            TagEnd::Link | TagEnd::Image => {
                if let Some(address) = self.link.take() {
                    self.text(&format!(" ({address})"), self.theme.faint);
                }
            }
            _ => {}
        }
    }

    fn draw_code(&mut self) {
        let Some((language, code)) = self.code.take() else { return };
        self.begin_block();
        let bar = Span::styled("▏", self.theme.border);
        self.indent(bar);
        let lines: Vec<&str> = code.split_inclusive('\n').collect();
        let line_at = |index: usize| lines.get(index).map_or(&[][..], |line| line.as_bytes());
        let highlighter = self.highlighter.filter(|_| !language.is_empty());
        let highlighting = highlighter.map(|highlighter| (highlighter, Hash::of_parts([&language, &code])));
        for (index, line) in lines.iter().enumerate() {
            let colours = match highlighting {
                Some((highlighter, hash)) => highlighter.colours(hash, &language, index, line_at),
                None => Vec::new(),
            };
            // An empty line needs a character, or the bar would not be drawn.
            let text = if line.trim_end().is_empty() { " " } else { line.trim_end() };
            self.rows.bytes(text.as_bytes(), |at| {
                (Style { fg: colour_at(&colours, at), ..Style::new() }, Whitespace::Blank)
            });
            self.rows.new_row();
        }
        self.outdent();
        self.gap = true;
    }

    /// In columns if they fit; otherwise each row is a line of prose.
    fn draw_table(&mut self) {
        let table = self.table.take().unwrap_or_default();
        let theme = self.theme;
        let width_in = |column: usize| {
            table.iter().filter_map(|row| row.get(column)).map(|cell| Span::raw(cell).width()).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..table.first().map_or(0, Vec::len)).map(width_in).collect();
        let fits = widths.iter().map(|width| width + 3).sum::<usize>() + self.rows.indent_width()
            <= usize::from(self.width) + 3;
        for (index, row) in table.iter().enumerate() {
            self.begin_block();
            for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
                if column > 0 {
                    self.rows.words(" │ ", theme.border);
                }
                let padding = if fits && column + 1 < widths.len() { width - Span::raw(cell).width() } else { 0 };
                self.rows.words(
                    &format!("{cell}{}", " ".repeat(padding)),
                    if index == 0 { theme.title } else { Style::new() },
                );
            }
        }
        self.gap = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_block_streams_as_it_ends_up_and_is_not_laid_out_again() {
        let look = Look::standard(std::sync::Arc::new(|| {})).unwrap();
        let code: String = (0..600).map(|line| format!("# *line* {line}\n")).collect();
        let text = format!("Here:\n\n```py\n{code}```\n\nThat is **all**.\n");
        let mut stream = Stream::default();
        for end in (0..text.len()).step_by(97).chain([text.len()]) {
            stream.update(&text[..end], 60, look.theme());
            assert!(end - stream.finished_to <= MAX_OPEN_BYTES + 97);
        }
        assert_eq!(stream.rows, render_plain(&text, 60, look.theme()));
    }
}
