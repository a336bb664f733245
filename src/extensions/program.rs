//! Runs the program of a script tool, a plugin or a pack on the stage. It reads JSON and answers in JSON.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::policy::ToolRisk;
use crate::repo::Project;
use crate::stage::{Command, Confinement, StageRole};
use crate::tools::{Call, FromWorkspace};
use crate::workspace::{CommandRequest, CommandRunner, DraftStore, Secrets, Workspace, run_json_program};

/// For a script tool or a plugin.
pub(super) const MAX_ANSWER_BYTES: usize = 8 << 20;

pub(super) struct Program<'a> {
    pub command: Command,
    /// Where its own files are.
    pub folder: &'a Path,
    pub changes: FileChanges,
    pub max_answer_bytes: usize,
}

/// What becomes of the files that a program changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileChanges {
    Proposed,
    Discarded,
}

impl FileChanges {
    pub fn for_risk(risk: ToolRisk) -> Self {
        if risk == ToolRisk::Read { Self::Discarded } else { Self::Proposed }
    }
}

/// One run that the policy has allowed.
#[derive(Clone, Copy)]
pub(super) struct ProgramCall<'a> {
    /// Its entry in Logs.
    pub call: u64,
    pub confinement: Confinement,
    pub cancel: &'a CancellationToken,
}

impl<'a> ProgramCall<'a> {
    pub fn of(call: &Call<'a>) -> Self {
        Self { call: call.seq, confinement: call.confinement, cancel: call.cancel }
    }
}

/// What a tool needs in order to run a `Program`.
#[derive(Clone, Copy)]
pub struct ProgramRunner<'a> {
    project: &'a Project,
    draft: &'a DraftStore,
    commands: &'a CommandRunner,
    secrets: &'a Secrets,
}

impl<'a> FromWorkspace<'a> for ProgramRunner<'a> {
    fn from_workspace(workspace: &'a Workspace) -> Self {
        let Workspace { project, draft, commands, secrets, .. } = workspace;
        Self { project, draft, commands, secrets }
    }
}

impl ProgramRunner<'_> {
    pub(super) fn run(&self, program: Program<'_>, input: &Value, program_call: ProgramCall<'_>) -> Result<Value> {
        let Program { mut command, folder, changes, max_answer_bytes } = program;
        let layer = self.draft.layer()?;
        // The stage would run the agent's version of the program in place of the one that the user trusted.
        let is_drafted = layer.keys().any(|path| self.project.root.join(path).starts_with(folder));
        ensure!(!is_drafted, "Not run: the draft changes its files, and the user has yet to review that.");

        command.confinement = program_call.confinement;
        command.extras.readable.push(folder.to_owned());
        command.extras.input = format!("{input}\n").into_bytes();
        command.extras.variables.push(("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned()));
        let request = CommandRequest {
            role: StageRole::Agent,
            command,
            layer: (changes == FileChanges::Discarded).then_some(&layer),
            call: program_call.call,
            cancel: program_call.cancel,
        };
        run_json_program(self.commands, self.secrets, request, max_answer_bytes)
    }
}
