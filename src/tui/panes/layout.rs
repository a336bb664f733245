//! Where each pane goes.

use ratatui::layout::{Constraint, Layout, Rect};

use super::focus::PaneId;
use super::plan::height_of_steps;
use crate::tui::render::scene::Scene;
use crate::tui::render::widgets::{BORDER_COLUMNS, split_off_bottom};

/// Below this width one pane shows at a time, under tabs.
pub const WIDTH_FOR_ALL_PANES: u16 = 100;

/// Plan over Logs, then Diff, then Chat. The `focused` pane's column gets more room, and Diff little while it is empty.
pub fn arrange(area: Rect, focused: PaneId, scene: &Scene<'_>) -> Vec<(PaneId, Rect)> {
    let percent = |percent: u32| (u32::from(area.width) * percent / 100) as u16;
    let narrow = percent(21).clamp(22, 44);
    let has_draft = !scene.state.draft.is_empty();
    let (left, chat) = match focused {
        PaneId::Plan | PaneId::Logs if !has_draft => (percent(45), percent(35)),
        PaneId::Plan | PaneId::Logs if scene.read_only => (percent(28), percent(27)),
        PaneId::Plan | PaneId::Logs => (percent(40), percent(27)),
        _ if !has_draft => (percent(24), percent(56)),
        PaneId::Chat => (narrow, percent(38)),
        PaneId::Diff => (narrow, percent(26)),
    };
    let [left, diff, chat] =
        Layout::horizontal([Constraint::Length(left), Constraint::Fill(1), Constraint::Length(chat)]).areas(area);

    let wanted = height_of_steps(usize::MAX, scene, left.width - BORDER_COLUMNS).clamp(3, 999) as u16 + 2;
    let most = if focused == PaneId::Plan { area.height - area.height.div_ceil(4) } else { area.height / 2 };
    let [plan, logs] = split_off_bottom(left, left.height - wanted.min(most));
    vec![(PaneId::Plan, plan), (PaneId::Diff, diff), (PaneId::Logs, logs), (PaneId::Chat, chat)]
}
