//! Lays stand-ins over the credential files that a command sees, and maps its changes back.

use std::path::{Path, PathBuf};

use super::opens::OpenWatch;
use crate::config::PathPattern;
use crate::draft::{Dropped, DroppedKind};
use crate::policy::Hidden;
use crate::repo::credentials::{Exposure, Masked};
use crate::repo::{Category, Ignores, Layer, Project, RelPath};
use crate::stage::changes::Collected;
use crate::stage::command::Confinement;
use crate::stage::options::StageOptions;

pub struct StandIns {
    /// What the task's confined commands get.
    exposure: Exposure,
    /// Of the last command. The next one most often has the same.
    confinement: Confinement,
    /// Its `layer` is empty, since the back end has that.
    masked: Masked,
    /// The paths that were laid over the user's files and are not in the draft.
    added: Vec<RelPath>,
    watch: Option<OpenWatch>,
}

impl StandIns {
    pub fn new() -> Self {
        Self {
            exposure: Exposure::StandIns,
            confinement: Confinement::Confined,
            masked: Masked::default(),
            added: Vec::new(),
            watch: None,
        }
    }

    pub fn set_exposure(&mut self, exposure: Exposure) {
        self.exposure = exposure;
    }

    /// The confinement that the last layer was made for.
    pub fn confinement(&self) -> Confinement {
        self.confinement
    }

    pub fn set_confinement(&mut self, confinement: Confinement) {
        self.confinement = confinement;
    }

    /// The layer that the back end is to show for `layer`.
    pub fn add_to(&mut self, project: &Project, options: &StageOptions, layer: &Layer) -> Layer {
        if self.confinement == Confinement::Unconfined {
            project.credentials.refresh(project);
            self.masked = Masked::default();
            self.added.clear();
            return layer.clone();
        }
        let sandbox = &options.settings.sandbox;
        let home = options.folders.home.as_deref();
        let hidden = Hidden::new(&sandbox.hidden, &project.root, home);
        let real_path =
            |entry: &PathBuf| PathPattern::new(entry, &project.root, home).ok()?.literal.canonicalize().ok();
        let opened: Vec<PathBuf> = sandbox.readable.iter().chain(&sandbox.writable).filter_map(real_path).collect();
        let exposure = |path: &Path| {
            if hidden.covers(path) {
                Exposure::Nothing
            } else if opened.iter().any(|opened| opened == path) {
                Exposure::Real
            } else {
                self.exposure
            }
        };
        self.masked = project.credentials.mask(project.view(layer), &exposure);
        self.added = self.masked.layer.keys().filter(|path| !layer.contains_key(*path)).cloned().collect();
        std::mem::take(&mut self.masked.layer)
    }

    pub fn files(&self) -> &[RelPath] {
        &self.masked.files
    }

    /// Starts to note which of `files` are opened. `shown` is where they are on the disk, if opening them shows there.
    pub fn watch(&mut self, shown: Option<&Path>) {
        self.watch = (!self.files().is_empty()).then(|| OpenWatch::start(shown, self.files()));
    }

    /// The files that were opened since `watch`.
    pub fn take_opened(&mut self) -> Vec<RelPath> {
        self.watch.take().map(OpenWatch::finish).unwrap_or_default()
    }

    /// Credential files that could not be given stand-ins, and must be hidden.
    pub fn closed(&self) -> &[PathBuf] {
        &self.masked.closed
    }

    /// Puts the real secrets back in the proposals for files that had stand-ins.
    pub fn restore(&self, project: &Project, collected: &mut Collected) {
        let nothing = Layer::new();
        let mut ignores = Ignores::new(project.view(&nothing));
        for mut proposal in std::mem::take(&mut collected.proposals) {
            let write = &mut proposal.write;
            let is_in_ignored_folder = self.added.contains(&write.path)
                && matches!(ignores.category(&write.path, false), Category::Tool | Category::IgnoredFolder);
            if is_in_ignored_folder {
                let reason = if write.new.is_some() {
                    "it is a credential file in an ignored folder. Use edit to change it"
                } else {
                    "it is a credential file in an ignored folder, so it is not removed. The user still has it"
                };
                collected.dropped.push(Dropped::new(&write.path, DroppedKind::Other, reason));
            } else if project.credentials.restore(&write.path, &mut write.old, &mut write.new).is_ok() {
                collected.proposals.push(proposal);
            } else {
                let reason = "it is a link to a file outside the project, so the user has to change it";
                collected.dropped.push(Dropped::new(&write.path, DroppedKind::Source, reason));
            }
        }
    }
}
