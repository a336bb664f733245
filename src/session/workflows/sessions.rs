//! Naming this session, and finding the project's others.

use anyhow::{Result, ensure};

use crate::error::Failure;
use crate::journal::{Recorder, SessionFile, State, first_line, list_sessions};
use crate::protocol::{Choice, Event, Level, Request, SessionSummary};
use crate::workspace::Workspace;

const MAX_LISTED: usize = 200;

/// Fails while the agent or a command is at work.
pub fn require_idle(recorder: &Recorder) -> Result<()> {
    ensure!(!recorder.read(State::is_busy), Failure::not_now("Something is still running. Wait for it, or cancel it."));
    Ok(())
}

/// An empty `title` keeps the one that the session has.
pub fn save(workspace: &Workspace, title: &str) -> Result<()> {
    let recorder = &workspace.recorder;
    let title =
        first_line(&workspace.secrets.redact(title)).unwrap_or_else(|| recorder.read(|state| state.title.clone()));
    recorder.emit(Event::Titled { title });
    recorder.sync()?;
    let id = recorder.read(|state| state.session.clone());
    recorder
        .notice(Level::Info, format!("Saved, as everything is by itself. `galley resume {id}` opens this session."));
    Ok(())
}

pub fn list(workspace: &Workspace) -> Result<Vec<Choice<SessionSummary>>> {
    let own = workspace.recorder.read(|state| state.session.clone());
    let mut choices = Vec::new();
    for session in list_sessions(&workspace.project).take(MAX_LISTED) {
        match session {
            Ok(session) if session.id == own => {}
            Ok(session) => {
                choices.push(Choice { request: Request::Resume(session.id.clone()), item: session.summary() });
            }
            Err(error) => tracing::warn!("a session is left out of the list: {error:#}"),
        }
    }
    ensure!(!choices.is_empty(), Failure::not_now("There is no other session."));
    Ok(choices)
}

/// Locks the other session whose id starts with `id`.
pub fn reopen(workspace: &Workspace, id: &str) -> Result<SessionFile> {
    let is_own = workspace.recorder.read(|state| state.session.starts_with(id));
    ensure!(!is_own, Failure::not_now("That is the session that you are in."));
    SessionFile::reopen(&workspace.project, &workspace.config.get().inputs.folders.data, Some(id))
}
