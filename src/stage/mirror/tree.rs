//! The copy of the project's source files: keeping it up to date, and finding what a command did to it.
//!
//! As on the overlay, a path whose content differs from what the stage last held there gets a new time.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::copied_content::copied_content;
use super::ignored::IgnoredCopies;
use super::paths;
use crate::draft::{Dropped, Proposal, Write};
use crate::repo::{Hash, Kind, Layer, Mode, Project, ReadError, RelPath, Version, View};
use crate::stage::changes::classify::{Class, Classifier, is_too_deep};
use crate::stage::changes::{self, ChangedPaths, Collected};
use crate::stage::file_ops::{self, is_folder};
use crate::stage::installs::dependencies;
use crate::stage::records;
use crate::stage::stamp::Stamp;
use crate::text::list_names;

const MAX_NAMED: usize = 5;

pub struct Mirror {
    project: Project,
    top: PathBuf,
    /// Holds `files` for the next process. If it is out of date, the stamps show it.
    record: PathBuf,
    files: HashMap<RelPath, MirroredFile>,
    /// The source folders, as of the last update or survey.
    folders: HashSet<PathBuf>,
    /// The folders that a command left empty. No draft holds them, but the next command may count on them.
    empty_folders: HashSet<PathBuf>,
    ignored: IgnoredCopies,
    /// Why commands may see the user's own code through the mirror.
    caveat: Option<String>,
}

/// Where a file in the mirror came from, and its stamp there. The stamp is `None` once a command has removed it.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct MirroredFile(Origin, Option<Stamp>);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Origin {
    Tree(Stamp),
    Layer(Mode, Hash),
    Command,
}

#[derive(Default)]
struct Findings {
    changed: ChangedPaths,
    /// Where the files that the command changed had come from.
    origins: HashMap<RelPath, Origin>,
    build_outputs: Vec<RelPath>,
    dropped: Vec<Dropped>,
}

/// The modification time that a copy of the user's file gets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CopiedTime {
    Original,
    /// So that no build that is in the mirror passes for a build of this file.
    New,
}

impl Mirror {
    pub fn open(project: &Project, stage: &Path) -> io::Result<Self> {
        let tree = paths::skeleton_top(stage);
        let record = stage.join("tree.json");
        let top = tree.join(project.root.strip_prefix("/").unwrap_or(&project.root));
        let mut files: HashMap<RelPath, MirroredFile> = records::read(&record);
        if files.is_empty() || !file_ops::is_folder(&top) {
            // There is no telling what any build in there was made from.
            files.clear();
            file_ops::remove(&tree)?;
        }
        fs::create_dir_all(&top)?;
        Ok(Self {
            project: project.clone(),
            ignored: IgnoredCopies::open(&project.root, &top, stage),
            top,
            record,
            files,
            folders: HashSet::new(),
            empty_folders: HashSet::new(),
            caveat: None,
        })
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Whether the file at `path` is source or the user's, rather than a command's build product.
    pub fn holds(&self, path: &RelPath) -> bool {
        self.files.contains_key(path) || self.ignored.is_as_copied(path)
    }

    /// The topmost of the user's ignored paths whose copies commands have removed.
    pub fn removed_ignored(&self) -> Vec<RelPath> {
        self.ignored.removed()
    }

    /// The user's ignored files and folders that are too large to copy.
    pub fn uncopied(&self) -> &[RelPath] {
        self.ignored.uncopied()
    }

    pub fn caveat(&self) -> Option<String> {
        self.caveat.clone()
    }

    /// Names the user's tools' folders that are not copied, and that no command has made anew.
    pub fn tool_folders_caveat(&self) -> Option<String> {
        let is_galleys = |path: &RelPath| path.starts_with(".galley") || path.starts_with(self.project.own_folder);
        let absent: Vec<&RelPath> = self
            .ignored
            .tool_folders()
            .iter()
            .filter(|path| !is_galleys(path) && !is_folder(&self.top.join(path)))
            .collect();
        let names = list_names(&absent, MAX_NAMED);
        (!absent.is_empty()).then(|| format!("the copy stage lacks the user's {names}, which a tool built"))
    }

    /// Makes the mirror hold the user's source with `layer` over it. Returns the user's dependency folders.
    /// `build_outputs` is what still counts of the last command's build products.
    pub fn update(&mut self, layer: &Layer, build_outputs: &[RelPath]) -> io::Result<Vec<RelPath>> {
        let project = self.project.clone();
        let view = project.view(layer);
        let is_first = fs::read_dir(&self.top)?.next().is_none();
        let time = if is_first { CopiedTime::Original } else { CopiedTime::New };
        // Only what the user and the draft hold decides what is copied.
        let mut classifier = Classifier::new(view, &project.root);
        let mut pending = vec![PathBuf::new()];
        let mut folders = HashSet::new();
        let mut dependencies = Vec::new();
        let mut ignored = Vec::new();
        let mut files = HashSet::with_capacity(self.files.len());
        self.caveat = None;
        while let Some(parent) = pending.pop() {
            for (name, kind) in view.list(&parent) {
                let Ok(path) = RelPath::new(parent.join(name)) else { continue };
                let class = if kind == Kind::Folder { classifier.folder(&path) } else { classifier.file(&path) };
                if !class.is_proposed() {
                    let is_installed = || class == Class::Product && is_linkable(&project.root.join(&path));
                    if kind != Kind::File && (dependencies::is_dependency_folder(&path) || is_installed()) {
                        dependencies.push(path);
                    } else {
                        ignored.push(path);
                    }
                } else if kind == Kind::Folder {
                    if is_too_deep(&path) {
                        continue;
                    }
                    if !file_ops::is_folder(&self.top.join(&path)) {
                        file_ops::make_folder(&self.top, &path)?;
                    }
                    pending.push(path.to_path_buf());
                    folders.insert(path.to_path_buf());
                } else if self.put(view, &path, time)? {
                    if kind == Kind::Link {
                        self.check_link(&path);
                    }
                    self.ignored.forget(&path);
                    files.insert(path);
                }
            }
        }
        self.remove_others(&files, folders)?;
        let originals = self.ignored.select(ignored, &mut classifier);
        if let Some(built) = self.ignored.update(&originals, build_outputs)? {
            self.renew_drafted(view, built)?;
        }
        if is_first {
            self.save()?;
        }
        Ok(dependencies)
    }

    /// Removes the source files and folders that are not among `files` and `folders`.
    fn remove_others(&mut self, files: &HashSet<RelPath>, folders: HashSet<PathBuf>) -> io::Result<()> {
        for (path, MirroredFile(_, stamp)) in self.files.extract_if(|path, _| !files.contains(path)) {
            // A command may have put a folder or a build product in the place of a file that it removed.
            if let Some(place) = file_ops::path_below(&self.top, &path)
                && stamp.is_some()
                && !is_folder(&place)
            {
                file_ops::remove(&place)?;
            }
        }
        let mut gone: Vec<&PathBuf> =
            self.folders.difference(&folders).filter(|path| !self.empty_folders.contains(*path)).collect();
        gone.sort();
        for place in gone.into_iter().rev().filter_map(|path| file_ops::path_below(&self.top, path)) {
            // This fails, rightly, for a folder that holds build products.
            let _ = fs::remove_dir(place);
        }
        self.folders = folders;
        Ok(())
    }

    /// Gives a new time to each drafted file that a build of the user's, made at `built`, would pass for.
    fn renew_drafted(&mut self, view: View<'_>, built: SystemTime) -> io::Result<()> {
        for path in view.layer.keys() {
            let Some(MirroredFile(_, stamp)) = self.files.get_mut(path) else { continue };
            let target = self.top.join(path);
            if fs::symlink_metadata(&target).and_then(|found| found.modified()).is_ok_and(|time| time <= built) {
                file_ops::set_modified(&target, SystemTime::now())?;
                *stamp = Stamp::at(&target);
            }
        }
        Ok(())
    }

    /// Brings one file up to date in its existing folder. Returns whether the mirror now has it.
    fn put(&mut self, view: View<'_>, path: &RelPath, time: CopiedTime) -> io::Result<bool> {
        let source = view.project.root.join(path);
        let drafted = view.layer.get(path).and_then(Option::as_ref);
        let original = if drafted.is_none() { fs::symlink_metadata(&source).ok() } else { None };
        let origin = match (drafted, &original) {
            (Some(version), _) => Origin::Layer(version.mode, version.content.hash()),
            (None, Some(found)) if found.is_file() || found.is_symlink() => Origin::Tree(Stamp::of(found)),
            (None, _) => return Ok(false),
        };
        if self.files.get(path).is_some_and(|MirroredFile(known, _)| *known == origin) {
            return Ok(true);
        }
        let target = self.top.join(path);
        let before = fs::symlink_metadata(&target).ok();
        let is_same = before.is_some()
            && matches!((Version::read(&target), view.read(path)), (Ok(held), Ok(wanted)) if held == wanted);
        if !is_same {
            if before.is_some() {
                file_ops::remove(&target)?;
            }
            let written = match (drafted, &original) {
                (Some(version), _) => version.create(&target).map(drop),
                (None, Some(found)) => file_ops::copy_file(&source, found, &target),
                (None, None) => return Ok(false),
            };
            match written {
                // The user has just removed it, or cannot read it either.
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
                        && drafted.is_none() =>
                {
                    return Ok(false);
                }
                other => other?,
            }
            if time == CopiedTime::New || drafted.is_some() {
                let last_shown = before.and_then(|before| before.modified().ok());
                file_ops::set_modified(&target, changes::new_time(view.project, path, last_shown))?;
            }
        }
        self.files.insert(path.clone(), MirroredFile(origin, Stamp::at(&target)));
        Ok(true)
    }

    fn check_link(&mut self, path: &RelPath) {
        if fs::read_link(self.top.join(path)).is_ok_and(|target| target.starts_with(&self.project.root)) {
            self.caveat = Some(format!(
                "{path} is an absolute link into your own tree, so commands do not see the draft through it; make the link relative"
            ));
        }
    }

    /// Takes hidden paths out until the next update.
    pub fn withhold(&mut self, hidden: &[RelPath]) -> io::Result<()> {
        for path in hidden {
            if self.files.remove(path).is_none() && self.folders.contains(&**path) {
                self.files.retain(|file, _| !file.starts_with(path));
            }
            self.ignored.forget(path);
            file_ops::remove_below(&self.top, path)?;
        }
        Ok(())
    }

    pub fn collect(&mut self, layer: &Layer, hidden: &[RelPath]) -> io::Result<Collected> {
        let Findings { changed, origins, mut build_outputs, mut dropped } = self.survey(layer)?;
        self.ignored.note_removals();
        let tops: HashSet<&Path> = build_outputs.iter().map(|path| &**path).collect();
        let removed: Vec<RelPath> = self
            .ignored
            .removed()
            .into_iter()
            .filter(|path| !path.ancestors().any(|above| tops.contains(above)))
            .collect();
        build_outputs.extend(removed);
        build_outputs.sort_by(|a, b| a.as_bytes().cmp(b.as_bytes()));
        let compare =
            |path: &RelPath, written: Option<&Metadata>| self.compare(layer, path, written, origins.get(path));
        let mut collected = changes::propose(&changed, hidden, compare);
        collected.dropped.append(&mut dropped);
        Ok(Collected { build_outputs, ..collected })
    }

    /// The change at one path, measured against what it held when the command began.
    fn compare(
        &self,
        layer: &Layer,
        path: &RelPath,
        written: Option<&Metadata>,
        origin: Option<&Origin>,
    ) -> Result<Option<Proposal>, ReadError> {
        let new = match written {
            Some(metadata) => changes::read_written(&self.top.join(path), metadata)?,
            None => None,
        };
        let new = new.map(|version| paths::restore(version, &self.top, &self.project.root));
        let old = self.project.view(layer).read(path)?;
        let raced = !layer.contains_key(path)
            && match origin {
                Some(Origin::Tree(copied)) => Stamp::at(&self.project.root.join(path)) != Some(*copied),
                _ => old.is_some(),
            };
        // Given what the command started from, the draft merges its change with the save.
        if raced
            && let (Some(Origin::Tree(copied)), Some(git)) = (origin, &self.project.git)
            && let (Some(saved), Some(written)) = (&old, &new)
            && saved.mode == written.mode
            && let Some(content) = copied_content(git, path, *copied)
        {
            let old = Some(Version::new(saved.mode, content));
            return Ok((old != new).then(|| Proposal::new(path.clone(), old, new)));
        }
        Ok((old != new).then(|| Proposal { write: Write { path: path.clone(), old, new }, raced }))
    }

    /// The build outputs that an earlier process left. Its other changes are undone by the next update.
    pub fn find_build_outputs(&mut self) -> io::Result<Vec<RelPath>> {
        Ok(self.survey(&Layer::new())?.build_outputs)
    }

    /// Finds the files that are not as the mirror left them, and marks them for the next update to put right.
    fn survey(&mut self, layer: &Layer) -> io::Result<Findings> {
        let mut findings = Findings::default();
        let mut rules = layer.clone();
        let mut unseen: HashSet<&RelPath> = self.files.keys().collect();
        let mut level = vec![PathBuf::new()];
        self.empty_folders.clear();
        while !level.is_empty() {
            // A command that writes a `.gitignore` and builds, as project generators do, means it to count.
            for file in level.iter().filter_map(|folder| RelPath::new(folder.join(".gitignore")).ok()) {
                if let Ok(Some(version)) = Version::read(&self.top.join(&file)) {
                    rules.insert(file, Some(version));
                }
            }
            let mut classifier = Classifier::new(self.project.view(&rules), &self.top);
            for parent in std::mem::take(&mut level) {
                let place = self.top.join(&parent);
                file_ops::make_accessible(&place, &fs::symlink_metadata(&place)?)?;
                let mut entries = fs::read_dir(place)?.peekable();
                let is_users_empty =
                    || fs::read_dir(self.project.root.join(&parent)).is_ok_and(|mut users| users.next().is_none());
                if entries.peek().is_none() && !is_users_empty() {
                    self.empty_folders.insert(parent.clone());
                }
                for entry in entries {
                    let entry = entry?;
                    let kind = entry.file_type()?;
                    let Ok(path) = RelPath::new(parent.join(entry.file_name())) else {
                        let path = parent.join(entry.file_name());
                        let is_tasks_own = path == Path::new(".git") && self.project.git.is_some();
                        if !is_tasks_own {
                            findings.dropped.extend(changes::drop_git_folder(&self.project, &self.top, &path)?);
                        }
                        continue;
                    };
                    let known = self.files.get(&path).filter(|_| !kind.is_dir());
                    let class = match known {
                        Some(_) => Class::Source,
                        None if kind.is_dir() => classifier.folder(&path),
                        None => classifier.file(&path),
                    };
                    if !class.is_proposed() {
                        if !self.ignored.is_untouched(&path) {
                            findings.build_outputs.push(path);
                        }
                    } else if known.is_none() && self.ignored.is_as_copied(&path) {
                        // The command has only changed the rule that ignored it.
                    } else if kind.is_dir() && is_too_deep(&path) {
                        findings.dropped.push(changes::drop_deep_folder(&self.top, &path)?);
                    } else if kind.is_dir() {
                        level.push(path.to_path_buf());
                    } else if kind.is_file() || kind.is_symlink() {
                        unseen.remove(&path);
                        let metadata = entry.metadata()?;
                        if known.is_none_or(|MirroredFile(_, stamp)| *stamp != Some(Stamp::of(&metadata))) {
                            findings.changed.insert(path, Some(metadata));
                        }
                    } else {
                        fs::remove_file(entry.path())?;
                    }
                }
            }
            self.folders.extend(level.iter().cloned());
        }
        let unseen: Vec<RelPath> = unseen.into_iter().cloned().collect();
        self.note_changes(unseen, &mut findings);
        findings.build_outputs.sort_by(|a, b| a.as_bytes().cmp(b.as_bytes()));
        Ok(findings)
    }

    /// Adds the `unseen` files that a survey missed to `findings`, and marks all changed files as the command's.
    fn note_changes(&mut self, unseen: Vec<RelPath>, findings: &mut Findings) {
        for path in unseen {
            // It may only lie in a folder that has become ignored.
            let found = file_ops::path_below(&self.top, &path)
                .and_then(|place| fs::symlink_metadata(place).ok())
                .filter(|found| !found.is_dir());
            match self.files.get_mut(&path) {
                // Such a folder can be dropped like any build product, so the next update looks again.
                Some(MirroredFile(origin, stamp)) if *stamp == found.as_ref().map(Stamp::of) => {
                    *origin = Origin::Command
                }
                _ => {
                    findings.changed.insert(path, found);
                }
            }
        }
        for (path, metadata) in &findings.changed {
            let before =
                self.files.insert(path.clone(), MirroredFile(Origin::Command, metadata.as_ref().map(Stamp::of)));
            if let Some(MirroredFile(origin, _)) = before {
                findings.origins.insert(path.clone(), origin);
            }
        }
    }

    fn save(&self) -> io::Result<()> {
        self.ignored.save()?;
        records::write(&self.record, &self.files)
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        if let Err(error) = self.save() {
            tracing::warn!("cannot save the list of the mirror's files: {error}");
        }
    }
}

/// Whether a tool's folder holds packages that work from another path. A conda environment does not.
fn is_linkable(place: &Path) -> bool {
    dependencies::holds_packages(place) && !place.join("conda-meta").is_dir()
}
