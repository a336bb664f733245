//! The part of an apply that changes the user's repository: objects, refs, HEAD, the index and an operation's state.
//!
//! `landing` works out a `RepoChange` from a task's history, and `update` carries one out for the transaction.

mod branches;
mod change;
mod conflicts;
pub(super) mod index;
mod landing;
mod lines;
mod new_objects;
mod staged_work;
mod trees;
pub(super) mod update;

pub use change::RepoChange;
pub use conflicts::stage_resolved;
pub use index::differ_from_users_index;
pub use landing::{Landing, landing_id};
pub use lines::files_of_history;
pub(super) use trees::merged_entry;
