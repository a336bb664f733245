//! Flags, comments and findings on the hunks of a change.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::MixedEncoding;
use crate::repo::RelPath;

/// A note on the hunks at some lines of a file.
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
    /// The added lines hold a stand-in for another file's secret, perhaps encoded.
    StandIn,
    /// A command read the stand-ins in a credential file, and wrote what may be a hash or an archive of them.
    FromStandIns { source: RelPath },
    /// The removed lines hold a secret that is in no commit, and that the agent never saw.
    RemovesSecret,
    /// The added lines hold the markers that git leaves at a conflict.
    ConflictMarkers,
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
        !matches!(self, Self::HardLink | Self::Edited | Self::Comment { .. } | Self::Finding { .. })
    }
}
