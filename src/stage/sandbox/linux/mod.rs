//! The parts of the sandbox that only Linux has. `portable` has the same functions for other systems.

mod descriptors;
pub mod launch;
pub mod mount_steps;
mod notify;
mod ports;
mod processes;
pub mod restrict;
mod seccomp;

use anyhow::Result;

use super::access::{Access, Grants};
use super::process::{Child, Program};
pub use notify::Supervisor;
pub use processes::{own_memory, processes};
#[cfg(test)]
pub use restrict::NEWEST_LANDLOCK;
use restrict::Restriction;
pub use restrict::{mirror_gaps, overlay_gaps};

pub fn spawn_on_mirror(program: &Program, confinement: Option<(&Access, &Grants)>) -> Result<Child> {
    let restriction = confinement.map(|(access, grants)| Restriction::for_mirror(access, grants)).transpose()?;
    launch::spawn(program, None, restriction.as_ref())
}
