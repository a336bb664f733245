//! What a session tells the agent and the user when it opens.

use anyhow::Result;

use crate::journal::{load_seat, newest_session, read_state};
use crate::protocol::{Event, Level};
use crate::workspace::Workspace;

/// Tells the agent its folder and its seat, unless its conversation says so already.
pub fn introduce(workspace: &Workspace) -> Result<()> {
    let project = &workspace.project;
    if !project.started_in.as_os_str().is_empty() {
        workspace.inbox.tell_once(&format!("The user is working in the folder {}.", project.started_in.display()));
    }
    if let Some(name) = &project.seat {
        let seat = load_seat(project, name)?;
        let note = seat.for_model();
        workspace.recorder.emit_from(|state| (state.seat.as_ref() != Some(&seat)).then_some(Event::SeatTaken { seat }));
        workspace.inbox.tell_once(&note);
    }
    Ok(())
}

/// A new session would otherwise hide the one before it, and the draft that is waiting there.
pub fn mention_last_draft(workspace: &Workspace) {
    let Some((id, journal)) = newest_session(&workspace.project) else { return };
    if workspace.recorder.read(|state| state.session == id) {
        return;
    }
    match read_state(&journal, &workspace.project) {
        Ok((state, _)) if !state.draft.is_empty() => {
            let contents = state.draft.contents();
            let text = format!("Your last session has a draft of {contents}. `galley resume {id}` opens it.");
            workspace.recorder.notice(Level::Info, text);
        }
        Ok(_) => {}
        Err(error) => tracing::warn!(session = id, "the last session cannot be read: {error:#}"),
    }
}
