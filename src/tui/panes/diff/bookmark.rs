//! Names a place in the Diff pane by its content, so that it can be found in a later draft.

use std::sync::Arc;

use super::document::{Document, HunkIndex, Section};
use crate::draft::{Change, Diff, History, HistoryChange, Hunk};

pub enum Bookmark {
    Obstacles,
    /// An entry of this history, or a hunk of that commit.
    Entry {
        history: Arc<History>,
        entry: usize,
        hunk: Option<(Arc<Change>, usize)>,
    },
    Hunk(Arc<Change>, usize),
}

/// How closely the hunk that a bookmark leads to matches the one that was marked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    SameFile,
    /// The file has changed elsewhere.
    SameLines,
    /// The marked hunk is not there now, and this one is the most like it.
    Nearest,
}

impl Bookmark {
    pub fn new(document: &Document, at: HunkIndex) -> Option<Self> {
        let hunk = document.file(at.section).map(|file| (file.change.clone(), at.index));
        match document.section(at.section)? {
            Section::Obstacles => Some(Self::Obstacles),
            Section::Entry(entry) | Section::CommitFile { entry, .. } => {
                Some(Self::Entry { history: document.history().clone(), entry, hunk })
            }
            Section::KnownFile { .. } | Section::File(_) => hunk.map(|(change, index)| Self::Hunk(change, index)),
        }
    }

    /// `None` if the draft has nothing like it.
    pub fn locate(&self, document: &Document) -> Option<(HunkIndex, Likeness)> {
        match self {
            Self::Obstacles => {
                (document.section(0) == Some(Section::Obstacles)).then(|| (HunkIndex::default(), Likeness::SameFile))
            }
            Self::Entry { history, entry, hunk } => {
                let entry = locate_entry(history, *entry, document.history())?;
                let mut sections = document.entry(entry).sections.clone();
                let heading = HunkIndex::first_of(sections.start);
                let Some((change, index)) = hunk else { return Some((heading, Likeness::SameFile)) };
                let has_file = |at: &usize| document.file(*at).is_some_and(|file| file.change.path == change.path);
                let found = sections.find(has_file).and_then(|section| locate_hunk(document, section, change, *index));
                found.or(Some((heading, Likeness::Nearest)))
            }
            Self::Hunk(change, index) => locate_hunk(document, document.section_of(&change.path)?, change, *index),
        }
    }
}

/// A commit with a new subject is still at its old place.
fn locate_entry(then: &History, index: usize, now: &History) -> Option<usize> {
    let marked = &then.entries.get(index)?.change;
    let is_reworded = match (marked, now.entries.get(index).map(|entry| &entry.change)) {
        (HistoryChange::Commit(old), Some(HistoryChange::Commit(new))) => {
            old.parents == new.parents && old.diff_revision() == new.diff_revision()
        }
        _ => false,
    };
    let same = (0..now.entries.len()).filter(|at| now.entries[*at].change.is_about_same(marked));
    if is_reworded { Some(index) } else { same.min_by_key(|at| at.abs_diff(index)) }
}

fn locate_hunk(document: &Document, section: usize, change: &Change, index: usize) -> Option<(HunkIndex, Likeness)> {
    if let Some(heading) = document.hidden_under(section) {
        return Some((HunkIndex::first_of(heading), Likeness::Nearest));
    }
    let then = change.diff();
    let now = document.file(section)?.change.diff();
    if Arc::ptr_eq(then, now) {
        return Some((document.clamped(section, index), Likeness::SameFile));
    }
    let marked = then.hunks.get(index)?;
    let [removed, added] = first_block(then, marked);
    let (index, nearest) = now.hunks.iter().enumerate().min_by_key(|(_, hunk)| {
        let [_, its_added] = first_block(now, hunk);
        (its_added != added, hunk.old.start.abs_diff(marked.old.start))
    })?;
    let likeness = if first_block(now, nearest) == [removed, added] { Likeness::SameLines } else { Likeness::Nearest };
    Some((document.clamped(section, index), likeness))
}

/// What the first change of a hunk removes, and what it adds.
fn first_block<'a>(diff: &'a Diff, hunk: &Hunk) -> [&'a [u8]; 2] {
    match diff.blocks_of(hunk).first() {
        Some(block) => [diff.old.span(block.old.clone()), diff.new.span(block.new.clone())],
        None => [&[], &[]],
    }
}
