//! Replaces secrets in text, whole or as it streams.

use std::borrow::Cow;
use std::sync::Arc;

use super::key_blocks::KeyBlockFilter;
use super::output::Output;
use super::tokens::{TokenFilter, Tokens};
use crate::config::SecretsSettings;

#[derive(Clone)]
pub struct Redactor {
    /// `[secrets] scan`.
    is_enabled: bool,
    placeholder: Arc<str>,
    tokens: Arc<Tokens>,
}

impl Redactor {
    /// `own_values` are secrets that are known by value, such as the user's keys.
    pub fn new(settings: &SecretsSettings, own_values: Vec<String>) -> Self {
        Self {
            is_enabled: settings.scan,
            // A line break in the placeholder would change line counts.
            placeholder: settings.placeholder.replace(['\n', '\r'], " ").into(),
            tokens: Arc::new(Tokens::new(settings.patterns.clone(), own_values)),
        }
    }

    /// The same redactor, as if `scan` were on.
    pub fn always_scanning(&self) -> Self {
        Self { is_enabled: true, ..self.clone() }
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_enabled {
            let mut output = self.stream().filter_last(text.as_bytes());
            if output.has_hidden() {
                return Cow::Owned(String::from_utf8_lossy(&output.take()).into_owned());
            }
        }
        Cow::Borrowed(text)
    }

    /// For flagging a hunk, so it works even when `scan` is off.
    pub fn has_secret(&self, bytes: &[u8]) -> bool {
        self.stream().filter_last(bytes).has_hidden()
    }

    /// `None` when `scan` is off.
    pub fn placeholder(&self) -> Option<&str> {
        self.is_enabled.then_some(&self.placeholder)
    }

    pub fn stream(&self) -> RedactingStream {
        RedactingStream {
            redactor: self.clone(),
            key_blocks: KeyBlockFilter::default(),
            tokens: TokenFilter::default(),
            output: Output::new(self.placeholder.clone()),
        }
    }
}

/// Gives the same bytes however its input is split. It holds back the unfinished word, or the unfinished line
/// where a secret may hold a space.
pub struct RedactingStream {
    redactor: Redactor,
    key_blocks: KeyBlockFilter,
    tokens: TokenFilter,
    output: Output,
}

impl RedactingStream {
    /// Returns what is safe to pass on now.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        if !self.redactor.is_enabled {
            return bytes.to_vec();
        }
        self.key_blocks.push(bytes, &mut self.output);
        self.filter_tokens();
        self.output.take()
    }

    /// Returns what was held back.
    pub fn finish(self) -> Vec<u8> {
        self.filter_last(&[]).take()
    }

    fn filter_last(mut self, bytes: &[u8]) -> Output {
        self.key_blocks.push(bytes, &mut self.output);
        self.key_blocks.finish(&mut self.output);
        self.filter_tokens();
        self.tokens.finish(&self.redactor.tokens, &mut self.output);
        self.output
    }

    /// Passes what the key block filter has written through the token filter.
    fn filter_tokens(&mut self) {
        let without_keys = self.output.take();
        self.tokens.push(&self.redactor.tokens, &without_keys, &mut self.output);
    }
}
