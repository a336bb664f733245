//! Which session a stage belongs to, and whether a later session may take it over.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::file_ops::{self, entries};

/// This file holds the session's id.
const OWNER: &str = "owner";

/// This file exists while the stage has installed packages or ignored files that its session may still need.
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

pub fn release(stage: &Path) -> io::Result<()> {
    file_ops::remove(&stage.join(RESERVED))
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
