//! What a command may reach, and starting it within those bounds. Both back ends use this.

pub mod access;
pub mod boundary;
pub mod credentials;
pub mod environment;
pub mod limits;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod lookups;
mod mentions;
mod opens;
// Tests compile it everywhere, so that it keeps step with `linux`.
#[cfg(any(test, not(target_os = "linux")))]
pub mod portable;
pub mod process;
pub mod remembered;
pub mod stand_ins;

#[cfg(target_os = "linux")]
pub use linux as system;
#[cfg(not(target_os = "linux"))]
pub use portable as system;
