//! What the map knows of one file.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::definitions::{definitions, short_name};
use super::language::Language;
use super::words::Words;
use crate::repo::{RelPath, Stamp, Version};

/// Larger files are data or generated, and are left out.
pub const MAX_INDEXED_BYTES: u64 = 1 << 20;
/// The start of a text in no known language says what it is about; the rest would only cost memory.
const OTHER_TEXT_BYTES: usize = 32 << 10;
/// Text whose lines are longer than this on average is minified.
const MINIFIED_LINE_BYTES: usize = 1_000;

/// The files at one moment, in the order of their paths.
pub type Files = Arc<[Arc<File>]>;

/// Where `files` has `path` and all that is below it.
pub fn range_of(files: &[Arc<File>], path: &Path) -> Range<usize> {
    let start = files.partition_point(|file| *file.path < *path);
    start..start + files[start..].partition_point(|file| file.path.starts_with(path))
}

#[derive(Debug)]
pub struct File {
    pub path: RelPath,
    pub stamp: Stamp,
    /// Empty until the file has been read. A file that changes gets a new `File`.
    pub(super) contents: OnceLock<Contents>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Contents {
    /// `names` has one definition a line.
    Text {
        names: Box<str>,
        words: Words,
    },
    Skipped(Skipped),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Skipped {
    TooLarge,
    Binary,
    Unreadable,
}

impl Contents {
    fn of(path: &Path, version: &Version) -> Self {
        let bytes = version.bytes();
        if bytes.len() as u64 > MAX_INDEXED_BYTES {
            return Self::Skipped(Skipped::TooLarge);
        } else if !version.is_text() {
            return Self::Skipped(Skipped::Binary);
        }
        let is_minified = bytes.len() / (bytes.find_iter("\n").count() + 1) > MINIFIED_LINE_BYTES;
        let (found, text) = match Language::of(path) {
            _ if is_minified => (Vec::new(), &[][..]),
            Some(language) => (definitions(language, bytes), bytes),
            None => (Vec::new(), &bytes[..bytes.len().min(OTHER_TEXT_BYTES)]),
        };
        let names: Vec<&str> = found.iter().map(|definition| definition.name.as_str()).collect();
        Self::Text { words: Words::of(text, names.iter().map(|name| short_name(name))), names: names.join("\n").into() }
    }
}

impl File {
    pub(super) fn unread(path: RelPath, stamp: Stamp) -> Self {
        Self { path, stamp, contents: OnceLock::new() }
    }

    pub(super) fn cached(path: RelPath, stamp: Stamp, contents: Contents) -> Self {
        Self { path, stamp, contents: contents.into() }
    }

    pub(super) fn contents(&self) -> Option<&Contents> {
        self.contents.get()
    }

    /// For searching one file that the map may not list.
    pub fn unlisted(path: RelPath) -> Arc<Self> {
        Arc::new(Self::unread(path, Stamp::default()))
    }

    /// A file of the draft.
    pub(super) fn drafted(path: &RelPath, version: &Version) -> Self {
        let stamp = Stamp::of_size(version.bytes().len() as u64);
        Self { path: path.clone(), stamp, contents: Contents::of(path, version).into() }
    }

    pub(super) fn read(&self, root: &Path) {
        self.contents.get_or_init(|| {
            if self.stamp.size > MAX_INDEXED_BYTES {
                return Contents::Skipped(Skipped::TooLarge);
            }
            match Version::read(&root.join(&self.path)) {
                Ok(Some(version)) => Contents::of(&self.path, &version),
                _ => Contents::Skipped(Skipped::Unreadable),
            }
        });
    }

    pub fn is_read(&self) -> bool {
        self.contents.get().is_some()
    }

    pub fn skipped(&self) -> Option<Skipped> {
        if let Some(Contents::Skipped(reason)) = self.contents.get() { Some(*reason) } else { None }
    }

    pub fn language(&self) -> Option<Language> {
        Language::of(&self.path)
    }

    /// What it defines, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.name_lines().split_terminator('\n')
    }

    pub(super) fn name_lines(&self) -> &str {
        if let Some(Contents::Text { names, .. }) = self.contents.get() { names } else { "" }
    }

    pub(super) fn words(&self) -> Option<&Words> {
        if let Some(Contents::Text { words, .. }) = self.contents.get() { Some(words) } else { None }
    }
}
