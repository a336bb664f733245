//! Checks on the user's tree with some changes over it: test suites, linters, and the search for a hunk to blame.
//!
//! These modules choose the commands and read their results. A session runs the commands, on a stage.

mod blame;
mod fingerprint;
mod ignored_inputs;
pub mod lint;
pub mod project_files;
mod suites;
mod unwatched;

pub use blame::find_blame;
pub use fingerprint::{FullFingerprint, full_fingerprint, selection_fingerprint, tree_fingerprint};
pub use ignored_inputs::IgnoredInputs;
pub use suites::*;
