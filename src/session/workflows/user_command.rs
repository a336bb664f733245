//! `!COMMAND`: the user's own command, run on the draft.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::stage::{Command, Confinement, StageRole};
use crate::workspace::{CommandRequest, Workspace};

const TIME_LIMIT: Duration = Duration::from_secs(3_600);

/// The command has the user's network and home folder. Its outcome is an entry of Logs.
pub fn run(workspace: &Workspace, line: &str, cancel: &CancellationToken) {
    let folder = workspace.project.started_in.clone();
    let command = Command { confinement: Confinement::Unconfined, folder, ..Command::shell(line, TIME_LIMIT) };
    workspace.calls.record("!", line, |call| {
        let request = CommandRequest { role: StageRole::User, command, layer: None, call, cancel };
        Ok(workspace.commands.run(&request, &mut |_| {})?.output)
    });
}
