//! How much a file is likely to matter, whatever the request: its kind, when it changed, and who uses it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::file::File;
use super::words::{Word, identifiers, parts};
use crate::repo::Layer;

const TEST_WORDS: [&str; 7] = ["test", "tests", "spec", "specs", "testdata", "fixtures", "conftest"];
const SIDE_FOLDERS: [&str; 8] = ["example", "examples", "bench", "benches", "benchmark", "benchmarks", "doc", "docs"];
const COPY_FOLDERS: [&str; 7] = ["vendor", "_vendor", "vendored", "third_party", "dist", "generated", "build"];
/// Code in a language that the map has no grammar for.
const OTHER_CODE: [&str; 22] = [
    "rb", "php", "cs", "kt", "swift", "scala", "sh", "lua", "zig", "dart", "ex", "erl", "hs", "ml", "vue", "svelte",
    "sql", "m", "pl", "jl", "r", "clj",
];

/// More files than this that changed within a minute were checked out or formatted, not worked on.
const MAX_RECENT: usize = 30;
/// In nanoseconds.
const MINUTE: i64 = 60_000_000_000;
const HALF_LIFE: f32 = (3 * 24 * 60 * MINUTE) as f32;

/// Whether the request is about tests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tests {
    Wanted,
    Unwanted,
}

/// 1 for the project's own code; less for tests, examples, copies, prose and data.
pub(super) fn prior(file: &File, tests: Tests) -> f32 {
    let is_among = |list: &[&str], name: &[u8]| list.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    let path = file.path.as_bytes();
    let is_under = |list: &[&str]| path.rsplit(|byte| *byte == b'/').skip(1).any(|folder| is_among(list, folder));
    let is_code = file.language().is_some()
        || file.path.extension().is_some_and(|ending| is_among(&OTHER_CODE, ending.as_encoded_bytes()));
    let is_test = || identifiers(path).flat_map(parts).any(|part| is_among(&TEST_WORDS, part));
    let place = if is_under(&COPY_FOLDERS) || path.ends_with(b".d.ts") {
        0.3
    } else if is_test() {
        if tests == Tests::Wanted { 0.9 } else { 0.5 }
    } else if is_under(&SIDE_FOLDERS) {
        0.5
    } else {
        1.0
    };
    if is_code { place } else { place * 0.45 }
}

/// The files that were changed recently, each with a weight up to 1, the heaviest first. The draft's come first.
pub(super) fn recent(files: &[Arc<File>], draft: &Layer) -> Vec<(usize, f32)> {
    let drafted = draft.keys().filter_map(|path| files.binary_search_by(|file| file.path.cmp(path)).ok());
    let mut newest: Vec<(Reverse<i64>, usize)> = (files.iter().enumerate())
        .filter(|(_, file)| file.stamp.modified > 0 && file.skipped().is_none())
        .map(|(at, file)| (Reverse(file.stamp.modified), at))
        .collect();
    if newest.len() > MAX_RECENT {
        newest.select_nth_unstable(MAX_RECENT);
        newest.truncate(MAX_RECENT + 1);
    }
    newest.sort_unstable();
    let bulk_time = newest.last().map_or(0, |(time, _)| time.0);
    let now = Timestamp::now().as_nanosecond() as i64;
    let saved = newest.iter().take_while(|(time, _)| time.0 - bulk_time > MINUTE);
    let saved = saved.map(|(time, at)| (*at, 0.5_f32.powf((now - time.0).max(0) as f32 / HALF_LIFE)));
    let in_order = drafted.take(MAX_RECENT).map(|at| (at, 1.0)).chain(saved).enumerate();
    in_order.map(|(place, (at, weight))| (at, weight * 4.0 / (4 + place) as f32)).collect()
}

/// For each file, from 0 to 1: how widely the names that only it defines are used, and how lately it changed.
pub fn importance(files: &[Arc<File>]) -> Vec<f32> {
    let all_words = || files.iter().enumerate().flat_map(|(at, file)| file.words().map(|words| (at, words)));
    // Each name's one definer, if it has one, and how many files use it.
    let mut names: HashMap<Word, (Option<usize>, u32)> = HashMap::new();
    for (at, words) in all_words() {
        for (word, _) in words.iter().filter(|(_, used)| used.is_a_name()) {
            names.entry(word).and_modify(|(definer, _)| *definer = None).or_insert((Some(at), 0));
        }
    }
    for (word, _) in all_words().flat_map(|(_, words)| words.iter()) {
        if let Some((_, users)) = names.get_mut(&word) {
            *users += 1;
        }
    }
    // Whole numbers, since the order of a hash map must not show in the sum.
    let mut uses = vec![0_u64; files.len()];
    for (definer, users) in names.into_values() {
        if let Some(at) = definer {
            uses[at] += u64::from(users.max(1).ilog2());
        }
    }
    let most = uses.iter().copied().max().unwrap_or(0).max(1) as f32;
    let score =
        |(file, uses): (&Arc<File>, u64)| prior(file, Tests::Unwanted) * (0.1 + 0.7 * (uses as f32 / most).sqrt());
    let mut scores: Vec<f32> = files.iter().zip(uses).map(score).collect();
    for (at, weight) in recent(files, &Layer::new()) {
        scores[at] += 0.2 * weight;
    }
    scores
}
