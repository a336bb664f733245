//! The project's credential files, and the view of them that the agent gets.
//!
//! A draft always holds real bytes. `mask` lays files with stand-ins over it for a tool or a command, and `restore`
//! turns what comes back into a change to the real file.

mod committed;
mod file;
mod history;
mod known;
mod masks;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::{Ignores, Layer, Mode, Project, RelPath, Version, View};
use crate::policy::{Format, Literals, find_secrets, is_credential_file};
use file::text_of;
use known::Known;
pub use known::Secrets;
use masks::Masks;
pub use masks::OutsideLink;

/// Shared by every session and stage of a project. Reads nothing until it is asked.
#[derive(Default)]
pub struct Credentials {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    known: Known,
    masks: Masks,
    /// A matcher for these secrets.
    literals: (Secrets, Literals),
}

/// What a reader gets of one credential file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    StandIns,
    Real,
    /// The file is hidden by other means.
    Nothing,
}

/// A layer with stand-ins laid over it.
#[derive(Debug, Default)]
pub struct Masked {
    pub layer: Layer,
    /// The files that have a stand-in.
    pub files: Vec<RelPath>,
    /// Must not be opened: the outside targets of links, and files that could not be read for masking.
    pub closed: Vec<PathBuf>,
}

impl Credentials {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Looks at the disk again, and masks `view`. `exposure` is asked about each file's real, absolute path.
    pub fn mask(&self, view: View<'_>, exposure: &dyn Fn(&Path) -> Exposure) -> Masked {
        let project = view.project;
        let mut state = self.state();
        let State { known, masks, literals } = &mut *state;
        known.refresh(project);
        let secrets = known.secrets(project);
        if secrets != literals.0 {
            let values = secrets.iter().map(Vec::as_slice).filter(|secret| !known.is_assignment(secret));
            *literals = (secrets.clone(), Literals::new(values));
        }
        let mut masked = Masked { layer: view.layer.clone(), ..Masked::default() };
        let mut add = |masks: &mut Masks, path: &RelPath, version: &Version, mut spans: Vec<Range<usize>>| {
            let text = text_of(version.bytes());
            spans.retain(|span| !known.committed().has_value(&text[span.clone()]));
            spans.extend(literals.1.find(&text));
            if spans.is_empty() || known.committed().has_content(version.content.hash()) {
                return None;
            }
            masked.files.push(path.clone());
            Some(masks.mask(project, path, version, spans))
        };

        let mut shown = BTreeMap::new();
        let mut closed = Vec::new();
        for (path, file) in known.files() {
            let exposure = exposure(&file.real_path);
            let is_outside = file.real_path != project.root.join(path);
            if is_outside || (file.version.is_none() && exposure != Exposure::Real) {
                closed.push(file.real_path.clone());
            }
            // A link that came with a clone could name any file of the user's.
            let is_tracked = || project.git.as_ref().is_some_and(|git| git.tracked().has_file(path));
            let is_withheld =
                exposure == Exposure::Nothing || (is_outside && exposure != Exposure::Real && is_tracked());
            let Some(real) = file.version.as_ref().filter(|_| !is_withheld) else { continue };
            // Even for a drafted file, so that a stand-in which the draft has dropped can be written again.
            let with_stand_ins =
                if exposure == Exposure::Real { None } else { add(masks, path, real, file.spans.clone()) };
            if path.ancestors().any(|above| view.layer.contains_key(above)) {
                continue;
            }
            if is_outside && let Ok(Some(link)) = project.read(path) {
                let version = with_stand_ins.unwrap_or_else(|| real.clone());
                masks.note_link(path, &version, link);
                shown.insert(path.clone(), version);
            } else if let Some(version) = with_stand_ins {
                shown.insert(path.clone(), version);
            }
        }

        let nothing = Layer::new();
        let mut ignores = Ignores::new(project.view(&nothing));
        for (path, version) in view.layer {
            let Some(version) = version.as_ref().filter(|version| version.mode != Mode::Link) else { continue };
            let Some(format) = known.files().get(path).map(|file| file.format).or(Format::of(path)) else { continue };
            if exposure(&project.root.join(path)) == Exposure::Real {
                continue;
            }
            let text = text_of(version.bytes());
            let mut spans = find_secrets(format, &text);
            // What the agent made up for a file that will be committed, such as a test's key, is source.
            if !ignores.is_ignored(path, false) && !known.is_key_store(version.content.hash()) {
                spans.retain(|span| known.has_seen(&text[span.clone()]));
            }
            shown.extend(add(masks, path, version, spans).map(|version| (path.clone(), version)));
        }
        masked.files.retain(|path| shown.contains_key(path));
        masked.files.sort();
        masked.files.dedup();
        masked.layer.extend(shown.into_iter().map(|(path, version)| (path, Some(version))));
        Masked { closed, ..masked }
    }

    /// Turns a change to what `mask` showed at `path` into the same change to the real file.
    pub fn restore(
        &self,
        path: &RelPath,
        old: &mut Option<Version>,
        new: &mut Option<Version>,
    ) -> Result<(), OutsideLink> {
        self.state().masks.restore(path, old, new)
    }

    /// The secrets of a file that the agent has seen only as stand-ins.
    pub fn masked_secrets(&self, path: &RelPath) -> Vec<Vec<u8>> {
        self.state().masks.secrets_of(path)
    }

    /// Whether the real bytes at `path` may hold a secret that is in no commit.
    pub fn is_private(&self, project: &Project, path: &Path) -> bool {
        let mut state = self.state();
        state.known.scan_once(project);
        let is_tracked = || project.git.as_ref().is_some_and(|git| git.tracked().has_file(path));
        state.known.has_uncommitted_secret(path) || (is_credential_file(path) && !is_tracked())
    }

    /// Looks at the disk again.
    pub fn refresh(&self, project: &Project) {
        self.state().known.refresh(project);
    }

    /// The values to redact, as of the last look at the disk.
    pub fn secrets(&self, project: &Project) -> Secrets {
        let mut state = self.state();
        state.known.scan_once(project);
        state.known.secrets(project)
    }

    /// Those of `values` that can be redacted without spoiling the project's source.
    pub fn without_source(&self, project: &Project, values: BTreeSet<Vec<u8>>) -> BTreeSet<Vec<u8>> {
        let mut state = self.state();
        state.known.scan_once(project);
        state.known.without_source(project, values)
    }

    /// Adds the secrets of commits not yet searched. The search goes on in the background once `gives_up`, which is
    /// told how long it has run.
    pub fn search_history(&self, project: &Project, gives_up: &dyn Fn(Duration) -> bool) {
        loop {
            let running = self.state().known.search_history(project);
            if running.is_none_or(gives_up) {
                return;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// A warning for the user, if the last search could not read all of the history.
    pub fn history_failure(&self) -> Option<String> {
        self.state().known.history_failure()
    }
}

/// Shows nothing of what it holds.
impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Credentials")
    }
}
