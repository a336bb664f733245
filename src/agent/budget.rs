//! How the window is shared out. Sizes are estimated tokens unless they say otherwise.

use std::sync::LazyLock;

use regex::Regex;

use crate::journal::{State, estimate_tokens};

/// For a server that does not say. If the real window is smaller, its first overflow error corrects this.
pub const ASSUMED_WINDOW: u64 = 128_000;
/// With less than this, not even the request could be kept.
const MIN_ROOM: u64 = 512;
const MAX_BRIEFING_TOKENS: u64 = 10_000;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// In the model's tokens: the window, and how full it may get before a compaction.
    pub window: u64,
    pub limit: u64,
    /// What the conversation may take up to that limit.
    pub room: u64,
}

impl Budget {
    pub fn of(state: &State) -> Self {
        let window = state.window().unwrap_or(ASSUMED_WINDOW);
        let fixed = state.meter.fixed();
        // In the smallest windows the prompt alone comes near the limit, and each step would compact.
        let room = (window / 5 * 4).saturating_sub(fixed).max(window / 4);
        Self { window, limit: fixed.saturating_add(room), room: state.meter.as_estimate(room) }
    }

    pub fn at_most(self, room: u64) -> Self {
        Self { room: self.room.min(room.max(MIN_ROOM)), ..self }
    }

    pub fn percent(self, share: u64) -> u64 {
        self.room.saturating_mul(share) / 100
    }

    /// For all files of instructions and the memory together.
    pub fn briefings(self) -> u64 {
        self.percent(40).min(MAX_BRIEFING_TOKENS)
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

/// As many of `items` as fit, one a line and in order, with a count in place of those left out. After the
/// first item come the `favoured` ones, and among equals two from the end for each from the start.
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
        let Some(rest) = left.checked_sub(sizes[at] + if opens_gap { GAP_TOKENS } else { 0 }) else { continue };
        chosen[at] = true;
        left = rest;
    }
    let marked: Vec<(&String, bool)> = items.iter().zip(chosen).collect();
    let lines = marked.chunk_by(|a, b| !a.1 && !b.1).map(|run| match run {
        [(item, true)] => (*item).clone(),
        gap => format!("[{} left out]", gap.len()),
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The window to go by after a request of about `refused` tokens overflowed: what the error says, or a little less
/// than was refused.
pub fn window_after_overflow(error: &str, refused: u64) -> u64 {
    static STATED: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let before = r"maximum context length is|context size \(|context length of only|tokens allowed \(|token limit:";
        Regex::new(&format!(r"(?i)(?:{before})\s*(\d+)|> (\d+) maximum")).ok()
    });
    let stated = STATED.as_ref().and_then(|pattern| {
        let found = pattern.captures(error)?;
        found.get(1).or(found.get(2))?.as_str().parse().ok().filter(|window| *window >= 256)
    });
    // A refusal of a small request says more about the server's moment than about its window.
    stated.unwrap_or((refused / 10 * 9).max(4_096))
}
