//! Markdown as rows of the screen, whole or as it streams.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Look;
use super::highlight::colour_at;
use super::text::{Rows, width_of};
use crate::repo::Hash;

/// Deeper nesting is drawn at this depth.
const MAX_INDENTS: usize = 8;
/// Of a block that is still arriving, no more than this is laid out again for each frame.
const MAX_OPEN_BYTES: usize = 4_000;

/// Code is only `coloured` in text that has stopped growing, or each new line would be parsed again.
pub fn render(text: &str, width: u16, look: &Look, coloured: bool) -> Vec<Line<'static>> {
    let rows = Rows::new(width, usize::MAX, look.theme.invisible);
    let mut page = Page {
        look,
        width,
        coloured,
        rows,
        styles: Vec::new(),
        indents: Vec::new(),
        numbers: Vec::new(),
        gap: false,
        after_marker: false,
        code: None,
        table: None,
        link: None,
    };
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
        .for_each(|event| page.take(event));
    page.rows.finish()
}

/// A reply that is still arriving. Finished blocks are laid out once, so the cost of a frame does not grow with it.
#[derive(Default)]
pub struct Stream {
    width: u16,
    settled_to: usize,
    settled_rows: usize,
    /// The line that opened the code block which `settled_to` is inside.
    fence: String,
    laid_out_to: usize,
    pub rows: Vec<Line<'static>>,
}

impl Stream {
    pub fn update(&mut self, text: &str, width: u16, look: &Look) {
        if width != self.width || text.len() < self.laid_out_to || !text.is_char_boundary(self.settled_to) {
            *self = Self { width, ..Self::default() };
        }
        if text.len() == self.laid_out_to {
            return;
        }
        self.rows.truncate(self.settled_rows);
        let open = &format!("{}{}", self.fence, &text[self.settled_to..]);
        let mut depth = 0usize;
        let mut last_block = 0;
        for (event, place) in Parser::new_ext(open, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(_) => {
                    // Only a blank line before it rules out that a block still joins the one above.
                    if depth == 0 && open[..place.start].ends_with("\n\n") && open[place.start..].contains('\n') {
                        last_block = place.start;
                    }
                    depth += 1;
                }
                Event::End(_) => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        // A long block is cut. That may misplace a row or two, until the whole reply is drawn anew.
        let is_long = open.len() - last_block > MAX_OPEN_BYTES;
        let near_end =
            |mark: char| open.trim_end().rfind(mark).map(|at| at + 1).filter(|at| open.len() - at < MAX_OPEN_BYTES / 2);
        let cut = if is_long { near_end('\n').or_else(|| near_end(' ')).unwrap_or(open.len()) } else { last_block };
        if cut > self.fence.len() {
            self.rows.extend(render(&open[..cut], width, look, false));
            self.rows.extend((!is_long).then(Line::default));
            self.settled_to = self.settled_to + cut - self.fence.len();
            self.settled_rows = self.rows.len();
            let fences = open[..cut]
                .lines()
                .filter(|line| ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence)));
            let unclosed = fences.fold(None, |unclosed, line| unclosed.xor(Some(line))).filter(|_| is_long);
            self.fence = unclosed.map(|line| format!("{:.40}\n", line.trim_start())).unwrap_or_default();
        }
        self.rows.extend(render(&format!("{}{}", self.fence, &text[self.settled_to..]), width, look, false));
        self.laid_out_to = text.len();
    }
}

struct Page<'a> {
    look: &'a Look,
    width: u16,
    coloured: bool,
    rows: Rows,
    styles: Vec<Style>,
    indents: Vec<Span<'static>>,
    /// For each open list, its next number.
    numbers: Vec<Option<u64>>,
    /// A blank row is owed before the next block.
    gap: bool,
    after_marker: bool,
    /// The language and text of the open code block.
    code: Option<(String, String)>,
    table: Option<Vec<Vec<String>>>,
    /// The open link's address, until its text turns out to be that already.
    link: Option<String>,
}

impl Page<'_> {
    fn take(&mut self, event: Event<'_>) {
        let theme = &self.look.theme;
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
                self.rows.plain(
                    &"─".repeat(usize::from(self.width).saturating_sub(width_of(&self.rows.indent))),
                    theme.border,
                );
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

    fn set_indent(&mut self, change: impl FnOnce(&mut Vec<Span<'static>>)) {
        change(&mut self.indents);
        self.rows.indent = self.indents.iter().take(MAX_INDENTS).cloned().collect();
    }

    fn open(&mut self, tag: Tag<'_>) {
        let theme = &self.look.theme;
        let mut style = self.styles.last().copied().unwrap_or_default();
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.begin_block(),
            Tag::Heading { .. } => {
                self.begin_block();
                style = style.patch(theme.heading);
            }
            Tag::BlockQuote(_) => self.set_indent(|indents| indents.push(Span::styled("│ ", theme.faint))),
            Tag::CodeBlock(kind) => {
                let language =
                    if let CodeBlockKind::Fenced(info) = &kind { info.split([' ', ',']).next() } else { None };
                self.code = Some((language.unwrap_or_default().to_owned(), String::new()));
            }
            Tag::List(first) => self.numbers.push(first),
            Tag::Item => {
                self.begin_block();
                let number = self.numbers.last_mut().and_then(|next| next.replace((*next)?.saturating_add(1)));
                let marker = number.map_or("• ".to_owned(), |number| format!("{number}. "));
                self.rows.plain(&marker, theme.faint);
                self.set_indent(|indents| indents.push(Span::raw(" ".repeat(marker.chars().count()))));
                self.after_marker = true;
            }
            Tag::Table(_) => self.table = Some(Vec::new()),
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(|table| table.push(Vec::new())),
            Tag::TableCell => {
                self.table.iter_mut().filter_map(|table| table.last_mut()).for_each(|row| row.push(String::new()))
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
                self.set_indent(|indents| drop(indents.pop()));
            }
            TagEnd::List(_) => {
                self.numbers.pop();
                self.gap |= self.numbers.is_empty();
            }
            TagEnd::CodeBlock => self.draw_code(),
            TagEnd::Table => self.draw_table(),
            TagEnd::Link | TagEnd::Image => self
                .link
                .take()
                .into_iter()
                .for_each(|address| self.text(&format!(" ({address})"), self.look.theme.faint)),
            _ => {}
        }
    }

    fn draw_code(&mut self) {
        let Some((language, code)) = self.code.take() else { return };
        self.begin_block();
        let bar = Span::styled("▏", self.look.theme.border);
        self.set_indent(|indents| indents.push(bar));
        let lines: Vec<&str> = code.split_inclusive('\n').collect();
        let hash = (self.coloured && !language.is_empty()).then(|| Hash::of_parts([&language, &code]));
        for (index, line) in lines.iter().enumerate() {
            let line_at = |index: usize| lines.get(index).map_or(&[][..], |line| line.as_bytes());
            let colours =
                hash.map(|hash| self.look.highlighter.colours(hash, &language, index, line_at)).unwrap_or_default();
            let text = Some(line.trim_end()).filter(|text| !text.is_empty()).unwrap_or(" ");
            self.rows.bytes(text.as_bytes(), |at| (Style { fg: colour_at(&colours, at), ..Style::new() }, false));
            self.rows.new_row();
        }
        self.set_indent(|indents| drop(indents.pop()));
        self.gap = true;
    }

    /// In columns if they fit; otherwise each row is a line of prose.
    fn draw_table(&mut self) {
        let table = self.table.take().unwrap_or_default();
        let theme = &self.look.theme;
        let width_in = |column: usize| {
            table.iter().filter_map(|row| row.get(column)).map(|cell| Span::raw(cell).width()).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..table.first().map_or(0, Vec::len)).map(width_in).collect();
        let fits = widths.iter().map(|width| width + 3).sum::<usize>() + width_of(&self.rows.indent)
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
            stream.update(&text[..end], 60, &look);
            assert!(end - stream.settled_to <= MAX_OPEN_BYTES + 97);
        }
        assert_eq!(stream.rows, render(&text, 60, &look, false));
    }
}
