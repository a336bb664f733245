//! Finds the drafted lines that only rejected commits bring.

use std::collections::{BTreeMap, BTreeSet};

use super::change::ChangesByPath;
use super::edits::{Edit, all_edits, edits_in};
use super::{Block, Change, Decision, History, HistoryChange, Pick};
use crate::repo::RelPath;

/// A changed line of one file, as `Pick` numbers it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    Header,
    Old(usize),
    New(usize),
}

/// What the history's commits do to one file.
#[derive(Default)]
struct Committed<'a> {
    by_rejected: BTreeSet<Edit<'a>>,
    by_others: BTreeSet<Edit<'a>>,
}

/// The decisions on lines that follow when the rejected commits, by their indexes, go from `before` to `now`.
pub(super) fn follow_rejections(
    changes: &ChangesByPath,
    history: &History,
    [before, now]: [&BTreeSet<usize>; 2],
) -> Vec<(RelPath, Pick, Decision)> {
    let mut decisions = Vec::new();
    if before == now {
        return decisions;
    }
    let mut by_path: BTreeMap<&RelPath, Vec<(usize, &Change)>> = BTreeMap::new();
    for (index, entry) in history.entries.iter().enumerate() {
        let HistoryChange::Commit(commit) = &entry.change else { continue };
        for change in &commit.changes {
            for path in change.from.iter().chain([&change.path]) {
                by_path.entry(path).or_default().push((index, change));
            }
        }
    }
    for change in changes.values().filter(|change| !change.in_tree) {
        let in_commits = || change.from.iter().chain([&change.path]).filter_map(|path| by_path.get(path)).flatten();
        if !in_commits().any(|(index, _)| before.contains(index) != now.contains(index)) {
            continue;
        }
        let is_committed = history.committed_files.get(&change.path) == Some(&change.revision());
        let [earlier, later] = [before, now].map(|rejected| {
            if is_committed && in_commits().all(|(index, _)| rejected.contains(index)) {
                return lines_of(&change.pick(0..change.diff().hunks.len(), |_| true)).collect();
            }
            let mut committed = Committed::default();
            for (index, change) in in_commits() {
                let edits =
                    if rejected.contains(index) { &mut committed.by_rejected } else { &mut committed.by_others };
                edits.extend(all_edits(change));
            }
            lines_of_rejected(change, &committed)
        });
        let still_rejected = change.pick(0..change.diff().hunks.len(), |line| line == Decision::Rejected);
        let restored = lines_of(&still_rejected).filter(|line| earlier.contains(line) && !later.contains(line));
        decisions.push((change.path.clone(), pick_of(restored), Decision::Pending));
        decisions.push((change.path.clone(), pick_of(later.difference(&earlier).copied()), Decision::Rejected));
    }
    decisions.retain(|(_, lines, _)| !lines.is_empty());
    decisions
}

/// For a file that other commits, or uncommitted edits, change too. Lines are told apart by their text.
fn lines_of_rejected(change: &Change, committed: &Committed<'_>) -> BTreeSet<Line> {
    let is_only_rejected =
        |edit: &Edit<'_>| committed.by_rejected.contains(edit) && !committed.by_others.contains(edit);
    let diff = change.diff();
    let mut lines = BTreeSet::new();
    // A binary file has one edit for all commits, and holds the rejected one's content.
    let has_rejected_content = change.is_opaque() && !committed.by_rejected.is_empty();
    if diff.hunks.first().is_some_and(|hunk| hunk.is_header())
        && (has_rejected_content || is_only_rejected(&Edit::Header))
    {
        lines.insert(Line::Header);
    }
    for block in &diff.blocks {
        let mut pick = Pick::default();
        pick.add(block);
        let edits = edits_in(change, &pick);
        // Half of a replacement would leave a text that no commit had.
        if !block.old.is_empty() && !block.new.is_empty() {
            if edits.iter().any(is_only_rejected) {
                lines.extend(lines_of(&pick));
            }
            continue;
        }
        // A line such as `}` is in many commits, so it goes with the telling line above it, or else the first.
        let mut follows_rejected = edits.iter().find(|edit| edit.is_telling()).is_some_and(is_only_rejected);
        for (line, edit) in lines_of(&pick).zip(&edits) {
            if edit.is_telling() {
                follows_rejected = is_only_rejected(edit);
            }
            if is_only_rejected(edit) || (follows_rejected && committed.by_rejected.contains(edit)) {
                lines.insert(line);
            }
        }
    }
    lines
}

/// In the order of `edits_in`.
fn lines_of(pick: &Pick) -> impl Iterator<Item = Line> {
    let old = pick.old.iter().cloned().flatten().map(Line::Old);
    old.chain(pick.new.iter().cloned().flatten().map(Line::New)).chain(pick.header.then_some(Line::Header))
}

fn pick_of(lines: impl Iterator<Item = Line>) -> Pick {
    let mut pick = Pick::default();
    for line in lines {
        match line {
            Line::Header => pick.header = true,
            Line::Old(line) => pick.add(&Block { old: line..line + 1, new: 0..0 }),
            Line::New(line) => pick.add(&Block { old: 0..0, new: line..line + 1 }),
        }
    }
    pick
}
