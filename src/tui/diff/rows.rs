//! What the rows of a hunk are, before any is laid out.

use std::rc::Rc;

use bstr::ByteSlice;

use super::{DiffPane, Spot};
use crate::draft::{Block, Change, NoteKind};

const LOCK_FILES: [&str; 6] =
    ["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "go.sum", "packages.lock.json", "Package.resolved"];
const GENERATED_ENDINGS: [&str; 9] =
    [".lock", ".lockfile", ".min.js", ".min.css", ".js.map", ".css.map", ".pb.go", "_pb2.py", ".g.dart"];
const CACHED_HUNKS: usize = 500;

/// Lines are indexes into the old and the new side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Row {
    File,
    Hunk,
    Folded,
    Protected,
    /// An index into the change's notes.
    Note(usize),
    Same {
        old: usize,
        new: usize,
    },
    /// A removed line, an added one, or side by side both. `twin` is the line on the other side that a lone
    /// one is compared with.
    Changed {
        old: Option<usize>,
        new: Option<usize>,
        twin: Option<usize>,
    },
}

impl Row {
    pub fn changed_lines(&self) -> Option<Block> {
        let range = |line: Option<usize>| line.map_or(0..0, |line| line..line + 1);
        if let Self::Changed { old, new, .. } = *self { Some(Block { old: range(old), new: range(new) }) } else { None }
    }
}

/// Lock files and generated files, unless something in one needs the user's eyes.
pub(super) fn starts_folded(change: &Change) -> bool {
    let name = change.path.file_name().unwrap_or_default().to_string_lossy();
    // Only the user's own file can say that it is generated; the agent could write that anywhere.
    let start = change.base.as_ref().map_or(&[][..], |version| &version.bytes()[..version.bytes().len().min(400)]);
    let says_so =
        start.contains_str("@generated") || (start.contains_str("DO NOT EDIT") && start.contains_str("enerated"));
    let is_generated =
        LOCK_FILES.contains(&&*name) || GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending)) || says_so;
    is_generated && change.notes.is_empty() && !change.is_protected()
}

impl DiffPane {
    pub(super) fn hunk_count(&self, file: usize) -> usize {
        self.files.get(file).map_or(0, |file| if file.folded { 1 } else { file.change.diff().hunks.len() })
    }

    pub(super) fn after(&self, spot: Spot) -> Option<Spot> {
        if spot.hunk + 1 < self.hunk_count(spot.file) {
            return Some(Spot { hunk: spot.hunk + 1, ..spot });
        }
        (spot.file + 1 < self.files.len()).then_some(Spot { file: spot.file + 1, hunk: 0 })
    }

    pub(super) fn before(&self, spot: Spot) -> Option<Spot> {
        let last_of = |file: usize| Spot { file, hunk: self.hunk_count(file).saturating_sub(1) };
        spot.hunk.checked_sub(1).map(|hunk| Spot { hunk, ..spot }).or_else(|| spot.file.checked_sub(1).map(last_of))
    }

    /// Never empty.
    pub(super) fn rows(&self, spot: Spot) -> Rc<Vec<Row>> {
        let mut cache = self.row_cache.borrow_mut();
        if cache.len() > CACHED_HUNKS {
            cache.clear();
        }
        cache.entry(spot).or_insert_with(|| Rc::new(self.make_rows(spot, self.files[spot.file].folded))).clone()
    }

    pub(super) fn make_rows(&self, spot: Spot, folded: bool) -> Vec<Row> {
        let change = &self.files[spot.file].change;
        let mut rows = Vec::from_iter((spot.hunk == 0).then_some(Row::File));
        rows.extend((spot.hunk == 0 && change.is_protected() && !change.in_tree).then_some(Row::Protected));
        rows.push(if folded { Row::Folded } else { Row::Hunk });
        let notes = |comments: bool| {
            let is_here = move |note: &crate::draft::Note| match note.kind {
                NoteKind::Comment { .. } | NoteKind::Finding { .. } => {
                    comments && (folded || change.hunks_of(note).start == spot.hunk)
                }
                _ => !comments && (folded || change.hunks_of(note).contains(&spot.hunk)),
            };
            let mut here: Vec<(usize, &crate::draft::Note)> =
                change.notes.iter().enumerate().filter(|(_, note)| is_here(note)).collect();
            here.dedup_by(|later, earlier| later.1.kind == earlier.1.kind);
            here.into_iter().map(|(index, _)| Row::Note(index))
        };
        rows.extend(notes(false));
        let diff = change.diff();
        if let Some(hunk) = diff.hunks.get(spot.hunk).filter(|hunk| !folded && !hunk.is_header()) {
            // Wider context stops half-way to the next hunk, so that no line is shown twice.
            let previous = spot.hunk.checked_sub(1).map(|at| &diff.hunks[at]).filter(|previous| !previous.is_header());
            let above = previous
                .map_or(hunk.old.start, |previous| (hunk.old.start - previous.old.end) / 2)
                .min(self.extra_context);
            let next = diff.hunks.get(spot.hunk + 1);
            let below = next
                .map_or(diff.old.len() - hunk.old.end, |next| (next.old.start - hunk.old.end).div_ceil(2))
                .min(self.extra_context);
            let same =
                |old: std::ops::Range<usize>, new: usize| old.zip(new..).map(|(old, new)| Row::Same { old, new });
            let mut old = hunk.old.start - above;
            let mut new = hunk.new.start - above;
            for block in diff.blocks_of(hunk) {
                rows.extend(same(old..block.old.start, new));
                let removed = |at: usize| block.old.clone().nth(at);
                let added = |at: usize| block.new.clone().nth(at);
                if self.side_by_side {
                    rows.extend((0..block.old.len().max(block.new.len())).map(|at| Row::Changed {
                        old: removed(at),
                        new: added(at),
                        twin: None,
                    }));
                } else {
                    rows.extend((0..block.old.len()).map(|at| Row::Changed {
                        old: removed(at),
                        new: None,
                        twin: added(at),
                    }));
                    rows.extend((0..block.new.len()).map(|at| Row::Changed {
                        old: None,
                        new: added(at),
                        twin: removed(at),
                    }));
                }
                old = block.old.end;
                new = block.new.end;
            }
            rows.extend(same(old..hunk.old.end + below, new));
        }
        for row in notes(true) {
            let is_its_line = |other: &Row| match (row, *other) {
                (Row::Note(note), Row::Same { new, .. } | Row::Changed { new: Some(new), .. }) => {
                    matches!(change.notes[note].kind, NoteKind::Finding { line, .. } if line == new + 1)
                }
                _ => false,
            };
            rows.insert(rows.iter().position(is_its_line).map_or(rows.len(), |at| at + 1), row);
        }
        rows
    }
}
