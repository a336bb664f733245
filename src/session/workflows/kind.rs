//! Keeps the session's kind and its change's subject in the journal, so that both outlast a resume.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::apply::{ApplyOutcome, Origin};
use crate::apply::Series;
use crate::journal::Recorder;
use crate::protocol::{Event, SessionKind};
use crate::workspace::Workspace;

/// Records what a session starts with. A resumed session that starts with nothing keeps its kind.
pub fn begin(recorder: &Recorder, kind: SessionKind, subject: Option<String>) {
    if kind != SessionKind::Chat || subject.is_some() {
        recorder.emit(Event::KindSet { kind, subject });
    }
}

pub fn set_subject(recorder: &Recorder, subject: Option<String>) {
    recorder
        .emit_from(|state| (state.subject != subject).then(|| Event::KindSet { kind: state.kind.clone(), subject }));
}

/// The goal that the session has still to record.
pub fn goal(recorder: &Recorder) -> Option<String> {
    recorder.read(|state| match &state.kind {
        SessionKind::Goal { goal } => Some(goal.clone()),
        _ => None,
    })
}

/// What the draft is, for an apply.
pub fn origin(recorder: &Recorder, series: &Series) -> Origin {
    recorder.read(|state| {
        let undoes = match state.kind {
            SessionKind::Undo { apply } => Some(apply),
            _ => None,
        };
        Origin { subject: state.subject.clone(), series: series.clone(), undoes }
    })
}

/// Call this when an apply has written something. After a failed try, an undo is still an undo.
pub fn finish_undo(recorder: &Recorder) {
    if recorder.read(|state| matches!(state.kind, SessionKind::Undo { .. })) {
        become_chat(recorder);
    }
}

/// Tests and records the session's goal, if it has one. Passes `applied` on, unless the tests fail.
pub fn finish_goal(
    workspace: &Workspace,
    applied: Result<ApplyOutcome>,
    cancel: &CancellationToken,
) -> Result<ApplyOutcome> {
    let Some(goal) = goal(&workspace.recorder) else { return applied };
    let finished = super::goal::finish(workspace, &goal, applied, cancel);
    become_chat(&workspace.recorder);
    finished
}

fn become_chat(recorder: &Recorder) {
    recorder.emit_from(|state| Some(Event::KindSet { kind: SessionKind::Chat, subject: state.subject.clone() }));
}
