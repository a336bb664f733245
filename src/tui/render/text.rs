//! Turns untrusted text into rows of the screen. No character can control the terminal, or go unseen.

use std::borrow::Cow;

use bstr::ByteSlice;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

const TAB_WIDTH: usize = 4;

/// Controls, and characters that take no room or change the direction of what follows.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e01ef}')
}

/// A C0 control's picture, such as ␛, or else the code point.
fn symbol(c: char) -> String {
    match char::from_u32(0x2400 + u32::from(c)).filter(|_| c < ' ') {
        Some(picture) => picture.to_string(),
        None => format!("‹U+{:04X}›", u32::from(c)),
    }
}

fn with_symbols(text: &str, is_replaced: impl Fn(char) -> bool) -> String {
    text.chars().map(|c| if is_replaced(c) { symbol(c) } else { c.to_string() }).collect()
}

/// Text that is safe to print. Line breaks and tabs stay, and so do the joiners that emoji and some scripts need.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| is_invisible(c) && !matches!(c, '\n' | '\t' | '\u{200c}' | '\u{200d}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    with_symbols(&text.replace("\r\n", "\n"), is_unsafe).into()
}

/// What to draw in place of a grapheme that is invisible, or whose `raw` bytes are not UTF-8.
fn replacement(grapheme: &str, raw: &[u8]) -> Option<String> {
    if grapheme.as_bytes() != raw {
        return Some(raw.iter().map(|byte| format!("‹{byte:02X}›")).collect());
    }
    let joins_non_ascii = |c: char| {
        matches!(c, '\u{200c}' | '\u{200d}') && grapheme.starts_with(|first: char| !first.is_ascii() && first != c)
    };
    let hides = |c: char| is_invisible(c) && !joins_non_ascii(c);
    if grapheme.width() == 0 {
        Some(with_symbols(grapheme, |_| true))
    } else if grapheme.contains(hides) {
        Some(with_symbols(grapheme, hides))
    } else {
        None
    }
}

/// The grapheme that `bytes` start with, and its length in them.
fn first_grapheme(bytes: &[u8]) -> Option<(&str, usize)> {
    // Finding a grapheme's end is slow, and plain ASCII has no need of it.
    if bytes.first()?.is_ascii() && bytes.get(1).is_none_or(u8::is_ascii) {
        return Some((str::from_utf8(&bytes[..1]).ok()?, 1));
    }
    let (_, end, grapheme) = bytes[..bytes.len().min(64)].grapheme_indices().next()?;
    Some((grapheme, end))
}

/// Whether spaces and tabs are drawn as blanks, or as visible marks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whitespace {
    Blank,
    Marked,
}

/// Fills rows of a given width, and stops working once it has as many as were asked for.
pub struct Rows {
    width: usize,
    limit: usize,
    invisible: Style,
    done: Vec<Line<'static>>,
    row: Vec<Span<'static>>,
    column: usize,
    /// What each further row starts with.
    indent: Vec<Span<'static>>,
    keeps_words: bool,
}

impl Rows {
    pub fn new(width: u16, limit: usize, invisible: Style) -> Self {
        Self {
            width: usize::from(width).max(1),
            limit,
            invisible,
            done: Vec::new(),
            row: Vec::new(),
            column: 0,
            indent: Vec::new(),
            keeps_words: false,
        }
    }

    /// Makes `bytes` and `plain`, too, move a word that does not fit to the next row.
    pub fn keeping_words(self) -> Self {
        Self { keeps_words: true, ..self }
    }

    pub fn set_indent(&mut self, indent: Vec<Span<'static>>) {
        self.indent = indent;
    }

    pub fn is_full(&self) -> bool {
        self.done.len() >= self.limit
    }

    pub fn is_at_row_start(&self) -> bool {
        self.column == 0
    }

    pub fn new_row(&mut self) {
        self.done.push(Line::from(std::mem::take(&mut self.row)));
        self.column = 0;
    }

    /// Adds something known to be printable, such as a marker, with no indent before it.
    pub fn lead(&mut self, span: Span<'static>) {
        self.column += span.width();
        self.row.push(span);
    }

    /// Adds prose, breaking between words.
    pub fn words(&mut self, text: &str, style: Style) {
        for piece in text.split_inclusive([' ', '\n']) {
            if self.is_full() {
                return;
            }
            let word = piece.trim_end_matches([' ', '\n', '\r']);
            let needed = word[..word.floor_char_boundary(4 * self.width)].width();
            let indent = self.indent_width();
            if self.column > indent && self.column + needed > self.width && indent + needed <= self.width {
                self.new_row();
            }
            self.plain(word, style);
            match piece.chars().next_back() {
                Some('\n') => self.new_row(),
                Some(' ') if self.column < self.width => self.put(" ", style),
                _ => {}
            }
        }
    }

    /// Adds exact bytes. `style_at` says how to draw the grapheme at an offset.
    pub fn bytes(&mut self, bytes: &[u8], mut style_at: impl FnMut(usize) -> (Style, Whitespace)) {
        let mut at = 0;
        while !self.is_full()
            && let Some((grapheme, length)) = first_grapheme(&bytes[at..])
        {
            if self.keeps_words {
                self.make_room_for_word(bytes, at);
            }
            let (style, whitespace) = style_at(at);
            let is_marked = whitespace == Whitespace::Marked;
            match grapheme {
                "\t" => {
                    self.put(if is_marked { "→" } else { " " }, style);
                    for _ in 1..TAB_WIDTH {
                        self.put(" ", style);
                    }
                }
                " " if is_marked => self.put("·", style),
                "\u{a0}" if is_marked => self.put("⍽", style.patch(self.invisible)),
                _ => match replacement(grapheme, &bytes[at..at + length]) {
                    Some(symbols) => {
                        for symbol in symbols.chars() {
                            self.put(symbol.encode_utf8(&mut [0; 4]), style.patch(self.invisible));
                        }
                    }
                    None => self.put(grapheme, style),
                },
            }
            at += length;
        }
    }

    pub fn plain(&mut self, text: &str, style: Style) {
        self.bytes(text.as_bytes(), |_| (style, Whitespace::Blank));
    }

    pub fn finish(mut self) -> Vec<Line<'static>> {
        if self.column > 0 || self.done.is_empty() {
            self.new_row();
        }
        self.done.truncate(self.limit);
        self.done
    }

    /// A word longer than half a row is broken all the same, since moving it would leave more gap than text.
    fn make_room_for_word(&mut self, bytes: &[u8], at: usize) {
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        if bytes[..at].last().filter(in_word).is_none() {
            let length = bytes[at..].iter().take(self.width).take_while(in_word).count();
            if self.column + length > self.width && 2 * length <= self.width - self.indent_width().min(self.width) {
                self.new_row();
            }
        }
    }

    pub fn indent_width(&self) -> usize {
        self.indent.iter().map(Span::width).sum()
    }

    fn put(&mut self, grapheme: &str, style: Style) {
        let width = if grapheme.len() == 1 { 1 } else { grapheme.width() };
        if self.column + width > self.width && self.column > 0 {
            self.new_row();
        }
        // An indent that leaves no room would wrap for ever.
        if self.column == 0 && self.indent_width() + 2 < self.width {
            for span in self.indent.clone() {
                self.lead(span);
            }
        }
        match self.row.last_mut() {
            Some(span) if span.style == style => span.content.to_mut().push_str(grapheme),
            _ => self.row.push(Span::styled(grapheme.to_owned(), style)),
        }
        self.column += width;
    }
}

/// Prose after a marker, with its further rows lined up under its first word.
pub fn paragraph(marker: Span<'static>, text: &str, style: Style, width: u16, invisible: Style) -> Vec<Line<'static>> {
    let mut rows = Rows::new(width, usize::MAX, invisible);
    rows.indent = vec![Span::raw(" ".repeat(marker.width()))];
    rows.lead(marker);
    rows.words(text.trim_end(), style);
    rows.finish()
}

/// One row of at most `width`, with an ellipsis where more was left out.
pub fn clip(text: &str, style: Style, width: usize) -> Vec<Span<'static>> {
    let fill = |width: usize| {
        let mut rows = Rows::new(width.min(u16::MAX.into()) as u16, 2, Style::new());
        rows.plain(text.trim_end().lines().next().unwrap_or_default(), style);
        rows.finish()
    };
    if width == 0 {
        return Vec::new();
    }
    let mut rows = fill(width);
    if rows.len() == 1 && !text.trim_end().contains('\n') {
        return rows.swap_remove(0).spans;
    }
    let start = if width > 1 { fill(width - 1).swap_remove(0).spans } else { Vec::new() };
    start.into_iter().chain([Span::styled("…", style)]).collect()
}

/// A path, losing its start rather than its name if it is too long.
pub fn clip_path(path: &str, style: Style, width: usize) -> Vec<Span<'static>> {
    let excess = path.chars().count().saturating_sub(width);
    if excess == 0 {
        clip(path, style, width)
    } else {
        clip(&format!("…{}", path.chars().skip(excess + 1).collect::<String>()), style, width)
    }
}

/// `left` and `right` at the two ends of a row.
pub fn spread(mut left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: usize) -> Line<'static> {
    left.push(Span::raw(" ".repeat(width.saturating_sub(width_of(&left) + width_of(&right)))));
    left.extend(right);
    left.into()
}

pub fn width_of(spans: &[Span<'_>]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// Adds spaces until `spans` are `width` wide.
pub fn pad_to(spans: &mut Vec<Span<'static>>, width: usize) {
    spans.push(" ".repeat(width.saturating_sub(width_of(spans))).into());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(bytes: &[u8], width: u16) -> Vec<String> {
        let mut rows = Rows::new(width, 9, Style::new());
        rows.bytes(bytes, |_| (Style::new(), Whitespace::Blank));
        rows.finish().iter().map(Line::to_string).collect()
    }

    #[test]
    fn escapes_bad_bytes_and_invisible_characters_are_drawn_as_symbols() {
        assert_eq!(drawn(b"\x1b]0;x\x07\xff\r", 40), ["␛]0;x␇‹FF›␍"]);
        assert_eq!(drawn("a\u{202e}b\u{200d}c\u{9b}".as_bytes(), 40), ["a‹U+202E›b‹U+200D›c‹U+009B›"]);
        assert_eq!(harmless("\x1b[2Jé\r\n\tx\r"), "␛[2Jé\n\tx␍");
    }

    #[test]
    fn rows_break_by_width_on_the_screen() {
        assert_eq!(drawn("日本語e\u{301}👩‍💻".as_bytes(), 5), ["日本", "語e\u{301}👩‍💻"]);
        let mut code = Rows::new(12, 9, Style::new()).keeping_words();
        code.plain("let total=price+a_very_long_name", Style::new());
        let code: Vec<String> = code.finish().iter().map(Line::to_string).collect();
        assert_eq!(code, ["let total=", "price+a_very", "_long_name"]);
        let prose = paragraph("› ".into(), "one two three\n\nabcdefghijkl", Style::new(), 10, Style::new());
        assert_eq!(
            prose.iter().map(|row| row.to_string().trim_end().to_owned()).collect::<Vec<_>>(),
            ["› one two", "  three", "", "  abcdefgh", "  ijkl"]
        );
    }
}
