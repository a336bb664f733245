//! A session: requests in, replies and events out.
//!
//! A front end holds a `Session`. Its actor turns each request into a job (`routes`), and starts the job on a thread
//! when its slot is free (`queue`, `slot`). A job calls one of the `workflows` with the `SessionParts` that it needs.
//! A command that does one thing calls the same workflows through a `OneShot`.

mod actor;
mod current_model;
mod discard;
mod handle;
mod job;
mod lifecycle;
mod offers;
mod one_shot;
mod parts;
mod queue;
mod routes;
mod setup;
mod slot;
#[cfg(test)]
mod tests;
mod toolbox;
mod update;
pub mod workflows;

pub use handle::Session;
pub use one_shot::OneShot;
pub use setup::{Setup, Start};
pub use toolbox::built_in_tools;
pub use update::Update;
