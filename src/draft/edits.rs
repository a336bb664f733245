//! Changed lines by their text, for finding one diff's lines in another.

use super::{Change, Pick};

/// One part of a file's change, apart from where in the file it is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Edit<'a> {
    /// A rename, a mode, or a content that has no lines.
    Header,
    Removed(&'a [u8]),
    Added(&'a [u8]),
}

impl Edit<'_> {
    pub(super) fn is_telling(&self) -> bool {
        match self {
            Self::Header => true,
            Self::Removed(line) | Self::Added(line) => line.iter().any(|byte| !byte.is_ascii_punctuation()),
        }
    }
}

pub(super) fn edits_in<'a>(change: &'a Change, pick: &Pick) -> Vec<Edit<'a>> {
    let diff = change.diff();
    let removed = pick.old.iter().cloned().flatten().map(|line| Edit::Removed(diff.old.line(line).trim_ascii()));
    let added = pick.new.iter().cloned().flatten().map(|line| Edit::Added(diff.new.line(line).trim_ascii()));
    removed.chain(added).chain(pick.header.then_some(Edit::Header)).collect()
}

pub(super) fn all_edits(change: &Change) -> Vec<Edit<'_>> {
    edits_in(change, &change.pick(0..change.diff().hunks.len(), |_| true))
}
