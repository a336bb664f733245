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

/// `text` in about `tokens`, with a mark where its middle was.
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
        let head =
            head.rsplit_once('\n').map(|(lines, _)| lines).filter(|lines| lines.len() > head.len() / 2).unwrap_or(head);
        let tail =
            tail.split_once('\n').map(|(_, lines)| lines).filter(|lines| lines.len() > tail.len() / 2).unwrap_or(tail);
        short = format!("{head}\n[... cut to fit the window ...]\n{tail}");
    }
}

impl Block {
    /// Reasoning counts for nothing here: whether it is sent again is up to the protocol, and shows in the server's count.
    pub fn estimated_tokens(&self) -> u64 {
        match self {
            Self::Text { text } | Self::Note { text } => estimate_tokens(text),
            Self::Result { text, .. } => CALL_FRAME + estimate_tokens(text),
            Self::Call(call) => CALL_FRAME + estimate_tokens(&call.name) + estimate_tokens(&call.arguments),
            Self::Image { .. } => IMAGE_TOKENS,
            Self::Reasoning { .. } | Self::Opaque { .. } => 0,
        }
    }
}

impl Message {
    pub fn estimated_tokens(&self) -> u64 {
        MESSAGE_FRAME + self.blocks.iter().map(Block::estimated_tokens).sum::<u64>()
    }
}

/// Turns estimates into this model's tokens, by how far off the last one was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Meter {
    /// The estimates for the system prompt with the tool schemas, and for the conversation.
    pub prompt: u64,
    pub conversation: u64,
    /// The window that an overflow error revealed.
    pub window: Option<u64>,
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

    /// Takes the server's count of a request whose conversation was estimated at `sent`. Says whether it can be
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
