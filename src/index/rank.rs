//! Orders the files for a request: what it names, what was changed recently, and what those refer to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bstr::ByteSlice;

use super::definitions::{Definition, definitions, short_name};
use super::file::{File, MAX_INDEXED_BYTES};
use super::grammars::Shape;
use super::priors::{Tests, importance, prior, recent};
use super::query::Query;
use super::words::{Word, Words, each_word, identifiers, is_in_identifier, parts};
use crate::repo::{Version, View};

/// How many of the best files are followed to what they refer to.
const SEEDS: usize = 3;
/// A name that more files than this define, such as `new`, leads nowhere.
const MAX_DEFINERS: usize = 3;

/// What a word of the request adds to a file's score for occurring in these places, beside its count in the text.
const IN_A_DEFINITIONS_NAME: f32 = 0.5;
const AS_A_DEFINITIONS_NAME: f32 = 0.7;
const IN_THE_FILES_NAME: f32 = 2.0;
const IN_THE_FOLDERS_NAME: f32 = 0.8;
/// The most that a file gains by a recent change and by being referred to, where the best match scores 1.
const RECENT: f32 = 0.45;
const REFERRED: f32 = 0.25;

pub(super) struct Ranking<'a> {
    files: &'a [Arc<File>],
    view: View<'a>,
    /// The request's words, each weighted by how rare it is in the project.
    weights: Vec<(Word, f32)>,
    /// For each file. The best match of the request's words has 1.
    scores: Vec<f32>,
    /// How much of the score comes from the request itself.
    matches: Vec<f32>,
    /// The names for which a file was referred to.
    referred: BTreeMap<usize, BTreeSet<&'a str>>,
}

/// A file as it is now, and its definitions, the most relevant first.
pub(super) struct Opened {
    pub version: Version,
    pub definitions: Vec<(Definition, f32)>,
}

/// BM25's measure: repeats count for less and less, and for less in a text that is `length` times the usual.
fn saturated(count: f32, length: f32) -> f32 {
    let k1 = 1.5;
    let b = 0.5;
    count * (k1 + 1.0) / (count + k1 * (1.0 - b + b * length))
}

impl<'a> Ranking<'a> {
    pub fn new(files: &'a [Arc<File>], view: View<'a>, request: &str) -> Self {
        let query = Query::new(request);
        let (weights, mut matches) = match_words(files, &query);
        let named: Vec<usize> = (0..files.len()).filter(|at| query.names(&files[*at].path)).collect();
        let mut namesakes: HashMap<_, f32> = HashMap::new();
        for at in &named {
            *namesakes.entry(files[*at].path.file_name()).or_default() += 1.0;
        }
        // Of many files called `mod.rs`, the request's other words have to pick one.
        for at in named {
            matches[at] += 1.5 / namesakes[&files[at].path.file_name()];
        }

        let mut ranking = Self { files, view, weights, scores: matches.clone(), matches, referred: BTreeMap::new() };
        let mut seeds: Vec<usize> = ranking.best(SEEDS);
        for (place, (at, weight)) in recent(files, view.layer).into_iter().enumerate() {
            ranking.scores[at] += RECENT * weight * prior(&files[at], Tests::Wanted);
            if place < SEEDS && !seeds.contains(&at) {
                seeds.push(at);
            }
        }
        ranking.follow_references(&seeds);
        ranking
    }

    /// Raises the project's most used files a little, for a request that matches few.
    pub fn add_importance(&mut self) {
        for (score, importance) in self.scores.iter_mut().zip(importance(self.files)) {
            *score += 0.1 * importance;
        }
    }

    /// Whether the request itself matches the file nearly as well as it matches any.
    pub fn is_good_match(&self, at: usize) -> bool {
        self.matches[at] > 0.6
    }

    /// The files that have any score, the best first.
    pub fn best(&self, most: usize) -> Vec<usize> {
        let is_listed = |at: &usize| self.scores[*at] > 0.0 && self.files[*at].skipped().is_none();
        let mut order: Vec<usize> = (0..self.files.len()).filter(is_listed).collect();
        order.sort_by(|one, other| self.scores[*other].total_cmp(&self.scores[*one]));
        order.truncate(most);
        order
    }

    pub fn open(&self, at: usize) -> Option<Opened> {
        let file = &self.files[at];
        let language = file.language().filter(|_| !file.is_read() || file.names().next().is_some())?;
        let version = self.view.read(&file.path).ok()??;
        let source = Some(version.bytes()).filter(|bytes| bytes.len() as u64 <= MAX_INDEXED_BYTES)?;
        let weigh = |definition: Definition| {
            let is_referred = self.referred.get(&at).is_some_and(|names| names.contains(short_name(&definition.name)));
            let relevance = self.relevance(&definition, source) + if is_referred { 2.0 } else { 0.0 };
            (definition, relevance)
        };
        let mut definitions: Vec<_> = definitions(language, source).into_iter().map(weigh).collect();
        // Where the request does not decide, the largest definitions say most about a file.
        definitions.sort_by(|one, other| other.1.total_cmp(&one.1).then(other.0.bytes.len().cmp(&one.0.bytes.len())));
        Some(Opened { version, definitions })
    }

    fn relevance(&self, definition: &Definition, source: &[u8]) -> f32 {
        let name = short_name(&definition.name);
        // A class has every word of its methods, and would always beat them.
        let text = if definition.shape == Shape::Container { None } else { source.get(definition.bytes.clone()) };
        let words = Words::of(text.unwrap_or_default(), [name].into_iter());
        let strength = |(word, weight): &(Word, f32)| {
            let used = words.find(*word)?;
            let in_name = f32::from(u8::from(used.is_in_a_name()) + u8::from(used.is_a_name()));
            Some(weight * (saturated(used.count(), words.total() as f32 / 100.0) + in_name))
        };
        self.weights.iter().filter_map(strength).sum()
    }

    /// Raises the files that define what the relevant parts of `seeds` use.
    fn follow_references(&mut self, seeds: &[usize]) {
        let opened: Vec<(usize, Opened)> = seeds.iter().filter_map(|at| Some((*at, self.open(*at)?))).collect();
        let mut used: HashMap<&[u8], Vec<usize>> = HashMap::new();
        for (seed, Opened { version, definitions }) in &opened {
            let relevant = definitions.iter().take(4).filter(|(_, relevance)| *relevance > 0.0);
            let mut texts: Vec<&[u8]> = relevant.filter_map(|(it, _)| version.bytes().get(it.bytes.clone())).collect();
            if texts.is_empty() {
                texts.push(version.bytes());
            }
            for name in texts.into_iter().flat_map(references).collect::<BTreeSet<_>>() {
                used.entry(name).or_default().push(*seed);
            }
        }
        if used.is_empty() {
            return;
        }
        let mut definers: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
        for (at, file) in self.files.iter().enumerate() {
            for name in file.names().map(short_name).filter(|name| used.contains_key(name.as_bytes())) {
                definers.entry(name).or_default().insert(at);
            }
        }
        let family = |at: usize| self.files[at].language().map(|language| language.family());
        let mut pull: BTreeMap<usize, f32> = BTreeMap::new();
        for (name, definers) in definers.iter().filter(|(_, definers)| definers.len() <= MAX_DEFINERS) {
            for seed in used[name.as_bytes()].iter().filter(|seed| !definers.contains(seed)) {
                for at in definers.iter().filter(|at| family(**at) == family(*seed)) {
                    *pull.entry(*at).or_default() += self.scores[*seed].min(1.0) / definers.len() as f32;
                    self.referred.entry(*at).or_default().insert(name);
                }
            }
        }
        for (at, pull) in pull {
            self.scores[at] += REFERRED * prior(&self.files[at], Tests::Unwanted) * pull / (pull + 1.0);
        }
    }
}

/// The identifiers in `text` that are written like code. A plain word may be from a comment, unless it is called.
fn references(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| !is_in_identifier(*byte)).filter_map(|piece| {
        let name = identifiers(piece).next()?;
        (piece.ends_with(b"(") || name[0].is_ascii_uppercase() || parts(name).nth(1).is_some()).then_some(name)
    })
}

/// Gives each word's weight, and how well each file has the words: in its text, its definitions' names and its path.
fn match_words(files: &[Arc<File>], query: &Query<'_>) -> (Vec<(Word, f32)>, Vec<f32>) {
    let lengths = files.iter().filter_map(|file| file.words()).map(|words| u64::from(words.total()));
    let usual_length = (lengths.sum::<u64>() as f32 / files.len().max(1) as f32).max(1.0);
    // Each word's files, and how strongly they have it.
    let mut found: Vec<Vec<(u32, f32)>> = vec![Vec::new(); query.words().len()];
    let mut folder = &b""[..];
    let mut in_folder = Vec::new();
    let mut in_name = Vec::new();
    for (at, file) in files.iter().enumerate() {
        let path = file.path.as_bytes();
        let (own_folder, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
        if own_folder != folder {
            folder = own_folder;
            in_folder = Vec::new();
            each_word(folder, |word| in_folder.push(word));
        }
        in_name.clear();
        each_word(name.rsplit_once_str(".").map_or(name, |(stem, _)| stem), |word| in_name.push(word));
        for ((word, _), found) in query.words().iter().zip(&mut found) {
            let in_text = file.words().and_then(|words| Some((words.find(*word)?, words.total())));
            let in_text = in_text.map_or(0.0, |(used, length)| {
                saturated(used.count(), length as f32 / usual_length)
                    + IN_A_DEFINITIONS_NAME * f32::from(used.is_in_a_name())
                    + AS_A_DEFINITIONS_NAME * f32::from(used.is_a_name())
            });
            let strength = in_text
                + IN_THE_FILES_NAME * f32::from(in_name.contains(word))
                + IN_THE_FOLDERS_NAME * f32::from(in_folder.contains(word));
            if strength > 0.0 {
                found.push((at as u32, strength));
            }
        }
    }

    let mut weights = Vec::new();
    let mut scores = vec![0.0; files.len()];
    for ((word, weight), found) in query.words().iter().zip(found) {
        let with = found.len() as f32;
        let all = files.len() as f32;
        let weight = weight * (1.0 + (all - with + 0.5) / (with + 0.5)).ln();
        for (at, strength) in found {
            scores[at as usize] += weight * strength;
        }
        weights.push((*word, weight));
    }
    let tests = if query.is_about_tests() { Tests::Wanted } else { Tests::Unwanted };
    for (score, file) in scores.iter_mut().zip(files).filter(|(score, _)| **score > 0.0) {
        *score *= prior(file, tests);
    }
    let best = scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    for score in &mut scores {
        *score /= best;
    }
    (weights, scores)
}
