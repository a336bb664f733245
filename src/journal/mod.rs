//! The events of a session, in order, on disk; and the state that is a fold over them.

mod event;
mod line;
mod message;
mod reader;
mod recorder;
mod sessions;
mod state;
#[cfg(test)]
mod tests;
mod usage;
mod writer;

pub use event::*;
pub use line::SigningKey;
pub use message::{Block, Message, Role, ToolCall};
pub use reader::{entries_before, read_state};
pub use recorder::{Recorder, Sink};
pub use sessions::{SessionFile, newest_session};
pub use state::{CallEntry, Entry, Item, State};
pub use usage::Usage;
pub use writer::record_in_project;
