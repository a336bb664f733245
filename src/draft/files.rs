//! The draft as a whole, and every way in which it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::change::Placed;
use super::diff::push_lines;
use super::{Change, Decision, Note, NoteKind, Pick, Status, merge};
use crate::repo::{Blob, Hash, Layer, Mode, Project, RelPath, Version};

/// Every touched file, by the path that it is proposed to have.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Draft {
    pub(super) files: BTreeMap<RelPath, Arc<Change>>,
}

/// The difference between two drafts; this is what the journal holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DraftDelta {
    pub files: Vec<Arc<Change>>,
    pub dropped: Vec<RelPath>,
}

impl DraftDelta {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.dropped.is_empty()
    }
}

/// A path's content before and after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    pub path: RelPath,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

/// What a tool, a command or a patch did to one path, as it saw it.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub write: Write,
    /// The user saved the file meanwhile, and `write.old` is that save, not what the author started from.
    pub raced: bool,
}

impl Proposal {
    pub fn new(path: RelPath, old: Option<Version>, new: Option<Version>) -> Self {
        Self { write: Write { path, old, new }, raced: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HunkId {
    pub path: RelPath,
    pub index: usize,
}

/// Hunks by decision. One with any pending line counts as pending; else one with any accepted line as accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub pending: usize,
    pub accepted: usize,
    pub rejected: usize,
}

impl Tally {
    pub fn as_status(self) -> Status {
        Status { pending: self.pending > 0, accepted: self.accepted > 0, rejected: self.rejected > 0 }
    }
}

impl Change {
    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        for status in self.diff().hunks.iter().map(|hunk| self.status(hunk)) {
            match (status.pending, status.accepted) {
                (true, _) => tally.pending += 1,
                (false, true) => tally.accepted += 1,
                (false, false) => tally.rejected += 1,
            }
        }
        tally
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |a, b| Self {
            pending: a.pending + b.pending,
            accepted: a.accepted + b.accepted,
            rejected: a.rejected + b.rejected,
        })
    }
}

/// Reading.
impl Draft {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn changes(&self) -> impl ExactSizeIterator<Item = &Arc<Change>> {
        self.files.values()
    }

    pub fn get(&self, path: &RelPath) -> Option<&Arc<Change>> {
        self.files.get(path)
    }

    /// The change at `path`, if it is still the one that the user saw.
    pub fn as_drawn(&self, path: &RelPath, revision: Hash) -> Result<&Arc<Change>> {
        match self.get(path) {
            Some(change) if change.revision() == revision => Ok(change),
            _ => bail!("{path} changed while you were deciding, so nothing was done; look at it again"),
        }
    }

    pub fn tally(&self) -> Tally {
        self.changes().map(|change| change.tally()).sum()
    }

    /// What the agent sees: the whole proposal, whatever has been decided so far.
    pub fn proposed(&self) -> Layer {
        layer_of(self.writes_to(Change::new_side))
    }

    /// What applying would write now.
    pub fn writes(&self) -> Vec<Write> {
        self.writes_to(|change| if change.in_tree { change.unrejected() } else { change.accepted() })
    }

    /// From the base to the accepted lines: what a commit holds.
    pub fn accepted_changes(&self) -> Vec<Write> {
        self.changes().flat_map(|change| writes_between(change.old_side(), change.accepted())).collect()
    }

    /// From the base to the whole proposal.
    pub fn proposed_changes(&self) -> Vec<Write> {
        self.changes().flat_map(|change| writes_between(change.old_side(), change.new_side())).collect()
    }

    pub fn accepted_hunks(&self) -> Vec<HunkId> {
        let of_file = |change: &Change| -> Vec<HunkId> {
            let accepted = change.diff().hunks.iter().enumerate().filter(|(_, hunk)| change.status(hunk).accepted);
            accepted.map(|(index, _)| HunkId { path: change.path.clone(), index }).collect()
        };
        self.changes().flat_map(|change| of_file(change)).collect()
    }

    /// The user's tree with just the changed lines that `take` passes, given their file, hunk and decision.
    pub fn layer_with(&self, take: impl Fn(&RelPath, usize, Decision) -> bool) -> Layer {
        layer_of(self.writes_to(|change| change.select(|hunk, decision| take(&change.path, hunk, decision))))
    }

    /// Names the accepted lines by their text, so it outlives a merge that only moves them.
    pub fn accepted_fingerprint(&self) -> Hash {
        let mut parts: Vec<Hash> = Vec::new();
        for change in self.changes() {
            let diff = change.diff();
            let pick = change.pick(0..diff.hunks.len(), |decision| decision == Decision::Accepted);
            if pick.is_empty() {
                continue;
            }
            let header = change.proposed.as_ref().filter(|_| pick.header).map(|version| {
                let content = change.is_opaque().then(|| version.content.hash().to_string());
                format!("{} {:?} {content:?}", change.base_path(), version.mode)
            });
            parts.push(Hash::of_parts([change.path.to_string(), header.unwrap_or_default()]));
            parts.push(Hash::of_parts(pick.old.into_iter().flatten().map(|line| diff.old.line(line))));
            parts.push(Hash::of_parts(pick.new.into_iter().flatten().map(|line| diff.new.line(line))));
        }
        Hash::of_parts(parts)
    }

    fn writes_to(&self, target: impl Fn(&Change) -> Placed) -> Vec<Write> {
        self.changes().flat_map(|change| writes_between(change.on_disk(), target(change))).collect()
    }
}

fn writes_between((old_path, old): Placed, (path, new): Placed) -> Vec<Write> {
    let mut writes = if old_path == path {
        vec![Write { path, old, new }]
    } else {
        vec![Write { path: old_path, old, new: None }, Write { path, old: None, new }]
    };
    writes.retain(|write| write.old != write.new);
    writes
}

fn layer_of(writes: Vec<Write>) -> Layer {
    writes.into_iter().map(|write| (write.path, write.new)).collect()
}

/// Replaying the journal. None of this reads a file's content.
impl Draft {
    pub fn delta_from(&self, earlier: &Self) -> DraftDelta {
        let is_new = |change: &&Arc<Change>| !earlier.get(&change.path).is_some_and(|known| Arc::ptr_eq(known, change));
        DraftDelta {
            files: self.changes().filter(is_new).cloned().collect(),
            dropped: earlier.files.keys().filter(|path| self.get(path).is_none()).cloned().collect(),
        }
    }

    pub fn absorb(&mut self, delta: &DraftDelta) {
        delta.dropped.iter().for_each(|path| drop(self.files.remove(path)));
        self.files.extend(delta.files.iter().map(|change| (change.path.clone(), change.clone())));
    }

    pub fn decide(&mut self, path: &RelPath, pick: &Pick, decision: Decision) {
        if let Some(change) = self.files.get_mut(path) {
            Arc::make_mut(change).decisions.set(pick, decision);
        }
    }

    /// Fills in the contents of a draft that was read from a journal. A file whose content is lost
    /// leaves the draft, and is returned with the cause.
    pub fn load(&mut self, mut load: impl FnMut(&Blob) -> Result<()>) -> Vec<(RelPath, anyhow::Error)> {
        let mut lost = Vec::new();
        self.files.retain(|path, change| {
            let loaded = change.versions().try_for_each(|version| load(&version.content));
            loaded.map_err(|error| lost.push((path.clone(), error))).is_ok()
        });
        lost
    }
}

/// Changing.
impl Draft {
    /// A draft of finished changes, such as a patch's. With `in_tree`, the user's files hold them already.
    pub fn of(writes: Vec<Write>, in_tree: bool) -> Self {
        let mut draft = Self::default();
        for Write { path, old, new } in writes {
            if let Some(mut change) = Change::between((path.clone(), old), (path, new)) {
                change.in_tree = in_tree;
                draft.insert(change);
            }
        }
        draft.pair_renames(&draft.files.keys().cloned().collect());
        draft
    }

    pub fn insert(&mut self, change: Change) {
        self.files.insert(change.path.clone(), Arc::new(change));
    }

    /// Puts the change from `old` to `new` in place of `earlier`, with what still holds of its decisions and notes.
    fn revise(
        &mut self,
        earlier: &Change,
        old: Placed,
        new: Placed,
        may_vanish: fn(Decision) -> bool,
    ) -> Option<&mut Change> {
        self.files.remove(&earlier.path);
        let mut change = Change::between(old, new)?;
        change.in_tree = earlier.in_tree;
        change.inherit(earlier, may_vanish);
        let path = change.path.clone();
        self.insert(change);
        self.files.get_mut(&path).map(Arc::make_mut)
    }

    /// Takes in what a tool or a command did. A file that moved on since its author read it is merged.
    pub fn propose(&mut self, project: &Project, proposals: Vec<Proposal>) -> Result<()> {
        let paths: BTreeSet<RelPath> = proposals.iter().map(|proposal| proposal.write.path.clone()).collect();
        let touched = |change: &Change| paths.contains(&change.path) || paths.contains(change.base_path());
        // The agent works on top of what is in the tree, so such a file's review makes way.
        self.files.retain(|_, change| !(change.in_tree && touched(change)));
        self.split_renames(|change| change.from.as_ref().is_some_and(|from| paths.contains(from)));
        for Proposal { write: Write { path, old, new }, raced } in proposals {
            let earlier = self.get(&path).cloned();
            let (base, current) = match &earlier {
                Some(change) => (change.old_side(), change.proposed.clone()),
                None => {
                    let on_disk = project.read(&path).with_context(|| format!("cannot read {path}"))?;
                    ((path.clone(), on_disk.clone()), on_disk)
                }
            };
            let merged = merge(old.as_ref(), current.as_ref(), new.as_ref());
            let proposed = (path.clone(), merged.version);
            let change = match &earlier {
                Some(earlier) => self.revise(earlier, base, proposed, |_| false),
                None => Change::between(base, proposed)
                    .map(|change| Arc::make_mut(self.files.entry(path).or_insert(Arc::new(change)))),
            };
            match change {
                Some(change) if raced || (earlier.is_some() && !merged.conflicts.is_empty()) => {
                    change.mark_conflicts(change.fresh_places(earlier.as_deref()));
                }
                Some(change) => change.mark_conflicts(merged.conflicts),
                None => {}
            }
        }
        self.pair_renames(&paths);
        Ok(())
    }

    /// Merges in what the user has saved since each base was read. Gives the paths that had changed.
    pub fn follow(&mut self, project: &Project) -> Vec<RelPath> {
        let holds = |path: &RelPath| project.read(path).is_ok_and(|version| version.is_some());
        self.split_renames(|change| {
            change
                .from
                .as_ref()
                .is_some_and(|from| (holds(from), holds(&change.path)) != (!change.in_tree, change.in_tree))
        });
        let mut followed = Vec::new();
        for earlier in self.changes().cloned().collect::<Vec<_>>() {
            let (path, known) = earlier.on_disk();
            // A file that cannot be read is left as it is here; applying then stops with the cause.
            let Some(saved) = project.read(&path).ok().filter(|saved| *saved != known) else { continue };
            if earlier.in_tree {
                self.revise(&earlier, earlier.old_side(), (path.clone(), saved), |_| false);
            } else {
                let merged = merge(known.as_ref(), saved.as_ref(), earlier.proposed.as_ref());
                let proposed = (earlier.path.clone(), merged.version);
                if let Some(change) = self.revise(&earlier, (path.clone(), saved), proposed, |_| false) {
                    change.mark_conflicts(merged.conflicts);
                }
            }
            followed.push(path);
        }
        followed
    }

    /// Replaces a hunk's new side, context included, with the user's own text, and accepts that.
    pub fn edit_hunk(&mut self, earlier: &Change, index: usize, text: &[u8]) -> Result<()> {
        let diff = earlier.diff();
        let Some(hunk) = diff.hunks.get(index).filter(|hunk| !hunk.is_header() && !earlier.in_tree) else {
            bail!("this hunk has no proposed lines to edit");
        };
        let mut bytes = diff.new.span(0..hunk.new.start).to_vec();
        push_lines(&mut bytes, text);
        push_lines(&mut bytes, diff.new.span(hunk.new.end..diff.new.len()));
        let mode = earlier.versions().last().map_or(Mode::PLAIN, |version| version.mode);
        let proposed = (earlier.proposed.is_some() || !bytes.is_empty()).then(|| Version::new(mode, bytes));
        if let Some(change) = self.revise(earlier, earlier.old_side(), (earlier.path.clone(), proposed), |_| false) {
            let edited = Note { place: Some(hunk.old.clone()), kind: NoteKind::Edited };
            // Hunks next door can touch this one's context without being part of the edit.
            let inside = |at: &usize| {
                let place = change.place_of(&change.diff().hunks[*at]);
                place.is_none_or(|place| place.start <= hunk.old.end && hunk.old.start <= place.end)
            };
            let hunks: Vec<usize> = change.hunks_of(&edited).filter(inside).collect();
            change.decisions.set(&change.pick(hunks.iter().copied(), |_| true), Decision::Accepted);
            for note in std::mem::take(&mut change.notes) {
                if !(note.kind.needs_a_person() && change.hunks_of(&note).all(|at| hunks.contains(&at))) {
                    change.notes.push(note);
                }
            }
            for at in hunks {
                change.add_note(Note { place: change.place_of(&change.diff().hunks[at]), kind: NoteKind::Edited });
            }
        }
        Ok(())
    }

    /// Sets the comment on a hunk, or on the picked lines of it. An empty one removes the hunk's comments.
    pub fn comment(&mut self, change: &Change, pick: &Pick, text: &str) {
        let mut change = change.clone();
        let Some(&index) = change.hunks_in(pick).first() else { return };
        let place = change.place_of(&change.diff().hunks[index]);
        let quote = change.quote(pick);
        for note in std::mem::take(&mut change.notes) {
            let replaced =
                matches!(&note.kind, NoteKind::Comment { quote: known, .. } if text.is_empty() || *known == quote);
            if !(replaced && change.hunks_of(&note).contains(&index)) {
                change.notes.push(note);
            }
        }
        if !text.is_empty() {
            change.add_note(Note { place, kind: NoteKind::Comment { text: text.to_owned(), quote } });
        }
        self.insert(change);
    }

    /// Accepts what is pending, as a mode or `--yes` does. A file with a hunk that needs a person waits whole,
    /// and so do the `instructions`, which through a link can have any name, and a file that lines moved from.
    pub fn accept_unflagged(&mut self, instructions: &[RelPath]) {
        let needs_a_person = |change: &Change| {
            change.in_tree || change.is_protected() || change.notes.iter().any(|note| note.kind.needs_a_person())
        };
        let waiting = self.changes().filter(|change| needs_a_person(change) || instructions.contains(&change.path));
        let waiting = super::moved_lines::with_origins(self, waiting.map(|change| change.path.clone()).collect());
        self.accept_where(|change| !waiting.contains(&change.path));
    }

    /// Accepts flagged hunks too. A file with a conflict waits whole, since only a person can choose its side.
    pub fn accept_all(&mut self) {
        self.accept_where(|change| !change.is_conflicted());
    }

    fn accept_where(&mut self, accepts: impl Fn(&Change) -> bool) {
        for change in self.files.values_mut().filter(|change| accepts(change)) {
            let pending = change.pick(0..change.diff().hunks.len(), |decision| decision == Decision::Pending);
            Arc::make_mut(change).decisions.set(&pending, Decision::Accepted);
        }
    }

    /// Ends a round of review: rejected lines leave, and so do the comments, which the agent has been given.
    /// Accepted lines leave too if they were `applied`; otherwise they stay accepted.
    pub fn settle(&mut self, applied: bool) {
        for earlier in self.changes().cloned().collect::<Vec<_>>() {
            let mut told = Change::clone(&earlier);
            told.notes.retain(|note| {
                let undecided = earlier.hunks_of(note).any(|at| earlier.status(&earlier.diff().hunks[at]).pending);
                note.kind.needs_a_person() && (undecided || !applied)
            });
            let leaves = earlier.any(|status| status.rejected || (applied && status.accepted));
            if !leaves || (earlier.in_tree && !applied) {
                if told.notes != earlier.notes {
                    self.insert(told);
                }
            } else if applied {
                told.decisions = Default::default();
                self.revise(&told, earlier.accepted(), earlier.unrejected(), |_| false);
            } else if let Some(change) =
                self.revise(&told, earlier.old_side(), earlier.unrejected(), |decision| decision == Decision::Rejected)
                && !earlier.any(|status| status.pending)
            {
                // All that is left was accepted, however the new diff lines it up.
                change.decisions.set(&change.pick(0..change.diff().hunks.len(), |_| true), Decision::Accepted);
            }
        }
    }
}

impl Change {
    /// The places of the blocks that `earlier` did not have.
    pub(super) fn fresh_places(&self, earlier: Option<&Self>) -> Vec<Range<usize>> {
        let key = |change: &Self, block: &super::Block| {
            (block.old.start, block.old.end, Hash::of(change.diff().new.span(block.new.clone())))
        };
        let known: BTreeSet<_> =
            earlier.iter().flat_map(|earlier| earlier.diff().blocks.iter().map(|block| key(earlier, block))).collect();
        let fresh = self.diff().blocks.iter().filter(|block| !known.contains(&key(self, block)));
        let whole_file = self.is_opaque().then_some(0..0);
        fresh.map(|block| block.old.clone()).chain(whole_file).collect()
    }

    fn mark_conflicts(&mut self, places: Vec<Range<usize>>) {
        for place in places {
            let mut note = Note { place: Some(place), kind: NoteKind::Conflict };
            if self.hunks_of(&note).is_empty() {
                // Repeated lines let the diff draw an overlap away from where the merge found it.
                note.place = Some(0..self.diff().old.len());
            }
            self.decisions.set(&self.pick(self.hunks_of(&note), |_| true), Decision::Pending);
            self.add_note(note);
        }
    }
}
