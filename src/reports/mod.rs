//! What CI reads: SARIF, the quality gate with its summary, and the bill of materials.

mod freshness;
mod gate;
mod goals;
mod lock_files;
pub mod sarif;
mod sbom;
#[cfg(test)]
mod tests;

pub use freshness::{Stamps, outdated, source_mark};
pub use gate::{Flaky, Reports};
pub use goals::{Goal, goals, record_goal};
pub use sbom::{Bill, sbom};
