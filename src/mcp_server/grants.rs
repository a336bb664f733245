//! The grants that outlast a process, in the user's data for the project.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::repo::{Project, write_atomically};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Once,
    /// A person's grant cannot name a server's process, so this one is only for `server.approve`.
    #[value(skip)]
    Session,
    Always,
}

pub type Grants = BTreeMap<String, Scope>;

/// Reads the stored grants under a lock, and saves what `change` does to them.
pub fn with_stored<T>(project: &Project, change: impl FnOnce(&mut Grants) -> T) -> Result<T> {
    project.prepare_data()?;
    let path = project.data.join("grants.json");
    let lock = File::create(project.data.join("grants.lock"))?;
    lock.lock()?;
    let before: Grants = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Grants::new(),
        bytes => serde_json::from_slice(&bytes?)
            .with_context(|| format!("{} is damaged; delete it, and grant again", path.display()))?,
    };
    let mut grants = before.clone();
    let outcome = change(&mut grants);
    if grants != before {
        write_atomically(&path, &serde_json::to_vec(&grants)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(outcome)
}

/// Whether there is a grant of this name. One that was for a single call is used up.
pub(super) fn spend(grants: &mut Grants, name: &str) -> bool {
    match grants.get(name) {
        Some(Scope::Once) => grants.remove(name).is_some(),
        found => found.is_some(),
    }
}
