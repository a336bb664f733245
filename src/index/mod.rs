//! The context map: the project's files, what each defines and which words it uses.
//!
//! The map only says where to look. A file is read again before any of it is shown, so a map that is out of date shows
//! nothing false.

mod cache;
mod catalog;
mod definitions;
mod file;
mod grammars;
mod language;
mod lookup;
mod map;
mod outline;
mod priors;
mod query;
mod rank;
#[cfg(test)]
mod tests;
mod words;

pub use catalog::Completion;
pub use file::{File, Files, Skipped, range_of};
pub use lookup::{Found, find_definitions, similar_names};
pub use map::Map;
pub use outline::{Outline, Reader, outline_budget};
pub use priors::importance;
