//! Guesses from their text which hunks rely on which. It only orders what the tests cannot tell apart.

use std::collections::HashSet;

use crate::draft::{Draft, HunkId};

const DEFINING_WORDS: [&str; 14] = [
    "fn", "def", "func", "function", "class", "struct", "enum", "trait", "type", "const", "mod", "define", "void",
    "int",
];

/// Whether `user` adds a mention of a name that `provider` defines.
pub(super) fn relies_on(draft: &Draft, user: &HunkId, provider: &HunkId) -> bool {
    let used = added_words(draft, user);
    let provided = added_words(draft, provider);
    let defined_by_user = defined(&used);
    let defined_by_provider = defined(&provided);
    used.iter().any(|word| defined_by_provider.contains(word) && !defined_by_user.contains(word))
}

fn defined<'a>(words: &[&'a [u8]]) -> HashSet<&'a [u8]> {
    let defines = |word: &[u8]| DEFINING_WORDS.iter().any(|known| known.as_bytes() == word);
    words.windows(2).filter(|pair| defines(pair[0])).map(|pair| pair[1]).collect()
}

fn added_words<'a>(draft: &'a Draft, id: &HunkId) -> Vec<&'a [u8]> {
    let Some(diff) = draft.get(&id.path).map(|change| change.diff()) else { return Vec::new() };
    let blocks = diff.hunks.get(id.index).into_iter().flat_map(|hunk| diff.blocks_of(hunk));
    let is_gap = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric() && *byte != b'_';
    blocks.flat_map(|block| diff.new.span(block.new.clone()).split(is_gap)).filter(|word| !word.is_empty()).collect()
}
