//! The Logs pane: each call and notice, with a call's output while it runs.

use ratatui::Frame;
use ratatui::text::{Line, Span};

use super::calls::{call_row, last_lines};
use super::pane::{Pane, PaneBox, review_hint};
use crate::journal::{Entry, Item};
use crate::tui::input::action::{Action, Direction, KeyHint, key_hints};
use crate::tui::input::keymap::Scope;
use crate::tui::input::search::{Search, indexes_after, not_found};
use crate::tui::intent::{Intent, PageKind};
use crate::tui::render::scene::Scene;
use crate::tui::render::text::{clip, spread};
use crate::tui::render::widgets::level_mark;

/// A narrower pane shows no times.
const WIDTH_FOR_TIMES: u16 = 30;

#[derive(Default)]
pub struct LogsPane {
    /// The entry that the user moved to. `None` follows the newest.
    selected: Option<u64>,
    /// The entry at the bottom of the last frame.
    bottom: Option<u64>,
    height: usize,
    /// The user has just moved to the first entry that is loaded.
    wants_older: bool,
}

fn logged<'a>(scene: &Scene<'a>) -> impl DoubleEndedIterator<Item = &'a Entry> + use<'a> {
    scene.entries().filter(|entry| matches!(entry.item, Item::Call(_) | Item::Notice(..)))
}

fn entry_row(entry: &Entry, scene: &Scene<'_>, width: u16) -> Line<'static> {
    let time = if width >= WIDTH_FOR_TIMES { scene.look.local_time(entry.at, "%H:%M ") } else { String::new() };
    let time = Span::styled(time, scene.theme().faint);
    match &entry.item {
        Item::Call(call) => call_row(time, entry.seq, call, scene, width.into()),
        Item::Notice(level, text) => {
            let (marker, style) = level_mark(*level, scene.theme());
            let text = clip(&format!("{marker}{text}"), style, usize::from(width).saturating_sub(time.width()));
            spread([vec![time], text].concat(), Vec::new(), width.into())
        }
        Item::User(_) | Item::Assistant { .. } => Line::default(),
    }
}

impl LogsPane {
    pub fn is_following(&self) -> bool {
        self.selected.is_none()
    }

    pub fn take_wants_older(&mut self) -> bool {
        std::mem::take(&mut self.wants_older)
    }

    fn selected<'a>(&self, scene: &Scene<'a>) -> Option<&'a Entry> {
        logged(scene).rfind(|entry| self.selected.is_none_or(|selected| entry.seq <= selected))
    }

    fn open_selected(&self, scene: &Scene<'_>) -> Option<Intent> {
        let entry = self.selected(scene)?;
        let title = if let Item::Call(call) = &entry.item { call.tool.clone() } else { "Notice".to_owned() };
        Some(Intent::OpenPage { kind: PageKind::LogEntry(entry.seq), title, text: String::new() })
    }

    fn move_selection(&mut self, action: Action, scene: &Scene<'_>) {
        let entries: Vec<u64> = logged(scene).map(|entry| entry.seq).collect();
        let last = entries.len().saturating_sub(1);
        let at = self.selected.map_or(last, |selected| entries.partition_point(|seq| *seq < selected));
        let target = match action {
            Action::Up => at.saturating_sub(1),
            Action::Down => at + 1,
            Action::PageUp => at.saturating_sub(self.height),
            Action::PageDown => at + self.height,
            Action::Top => 0,
            Action::Follow if self.is_following() => at,
            Action::Bottom | Action::Follow => usize::MAX,
            _ => return,
        };
        // Moving past the last entry follows the newest again.
        self.selected = entries.get(target).copied();
        self.wants_older = target == 0;
    }

    /// Scrolls only if `selected` would be out of sight, or rows would be unused. Returns the bottom entry.
    fn scroll_to(&mut self, selected: u64, scene: &Scene<'_>) -> u64 {
        let bottom_of_page_from = |top: u64| {
            let page = logged(scene).filter(|entry| entry.seq >= top).take(self.height.max(1));
            page.last().map_or(top, |entry| entry.seq)
        };
        let bottom = self.bottom.unwrap_or(selected).clamp(selected, bottom_of_page_from(selected));
        let bottom = bottom.max(bottom_of_page_from(0));
        self.bottom = Some(bottom);
        bottom
    }

    fn rows(&mut self, pane_box: &PaneBox<'_>, scene: &Scene<'_>) -> Vec<Line<'static>> {
        let width = pane_box.inner().width;
        self.height = pane_box.inner().height.into();
        let Some(selected) = self.selected(scene).map(|entry| entry.seq) else { return Vec::new() };
        let bottom = self.scroll_to(selected, scene);
        // Built from the bottom up.
        let mut rows = Vec::new();
        for entry in logged(scene).rev().skip_while(|entry| entry.seq > bottom).take(self.height) {
            if entry.seq >= selected
                && let Some(output) = scene.state.running.get(&entry.seq)
            {
                let room = self.height.saturating_sub(rows.len() + 3).max(1);
                rows.extend(last_lines(output, room, scene.theme().faint, width).into_iter().rev());
            }
            let row = entry_row(entry, scene, width);
            let is_selected = pane_box.is_focused && entry.seq == selected;
            rows.push(if is_selected { row.style(scene.theme().selected) } else { row });
        }
        rows.truncate(self.height);
        rows.reverse();
        rows
    }
}

impl Pane for LogsPane {
    fn draw(&mut self, frame: &mut Frame<'_>, mut pane_box: PaneBox<'_>, scene: &Scene<'_>) {
        if !self.is_following() {
            pane_box.footer.push(Span::styled(" not following ", scene.theme().warning));
        }
        let area = pane_box.inner();
        let rows = self.rows(&pane_box, scene);
        pane_box.draw(frame, area, rows, "Each tool call appears here, with its output as it runs.");
    }

    fn act(&mut self, action: Action, scene: &Scene<'_>) -> Vec<Intent> {
        if action == Action::Open {
            return Vec::from_iter(self.open_selected(scene));
        }
        self.move_selection(action, scene);
        Vec::new()
    }

    /// Looks in each call's output too. The pane is read from its end, so the next match is an earlier one.
    fn find(&mut self, search: &Search, direction: Direction, scene: &Scene<'_>) -> Vec<Intent> {
        let entries: Vec<&Entry> = logged(scene).collect();
        let from = entries.iter().position(|entry| Some(entry.seq) == self.selected);
        let mut candidates = indexes_after(from, entries.len(), direction.reversed()).map(|at| entries[at]);
        let Some(found) = candidates.find(|entry| search.is_in(entry.item.text())) else { return not_found() };
        self.selected = Some(found.seq);
        Vec::new()
    }

    fn copy(&self, scene: &Scene<'_>) -> Intent {
        Intent::Copy(self.selected(scene).map(|entry| entry.item.text()).unwrap_or_default())
    }

    fn hints(&self, scene: &Scene<'_>) -> Vec<KeyHint> {
        use Action::*;
        [vec![(Open, "detail")], key_hints(&[Up, Down, Follow]), review_hint(scene), key_hints(&[NextPane, Zoom, Quit])]
            .concat()
    }

    fn scope(&self) -> Option<Scope> {
        Some(Scope::Logs)
    }
}
