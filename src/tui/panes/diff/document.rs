//! The Diff pane's own copy of the draft, as sections, hunks and rows: first the history, and then the files.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::iter::Peekable;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::file::File;
use super::history_rows::{entry_rows, obstacle_rows};
use super::rows::{Format, Row, folded_rows, hunk_rows};
use crate::draft::{Commit, Decision, Draft, History, HistoryChange, Status, Tally, entry_name, entry_summary};
use crate::repo::{Hash, RelPath};

const CACHED_HUNKS: usize = 500;

/// A hunk of a section. A folded file has only the first, and so has a section that is no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HunkIndex {
    pub section: usize,
    pub index: usize,
}

impl HunkIndex {
    pub fn first_of(section: usize) -> Self {
        Self { section, index: 0 }
    }
}

/// `entry` is an index into the history's entries, and `file` into the commits' files or the draft's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Obstacles,
    Entry(usize),
    CommitFile { entry: usize, file: usize },
    KnownFile { entry: usize, file: usize },
    File(usize),
}

impl Section {
    /// The entry that a decision here is about.
    pub fn entry(self) -> Option<usize> {
        match self {
            Self::Entry(entry) | Self::CommitFile { entry, .. } | Self::KnownFile { entry, .. } => Some(entry),
            Self::Obstacles | Self::File(_) => None,
        }
    }
}

/// An entry of the history, as the pane shows it.
pub struct Entry {
    /// Its own section, and then one for each of its files.
    pub sections: Range<usize>,
    /// Of the entry, and of the known files that are decided with it.
    pub status: Status,
    pub is_folded: bool,
}

#[derive(Default)]
pub struct Document {
    history: Arc<History>,
    entries: Vec<Entry>,
    /// The draft's files, in the order of their paths.
    files: Vec<File>,
    commit_files: Vec<File>,
    sections: Vec<Section>,
    /// The section of each of `files`.
    file_sections: Vec<usize>,
    /// How many sections the history has.
    history_sections: usize,
    /// Whether each file that the user has folded or unfolded is folded.
    folds: BTreeMap<RelPath, bool>,
    /// The same for entries, by `fold_key`.
    entry_folds: HashMap<String, bool>,
    format: Format,
    rows: RefCell<HashMap<HunkIndex, Rc<Vec<Row>>>>,
    mixed: RefCell<HashMap<HunkIndex, bool>>,
}

impl Document {
    /// Takes a new copy of the draft. Returns whether any row may have changed, and not only decisions on lines.
    pub fn refresh(&mut self, draft: &Draft) -> bool {
        let history_changed = !Arc::ptr_eq(&self.history, draft.history());
        if history_changed {
            self.history = draft.history().clone();
            self.refresh_commit_files();
        }
        let rows_changed = self.refresh_files(draft) || history_changed;
        self.arrange();
        self.mixed.get_mut().clear();
        if rows_changed {
            self.rows.get_mut().clear();
        }
        rows_changed
    }

    fn refresh_commit_files(&mut self) {
        let earlier = std::mem::take(&mut self.commit_files);
        for change in self.history.commits().flat_map(|commit| &commit.changes) {
            self.commit_files.push(File::new(change, earlier.get(self.commit_files.len()), None, || None));
        }
    }

    fn refresh_files(&mut self, draft: &Draft) -> bool {
        let earlier = std::mem::take(&mut self.files);
        let mut rows_changed = earlier.len() != draft.changes().len();
        // With a commit rejected, the files are how its lines can still be taken.
        let are_commits_open = !self.history.status().rejected;
        let mut committed = self.history.committed_files.iter().filter(|_| are_commits_open).peekable();
        for change in draft.changes() {
            // Most files are where they were, and searching for each would slow every frame of a large draft.
            let in_place = earlier.get(self.files.len()).filter(|file| file.change.path == change.path);
            let search = || earlier.binary_search_by(|file| file.change.path.cmp(&change.path)).ok();
            let known = in_place.or_else(|| earlier.get(search()?));
            let chosen_fold = || self.folds.get(&change.path).copied();
            let file = File::new(change, known, revision_of(&change.path, &mut committed), chosen_fold);
            rows_changed |= known.is_none_or(|known| !file.has_rows_of(known));
            self.files.push(file);
        }
        rows_changed
    }

    fn arrange(&mut self) {
        self.entries.clear();
        self.sections.clear();
        if !self.history.obstacles.is_empty() {
            self.sections.push(Section::Obstacles);
        }
        let mut file_sections = vec![None; self.files.len()];
        let mut commit_files = 0..;
        for (entry, shown) in self.history.entries.iter().enumerate() {
            let start = self.sections.len();
            self.sections.push(Section::Entry(entry));
            let mut tally = Tally::from(Status::from_iter([shown.decision]));
            match &shown.change {
                HistoryChange::Commit(commit) => {
                    let files = commit_files.by_ref().take(commit.changes.len());
                    self.sections.extend(files.map(|file| Section::CommitFile { entry, file }));
                }
                HistoryChange::KnownFiles(revisions) => {
                    let mut revisions = revisions.iter().peekable();
                    for (file, drafted) in self.files.iter().enumerate() {
                        let listed = revision_of(&drafted.change.path, &mut revisions);
                        if listed.is_some_and(|listed| listed == drafted.revision()) && !drafted.change.is_flagged() {
                            file_sections[file] = Some(self.sections.len());
                            self.sections.push(Section::KnownFile { entry, file });
                            tally = [tally, drafted.tally].into_iter().sum();
                        }
                    }
                }
                _ => {}
            }
            let chosen_fold = fold_key(&shown.change).and_then(|key| self.entry_folds.get(key)).copied();
            let is_folded = chosen_fold.unwrap_or(matches!(shown.change, HistoryChange::KnownFiles(_)));
            self.entries.push(Entry { sections: start..self.sections.len(), status: tally.as_status(), is_folded });
        }
        self.history_sections = self.sections.len();
        self.file_sections.clear();
        for (file, section) in file_sections.into_iter().enumerate() {
            self.file_sections.push(section.unwrap_or(self.sections.len()));
            if section.is_none() {
                self.sections.push(Section::File(file));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sections.is_empty()
    }

    pub fn history(&self) -> &Arc<History> {
        &self.history
    }

    pub fn entry(&self, entry: usize) -> &Entry {
        &self.entries[entry]
    }

    pub fn commit(&self, entry: usize) -> Option<&Commit> {
        match &self.history.entries.get(entry)?.change {
            HistoryChange::Commit(commit) => Some(commit),
            _ => None,
        }
    }

    /// The entry, and the commits that are listed under it.
    pub fn with_its_commits(&self, entry: usize) -> Range<usize> {
        let is_heading = self.commit(entry).is_none();
        let commits = (entry + 1..).take_while(|next| is_heading && self.commit(*next).is_some()).count();
        entry..entry + 1 + commits
    }

    /// All of the draft's files, the known ones too.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// The files that have a place of their own below the history, up to `section`.
    pub fn own_files_before(&self, section: usize) -> impl Iterator<Item = &File> {
        (self.history_sections..section.min(self.sections.len())).filter_map(|section| self.file(section))
    }

    pub fn tally(&self) -> Tally {
        let entries = self.entries.iter().map(|entry| Tally::from(entry.status));
        entries.chain(self.own_files_before(usize::MAX).map(|file| file.tally)).sum()
    }

    pub fn section_count(&self) -> usize {
        self.sections.len()
    }

    pub fn section(&self, section: usize) -> Option<Section> {
        self.sections.get(section).copied()
    }

    pub fn file(&self, section: usize) -> Option<&File> {
        match self.section(section)? {
            Section::CommitFile { file, .. } => self.commit_files.get(file),
            Section::KnownFile { file, .. } | Section::File(file) => self.files.get(file),
            Section::Obstacles | Section::Entry(_) => None,
        }
    }

    /// Where the draft's file with this path is.
    pub fn section_of(&self, path: &RelPath) -> Option<usize> {
        let file = self.files.binary_search_by(|file| file.change.path.cmp(path)).ok()?;
        Some(self.file_sections[file])
    }

    /// How many entries and files the list of files has.
    pub fn listed_count(&self) -> usize {
        self.entries.len() + self.sections.len() - self.history_sections
    }

    /// The section of an item of that list.
    pub fn listed_section(&self, item: usize) -> usize {
        match self.entries.get(item) {
            Some(entry) => entry.sections.start,
            None => self.history_sections + item - self.entries.len(),
        }
    }

    /// The item of that list which holds `section`.
    pub fn listed_item(&self, section: usize) -> usize {
        match section.checked_sub(self.history_sections) {
            Some(file) => self.entries.len() + file,
            None => self.sections[section].entry().unwrap_or_default(),
        }
    }

    /// The heading of an entry, or the path of a file.
    pub fn listed_text(&self, section: usize) -> String {
        if let Some(Section::Entry(entry)) = self.section(section) {
            let change = &self.history.entries[entry].change;
            return format!("{}  {}", entry_name(change), entry_summary(change));
        }
        self.file(section).map(|file| file.change.path.to_string()).unwrap_or_default()
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn set_format(&mut self, format: Format) {
        self.format = format;
        self.rows.get_mut().clear();
    }

    /// A ref's entry folds all of its commits.
    pub fn toggle_fold(&mut self, section: usize) {
        match self.section(section) {
            Some(Section::Entry(entry)) => {
                let entries = self.with_its_commits(entry);
                let is_folded = !self.entries[entries.end - 1].is_folded;
                for entry in entries {
                    self.fold_entry(entry, is_folded);
                }
            }
            Some(Section::CommitFile { file, .. }) => self.commit_files[file].is_folded ^= true,
            Some(Section::KnownFile { file, .. } | Section::File(file)) => {
                let file = &mut self.files[file];
                file.is_folded = !file.is_folded;
                self.folds.insert(file.change.path.clone(), file.is_folded);
            }
            Some(Section::Obstacles) | None => {}
        }
        self.rows.get_mut().clear();
    }

    fn fold_entry(&mut self, entry: usize, is_folded: bool) {
        if let Some(key) = fold_key(&self.history.entries[entry].change) {
            self.entries[entry].is_folded = is_folded;
            self.entry_folds.insert(key.to_owned(), is_folded);
        }
    }

    /// Unfolds the section, and the entry that it is in.
    pub fn unfold(&mut self, section: usize) {
        if let Some(entry) = self.section(section).and_then(Section::entry) {
            self.fold_entry(entry, false);
        }
        if self.file(section).is_some_and(|file| file.is_folded) {
            self.toggle_fold(section);
        }
        self.rows.get_mut().clear();
    }

    /// The section of the folded entry that hides this one.
    pub fn hidden_under(&self, section: usize) -> Option<usize> {
        let entry = &self.entries[self.section(section)?.entry()?];
        (entry.is_folded && section != entry.sections.start).then_some(entry.sections.start)
    }

    pub fn section_after(&self, section: usize) -> Option<usize> {
        let next = match self.section(section)?.entry().map(|entry| &self.entries[entry]) {
            Some(entry) if entry.is_folded => entry.sections.end,
            _ => section + 1,
        };
        (next < self.sections.len()).then_some(next)
    }

    pub fn section_before(&self, section: usize) -> Option<usize> {
        let previous = section.checked_sub(1)?;
        Some(self.hidden_under(previous).unwrap_or(previous))
    }

    /// The hunk with this index, or the section's last if it shows fewer.
    pub fn clamped(&self, section: usize, index: usize) -> HunkIndex {
        HunkIndex { section, index: index.min(self.hunk_count(section).saturating_sub(1)) }
    }

    fn hunk_count(&self, section: usize) -> usize {
        self.file(section).map_or(1, File::shown_hunks)
    }

    pub fn after(&self, hunk: HunkIndex) -> Option<HunkIndex> {
        if hunk.index + 1 < self.hunk_count(hunk.section) {
            return Some(HunkIndex { index: hunk.index + 1, ..hunk });
        }
        self.section_after(hunk.section).map(HunkIndex::first_of)
    }

    pub fn before(&self, hunk: HunkIndex) -> Option<HunkIndex> {
        match hunk.index.checked_sub(1) {
            Some(index) => Some(HunkIndex { index, ..hunk }),
            None => Some(self.clamped(self.section_before(hunk.section)?, usize::MAX)),
        }
    }

    pub fn last(&self) -> HunkIndex {
        self.clamped(self.section_before(self.sections.len()).unwrap_or_default(), usize::MAX)
    }

    /// Each entry that is pending, and each hunk that has a pending line, in order.
    pub fn pending(&self) -> impl Iterator<Item = HunkIndex> {
        let entries = self.entries.iter().filter(|entry| entry.status.pending);
        let files = (self.history_sections..).zip(self.own_files_before(usize::MAX));
        let hunks = files.filter(|(_, file)| file.tally.pending > 0).flat_map(|(section, file)| {
            let is_pending =
                move |index: &usize| file.is_folded || file.change.status(&file.change.diff().hunks[*index]).pending;
            (0..file.shown_hunks()).filter(is_pending).map(move |index| HunkIndex { section, index })
        });
        entries.map(|entry| HunkIndex::first_of(entry.sections.start)).chain(hunks)
    }

    /// Never empty.
    pub fn rows(&self, hunk: HunkIndex) -> Rc<Vec<Row>> {
        let mut cache = self.rows.borrow_mut();
        if cache.len() > CACHED_HUNKS {
            cache.clear();
        }
        let is_folded = match self.section(hunk.section) {
            Some(Section::Entry(entry)) => self.entries[entry].is_folded,
            _ => self.file(hunk.section).is_some_and(|file| file.is_folded),
        };
        cache.entry(hunk).or_insert_with(|| Rc::new(self.make_rows(hunk, is_folded))).clone()
    }

    /// The rows that the hunk has, or would have if it were unfolded.
    pub fn unfolded_rows(&self, hunk: HunkIndex) -> Vec<Row> {
        self.make_rows(hunk, false)
    }

    fn make_rows(&self, hunk: HunkIndex, is_folded: bool) -> Vec<Row> {
        let mut rows = match (self.section(hunk.section), self.file(hunk.section)) {
            (_, Some(file)) if is_folded => folded_rows(&file.change),
            (_, Some(file)) => hunk_rows(&file.change, hunk.index, self.format),
            (Some(Section::Entry(entry)), None) => entry_rows(&self.history, entry, is_folded),
            _ => obstacle_rows(&self.history.obstacles),
        };
        if self.history_sections > 0 && hunk == HunkIndex::first_of(self.history_sections) {
            rows.insert(0, Row::Divider);
        }
        rows
    }

    /// The decision on all lines of a commit's file, which have none of their own.
    pub fn commit_decision(&self, section: usize) -> Option<Decision> {
        let Section::CommitFile { entry, .. } = self.section(section)? else { return None };
        Some(self.history.entries[entry].decision)
    }

    /// Whether the hunk's lines have different decisions.
    pub fn is_mixed(&self, hunk: HunkIndex) -> bool {
        *self.mixed.borrow_mut().entry(hunk).or_insert_with(|| {
            let Some(File { change, .. }) = self.file(hunk.section) else { return false };
            let status = change.status(&change.diff().hunks[hunk.index]);
            [status.pending, status.accepted, status.rejected].iter().filter(|occurs| **occurs).count() > 1
        })
    }
}

/// What names an entry that can be folded.
fn fold_key(change: &HistoryChange) -> Option<&str> {
    match change {
        HistoryChange::Commit(commit) => Some(&commit.id),
        HistoryChange::KnownFiles(_) => Some("known files"),
        _ => None,
    }
}

/// Looks `path` up in a list that is in order. Paths must be asked for in order too.
fn revision_of<'a>(
    path: &RelPath,
    revisions: &mut Peekable<impl Iterator<Item = (&'a RelPath, &'a Hash)>>,
) -> Option<Hash> {
    while revisions.next_if(|(listed, _)| *listed < path).is_some() {}
    revisions.next_if(|(listed, _)| *listed == path).map(|(_, revision)| *revision)
}
