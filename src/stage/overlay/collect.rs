//! Reads a command's changes out of the overlay's upper layer, and leaves only ignored files there.

use std::fs::{self, Metadata};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use nix::sys::stat::{Mode, SFlag, mknod};

use super::Overlay;
use crate::draft::{Proposal, Write};
use crate::repo::{Kind, ReadError, RelPath};
use crate::stage::Collected;
use crate::stage::changes::classify::Classifier;
use crate::stage::changes::{self, Outcomes, read_written};
use crate::stage::folder::{self, OPAQUE, changed_at};

impl Overlay {
    pub fn take_changes(&mut self) -> io::Result<Collected> {
        let upper = self.folder.join("upper");
        let mut findings = self.survey(&upper)?;
        let (covered, products) = self.covered_by(&findings.covers, &upper);
        let mut outcomes: Outcomes = covered.into_iter().map(|path| (path, None)).collect();
        outcomes.extend(findings.written.iter().map(|(path, metadata)| (path.clone(), Some(metadata.clone()))));
        let hidden = std::mem::take(&mut self.hidden);
        let mut collected = changes::propose(&outcomes, &hidden, |path, metadata| self.compare(&upper, path, metadata));
        for path in findings.written.keys() {
            fs::remove_file(upper.join(path))?;
            // From here on the folder exists through its files, and goes if they are rejected.
            let _ = path.folders().try_for_each(|folder| fs::remove_dir(upper.join(folder)));
        }
        for path in products {
            let is_under_file = path.folders().any(|folder| findings.written.contains_key(folder));
            if !is_under_file && keep_removed(&upper, &path)? {
                findings.folders.extend(path.folders().filter_map(|folder| RelPath::new(folder).ok()));
                findings.outputs.push(path);
            }
        }
        self.folders = findings.folders;
        self.replacements.append(&mut findings.replacements);
        collected.dropped.append(&mut findings.dropped);
        // Comparing thousands of paths is quicker than copying them.
        if !self.outputs.iter().map(RelPath::as_bytes).eq(findings.outputs.iter().map(RelPath::as_bytes)) {
            self.outputs.clone_from(&findings.outputs);
        }
        Ok(Collected { outputs: findings.outputs, ..collected })
    }

    pub fn was_file(&self, path: &RelPath) -> bool {
        match self.shown.get(path) {
            Some(shown) => shown.is_some(),
            // The draft has put a folder in place of whatever the user has there.
            None if self.shown.files_below(path).next().is_some() => false,
            None => {
                fs::symlink_metadata(self.project.root.join(path)).is_ok_and(|found| !found.is_dir())
                    && folder::reach(&self.project.root, path).is_some()
            }
        }
    }

    /// The source files that the command saw at or below `covers`, and the user's topmost build products there.
    fn covered_by(&self, covers: &[RelPath], upper: &Path) -> (Vec<RelPath>, Vec<RelPath>) {
        let view = self.project.view(&self.layer);
        let mut classifier = Classifier::new(view, upper);
        let mut files = Vec::new();
        let mut products = Vec::new();
        let mut open = Vec::new();
        for path in covers {
            files.extend(self.shown.files_below(path).cloned());
            if !self.was_file(path) {
                let users = folder::reach(&self.project.root, path);
                open.extend(users.is_some_and(|users| folder::is_folder(&users)).then(|| path.clone()));
            } else if !folder::is_folder(&upper.join(path)) || classifier.file(path).is_proposed() {
                files.push(path.clone());
            }
        }
        while let Some(parent) = open.pop() {
            for (name, kind) in view.list(&parent) {
                let Ok(path) = RelPath::new(parent.join(name)) else { continue };
                match kind {
                    Kind::Folder if classifier.folder(&path).is_proposed() => open.push(path),
                    Kind::File | Kind::Link if classifier.file(&path).is_proposed() => files.push(path),
                    _ => products.push(path),
                }
            }
        }
        (files, products)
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
        let is_recent = fs::symlink_metadata(root.join(path)).is_ok_and(|found| changed_at(&found) > self.began);
        is_recent || self.before.has_moved(root, path)
    }
}

/// Keeps a build product of the user's out of sight, once the cover of its folder is gone. Says whether that took a
/// new whiteout.
fn keep_removed(upper: &Path, path: &RelPath) -> io::Result<bool> {
    let place = upper.join(path);
    let obstacle = folder::first_non_folder(upper, path);
    if obstacle == place && folder::is_folder(&place) {
        // The command made the folder again.
        rustix::fs::lsetxattr(&place, OPAQUE, b"y", rustix::fs::XattrFlags::empty())?;
    }
    if fs::symlink_metadata(&obstacle).is_ok() {
        return Ok(false);
    }
    folder::make_folder(upper, path.parent().unwrap_or(Path::new("")))?;
    mknod(&place, SFlag::S_IFCHR, Mode::empty(), 0)?;
    Ok(true)
}
