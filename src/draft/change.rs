//! The change to one file: its two sides, its hunks, and the file that a selection of its lines makes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::decisions::Decisions;
use super::diff::push_lines;
use super::diff_cache::{DiffCache, DiffKey};
use super::{Block, Decision, Diff, Hunk, Note, NoteKind, Pick, Status, Tally};
use crate::policy::is_protected;
use crate::repo::{Blob, Hash, Mode, RelPath, Version};

/// A review has to fit a small context window, so quotes are cut to this size.
const QUOTED_LINES: usize = 12;
const QUOTED_LINE_CHARS: usize = 160;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub path: RelPath,
    /// Where the base is, if the file is renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<RelPath>,
    pub base: Option<Version>,
    pub proposed: Option<Version>,
    /// The user's tree already holds the proposal: accepting keeps a line, and rejecting reverts it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_tree: bool,
    #[serde(default)]
    pub decisions: Decisions,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
    #[serde(skip)]
    pub diff_cache: DiffCache,
}

/// Changes by the path that each file is proposed to have.
pub(super) type ChangesByPath = BTreeMap<RelPath, Arc<Change>>;

/// A path and its content. `None` means that there is no such file.
pub(super) type FileState = (RelPath, Option<Version>);

impl Change {
    /// The change from one state of a file to another, all pending; `None` if there is no difference.
    pub fn between((old_path, base): FileState, (path, proposed): FileState) -> Option<Self> {
        let (path, from) = match (&base, &proposed) {
            (Some(_), None) => (old_path, None),
            (Some(_), Some(_)) if old_path != path => (path, Some(old_path)),
            _ => (path, None),
        };
        (from.is_some() || base != proposed).then(|| Self {
            path,
            from,
            base,
            proposed,
            in_tree: false,
            decisions: Decisions::default(),
            notes: Vec::new(),
            diff_cache: DiffCache::default(),
        })
    }

    pub fn base_path(&self) -> &RelPath {
        self.from.as_ref().unwrap_or(&self.path)
    }

    pub(super) fn old_side(&self) -> FileState {
        (self.base_path().clone(), self.base.clone())
    }

    pub(super) fn new_side(&self) -> FileState {
        (self.path.clone(), self.proposed.clone())
    }

    /// What the user's tree held when it was last read.
    pub(super) fn on_disk(&self) -> FileState {
        if self.in_tree { self.new_side() } else { self.old_side() }
    }

    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.base.iter().chain(&self.proposed)
    }

    /// A hash of both sides. A request includes it, to say which change the user saw.
    pub fn revision(&self) -> Hash {
        let side = |version: &Option<Version>| match version {
            Some(version) => format!("{} {}", String::from(version.mode), version.content.hash()),
            None => String::new(),
        };
        Hash::of_parts([self.base_path().to_string(), side(&self.base), side(&self.proposed)])
    }

    /// Whether the file can only be decided as a whole: a link, a binary file, or an empty file that is created or
    /// deleted.
    pub fn is_opaque(&self) -> bool {
        let is_created_or_deleted = self.base.is_none() || self.proposed.is_none();
        self.versions().any(|version| !version.is_text() || (is_created_or_deleted && version.bytes().is_empty()))
    }

    pub fn changes_mode(&self) -> bool {
        matches!((&self.base, &self.proposed), (Some(old), Some(new)) if old.mode != new.mode)
    }

    pub fn diff(&self) -> &Arc<Diff> {
        let key = DiffKey::new([&self.base, &self.proposed], self.from.is_some());
        self.diff_cache.get_or_compute(key, || {
            let opaque = self.is_opaque();
            let text = |version: &Option<Version>| match version {
                Some(version) if !opaque => version.content.clone(),
                _ => Blob::new([]),
            };
            let diff = Diff::new(text(&self.base), text(&self.proposed));
            let has_header = opaque || self.from.is_some() || self.changes_mode();
            if has_header { diff.with_header() } else { diff }
        })
    }

    pub fn status(&self, hunk: &Hunk) -> Status {
        let lines = self.diff().blocks_of(hunk).iter().flat_map(|block| self.decisions.of(block));
        lines.chain(hunk.is_header().then_some(self.decisions.header)).collect()
    }

    /// Whether any hunk's status passes `test`.
    pub fn any(&self, test: impl Fn(Status) -> bool) -> bool {
        self.diff().hunks.iter().any(|hunk| test(self.status(hunk)))
    }

    /// The indexes of the hunks that a note is about.
    pub fn hunks_of(&self, note: &Note) -> Range<usize> {
        let diff = self.diff();
        match &note.place {
            Some(place) if !diff.blocks.is_empty() => diff.hunks_at(place),
            _ => 0..diff.hunks.len().min(1),
        }
    }

    pub fn notes_on(&self, hunk: usize) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(move |note| self.hunks_of(note).contains(&hunk))
    }

    pub fn is_conflicted(&self) -> bool {
        self.notes.iter().any(|note| note.kind == NoteKind::Conflict)
    }

    /// Whether it has a note that only a person may pass.
    pub fn is_flagged(&self) -> bool {
        self.notes.iter().any(|note| note.kind.needs_a_person())
    }

    pub fn is_hard_linked(&self) -> bool {
        self.notes.iter().any(|note| note.kind == NoteKind::HardLink)
    }

    /// Whether the file holds instructions or Galley's settings. These steer the agent, so only a person may accept
    /// a change to them.
    pub fn is_protected(&self) -> bool {
        is_protected(&self.path) || is_protected(self.base_path())
    }

    pub fn has_conflict(&self, hunk: usize) -> bool {
        self.notes_on(hunk).any(|note| note.kind == NoteKind::Conflict)
    }

    /// The lines of the base that a hunk changes, without its context.
    pub fn place_of(&self, hunk: &Hunk) -> Option<Range<usize>> {
        let blocks = self.diff().blocks_of(hunk);
        Some(blocks.first()?.old.start..blocks.last()?.old.end)
    }

    /// The lines of the given hunks whose decision passes `keep`.
    pub fn pick(&self, hunks: impl IntoIterator<Item = usize>, keep: impl Fn(Decision) -> bool) -> Pick {
        let diff = self.diff();
        let mut pick = Pick::default();
        for hunk in hunks.into_iter().filter_map(|index| diff.hunks.get(index)) {
            pick.header |= hunk.is_header() && keep(self.decisions.header);
            for block in diff.blocks_of(hunk) {
                for line in block.old.clone().filter(|&line| keep(self.decisions.old.get(line))) {
                    pick.add(&Block { old: line..line + 1, new: 0..0 });
                }
                for line in block.new.clone().filter(|&line| keep(self.decisions.new.get(line))) {
                    pick.add(&Block { old: 0..0, new: line..line + 1 });
                }
            }
        }
        pick
    }

    /// The indexes of the hunks that hold any of the picked lines.
    pub fn hunks_in(&self, pick: &Pick) -> Vec<usize> {
        let hunks = &self.diff().hunks;
        let holding = |lines: &Range<usize>, side: fn(&Hunk) -> &Range<usize>| {
            hunks.partition_point(|hunk| side(hunk).end <= lines.start)
                ..hunks.partition_point(|hunk| side(hunk).start < lines.end)
        };
        let old = pick.old.iter().flat_map(|lines| holding(lines, |hunk| &hunk.old));
        let new = pick.new.iter().flat_map(|lines| holding(lines, |hunk| &hunk.new));
        let mut found: Vec<usize> = old.chain(new).collect();
        if pick.header {
            found.push(0);
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    pub fn tally(&self) -> Tally {
        self.diff().hunks.iter().map(|hunk| Tally::from(self.status(hunk))).sum()
    }

    /// Adds a note, unless it is there already or no hunk is at its place.
    pub(super) fn add_note(&mut self, note: Note) {
        if !self.hunks_of(&note).is_empty() && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Sets the comment on a hunk, or on the picked lines of it. An empty one removes the hunk's comments.
    pub(super) fn comment(&mut self, pick: &Pick, text: &str) {
        let Some(&index) = self.hunks_in(pick).first() else { return };
        let place = self.place_of(&self.diff().hunks[index]);
        let quote = self.quote(pick);
        for note in std::mem::take(&mut self.notes) {
            let replaced =
                matches!(&note.kind, NoteKind::Comment { quote: known, .. } if text.is_empty() || *known == quote);
            if !(replaced && self.hunks_of(&note).contains(&index)) {
                self.notes.push(note);
            }
        }
        if !text.is_empty() {
            self.add_note(Note { place, kind: NoteKind::Comment { text: text.to_owned(), quote } });
        }
    }

    /// Adds a note on all of the file.
    pub(super) fn add_file_note(&mut self, kind: NoteKind) {
        self.add_note(Note { place: Some(0..self.diff().old.len()), kind });
    }

    /// Notes a conflict at each place, and makes the hunks there pending again.
    pub(super) fn mark_conflicts(&mut self, places: Vec<Range<usize>>) {
        for place in places {
            let mut note = Note { place: Some(place), kind: NoteKind::Conflict };
            if self.hunks_of(&note).is_empty() {
                // With repeated lines, the diff may put a hunk away from where the merge found the overlap.
                note.place = Some(0..self.diff().old.len());
            }
            self.decisions.set(&self.pick(self.hunks_of(&note), |_| true), Decision::Pending);
            self.add_note(note);
        }
    }

    /// Removes each conflict whose place, as lines of the base, passes `is_settled`.
    pub fn settle_conflicts(&mut self, is_settled: impl Fn(&Self, &Range<usize>) -> bool) {
        let mut notes = std::mem::take(&mut self.notes);
        notes.retain(|note| {
            note.kind != NoteKind::Conflict || !note.place.as_ref().is_some_and(|place| is_settled(self, place))
        });
        self.notes = notes;
    }

    /// Whether `place` has lines of the base, and the proposal keeps them all.
    pub(super) fn keeps_lines(&self, place: &Range<usize>) -> bool {
        let removes_one = |block: &Block| block.old.start.max(place.start) < block.old.end.min(place.end);
        !place.is_empty() && !self.is_opaque() && !self.diff().blocks.iter().any(removes_one)
    }

    /// The places of the blocks that `earlier` did not have.
    pub fn new_places(&self, earlier: Option<&Self>) -> Vec<Range<usize>> {
        let key = |change: &Self, block: &Block| {
            (block.old.start, block.old.end, Hash::of(change.diff().new.span(block.new.clone())))
        };
        let mut known = BTreeSet::new();
        if let Some(earlier) = earlier {
            known.extend(earlier.diff().blocks.iter().map(|block| key(earlier, block)));
        }
        let new_blocks = self.diff().blocks.iter().filter(|block| !known.contains(&key(self, block)));
        let mut places: Vec<Range<usize>> = new_blocks.map(|block| block.old.clone()).collect();
        if self.is_opaque() {
            places.push(0..0);
        }
        places
    }

    /// `path:line` of a hunk's first change.
    pub fn locate(&self, hunk: &Hunk) -> String {
        match self.diff().blocks_of(hunk).first() {
            Some(block) => format!("{}:{}", self.path, block.new.start + 1),
            None => self.path.to_string(),
        }
    }

    /// The changes in the header hunk, in words: a rename, a new mode and the like.
    pub fn header_facts(&self) -> Vec<String> {
        let describe = |version: &Version| match (version.mode, version.bytes().len()) {
            (Mode::Link, _) => format!("link to {}", version.bytes().to_str_lossy()),
            (_, 0) => "empty file".to_owned(),
            (_, size) => format!("{} file, {size} bytes", if version.is_text() { "text" } else { "binary" }),
        };
        let mut facts = Vec::from_iter(self.from.as_ref().map(|from| format!("renamed from {from}")));
        match (&self.base, &self.proposed) {
            (None, Some(new)) => facts.push(format!("new {}", describe(new))),
            (Some(old), None) => facts.push(format!("deleted {}", describe(old))),
            (Some(old), Some(new)) => {
                let changes_kind = (old.mode == Mode::Link) != (new.mode == Mode::Link);
                if changes_kind || (self.is_opaque() && old.content != new.content) {
                    facts.push(format!("{} → {}", describe(old), describe(new)));
                }
                if let (Mode::File(old_bits), Mode::File(new_bits)) = (old.mode, new.mode)
                    && old_bits != new_bits
                {
                    let meaning = match (old.mode.is_executable(), new.mode.is_executable()) {
                        (false, true) => " (now executable)",
                        (true, false) => " (no longer executable)",
                        _ => "",
                    };
                    facts.push(format!("mode {old_bits:o} → {new_bits:o}{meaning}"));
                }
            }
            (None, None) => {}
        }
        facts
    }

    /// The picked lines as `-` and `+` lines, cut if there are many.
    pub fn quote(&self, pick: &Pick) -> String {
        let diff = self.diff();
        let mut quote = if pick.header { self.header_facts().join("; ") + "\n" } else { String::new() };
        for (sign, lines, ranges) in [('-', &diff.old, &pick.old), ('+', &diff.new, &pick.new)] {
            for line in ranges.iter().cloned().flatten().take(QUOTED_LINES) {
                let text = lines.line(line).trim_end_with(|c| c == '\n' || c == '\r');
                quote.push(sign);
                quote.extend(text.chars().take(QUOTED_LINE_CHARS));
                quote.push('\n');
            }
            let count: usize = ranges.iter().map(ExactSizeIterator::len).sum();
            if count > QUOTED_LINES {
                quote += &format!("{sign}[{} more lines]\n", count - QUOTED_LINES);
            }
        }
        quote
    }

    pub(super) fn accepted(&self) -> FileState {
        self.select(|_, decision| decision == Decision::Accepted)
    }

    pub(super) fn unrejected(&self) -> FileState {
        self.select(|_, decision| decision != Decision::Rejected)
    }

    /// The file with just the changed lines that `take` passes, given their hunk's index and their decision.
    pub(super) fn select(&self, take: impl Fn(usize, Decision) -> bool) -> FileState {
        let diff = self.diff();
        let header_taken = diff.hunks.first().is_some_and(Hunk::is_header) && take(0, self.decisions.header);
        if self.is_opaque() {
            return if header_taken { self.new_side() } else { self.old_side() };
        }
        let mut text = Vec::new();
        let mut copied_to = 0;
        let mut took_any = false;
        let mut took_all = true;
        for (index, hunk) in diff.hunks.iter().enumerate() {
            for block in diff.blocks_of(hunk) {
                let taken: Vec<bool> = self.decisions.of(block).map(|decision| take(index, decision)).collect();
                took_any |= taken.contains(&true);
                took_all &= !taken.contains(&false);
                push_lines(&mut text, diff.old.span(copied_to..block.old.start));
                push_block(&mut text, diff, block, &taken);
                copied_to = block.old.end;
            }
        }
        push_lines(&mut text, diff.old.span(copied_to..diff.old.len()));
        let (path, version) = if header_taken { self.new_side() } else { self.old_side() };
        let mode = version.as_ref().or(self.proposed.as_ref()).map(|version| version.mode);
        let exists = (self.base.is_some() || took_any) && (self.proposed.is_some() || !took_all);
        (path, mode.filter(|_| exists).map(|mode| Version::new(mode, text)))
    }
}

/// Writes a block of which only some lines are taken. Added lines go where the lines that they replace
/// were, so taking the first of two rewritten lines does not move it below the second.
fn push_block(text: &mut Vec<u8>, diff: &Diff, block: &Block, taken: &[bool]) {
    let (removals, additions) = taken.split_at(block.old.len());
    if removals == additions {
        for (offset, &replaced) in removals.iter().enumerate() {
            let line = if replaced {
                diff.new.line(block.new.start + offset)
            } else {
                diff.old.line(block.old.start + offset)
            };
            push_lines(text, line);
        }
        return;
    }
    let insert_at = removals.iter().rposition(|&removed| removed).unwrap_or(removals.len());
    let remaining =
        |offsets: Range<usize>| offsets.filter(|&at| !removals[at]).map(|at| diff.old.line(block.old.start + at));
    let added = block.new.clone().zip(additions).filter(|(_, taken)| **taken).map(|(line, _)| diff.new.line(line));
    for line in remaining(0..insert_at).chain(added).chain(remaining(insert_at..removals.len())) {
        push_lines(text, line);
    }
}
