//! Follows the user's tree: each save reaches the draft, the test result and the index.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::checks::tree_fingerprint;
use crate::draft::is_being_saved;
use crate::journal::{Recorder, trim_when_due};
use crate::protocol::Level;
use crate::repo::{Project, WatchEvent, Watcher};
use crate::workspace::Workspace;

/// How long a drafted file may be empty or absent before the review shows that.
const MAX_SAVE_TIME: Duration = Duration::from_secs(1);

/// When the project's index is built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Indexing {
    Now,
    WhenNeeded,
}

/// Watches until the result is dropped. `on_save` should lead to a call of `take_in_saves`.
pub fn start(
    workspace: &Workspace,
    indexing: Indexing,
    on_save: impl Fn() + Send + 'static,
    on_index_change: impl Fn() + Send + Sync + 'static,
) -> Watcher {
    let map = workspace.map.clone();
    // The map owns this callback, so a strong reference would keep it alive for good.
    let weak_map = Arc::downgrade(&map);
    map.on_change(move || {
        if let Some(map) = weak_map.upgrade() {
            map.rebuild_catalog();
        }
        on_index_change();
    });
    if indexing == Indexing::Now {
        map.mark_started();
    }
    let project = workspace.project.clone();
    let recorder = workspace.recorder.clone();
    let max_bytes = workspace.config.get().settings.storage.max_bytes();
    Watcher::start(project.clone(), move |news| match news {
        WatchEvent::Changed(places) => {
            wait_for_saves(&recorder, &project);
            on_save();
            if map.is_started() {
                map.refresh(&places);
            }
            // Each save of a drafted file stores its contents anew.
            if recorder.read(|state| !state.draft.is_empty())
                && let Err(error) = trim_when_due(&project, max_bytes)
            {
                tracing::warn!("old data was not cleaned up: {error:#}");
            }
        }
        WatchEvent::GitChanged => {
            if recorder.read(|state| !state.draft.git_changes().is_empty()) {
                on_save();
            }
        }
        WatchEvent::Polling(why) => {
            recorder
                .notice(Level::Warning, format!("{why}. Until then, Galley looks for your saves every few seconds."));
        }
    })
}

/// Merges the user's saves into the draft, and marks the test result stale if they concern it.
pub fn take_in_saves(workspace: &Workspace) {
    merge_saves_unless_parked(workspace);
    match super::shell::take_in_changes(workspace) {
        Ok(true) => workspace.recorder.notice(Level::Info, "What you changed in `galley shell` is in the draft."),
        Ok(false) => {}
        Err(error) => workspace.warnings.warn_once(&format!("{error:#}")),
    }
    if workspace.recorder.read(|state| state.tests.as_ref().is_some_and(|tests| !tests.tree_changed)) {
        workspace.draft.update_test_freshness(Some(tree_fingerprint(&workspace.project)));
    }
}

/// A parked draft is no error here, since the user gets an offer to move it.
pub fn merge_saves_unless_parked(workspace: &Workspace) {
    if let Err(error) = workspace.draft.merge_saves()
        && workspace.recorder.read(|state| state.parked.is_none())
    {
        workspace.warnings.warn_once(&format!("{error:#}"));
    }
}

/// Waits while an editor has emptied or removed a drafted file, which would show as a conflict for a moment.
fn wait_for_saves(recorder: &Recorder, project: &Project) {
    let began = Instant::now();
    let Some(draft) = recorder.read(|state| state.parked.is_none().then(|| state.draft.clone())) else { return };
    let is_current = || recorder.read(|state| state.draft.delta_from(&draft).is_empty());
    while is_being_saved(&draft, project) && is_current() && began.elapsed() < MAX_SAVE_TIME {
        std::thread::sleep(Duration::from_millis(20));
    }
}
