//! Writes accepted lines to the user's files and accepted history to their repository, commits, and undoes.

mod commit;
mod repository;
mod series;
mod subject;
pub mod transaction;
pub mod undo;

pub use commit::queries::{Span, add_note, changes, diff_of, sign_off, write_message_file};
pub use commit::{
    CommitError, CommitMessage, CommitPlan, CommitRecord, Conclusion, Filters, Hook, Hooks, NewCommit, PendingCommit,
    Recovered, RefHook, Script, Uncommitted, name_paths, plan_commit, plan_conclusion,
};
pub use repository::{Landing, RepoChange, differ_from_users_index, files_of_history, landing_id, stage_resolved};
pub use series::Series;
pub use subject::{
    LogStyle, ModelMessage, SubjectForm, SubjectStyle, commit_subject, conventional_parts, recent_subjects,
};
