//! Prepares the layers of one overlay mount.

use std::path::Path;
use std::{fs, io};

use crate::stage::file_ops;
use crate::stage::sandbox::linux::mount_steps::Action;

/// Mounts an overlay on `target`, whose writable parts are in the stage's folder `name`.
/// `above` lists more read-only layers over `target`, each followed by a colon.
pub fn overlay(stage: &Path, name: &str, above: &str, target: &Path) -> io::Result<Action> {
    Action::overlay(target, &options(stage, name, above, target)?)
}

/// As `overlay`, but it shows `lower` at another path.
pub fn overlay_elsewhere(stage: &Path, name: &str, lower: &Path, target: &Path) -> io::Result<Action> {
    Action::overlay(target, &options(stage, name, "", lower)?)
}

fn options(stage: &Path, name: &str, above: &str, lower: &Path) -> io::Result<String> {
    let parts = stage.join(name);
    fs::create_dir_all(parts.join("upper"))?;
    // `volatile` spares a sync of the whole disk on unmounting, but marks the work folder as used.
    file_ops::remove(&parts.join("work"))?;
    fs::create_dir(parts.join("work"))?;
    if fs::read_link(parts.join("lower")).ok().as_deref() != Some(lower) {
        file_ops::remove(&parts.join("lower"))?;
        std::os::unix::fs::symlink(lower, parts.join("lower"))?;
    }
    Ok(format!(
        "lowerdir={above}{name}/lower,upperdir={name}/upper,workdir={name}/work,userxattr,volatile,index=off,xino=off"
    ))
}
