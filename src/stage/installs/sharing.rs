//! Copies the packages that a session installed over the user's own, for a check whose selection asks for them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::differences::deep_stamp;
use super::ledger::{Install, Ledger, copy_between};
use super::manifests::{Fit, Manifests, governs};
use super::packages::Packages;
use crate::repo::{Hash, Layer, RelPath, View};
use crate::stage::backend::{Backend, BackendKind};
use crate::stage::{file_ops, mirror, owner, whiteout};

/// The part of an install that a selection asks for.
pub struct Share {
    pub written: BTreeSet<RelPath>,
    pub removed: BTreeSet<RelPath>,
}

/// Whether the layer changes a manifest or lock file of `folder`.
fn changes_manifests(view: View<'_>, folder: &RelPath) -> bool {
    let mut changes = view.layer.iter().filter(|(path, _)| governs(path, folder));
    changes.any(|(path, new)| view.project.read(path).is_ok_and(|old| old != *new))
}

/// `None` if the user would get none of `install` by applying `view`'s layer and installing.
pub fn share(view: View<'_>, folder: &RelPath, install: &Install, packages: &Packages) -> Option<Share> {
    if !changes_manifests(view, folder) {
        return None;
    }
    let selected = Manifests::read(view, folder);
    let users = Manifests::read(view.project.view(&Layer::new()), folder);
    let is_as_installed = install.manifests.are_in(view, folder);
    let chosen = if is_as_installed {
        packages.declared(&selected)
    } else {
        // The selection has part of the change, or the package was installed first and written down afterwards.
        let is_asked_for = |name: &&String| {
            let wanted = selected.wanted(name);
            let fits = packages.fits(name, &selected);
            wanted.is_some()
                && wanted != users.wanted(name)
                && !fits.contains(&Fit::Contradicts)
                && (wanted == install.manifests.wanted(name) || fits.contains(&Fit::Fits))
        };
        let asked_for: Vec<String> = packages.names().filter(is_asked_for).cloned().collect();
        if asked_for.is_empty() { BTreeSet::new() } else { packages.with_needs(asked_for, &selected) }
    };
    let is_written = |path: &&RelPath| match packages.owner(path) {
        Some(name) => chosen.contains(&name),
        None => is_as_installed || !chosen.is_empty(),
    };
    let is_removed = |path: &&RelPath| match packages.owner(path) {
        Some(name) if packages.has(&name) => chosen.contains(&name),
        // One that is still asked for was deleted by hand, or belongs to a part of the change that is not selected.
        Some(name) if selected.mentions(&name) => false,
        Some(name) => is_as_installed || users.wanted(&name).is_some(),
        None => is_as_installed,
    };
    let share = Share {
        written: install.written.keys().filter(is_written).cloned().collect(),
        removed: install.removed.iter().filter(is_removed).cloned().collect(),
    };
    (!share.written.is_empty() || !share.removed.is_empty()).then_some(share)
}

/// The share of one install.
struct SharedInstall {
    /// Into `WantedPackages::ledgers`.
    ledger_index: usize,
    view_root: PathBuf,
    share: Share,
    /// Changes with the share, and on the mirror with the user's own packages.
    fingerprint: Hash,
}

fn fingerprint_of(installs: &[SharedInstall]) -> Hash {
    Hash::of_parts(installs.iter().map(|install| install.fingerprint))
}

/// The session's packages that a check should have.
#[derive(Default)]
pub struct WantedPackages {
    /// Locked, so that no install changes them while they are copied.
    ledgers: Vec<Ledger>,
    /// The agent and the user may both have installed into one folder.
    installs: BTreeMap<RelPath, Vec<SharedInstall>>,
}

/// The session's packages that a check's stage has.
pub struct SharedPackages {
    /// The folder of the project's stages.
    stages: PathBuf,
    session: String,
    kind: BackendKind,
    /// Each folder's fingerprint, and its deep stamp just after the copying.
    present: BTreeMap<RelPath, (Hash, Hash)>,
}

impl SharedPackages {
    pub fn new(stage: &Path, session: &str, kind: BackendKind) -> Self {
        let stages = stage.parent().unwrap_or(stage).to_owned();
        Self { stages, session: session.to_owned(), kind, present: BTreeMap::new() }
    }

    /// What the session's other stages have installed for the manifests that `view`'s layer changes.
    pub fn wanted_by(&self, view: View<'_>) -> io::Result<WantedPackages> {
        let mut wanted = WantedPackages::default();
        for stage in owner::stages_of(&self.stages, &self.session).into_iter().filter(|stage| Ledger::exists(stage)) {
            let ledger = Ledger::lock(&stage)?;
            for (folder, install) in ledger.read() {
                if !changes_manifests(view, &folder) {
                    continue;
                }
                let packages = Packages::of(&folder, &install, &ledger.copies(), &view.project.root);
                let Some(share) = share(view, &folder, &install, &packages) else { continue };
                // The mirror holds the user's packages too, where the overlay only shows them.
                let users = (self.kind == BackendKind::Mirror).then(|| deep_stamp(&view.project.root.join(&folder)));
                let written = share.written.iter().map(|path| format!("{path} {:?}", install.written.get(path)));
                let parts = written.chain(share.removed.iter().map(RelPath::to_string)).chain([format!("{users:?}")]);
                let fingerprint = Hash::of_parts(parts);
                let shared = SharedInstall {
                    ledger_index: wanted.ledgers.len(),
                    view_root: install.view_root,
                    share,
                    fingerprint,
                };
                wanted.installs.entry(folder).or_default().push(shared);
            }
            wanted.ledgers.push(ledger);
        }
        Ok(wanted)
    }

    /// Returns the folders that are as `wanted` has them, and that no command has changed since. It forgets the others.
    pub fn retain_up_to_date(&mut self, wanted: &WantedPackages, files: &Path) -> Vec<RelPath> {
        self.present.retain(|folder, (fingerprint, stamp)| {
            wanted.installs.get(folder).is_some_and(|installs| fingerprint_of(installs) == *fingerprint)
                && deep_stamp(&files.join(folder)) == *stamp
        });
        self.present.keys().cloned().collect()
    }

    /// Copies the rest of `wanted` to a stage that shows the user's own packages.
    pub fn copy_in(&mut self, wanted: WantedPackages, root: &Path, backend: &mut dyn Backend) -> io::Result<()> {
        let files = backend.files();
        let view_root = backend.view_root().to_owned();
        for (folder, installs) in wanted.installs {
            if self.present.contains_key(&folder) {
                continue;
            }
            if !backend.build_outputs().contains(&folder) {
                backend.build_outputs_mut().push(folder.clone());
            }
            if self.kind == BackendKind::Mirror {
                // Node looks for a linked package's dependencies beside the link's target, and would miss the new ones.
                mirror::detach(root, &files, &folder)?;
            }
            for install in &installs {
                for path in &install.share.removed {
                    file_ops::remove_below(&files, path)?;
                    if self.kind == BackendKind::Overlay {
                        file_ops::make_parent(&files, path)?;
                        whiteout::create(&files.join(path))?;
                    }
                }
                let copies = wanted.ledgers[install.ledger_index].copies();
                for path in &install.share.written {
                    copy_between(&copies, &files, path)?;
                    repoint_link(&files.join(path), &install.view_root, &view_root)?;
                }
                mirror::repoint(&files.join(&folder), &install.view_root, &view_root)?;
            }
            let stamp = deep_stamp(&files.join(&folder));
            self.present.insert(folder, (fingerprint_of(&installs), stamp));
        }
        Ok(())
    }
}

/// Makes a link into the tree `from` lead to the same place in `to`. Anything else is left as it is.
fn repoint_link(place: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let Ok(target) = fs::read_link(place) else { return Ok(()) };
    fs::remove_file(place)?;
    std::os::unix::fs::symlink(OsStr::from_bytes(&mirror::replace_path(target.as_os_str().as_bytes(), from, to)), place)
}
