//! The functions of `overlay` for systems other than Linux, where they always fail.

use std::path::Path;

use anyhow::{Result, bail};

use super::backend::Backend;
use super::options::StageRole;
use crate::repo::Project;

const NEEDS_LINUX: &str = "the overlay needs Linux";

pub fn check_support(_: &Project) -> Result<()> {
    bail!(NEEDS_LINUX)
}

pub fn open(_: &Project, _: StageRole, _: &Path) -> Result<Box<dyn Backend>> {
    bail!(NEEDS_LINUX)
}
