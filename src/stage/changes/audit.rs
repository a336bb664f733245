//! Accounts for what a command did beyond its proposals: which of them to flag, and which ignored paths to name.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;

use super::classify::{Class, Classifier};
use super::ignored_deletions::IgnoredDeletions;
use super::ignored_writes::{IgnoredWrites, Scan};
use super::moves::{Destinations, MoveSearch};
use super::{Collected, layer_after};
use crate::draft::{NoteKind, Proposal, Write};
use crate::repo::{Layer, Project, RelPath, Version};
use crate::stage::backend::Backend;
use crate::stage::command::Command;
use crate::stage::exit::Exit;
use crate::stage::file_ops;

/// A disk with less free space than this has probably refused a write.
const FULL_BYTES: u64 = 1 << 20;
/// With more free space than this throughout, a message about a full disk is about another disk, or is a test's.
const AMPLE_BYTES: u64 = 1 << 30;
const FULL_DISK_MESSAGES: [&str; 3] = ["No space left on device", "Disk quota exceeded", "ENOSPC"];

pub struct Audit {
    project: Project,
    stage: PathBuf,
    /// Whether `writes` and `deletions` know what earlier processes left on the stage, which is not named again.
    has_baseline: bool,
    writes: IgnoredWrites,
    deletions: IgnoredDeletions,
    destinations: Destinations,
    last_command: LastCommand,
}

struct LastCommand {
    began: SystemTime,
    exit: Option<Exit>,
    least_free_bytes: u64,
    reported_full_disk: bool,
}

impl LastCommand {
    fn beginning() -> Self {
        Self { began: SystemTime::now(), exit: None, least_free_bytes: u64::MAX, reported_full_disk: false }
    }

    fn may_have_cut_short(&self, write: &Write) -> bool {
        let disk_filled = self.least_free_bytes < FULL_BYTES
            || (self.reported_full_disk && self.least_free_bytes < AMPLE_BYTES)
            || matches!(self.exit, Some(Exit::DiskLimit { .. }));
        // A shell reports a signal as 128 plus its number. Git ends with 128 itself when it refuses something.
        let was_stopped = !matches!(self.exit, Some(Exit::Code(0..=128)));
        let left_only_the_start = match (&write.old, &write.new) {
            (Some(old), Some(new)) => new.bytes().len() < old.bytes().len() && old.bytes().starts_with(new.bytes()),
            _ => false,
        };
        disk_filled || (was_stopped && left_only_the_start)
    }
}

impl Audit {
    pub fn new(project: &Project, stage: &Path) -> Self {
        Self {
            project: project.clone(),
            stage: stage.to_owned(),
            has_baseline: false,
            writes: IgnoredWrites::default(),
            deletions: IgnoredDeletions::default(),
            destinations: Destinations::default(),
            last_command: LastCommand::beginning(),
        }
    }

    fn take_baseline(&mut self, layer: &Layer, backend: &dyn Backend) {
        if self.has_baseline {
            return;
        }
        let files = backend.files();
        let mut classifier = Classifier::new(self.project.view(layer), &files);
        let scan = self.writes.scan(&files, backend.build_outputs(), &mut classifier);
        self.deletions.update(&self.project.root, &files, &scan.covers, &mut classifier);
        self.has_baseline = true;
    }

    pub fn before_command(&mut self, command: &Command, layer: &Layer, backend: &dyn Backend) {
        self.take_baseline(layer, backend);
        self.destinations.note(&command.arguments);
        self.last_command = LastCommand::beginning();
    }

    /// Takes each piece of the command's output, and the empty ones that mark a pause.
    pub fn scan_output(&mut self, piece: &[u8]) {
        let reports_full_disk = FULL_DISK_MESSAGES.iter().any(|message| piece.contains_str(message));
        self.last_command.reported_full_disk |= reports_full_disk;
        if reports_full_disk || piece.is_empty() {
            self.measure_free_space();
        }
    }

    pub fn note_exit(&mut self, exit: Option<Exit>) {
        self.last_command.exit = exit;
        self.measure_free_space();
    }

    fn measure_free_space(&mut self) {
        if let Some(disk) = rustix::fs::statvfs(&self.stage).ok().filter(|disk| disk.f_blocks > 0) {
            let blocks = if nix::unistd::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
            let least = &mut self.last_command.least_free_bytes;
            *least = blocks.saturating_mul(disk.f_frsize).min(*least);
        }
    }

    /// Fills in `collected.flags` and `withdrawn`, and adds to `dropped`. `shown` is the layer that the command saw.
    pub fn after_command(&mut self, shown: &Layer, backend: &dyn Backend, collected: &mut Collected) {
        let project = self.project.clone();
        let files = backend.files();
        let layer = layer_after(shown, &collected.proposals);
        let mut classifier = Classifier::new(project.view(&layer), &files);
        collected.flags = self.flag_writes(&collected.proposals, &files);
        let half_moves = self.flag_half_moves(backend, collected, &mut classifier);
        collected.flags.extend(half_moves);
        if self.has_baseline {
            self.name_ignored_changes(backend, collected, &mut classifier);
        }
    }

    fn flag_writes(&self, proposals: &[Proposal], files: &Path) -> Vec<(RelPath, NoteKind)> {
        let no_draft = Layer::new();
        let mut by_users_rules = Classifier::new(self.project.view(&no_draft), files);
        let mut flags = Vec::new();
        for Proposal { write, .. } in proposals {
            if write.old.is_some() && by_users_rules.file(&write.path) == Class::UsersIgnored {
                flags.push((write.path.clone(), NoteKind::Ignored));
            }
            if self.last_command.may_have_cut_short(write) {
                flags.push((write.path.clone(), NoteKind::CutShort));
            }
        }
        flags
    }

    /// Flags each deletion whose content went to a place that is not proposed.
    fn flag_half_moves(
        &self,
        backend: &dyn Backend,
        collected: &Collected,
        classifier: &mut Classifier<'_>,
    ) -> Vec<(RelPath, NoteKind)> {
        let deleted: Vec<(&RelPath, &Version)> = collected
            .proposals
            .iter()
            .filter(|change| change.write.new.is_none())
            .filter_map(|change| Some((&change.write.path, change.write.old.as_ref()?)))
            .filter(|(_, old)| !old.bytes().trim_ascii().is_empty())
            .collect();
        if deleted.is_empty() {
            return Vec::new();
        }
        let is_users = |path: &Path| RelPath::new(path).is_ok_and(|path| is_as_users(&self.project, backend, &path));
        let mut search = MoveSearch::new(deleted, &self.destinations, self.last_command.began);
        search.in_build_outputs(&backend.files(), &collected.build_outputs, classifier, is_users);
        search.in_tmp(&self.stage.join("tmp"));
        search.finish().map(|(path, to)| (path, NoteKind::MovedAway { to })).collect()
    }

    fn name_ignored_changes(
        &mut self,
        backend: &dyn Backend,
        collected: &mut Collected,
        classifier: &mut Classifier<'_>,
    ) {
        let files = backend.files();
        let Scan { written, mut covers } = self.writes.scan(&files, &collected.build_outputs, classifier);
        for (build_output, written) in written {
            let is_worth_naming =
                |path: &RelPath| classifier.is_write_worth_naming(path) && !is_as_users(&self.project, backend, path);
            collected.dropped.extend(self.writes.name(&build_output, written, is_worth_naming));
        }
        collected.withdrawn = self.writes.take_withdrawn();

        covers.extend(backend.removed_ignored());
        let deletions = self.deletions.update(&self.project.root, &files, &covers, classifier);
        collected.dropped.extend(deletions.dropped);
        collected.withdrawn.extend(deletions.restored.into_iter().filter(|path| !self.writes.has_named(path)));
    }

    /// What commands wrote at or below an ignored `path`, as changes to the user's files. Of a folder, only the text.
    pub fn take_ignored(
        &mut self,
        path: &RelPath,
        layer: &Layer,
        backend: &dyn Backend,
    ) -> anyhow::Result<Vec<Proposal>> {
        self.take_baseline(layer, backend);
        let mut paths = self.writes.files_at(path);
        let files = backend.files();
        let mut classifier = Classifier::new(self.project.view(layer), &files);
        paths.retain(|file| classifier.is_write_worth_naming(file));
        paths.push(path.clone());
        paths.sort();
        paths.dedup();
        let mut proposals = Vec::new();
        for path in paths.into_iter().filter(|path| !layer.contains_key(path)) {
            let link = file_ops::path_below(&files, &path).filter(|place| place.is_symlink());
            let new = match link {
                Some(place) => Version::read(&place),
                None => backend.read_ignored(&path),
            };
            let unreadable = |error| anyhow::anyhow!("cannot take {path}: {error}");
            let Some(new) = new.map_err(unreadable)? else { continue };
            let old = self.project.read(&path).map_err(unreadable)?;
            if old.as_ref() != Some(&new) {
                proposals.push(Proposal::new(path, old, Some(new)));
            }
        }
        Ok(proposals)
    }
}

/// Whether the stage's file at an ignored path is the same as the user's.
fn is_as_users(project: &Project, backend: &dyn Backend, path: &RelPath) -> bool {
    let staged = backend.files().join(path);
    let users = project.root.join(path);
    if staged.is_symlink() {
        return std::fs::read_link(staged).ok() == std::fs::read_link(users).ok();
    }
    match backend.read_ignored(path) {
        Ok(None) => true,
        Ok(staged) => project.read(path).is_ok_and(|users| users == staged),
        Err(_) => false,
    }
}
