//! Small pieces that several parts of the screen share.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Block, BorderType, Padding};

use super::text::clip;
use super::theme::Theme;
use crate::protocol::Level;

/// The columns that a `bordered` box takes from its content.
pub const BORDER_COLUMNS: u16 = 4;

/// The rounded box around a pane, a panel or an overlay.
pub fn bordered(title: Vec<Span<'static>>, border: Style) -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(border)
        .title_style(Style::reset())
        .title(title)
        .padding(Padding::horizontal(1))
}

/// Text to put on a border, with a space on each side.
pub fn border_label(text: &str, style: Style, width: usize) -> Vec<Span<'static>> {
    let mut spans = clip(&format!(" {text}"), style, width);
    spans.push(" ".into());
    spans
}

/// Splits `area` into the part above and its last `height` rows.
pub fn split_off_bottom(area: Rect, height: u16) -> [Rect; 2] {
    let height = height.min(area.height);
    [Rect { height: area.height - height, ..area }, Rect { y: area.bottom() - height, height, ..area }]
}

/// The most rows of content that a panel below the panes may take from `area`.
pub fn max_panel_rows(area: Rect) -> usize {
    usize::from(area.height / 2).saturating_sub(2).max(1)
}

/// The marker and the style of a notice.
pub fn level_mark(level: Level, theme: &Theme) -> (&'static str, Style) {
    match level {
        Level::Info => ("• ", theme.good),
        Level::Warning => ("! ", theme.warning),
        Level::Error => ("✗ ", theme.bad),
    }
}
