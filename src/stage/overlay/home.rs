//! Plans the mounts that close the home folder: a skeleton is furnished with what is open, then mounted over it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::stage::folder;
use crate::stage::home::{Entry, Home, Skeleton};
use crate::stage::sandbox::linux::mount_steps::{Action, Step};

/// To be taken once the project, the caches and the writable paths are mounted at their own paths.
pub fn close(stage: &Path, home: &Home) -> io::Result<Vec<Step>> {
    const OPEN: &str = "open a path in the home folder";
    const CLOSE: &str = "close the home folder";
    let top = stage.join("home");
    folder::remove(&top)?;
    let mut skeleton = Skeleton::begin(home, stage, &top)?;
    // The stage's own full path is covered by the first of the closing steps.
    let in_stage = |path: &Path| path.strip_prefix(stage).unwrap_or(path).to_owned();
    let mut furnishing = Vec::new();
    let mut closing = Vec::new();
    for (path, entry) in home.entries() {
        let is_nested = home.is_nested(path);
        let address = in_stage(&skeleton.address(path));
        match entry {
            Entry::Open | Entry::Cache(_) | Entry::Project | Entry::Settings(_) if !is_nested => continue,
            Entry::Open | Entry::Cache(_) | Entry::Project => {
                let place = skeleton.make_room(path)?;
                if path.is_dir() {
                    fs::create_dir(place)?
                } else {
                    drop(File::create(place)?)
                }
                furnishing.push(Step::if_present(OPEN, Action::bind(path, &address)?));
            }
            Entry::Closed => fs::create_dir(skeleton.make_room(path)?)?,
            Entry::Scratch => {
                fs::create_dir(skeleton.make_room(path)?)?;
                furnishing.push(Step::new(OPEN, Action::bind(in_stage(&skeleton.own_folder(path)?), &address)?));
            }
            Entry::Link(target) => symlink(target, skeleton.make_room(path)?)?,
            Entry::Settings(text) | Entry::CleanedSettings(text) => fs::write(skeleton.make_room(path)?, text)?,
        }
        if !is_nested {
            // A folder that the user cannot enter is closed already.
            closing.push(Step::if_present(CLOSE, Action::bind(address, path)?));
            if !matches!(entry, Entry::Scratch) {
                closing.push(Step::if_present(CLOSE, Action::read_only(path, true, false)?));
            }
        }
    }
    skeleton.finish()?;
    furnishing.extend(closing);
    Ok(furnishing)
}
