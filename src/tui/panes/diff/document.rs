//! The Diff pane's own copy of the draft, as files, hunks and rows.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::rows::{Format, Row, folded_rows, hunk_rows, starts_folded};
use crate::draft::{Change, Diff, Draft, History, Hunk, Tally};
use crate::repo::RelPath;

const CACHED_HUNKS: usize = 500;

/// A hunk of a file. A folded file has only the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HunkIndex {
    pub file: usize,
    pub index: usize,
}

impl HunkIndex {
    pub fn first_of(file: usize) -> Self {
        Self { file, index: 0 }
    }
}

pub struct File {
    pub change: Arc<Change>,
    pub tally: Tally,
    pub is_folded: bool,
}

/// Names a hunk by its content, so that it can be found in a later draft.
pub struct Bookmark {
    change: Arc<Change>,
    index: usize,
}

/// How closely the hunk that a bookmark leads to matches the one that was marked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    SameFile,
    /// The file has changed elsewhere.
    SameLines,
    /// The marked hunk is not in the file now, and this one is the most like it.
    Nearest,
}

#[derive(Default)]
pub struct Document {
    /// In the order of their paths.
    files: Vec<File>,
    history: Arc<History>,
    /// Whether each file that the user has folded or unfolded is folded.
    folds: BTreeMap<RelPath, bool>,
    format: Format,
    rows: RefCell<HashMap<HunkIndex, Rc<Vec<Row>>>>,
    mixed: RefCell<HashMap<HunkIndex, bool>>,
}

impl Document {
    /// Takes a new copy of the draft. Returns whether any row has changed, and not only decisions.
    pub fn refresh(&mut self, draft: &Draft) -> bool {
        let earlier = std::mem::take(&mut self.files);
        let mut rows_changed = earlier.len() != draft.changes().len();
        for change in draft.changes().cloned() {
            // Most files are where they were, and searching for each would slow every frame of a large draft.
            let in_place = earlier.get(self.files.len()).filter(|file| file.change.path == change.path);
            let search = || earlier.binary_search_by(|file| file.change.path.cmp(&change.path)).ok();
            let known = in_place.or_else(|| earlier.get(search()?));
            let same_lines = known.filter(|file| Arc::ptr_eq(file.change.diff(), change.diff()));
            rows_changed |= same_lines.is_none_or(|file| file.change.notes != change.notes);
            let tally = match same_lines {
                Some(file) if Arc::ptr_eq(&file.change, &change) => file.tally,
                _ => change.tally(),
            };
            let is_folded = match same_lines {
                Some(file) => file.is_folded,
                None => self.folds.get(&change.path).copied().unwrap_or_else(|| starts_folded(&change)),
            };
            self.files.push(File { change, tally, is_folded });
        }
        self.history = draft.history().clone();
        self.mixed.get_mut().clear();
        if rows_changed {
            self.rows.get_mut().clear();
        }
        rows_changed
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn index_of(&self, path: &RelPath) -> Option<usize> {
        self.files.binary_search_by(|file| file.change.path.cmp(path)).ok()
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn set_format(&mut self, format: Format) {
        self.format = format;
        self.rows.get_mut().clear();
    }

    pub fn toggle_fold(&mut self, file: usize) {
        let file = &mut self.files[file];
        file.is_folded = !file.is_folded;
        self.folds.insert(file.change.path.clone(), file.is_folded);
        self.rows.get_mut().clear();
    }

    pub fn bookmark(&self, hunk: HunkIndex) -> Option<Bookmark> {
        Some(Bookmark { change: self.files.get(hunk.file)?.change.clone(), index: hunk.index })
    }

    /// `None` if the bookmark's file is not in the draft.
    pub fn locate(&self, bookmark: &Bookmark) -> Option<(HunkIndex, Likeness)> {
        let file = self.index_of(&bookmark.change.path)?;
        let then = bookmark.change.diff();
        let now = self.files[file].change.diff();
        if Arc::ptr_eq(then, now) {
            return Some((self.clamped(file, bookmark.index), Likeness::SameFile));
        }
        let marked = then.hunks.get(bookmark.index)?;
        let [removed, added] = first_block(then, marked);
        let (index, nearest) = now.hunks.iter().enumerate().min_by_key(|(_, hunk)| {
            let [_, its_added] = first_block(now, hunk);
            (its_added != added, hunk.old.start.abs_diff(marked.old.start))
        })?;
        let likeness =
            if first_block(now, nearest) == [removed, added] { Likeness::SameLines } else { Likeness::Nearest };
        Some((self.clamped(file, index), likeness))
    }

    /// The hunk with this index, or the file's last if it shows fewer.
    pub fn clamped(&self, file: usize, index: usize) -> HunkIndex {
        HunkIndex { file, index: index.min(self.hunk_count(file).saturating_sub(1)) }
    }

    fn hunk_count(&self, file: usize) -> usize {
        self.files.get(file).map_or(0, |file| if file.is_folded { 1 } else { file.change.diff().hunks.len() })
    }

    pub fn after(&self, hunk: HunkIndex) -> Option<HunkIndex> {
        if hunk.index + 1 < self.hunk_count(hunk.file) {
            return Some(HunkIndex { index: hunk.index + 1, ..hunk });
        }
        (hunk.file + 1 < self.files.len()).then_some(HunkIndex::first_of(hunk.file + 1))
    }

    pub fn before(&self, hunk: HunkIndex) -> Option<HunkIndex> {
        match hunk.index.checked_sub(1) {
            Some(index) => Some(HunkIndex { index, ..hunk }),
            None => Some(self.clamped(hunk.file.checked_sub(1)?, usize::MAX)),
        }
    }

    pub fn last(&self) -> HunkIndex {
        self.clamped(self.files.len().saturating_sub(1), usize::MAX)
    }

    /// Each hunk that has a pending line, in order.
    pub fn pending(&self) -> impl Iterator<Item = HunkIndex> {
        let files = self.files.iter().enumerate().filter(|(_, file)| file.tally.pending > 0);
        files.flat_map(|(at, file)| {
            let is_pending =
                move |index: &usize| file.is_folded || file.change.status(&file.change.diff().hunks[*index]).pending;
            (0..self.hunk_count(at)).filter(is_pending).map(move |index| HunkIndex { file: at, index })
        })
    }

    /// Never empty.
    pub fn rows(&self, hunk: HunkIndex) -> Rc<Vec<Row>> {
        let mut cache = self.rows.borrow_mut();
        if cache.len() > CACHED_HUNKS {
            cache.clear();
        }
        let file = &self.files[hunk.file];
        let make = || {
            if file.is_folded { folded_rows(&file.change) } else { hunk_rows(&file.change, hunk.index, self.format) }
        };
        cache.entry(hunk).or_insert_with(|| Rc::new(make())).clone()
    }

    /// Whether the hunk's lines have different decisions.
    pub fn is_mixed(&self, hunk: HunkIndex) -> bool {
        *self.mixed.borrow_mut().entry(hunk).or_insert_with(|| {
            let change = &self.files[hunk.file].change;
            let status = change.status(&change.diff().hunks[hunk.index]);
            [status.pending, status.accepted, status.rejected].iter().filter(|occurs| **occurs).count() > 1
        })
    }
}

/// What the first change of a hunk removes, and what it adds.
fn first_block<'a>(diff: &'a Diff, hunk: &Hunk) -> [&'a [u8]; 2] {
    match diff.blocks_of(hunk).first() {
        Some(block) => [diff.old.span(block.old.clone()), diff.new.span(block.new.clone())],
        None => [&[], &[]],
    }
}
