//! What is said about the draft around its hunks: the pane's title, each file's row, and the test result.

use ratatui::text::{Line, Span};

use super::{DiffPane, File};
use crate::draft::{DroppedKind, Status, Tally};
use crate::text::count;
use crate::tui::text::{clip, clip_path, paragraph, spread, width_of};
use crate::tui::theme::Theme;
use crate::tui::{Look, Scene};

const NAMED_DROPPED: usize = 40;
const FAILING_NAMES: usize = 4;

pub(super) fn status_mark(status: Status, theme: &Theme) -> Span<'static> {
    match (status.pending, status.accepted, status.rejected) {
        (false, true, false) => Span::styled("✓", theme.good.bold()),
        (false, false, true) => Span::styled("✗", theme.bad.bold()),
        (_, false, false) => Span::raw("○"),
        _ => Span::styled("◐", theme.warning),
    }
}

fn marks(tally: Tally, theme: &Theme) -> Vec<Span<'static>> {
    let Tally { accepted, rejected, pending } = tally;
    vec![
        Span::styled(format!("✓ {accepted}  "), theme.good),
        Span::styled(format!("✗ {rejected}  "), theme.bad),
        Span::raw(format!("○ {pending} ")),
    ]
}

pub fn title(pane: &DiffPane, theme: &Theme) -> Vec<Span<'static>> {
    if pane.files.is_empty() {
        return Vec::new();
    }
    let reverts = if pane.files.iter().any(|file| file.change.in_tree) { " in your tree" } else { "" };
    [vec![Span::raw(format!(" {}{reverts}  ", count(pane.files.len(), "file", "files")))], marks(pane.tally(), theme)]
        .concat()
}

pub fn file_row(file: &File, look: &Look, width: usize, with_mark: bool) -> Line<'static> {
    let theme = &look.theme;
    let change = &file.change;
    let kind = match (&change.base, &change.proposed) {
        (None, Some(new)) if new.mode.is_executable() => " new, executable",
        (None, _) => " new",
        (_, None) => " deleted",
        _ if change.is_conflicted() => " conflict",
        _ => "",
    };
    let diff = change.diff();
    let right = vec![
        Span::styled(format!(" +{}", diff.added), theme.good),
        Span::styled(format!(" −{}", diff.removed), theme.bad),
    ];
    let mut left = if with_mark { vec![status_mark(file.tally.as_status(), theme), " ".into()] } else { Vec::new() };
    left.extend(clip_path(
        &change.path.to_string(),
        theme.title.underlined(),
        width.saturating_sub(width_of(&left) + width_of(&right) + kind.len()),
    ));
    left.push(Span::styled(kind, theme.warning));
    spread(left, right, width)
}

/// The rows under the diff, and the words on its bottom border.
pub fn footer(scene: &Scene<'_>, width: u16) -> (Vec<Line<'static>>, Vec<Span<'static>>) {
    let state = scene.state;
    let theme = &scene.look.theme;
    let say = |marker: &'static str, text: &str, style| {
        paragraph(Span::styled(marker, style), text, style, width, theme.invisible)
    };
    let border = |text: String, style| {
        [clip(&format!(" {text}"), style, usize::from(width).saturating_sub(1)), vec![" ".into()]].concat()
    };
    let mut rows = Vec::new();
    if let Some(home) = &state.parked {
        rows.extend(say("! ", &format!("Parked: this draft was made on {home}."), theme.warning));
    }
    for (kind, label, style) in
        [(DroppedKind::Source, "! dropped", theme.warning), (DroppedKind::Ignored, "ignored, /take adds", theme.faint)]
    {
        let of_kind = state.dropped.iter().rev().filter(|dropped| dropped.kind == kind);
        let names: Vec<&str> = of_kind.take(NAMED_DROPPED).map(|dropped| dropped.path.as_str()).collect();
        if !names.is_empty() && !state.draft.is_empty() {
            rows.push(clip(&format!("{label}: {}", names.join(", ")), style, width.into()).into());
        }
    }
    if let ((paths, total @ 1..), false) = (&state.not_proposed, state.draft.is_empty()) {
        let undrafted = paths.iter().filter(|path| state.draft.get(path).is_none());
        let mut names: Vec<String> = undrafted.map(ToString::to_string).collect();
        names.retain(|name| state.dropped.iter().all(|dropped| dropped.path != *name));
        names.extend((*total > paths.len()).then(|| format!("{} more", total - paths.len())));
        if !names.is_empty() {
            rows.push(clip(&format!("ignored, not proposed: {}", names.join(", ")), theme.faint, width.into()).into());
        }
    }
    if !state.draft.is_empty() {
        rows.extend(state.unshared_packages.iter().flat_map(|note| say("! ", note, theme.warning)));
    }
    if scene.is_running("blame") {
        rows.extend(say("", &state.progress, theme.faint));
        return (rows, border(format!("{} looking for the hunk to blame", scene.spinner), theme.focus));
    } else if scene.is_running("test") {
        return (rows, border(format!("{} testing the accepted lines", scene.spinner), theme.focus));
    }
    let Some(tests) = &state.tests else { return (rows, Vec::new()) };
    let result = &tests.result;
    if tests.selection_changed || tests.tree_changed {
        let changed = if tests.selection_changed { "selection" } else { "files" };
        return (rows, border(format!("stale, {changed} changed (was {})", result.summary), theme.warning));
    }
    rows.extend(result.caveat.iter().flat_map(|caveat| say("! ", caveat, theme.warning)));
    let named = if result.failing.len() > FAILING_NAMES { FAILING_NAMES - 1 } else { FAILING_NAMES };
    rows.extend(result.failing.iter().take(named).map(|name| {
        Line::from(
            [vec![Span::styled("✗ ", theme.bad)], clip_path(name, theme.bad, usize::from(width).saturating_sub(2))]
                .concat(),
        )
    }));
    rows.extend(
        (result.failing.len() > named)
            .then(|| Line::styled(format!("  and {} more, in Logs", result.failing.len() - named), theme.bad)),
    );
    rows.extend(tests.blame.iter().flat_map(|(verdict, _)| say("→ ", verdict, theme.warning)));
    let (mark, style) = match (result.passed, result.no_tests) {
        (true, _) => ("✓", theme.good),
        (_, true) => ("!", theme.warning),
        _ => ("✗", theme.bad),
    };
    (rows, border(format!("{mark} accepted lines: {}", result.summary), style.bold()))
}
