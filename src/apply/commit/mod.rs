//! Commits the accepted lines alone, and leaves the user's staged and unstaged work as it was.
//!
//! The accepted change is merged twice, in the form that git stores: onto HEAD to make the commit, and onto the user's
//! own index. `plan` works both out before the apply, and `pending` moves HEAD and the index after it.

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

pub use files::Filters;
pub use hooks::{Hook, Hooks};
pub use message::{Author, CommitMessage};
pub use pending::{PendingCommit, Recovered, RefHook};
pub use plan::{CommitError, CommitPlan, Uncommitted, name_paths, plan_commit};
pub use record::CommitRecord;
pub use script::Script;
