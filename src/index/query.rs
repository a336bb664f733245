//! What a request is searched for.

use std::collections::HashMap;
use std::path::Path;

use super::words::{Word, identifiers, parts};

/// A pasted log can be of any length. Its start says what it is about.
const MAX_TEXT_BYTES: usize = 32 << 10;
const MAX_WORDS: usize = 128;

/// Weights, where a plain word has 1.
const QUOTED: f32 = 1.3;
const PART_OF_A_NAME: f32 = 0.6;
const TWO_WORDS_JOINED: f32 = 0.7;

/// Rare in code, so they would count for much, but they say nothing of where to look.
const FILLER: &str = "a about add added again all also an and any are as at be been before bug but by can could did do \
    does don done fix fixed for from go had has have hello hi how if in into is issue it its just let like longer look \
    make me more my need no not now of ok okay on only or our please should so some than thank that the their them then \
    there these they this to too up us use using want was we were what when where which while why will with would yes you";

pub(super) struct Query<'a> {
    /// Each word once, with its weight.
    words: Vec<(Word, f32)>,
    /// What is written like a path, under its last name.
    paths: HashMap<&'a str, Vec<&'a Path>>,
}

impl<'a> Query<'a> {
    pub fn new(request: &'a str) -> Self {
        let request = &request[..request.floor_char_boundary(MAX_TEXT_BYTES)];
        let filler: Vec<Word> = FILLER.split(' ').map(|word| Word::of(word.as_bytes())).collect();
        let mut words: Vec<(Word, f32)> = Vec::new();
        let mut add = |word: Word, weight: f32| match words.iter().position(|(known, _)| *known == word) {
            Some(at) => words[at].1 = weight.max(words[at].1),
            None if words.len() < MAX_WORDS && !filler.contains(&word) => words.push((word, weight)),
            None => {}
        };
        for (index, stretch) in request.split('`').enumerate() {
            let weight = if index % 2 == 1 { QUOTED } else { 1.0 };
            let mut previous: Option<&[u8]> = None;
            for identifier in identifiers(stretch.as_bytes()) {
                add(Word::of(identifier), weight);
                if parts(identifier).nth(1).is_some() {
                    for part in parts(identifier).filter(|part| part.len() > 1) {
                        add(Word::of(part), weight * PART_OF_A_NAME);
                    }
                }
                // Prose writes apart what code writes as one name.
                let before = previous.replace(identifier).filter(|before| !filler.contains(&Word::of(before)));
                if let Some(before) = before.filter(|_| !filler.contains(&Word::of(identifier))) {
                    add(Word::of(&[before, identifier].concat()), TWO_WORDS_JOINED);
                }
            }
        }

        let mut paths: HashMap<&str, Vec<&Path>> = HashMap::new();
        for written in request.split(|letter: char| !(letter.is_alphanumeric() || "_-./+".contains(letter))) {
            let written = written.trim_start_matches("./").trim_end_matches(['.', '/']);
            if written.contains(['.', '/']) {
                paths.entry(written.rsplit('/').next().unwrap_or(written)).or_default().push(Path::new(written));
            }
        }
        Self { words, paths }
    }

    pub fn words(&self) -> &[(Word, f32)] {
        &self.words
    }

    pub fn is_about_tests(&self) -> bool {
        self.words.iter().any(|(word, _)| *word == Word::of(b"test"))
    }

    /// Whether the request gives the end of this path or, as a stack trace does, a longer one.
    pub fn names(&self, path: &Path) -> bool {
        let written = path.file_name().and_then(|name| self.paths.get(name.to_str()?));
        written.is_some_and(|written| written.iter().any(|written| path.ends_with(written) || written.ends_with(path)))
    }
}
