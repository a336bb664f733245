//! The Diff pane: where the cursor is in the draft, and what each key asks for there.
//!
//! It works on its own copy of the draft, taken when it is drawn, so a key always acts on what the user saw.

mod draw;
mod line;
mod rows;
mod scroll;
mod summary;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use regex::bytes::Regex;

use super::action::Action;
use crate::draft::{Change, Decision, Draft, HunkId, Pick, Tally};
use crate::protocol::{Drawn, Request};
use crate::repo::RelPath;
use rows::Row;
pub use summary::{file_row, footer, title};

/// A hunk of a file. A folded file has only the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spot {
    file: usize,
    hunk: usize,
}

/// A row of the screen: a hunk's row, and how many of that row's wrapped parts are above it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    spot: Spot,
    row: usize,
    part: usize,
}

pub struct File {
    pub change: Arc<Change>,
    pub tally: Tally,
    folded: bool,
}

/// Rows of the hunk at the cursor: the one that moves, and where the range began.
#[derive(Clone, Copy)]
struct Selection {
    row: usize,
    anchor: Option<usize>,
}

impl Selection {
    fn rows(self) -> Range<usize> {
        let anchor = self.anchor.unwrap_or(self.row);
        anchor.min(self.row)..anchor.max(self.row) + 1
    }
}

pub enum Outcome {
    Nothing,
    Request(Request),
    Hint(&'static str),
    /// The lines to comment on, where they are, and the comment so far.
    Comment(Drawn, Pick, String, String),
    /// The hunk, and the text to edit.
    Edit(Drawn, usize, Vec<u8>),
}

#[derive(Default)]
pub struct DiffPane {
    pub files: Vec<File>,
    cursor: Spot,
    /// Until the user moves, the cursor stays on the first pending hunk.
    pub moved: bool,
    selection: Option<Selection>,
    /// The row of the cursor's hunk to bring into view at the next draw; `Some(None)` is the whole hunk.
    reveal: Option<Option<usize>>,
    top: Position,
    /// Rows to scroll by at the next draw.
    scroll: isize,
    /// What followed the last row of the last draw; `None` if the draft ended on the screen.
    bottom: Option<Position>,
    size: (u16, u16),
    side_by_side: bool,
    extra_context: usize,
    /// Folds that the user has opened or closed.
    folds: BTreeMap<RelPath, bool>,
    pub search: Option<Regex>,
    /// The row of the cursor's hunk that the search last stopped at.
    found: Option<usize>,
    /// The latest decisions, for taking back.
    decided: Vec<(Drawn, Pick)>,
    row_cache: std::cell::RefCell<HashMap<Spot, Rc<Vec<Row>>>>,
    mixed_cache: std::cell::RefCell<HashMap<Spot, bool>>,
}

fn drawn(change: &Change) -> Drawn {
    Drawn { path: change.path.clone(), revision: change.revision() }
}

impl DiffPane {
    /// Takes a new copy of the draft, keeping the cursor and the scroll on the same hunks.
    pub fn refresh(&mut self, draft: &Draft) {
        let earlier = std::mem::take(&mut self.files);
        self.mixed_cache.get_mut().clear();
        let mut reshaped = earlier.len() != draft.changes().len();
        for change in draft.changes() {
            let known = earlier.binary_search_by(|file| file.change.path.cmp(&change.path)).ok().map(|at| &earlier[at]);
            reshaped |= !known.is_some_and(|file| {
                Arc::ptr_eq(file.change.diff(), change.diff()) && file.change.notes == change.notes
            });
            self.files.push(match known {
                Some(file) if Arc::ptr_eq(&file.change, change) => File { change: change.clone(), ..*file },
                Some(file) if Arc::ptr_eq(file.change.diff(), change.diff()) => {
                    File { change: change.clone(), tally: change.tally(), ..*file }
                }
                _ => File {
                    change: change.clone(),
                    tally: change.tally(),
                    folded: self.folds.get(&change.path).copied().unwrap_or_else(|| rows::starts_folded(change)),
                },
            });
        }
        if reshaped {
            self.row_cache.get_mut().clear();
            let cursor = self.relocate(&earlier, self.cursor);
            let top = self.relocate(&earlier, self.top.spot);
            self.selection = self.selection.filter(|_| cursor.is_some_and(|(_, same)| same));
            self.moved &= cursor.is_some();
            self.cursor = cursor.unwrap_or_default().0;
            self.top = match top {
                Some((spot, true)) => Position { spot, row: self.top.row.min(self.rows(spot).len() - 1), ..self.top },
                other => Position { spot: other.unwrap_or_default().0, row: 0, part: 0 },
            };
            if self.selection.is_none() && (self.top.spot != self.cursor || self.top.row == 0) {
                self.reveal = Some(None);
            }
        }
        if !self.moved {
            self.jump(self.next_pending(None).unwrap_or(self.cursor));
        }
    }

    /// Where a hunk of the earlier copy is now, and whether its file is unchanged.
    fn relocate(&self, earlier: &[File], spot: Spot) -> Option<(Spot, bool)> {
        let was = &earlier.get(spot.file)?.change;
        let file = self.files.binary_search_by(|file| file.change.path.cmp(&was.path)).ok()?;
        let old = was.diff();
        let new = self.files[file].change.diff();
        let same = Arc::ptr_eq(old, new);
        let hunk = old.hunks.get(spot.hunk)?;
        let text = |diff: &crate::draft::Diff, hunk: &crate::draft::Hunk| {
            diff.blocks_of(hunk).first().map(|block| diff.new.span(block.new.clone()).to_vec())
        };
        let wanted = text(old, hunk);
        let distance = |(_, other): &(usize, &crate::draft::Hunk)| {
            (text(new, other) != wanted, other.old.start.abs_diff(hunk.old.start))
        };
        let hunk = if same { spot.hunk } else { new.hunks.iter().enumerate().min_by_key(distance)?.0 };
        Some((Spot { file, hunk: hunk.min(self.hunk_count(file) - 1) }, same))
    }

    pub fn is_selecting(&self) -> bool {
        self.selection.is_some()
    }

    pub fn is_on_conflict(&self) -> bool {
        self.files.get(self.cursor.file).is_some_and(|file| file.change.has_conflict(self.cursor.hunk))
    }

    pub fn current_file(&self) -> usize {
        self.cursor.file
    }

    pub fn as_drawn(&self) -> Vec<Drawn> {
        self.files.iter().map(|file| drawn(&file.change)).collect()
    }

    pub fn tally(&self) -> Tally {
        self.files.iter().map(|file| file.tally).sum()
    }

    pub fn go_to_file(&mut self, file: usize) {
        if file < self.files.len() {
            self.moved = true;
            self.jump(Spot { file, hunk: 0 });
        }
    }

    pub fn go_to_hunk(&mut self, hunk: &HunkId) {
        if let Some(file) = self.files.iter().position(|file| file.change.path == hunk.path) {
            self.moved = true;
            self.jump(Spot { file, hunk: hunk.index.min(self.hunk_count(file) - 1) });
        }
    }

    pub fn act(&mut self, action: Action) -> Outcome {
        let Some(change) = self.files.get(self.cursor.file).map(|file| file.change.clone()) else {
            return Outcome::Nothing;
        };
        self.moved = true;
        match action {
            Action::Accept if self.is_on_conflict() => {
                return Outcome::Hint("This hunk conflicts with your own edit. Choose with the keys below.");
            }
            Action::Accept | Action::Overrule => {
                return self.decide_here(&change, Decision::Accepted, action == Action::Overrule);
            }
            Action::Reject => return self.decide_here(&change, Decision::Rejected, false),
            Action::AcceptFile | Action::RejectFile => {
                let lines = change.pick(0..change.diff().hunks.len(), |_| true);
                self.go_to_file(self.cursor.file + 1);
                return self.decide(
                    drawn(&change),
                    lines,
                    if action == Action::AcceptFile { Decision::Accepted } else { Decision::Rejected },
                    false,
                );
            }
            Action::AcceptPending => return Outcome::Request(Request::AcceptPending(self.as_drawn())),
            Action::TakeBack => return self.take_back(&change),
            Action::Comment => return self.comment(&change),
            Action::Edit => return self.edit(&change),
            Action::SelectLines => return self.select_lines(),
            Action::MarkRange => {
                self.selection = self.selection.map(|at| Selection { anchor: at.anchor.xor(Some(at.row)), ..at })
            }
            Action::Back if self.selection.is_some() => self.selection = None,
            Action::Back => self.search = None,
            Action::NextMatch | Action::PreviousMatch => return self.find(action == Action::NextMatch),
            Action::NextPending => match self.next_pending(Some(self.cursor)) {
                Some(spot) => self.jump(spot),
                None => return Outcome::Hint("No hunk is pending."),
            },
            Action::Fold => self.set_fold(self.cursor.file, !self.files[self.cursor.file].folded),
            Action::SideBySide => self.reshape(|pane| pane.side_by_side = !pane.side_by_side),
            Action::MoreContext => self.reshape(|pane| pane.extra_context = (pane.extra_context * 2).clamp(5, 1 << 20)),
            Action::LessContext => self
                .reshape(|pane| pane.extra_context = if pane.extra_context > 5 { pane.extra_context / 2 } else { 0 }),
            _ => self.move_by(action),
        }
        Outcome::Nothing
    }

    /// What a key acts on: the selected lines, the hunk, or all of a folded file.
    fn picked(&self, change: &Change) -> Pick {
        let Some(selection) = self.selection else {
            let hunks = if self.files[self.cursor.file].folded {
                0..change.diff().hunks.len()
            } else {
                self.cursor.hunk..self.cursor.hunk + 1
            };
            return change.pick(hunks, |_| true);
        };
        let mut pick = Pick::default();
        self.rows(self.cursor)
            .get(selection.rows())
            .into_iter()
            .flatten()
            .filter_map(Row::changed_lines)
            .for_each(|block| pick.add(&block));
        pick
    }

    fn decide_here(&mut self, change: &Change, decision: Decision, overrule: bool) -> Outcome {
        let lines = self.picked(change);
        match self.selection.and_then(|selection| self.changed_row(selection.rows().end - 1, true)) {
            Some(row) => self.select(Selection { row, anchor: None }),
            None => self.jump(self.after(self.cursor).unwrap_or(self.cursor)),
        }
        self.decide(drawn(change), lines, decision, overrule)
    }

    fn decide(&mut self, file: Drawn, lines: Pick, decision: Decision, overrule: bool) -> Outcome {
        if decision != Decision::Pending {
            self.decided.drain(..self.decided.len().saturating_sub(99));
            self.decided.push((file.clone(), lines.clone()));
        }
        Outcome::Request(Request::Decide { file, lines, decision, overrule })
    }

    /// Deciding moves the cursor on, so on undecided lines it is the last decision that is meant.
    fn take_back(&mut self, change: &Change) -> Outcome {
        let here = (drawn(change), self.picked(change));
        let was_just_decided = self.decided.last() == Some(&here);
        if was_just_decided || change.decisions.in_pick(&here.1).any(|line| line != Decision::Pending) {
            self.decided.retain(|earlier| *earlier != here);
            return self.decide(here.0, here.1, Decision::Pending, false);
        }
        while let Some((file, lines)) = self.decided.pop() {
            if let Some(at) = self
                .files
                .iter()
                .position(|known| known.change.path == file.path && known.change.revision() == file.revision)
            {
                let hunk = self.files[at]
                    .change
                    .hunks_in(&lines)
                    .first()
                    .map_or(0, |hunk| (*hunk).min(self.hunk_count(at) - 1));
                if self.cursor != (Spot { file: at, hunk }) {
                    self.jump(Spot { file: at, hunk });
                }
                return self.decide(file, lines, Decision::Pending, false);
            }
        }
        Outcome::Hint("There is no decision to take back.")
    }

    fn comment(&self, change: &Change) -> Outcome {
        let lines = self.picked(change);
        let hunk = self.cursor.hunk;
        let quoted = change.quote(&lines);
        let so_far = change.notes_on(hunk).find_map(|note| match &note.kind {
            crate::draft::NoteKind::Comment { text, quote } if *quote == quoted => Some(text.clone()),
            _ => None,
        });
        Outcome::Comment(drawn(change), lines, change.locate(&change.diff().hunks[hunk]), so_far.unwrap_or_default())
    }

    fn edit(&self, change: &Change) -> Outcome {
        let hunk = &change.diff().hunks[self.cursor.hunk];
        if change.in_tree {
            Outcome::Hint("This change is in your file already. Edit it there, and the review follows.")
        } else if hunk.is_header() || self.files[self.cursor.file].folded {
            Outcome::Hint("There are no lines to edit here.")
        } else {
            Outcome::Edit(drawn(change), self.cursor.hunk, change.diff().new.span(hunk.new.clone()).to_vec())
        }
    }

    /// The selected lines, or the hunk as it would be. Of a hunk that only removes, what it removes.
    pub fn source_text(&self) -> String {
        let Some(file) = self.files.get(self.cursor.file) else { return String::new() };
        let diff = file.change.diff();
        let picked = self.picked(&file.change);
        let bytes: Vec<u8> = match diff.hunks.get(self.cursor.hunk) {
            _ if picked.new.is_empty() => {
                picked.old.iter().flat_map(|lines| diff.old.span(lines.clone())).copied().collect()
            }
            Some(hunk) if self.selection.is_none() && !file.folded => diff.new.span(hunk.new.clone()).to_vec(),
            _ => picked.new.iter().flat_map(|lines| diff.new.span(lines.clone())).copied().collect(),
        };
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn select_lines(&mut self) -> Outcome {
        let from = if self.top.spot == self.cursor { self.top.row } else { 0 };
        match self.changed_row(from.saturating_sub(1), true).or_else(|| self.changed_row(0, true)) {
            Some(row) => self.select(Selection { row, anchor: None }),
            None => return Outcome::Hint("There are no lines to select here."),
        }
        Outcome::Nothing
    }

    fn select(&mut self, selection: Selection) {
        self.selection = Some(selection);
        self.reveal = Some(Some(selection.row));
    }

    /// The next changed row of the cursor's hunk, after or before `row`.
    fn changed_row(&self, row: usize, forward: bool) -> Option<usize> {
        let rows = self.rows(self.cursor);
        let is_changed = |at: &usize| rows[*at].changed_lines().is_some();
        if forward { (row + 1..rows.len()).find(is_changed) } else { (0..row.min(rows.len())).rfind(is_changed) }
    }

    /// The first pending hunk after `from`, going round; or the first of all.
    fn next_pending(&self, from: Option<Spot>) -> Option<Spot> {
        let mut pending =
            self.files.iter().enumerate().filter(|(_, file)| file.tally.pending > 0).flat_map(|(at, file)| {
                let is_pending =
                    move |hunk: &usize| file.folded || file.change.status(&file.change.diff().hunks[*hunk]).pending;
                (0..self.hunk_count(at)).filter(is_pending).map(move |hunk| Spot { file: at, hunk })
            });
        pending.clone().find(|spot| Some(*spot) > from).or_else(|| pending.next())
    }

    fn set_fold(&mut self, file: usize, folded: bool) {
        self.folds.insert(self.files[file].change.path.clone(), folded);
        self.cursor = Spot { file, hunk: 0 };
        self.reshape(|pane| pane.files[file].folded = folded);
    }

    fn reshape(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        self.row_cache.get_mut().clear();
        self.top = Position { spot: self.cursor, row: 0, part: 0 };
        self.jump(self.cursor);
    }
}
