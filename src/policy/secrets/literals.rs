//! Finds known secret values in text, all in one pass.

use std::ops::Range;

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use super::values::{can_be_redacted, looks_random};

/// A guessable value shorter than this counts only as a whole word.
const SHORTEST_INSIDE_A_WORD: usize = 10;
/// Keeps each pattern far below the size that the regex library accepts.
const VALUES_PER_PATTERN: usize = 200;
const LONGEST_PIECE: usize = 4_096;

#[derive(Debug, Default)]
pub struct Literals {
    patterns: Vec<Regex>,
}

impl Literals {
    /// Each line of a value counts by itself. Values that could be ordinary text are left out.
    pub fn new<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let lines = values.into_iter().flat_map(|value| value.split(|byte| matches!(byte, b'\n' | b'\r')));
        let pieces = lines.flat_map(|line| line.trim_ascii().chunks(LONGEST_PIECE));
        let mut pieces: Vec<&[u8]> = pieces.filter(|piece| can_be_redacted(piece)).collect();
        // The longest goes first, so that it wins over a value that it starts with.
        pieces.sort_by_key(|piece| (std::cmp::Reverse(piece.len()), *piece));
        pieces.dedup();
        let compile = |pieces: &[&[u8]]| {
            let choices: Vec<String> = pieces.iter().map(|piece| pattern_for(piece)).collect();
            RegexBuilder::new(&choices.join("|")).unicode(false).size_limit(usize::MAX).build().ok()
        };
        Self { patterns: pieces.chunks(VALUES_PER_PATTERN).filter_map(compile).collect() }
    }

    /// In no order; they may overlap.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        self.patterns.iter().flat_map(|pattern| pattern.find_iter(text)).map(|found| found.range()).collect()
    }
}

fn pattern_for(value: &[u8]) -> String {
    let escaped: String = value.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
    if value.len() >= SHORTEST_INSIDE_A_WORD || looks_random(value) {
        return escaped;
    }
    format!(r"\b{{start-half}}{escaped}\b{{end-half}}")
}
