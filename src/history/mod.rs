//! Reads and rewrites the commits of a task, from its `GitChanges` and the user's repository. It writes to neither.

mod commit_diff;
mod describe;
mod dropped_commits;
mod follow;
mod graph;
mod objects;
mod obstacles;
mod ref_changes;
mod resolved_conflicts;
mod rewrite;
mod trees;

pub use describe::{Guards, describe};
pub use objects::TaskObjects;
pub use resolved_conflicts::settle_resolved_conflicts;
pub use rewrite::{reword, sign};
pub use trees::{Contents, diff as diff_trees, parse_raw_diff};
