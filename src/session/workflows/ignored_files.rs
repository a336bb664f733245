//! `/take`: ignored files that a command wrote stay on the stage, unless the user takes them into the draft.

use std::path::Path;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use crate::draft::DroppedKind;
use crate::error::Failure;
use crate::journal::Recorder;
use crate::protocol::{Choice, Level, Request};
use crate::repo::RelPath;
use crate::text::count;
use crate::workspace::Workspace;

pub fn list(recorder: &Recorder) -> Result<Vec<Choice<String>>> {
    let choices: Vec<Choice<String>> = recorder.read(|state| {
        let ignored = state.dropped.iter().rev().filter(|dropped| dropped.kind == DroppedKind::Ignored);
        ignored.map(|file| Choice { item: file.path.clone(), request: Request::Take(file.path.clone()) }).collect()
    });
    ensure!(!choices.is_empty(), Failure::not_now("No command has written an ignored file that could be taken."));
    Ok(choices)
}

/// `typed` names a file or a folder, from the project's root or by its absolute path.
pub fn take(workspace: &Workspace, typed: &str, cancel: &CancellationToken) -> Result<()> {
    let inside = Path::new(typed).strip_prefix(&workspace.project.root).ok().and_then(Path::to_str);
    let path = RelPath::try_from(inside.unwrap_or(typed).to_owned())?;
    let files = count(workspace.commands.take_ignored(&path, cancel)?.len(), "file", "files");
    workspace.recorder.notice(Level::Info, format!("{path} is in the draft ({files})."));
    workspace.inbox.tell(&format!("The user took {path} into the draft."));
    Ok(())
}
