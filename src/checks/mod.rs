//! Checks on the user's tree with some changes over it: test suites, linters, and the search for a hunk to blame.

mod blame;
mod fingerprint;
pub mod lint;
mod suites;

pub use blame::find_blame;
pub use fingerprint::{selection_fingerprint, tree_fingerprint};
pub use suites::*;
