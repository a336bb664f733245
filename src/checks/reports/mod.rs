//! What CI reads: SARIF, the quality gate with its summary, and the bill of materials.

mod gate;
mod lock_files;
pub mod sarif;
mod sbom;
#[cfg(test)]
mod tests;

pub use gate::{Flaky, Reports};
pub use sbom::sbom;
