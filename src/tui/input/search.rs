//! A search for literal text, in a pane or a page.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use regex::bytes::{Regex, RegexBuilder};

use super::action::Direction;
use crate::tui::intent::Intent;

pub struct Search {
    text: String,
    pattern: Regex,
}

impl Search {
    /// Letter case matters only if `text` has a capital. `None` if it is empty, or too long to search for.
    pub fn new(text: &str) -> Option<Self> {
        if text.is_empty() {
            return None;
        }
        let ignores_case = !text.contains(char::is_uppercase);
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(ignores_case).build().ok()?;
        Some(Self { text: text.to_owned(), pattern })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_in(&self, text: impl AsRef<[u8]>) -> bool {
        self.pattern.is_match(text.as_ref())
    }

    pub fn matches(&self, text: &[u8]) -> Vec<Range<usize>> {
        self.pattern.find_iter(text).map(|hit| hit.range()).collect()
    }

    /// Adds the style `found` to each match that lies within one row.
    pub fn mark(&self, rows: &mut [Line<'static>], found: Style) {
        for row in rows {
            let text = row.to_string();
            let hits = self.matches(text.as_bytes());
            let mut start = 0;
            for span in std::mem::take(&mut row.spans) {
                let span_end = start + span.content.len();
                while start < span_end {
                    let (end, style) = match hits.iter().find(|hit| hit.end > start) {
                        Some(hit) if hit.start <= start => (hit.end.min(span_end), span.style.patch(found)),
                        Some(hit) => (hit.start.min(span_end), span.style),
                        None => (span_end, span.style),
                    };
                    row.spans.push(Span::styled(text.get(start..end).unwrap_or_default().to_owned(), style));
                    start = end;
                }
            }
        }
    }
}

/// Every index below `count`, starting after `from` and wrapping around, so that `from` itself comes last.
pub fn indexes_after(from: Option<usize>, count: usize, direction: Direction) -> impl Iterator<Item = usize> {
    (1..=count).map(move |step| match direction {
        Direction::Forward => (from.unwrap_or(count - 1) + step) % count,
        Direction::Backward => (from.unwrap_or(0) + count - step) % count,
    })
}

pub fn not_found() -> Vec<Intent> {
    vec![Intent::hint("Not found.")]
}
