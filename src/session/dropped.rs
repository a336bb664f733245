//! What follows when a command's change is not in the draft: holding the auto modes, and `/take`.

use std::path::Path;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::NotNow;
use crate::draft::DroppedKind;
use crate::journal::State;
use crate::protocol::{Choice, Level, Transient};
use crate::repo::{Ignores, RelPath};
use crate::text::count;
use crate::workspace::{Workspace, record_dropped};

const NAMED_PATHS: usize = 5;

/// Why only a person may apply the draft, if it lacks a change to source that a command made.
pub(super) fn reason_to_hold(workspace: &Workspace) -> Option<String> {
    withdraw_build_products(workspace);
    let paths = workspace.recorder.read(State::dropped_source);
    let more = paths.len().checked_sub(NAMED_PATHS + 1).map(|more| format!(" and {} more", more + 1));
    (!paths.is_empty()).then(|| {
        format!(
            "the draft lacks what a command did to {}{}, so a person must review the rest",
            paths[..paths.len().min(NAMED_PATHS)].join(", "),
            more.unwrap_or_default()
        )
    })
}

/// A new path that was dropped, and that the draft has since come to ignore, was a build product after all.
fn withdraw_build_products(workspace: &Workspace) {
    let dropped = workspace.recorder.read(State::dropped_source);
    let layer = workspace.draft.snapshot().proposed();
    // With a deletion in the draft, it may be where that file's content went.
    if layer.values().any(Option::is_none) {
        return;
    }
    let mut ignores = Ignores::new(workspace.project.view(&layer));
    let mut products: Vec<RelPath> = dropped.into_iter().filter_map(|path| RelPath::try_from(path).ok()).collect();
    products.retain(|path| {
        let is_new = workspace.project.root.join(path).symlink_metadata().is_err();
        is_new
            && !workspace.secrets.is_hidden(path)
            && (ignores.is_ignored(path, false) || ignores.is_ignored(path, true))
    });
    record_dropped(&workspace.recorder, Vec::new(), &products);
}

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
