//! Fuzzy search among the names of files and definitions, quick enough for each key.
//!
//! Scoring a million names would take many frames. So they are laid end to end, the shortest first, and only
//! the first that hold the query, whole or scattered, are scored.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bstr::ByteSlice;
use memchr::memmem::Finder;
use nucleo_matcher::pattern::{Atom, AtomKind, CaseMatching, Normalization};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use super::definitions::short_name;
use super::file::{File, Files};
use super::priors::{Tests, prior, recent};
use crate::repo::{Layer, RelPath};

const SHOWN: usize = 30;
/// How many names of one table are scored.
const SCORED: usize = 400;
/// How many files can be offered for one name of a definition. `FILE#NAME` reaches the others.
const SAME_NAME: u8 = 4;
/// Up to this many changed files are searched separately, at each key. With more, a new catalog is due.
const MAX_BEHIND: usize = 64;
const MAX_QUERY_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    pub path: RelPath,
    pub definition: Option<String>,
}

#[derive(Default)]
pub struct Catalog {
    files: Files,
    /// How many of them had not been read.
    unread: usize,
    file_names: Table,
    paths: Table,
    definitions: Table,
}

#[derive(Default)]
struct Table {
    /// The names in lower case, each ended by a line break.
    text: Vec<u8>,
    rows: Vec<Row>,
    /// Which letters each row has.
    letters: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Row {
    start: u32,
    file: u32,
    /// For a definition, where its name is among the file's.
    offset: u32,
}

/// A bit for each letter that `text` has. Other bytes share the six highest bits.
fn letters_of(text: &[u8]) -> u32 {
    let mut set = 0;
    for letter in text {
        set |= 1 << if letter.is_ascii_lowercase() { letter - b'a' } else { 26 + letter % 6 };
    }
    set
}

impl Table {
    /// From each name, its file and its offset.
    fn new(mut names: Vec<(&[u8], usize, usize)>) -> Self {
        names.sort_by_key(|(name, ..)| name.len());
        let mut text = Vec::with_capacity(names.iter().map(|(name, ..)| name.len() + 1).sum());
        let mut rows = Vec::with_capacity(names.len());
        let mut letters = Vec::with_capacity(names.len());
        for (name, file, offset) in names {
            let start = text.len();
            text.extend(name.iter().map(u8::to_ascii_lowercase));
            letters.push(letters_of(&text[start..]));
            text.push(b'\n');
            rows.push(Row { start: start as u32, file: file as u32, offset: offset as u32 });
        }
        Self { text, rows, letters }
    }

    fn name(&self, row: usize) -> &[u8] {
        let end = self.rows.get(row + 1).map_or(self.text.len(), |next| next.start as usize);
        &self.text[self.rows[row].start as usize..end]
    }

    /// `query` is in lower case.
    fn search(&self, query: &[u8]) -> impl Iterator<Item = Row> {
        let row_at = |at: usize| self.rows.partition_point(|row| row.start as usize <= at) - 1;
        let mut found: BTreeSet<usize> = Finder::new(query).find_iter(&self.text).take(SCORED).map(row_at).collect();
        if found.len() < SHOWN {
            let wanted = letters_of(query);
            let is_scattered_in = |row: &usize| {
                let mut rest = self.name(*row).iter();
                query.iter().all(|letter| rest.any(|other| other == letter))
            };
            let rows = self.letters.iter().enumerate().filter(|(_, letters)| *letters & wanted == wanted);
            found.extend(rows.map(|(row, _)| row).filter(is_scattered_in).take(2 * SCORED));
        }
        found.into_iter().map(|row| self.rows[row])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Targets {
    Files,
    FilesAndDefinitions,
}

/// A file, and perhaps one of its definitions.
type Candidate<'a> = (&'a File, Option<&'a str>);

impl Catalog {
    pub fn new(files: Files) -> Self {
        let unread = files.iter().filter(|file| !file.is_read()).count();
        let paths = || files.iter().map(|file| file.path.as_bytes()).zip(0..);
        let file_names = paths().map(|(path, at)| (path.rsplit_once_str("/").map_or(path, |(_, name)| name), at, 0));
        let mut names = Vec::new();
        let mut seen = HashMap::<&str, u8>::new();
        for (at, file) in files.iter().enumerate() {
            let mut offset = 0;
            for name in file.names() {
                let count = seen.entry(name).or_default();
                if *count < SAME_NAME {
                    *count += 1;
                    names.push((name.as_bytes(), at, offset));
                }
                offset += name.len() + 1;
            }
        }
        drop(seen);
        let file_names = Table::new(file_names.collect());
        let definitions = Table::new(names);
        let paths = Table::new(paths().map(|(path, at)| (path, at, 0)).collect());
        Self { files, unread, file_names, paths, definitions }
    }

    /// Whether one made from `files` now would give better answers.
    pub fn is_behind(&self, files: &Files) -> bool {
        let (gone, new) = self.changes(files);
        gone.len().max(new.len()) > MAX_BEHIND || (self.unread > 0 && files.iter().all(|file| file.is_read()))
    }

    /// The places of this catalog's files that `files` lacks, and the files that only `files` has.
    fn changes(&self, files: &Files) -> (Vec<usize>, Vec<Arc<File>>) {
        let mut gone = Vec::new();
        let mut new = Vec::new();
        let mut own = 0;
        let mut other = 0;
        loop {
            let order = match (self.files.get(own), files.get(other)) {
                (None, None) => return (gone, new),
                (Some(old), Some(now)) if Arc::ptr_eq(old, now) => {
                    own += 1;
                    other += 1;
                    continue;
                }
                (Some(old), Some(now)) => old.path.cmp(&now.path),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            if order.is_le() {
                gone.push(own);
                own += 1;
            }
            if order.is_ge() {
                new.push(files[other].clone());
                other += 1;
            }
        }
    }

    /// What `query` may mean among `files`, which are newer than the catalog and have `draft` laid over them.
    /// `FILE#NAME` looks among the definitions of the files that match `FILE`.
    pub fn complete(&self, files: &Files, draft: &Layer, query: &str) -> Vec<Completion> {
        let (gone, mut new) = self.changes(files);
        new.truncate(8 * MAX_BEHIND);
        let fresh = Self::new(new.into());
        let search = |query: &str, targets: Targets| {
            let mut found = self.candidates(query, targets, &gone);
            found.extend(fresh.candidates(query, targets, &[]));
            best(found, query)
        };
        let found = match query.split_once('#') {
            _ if query.len() > MAX_QUERY_BYTES => Vec::new(),
            None if query.is_empty() => {
                let recently_changed = recent(files, draft).into_iter().map(|(at, _)| &*files[at]);
                let shortest = search("", Targets::Files).into_iter().map(|(file, _)| file);
                recently_changed.chain(shortest).map(|file| (file, None)).collect()
            }
            None => search(query, Targets::FilesAndDefinitions),
            Some(("", name)) => search(name, Targets::FilesAndDefinitions)
                .into_iter()
                .filter(|(_, definition)| definition.is_some())
                .collect(),
            Some((file, name)) => {
                let mut within = search(file, Targets::Files);
                if within.iter().any(|(found, _)| found.path.as_bytes() == file.as_bytes()) {
                    within.retain(|(found, _)| found.path.as_bytes() == file.as_bytes());
                }
                let all = within.into_iter().take(5).flat_map(|(file, _)| file.names().map(move |it| (file, Some(it))));
                if name.is_empty() { all.take(SHOWN).collect() } else { best(all.collect(), name) }
            }
        };
        let mut completions = Vec::new();
        for (file, definition) in found {
            let completion = Completion { path: file.path.clone(), definition: definition.map(str::to_owned) };
            if completions.len() < SHOWN && !completions.contains(&completion) {
                completions.push(completion);
            }
        }
        completions
    }

    fn candidates(&self, query: &str, targets: Targets, gone: &[usize]) -> Vec<Candidate<'_>> {
        // An empty query would match past the last row. A line break ends every row, and so matches each once.
        let query = if query.is_empty() { b"\n".to_vec() } else { query.as_bytes().to_ascii_lowercase() };
        let is_present = |row: &Row| gone.binary_search(&(row.file as usize)).is_err();
        let files = self.file_names.search(&query).chain(self.paths.search(&query)).filter(is_present);
        let files: BTreeSet<u32> = files.map(|row| row.file).collect();
        let mut found: Vec<Candidate<'_>> = files.into_iter().map(|at| (&*self.files[at as usize], None)).collect();
        if targets == Targets::FilesAndDefinitions {
            found.extend(self.definitions.search(&query).filter(is_present).map(|row| {
                let file = &*self.files[row.file as usize];
                (file, file.name_lines()[row.offset as usize..].split('\n').next())
            }));
        }
        found
    }
}

fn best<'a>(candidates: Vec<Candidate<'a>>, query: &str) -> Vec<Candidate<'a>> {
    let atom = Atom::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy, false);
    let mut config = Config::DEFAULT.match_paths();
    config.prefer_prefix = true;
    let mut matcher = Matcher::new(config);
    let mut buffer = Vec::new();
    let mut fit = |text: &str| atom.score(Utf32Str::new(text, &mut buffer), &mut matcher).map(u32::from);
    let mut score = |(file, definition): &Candidate<'_>| {
        let path = file.path.to_string_lossy();
        let whole = definition.unwrap_or(&path);
        let last = definition.map_or_else(|| whole.rsplit('/').next().unwrap_or(whole), short_name);
        let stem = last.split('.').next().unwrap_or(last);
        let is_exact = [whole, last, stem].iter().any(|name| name.eq_ignore_ascii_case(query));
        // In nucleo's units, a matched letter is worth 16.
        let bonus = 32 * u32::from(is_exact) + 8 * u32::from(definition.is_none());
        Some((fit(last).map(|fit| fit + 16).or_else(|| fit(whole))? + bonus, whole.len()))
    };
    let mut scored: Vec<_> = candidates.into_iter().filter_map(|found| Some((score(&found)?, found))).collect();
    scored.sort_by_key(|((score, length), _)| (Reverse(*score), *length));
    scored.truncate(4 * SHOWN);
    scored.sort_by_cached_key(|((score, _), (file, _))| Reverse(score + (16.0 * prior(file, Tests::Unwanted)) as u32));
    scored.into_iter().map(|(_, found)| found).collect()
}
