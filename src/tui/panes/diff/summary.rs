//! What is said about the draft around its hunks: the pane's title, each file's row, and the test result.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::document::Document;
use super::file::File;
use crate::draft::{DroppedKind, Status, Tally};
use crate::journal::{State, TestState};
use crate::text::count;
use crate::tui::render::scene::Scene;
use crate::tui::render::text::{clip, clip_path, paragraph, spread, width_of};
use crate::tui::render::theme::Theme;
use crate::tui::render::widgets::border_label;

/// The most dropped files, and failing tests, that are named.
const NAMED_DROPPED: usize = 40;
const FAILING_NAMES: usize = 4;

pub fn status_mark(status: Status, theme: &Theme) -> Span<'static> {
    match (status.pending, status.accepted, status.rejected) {
        (false, true, false) => Span::styled("✓", theme.good.bold()),
        (false, false, true) => Span::styled("✗", theme.bad.bold()),
        (_, false, false) => Span::raw("○"),
        _ => Span::styled("◐", theme.warning),
    }
}

/// The counts of commits, files, hunks and entries, for the top border. Only the marks stay if there is little `room`.
pub fn title(document: &Document, theme: &Theme, room: usize) -> Vec<Span<'static>> {
    let Tally { accepted, rejected, pending } = document.tally();
    let mut marks = vec![
        Span::styled(format!("✓ {accepted}  "), theme.good),
        Span::styled(format!("✗ {rejected}  "), theme.bad),
        Span::raw(format!("○ {pending} ")),
    ];
    let obstacles = document.history().obstacles.len();
    if obstacles > 0 {
        marks.insert(0, Span::styled(format!("! {obstacles}  "), theme.bad.bold()));
    }
    let files = document.files();
    let mut counts = Vec::new();
    let commits = document.history().commits().count();
    if commits > 0 {
        counts.push(count(commits, "commit", "commits"));
    }
    if !files.is_empty() {
        let place = if files.iter().any(|file| file.change.in_tree) { " in your tree" } else { "" };
        counts.push(format!("{}{place}", count(files.len(), "file", "files")));
    }
    let mut lead = Span::raw(format!(" {}  ", counts.join(", ")));
    if counts.is_empty() || 1 + lead.width() + width_of(&marks) > room {
        lead = " ".into();
    }
    [vec![Span::styled("─", theme.border), lead], marks].concat()
}

/// `lead`, the file's name and kind of change, and at the right its counts of lines.
pub fn file_row(mut lead: Vec<Span<'static>>, file: &File, theme: &Theme, width: usize) -> Line<'static> {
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
    let room = width.saturating_sub(width_of(&lead) + width_of(&right) + kind.len());
    lead.extend(clip_path(&change.path.to_string(), theme.title.underlined(), room));
    lead.push(Span::styled(kind, theme.warning));
    spread(lead, right, width)
}

/// The rows under the diff: what the draft leaves out, and the details of the tests.
pub fn footer(scene: &Scene<'_>, width: u16) -> Vec<Line<'static>> {
    let state = scene.state;
    let theme = scene.theme();
    let mut rows = Vec::new();
    if let Some(branch) = &state.parked {
        rows.extend(remark("! ", &format!("Parked: this draft was made on {branch}."), theme.warning, theme, width));
    }
    if !state.draft.is_empty() {
        let lists = [
            ("! dropped", dropped_names(state, DroppedKind::Source), theme.warning),
            ("ignored, /take adds", dropped_names(state, DroppedKind::Ignored), theme.faint),
            ("ignored, not proposed", unproposed_names(state), theme.faint),
        ];
        for (label, names, style) in lists.into_iter().filter(|(_, names, _)| !names.is_empty()) {
            rows.push(clip(&format!("{label}: {}", names.join(", ")), style, width.into()).into());
        }
        for note in &state.unshared_packages {
            rows.extend(remark("! ", note, theme.warning, theme, width));
        }
    }
    match Tests::of(scene) {
        Some(Tests::Blaming) => rows.extend(remark("", &state.progress, theme.faint, theme, width)),
        Some(Tests::Current(tests)) => rows.extend(test_details(tests, theme, width)),
        _ => {}
    }
    rows
}

/// The state of the tests, for the bottom border.
pub fn test_status(scene: &Scene<'_>, width: u16) -> Vec<Span<'static>> {
    let theme = scene.theme();
    let (text, style) = match Tests::of(scene) {
        None => return Vec::new(),
        Some(Tests::Blaming) => (format!("{} looking for the hunk to blame", scene.spinner), theme.focus),
        Some(Tests::Running) => (format!("{} testing the accepted lines", scene.spinner), theme.focus),
        Some(Tests::Stale(tests)) => {
            let changed = if tests.selection_changed { "selection" } else { "files" };
            (format!("stale, {changed} changed (was {})", tests.result.summary), theme.warning)
        }
        Some(Tests::Current(tests)) => {
            let (mark, style) = match (tests.result.passed, tests.result.no_tests) {
                (true, _) if tests.result.caveat.is_some() => ("✓", theme.warning),
                (true, _) => ("✓", theme.good),
                (false, true) => ("!", theme.warning),
                (false, false) => ("✗", theme.bad),
            };
            (format!("{mark} accepted lines: {}", tests.result.summary), style.bold())
        }
    };
    border_label(&text, style, usize::from(width).saturating_sub(1))
}

/// Whether the tests failed on the lines that are accepted now.
pub fn tests_fail(state: &State) -> bool {
    state.tests.as_ref().is_some_and(|tests| !tests.result.passed && !is_stale(tests))
}

fn is_stale(tests: &TestState) -> bool {
    tests.selection_changed || tests.tree_changed
}

enum Tests<'a> {
    Blaming,
    Running,
    Stale(&'a TestState),
    Current(&'a TestState),
}

impl<'a> Tests<'a> {
    fn of(scene: &Scene<'a>) -> Option<Self> {
        if scene.is_running("blame") {
            Some(Self::Blaming)
        } else if scene.is_running("test") {
            Some(Self::Running)
        } else {
            let tests = scene.state.tests.as_ref()?;
            Some(if is_stale(tests) { Self::Stale(tests) } else { Self::Current(tests) })
        }
    }
}

fn remark(marker: &'static str, text: &str, style: Style, theme: &Theme, width: u16) -> Vec<Line<'static>> {
    paragraph(Span::styled(marker, style), text, style, width, theme.invisible)
}

/// The newest first.
fn dropped_names(state: &State, kind: DroppedKind) -> Vec<String> {
    let of_kind = state.dropped.iter().rev().filter(|dropped| dropped.kind == kind);
    of_kind.take(NAMED_DROPPED).map(|dropped| dropped.path.clone()).collect()
}

/// The ignored files that commands wrote, less those that are in the draft or named as dropped.
fn unproposed_names(state: &State) -> Vec<String> {
    let (paths, total) = &state.not_proposed;
    let undrafted = paths.iter().filter(|path| state.draft.get(path).is_none());
    let mut names: Vec<String> = undrafted.map(ToString::to_string).collect();
    names.retain(|name| state.dropped.iter().all(|dropped| dropped.path != *name));
    if *total > paths.len() {
        names.push(format!("{} more", total - paths.len()));
    }
    names
}

fn test_details(tests: &TestState, theme: &Theme, width: u16) -> Vec<Line<'static>> {
    let result = &tests.result;
    let mut rows = Vec::new();
    if let Some(caveat) = &result.caveat {
        rows.extend(remark("! ", caveat, theme.warning, theme, width));
    }
    // The count of the others takes the last row.
    let named = if result.failing.len() > FAILING_NAMES { FAILING_NAMES - 1 } else { FAILING_NAMES };
    for name in result.failing.iter().take(named) {
        let name = clip_path(name, theme.bad, usize::from(width).saturating_sub(2));
        rows.push([vec![Span::styled("✗ ", theme.bad)], name].concat().into());
    }
    if result.failing.len() > named {
        rows.push(Line::styled(format!("  and {} more, in Logs", result.failing.len() - named), theme.bad));
    }
    if let Some((verdict, _)) = &tests.blame {
        rows.extend(remark("→ ", verdict, theme.warning, theme, width));
    }
    rows
}
