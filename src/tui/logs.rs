//! The Logs pane: each call, with its output while it runs.

use ratatui::text::{Line, Span};

use super::Scene;
use super::action::Action;
use super::chat::{last_lines, level_mark};
use super::text::{clip, spread, width_of};
use crate::journal::{CallEntry, Entry, Item};

#[derive(Default)]
pub struct Logs {
    /// The entry that the user moved to. `None` follows the newest.
    selected: Option<u64>,
    /// The entry at the foot of the pane.
    last_shown: Option<u64>,
    height: usize,
    pub wants_older: bool,
}

fn is_logged(entry: &&Entry) -> bool {
    matches!(entry.item, Item::Call(_) | Item::Notice(..))
}

impl Logs {
    pub fn is_following(&self) -> bool {
        self.selected.is_none()
    }

    pub fn selected<'a>(&self, scene: &Scene<'a>) -> Option<&'a Entry> {
        scene.entries().filter(is_logged).rfind(|entry| self.selected.is_none_or(|selected| entry.seq <= selected))
    }

    pub fn act(&mut self, action: Action, scene: &Scene<'_>) {
        let entries: Vec<u64> = scene.entries().filter(is_logged).map(|entry| entry.seq).collect();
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
        self.selected = entries.get(target).copied();
        self.wants_older = target == 0;
    }

    /// Looks in each call's output too.
    pub fn find(&mut self, pattern: &regex::bytes::Regex, forward: bool, scene: &Scene<'_>) -> bool {
        let entries: Vec<&Entry> = scene.entries().filter(is_logged).collect();
        let from = self.selected.and_then(|selected| entries.iter().position(|entry| entry.seq == selected));
        let found = super::search::next_place(entries.len(), from, forward, |at| {
            pattern.is_match(entries[*at].item.text().as_bytes())
        });
        self.selected = found.map(|at| entries[at].seq).or(self.selected);
        found.is_some()
    }

    pub fn rows(&mut self, scene: &Scene<'_>, width: u16, height: u16, focused: bool) -> Vec<Line<'static>> {
        let theme = &scene.look.theme;
        self.height = height.into();
        let Some(selected) = self.selected(scene).map(|entry| entry.seq) else { return Vec::new() };
        // The pane scrolls only once the selection would leave it.
        let furthest =
            scene.entries().filter(is_logged).filter(|entry| entry.seq >= selected).take(self.height.max(1)).last();
        let full = scene.entries().filter(is_logged).take(self.height.max(1)).last();
        let foot = self
            .last_shown
            .unwrap_or(selected)
            .clamp(selected, furthest.map_or(selected, |entry| entry.seq))
            .max(full.map_or(0, |entry| entry.seq));
        self.last_shown = Some(foot);

        let mut rows = Vec::new();
        for entry in scene.entries().filter(is_logged).rev().skip_while(|entry| entry.seq > foot).take(self.height) {
            let time = entry.at.to_zoned_datetime(scene.look.zone()).strftime("%H:%M ").to_string();
            let time = Span::styled(if width >= 30 { time } else { String::new() }, theme.faint);
            let mut row = match &entry.item {
                Item::Call(call) => call_row(time, entry.seq, call, scene, width.into()),
                Item::Notice(level, text) => {
                    let (marker, style) = level_mark(*level, scene.look);
                    let room = usize::from(width).saturating_sub(time.width());
                    spread(
                        [vec![time], clip(&format!("{marker}{text}"), style, room)].concat(),
                        Vec::new(),
                        width.into(),
                    )
                }
                Item::User(_) | Item::Assistant { .. } => continue,
            };
            if focused && entry.seq == selected {
                row = row.style(theme.selected);
            }
            if let Some(output) = scene.state.running.get(&entry.seq).filter(|_| entry.seq >= selected) {
                rows.extend(
                    last_lines(output, self.height.saturating_sub(rows.len() + 3).max(1), theme.faint, width)
                        .into_iter()
                        .rev(),
                );
            }
            rows.push(row);
        }
        rows.truncate(self.height);
        rows.reverse();
        rows
    }
}

/// A call in one row: what it is on the left, and how it went on the right.
pub fn call_row(lead: Span<'static>, seq: u64, call: &CallEntry, scene: &Scene<'_>, width: usize) -> Line<'static> {
    let theme = &scene.look.theme;
    let (mark, detail) = match &call.result {
        None if scene.state.running.contains_key(&seq) => (Span::styled(scene.spinner, theme.focus), String::new()),
        None => (Span::styled("?", theme.warning), "uncertain".to_owned()),
        Some(result) => {
            let mark = if result.ok { Span::styled("✓", theme.good) } else { Span::styled("✗", theme.bad) };
            let took =
                if result.millis >= 1_000 { format!("{:.1} s", result.millis as f64 / 1e3) } else { String::new() };
            (mark, if result.summary.is_empty() || result.summary.len() > 28 { took } else { result.summary.clone() })
        }
    };
    let name = clip(&format!("{} ", call.tool).replace("_file ", " "), theme.title, 12);
    let mut left = [vec![lead], name, vec![" ".into()]].concat();
    let room = width.saturating_sub(width_of(&left) + 2);
    // The detail gives way before the subject does.
    let mut right = Vec::new();
    if !detail.is_empty() && call.summary.len().min(24) + detail.len() < room {
        right = [vec![" ".into()], clip(&detail, theme.faint, room)].concat();
    }
    left.extend(clip(&call.summary, ratatui::style::Style::new(), room.saturating_sub(width_of(&right))));
    right.extend([" ".into(), mark]);
    spread(left, right, width)
}
