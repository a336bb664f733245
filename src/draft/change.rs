//! One file of the draft, and what it holds once some of its lines are taken.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::decisions::Decisions;
use super::diff::push_lines;
use super::{Block, Decision, Diff, Hunk, MixedEncoding, Pick};
use crate::repo::{Blob, Hash, RelPath, Version};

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
    diff: OnceLock<Arc<Diff>>,
}

/// Something to know about the hunks at a place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// Lines of the base. `None` is the header hunk.
    pub place: Option<Range<usize>>,
    #[serde(flatten)]
    pub kind: NoteKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum NoteKind {
    /// The user changed the same lines. Accepting takes a choice of its own.
    Conflict,
    /// A command's change that would throw away work which is in no commit.
    RemovesUncommitted,
    /// A command's change that could not be compared with what is committed.
    GitUnreadable,
    /// The agent replaced a file that it had not read, and whose lines are in no commit.
    ReplacesUnread,
    /// A command changed a file of the user's that git ignores, such as local settings.
    Ignored,
    /// A deletion whose content went to a place that is not proposed.
    MovedAway { to: String },
    /// The command ran out of disk space, or was stopped while it may have been writing the file.
    CutShort,
    /// The added lines look like a key or a password.
    Secret,
    /// The added lines hold a stand-in for another file's secret.
    StandIn,
    /// The removed lines hold a secret that is in no commit, and that the agent never saw.
    RemovesSecret,
    /// A comment such as "rest unchanged" stands where code was.
    Elided,
    /// The file would have two encodings.
    MixedEncoding { cause: MixedEncoding },
    /// The file would become setuid, setgid, sticky or writable by everyone. `bits` is its whole mode.
    OddMode { bits: u32 },
    /// The user's file has another hard link, which would keep the old content.
    HardLink,
    /// The user rewrote the hunk in their editor.
    Edited,
    /// `quote` is the lines commented on, as they were then.
    Comment { text: String, quote: String },
    /// What the reviewing agent says of a line of the proposal, counted from 1.
    Finding { line: usize, text: String },
}

impl NoteKind {
    /// Whether only a person, deciding on that hunk, may accept it.
    pub fn needs_a_person(&self) -> bool {
        matches!(self, Self::Conflict | Self::RemovesUncommitted | Self::GitUnreadable | Self::Secret | Self::Elided)
            || matches!(self, Self::MixedEncoding { .. } | Self::OddMode { .. })
            || matches!(self, Self::ReplacesUnread | Self::Ignored | Self::MovedAway { .. } | Self::CutShort)
            || matches!(self, Self::StandIn | Self::RemovesSecret)
    }
}

/// Which decisions occur among some lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub pending: bool,
    pub accepted: bool,
    pub rejected: bool,
}

impl FromIterator<Decision> for Status {
    fn from_iter<I: IntoIterator<Item = Decision>>(decisions: I) -> Self {
        let mut status = Self::default();
        decisions.into_iter().for_each(|decision| match decision {
            Decision::Pending => status.pending = true,
            Decision::Accepted => status.accepted = true,
            Decision::Rejected => status.rejected = true,
        });
        status
    }
}

/// A path and what it holds.
pub(super) type Placed = (RelPath, Option<Version>);

impl Change {
    /// The change from one state of a file to another, all pending; `None` if there is no difference.
    pub fn between((old_path, base): Placed, (path, proposed): Placed) -> Option<Self> {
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
            diff: OnceLock::new(),
        })
    }

    pub fn base_path(&self) -> &RelPath {
        self.from.as_ref().unwrap_or(&self.path)
    }

    pub(super) fn old_side(&self) -> Placed {
        (self.base_path().clone(), self.base.clone())
    }

    pub(super) fn new_side(&self) -> Placed {
        (self.path.clone(), self.proposed.clone())
    }

    /// What the user's tree held when it was last looked at.
    pub(super) fn on_disk(&self) -> Placed {
        if self.in_tree { self.new_side() } else { self.old_side() }
    }

    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.base.iter().chain(&self.proposed)
    }

    /// Names both sides exactly. A request carries it, to say which change the user saw.
    pub fn revision(&self) -> Hash {
        let side = |version: &Option<Version>| match version {
            Some(version) => format!("{} {}", String::from(version.mode), version.content.hash()),
            None => String::new(),
        };
        Hash::of_parts([self.base_path().to_string(), side(&self.base), side(&self.proposed)])
    }

    /// Whether it can only be decided as a whole: a link, a binary file, or an empty one that comes or goes.
    pub fn is_opaque(&self) -> bool {
        let comes_or_goes = self.base.is_none() || self.proposed.is_none();
        self.versions().any(|version| !version.is_text() || (comes_or_goes && version.bytes().is_empty()))
    }

    pub fn changes_mode(&self) -> bool {
        matches!((&self.base, &self.proposed), (Some(old), Some(new)) if old.mode != new.mode)
    }

    pub fn diff(&self) -> &Arc<Diff> {
        self.diff.get_or_init(|| {
            let opaque = self.is_opaque();
            let text = |version: &Option<Version>| match version {
                Some(version) if !opaque => version.content.clone(),
                _ => Blob::new([]),
            };
            let with_header = opaque || self.from.is_some() || self.changes_mode();
            Arc::new(Diff::new(text(&self.base), text(&self.proposed), with_header))
        })
    }

    pub fn status(&self, hunk: &Hunk) -> Status {
        let lines = self.diff().blocks_of(hunk).iter().flat_map(|block| self.decisions.of(block));
        lines.chain(hunk.is_header().then_some(self.decisions.header)).collect()
    }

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

    pub fn is_hard_linked(&self) -> bool {
        self.notes.iter().any(|note| note.kind == NoteKind::HardLink)
    }

    /// Instructions and Galley's own settings, which steer the agent, so that only a person may accept a change.
    pub fn is_protected(&self) -> bool {
        crate::policy::is_protected(&self.path) || crate::policy::is_protected(self.base_path())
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
        let mut found: Vec<usize> = pick.header.then_some(0).into_iter().chain(old).chain(new).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    pub(super) fn accepted(&self) -> Placed {
        self.select(|_, decision| decision == Decision::Accepted)
    }

    pub(super) fn unrejected(&self) -> Placed {
        self.select(|_, decision| decision != Decision::Rejected)
    }

    /// The file with just the changed lines that `take` passes, given their hunk's index and their decision.
    pub(super) fn select(&self, take: impl Fn(usize, Decision) -> bool) -> Placed {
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
    let kept =
        |offsets: Range<usize>| offsets.filter(|&at| !removals[at]).map(|at| diff.old.line(block.old.start + at));
    let added = block.new.clone().zip(additions).filter(|(_, taken)| **taken).map(|(line, _)| diff.new.line(line));
    kept(0..insert_at).chain(added).chain(kept(insert_at..removals.len())).for_each(|line| push_lines(text, line));
}
