//! Tells the journal, the user and the agent which of a command's changes the draft does not hold.

use crate::draft::{Dropped, DroppedKind};
use crate::journal::Recorder;
use crate::protocol::{Event, Level};
use crate::repo::RelPath;

/// Tells the user of each dropped path once, and returns sentences about all of them for the agent.
/// `withdrawn` are paths that were dropped earlier and no longer count.
pub fn record_dropped(recorder: &Recorder, changes: Vec<Dropped>, withdrawn: &[RelPath]) -> Vec<String> {
    let for_agent = Dropped::describe(&changes).into_iter().map(|(_, sentence)| sentence).collect();
    let new: Vec<Dropped> =
        recorder.read(|state| changes.into_iter().filter(|change| !state.dropped.contains(change)).collect());
    let for_user = Dropped::describe(&new);
    if !new.is_empty() || !withdrawn.is_empty() {
        recorder.emit(Event::Dropped { changes: new, withdrawn: withdrawn.iter().map(RelPath::to_string).collect() });
    }
    for (kind, sentence) in for_user {
        let level = if kind == DroppedKind::Source { Level::Warning } else { Level::Info };
        recorder.notice(level, sentence);
    }
    for_agent
}
