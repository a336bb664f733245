//! Finds servers, their keys and their models. The catalog of providers is `assets/providers.toml`.

mod discovery;
mod keys;
mod listing;
mod overview;
mod server;

pub(super) use discovery::find_model;
pub use discovery::{Search, survey};
pub use keys::{KeySource, key_source, store_key, stored_keys};
pub(super) use listing::is_loaded_in_ollama;
pub use overview::{ModelRow, ProviderRow, models, providers};
pub(super) use server::Server;
