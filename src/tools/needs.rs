//! What a tool can name as its `Needs`: nothing, a part of the workspace, or a tuple of parts.

use std::sync::Arc;

use crate::index::Map;
use crate::journal::Recorder;
use crate::repo::Project;
use crate::workspace::{
    AgentFiles, Approvals, CallLog, ClosedPaths, CommandRunner, FileEditor, Inbox, Questions, RealSecrets, RecallFile,
    Secrets, SharedConfig, Warnings, Workspace,
};

pub trait FromWorkspace<'a> {
    fn from_workspace(workspace: &'a Workspace) -> Self;
}

macro_rules! parts {
    ($($field:ident: $part:ty,)*) => {$(
        impl<'a> FromWorkspace<'a> for &'a $part {
            fn from_workspace(workspace: &'a Workspace) -> Self {
                &workspace.$field
            }
        }
    )*};
}

// The `DraftStore` is left out: a tool changes the draft through `FileEditor` or by running a command.
parts! {
    approvals: Approvals,
    calls: CallLog,
    closed_paths: ClosedPaths,
    commands: CommandRunner,
    config: SharedConfig,
    editor: FileEditor,
    files: AgentFiles,
    inbox: Inbox,
    map: Arc<Map>,
    project: Project,
    questions: Questions,
    real_secrets: RealSecrets,
    recall: RecallFile,
    recorder: Recorder,
    secrets: Secrets,
    warnings: Warnings,
}

macro_rules! tuple {
    ($($part:ident),+) => {
        impl<'a, $($part: FromWorkspace<'a>),+> FromWorkspace<'a> for ($($part,)+) {
            fn from_workspace(workspace: &'a Workspace) -> Self {
                ($($part::from_workspace(workspace),)+)
            }
        }
    };
}

tuple!(A, B);
tuple!(A, B, C);
tuple!(A, B, C, D);

impl FromWorkspace<'_> for () {
    fn from_workspace(_: &Workspace) -> Self {}
}

/// Only for `task`, which makes a sub-agent's workspace from its parent's.
impl<'a> FromWorkspace<'a> for &'a Workspace {
    fn from_workspace(workspace: &'a Workspace) -> Self {
        workspace
    }
}
