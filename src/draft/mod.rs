//! The draft: proposed changes as plain data, and what the user decided about them.

mod carry;
mod change;
mod decisions;
mod diff;
mod dropped;
mod elision;
mod encoding;
mod files;
mod flags;
mod hazards;
mod merge;
mod moved_lines;
mod renames;
mod report;
mod saves;
mod stand_ins;
#[cfg(test)]
pub mod tests;

pub use change::{Change, Note, NoteKind, Status};
pub use decisions::{Decision, Pick};
pub use diff::{Block, Diff, Hunk, Lines, blocks_between, line_ending, push_lines};
pub use dropped::{Dropped, DroppedKind};
pub use elision::{elisions, stands_for_code};
pub use encoding::MixedEncoding;
pub use files::{Draft, DraftDelta, HunkId, Proposal, Tally, Write};
pub use hazards::{describe_odd_bits, note_hazards};
pub use merge::merge;
pub use report::Remark;
pub use saves::{UnfinishedSaves, is_being_saved};
pub use stand_ins::flag_stand_ins;
