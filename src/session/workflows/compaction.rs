//! `/compact`. A turn compacts by itself when it must, so this waits for the turn's end.

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::turn::AgentContext;
use crate::agent::{self, Agent, Cause};
use crate::error::Failure;
use crate::journal::Recorder;
use crate::protocol::{Role, Transient};

pub fn announce_delay(recorder: &Recorder) {
    if recorder.read(|state| state.turn_running) {
        recorder.emit(Transient::Hint("Compacting once this turn has ended.".to_owned()));
    }
}

/// `focus` says what the summary should take care over.
pub fn compact(context: AgentContext<'_>, focus: &str, cancel: &CancellationToken) -> Result<()> {
    let workspace = context.workspace;
    let has_reply = workspace.recorder.read(|state| state.conversation.iter().any(|said| said.role == Role::Assistant));
    ensure!(has_reply, Failure::not_now("There is nothing to compact yet."));
    let model = context.model.get(workspace, cancel)?;
    let agent = Agent { workspace, model: &*model, tools: context.toolbox.registry(), persona: None, cancel };
    agent::compact_now(&agent, Cause::Asked(focus));
    Ok(())
}
