//! The workbench: Galley's full-screen interface.
//!
//! A key becomes an `Action`, the part that has the keyboard turns that into `Intent`s, and `App` carries those out.
//! `App` does no I/O: it leaves `Effect`s for the runtime, whose screen thread waits only for its inbox.

mod app;
pub mod describe;
mod input;
mod intent;
mod overlays;
mod panes;
mod render;
mod runtime;
#[cfg(test)]
mod tests;

pub use input::keymap::Keymap;
pub use render::picture::Format;
pub use render::text::harmless;
pub use runtime::{KeySequence, on_signals, run, snapshot, watch};
