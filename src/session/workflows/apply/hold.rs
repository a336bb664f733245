//! When only a person's review may apply the draft, whatever the approval mode.

use std::collections::BTreeSet;

use crate::apply::{Series, name_paths};
use crate::draft::NoteKind;
use crate::error::{ErrorCode, Failure};
use crate::journal::State;
use crate::policy::Literals;
use crate::repo::{Ignores, RelPath, Version};
use crate::workspace::{Workspace, record_dropped};

const MAX_NAMED_PATHS: usize = 5;

/// Fails if the draft lacks a change to source that a command made. Applying the rest could leave half of a change.
pub fn refuse_incomplete_draft(workspace: &Workspace) -> Result<(), Failure> {
    match describe_dropped_source(workspace) {
        Some(reason) => Err(Failure::new(ErrorCode::ApprovalRequired, format!("nothing was written: {reason}"))),
        None => Ok(()),
    }
}

/// Fails if the draft, or a commit of the `series` that leads to it, gives a file a secret of the project's credential
/// files. A hook that guards against this has only stand-ins to compare with on the stage, and would pass.
pub(super) fn refuse_added_secrets(workspace: &Workspace, series: &Series) -> Result<(), Failure> {
    let secrets = workspace.project.credentials.secrets(&workspace.project);
    if secrets.is_empty() {
        return Ok(());
    }
    let literals = Literals::new(secrets.iter().map(Vec::as_slice));
    let secrets_in = |version: &Option<Version>| -> BTreeSet<Vec<u8>> {
        let bytes = version.as_ref().map_or(&[][..], Version::bytes);
        literals.find(bytes).into_iter().map(|span| bytes[span].to_vec()).collect()
    };
    let proposed = workspace.draft.snapshot().proposed_changes();
    let mut paths = Vec::new();
    for write in proposed.iter().chain(series.writes()) {
        if !secrets_in(&write.new).is_subset(&secrets_in(&write.old)) && !paths.contains(&write.path) {
            paths.push(write.path.clone());
        }
    }
    if paths.is_empty() {
        return Ok(());
    }
    let message = format!(
        "nothing was written: the change adds a secret from the project's credential files to {}. \
         Take the secret out, or review the change in the workbench (`galley apply --tui`)",
        name_paths(&paths)
    );
    Err(Failure::new(ErrorCode::ApprovalRequired, message))
}

/// The warning for the user, if an auto mode must apply nothing.
pub(super) fn reason_for_mode_to_hold(workspace: &Workspace) -> Option<String> {
    if workspace.recorder.read(|state| state.imported) {
        return Some("Left for you to review: the draft has lines from a journal that was made elsewhere.".to_owned());
    }
    let reason = describe_dropped_source(workspace).or_else(|| describe_conflict_markers(workspace));
    reason.map(|reason| format!("Nothing was applied: {reason}."))
}

/// Markers are left by work that stopped halfway, of which the other files are a part too.
fn describe_conflict_markers(workspace: &Workspace) -> Option<String> {
    let draft = workspace.draft.snapshot();
    let marked =
        draft.changes().filter(|change| change.notes.iter().any(|note| note.kind == NoteKind::ConflictMarkers));
    let paths: Vec<RelPath> = marked.map(|change| change.path.clone()).collect();
    (!paths.is_empty()).then(|| format!("the draft has conflict markers in {}", name_paths(&paths)))
}

fn describe_dropped_source(workspace: &Workspace) -> Option<String> {
    withdraw_build_products(workspace);
    let paths = workspace.recorder.read(State::dropped_source);
    if paths.is_empty() {
        return None;
    }
    let mut names = paths[..paths.len().min(MAX_NAMED_PATHS)].join(", ");
    if paths.len() > MAX_NAMED_PATHS {
        names += &format!(" and {} more", paths.len() - MAX_NAMED_PATHS);
    }
    Some(format!("the draft lacks what a command did to {names}, so a person must review the rest"))
}

/// A new path that was dropped, and that the draft has since come to ignore, was a build product after all.
fn withdraw_build_products(workspace: &Workspace) {
    let dropped = workspace.recorder.read(State::dropped_source);
    let layer = workspace.draft.snapshot().proposed();
    // If the draft deletes a file, a dropped path may be where that file's content went.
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
