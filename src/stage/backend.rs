//! What the overlay and the copy each provide.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::sandbox::access::Access;
use super::sandbox::process::{Child, Program};
use super::{Collected, folder};
use crate::repo::{Layer, ReadError, RelPath, Version};

/// A command as the user's own tree would run it.
pub struct Job {
    pub program: Program,
    pub access: Access,
    /// Whether the command is held to `access`.
    pub confined: bool,
}

pub trait Backend: Send + Sync {
    /// Where commands find the project.
    fn view_root(&self) -> &Path;

    /// The folder that holds what commands write, each file at its path in the project.
    fn files(&self) -> PathBuf;

    /// The topmost ignored paths in `files`.
    fn outputs(&mut self) -> &mut Vec<RelPath>;

    fn show(&mut self, layer: &Layer) -> io::Result<()>;

    fn spawn(&mut self, job: Job) -> Result<Child>;

    fn collect(&mut self) -> io::Result<Collected>;

    fn read_output(&self, path: &RelPath) -> Result<Option<Version>, ReadError>;

    fn caveat(&self) -> Option<String> {
        None
    }
}

/// Reads a regular file below `top`, following no link that a command may have left on the way.
pub fn read_plain_file(top: &Path, path: &RelPath) -> Result<Option<Version>, ReadError> {
    let found = folder::reach(top, path).filter(|found| fs::symlink_metadata(found).is_ok_and(|found| found.is_file()));
    found.map_or(Ok(None), |found| Version::read(&found))
}
