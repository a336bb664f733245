//! Tells git that a conflict is resolved when an apply resolves it, as the user would with `git add`.

use std::collections::BTreeSet;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::change::RepoChange;
use super::index;
use super::trees::merged_entry;
use crate::apply::commit::{Filters, store_files};
use crate::draft::{Draft, Moved, Write, has_any_conflict_marker};
use crate::repo::git::Git;
use crate::repo::git::state::RepoState;
use crate::repo::{Layer, RelPath};

/// One of these is in the git folder during each operation that can leave a conflict with no markers.
const SIGNS_OF_CONFLICT: [&str; 4] = ["MERGE_HEAD", "MERGE_MSG", "rebase-merge", "rebase-apply"];

/// Adds to `change` each file that is in conflict in the user's index, and that `writes` gives the whole of its proposal
/// with no markers left.
pub fn stage_resolved<'a>(
    git: &Git,
    draft: &Draft,
    writes: &[Write],
    change: &mut Option<RepoChange>,
    filters: impl FnOnce() -> Filters<'a>,
    cancel: &CancellationToken,
) -> Result<()> {
    // Most applies meet no conflict, and must not pay for reading the index.
    let folder = git.folder();
    let is_stopped = SIGNS_OF_CONFLICT.iter().any(|name| folder.join(name).exists());
    let mut files: Vec<&Write> =
        writes.iter().filter(|write| is_stopped || write.old.as_ref().is_some_and(has_any_conflict_marker)).collect();
    if files.is_empty() {
        return Ok(());
    }
    let proposed = draft.proposed();
    let landed: BTreeSet<&RelPath> = change.iter().flat_map(|change| change.index.keys()).collect();
    files.retain(|Write { path, new, .. }| {
        proposed.get(path) == Some(new) && !landed.contains(path) && !new.as_ref().is_some_and(has_any_conflict_marker)
    });
    let staged = index::read(git, None, files.iter().map(|write| &write.path))?;
    let resolved = files.iter().filter(|write| staged.is_unmerged(&write.path));
    let resolved: Layer = resolved.map(|write| (write.path.clone(), write.new.clone())).collect();
    if resolved.is_empty() {
        return Ok(());
    }
    let stored = store_files(git, resolved.clone(), filters(), cancel)?;
    let change = match change {
        Some(change) => change,
        None => change.insert(RepoChange::at(&RepoState::read(git)?)),
    };
    for path in resolved.into_keys() {
        let new = Vec::from_iter(stored.get(&path).map(merged_entry));
        change.index.insert(path.clone(), Moved { old: staged.entries(&path), new });
    }
    Ok(())
}
