//! A driver decides the steps of a turn. The native one leaves that to the model; the files one decides for it.

mod files;
mod loops;
mod native;
mod step;

use super::Agent;
use crate::model::ToolMode;
use crate::protocol::Outcome;
use files::FilesDriver;
use native::NativeDriver;

/// A driver serves one message of the user's. The next message gets a new one.
pub(super) enum Driver {
    Native(NativeDriver),
    Files(FilesDriver),
}

impl Driver {
    pub fn new(agent: &Agent<'_>) -> Self {
        if needs_files_driver(agent) {
            Self::Files(FilesDriver::new(agent))
        } else {
            Self::Native(NativeDriver::new(agent))
        }
    }

    /// Adds one assistant message to the conversation and runs its calls. Returns the outcome if that ends the turn.
    ///
    /// The files driver takes over in mid-turn if the model turns out to be unable to call tools.
    pub fn step(&mut self, agent: &Agent<'_>) -> Option<Outcome> {
        let native = match self {
            Self::Files(files) => return files.step(agent),
            Self::Native(native) => native,
        };
        match native::ask(agent) {
            Ok(reply) if files::should_take_over(agent, &reply) => {
                let mut files = FilesDriver::new(agent);
                let outcome = files.take_over(agent, reply);
                *self = Self::Files(files);
                outcome
            }
            Ok(reply) => native.act_on(agent, reply),
            Err(error) if error.lacks_tools() && needs_files_driver(agent) => {
                *self = Self::Files(FilesDriver::new(agent));
                self.step(agent)
            }
            Err(error) => Some(step::outcome_of(agent, error)),
        }
    }
}

fn needs_files_driver(agent: &Agent<'_>) -> bool {
    agent.model.tool_mode() == ToolMode::Files && !agent.tools.specs_for_model(agent.workspace).is_empty()
}
