//! The events of a watched journal. This pane takes the place of Logs, and the others show the state at its cursor.

use jiff::Timestamp;
use ratatui::Frame;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::pane::{Pane, PaneBox};
use crate::journal::{Move, TimelineView};
use crate::tui::input::action::{Action, Direction, KeyHint};
use crate::tui::input::keymap::Scope;
use crate::tui::input::search::Search;
use crate::tui::intent::{Effect, Intent, PageKind};
use crate::tui::render::scene::Scene;
use crate::tui::render::text::{clip, spread};
use crate::tui::render::widgets::level_mark;

/// A narrower pane shows no times.
const WIDTH_FOR_TIMES: usize = 30;

pub struct TimelinePane {
    /// Its `state` is empty: the panes draw from the one in `Scene`.
    view: TimelineView,
    height: usize,
    /// The row of the pane that the cursor is on.
    cursor_row: usize,
}

impl TimelinePane {
    /// The actions that move through the journal from any pane.
    pub const GLOBAL_ACTIONS: [Action; 3] = [Action::Follow, Action::EarlierEvent, Action::LaterEvent];

    pub fn new() -> Self {
        Self { view: TimelineView::default(), height: 0, cursor_row: usize::MAX }
    }

    pub fn view(&self) -> &TimelineView {
        &self.view
    }

    pub fn show(&mut self, view: TimelineView) {
        self.view = view;
    }

    fn step(&mut self, rows: isize) -> Move {
        self.cursor_row = self.cursor_row.saturating_add_signed(rows);
        Move::By(rows)
    }

    fn row(&self, index: usize, scene: &Scene<'_>, width: usize) -> Line<'static> {
        let theme = scene.theme();
        let moment = &self.view.rows[index];
        let is_selected = index == self.view.selected;
        let has_time = moment.at != Timestamp::UNIX_EPOCH && width >= WIDTH_FOR_TIMES;
        let time = if has_time { scene.look.local_time(moment.at, "%H:%M:%S ") } else { String::new() };
        let (mark, style) = moment.level.map_or(("", Style::new()), |level| level_mark(level, theme));
        let style = if index > self.view.selected { theme.faint } else { style };
        let label = clip(&format!("{mark}{}", moment.label), style, width.saturating_sub(time.len() + 1));
        let lead = vec![Span::raw(if is_selected { "▌" } else { " " }), Span::styled(time, theme.faint)];
        let row = spread([lead, label].concat(), Vec::new(), width);
        if is_selected { row.style(theme.selected) } else { row }
    }
}

impl Pane for TimelinePane {
    fn draw(&mut self, frame: &mut Frame<'_>, pane_box: PaneBox<'_>, scene: &Scene<'_>) {
        let area = pane_box.inner();
        self.height = area.height.into();
        let count = self.view.rows.len();
        let last_row = self.height.saturating_sub(1);
        let top =
            self.view.selected.saturating_sub(self.cursor_row.min(last_row)).min(count.saturating_sub(self.height));
        self.cursor_row = if self.view.following || count == 0 { last_row } else { self.view.selected - top };
        let rows = (top..count).take(self.height).map(|index| self.row(index, scene, area.width.into())).collect();
        pane_box.draw(frame, area, rows, "The journal's events appear here.");
    }

    fn act(&mut self, action: Action, _scene: &Scene<'_>) -> Vec<Intent> {
        let page = self.height.max(1) as isize;
        let movement = match action {
            Action::Follow => Move::ToggleFollow,
            Action::EarlierEvent | Action::Up => self.step(-1),
            Action::LaterEvent | Action::Down => self.step(1),
            Action::PageUp => Move::By(-page),
            Action::PageDown => Move::By(page),
            Action::Top => Move::ToStart,
            Action::Bottom => Move::ToEnd,
            Action::Open => {
                let text = self.view.detail.clone();
                return vec![Intent::OpenPage { kind: PageKind::Text, title: "Event".to_owned(), text }];
            }
            _ => return Vec::new(),
        };
        vec![Effect::Move(movement).into()]
    }

    /// The pane is read from its end, so the next match is an earlier one.
    fn find(&mut self, search: &Search, direction: Direction, _scene: &Scene<'_>) -> Vec<Intent> {
        let forward = direction.reversed() == Direction::Forward;
        vec![Effect::Move(Move::Find { text: search.text().to_owned(), forward }).into()]
    }

    fn copy(&self, _scene: &Scene<'_>) -> Intent {
        Intent::Copy(self.view.detail.clone())
    }

    fn hints(&self, _scene: &Scene<'_>) -> Vec<KeyHint> {
        self.read_only_hints()
    }

    fn read_only_hints(&self) -> Vec<KeyHint> {
        use Action::*;
        vec![(Up, "earlier"), (Down, "later"), (Follow, Follow.hint()), (Open, "detail")]
    }

    fn scope(&self) -> Option<Scope> {
        Some(Scope::Logs)
    }
}
