//! How full the window is: the server's own count, and an estimate for what it has not counted yet.

use serde::{Deserialize, Serialize};

use crate::protocol::{Block, Message};

/// A chat template's marks around a message, and around a call or a result.
const MESSAGE_FRAME: u64 = 6;
const CALL_FRAME: u64 = 18;
const IMAGE_TOKENS: u64 = 1_200;

/// Counts words, digits and marks, since a token in a lock file is half as long as one in prose.
pub fn estimate_tokens(text: &str) -> u64 {
    let mut twentieths = 0;
    let mut before = b' ';
    for &byte in text.as_bytes() {
        twentieths += match byte {
            b'a'..=b'z' if before.is_ascii_alphabetic() => 1,
            b'A'..=b'Z' if before.is_ascii_uppercase() => 6,
            b'a'..=b'z' | b'A'..=b'Z' => 19,
            b'0'..=b'9' => 21,
            b'\n' => 16,
            b' ' | b'\t' | b'\r' | 0xc0.. => 0,
            0x80.. => 14,
            _ if before.is_ascii_punctuation() => 4,
            _ => 23,
        };
        before = byte;
    }
    u64::div_ceil(twentieths, 20).max(text.len() as u64 / 4)
}

/// Cuts the middle out of `text` so that about `tokens` remain, and marks the cut.
pub fn shorten(text: &str, tokens: u64) -> String {
    let mut short = text.to_owned();
    let mut bytes = text.len();
    loop {
        let size = estimate_tokens(&short);
        if size <= tokens || bytes == 0 {
            return if short.len() < text.len() { short } else { text.to_owned() };
        }
        bytes = (bytes as u64 * tokens / size * 19 / 20) as usize;
        let head = &text[..text.floor_char_boundary(bytes - bytes / 3)];
        let tail = &text[text.ceil_char_boundary(text.len() - bytes / 3)..];
        // Half a line of code misleads, so whole lines are kept where that costs little.
        let head = match head.rsplit_once('\n') {
            Some((lines, _)) if lines.len() > head.len() / 2 => lines,
            _ => head,
        };
        let tail = match tail.split_once('\n') {
            Some((_, lines)) if lines.len() > tail.len() / 2 => lines,
            _ => tail,
        };
        short = format!("{head}\n[... cut to fit the window ...]\n{tail}");
    }
}

/// Reasoning counts as nothing: whether it is sent again is up to the protocol, and shows in the server's count.
pub fn block_tokens(block: &Block) -> u64 {
    match block {
        Block::Text { text } | Block::Note { text, .. } => estimate_tokens(text),
        Block::Result { text, .. } => CALL_FRAME + estimate_tokens(text),
        Block::Call(call) => CALL_FRAME + estimate_tokens(&call.name) + estimate_tokens(&call.arguments),
        Block::Image { .. } => IMAGE_TOKENS,
        Block::Reasoning { .. } | Block::Opaque { .. } => 0,
    }
}

pub fn message_tokens(message: &Message) -> u64 {
    MESSAGE_FRAME + message.blocks.iter().map(block_tokens).sum::<u64>()
}

/// Turns estimates into this model's tokens, by how far off the last estimate was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Meter {
    prompt: u64,
    conversation: u64,
    window: Option<u64>,
    counted: Option<Calibration>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Calibration {
    /// The server's tokens for a thousand estimated ones.
    per_mille: u64,
    /// What the system prompt and the tools really take, which is less where a model is given a shorter form.
    fixed: u64,
}

impl Meter {
    pub(super) fn with_window(window: Option<u64>) -> Self {
        Self { window, ..Self::default() }
    }

    /// The estimate for the system prompt and the tool schemas.
    pub fn prompt(&self) -> u64 {
        self.prompt
    }

    /// The estimate for the conversation.
    pub fn conversation(&self) -> u64 {
        self.conversation
    }

    /// The window that an overflow error revealed.
    pub fn window(&self) -> Option<u64> {
        self.window
    }

    pub(super) fn set_limits(&mut self, prompt: u64, window: Option<u64>) {
        self.prompt = prompt;
        self.window = window;
    }

    pub(super) fn set_conversation(&mut self, estimate: u64) {
        self.conversation = estimate;
    }

    pub fn is_calibrated(&self) -> bool {
        self.counted.is_some()
    }

    fn per_mille(&self) -> u64 {
        self.counted.map_or(1_000, |counted| counted.per_mille)
    }

    pub fn in_tokens(&self, estimate: u64) -> u64 {
        estimate.saturating_mul(self.per_mille()).div_ceil(1_000)
    }

    pub fn as_estimate(&self, tokens: u64) -> u64 {
        tokens.saturating_mul(1_000) / self.per_mille()
    }

    /// The tokens in every request, whatever the conversation.
    pub fn fixed(&self) -> u64 {
        self.counted.map_or(self.prompt, |counted| counted.fixed)
    }

    pub fn total(&self) -> u64 {
        self.fixed().saturating_add(self.in_tokens(self.conversation))
    }

    /// Takes the server's count of a request whose conversation was estimated at `sent`. Returns whether it can be
    /// believed: some servers report 0, or leave out what they had in their cache.
    pub(super) fn calibrate(&mut self, counted: u64, sent: u64) -> bool {
        if counted <= sent / 2 {
            return false;
        }
        let per_mille = (counted.saturating_mul(1_000) / self.prompt.saturating_add(sent).max(1)).clamp(800, 3_000);
        let scaled = |estimate: u64| estimate.saturating_mul(per_mille) / 1_000;
        self.counted =
            Some(Calibration { per_mille, fixed: scaled(self.prompt).min(counted.saturating_sub(scaled(sent))) });
        true
    }

    /// Another model has another tokenizer and another window.
    pub(super) fn forget_model(&mut self) {
        self.counted = None;
        self.window = None;
    }
}
