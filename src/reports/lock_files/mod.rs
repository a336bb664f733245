//! Reads the packages, and what each depends on, out of lock files.

mod go_mod;
mod listing;
mod npm;
mod requirements;
mod toml_locks;
mod yarn;

use anyhow::Result;

pub use listing::{Listing, Package};

pub(super) fn is_lock_file(name: &str) -> bool {
    let locks =
        ["cargo.lock", "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "uv.lock", "poetry.lock", "go.mod"];
    locks.contains(&name) || (name.contains("requirements") && name.ends_with(".txt"))
}

/// `name` is in lower case. A file of any other name is read as requirements.
pub(super) fn read(name: &str, text: &str) -> Result<Listing> {
    let packages = match name {
        "cargo.lock" => toml_locks::read("cargo", text)?,
        "uv.lock" | "poetry.lock" => toml_locks::read("pypi", text)?,
        "yarn.lock" => yarn::read(text)?,
        "go.mod" => go_mod::read(text),
        _ if name.ends_with(".json") => npm::read(&serde_json::from_str(text)?)?,
        _ => return Ok(requirements::read(text)),
    };
    Ok(Listing { packages, ..Listing::default() })
}
