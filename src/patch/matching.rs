//! Finds lines in a file, exactly or with the mistakes that models make.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use bstr::ByteSlice;

use super::budget::Budget;
use super::hunk::{excerpt, split_ending};
use crate::text::without_bom;

/// How many consecutive lines are indexed together. A longer window is rare even where its single lines are not.
const WINDOW_SIZES: [usize; 3] = [1, 4, 16];

/// What a match overlooks. Each also overlooks what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tolerance {
    None,
    /// LF for CRLF, a missing final newline, and a byte order mark.
    Endings,
    TrailingSpace,
    /// The same indentation missing from every line, or added to every line.
    Indentation,
    /// ASCII for typographic dashes, quotes and spaces.
    Punctuation,
}

/// How to indent a hunk's lines so that they line up with the file's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shift<'a> {
    pub remove: &'a [u8],
    pub add: &'a [u8],
}

/// A file's lines, with indexes that are built on first use.
pub struct Text<'a> {
    lines: Vec<&'a [u8]>,
    keys: OnceCell<Vec<u64>>,
    /// For each of `WINDOW_SIZES`, the key of every window and where it starts, sorted.
    windows: [OnceCell<Vec<(u64, usize)>>; WINDOW_SIZES.len()],
}

impl<'a> Text<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { lines: bytes.lines_with_terminator().collect(), keys: OnceCell::new(), windows: Default::default() }
    }

    pub fn lines(&self) -> &[&'a [u8]] {
        &self.lines
    }

    /// Whether `wanted` stands at line `start`, and if so how it is indented there.
    pub fn matches<'s>(
        &self,
        wanted: &[&'s [u8]],
        start: usize,
        tolerance: Tolerance,
        budget: &mut Budget,
    ) -> Result<Option<Shift<'s>>>
    where
        'a: 's,
    {
        let Some(found) = self.lines.get(start..start + wanted.len()) else { return Ok(None) };
        let mut shift = None;
        for (&found, &wanted) in found.iter().zip(wanted) {
            budget.spend(found.len().max(wanted.len()))?;
            let same = match tolerance {
                Tolerance::None => found == wanted,
                Tolerance::Endings => split_ending(without_bom(found)).0 == split_ending(without_bom(wanted)).0,
                Tolerance::TrailingSpace => without_bom(found).trim_ascii_end() == without_bom(wanted).trim_ascii_end(),
                Tolerance::Indentation => trimmed(found) == trimmed(wanted),
                Tolerance::Punctuation => folded(trimmed(found)) == folded(trimmed(wanted)),
            };
            if !same {
                return Ok(None);
            }
            if tolerance >= Tolerance::Indentation && !trimmed(found).is_empty() {
                let here = shift_between(indentation(wanted), indentation(found));
                if here.is_none() || shift.is_some_and(|shift| here != Some(shift)) {
                    return Ok(None);
                }
                shift = here;
            }
        }
        Ok(Some(shift.unwrap_or_default()))
    }

    /// In order, each line from `from` on at which `wanted` may start, with any tolerance.
    pub fn candidates(&self, wanted: &[&[u8]], from: usize) -> impl Iterator<Item = usize> + use<'_> {
        let size = WINDOW_SIZES.iter().rposition(|&window| window <= wanted.len()).unwrap_or(0);
        let keys: Vec<u64> = wanted.iter().map(|line| key(line)).collect();
        let places =
            keys.windows(WINDOW_SIZES[size]).enumerate().map(|(offset, window)| (offset, self.places(size, window)));
        let (offset, rarest) = places.min_by_key(|(_, places)| places.len()).unwrap_or((0, &[]));
        let first = rarest.partition_point(|(_, at)| *at < from + offset);
        rarest[first..].iter().map(move |(_, at)| at - offset)
    }

    fn places(&self, size: usize, window: &[u64]) -> &[(u64, usize)] {
        let index = self.windows[size].get_or_init(|| {
            let keys = self.keys.get_or_init(|| self.lines.iter().map(|line| key(line)).collect());
            let mut index: Vec<(u64, usize)> = keys.windows(WINDOW_SIZES[size]).map(hash).zip(0..).collect();
            index.sort_unstable();
            index
        });
        let wanted = hash(window);
        &index[index.partition_point(|(key, _)| *key < wanted)..index.partition_point(|(key, _)| *key <= wanted)]
    }

    /// Shows the text that is most like `wanted`, around the first line that differs.
    pub fn describe_nearest(&self, wanted: &[&[u8]]) -> Option<String> {
        let start = self.most_lines_shared(wanted).or_else(|| self.most_alike(wanted))?;
        let differs = |same: fn(&[u8]) -> &[u8]| {
            (0..wanted.len()).find(|&at| self.lines.get(start + at).map(|line| same(line)) != Some(same(wanted[at])))
        };
        let offset = differs(trimmed).or_else(|| differs(<[u8]>::trim_ascii_end))?;
        let at = start + offset;
        let shown = at.saturating_sub(2)..(at + 3).min(self.lines.len());
        let nearest: String = shown.map(|at| format!("\n{:>5} | {}", at + 1, excerpt(self.lines[at]))).collect();
        let place =
            if at < self.lines.len() { format!("at line {}", at + 1) } else { "after the last line".to_owned() };
        Some(format!("It expects `{}` {place}, where the file has:{nearest}", excerpt(wanted[offset])))
    }

    fn most_lines_shared(&self, wanted: &[&[u8]]) -> Option<usize> {
        let mut votes = vec![0; self.lines.len()];
        for (offset, line) in wanted.iter().enumerate().filter(|(_, line)| !trimmed(line).is_empty()).take(50) {
            for (_, at) in self.places(0, &[key(line)]) {
                votes[at.saturating_sub(offset)] += 1;
            }
        }
        (0..votes.len()).rev().max_by_key(|&start| votes[start]).filter(|&start| votes[start] > 0)
    }

    fn most_alike(&self, wanted: &[&[u8]]) -> Option<usize> {
        let offset = wanted.iter().position(|line| !trimmed(line).is_empty())?;
        let line = excerpt(trimmed(wanted[offset]));
        let likeness = |found: &&[u8]| strsim::sorensen_dice(&line, &excerpt(trimmed(found)));
        let scores = self.lines.iter().take(20_000).map(likeness).enumerate();
        let (at, score) = scores.max_by(|(_, one), (_, other)| one.total_cmp(other))?;
        (score >= 0.4).then_some(at.saturating_sub(offset))
    }
}

/// A line without the space around it.
pub fn trimmed(line: &[u8]) -> &[u8] {
    without_bom(line).trim_ascii()
}

fn indentation(line: &[u8]) -> &[u8] {
    let line = without_bom(line);
    &line[..line.len() - line.trim_ascii_start().len()]
}

fn shift_between<'a>(wanted: &'a [u8], found: &'a [u8]) -> Option<Shift<'a>> {
    let deeper = found.strip_suffix(wanted).map(|add| Shift { add, remove: b"" });
    deeper.or_else(|| wanted.strip_suffix(found).map(|remove| Shift { add: b"", remove }))
}

fn folded(text: &[u8]) -> Cow<'_, [u8]> {
    let Some(text) = str::from_utf8(text).ok().filter(|text| !text.is_ascii()) else { return text.into() };
    let plain = |c| match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        c if c.is_whitespace() && !c.is_ascii() => ' ',
        c => c,
    };
    text.chars().map(plain).collect::<String>().into_bytes().into()
}

/// Lines that match with any tolerance have the same key.
fn key(line: &[u8]) -> u64 {
    hash(folded(trimmed(line)))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
