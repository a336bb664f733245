//! What adds tools or observers to the registry, which applies policy, redaction and the journal to them too.

mod blocking;
mod description;
pub mod hooks;
mod local;
pub mod mcp;
pub mod packs;
pub mod plugins;
mod program;
pub mod recipes;
mod scripts;
pub mod web;

pub use local::LocalExtensions;
