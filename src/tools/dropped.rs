//! Tells the journal, the user and the agent what the draft does not hold of a command's changes.

use std::path::Path;
use std::time::Duration;

use super::{Call, Run, Workspace};
use crate::draft::{Draft, Dropped, DroppedKind, NoteKind};
use crate::journal::Recorder;
use crate::protocol::{Event, Level};
use crate::repo::RelPath;
use crate::stage::{Command, Purpose};

const DESCRIBED_FLAGS: usize = 12;

/// Gives the sentences for the agent. The user hears of each path once.
pub fn record_dropped(recorder: &Recorder, changes: Vec<Dropped>, withdrawn: &[RelPath]) -> Vec<String> {
    let for_agent = Dropped::describe(&changes).into_iter().map(|(_, sentence)| sentence).collect();
    let fresh: Vec<Dropped> =
        recorder.read(|state| changes.into_iter().filter(|change| !state.dropped.contains(change)).collect());
    let for_user = Dropped::describe(&fresh);
    if !fresh.is_empty() || !withdrawn.is_empty() {
        recorder.emit(Event::Dropped { changes: fresh, withdrawn: withdrawn.iter().map(RelPath::to_string).collect() });
    }
    for (kind, sentence) in for_user {
        recorder.notice(if kind == DroppedKind::Source { Level::Warning } else { Level::Info }, sentence);
    }
    for_agent
}

/// Takes those of the `named` files into the draft that a command wrote to an ignored path. `read_file` shows the
/// stage's version of such a file, so an edit has to start from that.
pub(super) fn take_before_editing<'a>(workspace: &Workspace, named: impl IntoIterator<Item = &'a str>) {
    let ignored: Vec<String> = workspace.recorder.read(|state| {
        let ignored = state.dropped.iter().filter(|dropped| dropped.kind == DroppedKind::Ignored);
        ignored.map(|dropped| dropped.path.clone()).collect()
    });
    for name in named.into_iter().map(Path::new) {
        let Ok(path) = RelPath::new(name.strip_prefix(&workspace.project.root).unwrap_or(name)) else { continue };
        let is_staged = || workspace.read_kept(Purpose::Agent, &path).is_ok_and(|version| version.is_some());
        if ignored.iter().any(|ignored| path.starts_with(ignored)) && is_staged() {
            // If that fails, the edit says what it found in place of the file.
            let _ = workspace.take_ignored(&path);
        }
    }
}

/// After a change to the ignore rules: proposes the named files on the stage that git no longer ignores.
pub(super) fn collect_unignored(call: &Call<'_>) {
    if call.workspace.recorder.read(|state| state.dropped.iter().any(|dropped| dropped.kind == DroppedKind::Ignored)) {
        // The stage sorts its files again after any command. If this one cannot run, they stay named.
        let command = Command::shell("true", Duration::from_secs(60));
        let run = Run { purpose: Purpose::Agent, command, layer: None, call: call.seq, cancel: call.cancel };
        let _ = call.workspace.run(&run, &mut |_| {});
    }
}

/// For the agent, which may be able to put these right before its turn ends.
pub(super) fn describe_flags(draft: &Draft, flags: &[(RelPath, NoteKind)]) -> Vec<String> {
    let stands = |(path, kind): &&(RelPath, NoteKind)| {
        draft.get(path).is_some_and(|change| change.notes.iter().any(|note| note.kind == *kind))
    };
    let sentence = |(path, kind): &(RelPath, NoteKind)| match kind {
        NoteKind::MovedAway { to } => {
            format!("The deletion of {path} waits for the user: its content went to {to}, which is not in the draft.")
        }
        NoteKind::CutShort => format!("{path} may be cut short: the command was stopped, or the disk was full."),
        _ => format!("The change to {path} waits for the user, since git ignores that file."),
    };
    flags.iter().filter(stands).take(DESCRIBED_FLAGS).map(sentence).collect()
}
