//! The draft: proposed changes as plain data, and what the user decided about them.

mod change;
mod conflict_markers;
mod decisions;
mod delta;
mod diff;
mod diff_cache;
mod dropped;
mod edits;
mod elision;
mod encoding;
mod files;
mod flags;
mod git_changes;
mod hazards;
mod history;
mod history_decisions;
mod history_text;
mod hunk_edit;
mod inherit;
mod lost_work;
mod merge;
mod moved_lines;
mod notes;
mod rejected_commits;
mod renames;
mod report;
mod review_end;
mod saves;
mod stand_ins;
#[cfg(test)]
pub mod tests;

pub use change::Change;
pub use conflict_markers::{flag_conflict_markers, has_any_conflict_marker, has_conflict_markers};
pub use decisions::{Decision, Pick, Status, Tally};
pub use delta::DraftDelta;
pub use diff::{Block, Diff, Hunk, Lines, blocks_between, line_ending, push_lines};
pub use dropped::{Dropped, DroppedKind};
pub use elision::{elisions, stands_for_code};
pub use encoding::MixedEncoding;
pub use files::{Draft, HunkId, Proposal, Write};
pub use flags::{flag_additions, flag_files};
pub use git_changes::{GitChanges, Moved, Object, ObjectKind, is_branch_or_tag};
pub use hazards::{describe_odd_bits, note_hazards};
pub use history::{
    BranchSwitch, Commit, CommitFlag, CommitLine, CommitList, DrawnEntry, History, HistoryChange, HistoryEntry,
    Obstacle, Progress, RefChange, RefChangeKind, ReplacedCommit, short_id,
};
pub use history_decisions::HistoryDecision;
pub use history_text::{
    advice_for_agent, commit_reference, entry_name, entry_summary, rebase_target, shown_subject,
    why_a_person_is_needed, why_flagged,
};
pub use hunk_edit::edit_hunk;
pub use lost_work::{flag_lost_work, unflag_committed_work};
pub use merge::merge;
pub use notes::{Note, NoteKind};
pub use report::{Remark, review_remarks, review_report};
pub use review_end::{ReviewEnd, end_review};
pub use saves::{UnfinishedSaves, is_being_saved};
pub use stand_ins::{derived_from_stand_ins, flag_stand_ins};
