//! Running the project's own tests.

mod counts;
pub mod detect;
mod impact;
pub mod junit;
mod plan;
mod result;
#[cfg(test)]
mod tests_caches;

pub use counts::{TestCounts, TestOutputReader};
pub use impact::{ImpactedTests, impacted_tests};
pub use plan::{Runner, Scope, Suite, TestPlan, plan_tests};
pub use result::{Evidence, Framework, REPORT_FILE, reporting, with_report};
