//! Plans the mounts that close private folders: what is open is mounted into a skeleton, and the skeleton over the folder.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::stage::file_ops;
use crate::stage::home::{Entry, Home, Skeleton};
use crate::stage::sandbox::linux::mount_steps::{Action, Attribute, Depth, Step};

/// To be taken once the project, the caches and the writable paths are mounted at their own paths.
pub fn close(stage: &Path, home: &Home) -> io::Result<Vec<Step>> {
    const OPEN: &str = "open a path in a private folder";
    const CLOSE: &str = "close a private folder";
    let top = stage.join("home");
    file_ops::remove(&top)?;
    let mut skeleton = Skeleton::begin(home, stage, &top)?;
    // The stage's own full path is covered by the first of the closing steps.
    let in_stage = |path: &Path| path.strip_prefix(stage).unwrap_or(path).to_owned();
    let mut opening = Vec::new();
    let mut closing = Vec::new();
    for (path, entry) in home.entries() {
        let is_nested = home.is_nested(path);
        let address = in_stage(&skeleton.address(path));
        match entry {
            Entry::Open | Entry::Cache(_) | Entry::Project | Entry::Settings(_) if !is_nested => continue,
            Entry::Open | Entry::Cache(_) | Entry::Project => {
                let place = skeleton.make_room(path)?;
                if path.is_dir() {
                    fs::create_dir(place)?;
                } else {
                    File::create(place)?;
                }
                opening.push(Step::if_present(OPEN, Action::bind(path, &address)?));
            }
            Entry::Closed => fs::create_dir(skeleton.make_room(path)?)?,
            Entry::Scratch => {
                fs::create_dir(skeleton.make_room(path)?)?;
                opening.push(Step::new(OPEN, Action::bind(in_stage(&skeleton.own_folder(path)?), &address)?));
            }
            Entry::Link(target) => symlink(target, skeleton.make_room(path)?)?,
            Entry::Settings(text) | Entry::CleanedSettings(text) => fs::write(skeleton.make_room(path)?, text)?,
        }
        if !is_nested {
            // A folder that the user cannot enter is closed already.
            closing.push(Step::if_present(CLOSE, Action::bind(address, path)?));
            if !matches!(entry, Entry::Scratch) {
                closing.push(Step::if_present(CLOSE, Action::set(path, Attribute::ReadOnly, Depth::OneMount)?));
            }
        }
    }
    skeleton.finish()?;
    opening.extend(closing);
    Ok(opening)
}
