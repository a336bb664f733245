//! The rows at the bottom of the screen: the answer to the last key, and the keys that are most useful now.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use crate::tui::input::action::{Action, KeyHint};
use crate::tui::input::keymap::{Keymap, Scope};
use crate::tui::render::text::{paragraph, width_of};
use crate::tui::render::theme::Theme;
use crate::tui::render::widgets::split_off_bottom;

const MAX_HINT_ROWS: usize = 4;

/// Draws `hint` at the bottom of `area`, and returns the room that is left.
pub fn draw_hint(frame: &mut Frame<'_>, area: Rect, hint: Option<&str>, theme: &Theme) -> Rect {
    let Some(hint) = hint else { return area };
    let rows = paragraph(" ".into(), hint, theme.warning, area.width, theme.invisible);
    let height = rows.len().min(MAX_HINT_ROWS).min(usize::from(area.height) / 3);
    let [rest, strip] = split_off_bottom(area, height as u16);
    frame.render_widget(Paragraph::new(rows), strip);
    rest
}

/// Those of `hints` that have a key and that fit, and always the one for help.
pub fn key_line(hints: Vec<KeyHint>, keymap: &Keymap, scopes: &[Scope], theme: &Theme, width: usize) -> Line<'static> {
    let spans = |(action, label): KeyHint| match keys_for(action, keymap, scopes) {
        keys if keys.is_empty() => Vec::new(),
        keys => vec![Span::styled(format!(" {keys}"), theme.key), Span::raw(format!(" {label} "))],
    };
    let help = spans((Action::Help, Action::Help.hint()));
    let mut line = Vec::new();
    for hint in hints.into_iter().map(spans) {
        if width_of(&line) + width_of(&hint) + width_of(&help) <= width {
            line.extend(hint);
        }
    }
    [line, help].concat().into()
}

fn keys_for(action: Action, keymap: &Keymap, scopes: &[Scope]) -> String {
    let key = keymap.name(scopes, action);
    if key.is_empty() && action == Action::ShowDiff {
        // From the input, the way to Diff is to leave the input first.
        return format!("{} {}", keymap.name(scopes, Action::Back), keymap.name(&[Scope::NotTyping], action));
    }
    key
}
