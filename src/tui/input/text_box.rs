//! A box to type in, with the terminal's own cursor at the caret.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::action::Direction;
use crate::text::count;
use crate::tui::render::text::{Rows, harmless};
use crate::tui::render::theme::Theme;

/// A paste longer than either is folded.
const UNFOLDED_LINES: usize = 10;
const UNFOLDED_BYTES: usize = 2_000;

#[derive(Clone)]
pub struct TextBox {
    /// The text as it is shown, with a label in place of each folded paste.
    area: TextArea<'static>,
    folded: Vec<FoldedPaste>,
}

#[derive(Clone)]
struct FoldedPaste {
    label: String,
    text: String,
}

impl FoldedPaste {
    /// Whether an edit from `before` to `after` changed the label without deleting all of it.
    fn is_broken_by(&self, before: &str, after: &str) -> bool {
        if !before.contains(&self.label) || after.contains(&self.label) {
            return false;
        }
        let (start, end) = self.label.split_at(self.label.find(':').unwrap_or_default());
        let removed_too_little = before.len() < after.len() + self.label.len();
        removed_too_little || after.contains(start) || after.matches(end).count() == before.matches(end).count()
    }
}

/// Terminals send the line breaks of a paste as CR.
fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

impl TextBox {
    pub fn with(text: &str) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(Style::new());
        area.set_cursor_style(Style::new());
        let mut text_box = Self { area, folded: Vec::new() };
        text_box.insert(text);
        text_box
    }

    /// Shows a dot for each character.
    pub fn masked() -> Self {
        let mut text_box = Self::with("");
        text_box.area.set_mask_char('•');
        text_box
    }

    /// With each folded paste in full.
    pub fn text(&self) -> String {
        let mut text = self.area.lines().join("\n");
        for paste in self.folded.iter().rev() {
            text = text.replacen(&paste.label, &paste.text, 1);
        }
        text
    }

    /// Replaces all of the text. A masked box stays masked.
    pub fn set_text(&mut self, text: &str) {
        let mut replacement = if self.area.mask_char().is_some() { Self::masked() } else { Self::with("") };
        replacement.insert(text);
        *self = replacement;
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// The first line, if it is the only one.
    pub fn single_line(&self) -> Option<&str> {
        if let [line] = self.area.lines() { Some(line) } else { None }
    }

    /// What is typed of the word that ends at the caret.
    pub fn word_at_caret(&self) -> &str {
        self.around_caret().0.rsplit(char::is_whitespace).next().unwrap_or_default()
    }

    /// The caret's line, before and after the caret.
    fn around_caret(&self) -> (&str, &str) {
        let DataCursor(row, column) = self.area.cursor();
        let line = self.area.lines().get(row).map_or("", String::as_str);
        line.split_at(line.char_indices().nth(column).map_or(line.len(), |(at, _)| at))
    }

    pub fn replace_word_at_caret(&mut self, text: &str) {
        for _ in 0..self.word_at_caret().chars().count() {
            self.area.delete_char();
        }
        self.insert(text);
    }

    pub fn insert(&mut self, text: &str) {
        self.area.insert_str(harmless(&with_line_feeds(text)));
    }

    /// A long paste shows as a label, so that what is typed around it stays in sight.
    pub fn insert_folded(&mut self, text: &str) {
        let text = with_line_feeds(text);
        let lines = text.lines().count();
        if lines <= UNFOLDED_LINES && text.len() <= UNFOLDED_BYTES {
            return self.insert(&text);
        }
        let label = format!("[paste {}: {}]", self.folded.len() + 1, count(lines, "line", "lines"));
        self.insert(&label);
        self.folded.push(FoldedPaste { label, text });
    }

    pub fn key(&mut self, key: KeyEvent) {
        let before = self.area.lines().join("\n");
        for _ in 0..self.characters_passed_by(key) {
            self.area.input(key);
        }
        // Part of a label would stand for nothing, so such an edit is undone.
        let after = self.area.lines().join("\n");
        if self.folded.iter().any(|paste| paste.is_broken_by(&before, &after)) {
            self.area.undo();
        }
    }

    /// The widget moves and deletes one character at a time, but a grapheme or a label must be passed whole.
    fn characters_passed_by(&self, key: KeyEvent) -> usize {
        let (before, after) = self.around_caret();
        let passed = match key.code {
            _ if !key.modifiers.is_empty() => None,
            KeyCode::Backspace | KeyCode::Left => {
                let label = self.folded.iter().map(|paste| paste.label.as_str()).find(|label| before.ends_with(label));
                label.or_else(|| before.graphemes(true).next_back())
            }
            KeyCode::Delete | KeyCode::Right => after.graphemes(true).next(),
            _ => None,
        };
        passed.map_or(1, |passed| passed.chars().count())
    }

    /// The widget adds up the widths of characters, but the terminal draws whole graphemes, which may be narrower.
    fn caret_column(&self) -> usize {
        let widgets_column = self.area.screen_cursor().col;
        let (before, _) = self.around_caret();
        let mut row_start = before.len();
        let mut width = 0;
        for (at, letter) in before.char_indices().rev() {
            width += letter.width().unwrap_or(0);
            if width > widgets_column {
                break;
            }
            row_start = at;
        }
        let row = &before[row_start..];
        if row.is_ascii() || row.contains('\t') { widgets_column } else { row.width() }
    }

    /// Moves the caret a row up or down. Returns whether there was such a row.
    pub fn move_caret(&mut self, direction: Direction) -> bool {
        let row = self.area.screen_cursor().row;
        self.area.move_cursor(match direction {
            Direction::Backward => CursorMove::Up,
            Direction::Forward => CursorMove::Down,
        });
        self.area.screen_cursor().row != row
    }

    pub fn move_to_end_of_first_line(&mut self) {
        self.area.move_cursor(CursorMove::Jump(0, u16::MAX));
    }

    /// The rows that the text needs, up to `most`.
    pub fn height(&self, width: u16, most: u16) -> u16 {
        let mut rows = Rows::new(width.saturating_sub(3), most.into(), Style::new());
        for line in self.area.lines().iter().take(most.into()) {
            rows.words(line, Style::new());
            rows.new_row();
        }
        rows.finish().len() as u16
    }

    pub fn draw(&self, frame: &mut Frame<'_>, area: Rect, theme: &Theme, placeholder: &str, has_keyboard: bool) {
        if area.width < 5 || area.height == 0 {
            return;
        }
        let marker = Span::styled("› ", if has_keyboard { theme.focus } else { theme.faint });
        frame.render_widget(marker, Rect { height: 1, ..area });
        // The last column is left for the caret at the end of a full row.
        let area = Rect { x: area.x + 2, width: area.width - 3, ..area };
        frame.render_widget(&self.area, area);
        if self.is_empty() {
            frame.render_widget(Span::styled(placeholder, theme.faint), area);
        }
        if has_keyboard {
            let (top, _) = self.area.scroll_offset();
            let row = self.area.screen_cursor().row.saturating_sub(top.into()).min(usize::from(area.height) - 1);
            let column = self.caret_column().min(area.width.into());
            frame.set_cursor_position((area.x + column as u16, area.y + row as u16));
        }
    }
}
