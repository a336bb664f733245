//! Follows the user's tree: each save reaches the draft, the test result and the map.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Input, Session, Shared};
use crate::draft::is_being_saved;
use crate::index::Completion;
use crate::journal::{Recorder, trim_when_due};
use crate::protocol::{Choice, Level, Transient};
use crate::repo::{News, Project, Watcher};

/// How long a drafted file may be empty or absent before the review shows that.
const SAVE_PATIENCE: Duration = Duration::from_secs(1);

/// Spares the user a conflict that would be gone a moment later.
fn wait_for_saves(recorder: &Recorder, project: &Project) {
    let began = Instant::now();
    let Some(draft) = recorder.read(|state| state.parked.is_none().then(|| state.draft.clone())) else { return };
    let is_current = || recorder.read(|state| state.draft.delta_from(&draft).is_empty());
    while is_being_saved(&draft, project) && is_current() && began.elapsed() < SAVE_PATIENCE {
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Session {
    /// With `indexes` the map is built now, and otherwise when it is first needed.
    pub(super) fn watch(&mut self, indexes: bool) {
        let workspace = &self.shared.workspace;
        let inputs = self.inputs.clone();
        let map = workspace.map.clone();
        let recorder = workspace.recorder.clone();
        let listening = Arc::downgrade(&map);
        let changes = self.inputs.clone();
        map.on_change(move || {
            listening.upgrade().inspect(|map| map.renew_catalog());
            let _ = changes.send(Input::MapChanged);
        });
        if indexes {
            map.await_first_look();
        }
        let project = workspace.project.clone();
        let cap = workspace.config.get().settings.storage.max_bytes();
        self.watcher = Some(Watcher::start(workspace.project.clone(), move |news| match news {
            News::Changed(places) => {
                wait_for_saves(&recorder, &project);
                let _ = inputs.send(Input::TreeChanged);
                map.is_started().then(|| map.look(&places));
                // Each save of a drafted file stores its contents anew.
                if recorder.read(|state| !state.draft.is_empty()) {
                    let _ = trim_when_due(&project, cap);
                }
            }
            News::Polling(why) => recorder
                .notice(Level::Warning, format!("{why}. Until then, Galley looks for your saves every few seconds.")),
        }));
    }

    pub(super) fn follow_tree(&mut self) {
        let workspace = &self.shared.workspace;
        // A parked draft is the one way in which this fails, and that gets its own question.
        let _ = workspace.draft.merge_saves();
        if workspace.recorder.read(|state| state.tests.as_ref().is_some_and(|tests| !tests.tree_changed)) {
            workspace.draft.update_test_freshness(Some(crate::checks::tree_fingerprint(&workspace.project)));
        }
        self.offer_to_move_draft();
    }
}

impl Shared {
    /// The files and definitions that `@query` may mean.
    pub(super) fn complete(&self, query: &str) {
        let workspace = &self.workspace;
        let choice = |Completion { path, definition }| {
            let name =
                definition.iter().fold(path.to_string_lossy().into_owned(), |path, name| format!("{path}#{name}"));
            let command = if name.contains(char::is_whitespace) { format!("@\"{name}\"") } else { format!("@{name}") };
            match definition {
                Some(label) => Choice { label, detail: path.to_string(), command },
                None => Choice { label: path.to_string(), detail: String::new(), command },
            }
        };
        let found = workspace.map.complete(&workspace.draft.snapshot().proposed(), query);
        let choices =
            found.into_iter().filter(|found| !workspace.secrets.is_private(&found.path)).map(choice).collect();
        workspace.recorder.emit(Transient::Completions { query: query.to_owned(), choices });
    }
}
