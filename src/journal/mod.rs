//! A session's events on disk, and the state that is a fold over them.

mod audit;
mod catalog;
mod checkpoints;
mod describe;
mod embedded_blobs;
mod format;
mod gc;
mod line_reader;
mod pinned;
mod private_lines;
mod reader;
mod recorded_ends;
mod recorder;
mod scrub;
mod scrub_events;
mod scrub_history;
mod seats;
mod session_file;
mod shared_copy;
mod signing;
mod state;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_reading;
#[cfg(test)]
mod tests_shared_copy;
mod timeline;
mod tokens;
mod verify;
mod writer;

pub use audit::{audit_call, record_in, record_in_project};
pub use catalog::{SessionInfo, age, list_sessions};
pub use checkpoints::Checkpoint;
pub use describe::{describe_apply_or_commit, first_line};
pub use format::record_json;
pub use gc::{delete_session, trim_when_due};
pub use reader::{Reader, entries_before, read_before, read_state};
pub use recorded_ends::{LostJournal, lost_journals, recorded_ends};
pub use recorder::{Recorder, Sink};
pub use scrub::Scrubber;
pub use scrub_events::EventScrubber;
pub use seats::{load_seat, save_seat, seat_names};
pub use session_file::{SessionFile, listed_as, newest_session, own_session, path_of};
pub use signing::SigningKey;
pub use state::{CallEntry, Entry, Item, State, TestState};
pub use timeline::{Move, Timeline, TimelineView};
pub use tokens::{block_tokens, estimate_tokens, message_tokens, shorten};
pub use verify::{Signatures, Verified, missing_end, verify};
