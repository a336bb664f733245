//! The status line: the model, the project, what is enforced, and how full the context is.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::app::App;
use super::text::{clip, clip_path, spread, width_of};
use crate::config::{Approval, SandboxMode, spelling};
use crate::session::Setup;

/// The project's root, from the home folder if it is in there.
pub fn project_label(setup: &Setup) -> String {
    let root = &setup.project.root;
    let inside_home = setup.config.inputs.folders.home.as_ref().and_then(|home| root.strip_prefix(home).ok());
    inside_home.map_or_else(|| root.display().to_string(), |rest| format!("~/{}", rest.display()))
}

impl App {
    /// In a narrow terminal the project's name gives way first, and what is enforced last.
    pub fn status_line(&self, width: usize) -> Line<'static> {
        let state = &self.state;
        let theme = &self.look.theme;
        let (guards, gauge) = match &self.watching {
            Some(watching) => {
                let place = if watching.view.following { "following" } else { "paused" };
                let place = if state.seq == 0 { String::new() } else { format!("event {} · {place} ", state.seq) };
                (vec![Span::styled("watching · read-only", theme.faint)], vec![Span::styled(place, theme.faint)])
            }
            None => (self.guards(width >= 100), self.gauge(width >= 100)),
        };
        let mut left =
            if width >= 80 { vec![Span::styled(" galley ", theme.focus.patch(theme.selected))] } else { Vec::new() };
        let room = |left: &[Span<'_>]| width.saturating_sub(width_of(left) + width_of(&guards) + width_of(&gauge) + 3);
        left.push(" ".into());
        left.extend(match (&state.model, &state.model_advice) {
            (Some(model), _) => clip(&model.name, theme.title, room(&left).min(32)),
            (None, Some(_)) => clip("no model", theme.warning, room(&left)),
            (None, None) => Vec::new(),
        });
        let mut branch = state.branch.as_ref().map(|branch| format!(" ({branch})")).unwrap_or_default();
        branch.extend(state.seat.as_ref().map(|seat| format!(" @{}", seat.name)));
        let whole = format!("{}{branch}", self.project);
        let name = format!("{}{branch}", self.project.rsplit('/').next().unwrap_or_default());
        let whole = whole.trim_start().to_owned();
        let name = name.trim_start().to_owned();
        if room(&left) >= 10 && !whole.is_empty() {
            left.push("  ".into());
            left.extend(clip_path(if whole.len() <= room(&left) { &whole } else { &name }, Style::new(), room(&left)));
        }
        left.push("  ".into());
        left.extend(guards);
        spread(left, gauge, width)
    }

    fn guards(&self, roomy: bool) -> Vec<Span<'static>> {
        let (theme, Some(guards)) = (&self.look.theme, &self.state.guards) else { return Vec::new() };
        let sandbox = match (guards.confined, guards.gaps.is_empty()) {
            (true, true) if guards.stage == "overlay" || !roomy => "sandbox on".to_owned(),
            (true, true) => format!("sandbox on ({})", guards.stage),
            (true, false) if roomy => format!("sandbox partial ({}, F1)", guards.stage),
            (true, false) => "sandbox partial".to_owned(),
            (false, _) => "sandbox OFF".to_owned(),
        };
        let parts = [
            Some((
                if guards.ask_only { "ask only".to_owned() } else { spelling(guards.approval) },
                guards.ask_only || guards.approval > Approval::OnRequest,
            )),
            self.state.unsaved.then(|| ("NOT SAVED".to_owned(), true)),
            (guards.sandbox == SandboxMode::ReadOnly).then(|| (spelling(guards.sandbox), false)),
            Some((sandbox, !guards.confined || !guards.gaps.is_empty())),
            Some((if guards.network { "net ON" } else { "net off" }.to_owned(), guards.network)),
            Some(self.state.servers)
                .filter(|(_, all)| *all > 0)
                .map(|(ready, all)| (format!("mcp {ready}/{all}"), ready < all)),
        ];
        let spans = parts.into_iter().flatten().flat_map(|(text, warns)| {
            [Span::styled(" · ", theme.faint), Span::styled(text, if warns { theme.warning } else { theme.faint })]
        });
        spans.skip(1).collect()
    }

    fn gauge(&self, roomy: bool) -> Vec<Span<'static>> {
        let theme = &self.look.theme;
        let used = self.state.context_tokens;
        let Some(window) = self.state.window() else {
            return vec![Span::styled(
                if used < 1_000 { format!("ctx {used} ") } else { format!("ctx {:.1}k ", used as f64 / 1e3) },
                theme.faint,
            )];
        };
        let percent = (used.saturating_mul(100) / window).min(100) as usize;
        let style = if percent >= 80 { theme.warning } else { theme.good };
        let filled = percent.div_ceil(10);
        let bar = [Span::styled("█".repeat(filled), style), Span::styled("░".repeat(10 - filled) + " ", theme.faint)];
        [Span::styled("ctx ", theme.faint)]
            .into_iter()
            .chain(bar.into_iter().filter(|_| roomy))
            .chain([Span::styled(format!("{percent}% "), style)])
            .collect()
    }
}
