//! The status line: the model, the project, what is enforced, and how full the context is.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::config::{Approval, SandboxMode, spelling};
use crate::journal::{State, TimelineView};
use crate::protocol::Guards;
use crate::repo::git::Branch;
use crate::tui::render::text::{clip, clip_path, spread, width_of};
use crate::tui::render::theme::Theme;

/// The narrowest lines that have Galley's name, and that have the gauge's bar and the stage's kind.
const WIDTH_FOR_NAME: usize = 80;
const WIDTH_FOR_DETAILS: usize = 100;

/// In a narrow terminal the project's name is dropped first, and what is enforced last.
pub fn status_line(
    state: &State,
    timeline: Option<&TimelineView>,
    project: &str,
    theme: &Theme,
    width: usize,
) -> Line<'static> {
    let (middle, right) = match timeline {
        Some(view) => (vec![Span::styled("watching · read-only", theme.faint)], place_in_journal(state, view, theme)),
        None => (guards(state, theme, width), context_gauge(state, theme, width)),
    };
    let room = |left: &[Span<'_>]| width.saturating_sub(width_of(left) + width_of(&middle) + width_of(&right) + 3);
    let mut left = Vec::new();
    if width >= WIDTH_FOR_NAME {
        left.push(Span::styled(" galley ", theme.focus.patch(theme.selected)));
    }
    left.push(" ".into());
    if let Some(model) = &state.model {
        left.extend(clip(&model.name, theme.title, room(&left).min(32)));
    } else if state.model_advice.is_some() {
        left.extend(clip("no model", theme.warning, room(&left)));
    }
    let long = with_branch(project, state);
    if room(&left) >= 10 && !long.is_empty() {
        left.push("  ".into());
        let short = with_branch(project.rsplit('/').next().unwrap_or_default(), state);
        let label = if long.len() <= room(&left) { long } else { short };
        left.extend(clip_path(&label, Style::new(), room(&left)));
    }
    left.push("  ".into());
    left.extend(middle);
    spread(left, right, width)
}

fn with_branch(project: &str, state: &State) -> String {
    let mut label = project.to_owned();
    match &state.branch {
        Some(Branch::Rebasing) => label += " (rebasing)",
        Some(Branch::Unknown) => label += " (unknown branch)",
        Some(branch) => label += &format!(" ({branch})"),
        None => {}
    }
    if let Some(seat) = &state.seat {
        label += &format!(" @{}", seat.name);
    }
    label.trim_start().to_owned()
}

fn place_in_journal(state: &State, view: &TimelineView, theme: &Theme) -> Vec<Span<'static>> {
    if state.seq == 0 {
        return Vec::new();
    }
    let motion = if view.following { "following" } else { "paused" };
    vec![Span::styled(format!("event {} · {motion} ", state.seq), theme.faint)]
}

/// The approval mode, the sandbox, the network and the MCP servers. Whatever is unusual is a warning.
fn guards(state: &State, theme: &Theme, width: usize) -> Vec<Span<'static>> {
    let Some(guards) = &state.guards else { return Vec::new() };
    let usual = |text: &str| Span::styled(text.to_owned(), theme.faint);
    let warning = |text: &str| Span::styled(text.to_owned(), theme.warning);
    let mut parts = vec![match guards.approval {
        _ if guards.ask_only => warning("ask only"),
        approval if approval > Approval::OnRequest => warning(&spelling(approval)),
        approval => usual(&spelling(approval)),
    }];
    if state.unsaved {
        parts.push(warning("NOT SAVED"));
    }
    if guards.sandbox == SandboxMode::ReadOnly {
        parts.push(usual(&spelling(guards.sandbox)));
    }
    let sandbox = sandbox_label(guards, width);
    parts.push(if guards.confined && guards.gaps.is_empty() { usual(&sandbox) } else { warning(&sandbox) });
    parts.push(if guards.network { warning("net ON") } else { usual("net off") });
    let (ready, all) = state.servers;
    if all > 0 {
        let servers = format!("mcp {ready}/{all}");
        parts.push(if ready < all { warning(&servers) } else { usual(&servers) });
    }
    parts.into_iter().flat_map(|part| [usual(" · "), part]).skip(1).collect()
}

fn sandbox_label(guards: &Guards, width: usize) -> String {
    let has_details = width >= WIDTH_FOR_DETAILS;
    match (guards.confined, guards.gaps.is_empty()) {
        (false, _) => "sandbox OFF".to_owned(),
        (true, true) if has_details && guards.stage != "overlay" => format!("sandbox on ({})", guards.stage),
        (true, true) => "sandbox on".to_owned(),
        (true, false) if has_details => format!("sandbox partial ({}, F1)", guards.stage),
        (true, false) => "sandbox partial".to_owned(),
    }
}

fn context_gauge(state: &State, theme: &Theme, width: usize) -> Vec<Span<'static>> {
    let used = state.context_tokens;
    let Some(window) = state.window() else {
        let tokens = if used < 1_000 { used.to_string() } else { format!("{:.1}k", used as f64 / 1e3) };
        return vec![Span::styled(format!("ctx {tokens} "), theme.faint)];
    };
    let percent = (used.saturating_mul(100) / window).min(100) as usize;
    let style = if percent >= 80 { theme.warning } else { theme.good };
    let mut spans = vec![Span::styled("ctx ", theme.faint)];
    if width >= WIDTH_FOR_DETAILS {
        let filled = percent.div_ceil(10);
        spans.push(Span::styled("█".repeat(filled), style));
        spans.push(Span::styled("░".repeat(10 - filled) + " ", theme.faint));
    }
    spans.push(Span::styled(format!("{percent}% "), style));
    spans
}
