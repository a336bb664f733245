//! Scrolls through the conversation. Only what is on the screen is laid out.

use std::collections::HashMap;
use std::rc::Rc;

use ratatui::text::Line;

use super::entries::{Detail, entry_rows, sub_agent_rows, trailing_rows};
use crate::journal::Item;
use crate::protocol::MAIN_AGENT;
use crate::tui::input::action::{Action, Direction};
use crate::tui::input::search::{Search, indexes_after};
use crate::tui::render::markdown;
use crate::tui::render::scene::Scene;

const CACHED_ENTRIES: usize = 200;

/// In place of an entry's number, stands for what follows the last entry: the reply so far, the activity and the queue.
const LIVE: u64 = u64::MAX;

/// A row of the entry with event number `seq`. It stays valid as entries come and go.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Anchor {
    seq: u64,
    row: usize,
}

/// A row of the entry at `index` of the scene. The index after the last entry stands for the live rows.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    index: usize,
    row: usize,
}

struct CachedEntry {
    rows: Rc<Vec<Line<'static>>>,
    /// Some of its syntax colours were not ready.
    lacks_colours: bool,
}

#[derive(Default)]
pub struct Conversation {
    /// The top row while the user has scrolled back, so that new text does not move the view.
    anchor: Option<Anchor>,
    /// Rows to scroll by at the next draw, which is when heights are known.
    pending_scroll: isize,
    width: u16,
    height: u16,
    cache: HashMap<u64, CachedEntry>,
    stream: markdown::Stream,
    detail: Detail,
    /// The row that a search is on.
    found: Option<Anchor>,
    /// The last frame was scrolled to the first entry that is loaded.
    wants_older: bool,
}

impl Conversation {
    pub fn act(&mut self, action: Action) {
        let page = (self.height as isize - 2).max(1);
        match action {
            Action::Up => self.pending_scroll -= 1,
            Action::Down => self.pending_scroll += 1,
            Action::PageUp => self.pending_scroll -= page,
            Action::PageDown => self.pending_scroll += page,
            Action::Top => self.scroll_to(Some(Anchor { seq: 0, row: 0 })),
            Action::Bottom => self.scroll_to(None),
            Action::Expand => {
                self.detail = if self.detail == Detail::Folded { Detail::Expanded } else { Detail::Folded };
                self.clear_cache();
            }
            _ => {}
        }
    }

    fn scroll_to(&mut self, anchor: Option<Anchor>) {
        self.anchor = anchor;
        self.pending_scroll = 0;
    }

    pub fn is_scrolled(&self) -> bool {
        self.anchor.is_some()
    }

    pub fn take_wants_older(&mut self) -> bool {
        std::mem::take(&mut self.wants_older)
    }

    /// The streamed reply has become entry `seq`.
    pub fn end_stream(&mut self, seq: u64) {
        self.stream = markdown::Stream::default();
        if let Some(anchor) = self.anchor.as_mut().filter(|anchor| anchor.seq == LIVE) {
            anchor.seq = seq;
        }
    }

    /// Call when the theme has changed, or other entries have taken the same numbers.
    pub fn clear_cache(&mut self) {
        self.cache.clear();
        self.stream = markdown::Stream::default();
    }

    pub fn colours_arrived(&mut self) {
        self.cache.retain(|_, entry| !entry.lacks_colours);
    }

    pub fn restart_search(&mut self) {
        self.found = None;
    }

    /// Returns whether there is a match.
    pub fn find(&mut self, search: &Search, direction: Direction, scene: &Scene<'_>) -> bool {
        let matches = self.matching_rows(search, scene);
        let from = matches.iter().position(|row| Some(*row) == self.found);
        self.found = indexes_after(from, matches.len(), direction).next().map(|at| matches[at]);
        if self.found.is_some() {
            self.anchor = self.found;
            self.pending_scroll = -2;
        }
        self.found.is_some()
    }

    fn matching_rows(&mut self, search: &Search, scene: &Scene<'_>) -> Vec<Anchor> {
        let mut matches = Vec::new();
        for (index, entry) in scene.entries().enumerate() {
            // Only an entry whose source has the text, with or without Markdown's marks, is worth laying out.
            let source = entry.item.text();
            if !search.is_in(&source) && !search.is_in(source.replace(['*', '`'], "")) {
                continue;
            }
            let rows = self.entry(scene, index);
            let mut hits: Vec<usize> = (0..rows.len()).filter(|row| search.is_in(rows[*row].to_string())).collect();
            // A match may be wrapped over two rows. A call's may be in output that Chat does not show.
            if hits.is_empty() && !rows.is_empty() && !matches!(entry.item, Item::Call(_)) {
                hits.push(0);
            }
            matches.extend(hits.into_iter().map(|row| Anchor { seq: entry.seq, row }));
        }
        matches
    }

    pub fn rows(&mut self, scene: &Scene<'_>, width: u16, height: u16) -> Vec<Line<'static>> {
        if self.width != width || self.cache.len() > CACHED_ENTRIES {
            self.cache.clear();
        }
        self.width = width;
        self.height = height;
        self.stream.update(&scene.state.streaming, width, scene.theme());
        let trailing = trailing_rows(scene, width);
        let streamed = if scene.state.streaming.is_empty() { 0 } else { self.stream.rows().len() + 1 };
        let top = self.settle_top(scene, streamed + trailing.len());

        let height = usize::from(height);
        let mut rows = Vec::with_capacity(height);
        let mut skipped = top.row;
        for index in top.index..scene.entry_count() {
            if rows.len() >= height {
                break;
            }
            rows.extend(self.entry(scene, index).iter().skip(skipped).take(height).cloned());
            skipped = 0;
        }
        let gap = Line::default();
        let live = [&gap].into_iter().chain(self.stream.rows()).take(streamed).chain(&trailing);
        rows.extend(live.skip(skipped).take(height).cloned());
        // The first entry needs no gap above it.
        if top == Position::default() && rows.first().is_some_and(|row| row.spans.is_empty()) {
            rows.remove(0);
        }
        rows
    }

    /// Carries out the pending scroll, and returns the first row to show.
    fn settle_top(&mut self, scene: &Scene<'_>, live_rows: usize) -> Position {
        let count = scene.entry_count();
        let last_page = self.rows_before(Position { index: count, row: live_rows }, self.height.into(), scene);
        let following = last_page.max(Position { index: scene.index_of(scene.state.cleared_at), row: 0 });
        let mut top = match self.anchor {
            Some(Anchor { seq, row }) => Position { index: scene.index_of(seq), row },
            None => following,
        };
        match std::mem::take(&mut self.pending_scroll) {
            rows @ ..0 => top = self.rows_before(top, rows.unsigned_abs(), scene),
            rows => top.row += rows.unsigned_abs(),
        }
        while top.index < count
            && let Some(row) = top.row.checked_sub(self.entry(scene, top.index).len())
        {
            top = Position { index: top.index + 1, row };
        }
        if top >= following {
            self.anchor = None;
            self.wants_older = false;
            return following;
        }
        self.anchor = Some(Anchor { seq: scene.entry(top.index).map_or(LIVE, |entry| entry.seq), row: top.row });
        self.wants_older = top == Position::default();
        top
    }

    fn rows_before(&mut self, mut at: Position, mut rows: usize, scene: &Scene<'_>) -> Position {
        while rows > at.row && at.index > 0 {
            rows -= at.row;
            at.index -= 1;
            at.row = self.entry(scene, at.index).len();
        }
        Position { row: at.row.saturating_sub(rows), ..at }
    }

    /// The rows of the entry at `index`, with the gap above it.
    fn entry(&mut self, scene: &Scene<'_>, index: usize) -> Rc<Vec<Line<'static>>> {
        let Some(entry) = scene.entry(index) else { return Rc::default() };
        if let Some(cached) = self.cache.get(&entry.seq) {
            return cached.rows.clone();
        }
        if &*entry.agent != MAIN_AGENT && !matches!(entry.item, Item::Notice(..)) {
            return match self.detail {
                Detail::Folded => Rc::default(),
                Detail::Expanded => Rc::new(sub_agent_rows(entry, scene, self.width)),
            };
        }
        let is_call = |index: usize| scene.entry(index).is_some_and(|entry| matches!(entry.item, Item::Call(_)));
        let continues_calls = index > 0 && is_call(index - 1) && is_call(index);
        let mut rows = if continues_calls { Vec::new() } else { vec![Line::default()] };
        let highlighter = scene.look.highlighter();
        // Forgets what other text missed, so that the second call speaks of this entry alone.
        highlighter.take_missed();
        rows.extend(entry_rows(entry, scene, self.width, self.detail));
        let rows = Rc::new(rows);
        if !scene.state.running.contains_key(&entry.seq) {
            self.cache.insert(entry.seq, CachedEntry { rows: rows.clone(), lacks_colours: highlighter.take_missed() });
        }
        rows
    }
}
