//! Reads and rewrites the commits of a task, from its `GitChanges` and the user's repository. It writes to neither.

mod objects;

pub use objects::TaskObjects;
