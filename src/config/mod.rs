//! Settings from every layer, resolved once into plain values that other modules are handed.

mod backend;
mod extensions;
mod files;
mod folders;
mod keys;
mod layers;
mod mcp;
mod pipeline;
mod providers;
mod settings;
#[cfg(test)]
mod tests;
mod trust;

pub use extensions::Extension;
pub use files::{read_text, read_yaml};
pub use folders::Folders;
pub use layers::{Config, Entry, Inputs, Others, without_credentials};
pub use mcp::{Asking, McpServer, McpSettings};
pub use pipeline::*;
pub use providers::{Protocol, Provider, Quirk};
pub use settings::*;
