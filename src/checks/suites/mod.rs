//! Running the project's own tests.
//!
//! `plan` finds the suites that a change concerns, with `detect` for each kind of project, and `impact` narrows them
//! down. `report` wraps a suite's line so that it leaves a report. `result` judges the run from that report and from
//! the `counts` in its output.

mod counts;
mod detect;
mod impact;
pub mod junit;
mod plan;
mod report;
mod result;
mod retries;
mod suite;
#[cfg(test)]
mod tests_caches;

pub use counts::{TestCounts, TestOutputReader};
pub use impact::{Framework, ImpactedTests, impacted_tests};
pub use plan::{Scope, TestPlan, plan_tests};
pub use report::{REPORT_FILE, suite_line, with_report};
pub use result::{SuiteOutput, SuiteResult, SuiteVerdict, judge_suite};
pub use suite::Suite;
