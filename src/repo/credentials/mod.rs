//! The project's credential files, and the view of them that the agent gets.
//!
//! A draft always holds real bytes. `mask` lays files with stand-ins over it for a tool or a command, and `restore`
//! turns what comes back into a change to the real file.

mod committed;
mod file;
mod history;
mod inventory;
mod masking;
mod masks;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Mode, Project, RelPath, Version, View};
use crate::policy::{Literals, is_credential_file};
use inventory::Inventory;
pub use inventory::Secrets;
use masking::Masking;
pub use masking::{Exposure, Masked};
use masks::Masks;

/// How often a caller that waits for the search of the history is asked whether to give up.
const HISTORY_TICK: Duration = Duration::from_millis(20);

/// Shared by every session and stage of a project. Reads nothing until it is asked.
#[derive(Default)]
pub struct Credentials {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    inventory: Inventory,
    masks: Masks,
    /// Finds the values in `matched_secrets`.
    literals: Literals,
    matched_secrets: Secrets,
}

/// A change to a file that was shown in place of a link.
#[derive(Debug, thiserror::Error)]
#[error("{0} is a link to a file outside the project, which Galley does not write. Ask the user to change that file.")]
pub struct ExternalLink(RelPath);

impl Credentials {
    /// Scans the disk again, and masks `view`. `exposure` is asked about each file's real, absolute path.
    pub fn mask(&self, view: View<'_>, exposure: &dyn Fn(&Path) -> Exposure) -> Masked {
        let mut state = self.state.lock();
        let State { inventory, masks, literals, matched_secrets } = &mut *state;
        inventory.refresh(view.project);
        let secrets = inventory.secrets(view.project);
        if secrets != *matched_secrets {
            let values = secrets.iter().map(Vec::as_slice).filter(|secret| !inventory.is_assignment(secret));
            *literals = Literals::new(values);
            *matched_secrets = secrets;
        }
        Masking::new(view, inventory, literals, masks).finish(exposure)
    }

    /// Turns a change to what `mask` showed at `path` into the same change to the real file.
    pub fn restore(
        &self,
        path: &RelPath,
        old: &mut Option<Version>,
        new: &mut Option<Version>,
    ) -> Result<(), ExternalLink> {
        let state = self.state.lock();
        if let Some(link) = old.as_ref().and_then(|shown| state.masks.link_shown_as(path, shown)) {
            if new.as_ref().is_some_and(|new| new.mode != Mode::Link) {
                return Err(ExternalLink(path.clone()));
            }
            *old = Some(link.clone());
        }
        for version in [old, new].into_iter().flatten() {
            state.masks.unmask(path, version);
        }
        Ok(())
    }

    /// The secrets of a file that the agent has seen only as stand-ins.
    pub fn masked_secrets(&self, path: &RelPath) -> Vec<Vec<u8>> {
        self.state.lock().masks.secrets_of(path)
    }

    /// Whether the real bytes at `path` may hold a secret that is in no commit.
    pub fn is_private(&self, project: &Project, path: &Path) -> bool {
        let mut state = self.state.lock();
        state.inventory.scan_once(project);
        state.inventory.has_uncommitted_secret(path) || (is_credential_file(path) && !project.tracks(path))
    }

    /// Scans the disk again.
    pub fn refresh(&self, project: &Project) {
        self.state.lock().inventory.refresh(project);
    }

    /// The values to redact, as of the last scan.
    pub fn secrets(&self, project: &Project) -> Secrets {
        let mut state = self.state.lock();
        state.inventory.scan_once(project);
        state.inventory.secrets(project)
    }

    /// Those of `values` that can be redacted without spoiling the project's source.
    pub fn without_source(&self, project: &Project, values: BTreeSet<Vec<u8>>) -> BTreeSet<Vec<u8>> {
        let mut state = self.state.lock();
        state.inventory.scan_once(project);
        state.inventory.without_source(project, values)
    }

    /// Starts to search the commits not yet searched for secrets, in the background.
    pub fn start_history_search(&self, project: &Project) {
        let mut state = self.state.lock();
        state.inventory.scan_once(project);
        state.inventory.search_history(project);
    }

    /// Adds the secrets of commits not yet searched. `gives_up` is told how long the search has run. Once it returns
    /// true, the search goes on in the background.
    pub fn search_history(&self, project: &Project, gives_up: &dyn Fn(Duration) -> bool) {
        loop {
            let Some(search) = self.state.lock().inventory.search_history(project) else { return };
            if gives_up(search.elapsed()) {
                return;
            }
            search.wait(HISTORY_TICK);
        }
    }

    /// A warning for the user, if the last search could not read all of the history.
    pub fn history_failure(&self) -> Option<String> {
        self.state.lock().inventory.history_failure()
    }
}

/// Shows nothing of what it holds.
impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Credentials")
    }
}
