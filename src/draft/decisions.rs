//! A decision for each changed line of one file.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Block;
use crate::repo::MAX_FILE_BYTES;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    #[default]
    Pending,
    Accepted,
    Rejected,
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
        for decision in decisions {
            match decision {
                Decision::Pending => status.pending = true,
                Decision::Accepted => status.accepted = true,
                Decision::Rejected => status.rejected = true,
            }
        }
        status
    }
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

/// The tally of one hunk.
impl From<Status> for Tally {
    fn from(status: Status) -> Self {
        if status.pending {
            Self { pending: 1, ..Self::default() }
        } else if status.accepted {
            Self { accepted: 1, ..Self::default() }
        } else {
            Self { rejected: 1, ..Self::default() }
        }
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

/// Some changed lines of one file: removed ones by their place in the base, added ones by their place
/// in the proposal, and perhaps the header hunk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pick {
    pub header: bool,
    pub old: Vec<Range<usize>>,
    pub new: Vec<Range<usize>>,
}

impl Pick {
    pub fn add(&mut self, block: &Block) {
        for (ranges, range) in [(&mut self.old, &block.old), (&mut self.new, &block.new)] {
            match ranges.last_mut() {
                _ if range.is_empty() => {}
                Some(last) if last.end == range.start => last.end = range.end,
                _ => ranges.push(range.clone()),
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.header && self.old.is_empty() && self.new.is_empty()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Decisions {
    pub header: Decision,
    pub old: Side,
    pub new: Side,
}

impl Decisions {
    pub(super) fn set(&mut self, pick: &Pick, decision: Decision) {
        if pick.header {
            self.header = decision;
        }
        for lines in &pick.old {
            self.old.set(lines.clone(), decision);
        }
        for lines in &pick.new {
            self.new.set(lines.clone(), decision);
        }
    }

    pub fn in_pick(&self, pick: &Pick) -> impl Iterator<Item = Decision> {
        let old = pick.old.iter().cloned().flatten().map(|line| self.old.get(line));
        let new = pick.new.iter().cloned().flatten().map(|line| self.new.get(line));
        old.chain(new).chain(pick.header.then_some(self.header))
    }

    /// The decisions on a block's removed lines, then on its added ones.
    pub(super) fn of(&self, block: &Block) -> impl Iterator<Item = Decision> {
        let old = block.old.clone().map(|line| self.old.get(line));
        old.chain(block.new.clone().map(|line| self.new.get(line)))
    }
}

/// The decisions on one side of a diff, by line number. The journal holds them as ranges.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "DecidedRanges", from = "DecidedRanges")]
pub struct Side(Vec<Decision>);

impl Side {
    pub fn get(&self, line: usize) -> Decision {
        self.0.get(line).copied().unwrap_or_default()
    }

    pub(super) fn set(&mut self, lines: Range<usize>, decision: Decision) {
        // A damaged journal may name any number; no file has more lines than bytes.
        let end = lines.end.min(MAX_FILE_BYTES as usize);
        if self.0.len() < end {
            self.0.resize(end, Decision::Pending);
        }
        self.0[lines.start.min(end)..end].fill(decision);
    }
}

/// For each range: its first line, the line after its last, and their decision.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct DecidedRanges(Vec<(usize, usize, Decision)>);

impl From<Side> for DecidedRanges {
    fn from(side: Side) -> Self {
        let mut ranges = Vec::new();
        let mut start = 0;
        for alike in side.0.chunk_by(|a, b| a == b) {
            let end = start + alike.len();
            if alike[0] != Decision::Pending {
                ranges.push((start, end, alike[0]));
            }
            start = end;
        }
        Self(ranges)
    }
}

impl From<DecidedRanges> for Side {
    fn from(ranges: DecidedRanges) -> Self {
        let mut side = Self::default();
        for (start, end, decision) in ranges.0 {
            side.set(start..end, decision);
        }
        side
    }
}
