//! The events of a session, in order, on disk; and the state that is a fold over them.

mod audit;
mod cards;
mod carried;
mod checkpoints;
mod describe;
mod ends;
mod gc;
mod kept;
mod line;
mod lines;
mod reader;
mod recorder;
mod scrub;
mod scrub_events;
mod seats;
mod sessions;
mod shared_copy;
mod state;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_reading;
mod timeline;
mod tokens;
mod verify;
mod writer;

pub use audit::{audit_call, record_in, record_in_project};
pub use cards::{Card, age, cards};
pub use checkpoints::Checkpoint;
pub use describe::first_line;
pub use ends::{End, LostJournal, lost_journals, recorded_ends};
pub use gc::trim_when_due;
pub use kept::{Briefing, Compaction, Kept, Method};
pub use line::SigningKey;
pub use reader::{Reader, Translate, entries_before, read_before, read_state};
pub use recorder::{Recorder, Sink};
pub use scrub::Scrubber;
pub use scrub_events::EventScrubber;
pub use seats::Seat;
pub use sessions::{SessionFile, delete_session, listed_as, newest_session, own_session, path_of};
pub use state::{CallEntry, Entry, Item, State};
pub use timeline::{Move, Timeline, View};
pub use tokens::{Meter, estimate_tokens, shorten};
pub use verify::{Verified, missing_end, verify};
