//! Reads a command's changes out of the overlay's upper layer, and leaves only ignored files there.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::{Overlay, changed_at};
use crate::draft::{Proposal, Write};
use crate::repo::{Ignores, Kind, Layer, MAX_FILE_BYTES, Mode, ReadError, RelPath, Version};
use crate::stage::{Collected, folder};

/// A command that changes more than this has unpacked or built something that should be ignored.
const MAX_CHANGED_FILES: usize = 20_000;
const MAX_CHANGED_BYTES: u64 = 512 << 20;

/// Marks a folder that was removed and made again, so that nothing of the lower layers shows in it.
const OPAQUE: &str = "user.overlay.opaque";

/// What is in `upper`, sorted by whether it is source.
#[derive(Default)]
struct Findings {
    /// Files and links that were written.
    written: BTreeMap<RelPath, Metadata>,
    /// Paths that hide whatever the lower layers have at or below them.
    covers: Vec<RelPath>,
    kept: Vec<RelPath>,
}

impl Overlay {
    pub fn collect(&mut self) -> Result<Collected> {
        let upper = self.folder.join("upper");
        let findings = self.survey(&upper).context("cannot read what the command changed")?;
        let mut collected = Collected { kept: findings.kept, ..Collected::default() };

        let mut outcomes: BTreeMap<RelPath, Option<&Metadata>> = BTreeMap::new();
        for cover in &findings.covers {
            outcomes.extend(self.files_at(cover).into_iter().map(|path| (path, None)));
        }
        outcomes.extend(findings.written.iter().map(|(path, metadata)| (path.clone(), Some(metadata))));
        let bytes: u64 = findings.written.values().map(Metadata::len).filter(|size| *size <= MAX_FILE_BYTES).sum();
        if outcomes.len() > MAX_CHANGED_FILES || bytes > MAX_CHANGED_BYTES {
            collected.left_out.push(format!(
                "The command changed {} files ({} MiB), over the limit of {MAX_CHANGED_FILES} files or {} MiB, so none of its changes was kept. Add generated folders to .gitignore first.",
                outcomes.len(), bytes >> 20, MAX_CHANGED_BYTES >> 20,
            ));
            outcomes.clear();
        }
        for (path, metadata) in outcomes {
            match self.compare(&upper, &path, metadata) {
                Ok(proposal) => collected.proposals.extend(proposal),
                Err(error) => collected.left_out.push(format!(
                    "The change to {path} was dropped: {error}. Have git ignore it to keep it on the stage."
                )),
            }
        }
        for path in findings.written.keys() {
            fs::remove_file(upper.join(path))?;
            // From here on the folder exists through its files, and goes if they are rejected.
            let _ = path.folders().try_for_each(|folder| fs::remove_dir(upper.join(folder)));
        }
        self.kept.clone_from(&collected.kept);
        Ok(collected)
    }

    /// Walks `upper`, removing whiteouts, opaque marks and whatever was done to `.git`.
    fn survey(&self, upper: &Path) -> io::Result<Findings> {
        let mut findings = Findings::default();
        // A command that writes a `.gitignore` and builds, as project generators do, means it to count.
        let mut rules: Layer = self.layer.clone();
        let mut level = vec![PathBuf::new()];
        while !level.is_empty() {
            for file in level.iter().filter_map(|folder| RelPath::new(folder.join(".gitignore")).ok()) {
                if let Ok(Some(version)) = Version::read(&upper.join(&file)) {
                    rules.insert(file, Some(version));
                }
            }
            let mut ignores = Ignores::new(self.project.view(&rules));
            for parent in std::mem::take(&mut level) {
                folder::open_up(&upper.join(&parent), &fs::symlink_metadata(upper.join(&parent))?)?;
                for entry in fs::read_dir(upper.join(&parent))? {
                    let entry = entry?;
                    let kind = entry.file_type()?;
                    let Ok(path) = RelPath::new(parent.join(entry.file_name())) else {
                        folder::remove(&entry.path())?;
                        continue;
                    };
                    let is_whiteout = kind.is_char_device() && entry.metadata()?.rdev() == 0;
                    let hides_folder = is_whiteout && folder::is_folder(&self.project.root.join(&path));
                    if ignores.is_ignored(
                        &path,
                        kind.is_dir()
                            || hides_folder
                            || (is_whiteout && self.shown.files_below(&path).next().is_some()),
                    ) {
                        findings.kept.push(path);
                    } else if kind.is_dir() {
                        folder::open_up(&entry.path(), &entry.metadata()?)?;
                        let was_opaque = rustix::fs::lremovexattr(entry.path(), OPAQUE).is_ok();
                        if was_opaque || self.was_file(&path) {
                            findings.covers.push(path.clone());
                        }
                        level.push(path.to_path_buf());
                    } else {
                        findings.covers.push(path.clone());
                        if kind.is_file() || kind.is_symlink() {
                            findings.written.insert(path, entry.metadata()?);
                        } else {
                            fs::remove_file(entry.path())?;
                        }
                    }
                }
            }
        }
        findings.kept.sort();
        Ok(findings)
    }

    fn was_file(&self, path: &RelPath) -> bool {
        match self.shown.get(path) {
            Some(shown) => shown.is_some(),
            None => fs::symlink_metadata(self.project.root.join(path)).is_ok_and(|found| !found.is_dir()),
        }
    }

    /// The source files that the command saw at or below `path`.
    fn files_at(&self, path: &RelPath) -> Vec<RelPath> {
        let mut files: Vec<RelPath> = self.shown.files_below(path).cloned().collect();
        if self.was_file(path) {
            files.push(path.clone());
        } else if folder::is_folder(&self.project.root.join(path)) {
            self.project.view(&self.layer).walk(path, &mut |below, kind| {
                files.extend((kind != Kind::Folder).then(|| below.clone()));
                ControlFlow::Continue(())
            });
        }
        files
    }

    /// The change at one path, measured against what it held when the command began.
    fn compare(
        &mut self,
        upper: &Path,
        path: &RelPath,
        written: Option<&Metadata>,
    ) -> Result<Option<Proposal>, ReadError> {
        let new = written.map(|metadata| read_written(&upper.join(path), metadata)).transpose()?.flatten();
        let (old, raced) = match self.shown.get(path) {
            Some(shown) => (shown.cloned(), false),
            None => (self.project.read(path)?, self.saved_meanwhile(path)),
        };
        if old == new {
            return Ok(None);
        }
        let modified = written.and_then(|metadata| metadata.modified().ok()).unwrap_or_else(SystemTime::now);
        self.shown.note_produced(path.clone(), new.clone(), modified);
        Ok(Some(Proposal { write: Write { path: path.clone(), old, new }, raced }))
    }

    fn saved_meanwhile(&self, path: &RelPath) -> bool {
        let root = &self.project.root;
        let is_recent =
            |path: &Path| fs::symlink_metadata(root.join(path)).ok().map(|found| changed_at(&found) > self.began);
        is_recent(path).unwrap_or_else(|| {
            // Of a file that is missing now, only git can say that it used to be there.
            path.ancestors().find_map(is_recent) == Some(true)
                && self.project.git.as_ref().is_some_and(|git| git.tracked().has_file(path))
        })
    }
}

/// Reads a file even if the command made it unreadable.
fn read_written(path: &Path, metadata: &Metadata) -> Result<Option<Version>, ReadError> {
    if metadata.is_symlink() || metadata.mode() & 0o400 != 0 {
        return Version::read(path);
    }
    fs::set_permissions(path, Permissions::from_mode(0o400))?;
    Ok(Version::read(path)?.map(|version| Version { mode: Mode::File(metadata.mode() & 0o7777), ..version }))
}
