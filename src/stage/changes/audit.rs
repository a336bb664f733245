//! Accounts for what a command did beyond its proposals: which of them to flag, and which ignored files to name.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;

use super::classify::{Class, Classifier};
use super::ignored_writes::IgnoredWrites;
use super::moves::{Destinations, Search};
use crate::draft::{NoteKind, Proposal, Write};
use crate::repo::{Layer, Project, RelPath, Version};
use crate::stage::backend::Backend;
use crate::stage::{Collected, Command, Exit};

/// A disk with less room than this has probably refused a write.
const FULL_BYTES: u64 = 1 << 20;
/// With more room than this throughout, a message about a full disk is about another disk, or is a test's.
const ROOMY_BYTES: u64 = 1 << 30;
const FULL_DISK_MESSAGES: [&str; 3] = ["No space left on device", "Disk quota exceeded", "ENOSPC"];

pub struct Audit {
    project: Project,
    stage: PathBuf,
    /// `None` until the first command.
    ignored: Option<IgnoredWrites>,
    destinations: Destinations,
    began: SystemTime,
    exit: Option<Exit>,
    least_room: u64,
    reported_full_disk: bool,
}

impl Audit {
    pub fn new(project: &Project, stage: &Path) -> Self {
        Self {
            project: project.clone(),
            stage: stage.to_owned(),
            ignored: None,
            destinations: Destinations::default(),
            began: SystemTime::now(),
            exit: None,
            least_room: u64::MAX,
            reported_full_disk: false,
        }
    }

    /// What earlier processes left on the stage is not named again.
    fn ignored(&mut self, layer: &Layer, backend: &mut dyn Backend) -> &mut IgnoredWrites {
        self.ignored.get_or_insert_with(|| {
            let mut ignored = IgnoredWrites::default();
            let files = backend.files();
            ignored.scan(&files, backend.outputs(), &mut Classifier::new(self.project.view(layer), &files));
            ignored
        })
    }

    pub fn before_command(&mut self, command: &Command, layer: &Layer, backend: &mut dyn Backend) {
        self.ignored(layer, backend);
        self.destinations.note(&command.arguments);
        self.began = SystemTime::now();
        self.exit = None;
        self.least_room = u64::MAX;
        self.reported_full_disk = false;
    }

    /// Takes each piece of the command's output, and the empty ones that mark time passing.
    pub fn watch(&mut self, piece: &[u8]) {
        let is_reported = FULL_DISK_MESSAGES.iter().any(|message| piece.contains_str(message));
        self.reported_full_disk |= is_reported;
        if is_reported || piece.is_empty() {
            self.measure_room();
        }
    }

    pub fn ended(&mut self, exit: Option<Exit>) {
        self.exit = exit;
        self.measure_room();
    }

    fn measure_room(&mut self) {
        if let Some(disk) = rustix::fs::statvfs(&self.stage).ok().filter(|disk| disk.f_blocks > 0) {
            let blocks = if nix::unistd::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
            self.least_room = self.least_room.min(blocks.saturating_mul(disk.f_frsize));
        }
    }

    /// Fills in `collected.flags` and `withdrawn`, and adds to `dropped`. `shown` is the layer that the command saw.
    pub fn after_command(&mut self, shown: &Layer, backend: &dyn Backend, collected: &mut Collected) {
        let files = backend.files();
        let mut flags = Vec::new();
        let no_draft = Layer::new();
        let mut users = Classifier::new(self.project.view(&no_draft), &files);
        for Proposal { write, .. } in &collected.proposals {
            if write.old.is_some() && users.file(&write.path) == Class::UsersIgnored {
                flags.push((write.path.clone(), NoteKind::Ignored));
            }
            if self.may_be_cut_short(write) {
                flags.push((write.path.clone(), NoteKind::CutShort));
            }
        }

        let mut layer = shown.clone();
        layer.extend(collected.proposals.iter().map(|change| (change.write.path.clone(), change.write.new.clone())));
        let mut classifier = Classifier::new(self.project.view(&layer), &files);
        let is_users = |path: &Path| RelPath::new(path).is_ok_and(|path| is_users_own(&self.project, backend, &path));
        let deleted: Vec<(&RelPath, &Version)> = collected
            .proposals
            .iter()
            .filter(|change| change.write.new.is_none())
            .filter_map(|change| Some((&change.write.path, change.write.old.as_ref()?)))
            .filter(|(_, old)| !old.bytes().trim_ascii().is_empty())
            .collect();
        if !deleted.is_empty() {
            let mut search = Search::new(deleted, &self.destinations, self.began);
            search.among_kept(&files, &collected.outputs, &mut classifier, is_users);
            search.in_tmp(&self.stage.join("tmp"));
            flags.extend(search.finish().map(|(path, to)| (path, NoteKind::MovedAway { to })));
        }
        collected.flags = flags;

        let Some(ignored) = &mut self.ignored else { return };
        for (start, written) in ignored.scan(&files, &collected.outputs, &mut classifier) {
            let is_worth_naming = |path: &RelPath| classifier.is_worth_naming(path) && !is_users(path);
            collected.dropped.extend(ignored.name(&start, written, is_worth_naming));
        }
        collected.withdrawn = ignored.take_withdrawn();
    }

    /// For a check, whose changes to source can join the draft. What it writes to the user's ignored files is a report.
    pub fn keep_only_source(&self, shown: &Layer, backend: &dyn Backend, collected: &mut Collected) {
        let files = backend.files();
        let mut classifier = Classifier::new(self.project.view(shown), &files);
        collected.proposals.retain(|change| classifier.file(&change.write.path) != Class::UsersIgnored);
    }

    fn may_be_cut_short(&self, write: &Write) -> bool {
        let disk_filled = self.least_room < FULL_BYTES
            || (self.reported_full_disk && self.least_room < ROOMY_BYTES)
            || matches!(self.exit, Some(Exit::DiskLimit { .. }));
        let was_stopped = !matches!(self.exit, Some(Exit::Code(0..128)));
        let is_stump = |new: &Version| {
            write
                .old
                .as_ref()
                .is_some_and(|old| new.bytes().len() < old.bytes().len() && old.bytes().starts_with(new.bytes()))
        };
        disk_filled || (was_stopped && write.new.as_ref().is_some_and(is_stump))
    }

    /// What commands wrote at or below an ignored `path`, as changes to the user's files. Of a folder, only the text.
    pub fn take(&mut self, path: &RelPath, layer: &Layer, backend: &mut dyn Backend) -> anyhow::Result<Vec<Proposal>> {
        let mut paths = self.ignored(layer, backend).files_at(path);
        let files = backend.files();
        let mut classifier = Classifier::new(self.project.view(layer), &files);
        paths.retain(|file| classifier.is_worth_naming(file));
        paths.push(path.clone());
        paths.sort();
        paths.dedup();
        let mut proposals = Vec::new();
        for path in paths.into_iter().filter(|path| !layer.contains_key(path)) {
            let link = crate::stage::folder::reach(&files, &path).filter(|place| place.is_symlink());
            let new = match link {
                Some(place) => Version::read(&place),
                None => backend.read_output(&path),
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

/// Whether the stage's file at an ignored path has only what the user's has.
fn is_users_own(project: &Project, backend: &dyn Backend, path: &RelPath) -> bool {
    let staged = backend.files().join(path);
    let users = project.root.join(path);
    if staged.is_symlink() {
        return std::fs::read_link(staged).ok() == std::fs::read_link(users).ok();
    }
    match backend.read_output(path) {
        Ok(None) => true,
        Ok(staged) => project.read(path).is_ok_and(|users| users == staged),
        Err(_) => false,
    }
}
