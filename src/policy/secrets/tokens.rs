//! Hides the secrets that fit on one line: known shapes, the user's patterns and the user's own values.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use super::literals::Literals;
use super::output::Output;
use super::stand_ins::has_stand_in;
use super::values::is_harmless;

/// None of these may match white space, since the stream is cut there. Distinctive prefixes go without `\b`, so
/// that they are found after a colour code or an escaped line break.
const SHAPES: [&str; 14] = [
    r"sk-(?:ant|proj|svcacct|admin|or-v1)-[\w-]{20,}",
    r"\bsk-[A-Za-z0-9]{32,}",
    r"gh[pousr]_[A-Za-z0-9]{30,}",
    r"github_pat_\w{30,}",
    r"gl(?:pat|rt|dt|ptt)-[\w-]{20,}(?:\.[\w-]+)*",
    r"\bA[KS]IA[A-Z0-9]{16}\b",
    r"\bAIza[\w-]{35}",
    r"(?:ya29\.|GOCSPX-)[\w-]{24,}",
    r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{10,}",
    r"hooks\.slack\.com/services/T[A-Za-z0-9/]{24,}",
    r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,}",
    r"(?:npm|hf)_[A-Za-z0-9]{34,}",
    r"pypi-AgE[\w-]{30,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
];
/// Templates such as `${PASSWORD}`, `{}` and `<password>` do not match.
const URL_PASSWORD: &str = r#"://[^\s:/?#@"'`]*:([^\s/?#@"'`${<*][^\s/?#"'`,]*)@"#;

static KNOWN: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let compile = |pattern: &str| RegexBuilder::new(pattern).unicode(false).build().ok();
    [&SHAPES.join("|"), URL_PASSWORD].into_iter().filter_map(compile).collect()
});

/// The most that is held back of text that has no place to cut.
pub const WINDOW: usize = 64 * 1024;
const LONGEST_SECRET: usize = 16 * 1024;
/// How far before its password a URL may start.
const LONGEST_LEAD_IN: usize = 512;

/// Where `text` has a token of a well-known kind, or the password of an address.
pub(super) fn known_shapes(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for captures in KNOWN.iter().flat_map(|shape| shape.captures_iter(text)) {
        let is_example = |password: &[u8]| password == b"%s" || is_harmless(password) || has_stand_in(password);
        match captures.get(1) {
            Some(password) if is_example(password.as_bytes()) => {}
            password => found.extend(password.or(captures.get(0)).map(|secret| secret.range())),
        }
    }
    found
}

pub struct Tokens {
    patterns: Vec<String>,
    compiled: OnceLock<Vec<Regex>>,
    own_values: Vec<String>,
    literals: OnceLock<Literals>,
    /// The bytes that no secret holds.
    separators: &'static [u8],
}

impl Tokens {
    pub fn new(patterns: Vec<String>, own_values: Vec<String>) -> Self {
        let may_hold_space = !patterns.is_empty() || own_values.iter().any(|value| value.contains(' '));
        let separators: &[u8] = if may_hold_space { b"\n\r" } else { b"\n\r " };
        Self { patterns, compiled: OnceLock::new(), own_values, literals: OnceLock::new(), separators }
    }

    /// In order of their starts; they may overlap.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = known_shapes(text);
        let literals = self.literals.get_or_init(|| Literals::new(self.own_values.iter().map(String::as_bytes)));
        found.extend(literals.find(text));
        // Invalid patterns were reported when the settings were read.
        let compile = || self.patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect();
        for pattern in self.compiled.get_or_init(compile) {
            let mut start = 0;
            for line in text.split(|byte| matches!(byte, b'\n' | b'\r')) {
                let matches = pattern.find_iter(line).filter(|secret| !secret.is_empty());
                found.extend(matches.map(|secret| start + secret.start()..start + secret.end()));
                start += line.len() + 1;
            }
        }
        found.sort_by_key(|secret| secret.start);
        found
    }
}

#[derive(Default)]
pub struct TokenFilter {
    held: Vec<u8>,
}

impl TokenFilter {
    pub fn push(&mut self, tokens: &Tokens, mut bytes: &[u8], output: &mut Output) {
        while !bytes.is_empty() {
            // Filling to exactly one window makes forced cuts fall in the same places however the input is split.
            let before = self.held.len();
            let (piece, rest) = bytes.split_at(bytes.len().min(WINDOW - before));
            self.held.extend_from_slice(piece);
            bytes = rest;
            if let Some(separator) = piece.rfind_byteset(tokens.separators) {
                let end = before + separator + 1;
                self.release(end, &tokens.find(&self.held[..end]), output);
            } else if self.held.len() == WINDOW {
                let mut secrets = tokens.find(&self.held);
                let cut = WINDOW - LONGEST_SECRET;
                secrets.retain(|secret| secret.start < cut + LONGEST_LEAD_IN);
                self.release(secrets.iter().map(|secret| secret.end).fold(cut, usize::max), &secrets, output);
            }
        }
    }

    pub fn finish(&mut self, tokens: &Tokens, output: &mut Output) {
        self.release(self.held.len(), &tokens.find(&self.held), output);
    }

    fn release(&mut self, end: usize, secrets: &[Range<usize>], output: &mut Output) {
        let mut copied_to = 0;
        for secret in secrets {
            if let Some(plain) = self.held.get(copied_to..secret.start) {
                output.pass(plain);
                output.hide();
            }
            copied_to = copied_to.max(secret.end);
        }
        output.pass(&self.held[copied_to..end]);
        self.held.drain(..end);
    }
}
