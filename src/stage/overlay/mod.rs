//! The overlay back end: the project, mounted at its own path, from three layers.
//!
//! From the bottom: the user's tree; `shown`, which only Galley writes; and `upper`, which takes what a
//! command writes. Between commands `upper` holds ignored files alone, so whatever else is in it after
//! one is that command's change.

mod collect;
mod mounts;
mod namespace;
mod shown;
#[cfg(test)]
mod tests;

use std::fs;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use nix::unistd::{getegid, geteuid};

use super::folder::{self, StageFolder};
use super::process::{self, Child};
use super::{Command, Purpose, StageOptions, Unavailable};
use crate::repo::{Layer, Project, ReadError, RelPath, Version};
use shown::Shown;

/// How much of the tree is checked for a foreign owner. Such trees nearly always have one at the top.
const OWNERS_CHECKED: usize = 5_000;

pub(super) struct Overlay {
    project: Project,
    purpose: Purpose,
    folder: StageFolder,
    shown: Shown,
    /// The layer that was last shown.
    layer: Layer,
    /// The topmost ignored paths in `upper`.
    kept: Vec<RelPath>,
    /// When the last command began.
    began: SystemTime,
}

impl Overlay {
    pub fn open(project: Project, purpose: Purpose, folder: StageFolder) -> Result<Self> {
        refuse_foreign_owners(&project)?;
        let upper = folder.join("upper");
        fs::create_dir_all(&upper)?;
        // The mounted root takes its mode from here.
        fs::set_permissions(&upper, fs::metadata(&project.root)?.permissions())?;
        let shown = Shown::open(&folder, &project).context("cannot prepare the stage")?;
        let mut overlay =
            Self { project, purpose, folder, shown, layer: Layer::new(), kept: Vec::new(), began: SystemTime::now() };
        // A crash may have left a command's changes behind. They belong to no draft now.
        overlay.layer = overlay.shown.paths().map(|path| (path.clone(), None)).collect();
        overlay.collect()?;
        Ok(overlay)
    }

    pub fn show(&mut self, layer: &Layer) -> Result<()> {
        let upper = self.folder.join("upper");
        if self.purpose == Purpose::Check && *layer != self.layer {
            self.forget_builds()?;
        }
        self.drop_outdated_copies();
        // With nothing built here yet, the user's own build may be newer than the layer and pass for its result.
        let renew = self.purpose == Purpose::Check || self.kept.is_empty();
        self.shown
            .update(self.project.view(layer), renew)
            .context("cannot lay the draft on the stage; check the disk's free space")?;
        for (path, version) in layer {
            // A file that a command wrote to an ignored path would hide the layer's own.
            let found = folder::first_non_folder(&upper, path);
            if !folder::is_folder(&found) || (version.is_some() && found == upper.join(path)) {
                folder::remove(&found)?;
            }
        }
        self.layer = layer.clone();
        Ok(())
    }

    pub fn spawn(&mut self, command: &Command, options: &StageOptions, network: bool) -> Result<Child> {
        let start_in = self.project.root.join(&command.folder).components().collect::<std::path::PathBuf>();
        let steps = mounts::plan(&self.folder, &self.project, command.reach, options, &start_in)
            .context("cannot prepare the stage")?;
        self.began = SystemTime::now();
        namespace::spawn(command, &process::environment(command, &start_in, network), &steps, network)
    }

    pub fn read_kept(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        let upper = self.folder.join("upper");
        let found = folder::first_non_folder(&upper, path);
        if found == upper.join(path) && fs::symlink_metadata(&found).is_ok_and(|found| found.is_file()) {
            Version::read(&found)
        } else {
            Ok(None)
        }
    }

    /// A Makefile that misses a dependency would let a build of other lines answer for these. Cargo knows
    /// every input of its outputs, so its folder stays; the user's own build still warms the rest.
    fn forget_builds(&mut self) -> Result<()> {
        let upper = self.folder.join("upper");
        let is_cargos = |path: &RelPath| {
            [&upper, &self.project.root].iter().any(|top| top.join(path).join(".rustc_info.json").exists())
        };
        let (cargos, others): (Vec<RelPath>, Vec<RelPath>) = self.kept.iter().cloned().partition(is_cargos);
        others.iter().try_for_each(|path| folder::remove(&upper.join(path)))?;
        self.kept = cargos;
        Ok(folder::remove(&self.folder.join("tmp"))?)
    }

    /// An ignored file such as local settings, once touched by a command, would hide the user's later edits.
    fn drop_outdated_copies(&mut self) {
        let upper = self.folder.join("upper");
        // Deeper down they are object files by the thousand, which no one edits.
        for path in self.kept.iter().filter(|path| path.iter().count() <= 2).take(200) {
            if let (Ok(copy), Ok(original)) =
                (fs::symlink_metadata(upper.join(path)), fs::symlink_metadata(self.project.root.join(path)))
                && copy.is_file()
                && changed_at(&original) > changed_at(&copy)
            {
                let _ = fs::remove_file(upper.join(path));
            }
        }
    }
}

/// The inode's change time, which unlike the modification time no program can set back.
fn changed_at(metadata: &fs::Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + std::time::Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32)
}

/// An ordinary user's namespace knows one user and one group. The kernel cannot copy up a file or
/// folder of any other, and fails the write with `EOVERFLOW`.
fn refuse_foreign_owners(project: &Project) -> Result<()> {
    if geteuid().is_root() {
        return Ok(());
    }
    match find_foreign_owner(project, (geteuid().as_raw(), getegid().as_raw())) {
        Some(path) => bail!(Unavailable(format!(
            "{} belongs to another user or group, so the overlay could not change it; `chown -R $(id -u):$(id -g)` the project",
            path.display()
        ))),
        None => Ok(()),
    }
}

fn find_foreign_owner(project: &Project, ours: (u32, u32)) -> Option<std::path::PathBuf> {
    let (mut foreign, mut checked) = (None, 0);
    project.view(&Layer::new()).walk(Path::new(""), &mut |path, _| {
        let path = project.root.join(path);
        foreign = fs::symlink_metadata(&path).is_ok_and(|found| (found.uid(), found.gid()) != ours).then_some(path);
        checked += 1;
        if foreign.is_some() || checked == OWNERS_CHECKED { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    foreign
}
