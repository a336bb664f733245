//! Reads a command's changes out of the overlay's upper layer, and leaves only ignored files there.

use std::fs::{self, Metadata};
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::SystemTime;

use super::Overlay;
use crate::draft::{Proposal, Write};
use crate::repo::{Kind, ReadError, RelPath};
use crate::stage::Collected;
use crate::stage::changes::{self, Outcomes, read_written};
use crate::stage::folder::{self, changed_at};

impl Overlay {
    pub(super) fn take_changes(&mut self) -> io::Result<Collected> {
        let upper = self.folder.join("upper");
        let findings = self.survey(&upper)?;
        let covered = findings.covers.iter().flat_map(|cover| self.files_at(cover));
        let mut outcomes: Outcomes = covered.map(|path| (path, None)).collect();
        outcomes.extend(findings.written.iter().map(|(path, metadata)| (path.clone(), Some(metadata.clone()))));
        let hidden = std::mem::take(&mut self.hidden);
        let collected = changes::propose(&outcomes, &hidden, |path, metadata| self.compare(&upper, path, metadata));
        for path in findings.written.keys() {
            fs::remove_file(upper.join(path))?;
            // From here on the folder exists through its files, and goes if they are rejected.
            let _ = path.folders().try_for_each(|folder| fs::remove_dir(upper.join(folder)));
        }
        // An empty folder that took a file's place would go on hiding it.
        findings.covers.iter().for_each(|path| drop(fs::remove_dir(upper.join(path))));
        // Comparing thousands of paths is quicker than copying them.
        if !self.kept.iter().map(RelPath::as_bytes).eq(findings.kept.iter().map(RelPath::as_bytes)) {
            self.kept.clone_from(&findings.kept);
        }
        Ok(Collected { kept: findings.kept, ..collected })
    }

    pub(super) fn was_file(&self, path: &RelPath) -> bool {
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
