//! How the window is shared out. Sizes are estimated tokens unless they say otherwise.

use crate::journal::{Recorder, State, estimate_tokens};
use crate::model::ModelError;
use crate::protocol::Event;

/// For a server that does not say. If the real window is smaller, its first overflow error corrects this.
pub const ASSUMED_WINDOW: u64 = 128_000;
/// With less than this, not even the request could be kept.
const MIN_ROOM: u64 = 512;
const MAX_CONTEXT_FILE_TOKENS: u64 = 10_000;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    window: u64,
    limit: u64,
    room: u64,
}

impl Budget {
    pub fn of(state: &State) -> Self {
        let window = state.window().unwrap_or(ASSUMED_WINDOW);
        let fixed = state.meter.fixed();
        // In the smallest windows the prompt alone comes near the limit, and each step would compact.
        let room = (window / 5 * 4).saturating_sub(fixed).max(window / 4);
        Self { window, limit: fixed.saturating_add(room), room: state.meter.as_estimate(room) }
    }

    /// In the model's tokens.
    pub fn window(self) -> u64 {
        self.window
    }

    /// How full the window may get before a compaction, in the model's tokens.
    pub fn limit(self) -> u64 {
        self.limit
    }

    /// What the conversation may take up to the limit.
    pub fn room(self) -> u64 {
        self.room
    }

    /// What is left once `tokens` are set aside, but at least a quarter of the room.
    pub fn without(self, tokens: u64) -> Self {
        Self { room: self.room.saturating_sub(tokens).max(self.room / 4), ..self }
    }

    pub fn at_most(self, room: u64) -> Self {
        Self { room: self.room.min(room.max(MIN_ROOM)), ..self }
    }

    pub fn percent(self, share: u64) -> u64 {
        self.room.saturating_mul(share) / 100
    }

    /// For all files of instructions and the memory together.
    pub fn context_files(self) -> u64 {
        self.percent(40).min(MAX_CONTEXT_FILE_TOKENS)
    }

    pub fn summary(self) -> u64 {
        self.percent(12).clamp(100, 2_500)
    }
}

/// The most that any one of `demands` can have if all are to fit in `total`. Small ones are met in full.
pub fn fair_share(demands: impl IntoIterator<Item = u64>, mut total: u64) -> u64 {
    let mut demands: Vec<u64> = demands.into_iter().collect();
    demands.sort_unstable();
    for (index, demand) in demands.iter().enumerate() {
        let share = total / (demands.len() - index) as u64;
        if *demand > share {
            return share;
        }
        total -= demand;
    }
    u64::MAX
}

/// As many of `items` as fit in `tokens`, one a line and in order, with a count in place of those left out.
///
/// The first item and those whose index is `favoured` get room first. Among equals, two are taken from the end for
/// each one from the start.
pub fn from_both_ends(items: &[String], favoured: impl Fn(usize) -> bool, tokens: u64) -> String {
    const GAP_TOKENS: u64 = 10;
    let sizes: Vec<u64> = items.iter().map(|item| estimate_tokens(item) + 1).collect();
    if sizes.iter().sum::<u64>() <= tokens {
        return items.join("\n");
    }
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by_key(|&at| (at != 0 && !favoured(at), (2 * at).min(items.len() - at)));
    let mut chosen = vec![false; items.len()];
    let mut left = tokens.saturating_sub(GAP_TOKENS);
    for at in order {
        let opens_gap = at > 0 && !chosen[at - 1] && chosen.get(at + 1) == Some(&false);
        let cost = if opens_gap { sizes[at] + GAP_TOKENS } else { sizes[at] };
        let Some(rest) = left.checked_sub(cost) else { continue };
        chosen[at] = true;
        left = rest;
    }
    let marked: Vec<(&String, bool)> = items.iter().zip(chosen).collect();
    let lines =
        marked.chunk_by(|(_, is_chosen), (_, is_next_chosen)| !is_chosen && !is_next_chosen).map(|run| match run {
            [(item, true)] => (*item).clone(),
            gap => format!("[{} left out]", gap.len()),
        });
    lines.collect::<Vec<_>>().join("\n")
}

/// Records the window to go by after `overflow`: the one that the server states, or a little less than it refused.
pub fn record_overflow(recorder: &Recorder, overflow: &ModelError) {
    let stated = overflow.stated_window();
    recorder.emit_from(|state| {
        // A server that refuses a very small request more likely has a passing problem than so small a window.
        let guessed = (state.context_tokens / 10 * 9).max(4_096);
        Some(Event::Metered { prompt: state.meter.prompt(), window: Some(stated.unwrap_or(guessed)) })
    });
}
