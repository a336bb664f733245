//! What package managers install on a session's stage, and when a check may borrow it.
//!
//! Each file that a package manager writes is copied aside as its command ends. A check gets the user's own
//! dependency folder with those copies laid over it, so nothing else that was done there can make tests pass.

mod command_line;
pub mod dependencies;
mod differences;
mod ledger;
mod loans;
mod manifests;
mod packages;
mod recording;

pub use loans::Loans;
pub use recording::Installs;
