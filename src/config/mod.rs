//! Settings from every layer, resolved once into plain values that other modules are handed.

mod folders;
mod keys;
mod layers;
mod settings;
#[cfg(test)]
mod tests;
mod trust;

pub use folders::Folders;
pub use layers::{Config, Entry, Inputs, without_credentials};
pub use settings::*;
