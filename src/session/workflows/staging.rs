//! Names what a turn has only staged. That stays in the task, since no one reviews it.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::apply::differ_from_users_index;
use crate::draft::{Draft, HistoryChange, Obstacle, Progress};
use crate::protocol::Level;
use crate::repo::RelPath;
use crate::repo::git::Git;
use crate::text::list_names;
use crate::workspace::Workspace;

const MAX_NAMED_FILES: usize = 10;

/// Tells the user and the agent of the staging that is new since `before`.
pub(super) fn report_new_staging(workspace: &Workspace, before: &Draft) {
    let Some(git) = &workspace.project.git else { return };
    let paths = new_staging(git, before, &workspace.draft.snapshot()).unwrap_or_else(|error| {
        tracing::warn!("the task's staging cannot be compared with the user's: {error:#}");
        Vec::new()
    });
    if paths.is_empty() {
        return;
    }
    let names = list_names(&paths, MAX_NAMED_FILES);
    let fact = format!("The staging of {names} stays in the task");
    workspace
        .recorder
        .notice(Level::Info, format!("{fact}. To stage or unstage in your repository, run git yourself."));
    workspace.inbox.tell(&format!("{fact}: only commits and resolved conflicts reach the user's index."));
}

fn new_staging(git: &Git, before: &Draft, draft: &Draft) -> Result<Vec<RelPath>> {
    let history = draft.history();
    // The index of an operation lands with it, or is named as unfinished.
    let has_ended_operation = history.entries.iter().any(|entry| {
        matches!(entry.change, HistoryChange::Resolution { progress: Progress::Concluded | Progress::Aborted, .. })
    });
    if has_ended_operation || history.obstacles.iter().any(Obstacle::holds_work) {
        return Ok(Vec::new());
    }
    let earlier = before.git_changes();
    let changes = draft.git_changes();
    let mut staged = changes.index.clone();
    staged.retain(|path, moved| earlier.index.get(path).is_none_or(|earlier| earlier.new != moved.new));
    let intended: BTreeSet<RelPath> = changes.intended.difference(&earlier.intended).cloned().collect();
    differ_from_users_index(git, &staged, &intended)
}
