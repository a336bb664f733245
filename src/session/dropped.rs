//! `/take`.

use std::path::Path;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::NotNow;
use crate::draft::DroppedKind;
use crate::protocol::{Choice, Level, Transient};
use crate::repo::RelPath;
use crate::text::count;
use crate::workspace::Workspace;

/// Takes an ignored file or folder from the stage into the draft. Without a path, lists those that were named.
pub(super) fn take(workspace: &Workspace, typed: &str, cancel: &CancellationToken) -> Result<()> {
    if typed.is_empty() {
        let choices: Vec<Choice> = workspace.recorder.read(|state| {
            let ignored = state.dropped.iter().rev().filter(|dropped| dropped.kind == DroppedKind::Ignored);
            let choice =
                |path: &String| Choice { label: path.clone(), detail: String::new(), command: format!("/take {path}") };
            ignored.map(|dropped| choice(&dropped.path)).collect()
        });
        if choices.is_empty() {
            bail!(NotNow("No command has written an ignored file that could be taken."));
        }
        workspace.recorder.emit(Transient::Choices { title: "Take into the draft".to_owned(), choices });
        return Ok(());
    }
    let inside = Path::new(typed).strip_prefix(&workspace.project.root).ok().and_then(Path::to_str);
    let path = RelPath::try_from(inside.unwrap_or(typed).to_owned())?;
    let files = workspace.commands.take_ignored(&path, cancel)?;
    workspace
        .recorder
        .notice(Level::Info, format!("{path} is in the draft ({}).", count(files.len(), "file", "files")));
    workspace.inbox.tell(&format!("The user took {path} into the draft."));
    Ok(())
}
