//! Settings from every layer, resolved once into plain values that other modules are handed.

mod assignment;
pub mod dotenv;
mod extensions;
mod files;
mod folders;
mod hooks;
mod inputs;
mod keys;
mod layers;
mod mcp;
mod path_pattern;
mod pipeline;
mod providers;
mod resolved;
mod restrictions;
mod settings;
mod sources;
#[cfg(test)]
mod tests;
mod trust;
mod ui;
mod web;

pub use assignment::{Entry, without_credentials};
pub use extensions::Extension;
pub use files::{Document, read_text, read_yaml};
pub use folders::Folders;
pub use hooks::{Hook, Trigger};
pub use inputs::{Compat, Inputs};
pub use mcp::{GrantMode, McpServer, McpSettings};
pub use path_pattern::{PathPattern, Wildcard, check_path_pattern};
pub use pipeline::*;
pub use providers::{Protocol, Provider, Quirk};
pub use resolved::Config;
pub use restrictions::{is_misspelling_of, normalized_name, sounds_like_a_restriction};
pub use settings::*;
pub use ui::{Notify, UiSettings};
pub use web::{SearchService, WebSettings};
