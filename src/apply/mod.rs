//! Writes accepted lines to the user's files, commits them, and undoes them.

mod commit;
mod message;
pub mod transaction;
pub mod undo;

pub use commit::history::{Span, add_note, changes, diff_of, sign_off, write_message_file};
pub use commit::{
    Author, CommitError, CommitMessage, CommitPlan, CommitRecord, Filters, Hook, Hooks, Mine, NewCommit, PendingCommit,
    Recovered, Script, Swap, name_paths, plan_commit,
};
pub use message::{Style, commit_message, conventional_parts};
