//! The Chat pane's conversation. Only what is on the screen is laid out.

use std::collections::HashMap;
use std::rc::Rc;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::action::Action;
use super::logs::call_row;
use super::text::{Rows, clip, paragraph};
use super::{Look, Scene, markdown};
use crate::journal::{Entry, Item};
use crate::protocol::{Level, MAIN_AGENT};
use crate::text::count;

const CACHED_ENTRIES: usize = 200;
/// How much of a long message or of the user's own command's output Chat shows.
const MESSAGE_ROWS: usize = 40;
const OUTPUT_ROWS: usize = 12;

/// Stands for what follows the last entry: the reply so far, the activity and the queue.
const LIVE: u64 = u64::MAX;

#[derive(Default)]
pub struct Chat {
    /// The entry and row at the top while the user has scrolled back, so that new text does not move them.
    anchor: Option<(u64, usize)>,
    /// Rows to scroll by at the next draw, which is when heights are known.
    scroll: isize,
    size: (u16, u16),
    /// Each entry's rows, and whether its code has its colours yet.
    cache: HashMap<u64, (Rc<Vec<Line<'static>>>, bool)>,
    stream: markdown::Stream,
    /// Reasoning and sub-agents' work are shown whole.
    unfolded: bool,
    /// The entry and row that a search is on.
    pub found: Option<(u64, usize)>,
    pub wants_older: bool,
}

impl Chat {
    pub fn act(&mut self, action: Action) {
        let page = (self.size.1 as isize - 2).max(1);
        match action {
            Action::Up => self.scroll -= 1,
            Action::Down => self.scroll += 1,
            Action::PageUp => self.scroll -= page,
            Action::PageDown => self.scroll += page,
            Action::Top => (self.anchor, self.scroll) = (Some((0, 0)), 0),
            Action::Bottom => (self.anchor, self.scroll) = (None, 0),
            Action::Expand => {
                self.unfolded = !self.unfolded;
                self.forget();
            }
            _ => {}
        }
    }

    pub fn is_scrolled(&self) -> bool {
        self.anchor.is_some()
    }

    /// The streamed reply has become entry `seq`.
    pub fn reply_ended(&mut self, seq: u64) {
        self.stream = markdown::Stream::default();
        self.anchor = self.anchor.map(|(at, row)| (if at == LIVE { seq } else { at }, row));
    }

    /// The entries may now be others, under the same numbers.
    pub fn forget(&mut self) {
        self.cache.clear();
        self.stream = markdown::Stream::default();
    }

    pub fn find(&mut self, pattern: &regex::bytes::Regex, forward: bool, scene: &Scene<'_>) -> bool {
        let may_match = |text: String| {
            pattern.is_match(text.as_bytes()) || pattern.is_match(text.replace(['*', '`'], "").as_bytes())
        };
        let mut places: Vec<(u64, usize)> = Vec::new();
        for (index, entry) in scene.entries().enumerate().filter(|(_, entry)| may_match(entry.item.text())) {
            let rows = self.entry(scene, index);
            let before = places.len();
            places.extend(
                (0..rows.len())
                    .filter(|row| pattern.is_match(rows[*row].to_string().as_bytes()))
                    .map(|row| (entry.seq, row)),
            );
            // A match may be wrapped over two rows.
            places.extend(
                (places.len() == before && !matches!(entry.item, Item::Call(_)) && !rows.is_empty())
                    .then_some((entry.seq, 0)),
            );
        }
        let from = places.iter().position(|place| Some(*place) == self.found);
        self.found = super::search::next_place(places.len(), from, forward, |_| true).map(|at| places[at]);
        if self.found.is_some() {
            self.anchor = self.found;
            self.scroll = -2;
        }
        self.found.is_some()
    }

    pub fn colours_arrived(&mut self) {
        self.cache.retain(|_, (_, complete)| *complete);
    }

    pub fn rows(&mut self, scene: &Scene<'_>, width: u16, height: u16) -> Vec<Line<'static>> {
        if self.size.0 != width || self.cache.len() > CACHED_ENTRIES {
            self.cache.clear();
        }
        self.size = (width, height);
        self.stream.update(&scene.state.streaming, width, scene.look);
        let count = scene.entry_count();
        let height = usize::from(height);
        let tail = tail(scene, width);
        let streamed = if scene.state.streaming.is_empty() { 0 } else { self.stream.rows.len() + 1 };
        let height_of = |chat: &mut Self, index: usize| {
            if index == count { streamed + tail.len() } else { chat.entry(scene, index).len() }
        };
        let back = |chat: &mut Self, (mut index, mut row): (usize, usize), mut rows: usize| {
            while rows > row && index > 0 {
                rows = rows - row;
                index = index - 1;
                row = height_of(chat, index);
            }
            (index, row.saturating_sub(rows))
        };

        let end = back(self, (count, streamed + tail.len()), height).max((scene.index_of(scene.state.cleared_at), 0));
        let mut top = self.anchor.map_or(end, |(seq, row)| (scene.index_of(seq), row));
        match std::mem::take(&mut self.scroll) {
            rows @ ..0 => top = back(self, top, rows.unsigned_abs()),
            rows => top.1 += rows.unsigned_abs(),
        }
        while top.0 < count && top.1 >= height_of(self, top.0) {
            top = (top.0 + 1, top.1 - height_of(self, top.0));
        }
        top = top.min(end);
        self.anchor = (top < end).then(|| (scene.entry(top.0).map_or(LIVE, |entry| entry.seq), top.1));
        self.wants_older = self.anchor.is_some() && top == (0, 0);

        let mut rows = Vec::with_capacity(height);
        for index in top.0..count {
            if rows.len() < height {
                rows.extend(
                    self.entry(scene, index).iter().skip(if index == top.0 { top.1 } else { 0 }).take(height).cloned(),
                );
            }
        }
        let gap = Line::default();
        let live = [&gap].into_iter().chain(&self.stream.rows).take(streamed).chain(&tail);
        rows.extend(live.skip(if top.0 == count { top.1 } else { 0 }).take(height).cloned());
        if rows.first().is_some_and(|row| row.spans.is_empty()) && top == (0, 0) {
            rows.remove(0);
        }
        rows
    }

    fn entry(&mut self, scene: &Scene<'_>, index: usize) -> Rc<Vec<Line<'static>>> {
        let Some(entry) = scene.entry(index) else { return Rc::default() };
        if let Some((rows, _)) = self.cache.get(&entry.seq) {
            return rows.clone();
        }
        if &*entry.agent != MAIN_AGENT && !matches!(entry.item, Item::Notice(..)) {
            let rows = self.unfolded.then(|| entry_rows(entry, scene, self.size.0.saturating_sub(4), true));
            let bar = Span::styled("  │ ", scene.look.theme.faint);
            let indented = |row: Line<'static>| Line::from([vec![bar.clone()], row.spans].concat()).style(row.style);
            return Rc::new(rows.into_iter().flatten().map(indented).collect());
        }
        let follows_call = index
            .checked_sub(1)
            .and_then(|before| scene.entry(before))
            .is_some_and(|before| matches!(before.item, Item::Call(_)));
        let mut rows =
            if follows_call && matches!(entry.item, Item::Call(_)) { Vec::new() } else { vec![Line::default()] };
        scene.look.highlighter.take_missed();
        rows.extend(entry_rows(entry, scene, self.size.0, self.unfolded));
        let rows = Rc::new(rows);
        if !scene.state.running.contains_key(&entry.seq) {
            self.cache.insert(entry.seq, (rows.clone(), !scene.look.highlighter.take_missed()));
        }
        rows
    }
}

fn entry_rows(entry: &Entry, scene: &Scene<'_>, width: u16, unfolded: bool) -> Vec<Line<'static>> {
    let theme = &scene.look.theme;
    match &entry.item {
        Item::User(text) => users_message("› ", text, theme.user, width, scene.look),
        Item::Assistant { text, reasoning } => {
            let mut rows = match reasoning.split_whitespace().count() {
                0 => Vec::new(),
                _ if unfolded => {
                    paragraph(Span::styled("▾ ", theme.faint), reasoning.trim(), theme.faint, width, theme.invisible)
                }
                words => vec![Line::styled(format!("▸ thought for {}", count(words, "word", "words")), theme.faint)],
            };
            rows.extend(markdown::render(text, width, scene.look, true));
            rows
        }
        Item::Notice(level, text) => notice(*level, text, width, scene.look),
        Item::Call(call) => {
            let mut rows = vec![call_row(Span::styled("▸ ", theme.faint), entry.seq, call, scene, width.into())];
            let output = call.result.as_ref().map(|result| &*result.text).or(scene
                .state
                .running
                .get(&entry.seq)
                .map(String::as_str));
            if call.tool == "!" {
                rows.extend(last_lines(
                    output.unwrap_or_default().trim_end_matches("[exit code 0]"),
                    OUTPUT_ROWS,
                    Style::new(),
                    width,
                ));
            } else if let Some(result) = call
                .result
                .as_ref()
                .filter(|result| !result.ok && result.text.starts_with(&result.summary) && call.tool != "commit")
            {
                rows.extend(
                    paragraph("  ".into(), &result.summary, theme.faint, width, theme.invisible).into_iter().take(3),
                );
            }
            rows
        }
    }
}

/// The end of some output, indented.
pub fn last_lines(text: &str, count: usize, style: Style, width: u16) -> Vec<Line<'static>> {
    // A progress bar redraws its line after each CR, so only the last state is of use.
    let lines = text
        .trim_end()
        .lines()
        .rev()
        .take(count)
        .map(|line| line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default());
    let mut rows: Vec<Line<'static>> = lines
        .map(|line| [vec!["  ".into()], clip(line, style, usize::from(width).saturating_sub(2))].concat().into())
        .collect();
    rows.reverse();
    rows
}

fn users_message(marker: &'static str, text: &str, style: Style, width: u16, look: &Look) -> Vec<Line<'static>> {
    let mut rows = Rows::new(width, MESSAGE_ROWS + 1, look.theme.invisible);
    rows.indent = vec!["  ".into()];
    rows.lead(Span::styled(marker, style.bold()));
    rows.words(text.trim_end(), style);
    let mut rows = rows.finish();
    if rows.len() > MESSAGE_ROWS {
        rows[MESSAGE_ROWS] = Line::styled(format!("  … {} lines in all", text.lines().count()), look.theme.faint);
    }
    rows
}

pub fn notice(level: Level, text: &str, width: u16, look: &Look) -> Vec<Line<'static>> {
    let (marker, style) = level_mark(level, look);
    paragraph(Span::styled(marker, style), text, style, width, look.theme.invisible)
}

pub fn level_mark(level: Level, look: &Look) -> (&'static str, Style) {
    match level {
        Level::Info => ("• ", look.theme.good),
        Level::Warning => ("! ", look.theme.warning),
        Level::Error => ("✗ ", look.theme.bad),
    }
}

fn tail(scene: &Scene<'_>, width: u16) -> Vec<Line<'static>> {
    let state = scene.state;
    let look = scene.look;
    let mut blocks = Vec::new();
    let is_fresh =
        state.conversation.is_empty() && state.draft.is_empty() && !state.turn_running && state.last_outcome.is_none();
    if is_fresh && !scene.read_only {
        let is_replayed = state.model.as_ref().is_some_and(|model| model.url.is_none());
        let welcome = match is_replayed {
            true => {
                "This is a scratch repository with a real bug, and a replayed model. Press Enter to send the request below."
            }
            false => {
                "Ask for a change. The agent edits, builds and tests a private draft, and only the lines that you accept reach your files."
            }
        };
        blocks.push(paragraph("".into(), welcome, look.theme.faint, width, look.theme.invisible));
        if let Some(advice) = &state.model_advice {
            let next = "Press Enter to choose a provider. A local server is found as soon as it runs, and \
                        `!ollama pull qwen3-coder` fetches a model from here.";
            blocks.extend([notice(Level::Warning, advice, width, look), notice(Level::Info, next, width, look)]);
        }
    }
    if state.turn_running && !state.activity.is_empty() {
        blocks.push(paragraph(
            Span::styled(format!("{} ", scene.spinner), look.theme.focus),
            &state.activity,
            look.theme.faint,
            width,
            look.theme.invisible,
        ));
    }
    blocks.extend(
        state
            .queued_messages()
            .map(|text| users_message("⋯ ", &format!("queued: {text}"), look.theme.faint, width, look)),
    );
    blocks.into_iter().flat_map(|block| [Line::default()].into_iter().chain(block)).collect()
}
