//! Searching Plan, Logs and Chat. Diff and pages do their own.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use regex::bytes::Regex;

use super::Scene;
use super::app::{App, Pane};

pub struct Search {
    pub pane: Pane,
    pub text: String,
    pub pattern: Regex,
}

/// The first of `count` places after `from` that `matches` takes, going round.
pub fn next_place(
    count: usize,
    from: Option<usize>,
    forward: bool,
    matches: impl FnMut(&usize) -> bool,
) -> Option<usize> {
    let from = from.unwrap_or(if forward { count.saturating_sub(1) } else { 0 });
    (1..=count).map(|step| (if forward { from + step } else { from + count - step }) % count).find(matches)
}

/// Gives each match within a row the style `found`.
pub fn mark(rows: &mut [Line<'static>], pattern: &Regex, found: Style) {
    for row in rows {
        let text = row.to_string();
        let hits: Vec<_> = pattern.find_iter(text.as_bytes()).map(|hit| hit.range()).collect();
        let mut spans = Vec::new();
        let mut start = 0;
        for span in std::mem::take(&mut row.spans) {
            let end = start + span.content.len();
            while start < end {
                let hit = hits.iter().find(|hit| hit.end > start);
                let is_hit = hit.is_some_and(|hit| hit.start <= start);
                let stop = hit.map_or(end, |hit| if is_hit { hit.end } else { hit.start }).min(end);
                let style = if is_hit { span.style.patch(found) } else { span.style };
                spans.push(Span::styled(text.get(start..stop).unwrap_or_default().to_owned(), style));
                start = stop;
            }
        }
        row.spans = spans;
    }
}

impl App {
    pub fn pattern_in(&self, pane: Pane) -> Option<&Regex> {
        self.search.as_ref().filter(|search| search.pane == pane).map(|search| &search.pattern)
    }

    /// Logs and Chat are read from their end, so there the next match is an earlier one.
    pub fn find(&mut self, next: bool) {
        let Some(Search { pane, pattern, text }) = &self.search else { return };
        let scene = Scene { state: &self.state, older: &self.older, look: &self.look, spinner: "", read_only: false };
        let is_found = match (pane, &self.watching) {
            (Pane::Plan, _) => self.plan.find(pattern, next, &scene),
            (Pane::Logs, Some(_)) => {
                self.effects
                    .push(super::app::Effect::Move(crate::journal::Move::Find { text: text.clone(), forward: !next }));
                true
            }
            (Pane::Logs, None) => self.logs.find(pattern, !next, &scene),
            _ => self.chat.find(pattern, !next, &scene),
        };
        self.hint = (!is_found).then(|| "Not found.".to_owned());
    }
}
