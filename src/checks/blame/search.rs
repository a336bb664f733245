//! Chooses which sets of hunks to test.
//!
//! A set can fail merely because it separates a call from its definition. So the search grows a set that
//! passes, and blames a hunk only once the rest pass without it, or no other hunk is left to help it.

use std::collections::{BTreeSet, HashMap};
use std::slice;

use anyhow::Result;

use super::names::relies_on;
use super::verdict::{Blame, name_hunks};
use crate::draft::{Decision, Draft, HunkId};
use crate::repo::{Hash, Layer};

/// Trying every pair of suspects, or every missing hunk, is worth its runs only up to this many.
const MAX_TRIED_ONE_BY_ONE: usize = 4;

/// `passes` runs the tests on a layer, and gets a description of that layer for the user. Its error ends the search.
pub fn find_blame(draft: &Draft, passes: &mut dyn FnMut(&Layer, &str) -> Result<bool>) -> Result<Blame> {
    let mut search = BlameSearch {
        draft,
        accepted: draft.accepted_hunks(),
        missing: missing_hunks(draft),
        passes,
        known: HashMap::new(),
    };
    let accepted = search.accepted.clone();
    if search.passes(&accepted, &[])? {
        return Ok(Blame::Passes);
    }
    if !search.passes(&[], &[])? {
        let needed = search.find_needed(&accepted, &accepted)?;
        return Ok(needed.map_or(Blame::FailsWithoutAny, |needed| Blame::Needs { hunks: Vec::new(), needed }));
    }
    let (passing_set, suspects) = search.separate_suspects()?;
    if let Some(needed) = search.find_needed(&accepted, &suspects)? {
        return Ok(Blame::Needs { hunks: suspects, needed });
    }
    // Runs cannot tell a second culprit from a caller of the first one.
    let stands_alone = |hunk: &&HunkId| !suspects.iter().any(|other| relies_on(draft, hunk, other));
    let Some(hunk) = suspects.iter().find(stands_alone).or(suspects.first()) else { return Ok(Blame::Passes) };
    let culprit = slice::from_ref(hunk);
    if search.passes(culprit, &[])? {
        let clashes =
            |others: &[HunkId]| Ok(!search.passes(&join(others, culprit), &[])? && search.passes(others, &[])?);
        return Ok(Blame::Together { hunks: join(&shrink(passing_set, clashes)?, culprit) });
    }
    Ok(match search.find_needed(&join(&passing_set, culprit), culprit)? {
        Some(needed) => Blame::Needs { hunks: culprit.to_vec(), needed },
        None => Blame::Hunk { hunk: hunk.clone() },
    })
}

struct BlameSearch<'a> {
    draft: &'a Draft,
    accepted: Vec<HunkId>,
    /// The hunks with rejected or pending lines.
    missing: Vec<HunkId>,
    passes: &'a mut dyn FnMut(&Layer, &str) -> Result<bool>,
    /// The outcome for each layer that has been tested.
    known: HashMap<Hash, bool>,
}

impl BlameSearch<'_> {
    /// Tests the accepted lines of `taken` with the other lines of `added`.
    fn passes(&mut self, taken: &[HunkId], added: &[HunkId]) -> Result<bool> {
        let taken_set: BTreeSet<_> = taken.iter().map(|id| (&id.path, id.index)).collect();
        let added_set: BTreeSet<_> = added.iter().map(|id| (&id.path, id.index)).collect();
        let layer = self.draft.layer_with(|path, index, decision| {
            let hunks = if decision == Decision::Accepted { &taken_set } else { &added_set };
            hunks.contains(&(path, index))
        });
        let key = Hash::of(serde_json::to_vec(&layer)?);
        if let Some(&outcome) = self.known.get(&key) {
            return Ok(outcome);
        }
        let words = self.describe(taken, added);
        let outcome = (self.passes)(&layer, &words)?;
        self.known.insert(key, outcome);
        Ok(outcome)
    }

    fn describe(&self, taken: &[HunkId], added: &[HunkId]) -> String {
        let left_out = without(&self.accepted, taken);
        let words = match (taken.len(), left_out.len()) {
            (0, _) => "nothing accepted".to_owned(),
            (_, 0) => "all accepted lines".to_owned(),
            (1, _) => format!("only {}", name_hunks(self.draft, taken)),
            (_, 1) => format!("all but {}", name_hunks(self.draft, &left_out)),
            (count, _) => format!("{count} of {} accepted hunks", self.accepted.len()),
        };
        match added.len() {
            0 => words,
            1 => format!("{words}, plus {}", name_hunks(self.draft, added)),
            count => format!("{words}, plus {count} other hunks"),
        }
    }

    /// Splits the accepted hunks into a set that passes, and suspects that each fail when added to it.
    fn separate_suspects(&mut self) -> Result<(Vec<HunkId>, Vec<HunkId>)> {
        let mut passing_set = Vec::new();
        let mut waiting = self.accepted.clone();
        loop {
            let passing_before = passing_set.len();
            let mut suspects = Vec::new();
            let mut rest = waiting.as_slice();
            while let Some(count) = self.count_passing(&passing_set, rest)? {
                let (suspect, after) = rest[count..].split_at(1);
                let others = without(&self.accepted, suspect);
                if self.passes(&others, &[])? {
                    return Ok((others, suspect.to_vec()));
                }
                passing_set = join(&passing_set, &rest[..count]);
                suspects.extend_from_slice(suspect);
                rest = after;
            }
            passing_set = join(&passing_set, rest);
            if passing_set.len() == passing_before {
                let Some(pair) = self.find_passing_pair(&passing_set, &suspects)? else {
                    return Ok((passing_set, suspects));
                };
                passing_set = join(&passing_set, &pair);
                suspects = without(&suspects, &pair);
            }
            waiting = suspects;
        }
    }

    /// How many of `rest` can join `passing_set` before one fails, by bisection. `None` if all can.
    fn count_passing(&mut self, passing_set: &[HunkId], rest: &[HunkId]) -> Result<Option<usize>> {
        if rest.is_empty() || self.passes(&join(passing_set, rest), &[])? {
            return Ok(None);
        }
        let mut passing = 0;
        let mut failing = rest.len();
        while failing - passing > 1 {
            let middle = passing.midpoint(failing);
            if self.passes(&join(passing_set, &rest[..middle]), &[])? {
                passing = middle;
            } else {
                failing = middle;
            }
        }
        Ok(Some(passing))
    }

    /// Two suspects that need each other, as a new signature and its caller do.
    fn find_passing_pair(&mut self, passing_set: &[HunkId], suspects: &[HunkId]) -> Result<Option<[HunkId; 2]>> {
        for (at, first) in suspects.iter().enumerate().take(MAX_TRIED_ONE_BY_ONE) {
            for second in suspects.iter().take(MAX_TRIED_ONE_BY_ONE).skip(at + 1) {
                let pair = [first.clone(), second.clone()];
                if self.passes(&join(passing_set, &pair), &[])? {
                    return Ok(Some(pair));
                }
            }
        }
        Ok(None)
    }

    /// A smallest set of missing hunks with which `taken` passes.
    fn find_needed(&mut self, taken: &[HunkId], suspects: &[HunkId]) -> Result<Option<Vec<HunkId>>> {
        // All of them may fail, since one may have been rejected for good reason.
        let is_related = |id: &&HunkId| suspects.iter().any(|user| user == *id || relies_on(self.draft, user, id));
        let mut guesses = vec![self.missing.iter().filter(is_related).cloned().collect(), self.missing.clone()];
        if self.missing.len() <= MAX_TRIED_ONE_BY_ONE {
            guesses.extend(self.missing.iter().map(|id| vec![id.clone()]));
        }
        for guess in guesses {
            if self.passes(taken, &guess)? {
                return shrink(guess, |added| self.passes(taken, added)).map(Some);
            }
        }
        Ok(None)
    }
}

fn missing_hunks(draft: &Draft) -> Vec<HunkId> {
    let mut missing = Vec::new();
    for change in draft.changes() {
        for (index, hunk) in change.diff().hunks.iter().enumerate() {
            let status = change.status(hunk);
            if status.pending || status.rejected {
                missing.push(HunkId { path: change.path.clone(), index });
            }
        }
    }
    missing
}

/// Drops ever smaller runs of `hunks` for as long as `holds` stays true of the rest.
fn shrink(mut hunks: Vec<HunkId>, mut holds: impl FnMut(&[HunkId]) -> Result<bool>) -> Result<Vec<HunkId>> {
    let mut run = hunks.len();
    while run > 1 {
        run = run.div_ceil(2);
        let mut start = 0;
        while start < hunks.len() {
            let rest = [&hunks[..start], &hunks[hunks.len().min(start + run)..]].concat();
            if holds(&rest)? {
                hunks = rest;
            } else {
                start += run;
            }
        }
    }
    Ok(hunks)
}

/// In the draft's order, which `without` relies on.
fn join(some: &[HunkId], more: &[HunkId]) -> Vec<HunkId> {
    let mut all = [some, more].concat();
    all.sort();
    all
}

fn without(all: &[HunkId], sorted: &[HunkId]) -> Vec<HunkId> {
    all.iter().filter(|id| sorted.binary_search(id).is_err()).cloned().collect()
}
