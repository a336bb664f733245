//! Finds a project's sessions and undo history again after its folder was renamed or moved.
//!
//! The data folder is named after the project's path. It also holds a `Location`, which identifies the project anywhere.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Project;
use super::location::{self, Location};

/// Takes over the data that the project had at an earlier path, and gives that path.
pub fn follow_move(project: &Project) -> Result<Option<PathBuf>> {
    let now = Location::of(&project.root);
    let known = Location::stored_in(&project.data);
    if known.as_ref() == Some(&now) {
        return Ok(None);
    }
    if known.as_ref().is_some_and(|known| !known.is_same_folder(&now) && known.is_renamed_nearby()) {
        set_aside(&project.data)
            .with_context(|| format!("cannot rename {}; check its permissions", project.data.display()))?;
    }
    let earlier = if known.is_some_and(|known| known.is_same_folder(&now)) { None } else { find(project, &now) };
    if let Some((data, earlier)) = &earlier {
        take_over(project, data, earlier.root()).with_context(|| {
            format!("cannot move {} to {}; check their permissions", data.display(), project.data.display())
        })?;
    }
    if project.data.exists() {
        location::record(&project.root, &project.data);
    }
    Ok(earlier.map(|(_, earlier)| earlier.root().to_owned()))
}

/// The data folder that the project had before it moved to `now`, and where it was then.
fn find(project: &Project, now: &Location) -> Option<(PathBuf, Location)> {
    let data_folders = fs::read_dir(project.data.parent()?).ok()?.flatten().map(|entry| entry.path());
    let located = data_folders.filter(|data| *data != project.data).filter_map(|data| {
        let location = Location::stored_in(&data)?;
        Some((data, location))
    });
    located.filter(|(_, then)| then.has_moved_to(now)).max_by_key(|(_, then)| then.is_same_folder(now))
}

/// Renames the data of another project that had this path. That project still finds it, by its `Location`.
fn set_aside(data: &Path) -> io::Result<()> {
    fs::rename(data, data.with_extension(format!("{:08x}", fastrand::u32(..))))
}

fn take_over(project: &Project, data: &Path, old_root: &Path) -> io::Result<()> {
    if project.data.exists() {
        set_aside(&project.data)?;
    }
    fs::rename(data, &project.data)?;
    // A session that was written with `--journal` is listed by a link, which may lead into the project.
    let seats = fs::read_dir(project.seats()).into_iter().flatten().flatten().map(|seat| seat.path());
    for owner in seats.chain([project.data.clone()]) {
        for link in fs::read_dir(owner.join("sessions")).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if let Ok(target) = fs::read_link(&link)
                && let Ok(inside) = target.strip_prefix(old_root)
            {
                fs::remove_file(&link)?;
                std::os::unix::fs::symlink(project.root.join(inside), &link)?;
            }
        }
    }
    Ok(())
}
