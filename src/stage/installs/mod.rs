//! What package managers install on a session's stage, and which of it is shared with a check.
//!
//! Each file that a package manager writes is copied aside as its command ends. A check gets the user's own
//! dependency folder with those copies over it, so nothing else that was done there can make tests pass.

mod command_line;
pub mod dependencies;
mod differences;
mod ecosystem;
mod ledger;
mod manifests;
mod packages;
mod recording;
mod sharing;
pub mod uv;

pub use recording::InstallRecorder;
pub use sharing::SharedPackages;
