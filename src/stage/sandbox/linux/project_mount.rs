//! Starts an unconfined command with the mirror mounted at the project's own path, so that no path leads to the user's files.

use std::path::Path;
use std::{fs, io};

use anyhow::Result;

use super::launch::{self, Namespaces};
use super::mount_steps::{Action, Attribute, Depth, Step};
use crate::error::{ErrorCode, Failure};
use crate::stage::file_ops::{self, is_folder};
use crate::stage::sandbox::process::{Child, Program};

/// The user's own files are then at `users_tree`. Where there are no user namespaces, the command starts without the mount.
pub fn spawn_over_project(program: &Program, mirror: &Path, root: &Path, users_tree: &Path) -> Result<Child> {
    // The mount would cover a stage that lies in the project.
    if !mirror.starts_with(root) {
        file_ops::remove(users_tree)?;
        fs::create_dir(users_tree)?;
        let steps = plan(mirror, root, users_tree)?;
        match launch::spawn(program, Some(Namespaces { steps: &steps, forwarded_ports: None, supervisor: None }), None)
        {
            Err(error) if error.downcast_ref().is_some_and(is_unavailable) => {
                tracing::debug!("the copy is not mounted at the project's path: {error}");
            }
            started => return started,
        }
    }
    file_ops::replace_with_link(users_tree, root)?;
    launch::spawn(program, None, None)
}

fn is_unavailable(failure: &Failure) -> bool {
    failure.code == ErrorCode::SandboxUnavailable
}

fn plan(mirror: &Path, root: &Path, users_tree: &Path) -> io::Result<Vec<Step>> {
    const PURPOSE: &str = "mount the copy at the project's path";
    let mut actions = vec![
        Action::make_private()?,
        Action::bind(root, users_tree)?,
        Action::set(users_tree, Attribute::ReadOnly, Depth::AllMountsBelow)?,
        Action::bind(mirror, root)?,
    ];
    // The mirror borrows the user's git objects by this path.
    if is_folder(&root.join(".git")) && is_folder(&mirror.join(".git")) {
        actions.push(Action::bind(users_tree.join(".git"), root.join(".git"))?);
    }
    let mut steps: Vec<Step> = actions.into_iter().map(|action| Step::new(PURPOSE, action)).collect();
    steps.push(Step::optional(Action::fresh("proc", "/proc")?));
    Ok(steps)
}
