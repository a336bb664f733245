//! `/context`, `/compact` and saved prompts, and taking note of what a review leaves in force.

use anyhow::{Result, bail};

use super::{Job, NotNow, Session, Shared};
use crate::agent::{self, Agent, Cause, saved_prompts};
use crate::protocol::{Role, Transient};

impl Session {
    /// A turn compacts by itself when it must, so a request to do it waits for the turn's end.
    pub(super) fn compact(&mut self, focus: String) -> Result<()> {
        let recorder = &self.shared.workspace.recorder;
        if recorder.read(|state| state.turn_running) {
            recorder.emit(Transient::Hint("Compacting once this turn has ended.".to_owned()));
            self.wants_compaction = Some(focus);
            return Ok(());
        }
        if !recorder.read(|state| state.conversation.iter().any(|message| message.role == Role::Assistant)) {
            bail!(NotNow("There is nothing to compact yet."));
        }
        Ok(self.start(Job::Compaction, move |shared, cancel| {
            let model = shared.model(cancel)?;
            let agent =
                Agent { workspace: &shared.workspace, model: &*model, tools: &shared.tools, persona: None, cancel };
            agent::compact_now(&agent, Cause::Asked(&focus));
            Ok(())
        })?)
    }
}

impl Shared {
    pub(super) fn show_context(&self) {
        agent::measure_prompt(&self.workspace, &self.tools, agent::system_prompt());
        self.show("Context", agent::describe_window(&self.workspace));
    }

    pub(super) fn list_saved_prompts(&self) {
        self.workspace.recorder.emit(Transient::SavedPrompts(saved_prompts::list(&self.workspace)));
    }
}
