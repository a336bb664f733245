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
        pick.old.iter().for_each(|lines| self.old.set(lines.clone(), decision));
        pick.new.iter().for_each(|lines| self.new.set(lines.clone(), decision));
    }

    pub fn in_pick(&self, pick: &Pick) -> impl Iterator<Item = Decision> {
        let old = pick.old.iter().cloned().flatten().map(|line| self.old.get(line));
        old.chain(pick.new.iter().cloned().flatten().map(|line| self.new.get(line)))
            .chain(pick.header.then_some(self.header))
    }

    /// The decisions on a block's removed lines, then on its added ones.
    pub(super) fn of(&self, block: &Block) -> impl Iterator<Item = Decision> {
        let old = block.old.clone().map(|line| self.old.get(line));
        old.chain(block.new.clone().map(|line| self.new.get(line)))
    }
}

/// Decisions by line number; stored as runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "Vec<Run>", from = "Vec<Run>")]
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

#[derive(Serialize, Deserialize)]
struct Run(usize, usize, Decision);

impl From<Side> for Vec<Run> {
    fn from(side: Side) -> Self {
        let mut end = 0;
        let runs = side.0.chunk_by(|a, b| a == b).map(|run| {
            end += run.len();
            Run(end - run.len(), end, run[0])
        });
        runs.filter(|run| run.2 != Decision::Pending).collect()
    }
}

impl From<Vec<Run>> for Side {
    fn from(runs: Vec<Run>) -> Self {
        let mut side = Self::default();
        runs.into_iter().for_each(|Run(start, end, decision)| side.set(start..end, decision));
        side
    }
}
