//! Finds the words that differ between a line and the one that it replaces.

use std::ops::Range;

use bstr::ByteSlice;
use similar::{Algorithm, DiffTag};

/// Longer lines are compared by their common start and end alone.
const MAX_WORD_DIFF_BYTES: usize = 1_000;
/// Only the start of a very long line is drawn, so no more than this is compared.
const MAX_COMPARED_BYTES: usize = 1 << 16;

/// The parts of `text` that `other` lacks; none if the two have too little in common for that to help.
pub fn changed_words(text: &[u8], other: &[u8]) -> Vec<Range<usize>> {
    if text.len().max(other.len()) > MAX_WORD_DIFF_BYTES {
        let start = common_length(text.iter(), other.iter());
        let end = text.len() - common_length(text[start..].iter().rev(), other[start..].iter().rev());
        return Vec::from_iter((start < end).then_some(start..end));
    }
    let ours = words(text);
    let mut changed: Vec<Range<usize>> = Vec::new();
    let mut at = 0;
    let mut shared = 0;
    for operation in similar::capture_diff_slices(Algorithm::Myers, &words(other), &ours) {
        let length: usize = ours.get(operation.new_range()).unwrap_or_default().iter().map(|word| word.len()).sum();
        match changed.last_mut() {
            _ if operation.tag() == DiffTag::Equal => shared += text[at..at + length].trim().len(),
            Some(last) if last.end == at => last.end += length,
            _ if length > 0 => changed.push(at..at + length),
            _ => {}
        }
        at += length;
    }
    let shorter = text.trim().len().min(other.trim().len());
    if 4 * shared >= shorter { changed } else { Vec::new() }
}

fn common_length<'a>(ours: impl Iterator<Item = &'a u8>, theirs: impl Iterator<Item = &'a u8>) -> usize {
    ours.zip(theirs).take(MAX_COMPARED_BYTES).take_while(|(ours, theirs)| ours == theirs).count()
}

/// Each byte that is not part of a word counts as a word by itself.
fn words(text: &[u8]) -> Vec<&[u8]> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    text.chunk_by(|one, next| in_word(one) && in_word(next)).collect()
}
