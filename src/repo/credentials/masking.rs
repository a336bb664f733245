//! Lays stand-ins over the credential files in a view.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::file::{CredentialFile, text_of};
use super::inventory::Inventory;
use super::masks::Masks;
use crate::policy::{Format, Literals, find_secrets};
use crate::repo::{Ignores, Layer, Mode, RelPath, Version, View};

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

pub(super) struct Masking<'a> {
    view: View<'a>,
    inventory: &'a Inventory,
    /// Finds the secrets of one file where another repeats them.
    literals: &'a Literals,
    masks: &'a mut Masks,
    masked: Masked,
}

impl<'a> Masking<'a> {
    pub fn new(view: View<'a>, inventory: &'a Inventory, literals: &'a Literals, masks: &'a mut Masks) -> Self {
        let masked = Masked { layer: view.layer.clone(), ..Masked::default() };
        Self { view, inventory, literals, masks, masked }
    }

    pub fn finish(mut self, exposure: &dyn Fn(&Path) -> Exposure) -> Masked {
        for (path, file) in self.inventory.files() {
            self.mask_on_disk(path, file, exposure(&file.real_path));
        }
        let project = self.view.project;
        let nothing = Layer::new();
        let mut ignores = Ignores::new(project.view(&nothing));
        for (path, version) in self.view.layer {
            if let Some(version) = version.as_ref().filter(|version| version.mode != Mode::Link)
                && let Some(format) = self.inventory.files().get(path).map(|file| file.format).or(Format::of(path))
                && exposure(&project.root.join(path)) != Exposure::Real
            {
                self.mask_drafted(path, version, format, &mut ignores);
            }
        }
        self.masked.files.sort();
        self.masked
    }

    fn mask_on_disk(&mut self, path: &RelPath, file: &CredentialFile, exposure: Exposure) {
        let project = self.view.project;
        let is_external = file.real_path != project.root.join(path);
        if is_external || (file.version.is_none() && exposure != Exposure::Real) {
            self.masked.closed.push(file.real_path.clone());
        }
        // A link that came with a clone could name any file of the user's.
        let is_withheld =
            exposure == Exposure::Nothing || (is_external && exposure != Exposure::Real && project.tracks(path));
        let Some(real) = file.version.as_ref().filter(|_| !is_withheld) else { return };
        // A drafted file is masked too, so that a stand-in which the draft has removed can be written again.
        let with_stand_ins =
            if exposure == Exposure::Real { None } else { self.with_stand_ins(path, real, file.spans.clone()) };
        if path.ancestors().any(|above| self.view.layer.contains_key(above)) {
            return;
        }
        if is_external && let Ok(Some(link)) = project.read(path) {
            let shown = with_stand_ins.as_ref().unwrap_or(real);
            self.masks.note_link(path, shown, link);
            self.masked.layer.insert(path.clone(), Some(shown.clone()));
        }
        if let Some(version) = with_stand_ins {
            self.show(path, version);
        }
    }

    fn mask_drafted(&mut self, path: &RelPath, version: &Version, format: Format, ignores: &mut Ignores<'_>) {
        let text = text_of(version.bytes());
        let mut spans = find_secrets(format, &text);
        // What the agent made up for a file that will be committed, such as a test's key, is source.
        if !ignores.is_ignored(path, false) && !self.inventory.is_key_store(version.content.hash()) {
            spans.retain(|span| self.inventory.has_seen(&text[span.clone()]));
        }
        if let Some(version) = self.with_stand_ins(path, version, spans) {
            self.show(path, version);
        }
    }

    /// `None` if the file has no secret that is not committed.
    fn with_stand_ins(&mut self, path: &RelPath, real: &Version, mut spans: Vec<Range<usize>>) -> Option<Version> {
        let committed = self.inventory.committed();
        let text = text_of(real.bytes());
        spans.retain(|span| !committed.has_value(&text[span.clone()]));
        spans.extend(self.literals.find(&text));
        if spans.is_empty() || committed.has_content(real.content.hash()) {
            return None;
        }
        Some(self.masks.mask(self.view.project, path, real, spans))
    }

    fn show(&mut self, path: &RelPath, with_stand_ins: Version) {
        self.masked.files.push(path.clone());
        self.masked.layer.insert(path.clone(), Some(with_stand_ins));
    }
}
