//! What every pane does, and the box that it is drawn in.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::focus::Focus;
use crate::protocol::Record;
use crate::tui::input::action::{Action, Direction, KeyHint, key_hints};
use crate::tui::input::keymap::Scope;
use crate::tui::input::search::Search;
use crate::tui::intent::Intent;
use crate::tui::render::scene::Scene;
use crate::tui::render::text::paragraph;
use crate::tui::render::theme::Theme;
use crate::tui::render::widgets::bordered;

pub trait Pane {
    fn draw(&mut self, frame: &mut Frame<'_>, pane_box: PaneBox<'_>, scene: &Scene<'_>);

    fn act(&mut self, action: Action, scene: &Scene<'_>) -> Vec<Intent>;

    /// Moves to the next or the previous match.
    fn find(&mut self, search: &Search, direction: Direction, scene: &Scene<'_>) -> Vec<Intent>;

    /// Copies what is selected as source text, with no gutter and no wrapping.
    fn copy(&self, scene: &Scene<'_>) -> Intent;

    /// The most useful actions, for the bottom line.
    fn hints(&self, scene: &Scene<'_>) -> Vec<KeyHint>;

    /// The same, for a journal that is only watched.
    fn read_only_hints(&self) -> Vec<KeyHint> {
        key_hints(&[Action::Up, Action::Down, Action::EarlierEvent, Action::LaterEvent, Action::Follow])
    }

    /// The pane's own table of the keymap.
    fn scope(&self) -> Option<Scope> {
        None
    }

    /// The table of a mode that the pane is in, and that `Action::Back` leaves.
    fn mode(&self) -> Option<Scope> {
        None
    }

    /// Called for each of the session's events, after the state has been updated.
    fn event(&mut self, _record: &Record, _focus: Focus) {}

    /// Called when a new search begins, before `find`.
    fn restart_search(&mut self) {}

    /// What follows the pane's name on its border.
    fn badge(&self, _scene: &Scene<'_>) -> Option<String> {
        None
    }

    /// What follows the pane's name on its tab, while another pane has the screen.
    fn hidden_badge(&self, scene: &Scene<'_>) -> Option<String> {
        self.badge(scene)
    }
}

/// The hint that leads from another pane to the draft, if there is one.
pub fn review_hint(scene: &Scene<'_>) -> Vec<KeyHint> {
    if scene.state.draft.is_empty() { Vec::new() } else { key_hints(&[Action::ShowDiff]) }
}

/// Where and how a pane is drawn in this frame.
pub struct PaneBox<'a> {
    /// Includes the border.
    pub area: Rect,
    /// On the top border. It starts as the pane's name, or the tabs.
    pub title: Vec<Span<'static>>,
    /// On the bottom border.
    pub footer: Vec<Span<'static>>,
    pub is_focused: bool,
    /// Keys go to the pane's input.
    pub is_typing: bool,
    pub search: Option<&'a Search>,
    pub theme: &'a Theme,
}

impl PaneBox<'_> {
    pub fn inner(&self) -> Rect {
        bordered(Vec::new(), Style::new()).inner(self.area)
    }

    pub fn border_style(&self) -> Style {
        if self.is_focused { self.theme.focus.not_bold() } else { self.theme.border }
    }

    /// Draws the border, and in `area` either `rows` with their matches marked, or `placeholder` if there are none.
    pub fn draw(self, frame: &mut Frame<'_>, area: Rect, mut rows: Vec<Line<'static>>, placeholder: &str) {
        if rows.is_empty() {
            rows = paragraph("".into(), placeholder, self.theme.faint, area.width, self.theme.invisible);
        }
        if let Some(search) = self.search {
            search.mark(&mut rows, self.theme.found);
        }
        let border = self.border_style();
        frame.render_widget(bordered(self.title, border).title_bottom(self.footer), self.area);
        frame.render_widget(Paragraph::new(rows), area);
    }
}
