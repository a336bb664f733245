//! Which session a stage belongs to, and what a later session may take over.

use std::fs;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::folder::{self, StageFolder, entries};
use crate::repo::Project;

/// Holds the session's id.
const OWNER: &str = "owner";

/// Present while the stage has installed packages or ignored files that its session may still need.
const RESERVED: &str = "reserved";

pub fn belongs_to(stage: &Path, session: &str) -> bool {
    fs::read(stage.join(OWNER)).is_ok_and(|owner| owner == session.as_bytes())
}

/// Call this last, so that a takeover that is cut short starts again.
pub fn assign(stage: &Path, session: &str) -> io::Result<()> {
    fs::write(stage.join(OWNER), session)
}

/// Keeps other sessions from taking the stage over, also while its own is closed.
pub fn reserve(stage: &Path) -> io::Result<()> {
    fs::write(stage.join(RESERVED), "")
}

pub fn is_reserved(stage: &Path) -> bool {
    stage.join(RESERVED).exists()
}

/// The session's stages among the project's, which are all in `parent`.
pub fn stages_of(parent: &Path, session: &str) -> Vec<PathBuf> {
    let mut stages: Vec<PathBuf> =
        entries(parent).filter(|stage| stage.extension().is_none() && belongs_to(stage, session)).collect();
    stages.sort();
    stages
}

/// Lets later sessions take over the stages of one that has no draft left.
pub fn release_session_stages(project: &Project, session: &str) {
    let Ok(parent) = folder::place_for(project) else { return };
    for stage in stages_of(&parent, session) {
        // A stage that stays reserved is swept like any other.
        let _ = fs::remove_file(stage.join(RESERVED));
    }
}

/// Removes a session's stages, except one that a running Galley is using.
pub fn remove_session_stages(project: &Project, session: &str) -> io::Result<()> {
    let Ok(parent) = folder::place_for(project) else { return Ok(()) };
    for stage in stages_of(&parent, session) {
        let locked = StageFolder::lock(&stage).map_err(io::Error::other)?;
        if locked.is_some() && belongs_to(&stage, session) {
            // Renamed first, so that a removal that is cut short leaves nothing that passes for a stage.
            let swept = stage.with_extension("swept");
            folder::remove(&swept)?;
            fs::rename(&stage, &swept)?;
            folder::remove(&swept)?;
        }
    }
    Ok(())
}

/// Takes the overlay's records of deletions out of a build cache, so that they hide nothing of the user's.
pub fn forget_deletions(cache: &Path) -> io::Result<()> {
    let mut open = vec![cache.to_owned()];
    while let Some(place) = open.pop() {
        let _ = rustix::fs::lremovexattr(&place, folder::OPAQUE);
        for entry in fs::read_dir(&place).into_iter().flatten() {
            let entry = entry?;
            let kind = entry.file_type()?;
            if kind.is_dir() {
                open.push(entry.path());
            } else if kind.is_char_device() {
                fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}
