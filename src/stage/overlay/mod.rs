//! The overlay back end: the project, mounted at its own path, from three layers.
//!
//! From the bottom: the user's tree; `shown`, which only Galley writes; and `upper`, which takes what a
//! command writes. Between commands `upper` holds ignored files alone, so whatever else is in it after
//! one is that command's change.

mod covers;
mod draft_layer;
mod drafted_rules;
mod git_mounts;
mod home;
mod layers;
mod mounts;
mod support;
mod survey;
mod tree_snapshot;

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::backend::{Backend, GitFolders, GitPlaces, Invocation};
use super::changes::{self, ChangedPaths, Collected};
use super::command::Confinement;
use super::options::StageRole;
use super::sandbox::linux::Supervisor;
use super::sandbox::linux::launch::{self, Namespaces};
use super::sandbox::linux::restrict::Restriction;
use super::sandbox::process::Child;
use super::stamp::changed_at;
use super::{file_ops, whiteout};
use crate::draft::{Proposal, Write};
use crate::repo::git::Git;
use crate::repo::products::has_product_name;
use crate::repo::{Layer, Project, ReadError, RelPath, Version};
use draft_layer::{DraftLayer, Times};
use drafted_rules::DraftedRules;
pub use support::check_support;
use survey::{Layers, Surveyor};
use tree_snapshot::TreeSnapshot;

/// The user's edits are looked for in this many build outputs near the top, and in each without a product's name.
const SHALLOW_OUTPUTS_CHECKED: usize = 200;

struct Overlay {
    project: Project,
    role: StageRole,
    folder: PathBuf,
    shown: DraftLayer,
    /// The layer that was last shown.
    layer: Layer,
    /// The topmost ignored paths in `upper`.
    build_outputs: Vec<RelPath>,
    /// The source folders in `upper`, which a command may have left empty.
    folders: Vec<RelPath>,
    /// Build products in `upper` that took the place of source.
    replacements: Vec<RelPath>,
    surveyor: Surveyor,
    /// The user's tree when the last command began.
    snapshot: TreeSnapshot,
    drafted_rules: DraftedRules,
    /// What the last command could not see.
    hidden: Vec<RelPath>,
    /// When the last command began.
    began: SystemTime,
}

impl Overlay {
    fn open(project: &Project, role: StageRole, folder: &Path) -> io::Result<Self> {
        let upper = folder.join("upper");
        fs::create_dir_all(&upper)?;
        // The mounted root takes its mode from here.
        fs::set_permissions(&upper, fs::metadata(&project.root)?.permissions())?;
        let shown = DraftLayer::open(folder, project)?;
        let mut overlay = Self {
            project: project.clone(),
            role,
            folder: folder.to_owned(),
            layer: shown.paths().map(|path| (path.clone(), None)).collect(),
            shown,
            build_outputs: Vec::new(),
            folders: Vec::new(),
            replacements: Vec::new(),
            surveyor: Surveyor::default(),
            snapshot: TreeSnapshot::default(),
            drafted_rules: DraftedRules::open(folder),
            hidden: Vec::new(),
            began: SystemTime::now(),
        };
        overlay.drafted_rules.restore(&mut overlay.layer);
        // A crash may have left a command's changes behind. They belong to no draft now.
        overlay.take_changes()?;
        Ok(overlay)
    }

    /// Where the stage holds what commands write at `path`, if that is in the project or in a submodule's git folder.
    /// The result is relative to the stage.
    fn upper_place(&self, path: &Path) -> Option<PathBuf> {
        let in_submodule = self.project.git.as_ref().and_then(|git| git_mounts::upper_place(git, path));
        in_submodule.or_else(|| Some(Path::new("upper").join(path.strip_prefix(&self.project.root).ok()?)))
    }

    /// An ignored file such as local settings, once touched by a command, would hide the user's later edits.
    fn drop_outdated_copies(&self) -> io::Result<()> {
        let upper = self.files();
        // Deeper down there are object files by the thousand, which no one edits.
        let is_shallow = |path: &&RelPath| path.as_bytes().find_byte(b'/') == path.as_bytes().rfind_byte(b'/');
        let shallow = self.build_outputs.iter().filter(is_shallow).take(SHALLOW_OUTPUTS_CHECKED);
        let editable = self.build_outputs.iter().filter(|path| !has_product_name(path));
        for path in shallow.chain(editable) {
            if let Ok(copy) = fs::symlink_metadata(upper.join(path))
                && let Ok(original) = fs::symlink_metadata(self.project.root.join(path))
                && !copy.is_dir()
                && !original.is_dir()
                && changed_at(&original) > changed_at(&copy)
            {
                file_ops::remove(&upper.join(path))?;
            }
        }
        Ok(())
    }

    /// Reads a command's changes out of `upper`, and leaves only build outputs there.
    fn take_changes(&mut self) -> io::Result<Collected> {
        let upper = self.files();
        let layers = Layers { view: self.project.view(&self.layer), shown: &self.shown, upper: &upper };
        let mut findings = self.surveyor.survey(layers)?;
        let covered = covers::covered_by(layers, &findings.covers);
        let mut changed: ChangedPaths = covered.source_files.into_iter().map(|path| (path, None)).collect();
        changed.extend(findings.written.iter().map(|(path, metadata)| (path.clone(), Some(metadata.clone()))));
        let hidden = std::mem::take(&mut self.hidden);
        let mut collected = changes::propose(&changed, &hidden, |path, metadata| self.compare(&upper, path, metadata));
        for path in findings.written.keys() {
            fs::remove_file(upper.join(path))?;
            // From here on the folder exists through its files, and goes if they are rejected.
            file_ops::remove_empty_parents(&upper, path);
        }
        for path in covered.ignored_paths {
            let is_under_file = path.folders().any(|folder| findings.written.contains_key(folder));
            if !is_under_file && covers::hide_again(&upper, &path)? {
                findings.folders.extend(path.folders().filter_map(|folder| RelPath::new(folder).ok()));
                findings.build_outputs.push(path);
            }
        }
        self.folders = findings.folders;
        self.replacements.append(&mut findings.replacements);
        collected.dropped.append(&mut findings.dropped);
        // Comparing thousands of paths is quicker than copying them.
        if !self.build_outputs.iter().map(RelPath::as_bytes).eq(findings.build_outputs.iter().map(RelPath::as_bytes)) {
            self.build_outputs.clone_from(&findings.build_outputs);
        }
        Ok(Collected { build_outputs: findings.build_outputs, ..collected })
    }

    /// The change at one path, measured against what it held when the command began.
    fn compare(
        &mut self,
        upper: &Path,
        path: &RelPath,
        written: Option<&Metadata>,
    ) -> Result<Option<Proposal>, ReadError> {
        let new = match written {
            Some(metadata) => changes::read_written(&upper.join(path), metadata)?,
            None => None,
        };
        let (old, raced) = match self.shown.get(path) {
            Some(shown) => (shown.cloned(), false),
            None => (self.project.read(path)?, self.was_saved_meanwhile(path)),
        };
        if old == new {
            return Ok(None);
        }
        let modified = written.and_then(|metadata| metadata.modified().ok()).unwrap_or_else(SystemTime::now);
        self.shown.note_left_by_command(path.clone(), new.clone(), modified);
        Ok(Some(Proposal { write: Write { path: path.clone(), old, new }, raced }))
    }

    fn was_saved_meanwhile(&self, path: &RelPath) -> bool {
        let root = &self.project.root;
        let is_recent = fs::symlink_metadata(root.join(path)).is_ok_and(|found| changed_at(&found) > self.began);
        is_recent || self.snapshot.has_changed_at(root, path)
    }
}

impl Backend for Overlay {
    fn view_root(&self) -> &Path {
        &self.project.root
    }

    fn files(&self) -> PathBuf {
        self.folder.join("upper")
    }

    fn watchable_layer(&self) -> Option<PathBuf> {
        support::reports_opens_in_layers().then(|| self.shown.top().to_owned())
    }

    fn build_outputs(&self) -> &[RelPath] {
        &self.build_outputs
    }

    fn build_outputs_mut(&mut self) -> &mut Vec<RelPath> {
        &mut self.build_outputs
    }

    fn show(&mut self, layer: &Layer) -> io::Result<()> {
        let upper = self.files();
        self.drop_outdated_copies()?;
        // With nothing built here yet, the user's own build may be newer than the layer and pass for its result.
        let times = if self.role == StageRole::Check || self.build_outputs.is_empty() {
            Times::RenewAll
        } else {
            Times::KeepIfUnchanged
        };
        self.shown.update(self.project.view(layer), times)?;
        // A folder that took a file's place would go on hiding it once that change is rejected.
        for path in self.folders.iter().filter(|path| self.shown.shows_file(&self.project, path)) {
            file_ops::remove_below(&upper, path)?;
        }
        for path in self.replacements.extract_if(.., |path| self.project.view(layer).kind(path).is_some()) {
            file_ops::remove_below(&upper, &path)?;
        }
        for (path, version) in layer {
            // A file that a command wrote to an ignored path would hide the layer's own.
            let found = file_ops::first_non_folder(&upper, path);
            if !file_ops::is_folder(&found) || (version.is_some() && found == upper.join(path)) {
                file_ops::remove(&found)?;
            }
            // So would an ignored folder that a command removed and made again.
            for above in found.ancestors().skip(1).take_while(|above| *above != upper) {
                whiteout::clear_opaque(above);
            }
        }
        self.layer = layer.clone();
        Ok(())
    }

    fn spawn(&mut self, invocation: Invocation) -> Result<Child> {
        let steps = mounts::plan(&self.folder, &self.project, &invocation).context("cannot prepare the stage")?;
        let Invocation { mut program, access, confinement } = invocation;
        self.hidden.clear();
        let mut restriction = None;
        let mut forwarded_ports = None;
        if confinement == Confinement::Confined {
            self.hidden.clone_from(&access.hidden_in_project);
            program.variables.insert("TMPDIR".into(), "/tmp".into());
            restriction = Some(Restriction::for_overlay(&access, &self.project)?);
            if !access.network {
                forwarded_ports = Some(&access.ports[..]);
            }
        }
        self.began = SystemTime::now();
        if self.role != StageRole::Check {
            let upper = self.files();
            self.snapshot.refresh(self.project.view(&self.layer), &upper);
        }
        let supervisor = Supervisor::for_overlay(access.lookups.clone().filter(|_| restriction.is_some()));
        let namespaces = Namespaces { steps: &steps, forwarded_ports, supervisor: Some(&supervisor) };
        launch::spawn(&program, Some(namespaces), restriction.as_ref())
    }

    fn collect(&mut self) -> io::Result<Collected> {
        let collected = self.take_changes()?;
        // A full disk must not cost the command's changes.
        if let Err(error) = self.drafted_rules.save(&self.layer, &collected.proposals) {
            tracing::warn!("cannot save the draft's ignore rules on the stage: {error}");
        }
        Ok(collected)
    }

    fn read_ignored(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        file_ops::read_plain_file(&self.files(), path)
    }

    fn git_places(&self, git: &Git) -> GitPlaces {
        git_mounts::places(&self.folder, git)
    }

    fn git_writes(&self, git: &Git) -> Option<GitFolders> {
        let on_stage = |folder: PathBuf| {
            let place = self.upper_place(&folder.canonicalize().ok()?)?;
            // A link that the command left on the way leads to no git folder of this stage.
            let reached = file_ops::first_non_folder(&self.folder, &place);
            (!reached.is_symlink()).then(|| self.folder.join(place))
        };
        Some(GitFolders { own: on_stage(git.folder())?, common: on_stage(git.common_folder())? })
    }
}

pub fn open(project: &Project, role: StageRole, folder: &Path) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Overlay::open(project, role, folder).context("cannot prepare the stage")?))
}
