//! What happens to a selection before and after it is applied: tests, blame and the commit.

mod blame;
mod commit;
mod counts;
mod detect;
mod fingerprint;
mod message;
#[cfg(test)]
mod tests_caches;

pub use blame::find_blame;
pub use commit::{CommitError, CommitPlan, Mine, plan_commit};
pub use counts::TestOutputReader;
pub use detect::test_command;
pub use fingerprint::tree_fingerprint;
pub use message::commit_message;
