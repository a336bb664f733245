//! The Plan pane: the agent's todos, or else the project's `update_plan.yaml`.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Scene;
use super::action::Action;
use super::text::paragraph;
use crate::protocol::{Step, StepStatus};

pub fn shown<'a>(scene: &Scene<'a>) -> &'a [Step] {
    if scene.state.plan.is_empty() { &scene.state.goals } else { &scene.state.plan }
}

#[derive(Default)]
pub struct Plan {
    /// `None` keeps the step in hand in view.
    top: Option<usize>,
    shown: (usize, usize),
    width: u16,
    /// The step that a search is on.
    found: Option<usize>,
}

impl Plan {
    pub fn act(&mut self, action: Action) {
        let top = self.top.unwrap_or(self.shown.0);
        let height = self.shown.1;
        self.top = match action {
            Action::Up => Some(top.saturating_sub(1)),
            Action::Down => Some(top.saturating_add(1)),
            Action::PageUp => Some(top.saturating_sub(height)),
            Action::PageDown => Some(top.saturating_add(height)),
            Action::Top => Some(0),
            Action::Bottom => Some(usize::MAX),
            _ => return,
        };
    }

    pub fn find(&mut self, pattern: &regex::bytes::Regex, forward: bool, scene: &Scene<'_>) -> bool {
        let steps = shown(scene);
        self.found = super::search::next_place(steps.len(), self.found.filter(|at| *at < steps.len()), forward, |at| {
            pattern.is_match(steps[*at].text.as_bytes())
        });
        self.top = self.found.map(|at| Self::steps(scene, self.width).iter().take(at).map(Vec::len).sum()).or(self.top);
        self.found.is_some()
    }

    /// The rows of each step.
    pub fn steps(scene: &Scene<'_>, width: u16) -> Vec<Vec<Line<'static>>> {
        let theme = &scene.look.theme;
        let rows = shown(scene).iter().map(|step| {
            let (marker, style) = match step.status {
                StepStatus::Failed => (Span::styled("✗ ", theme.bad), Style::new()),
                StepStatus::Done => (Span::styled("✓ ", theme.good), theme.faint),
                StepStatus::Doing => (Span::styled("▸ ", theme.focus), theme.title),
                StepStatus::Pending => (Span::styled("○ ", theme.faint), Style::new()),
            };
            paragraph(marker, &step.text, style, width, theme.invisible)
        });
        rows.collect()
    }

    pub fn rows(&mut self, scene: &Scene<'_>, width: u16, height: u16, focused: bool) -> Vec<Line<'static>> {
        self.width = width;
        let steps = Self::steps(scene, width);
        let done =
            shown(scene).iter().take_while(|step| matches!(step.status, StepStatus::Done | StepStatus::Failed)).count();
        let in_hand: usize = steps.iter().take(done.saturating_sub(1)).map(Vec::len).sum();
        let rows = steps.concat();
        let last = rows.len().saturating_sub(height.into());
        self.top = self.top.filter(|_| focused).map(|top| top.min(last));
        self.shown = (self.top.unwrap_or(in_hand.min(last)), height.into());
        rows.into_iter().skip(self.shown.0).collect()
    }
}
