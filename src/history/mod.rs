//! Reads and rewrites the commits of a task, from its `GitChanges` and the user's repository. It writes to neither.

mod objects;
mod rewrite;

pub use objects::TaskObjects;
pub use rewrite::{Renamed, reword, sign};
