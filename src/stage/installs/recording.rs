//! Sorts what commands do to dependency folders into package managers' work, which is recorded, and the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use bstr::ByteSlice;

use super::command_line::{Intent, intent};
use super::dependencies::{RECEIPTS, is_dependency_folder, site_packages};
use super::differences::{Comparer, Difference, Differences};
use super::ecosystem::{Ecosystem, node_package_folder, python_record};
use super::ledger::{Install, Ledger, copy_between};
use super::manifests::Manifests;
use super::packages::Packages;
use super::sharing::share;
use crate::draft::Proposal;
use crate::repo::{RelPath, View};
use crate::stage::backend::{Backend, BackendKind};
use crate::stage::changes::layer_after;
use crate::stage::file_ops::{self, entries, is_folder, read_plain_file};
use crate::stage::owner;
use crate::stage::stamp::changed_at;

/// The times of files come from a clock that lags by up to this much.
const CLOCK_TICK: Duration = Duration::from_millis(12);

/// Up to this many files are compared after each command. More wait for the end of the turn.
const QUICK_TO_COMPARE: usize = 1_500;

const MAX_NAMED: usize = 5;

pub struct InstallRecorder {
    stage: PathBuf,
    comparer: Comparer,
    /// Of the last command.
    intent: Intent,
    began: SystemTime,
    is_quick: bool,
}

/// The dependency folders in which the stage has anything of its own, or which it hides.
fn dependency_folders_on(backend: &dyn Backend, root: &Path) -> Vec<RelPath> {
    let files = backend.files();
    let is_venv = |path: &RelPath| [files.as_path(), root].iter().any(|top| top.join(path).join("pyvenv.cfg").exists());
    // There can be many thousands of these, and the bytes are quicker to test than the last component.
    let is_likely = |path: &&RelPath| {
        let name = path.as_bytes().rsplit_str("/").next().unwrap_or_default();
        name == b"node_modules" || name == b"vendor" || name.contains_str("env")
    };
    let likely = backend.build_outputs().iter().filter(is_likely);
    likely.filter(|path| is_dependency_folder(path) || is_venv(path)).cloned().collect()
}

/// Whether a package manager writes `path` when it has finished with a folder or a package.
fn is_receipt(folder: &RelPath, path: &RelPath) -> bool {
    python_record(path).is_some() || RECEIPTS.iter().any(|receipt| **path == folder.join(receipt))
}

/// Whether a receipt may be newer than `since`. This looks at a few files, where a comparison reads them all.
fn may_have_new_receipt(place: &Path, since: SystemTime) -> bool {
    let sites: Vec<PathBuf> = site_packages(place).collect();
    let records = sites.iter().flat_map(|site| entries(site));
    let records = records.filter(|record| record.extension().is_some_and(|ending| ending == "dist-info"));
    let mut places = RECEIPTS.iter().map(|receipt| place.join(receipt)).chain(sites.iter().cloned()).chain(records);
    places.any(|place| fs::symlink_metadata(place).is_ok_and(|found| changed_at(&found) >= since))
}

impl InstallRecorder {
    pub fn new(stage: &Path, kind: BackendKind, root: &Path, backend: &dyn Backend) -> Self {
        Self {
            stage: stage.to_owned(),
            comparer: Comparer::new(kind, root, backend.files(), backend.view_root()),
            intent: Intent::Unknown,
            began: SystemTime::now(),
            is_quick: true,
        }
    }

    pub fn forget(&self) -> io::Result<()> {
        Ledger::erase(&self.stage)
    }

    pub fn before_command(&mut self, arguments: &[String]) {
        self.intent = intent(arguments);
        self.began = SystemTime::now();
        // Every file that the install writes must have a time after `began`.
        if self.intent != Intent::Unknown {
            std::thread::sleep(CLOCK_TICK);
        }
    }

    /// Records what a package manager did in the last command, which saw `shown` and made `proposals`.
    pub fn after_command(&mut self, shown: View<'_>, proposals: &[Proposal], backend: &dyn Backend) -> io::Result<()> {
        let files = backend.files();
        for folder in dependency_folders_on(backend, &shown.project.root) {
            let place = files.join(&folder);
            if !is_folder(&place) || (self.intent == Intent::Unknown && !may_have_new_receipt(&place, self.began)) {
                continue;
            }
            let differences = self.comparer.compare(&folder);
            self.is_quick &= self.comparer.take_visited() <= QUICK_TO_COMPARE;
            if let Some(installed) = self.installed(&folder, &differences, &files) {
                let layer = layer_after(shown.layer, proposals);
                self.record(shown.project.view(&layer), &folder, &differences, &installed, backend)?;
            }
        }
        Ok(())
    }

    /// Adds the `installed` part of a folder's `differences` to the ledger. `view` is as the command left the source.
    fn record(
        &self,
        view: View<'_>,
        folder: &RelPath,
        differences: &Differences,
        installed: &Differences,
        backend: &dyn Backend,
    ) -> io::Result<()> {
        let files = backend.files();
        let written: Vec<&RelPath> =
            installed.iter().filter(|(_, difference)| difference.written.is_some()).map(|(path, _)| path).collect();
        let ledger = Ledger::lock(&self.stage)?;
        let mut installs = ledger.read();
        let install = installs.entry(folder.clone()).or_default();
        install.manifests = Manifests::read(view, folder);
        install.view_root = backend.view_root().to_owned();
        let before = Packages::of(folder, install, &ledger.copies(), &view.project.root);
        let rewritten = Packages::read(folder, &files, written.iter().copied());
        forget_replaced(install, &before, &rewritten, differences);
        for (path, difference) in installed {
            if let Some(stamp) = difference.written {
                install.written.insert(path.clone(), stamp);
            } else {
                install.removed.insert(path.clone());
            }
        }
        if !install.written.is_empty() || !install.removed.is_empty() {
            owner::reserve(&self.stage)?;
        }
        ledger.write(&installs, || {
            for path in written {
                copy_between(&files, &ledger.copies(), path)?;
            }
            Ok(())
        })
    }

    /// The differences that a package manager made in the last command; `None` if none ran.
    fn installed(&self, folder: &RelPath, differences: &Differences, files: &Path) -> Option<Differences> {
        let mut recent = differences.clone();
        recent.retain(|_, difference| difference.at >= self.began);
        if self.intent == Intent::OnlyInstalls {
            return Some(recent);
        }
        // Other programs ran too, so only what came before the last receipt counts, and only whole packages.
        match recent.iter().filter(|(path, _)| is_receipt(folder, path)).map(|(_, receipt)| receipt.at).max() {
            Some(finished) => recent.retain(|_, difference| difference.at <= finished || difference.written.is_none()),
            None if self.intent == Intent::Unknown => return None,
            None => {}
        }
        let packages = Packages::read(folder, files, recent.keys());
        let is_installed = |path: &RelPath, difference: &Difference| match Ecosystem::of(folder) {
            Ecosystem::Node => node_package_folder(path)
                .is_none_or(|package| **path == package || recent.contains_key(package.join("package.json").as_path())),
            Ecosystem::Python => {
                let is_in_site = path.ancestors().any(|above| above.ends_with("site-packages"));
                let is_uvs_own = path.file_stem().is_some_and(|stem| stem == "_virtualenv");
                difference.written.is_none() || packages.owner(path).is_some() || !is_in_site || is_uvs_own
            }
            Ecosystem::Other => true,
        };
        let installed = recent.iter().filter(|(path, difference)| is_installed(path, difference));
        Some(installed.map(|(path, difference)| (path.clone(), *difference)).collect())
    }

    /// Whether `unshared` is likely to take only a few milliseconds.
    pub fn is_quick(&self) -> bool {
        self.is_quick
    }

    /// What the stage's dependency folders hold that the user would not get by applying `view`'s layer and
    /// installing, each as a phrase.
    pub fn unshared(&mut self, view: View<'_>, backend: &dyn Backend) -> io::Result<Vec<String>> {
        let ledger = if Ledger::exists(&self.stage) { Some(Ledger::lock(&self.stage)?) } else { None };
        let mut installs = ledger.as_ref().map(Ledger::read).unwrap_or_default();
        let copies = ledger.as_ref().map(Ledger::copies).unwrap_or_default();
        let files = backend.files();
        let mut phrases = Vec::new();
        for folder in dependency_folders_on(backend, &view.project.root) {
            let install = installs.remove(&folder).unwrap_or_default();
            let mut differences = self.comparer.compare(&folder);
            // What the user has changed since is not the agent's doing.
            differences.retain(|path, difference| {
                !fs::symlink_metadata(view.project.root.join(path))
                    .is_ok_and(|users| changed_at(&users) > difference.at)
            });
            let packages = Packages::of(&folder, &install, &copies, &view.project.root);
            let edited = edited_by_hand(&install, &packages, &differences, &files, &copies);
            let places: BTreeSet<String> = edited.into_iter().filter_map(|path| place_to_name(&folder, path)).collect();
            if !places.is_empty() {
                phrases.push(format!("changed, but not by a package manager: {}", list(places)));
            }
            phrases.extend(not_asked_for(view, &folder, &install, &packages, &differences));
        }
        self.is_quick = self.comparer.take_visited() <= QUICK_TO_COMPARE;
        Ok(phrases)
    }
}

/// The paths in the stage's `files` that are not as the user or a package manager left them.
fn edited_by_hand<'a>(
    install: &'a Install,
    packages: &Packages,
    differences: &'a Differences,
    files: &Path,
    copies: &Path,
) -> Vec<&'a RelPath> {
    let has_recorded_content = |path: &RelPath| {
        let read = |top| read_plain_file(top, path).ok().flatten();
        read(files).is_some_and(|on_stage| Some(on_stage) == read(copies))
    };
    let is_installed = |path: &RelPath, difference: &Difference| match difference.written {
        Some(stamp) => install.written.get(path).is_some_and(|known| *known == stamp || has_recorded_content(path)),
        None => install.removed.contains(path),
    };
    let mut edited: Vec<&RelPath> =
        differences.iter().filter(|(path, difference)| !is_installed(path, difference)).map(|(path, _)| path).collect();
    // A file is missing by hand only if the rest of its package is there.
    let (present, missing): (Vec<&RelPath>, Vec<&RelPath>) =
        install.written.keys().partition(|path| file_ops::is_present(&files.join(path)));
    let present: BTreeSet<String> = present.into_iter().filter_map(|path| packages.owner(path)).collect();
    edited.extend(missing.into_iter().filter(|path| packages.owner(path).is_some_and(|name| present.contains(&name))));
    edited
}

/// Takes out of `install` what a later one has undone. A package that is merely gone from the stage stays, since the
/// mirror starts afresh whenever the user installs; the manifests decide whether a check gets it.
fn forget_replaced(install: &mut Install, before: &Packages, rewritten: &Packages, differences: &Differences) {
    let is_removed = |path: &Path| differences.get(path).is_some_and(|now| now.written.is_none());
    let is_left_alone = |path: &RelPath| before.owner(path).filter(|name| !rewritten.has(name));
    install.written.retain(|path, _| {
        !path.ancestors().any(is_removed) && (differences.contains_key(path) || is_left_alone(path).is_some())
    });
    let manifests = &install.manifests;
    install
        .removed
        .retain(|path| is_removed(path) || is_left_alone(path).is_some_and(|name| !manifests.mentions(&name)));
}

/// Names the installed packages that `view`'s layer does not ask for.
fn not_asked_for(
    view: View<'_>,
    folder: &RelPath,
    install: &Install,
    packages: &Packages,
    differences: &Differences,
) -> Option<String> {
    let shared = share(view, folder, install, packages);
    let is_shared = |path: &RelPath| {
        shared.as_ref().is_some_and(|share| share.written.contains(path) || share.removed.contains(path))
    };
    let left: BTreeMap<&RelPath, Option<String>> = (install.written.keys().chain(&install.removed))
        .filter(|path| differences.contains_key(*path) && !is_shared(path) && !is_receipt_of_folder(folder, path))
        .map(|path| (path, packages.owner(path)))
        .collect();
    let mut names: BTreeSet<String> = left.values().flatten().cloned().collect();
    if names.is_empty() {
        names.extend(left.keys().filter_map(|path| place_to_name(folder, path)));
    }
    (!names.is_empty())
        .then(|| format!("installed or removed in {folder}, but not for a drafted manifest: {}", list(names)))
}

fn is_receipt_of_folder(folder: &RelPath, path: &RelPath) -> bool {
    is_receipt(folder, path) && python_record(path).is_none()
}

/// The package that `path` is in, as a path. `None` for the files that tools keep for themselves.
fn place_to_name(folder: &RelPath, path: &RelPath) -> Option<String> {
    let first = path.strip_prefix(folder).ok()?.iter().next().unwrap_or_default().to_string_lossy();
    if first.starts_with('.') && ![".bin", ".pnpm", ".prisma"].contains(&&*first) {
        return None;
    }
    let is_top = |above: &&Path| above.parent().is_some_and(|parent| parent.ends_with("site-packages"));
    let package = node_package_folder(path).or_else(|| path.ancestors().find(is_top).map(Path::to_owned));
    Some(package.and_then(|package| RelPath::new(package).ok()).as_ref().unwrap_or(path).to_string())
}

fn list(names: BTreeSet<String>) -> String {
    let more = names.len().saturating_sub(MAX_NAMED);
    let mut named: Vec<String> = names.into_iter().take(MAX_NAMED).collect();
    if more > 0 {
        named.push(format!("and {more} more"));
    }
    named.join(", ")
}
