//! How a tool call is drawn, in Logs and in Chat.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::journal::CallEntry;
use crate::protocol::CallResult;
use crate::tui::render::scene::Scene;
use crate::tui::render::text::{clip, spread, width_of};

/// A longer summary of a result is left out of the call's row.
const MAX_DETAIL_BYTES: usize = 28;

/// A call in one row: what it is on the left, and how it went on the right.
pub fn call_row(lead: Span<'static>, seq: u64, call: &CallEntry, scene: &Scene<'_>, width: usize) -> Line<'static> {
    let theme = scene.theme();
    let (mark, detail) = match &call.result {
        None if scene.state.running.contains_key(&seq) => (Span::styled(scene.spinner, theme.focus), String::new()),
        None => (Span::styled("?", theme.warning), "uncertain".to_owned()),
        Some(result) if result.ok => (Span::styled("✓", theme.good), detail_of(result)),
        Some(result) => (Span::styled("✗", theme.bad), detail_of(result)),
    };
    let name = call.tool.strip_suffix("_file").unwrap_or(&call.tool);
    let mut left = [vec![lead], clip(name, theme.title, 12), vec![" ".into()]].concat();
    let room = width.saturating_sub(width_of(&left) + 2);
    // In a narrow pane the detail is dropped before the call's summary is cut.
    let mut right = Vec::new();
    if !detail.is_empty() && call.summary.len().min(24) + detail.len() < room {
        right.push(" ".into());
        right.extend(clip(&detail, theme.faint, room));
    }
    left.extend(clip(&call.summary, Style::new(), room.saturating_sub(width_of(&right))));
    right.extend([" ".into(), mark]);
    spread(left, right, width)
}

/// The result's summary if it is short, or else how long a slow call took.
fn detail_of(result: &CallResult) -> String {
    if (1..=MAX_DETAIL_BYTES).contains(&result.summary.len()) {
        result.summary.clone()
    } else if result.millis >= 1_000 {
        format!("{:.1} s", result.millis as f64 / 1e3)
    } else {
        String::new()
    }
}

/// The last `count` lines of a call's output, indented.
pub fn last_lines(output: &str, count: usize, style: Style, width: u16) -> Vec<Line<'static>> {
    let mut rows = Vec::new();
    for line in output.trim_end().lines().rev().take(count) {
        // A progress bar redraws its line after each CR, so only the last state is of use.
        let line = line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default();
        rows.push([vec!["  ".into()], clip(line, style, usize::from(width).saturating_sub(2))].concat().into());
    }
    rows.reverse();
    rows
}
