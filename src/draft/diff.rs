//! Line differences between two byte strings, grouped into hunks.

use std::collections::HashMap;
use std::ops::Range;

use bstr::ByteSlice;
use similar::{Algorithm, DiffTag};

use crate::repo::Blob;

/// Unchanged lines on each side of a hunk. As in git, changes that would share some are one hunk.
const CONTEXT: usize = 3;

/// Bytes seen as lines. Each line keeps its own ending, so joining them gives the bytes back.
#[derive(Debug)]
pub struct Lines {
    content: Blob,
    /// Where each line starts, and then where the last one ends.
    bounds: Vec<u32>,
}

impl Lines {
    pub fn new(content: Blob) -> Self {
        let mut bounds = vec![0];
        let mut end = 0;
        for line in content.bytes().lines_with_terminator() {
            end += line.len() as u32;
            bounds.push(end);
        }
        Self { content, bounds }
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn line(&self, index: usize) -> &[u8] {
        self.span(index..index + 1)
    }

    /// The bytes of those of `lines` that exist.
    pub fn span(&self, lines: Range<usize>) -> &[u8] {
        let bound = |line: usize| self.bounds[line.min(self.len())] as usize;
        self.content.bytes().get(bound(lines.start)..bound(lines.end)).unwrap_or_default()
    }

    pub fn content(&self) -> &Blob {
        &self.content
    }
}

/// The ending that most of the lines have.
pub fn line_ending(bytes: &[u8]) -> &'static [u8] {
    if bytes.find_iter("\r\n").count() * 2 > bytes.find_iter("\n").count() { b"\r\n" } else { b"\n" }
}

/// Appends whole lines. A line that had no ending, because it was the last, gets one rather than run into them.
pub fn push_lines(text: &mut Vec<u8>, lines: &[u8]) {
    if !lines.is_empty() && text.last().is_some_and(|&last| last != b'\n') {
        let sample: &[u8] = if text.contains(&b'\n') { text } else { lines };
        text.extend_from_slice(line_ending(sample));
    }
    text.extend_from_slice(lines);
}

/// One unbroken run of changed lines: `new` replaces `old`. Lines count from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub fn blocks_between(old: &Lines, new: &Lines) -> Vec<Block> {
    if old.content == new.content {
        return Vec::new();
    }
    let mut ids: HashMap<&[u8], u32> = HashMap::with_capacity(old.len());
    let [old, new] = [old, new].map(|lines| {
        let intern = |index| {
            let next = ids.len() as u32;
            *ids.entry(lines.line(index)).or_insert(next)
        };
        (0..lines.len()).map(intern).collect::<Vec<u32>>()
    });
    // No deadline: decisions name lines of this diff, so it must come out the same on every machine.
    let operations = similar::capture_diff_slices(Algorithm::Patience, &old, &new);
    let mut blocks: Vec<Block> = Vec::new();
    let mut old_at = 0;
    let mut new_at = 0;
    for (tag, old, new) in operations.iter().map(|operation| operation.as_tag_tuple()) {
        let block = Block { old: old_at..old_at + old.len(), new: new_at..new_at + new.len() };
        old_at = block.old.end;
        new_at = block.new.end;
        match blocks.last_mut() {
            _ if tag == DiffTag::Equal => {}
            Some(last) if last.old.end == block.old.start => {
                last.old.end = old_at;
                last.new.end = new_at;
            }
            _ => blocks.push(block),
        }
    }
    blocks
}

/// What a person decides with one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    /// Indexes into `Diff::blocks`. Empty for the header hunk.
    pub blocks: Range<usize>,
    /// The lines that it covers, context included.
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Hunk {
    /// The header hunk stands for what has no lines: a rename, a mode, a link, a binary or an empty file.
    pub fn is_header(&self) -> bool {
        self.blocks.is_empty()
    }
}

#[derive(Debug)]
pub struct Diff {
    pub old: Lines,
    pub new: Lines,
    pub blocks: Vec<Block>,
    pub hunks: Vec<Hunk>,
    pub removed: usize,
    pub added: usize,
}

impl Diff {
    pub fn new(old: Blob, new: Blob) -> Self {
        let old = Lines::new(old);
        let new = Lines::new(new);
        let blocks = blocks_between(&old, &new);
        let mut hunks = Vec::new();
        let mut first_block = 0;
        for group in blocks.chunk_by(|earlier, later| later.old.start - earlier.old.end <= 2 * CONTEXT) {
            let first = &group[0];
            let last = &group[group.len() - 1];
            let before = CONTEXT.min(first.old.start);
            let after = CONTEXT.min(old.len() - last.old.end);
            hunks.push(Hunk {
                blocks: first_block..first_block + group.len(),
                old: first.old.start - before..last.old.end + after,
                new: first.new.start - before..last.new.end + after,
            });
            first_block += group.len();
        }
        let removed = blocks.iter().map(|block| block.old.len()).sum();
        let added = blocks.iter().map(|block| block.new.len()).sum();
        Self { old, new, blocks, hunks, removed, added }
    }

    /// Puts a header hunk before the others.
    pub(super) fn with_header(mut self) -> Self {
        self.hunks.insert(0, Hunk { blocks: 0..0, old: 0..0, new: 0..0 });
        self
    }

    pub fn blocks_of(&self, hunk: &Hunk) -> &[Block] {
        &self.blocks[hunk.blocks.clone()]
    }

    /// The indexes of the hunks that touch these lines of the old side.
    pub fn hunks_at(&self, place: &Range<usize>) -> Range<usize> {
        let start = self.hunks.partition_point(|hunk| hunk.is_header() || hunk.old.end < place.start);
        let end = self.hunks.partition_point(|hunk| hunk.is_header() || hunk.old.start <= place.end);
        start..end.max(start)
    }
}
