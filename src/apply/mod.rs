//! Writes accepted lines to the user's files, commits them, and undoes them.

mod commit;
mod series;
mod subject;
pub mod transaction;
pub mod undo;

pub use commit::queries::{Span, add_note, changes, diff_of, sign_off, write_message_file};
pub use commit::{
    CommitError, CommitMessage, CommitPlan, CommitRecord, Filters, Hook, Hooks, PendingCommit, Recovered, RefHook,
    Script, Uncommitted, name_paths, plan_commit,
};
pub use series::Series;
pub use subject::{
    LogStyle, ModelMessage, SubjectForm, SubjectStyle, commit_subject, conventional_parts, recent_subjects,
};
