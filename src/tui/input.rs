//! A box to type in, with the terminal's own cursor at the caret.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::text::{Rows, harmless};
use super::theme::Theme;

/// A paste longer than either is folded.
const UNFOLDED_LINES: usize = 10;
const UNFOLDED_BYTES: usize = 2_000;

/// The text as it is shown, and each folded paste with the label that stands for it there.
pub struct Input(TextArea<'static>, Vec<(String, String)>);

impl Input {
    pub fn with(text: &str) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(Style::new());
        area.set_cursor_style(Style::new());
        let mut input = Self(area, Vec::new());
        input.paste(text);
        input
    }

    pub fn hidden() -> Self {
        let mut input = Self::with("");
        input.0.set_mask_char('•');
        input
    }

    pub fn text(&self) -> String {
        self.1.iter().rev().fold(self.0.lines().join("\n"), |text, (label, pasted)| text.replacen(label, pasted, 1))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first line, if it is the only one.
    pub fn single_line(&self) -> Option<&str> {
        if let [line] = self.0.lines() { Some(line) } else { None }
    }

    /// What is typed of the word that ends at the caret.
    pub fn word_at_caret(&self) -> Option<String> {
        self.before_caret().rsplit(char::is_whitespace).next().map(str::to_owned)
    }

    fn before_caret(&self) -> &str {
        let DataCursor(row, column) = self.0.cursor();
        let line = self.0.lines().get(row).map_or("", String::as_str);
        &line[..line.char_indices().nth(column).map_or(line.len(), |(at, _)| at)]
    }

    pub fn replace_before_caret(&mut self, typed: &str, text: &str) {
        typed.chars().for_each(|_| _ = self.0.delete_char());
        self.paste(text);
    }

    /// Terminals send the line breaks of a paste as CR.
    pub fn paste(&mut self, text: &str) {
        self.0.insert_str(harmless(&text.replace("\r\n", "\n").replace('\r', "\n")));
    }

    /// A long paste shows as a label, so that what is typed around it stays in sight.
    pub fn paste_folded(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().count();
        if lines <= UNFOLDED_LINES && text.len() <= UNFOLDED_BYTES {
            return self.paste(&text);
        }
        let label = format!("[paste {}: {}]", self.1.len() + 1, crate::text::count(lines, "line", "lines"));
        self.paste(&label);
        self.1.push((label, text));
    }

    pub fn key(&mut self, key: KeyEvent) {
        let label = self.1.iter().map(|(label, _)| label.clone()).find(|label| self.before_caret().ends_with(label));
        // The widget moves by characters, of which one symbol may have several.
        let before = self.before_caret();
        let DataCursor(row, _) = self.0.cursor();
        let passed = match key.code {
            _ if !key.modifiers.is_empty() => None,
            KeyCode::Backspace | KeyCode::Left => label.as_deref().or(before.graphemes(true).next_back()),
            KeyCode::Delete | KeyCode::Right => {
                self.0.lines().get(row).and_then(|line| line[before.len()..].graphemes(true).next())
            }
            _ => None,
        };
        let before = self.0.lines().concat();
        (0..passed.map_or(1, |passed| passed.chars().count())).for_each(|_| _ = self.0.input(key));
        // Part of a label would stand for nothing, so the edit is taken back. Backspace deletes one whole.
        let after = self.0.lines().join("\n");
        let is_damaged = |(label, _): &(String, String)| {
            let (start, end) = label.split_at(label.find(':').unwrap_or_default());
            before.contains(label)
                && !after.contains(label)
                && (after.contains(start)
                    || before.len() < after.len() + label.len()
                    || after.matches(end).count() == before.matches(end).count())
        };
        if self.1.iter().any(is_damaged) {
            self.0.undo();
        }
    }

    /// The widget adds up the widths of characters, but the terminal draws whole symbols.
    fn caret_column(&self) -> usize {
        let before = self.before_caret();
        let mut left = self.0.screen_cursor().col;
        let is_on_the_row = |(_, letter): &(usize, char)| {
            left.checked_sub(letter.width().unwrap_or(0)).map(|rest| left = rest).is_some()
        };
        let row =
            &before[before.char_indices().rev().take_while(is_on_the_row).last().map_or(before.len(), |(at, _)| at)..];
        if row.is_ascii() || row.contains('\t') { self.0.screen_cursor().col } else { row.width() }
    }

    /// Moves the caret a row up or down. Says whether there was one.
    pub fn step(&mut self, up: bool) -> bool {
        let row = self.0.screen_cursor().row;
        self.0.move_cursor(if up { CursorMove::Up } else { CursorMove::Down });
        self.0.screen_cursor().row != row
    }

    /// The rows that it needs, up to `most`.
    pub fn height(&self, width: u16, most: u16) -> u16 {
        let mut rows = Rows::new(width.saturating_sub(3), most.into(), Style::new());
        for line in self.0.lines().iter().take(most.into()) {
            rows.words(line, Style::new());
            rows.new_row();
        }
        rows.finish().len() as u16
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, theme: &Theme, placeholder: &str, focused: bool) {
        if area.width < 5 || area.height == 0 {
            return;
        }
        frame.render_widget(
            Span::styled("› ", if focused { theme.focus } else { theme.faint }),
            Rect { height: 1, ..area },
        );
        // The last column is left for the caret at the end of a full row.
        let area = Rect { x: area.x + 2, width: area.width - 3, ..area };
        frame.render_widget(&self.0, area);
        if self.is_empty() {
            frame.render_widget(Span::styled(placeholder, theme.faint), area);
        }
        if focused {
            let caret = self.0.screen_cursor();
            let (top, _) = self.0.scroll_offset();
            let row = caret.row.saturating_sub(top.into()).min(usize::from(area.height) - 1);
            frame
                .set_cursor_position((area.x + self.caret_column().min(area.width.into()) as u16, area.y + row as u16));
        }
    }
}
