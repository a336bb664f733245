//! How each kind of entry is drawn in Chat.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::journal::{CallEntry, Entry, Item};
use crate::protocol::{CallResult, Level};
use crate::text::count;
use crate::tui::panes::calls::{call_row, last_lines};
use crate::tui::render::markdown;
use crate::tui::render::scene::Scene;
use crate::tui::render::text::{Rows, paragraph};
use crate::tui::render::theme::Theme;
use crate::tui::render::widgets::level_mark;

/// How much of a long message, of the output of the user's own command, and of a call's error Chat shows.
const MESSAGE_ROWS: usize = 40;
const OUTPUT_ROWS: usize = 12;
const ERROR_ROWS: usize = 3;

const WELCOME: &str = "Ask for a change. The agent edits, builds and tests a private draft, and only the lines that \
                       you accept reach your files.";
const DEMO_WELCOME: &str =
    "This is a scratch repository with a real bug, and a replayed model. Press Enter to send the request below.";
const NO_MODEL: &str = "Press Enter to choose a provider. A local server is found as soon as it runs, and \
                        `!ollama pull qwen3-coder` fetches a model from here.";

/// Whether the model's reasoning and sub-agents' work are shown.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    Folded,
    Expanded,
}

pub fn entry_rows(entry: &Entry, scene: &Scene<'_>, width: u16, detail: Detail) -> Vec<Line<'static>> {
    let theme = scene.theme();
    match &entry.item {
        Item::User(text) => message_rows("› ", text, theme.user, width, theme),
        Item::Assistant { text, reasoning } => {
            let mut rows = reasoning_rows(reasoning, detail, width, theme);
            rows.extend(markdown::render(text, width, scene.look));
            rows
        }
        Item::Notice(level, text) => notice_rows(*level, text, width, theme),
        Item::Call(call) => call_rows(entry.seq, call, scene, width),
    }
}

/// An entry of a sub-agent, indented behind a bar.
pub fn sub_agent_rows(entry: &Entry, scene: &Scene<'_>, width: u16) -> Vec<Line<'static>> {
    let mut rows = entry_rows(entry, scene, width.saturating_sub(4), Detail::Expanded);
    for row in &mut rows {
        row.spans.insert(0, Span::styled("  │ ", scene.theme().faint));
    }
    rows
}

/// What follows the entries and the streamed reply: the welcome, the activity and the queued messages.
pub fn trailing_rows(scene: &Scene<'_>, width: u16) -> Vec<Line<'static>> {
    let state = scene.state;
    let theme = scene.theme();
    let mut blocks = Vec::new();
    let is_fresh =
        state.conversation.is_empty() && state.draft.is_empty() && !state.turn_running && state.last_outcome.is_none();
    if is_fresh && !scene.read_only {
        let is_demo = state.model.as_ref().is_some_and(|model| model.url.is_none());
        let welcome = if is_demo { DEMO_WELCOME } else { WELCOME };
        blocks.push(paragraph("".into(), welcome, theme.faint, width, theme.invisible));
        if let Some(advice) = &state.model_advice {
            blocks.push(notice_rows(Level::Warning, advice, width, theme));
            blocks.push(notice_rows(Level::Info, NO_MODEL, width, theme));
        }
    }
    if state.turn_running && !state.activity.is_empty() {
        let spinner = Span::styled(format!("{} ", scene.spinner), theme.focus);
        blocks.push(paragraph(spinner, &state.activity, theme.faint, width, theme.invisible));
    }
    for text in state.queued_messages() {
        blocks.push(message_rows("⋯ ", &format!("queued: {text}"), theme.faint, width, theme));
    }
    blocks.into_iter().flat_map(|block| [Line::default()].into_iter().chain(block)).collect()
}

fn message_rows(marker: &'static str, text: &str, style: Style, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let mut rows = Rows::new(width, MESSAGE_ROWS + 1, theme.invisible);
    rows.set_indent(vec!["  ".into()]);
    rows.lead(Span::styled(marker, style.bold()));
    rows.words(text.trim_end(), style);
    let mut rows = rows.finish();
    if let Some(excess) = rows.get_mut(MESSAGE_ROWS) {
        *excess = Line::styled(format!("  … {} lines in all", text.lines().count()), theme.faint);
    }
    rows
}

fn reasoning_rows(reasoning: &str, detail: Detail, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    match (reasoning.split_whitespace().count(), detail) {
        (0, _) => Vec::new(),
        (_, Detail::Expanded) => {
            paragraph(Span::styled("▾ ", theme.faint), reasoning.trim(), theme.faint, width, theme.invisible)
        }
        (words, Detail::Folded) => {
            vec![Line::styled(format!("▸ thought for {}", count(words, "word", "words")), theme.faint)]
        }
    }
}

fn notice_rows(level: Level, text: &str, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let (marker, style) = level_mark(level, theme);
    paragraph(Span::styled(marker, style), text, style, width, theme.invisible)
}

fn call_rows(seq: u64, call: &CallEntry, scene: &Scene<'_>, width: u16) -> Vec<Line<'static>> {
    let theme = scene.theme();
    let mut rows = vec![call_row(Span::styled("▸ ", theme.faint), seq, call, scene, width.into())];
    match (call.tool.as_str(), &call.result) {
        ("!", Some(result)) => rows.extend(last_lines(command_output(result), OUTPUT_ROWS, Style::new(), width)),
        ("!", None) => {
            let output = scene.state.running.get(&seq).map_or("", String::as_str);
            rows.extend(last_lines(output, OUTPUT_ROWS, Style::new(), width));
        }
        // A failed commit has a notice of its own.
        ("commit", _) => {}
        (_, Some(result)) if is_error(result) => {
            let error = paragraph("  ".into(), &result.summary, theme.faint, width, theme.invisible);
            rows.extend(error.into_iter().take(ERROR_ROWS));
        }
        _ => {}
    }
    rows
}

/// A command's output. The line for its exit code is left out if that is 0 and no remark follows, since the call's
/// row has a mark for success.
fn command_output(result: &CallResult) -> &str {
    match (result.status_lines, result.exit_code) {
        (Some(1), Some(0)) => result.text.rsplit_once('\n').map_or("", |(printed, _)| printed),
        _ => &result.text,
    }
}

/// Whether the call gave an error in place of output. Its summary is then the start of its text.
fn is_error(result: &CallResult) -> bool {
    !result.ok && result.text.starts_with(&result.summary)
}
