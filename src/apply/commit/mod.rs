//! Commits the accepted lines alone, and leaves the user's staged and unstaged work as it was.
//!
//! The accepted change is merged twice, in the form that git stores: onto HEAD to make the commit, and onto the user's
//! own index. `plan` works both out before the apply, and `pending` moves HEAD and the index after it.

mod conclusion;
mod files;
mod hooks;
mod index;
mod message;
mod pending;
mod plan;
pub mod queries;
mod record;
mod script;
#[cfg(test)]
mod tests;

pub use conclusion::Conclusion;
pub use files::Filters;
pub(super) use files::store_files;
pub use hooks::{Hook, Hooks};
pub(super) use index::NextIndex;
pub use message::{Author, CommitMessage};
pub use pending::{NewCommit, PendingCommit, Recovered, RefHook};
pub use plan::{CommitError, CommitPlan, Uncommitted, name_paths, plan_commit, plan_conclusion};
pub use record::CommitRecord;
pub use script::Script;
