//! Files for CI and for people: SARIF, the quality gate with its summary, the bill of materials, and the log of goals.

mod flaky;
mod freshness;
mod gate;
mod goals;
mod lock_files;
pub mod sarif;
mod sbom;
#[cfg(test)]
mod tests;

pub use flaky::Flaky;
pub use freshness::{Stamps, outdated, source_mark};
pub use gate::{PARTIAL_MARK, Reports};
pub use goals::{Goal, goals, record_goal};
pub use sbom::{Bill, sbom};
