//! Checks on a selection: tests, linters, and the search for a hunk to blame.

mod blame;
mod counts;
pub mod detect;
mod fingerprint;
mod goals;
mod impact;
pub mod junit;
pub mod lint;
mod plan;
mod suite;
#[cfg(test)]
mod tests_caches;

pub use blame::find_blame;
pub use counts::{TestCounts, TestOutputReader};
pub use fingerprint::{selection_fingerprint, tree_fingerprint};
pub use goals::{Goal, goals, record_goal};
pub use impact::{Selection, select};
pub use plan::{Runner, Scope, Suite, TestPlan, plan_tests};
pub use suite::{Evidence, Framework, REPORT_FILE, reporting, with_report};
