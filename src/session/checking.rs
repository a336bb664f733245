//! The user's own command, on the draft.

use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::stage::{Command, Confinement, StageRole};
use crate::workspace::CommandRequest;

const USER_COMMAND_TIMEOUT: Duration = Duration::from_secs(3_600);

impl Shared {
    /// `!COMMAND`. It is the user's own, so it has their network and their home; only the project is the draft.
    pub(super) fn run_users_command(&self, line: &str, cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.workspace;
        let command = Command {
            confinement: Confinement::Unconfined,
            folder: workspace.project.started_in.clone(),
            ..Command::shell(line, USER_COMMAND_TIMEOUT)
        };
        workspace.calls.record("!", line, |call| {
            Ok(workspace
                .commands
                .run(&CommandRequest { role: StageRole::User, command, layer: None, call, cancel }, &mut |_| {})?
                .output)
        });
        Ok(())
    }
}
