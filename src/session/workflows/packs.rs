//! `/pack`: listing, showing, creating and starting skills and packs.

use anyhow::Result;

use super::turn;
use crate::config::Config;
use crate::extensions::packs::{self, Library, Owner};
use crate::protocol::{Level, PackDetails, PackList};
use crate::workspace::Workspace;

pub fn list(config: &Config) -> PackList {
    Library::find(config).summary()
}

pub fn inspect(config: &Config, name: &str) -> Result<PackDetails> {
    Library::find(config).get(name)?.details(config)
}

pub fn create(workspace: &Workspace, name: &str, in_project: bool) -> Result<()> {
    let owner = if in_project { Owner::Project } else { Owner::User };
    let file = packs::create(&workspace.config.get(), &workspace.project, name, owner)?;
    workspace.recorder.notice(Level::Info, format!("Created {}.", file.display()));
    Ok(())
}

/// Queues the message that a pack's turn starts with.
pub fn queue_task(workspace: &Workspace, name: &str, task: &str) {
    if task.is_empty() {
        turn::queue(workspace, &format!("Follow the pack {name}."));
    } else {
        turn::queue(workspace, task);
    }
}
