//! The Plan pane: the agent's todos, or else the project's `update_plan.yaml`.

use ratatui::Frame;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::pane::{Pane, PaneBox, review_hint};
use crate::protocol::{Step, StepStatus};
use crate::tui::input::action::{Action, Direction, KeyHint, key_hints};
use crate::tui::input::search::{Search, indexes_after, not_found};
use crate::tui::intent::Intent;
use crate::tui::render::scene::Scene;
use crate::tui::render::text::paragraph;

#[derive(Default)]
pub struct PlanPane {
    /// The row that the user scrolled to. `None` keeps the current step in view.
    scrolled_to: Option<usize>,
    /// The first row of the last frame.
    top: usize,
    width: u16,
    height: usize,
    /// The step that a search is on.
    found: Option<usize>,
}

fn steps<'a>(scene: &Scene<'a>) -> &'a [Step] {
    if scene.state.plan.is_empty() { &scene.state.goals } else { &scene.state.plan }
}

fn step_rows(step: &Step, scene: &Scene<'_>, width: u16) -> Vec<Line<'static>> {
    let theme = scene.theme();
    let (marker, style) = match step.status {
        StepStatus::Failed => (Span::styled("✗ ", theme.bad), Style::new()),
        StepStatus::Done => (Span::styled("✓ ", theme.good), theme.faint),
        StepStatus::Doing => (Span::styled("▸ ", theme.focus), theme.title),
        StepStatus::Pending => (Span::styled("○ ", theme.faint), Style::new()),
    };
    paragraph(marker, &step.text, style, width, theme.invisible)
}

/// How many rows the first `count` steps take.
pub fn height_of_steps(count: usize, scene: &Scene<'_>, width: u16) -> usize {
    steps(scene).iter().take(count).map(|step| step_rows(step, scene, width).len()).sum()
}

impl Pane for PlanPane {
    fn draw(&mut self, frame: &mut Frame<'_>, pane_box: PaneBox<'_>, scene: &Scene<'_>) {
        let area = pane_box.inner();
        self.width = area.width;
        self.height = area.height.into();
        if !pane_box.is_focused {
            self.scrolled_to = None;
        }
        let mut rows: Vec<Line<'static>> =
            steps(scene).iter().flat_map(|step| step_rows(step, scene, area.width)).collect();
        let is_finished = |step: &&Step| matches!(step.status, StepStatus::Done | StepStatus::Failed);
        let finished = steps(scene).iter().take_while(is_finished).count();
        let last_finished_row = height_of_steps(finished.saturating_sub(1), scene, area.width);
        self.top = self.scrolled_to.unwrap_or(last_finished_row).min(rows.len().saturating_sub(self.height));
        if self.scrolled_to.is_some() {
            self.scrolled_to = Some(self.top);
        }
        pane_box.draw(frame, area, rows.split_off(self.top), "The agent's steps appear here.");
    }

    fn act(&mut self, action: Action, _scene: &Scene<'_>) -> Vec<Intent> {
        let top = self.scrolled_to.unwrap_or(self.top);
        self.scrolled_to = match action {
            Action::Up => Some(top.saturating_sub(1)),
            Action::Down => Some(top.saturating_add(1)),
            Action::PageUp => Some(top.saturating_sub(self.height)),
            Action::PageDown => Some(top.saturating_add(self.height)),
            Action::Top => Some(0),
            Action::Bottom => Some(usize::MAX),
            _ => self.scrolled_to,
        };
        Vec::new()
    }

    fn find(&mut self, search: &Search, direction: Direction, scene: &Scene<'_>) -> Vec<Intent> {
        let steps = steps(scene);
        let from = self.found.filter(|at| *at < steps.len());
        self.found = indexes_after(from, steps.len(), direction).find(|at| search.is_in(&steps[*at].text));
        let Some(found) = self.found else { return not_found() };
        self.scrolled_to = Some(height_of_steps(found, scene, self.width));
        Vec::new()
    }

    fn copy(&self, scene: &Scene<'_>) -> Intent {
        Intent::Copy(steps(scene).iter().map(|step| step.text.clone() + "\n").collect())
    }

    fn hints(&self, scene: &Scene<'_>) -> Vec<KeyHint> {
        use Action::*;
        [review_hint(scene), key_hints(&[ShowChat, ShowRecipes, NextPane, Zoom, Quit])].concat()
    }
}
