//! Settings from every layer, resolved once into plain values that other modules are handed.

mod backend;
mod folders;
mod keys;
mod layers;
mod providers;
mod settings;
#[cfg(test)]
mod tests;
mod trust;

pub use folders::Folders;
pub use layers::{Config, Entry, Inputs, without_credentials};
pub use providers::{Protocol, Provider, Quirk};
pub use settings::*;
