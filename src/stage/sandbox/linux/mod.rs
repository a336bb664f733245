//! The parts of the sandbox that only Linux has. `portable` has the same functions for other systems.

mod descriptors;
pub mod launch;
pub mod mount_steps;
mod notify;
mod ports;
mod processes;
mod project_mount;
pub mod restrict;
mod seccomp;

use anyhow::Result;

use super::access::{Access, Grants};
use super::process::{Child, Program};
pub use notify::Supervisor;
pub use processes::{own_memory, processes};
pub use project_mount::spawn_over_project;
#[cfg(test)]
pub use restrict::NEWEST_LANDLOCK;
use restrict::Restriction;
pub use restrict::{mirror_gaps, overlay_gaps};

pub fn spawn_on_mirror(program: &Program, access: &Access, grants: &Grants) -> Result<Child> {
    launch::spawn(program, None, Some(&Restriction::for_mirror(access, grants)?))
}
