//! A box to type in, with the terminal's own cursor at the caret.

use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};

use super::text::{Rows, harmless};
use super::theme::Theme;

pub struct Input(TextArea<'static>);

impl Input {
    pub fn with(text: &str) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(Style::new());
        area.set_cursor_style(Style::new());
        let mut input = Self(area);
        input.paste(text);
        input
    }

    pub fn hidden() -> Self {
        let mut input = Self::with("");
        input.0.set_mask_char('•');
        input
    }

    pub fn text(&self) -> String {
        self.0.lines().join("\n")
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
        let DataCursor(row, column) = self.0.cursor();
        let line = self.0.lines().get(row)?;
        let before = &line[..line.char_indices().nth(column).map_or(line.len(), |(at, _)| at)];
        before.rsplit(char::is_whitespace).next().map(str::to_owned)
    }

    pub fn replace_before_caret(&mut self, typed: &str, text: &str) {
        typed.chars().for_each(|_| _ = self.0.delete_char());
        self.paste(text);
    }

    /// Terminals send the line breaks of a paste as CR.
    pub fn paste(&mut self, text: &str) {
        self.0.insert_str(harmless(&text.replace("\r\n", "\n").replace('\r', "\n")));
    }

    pub fn key(&mut self, key: KeyEvent) {
        self.0.input(key);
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
            let (caret, (top, _)) = (self.0.screen_cursor(), self.0.scroll_offset());
            let row = caret.row.saturating_sub(top.into()).min(usize::from(area.height) - 1);
            frame.set_cursor_position((area.x + caret.col.min(area.width.into()) as u16, area.y + row as u16));
        }
    }
}
