//! The words of code and of requests, reduced so that `keep_alive`, `keepAlive` and "keeping alive" match.

use serde::{Deserialize, Serialize};

/// Anything longer is data.
const MAX_WORD_BYTES: usize = 64;

/// The hash of a word's stem. Its five low bits are zero, which leaves them to `Words`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Word(u32);

const COUNT: u32 = 0b111;
const IN_A_NAME: u32 = 0b1000;
const IS_A_NAME: u32 = 0b1_0000;
const HASH: u32 = !0b1_1111;

impl Word {
    pub fn of(text: &[u8]) -> Self {
        let mut letters = [0; MAX_WORD_BYTES];
        let mut length = 0;
        for (slot, letter) in letters.iter_mut().zip(text.iter().filter(|letter| **letter != b'_')) {
            *slot = letter.to_ascii_lowercase();
            length += 1;
        }
        // FNV-1a. The cache holds these, so the function cannot be one that changes between runs.
        let fold = |hash: u64, letter: &u8| (hash ^ u64::from(*letter)).wrapping_mul(0x100_0000_01b3);
        let hash = stem(&letters[..length]).iter().fold(0xcbf2_9ce4_8422_2325, fold);
        Self((hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 & HASH)
    }
}

/// Gentler than a stemmer for prose, which would merge `header` with `head`.
fn stem(mut word: &[u8]) -> &[u8] {
    for endings in [&["ies", "ied", "s"][..], &["ing", "ed", "ion"], &["e", "y"]] {
        let shorter = endings.iter().find_map(|ending| word.strip_suffix(ending.as_bytes()));
        word = shorter.filter(|shorter| shorter.len() >= 3).unwrap_or(word);
    }
    match word {
        [_, _, .., before, last] if before == last && last.is_ascii_alphabetic() => &word[..word.len() - 1],
        _ => word,
    }
}

pub(super) fn is_in_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The identifiers in `text`. A number counts only if it has three digits, as a status code does.
pub(super) fn identifiers(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !is_in_identifier(*byte))
        .filter(|word| (2..=MAX_WORD_BYTES).contains(&word.len()) && (!word[0].is_ascii_digit() || word.len() == 3))
}

/// `HTTPServer_v2` is `HTTP`, `Server` and `v2`.
pub(super) fn parts(identifier: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = identifier;
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(|letter| *letter != b'_')?..];
        let starts_part = |at: &usize| {
            let letter = rest[*at];
            let ends_capitals = rest.get(at + 1).is_some_and(u8::is_ascii_lowercase);
            letter == b'_' || (letter.is_ascii_uppercase() && (!rest[at - 1].is_ascii_uppercase() || ends_capitals))
        };
        let (part, after) = rest.split_at((1..rest.len()).find(starts_part).unwrap_or(rest.len()));
        rest = after;
        Some(part)
    })
}

/// Each identifier, and each part of one that has several.
pub(super) fn each_word(text: &[u8], mut visit: impl FnMut(Word)) {
    for identifier in identifiers(text) {
        visit(Word::of(identifier));
        if parts(identifier).nth(1).is_some() {
            for part in parts(identifier).filter(|part| part.len() > 1) {
                visit(Word::of(part));
            }
        }
    }
}

/// The words of one file in four bytes each, sorted: a hash, the logarithm of a count, and two flags.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Words {
    packed: Box<[u32]>,
    /// With repeats.
    total: u32,
}

/// How a file uses a word.
#[derive(Clone, Copy)]
pub(super) struct Use(u32);

impl Use {
    /// Rounded down to a power of two.
    pub fn count(self) -> f32 {
        (1 << (self.0 & COUNT)) as f32
    }

    pub fn is_in_a_name(self) -> bool {
        self.0 & IN_A_NAME != 0
    }

    pub fn is_a_name(self) -> bool {
        self.0 & IS_A_NAME != 0
    }
}

impl Words {
    pub fn total(&self) -> u32 {
        self.total
    }

    /// `names` are those that the text defines.
    pub fn of<'a>(text: &[u8], names: impl Iterator<Item = &'a str>) -> Self {
        let mut all = Vec::with_capacity(text.len() / 6);
        each_word(text, |word| all.push(word.0));
        let total = all.len() as u32;
        for name in names {
            each_word(name.as_bytes(), |word| all.push(word.0 | IN_A_NAME));
            all.push(Word::of(name.as_bytes()).0 | IS_A_NAME);
        }
        all.sort_unstable();
        let pack = |same: &[u32]| {
            let count = same.iter().filter(|word| *word & !HASH == 0).count();
            same.iter().fold(count.max(1).ilog2().min(COUNT), |packed, word| packed | word)
        };
        Self { packed: all.chunk_by(|one, next| one & HASH == next & HASH).map(pack).collect(), total }
    }

    pub fn find(&self, word: Word) -> Option<Use> {
        let at = self.packed.binary_search_by_key(&word.0, |packed| packed & HASH).ok()?;
        Some(Use(self.packed[at]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Word, Use)> {
        self.packed.iter().map(|packed| (Word(packed & HASH), Use(*packed)))
    }
}
