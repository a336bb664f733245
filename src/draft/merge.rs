//! Three-way merge of two sets of changes to one file.

use std::ops::Range;

use super::diff::push_lines;
use super::{Block, Lines, blocks_between};
use crate::repo::{Blob, Version};

pub struct Merged {
    /// Both sets of changes. Where they overlap it holds `theirs`, so that the overlap can be shown as a hunk.
    pub version: Option<Version>,
    /// The overlaps, as lines of `mine`.
    pub conflicts: Vec<Range<usize>>,
}

/// Changes to neighbouring lines merge cleanly; only those to the same lines, or the same gap, conflict.
pub fn merge(base: Option<&Version>, mine: Option<&Version>, theirs: Option<&Version>) -> Merged {
    if let Some(version) = one_sided(&base, &mine, &theirs) {
        return Merged { version: version.cloned(), conflicts: Vec::new() };
    }
    let whole_file = || {
        let lines = mine.map_or(0, |mine| Lines::new(mine.content.clone()).len());
        Merged { version: theirs.cloned(), conflicts: Vec::from([Range { start: 0, end: lines }]) }
    };
    let (Some(base), Some(mine), Some(theirs)) = (base, mine, theirs) else { return whole_file() };
    let mode = *one_sided(&base.mode, &mine.mode, &theirs.mode).unwrap_or(&theirs.mode);
    let (content, conflicts) = match one_sided(&base.content, &mine.content, &theirs.content) {
        _ if [mine, theirs].iter().any(|side| side.is_text() != base.is_text()) => return whole_file(),
        Some(content) => (content.clone(), Vec::new()),
        None if base.is_text() => merge_lines([base, mine, theirs].map(|side| Lines::new(side.content.clone()))),
        None => return whole_file(),
    };
    Merged { version: Some(Version { mode, content }), conflicts }
}

/// The result where at most one side changed, or both changed alike.
fn one_sided<'a, T: PartialEq>(base: &T, mine: &'a T, theirs: &'a T) -> Option<&'a T> {
    if mine == base { Some(theirs) } else { (theirs == base || theirs == mine).then_some(mine) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    Mine,
    Theirs,
}

fn merge_lines([base, mine, theirs]: [Lines; 3]) -> (Blob, Vec<Range<usize>>) {
    let mut edits: Vec<(Block, Author)> = Vec::new();
    edits.extend(blocks_between(&base, &mine).into_iter().map(|block| (block, Author::Mine)));
    edits.extend(blocks_between(&base, &theirs).into_iter().map(|block| (block, Author::Theirs)));
    edits.sort_by_key(|(block, _)| (block.old.start, block.old.end));

    let mut text = Vec::new();
    let mut conflicts = Vec::new();
    let mut copied_to = 0;
    let mut rest = edits.as_slice();
    while let Some((first, _)) = rest.first() {
        // The lines of the base that a group of overlapping edits covers.
        let mut region = first.old.clone();
        let mut count = 1;
        while let Some((next, _)) =
            rest.get(count).filter(|(next, _)| next.old.start < region.end || next.old == region)
        {
            region.end = region.end.max(next.old.end);
            count += 1;
        }
        let (group, after) = rest.split_at(count);
        rest = after;
        // The lines that stand for `region` on one side, if that side changed it.
        let side = |wanted: Author| {
            let mut blocks = group.iter().filter(|(_, author)| *author == wanted).map(|(block, _)| block);
            let first = blocks.next()?;
            let last = blocks.next_back().unwrap_or(first);
            Some(first.new.start - (first.old.start - region.start)..last.new.end + (region.end - last.old.end))
        };
        let my_lines = side(Author::Mine);
        let my_text = my_lines.clone().map(|lines| mine.span(lines));
        let their_text = side(Author::Theirs).map(|lines| theirs.span(lines));
        if their_text.is_some() && my_text != their_text {
            conflicts.extend(my_lines);
        }
        push_lines(&mut text, base.span(copied_to..region.start));
        push_lines(&mut text, their_text.or(my_text).unwrap_or_default());
        copied_to = region.end;
    }
    push_lines(&mut text, base.span(copied_to..base.len()));
    (Blob::new(text), conflicts)
}
