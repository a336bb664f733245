//! The only code that writes the user's source files. An apply happens whole or not at all.
//!
//! The intent and both contents of every file are stored first. Each new file is then written beside its
//! target and swapped with it, so the displaced file can be checked, and put back without needing space.
//! A change of the repository follows the files, and the intent says when it begins.
//! Renaming the intent into the history is what makes an apply final.

mod attributes;
mod renames;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::repository::RepoChange;
use super::repository::update::{self, Update};
use crate::draft::Write;
use crate::error::{ErrorCode, Failure};
use crate::repo::git::Git;
use crate::repo::git::state::RepoState;
use crate::repo::{
    Attributes, Blob, Mode, Project, RelPath, Version, create_private_dir, write_atomically, write_in_parallel,
};
pub(super) use renames::has_files;
use renames::{aside_of, exchange, put_new};

/// A blocking lock could not be cancelled, so a busy one is tried again.
const LOCK_RETRY: Duration = Duration::from_millis(5);

/// An apply, as it is stored while it runs and afterwards for undo.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Applied {
    /// Counts from 1 in each project.
    pub id: u64,
    pub at: Timestamp,
    pub title: String,
    /// The apply that this one reverses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub writes: Vec<Write>,
    /// What it changes in the user's repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<RepoChange>,
}

impl Applied {
    /// The contents that its undo needs.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let versions = self.writes.iter().flat_map(|write| write.old.iter().chain(&write.new));
        versions.map(|version| &version.content).chain(self.git.iter().flat_map(RepoChange::blobs))
    }
}

/// What an apply is about to do. It is on the disk before any file changes.
#[derive(Serialize, Deserialize)]
struct Intent {
    applied: Applied,
    /// For each write, the name beside its target that holds the new file first and the old one afterwards.
    #[serde(rename = "spares")]
    temporaries: Vec<RelPath>,
    /// The extended attributes of the files that it deletes or creates.
    #[serde(default, skip_serializing_if = "attributes::ByPath::is_empty")]
    attributes: attributes::ByPath,
    /// Set once every file is in place, and before any ref moves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reached_git: bool,
}

/// What became of an apply that a crash interrupted.
pub enum Recovery {
    /// Every file had been written.
    Finished(Applied),
    /// The files are as they were before it, but for `left`, which someone has changed since.
    Reversed { applied: Applied, left: Vec<RelPath> },
}

/// The right to write the project's files. One Galley holds it at a time, and the kernel frees it if that one dies.
pub struct ApplyLock<'a> {
    project: &'a Project,
    _lock: File,
}

impl<'a> ApplyLock<'a> {
    /// Waits for any other Galley's apply, until `cancel`. The lock is on the root folder, so it needs no file.
    pub fn take(project: &'a Project, cancel: &CancellationToken) -> Result<Self> {
        let cannot_lock = || format!("cannot lock {}", project.root.display());
        let root = File::open(&project.root).with_context(cannot_lock)?;
        loop {
            match root.try_lock() {
                Ok(()) => return Ok(Self { project, _lock: root }),
                Err(TryLockError::WouldBlock) if cancel.is_cancelled() => bail!(Failure::cancelled()),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY),
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot_lock),
            }
        }
    }

    /// Whether `take` would have to wait just now.
    pub fn is_taken(project: &Project) -> bool {
        File::open(&project.root).is_ok_and(|root| matches!(root.try_lock(), Err(TryLockError::WouldBlock)))
    }

    #[cfg(test)]
    pub fn for_test(project: &'a Project) -> Self {
        Self::take(project, &CancellationToken::new()).unwrap()
    }

    /// Whether an apply is running or was interrupted. Only `recover` can tell which.
    pub fn is_unfinished(project: &Project) -> bool {
        intent_path(project).exists()
    }

    #[cfg(test)]
    pub fn apply(&self, title: &str, undoes: Option<u64>, writes: Vec<Write>) -> Result<Applied> {
        self.apply_with_git(title, undoes, writes, None)
    }

    /// Makes all of `writes` and `git`, or none. Refuses if any file, ref or index entry does not hold its `old` value.
    pub fn apply_with_git(
        &self,
        title: &str,
        undoes: Option<u64>,
        mut writes: Vec<Write>,
        git: Option<RepoChange>,
    ) -> Result<Applied> {
        // Another Galley may have died since this one started, and its intent must not be overwritten.
        self.recover()?;
        // Deletions go first, since a folder may take a file's place or the other way round.
        writes.sort_by(|a, b| (a.new.is_some(), &a.path).cmp(&(b.new.is_some(), &b.path)));
        self.check(&writes).map_err(|error| anyhow!("{error:#}. Nothing was written"))?;
        if let Some(change) = &git
            && let Err(error) = change.check(&RepoState::read(self.git()?)?)
        {
            bail!(Failure::new(ErrorCode::DraftChanged, format!("{error:#}. Nothing was written; look at it again")));
        }
        let id = history_ids(self.project).last().map_or(1, |last| last + 1);
        let temporaries = self.temporary_names(id, &writes)?;
        let undone = undoes.and_then(|id| read_record(self.project, id).ok()).map(|record| record.attributes);
        let attributes = attributes::of_moved_files(self.project, &writes, &undone.unwrap_or_default());
        let applied = Applied { id, at: Timestamp::now(), title: title.to_owned(), undoes, commit: None, writes, git };
        let mut intent = Intent { applied, temporaries, attributes, reached_git: false };
        self.store(&intent).with_context(|| {
            format!(
                "nothing was written, because {} cannot hold the undo record; check its space and permissions",
                self.project.data.display()
            )
        })?;
        let written = self.prepare(&intent).and_then(|()| self.swap_all(&intent));
        if let Err(error) = written.and_then(|()| self.update_git(&mut intent)) {
            return Err(match self.take_back_git(&intent).and_then(|()| self.reverse(&intent)) {
                Ok(_) => anyhow!("{error:#}. Nothing was written; fix that and apply again"),
                Err(second) => {
                    anyhow!("{error:#}; then {second:#}. Fix that, and the next start of Galley puts the files back")
                }
            });
        }
        self.finish(&intent)?;
        Ok(intent.applied)
    }

    fn git(&self) -> Result<&Git> {
        self.project.git.as_deref().context("the project is no git repository any more")
    }

    fn update_git(&self, intent: &mut Intent) -> Result<()> {
        let Some(change) = intent.applied.git.clone() else { return Ok(()) };
        let update = Update::prepare(self.git()?, &change)?;
        intent.reached_git = true;
        write_atomically(&intent_path(self.project), &serde_json::to_vec(intent)?)?;
        update.run()
    }

    fn take_back_git(&self, intent: &Intent) -> Result<()> {
        match &intent.applied.git {
            Some(change) if intent.reached_git => update::take_back(self.git()?, change),
            _ => Ok(()),
        }
    }

    /// Returns whether the apply is complete. If it is not, the repository is as it was before.
    fn recover_git(&self, intent: &mut Intent, has_all_files: bool) -> Result<bool> {
        let (Some(change), Ok(git)) = (&intent.applied.git, self.git()) else { return Ok(has_all_files) };
        update::release_stale_locks(git, change, fs::metadata(intent_path(self.project))?.modified()?)?;
        for blob in change.blobs() {
            self.project.store().load(blob)?;
        }
        // Once a ref has moved, the user may have built on it, so the only way is forward.
        if intent.reached_git && update::has_begun(git, change)? {
            Update::resume(git, change)?.run()?;
            return Ok(true);
        }
        intent.reached_git = false;
        if !has_all_files {
            return Ok(false);
        }
        let Err(error) = self.update_git(intent) else { return Ok(true) };
        tracing::warn!("an interrupted apply no longer fits the repository: {error:#}");
        self.take_back_git(intent)?;
        Ok(false)
    }

    /// A name for each write, in the nearest folder that exists both before and after the apply.
    fn temporary_names(&self, id: u64, writes: &[Write]) -> Result<Vec<RelPath>> {
        let written: BTreeSet<&Path> = writes.iter().map(|write| &*write.path).collect();
        let lasts = |folder: &&Path| !written.contains(folder) && self.at(folder).is_dir();
        let mut names = Vec::new();
        for (index, write) in writes.iter().enumerate() {
            let ancestors: Vec<&Path> = write.path.ancestors().collect();
            let folder = ancestors.into_iter().rev().take_while(lasts).last().unwrap_or(Path::new(""));
            names.push(RelPath::new(folder.join(format!(".galley-apply-{id}-{index}")))?);
        }
        Ok(names)
    }

    /// Finishes or reverses an interrupted apply. Touches a file only if it has the recorded new content.
    pub fn recover(&self) -> Result<Option<Recovery>> {
        let path = intent_path(self.project);
        let mut intent: Intent = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes?)
                .with_context(|| format!("{} is damaged; check your files, then delete it", path.display()))?,
        };
        let swapped_cleanly = |(write, temporary): (&Write, &RelPath)| {
            self.holds(&write.path, &write.new) && (self.holds(temporary, &write.old) || self.holds(temporary, &None))
        };
        let has_all_files = intent.steps().all(swapped_cleanly);
        let is_complete = self
            .recover_git(&mut intent, has_all_files)
            .context("cannot finish an interrupted apply in git; fix the cause and start Galley again")?;
        if is_complete {
            self.finish(&intent)?;
            return Ok(Some(Recovery::Finished(intent.applied)));
        }
        let left = self
            .reverse(&intent)
            .context("cannot reverse an interrupted apply; fix the cause and start Galley again")?;
        Ok(Some(Recovery::Reversed { applied: intent.applied, left }))
    }

    /// Records the commit that was made of an apply.
    pub fn note_commit(&self, id: u64, sha: &str) -> Result<()> {
        let mut record = read_record(self.project, id)?;
        record.applied.commit = Some(sha.to_owned());
        let path = record_path(self.project, id);
        write_atomically(&path, &serde_json::to_vec(&record)?)
            .with_context(|| format!("cannot note the commit in {}; check its space and permissions", path.display()))
    }

    fn check(&self, writes: &[Write]) -> Result<()> {
        let layer = writes.iter().map(|write| (write.path.clone(), write.new.clone())).collect();
        let view = self.project.view(&layer);
        let root = &self.project.root;
        for Write { path, old, new } in writes {
            if self.project.read(path).with_context(|| format!("cannot read {path}"))? != *old {
                bail!("{path} has changed since it was read; look at the change again");
            }
            if new.is_none() {
                continue;
            }
            let blocks_the_way = |folder: &&Path| match layer.get(*folder) {
                Some(version) => version.is_some(),
                None => {
                    fs::symlink_metadata(root.join(folder)).is_ok_and(|found| !found.is_dir())
                        && !folder.ancestors().any(|above| layer.contains_key(above))
                }
            };
            if let Some(folder) = path.folders().find(blocks_the_way) {
                bail!(
                    "{path} cannot be created while {} is a file or a link; accept its removal too",
                    folder.display()
                );
            }
            if !view.list(path).is_empty() {
                bail!("{path} cannot be created while it is a folder with files in it; accept their removal too");
            }
        }
        Ok(())
    }

    fn store(&self, intent: &Intent) -> Result<()> {
        self.project.prepare_data()?;
        self.project.store().save(intent.applied.blobs())?;
        create_private_dir(&history_folder(self.project))?;
        // Taking the record's name now means that the last step needs no space.
        File::create(record_path(self.project, intent.applied.id))?;
        Ok(write_atomically(&intent_path(self.project), &serde_json::to_vec(intent)?)?)
    }

    fn prepare(&self, intent: &Intent) -> Result<()> {
        write_in_parallel(&intent.steps().collect::<Vec<_>>(), |(write, temporary)| {
            let Some(new) = &write.new else { return Ok(()) };
            self.create_like(new, temporary, &write.path, intent)
                .with_context(|| format!("cannot write {}", write.path))
        })
    }

    /// Creates and syncs `temporary`, with the attributes of `target` and, where that is allowed, its owner.
    fn create_like(&self, version: &Version, temporary: &RelPath, target: &RelPath, intent: &Intent) -> io::Result<()> {
        let Mode::File(bits) = version.mode else { return version.create(&self.at(temporary)).map(drop) };
        let private = Version { mode: Mode::File(0o600), content: version.content.clone() };
        let Some(file) = private.create(&self.at(temporary))? else { return Ok(()) };
        let created = file.metadata()?;
        let replaced = fs::symlink_metadata(self.at(target)).ok();
        if let Some(replaced) = &replaced
            && (replaced.uid(), replaced.gid()) != (created.uid(), created.gid())
            && fchown(&file, Some(replaced.uid()), Some(replaced.gid())).is_err()
            && let Err(error) = fchown(&file, None, Some(replaced.gid()))
        {
            tracing::info!("{target} gets a new owner and group: {error}");
        }
        if let Some(attributes) = intent.attributes.get(target) {
            attributes.write(&file)?;
        } else if replaced.is_some_and(|replaced| replaced.is_file()) {
            Attributes::read(&self.at(target)).write(&file)?;
        }
        // Last, since a change of owner clears the set-id bits, and an ACL sets the others.
        file.set_permissions(Permissions::from_mode(bits))?;
        file.sync_all()
    }

    fn swap_all(&self, intent: &Intent) -> Result<()> {
        for (Write { path, old, new }, temporary) in intent.steps() {
            let target = self.at(path);
            let temporary_path = self.at(temporary);
            match (old, new) {
                (Some(_), Some(_)) => exchange(&temporary_path, &target),
                (Some(_), None) => fs::rename(&target, &temporary_path),
                (None, _) => put_new(&temporary_path, &target),
            }
            .with_context(|| format!("cannot replace {path}"))?;
            if !self.holds(temporary, old) {
                bail!("{path} was saved while it was being replaced");
            }
        }
        self.flush_folders(intent)
    }

    fn flush_folders(&self, intent: &Intent) -> Result<()> {
        let folders: BTreeSet<&Path> = intent.steps().flat_map(|(write, _)| write.path.ancestors().skip(1)).collect();
        for folder in folders.into_iter().map(|folder| self.at(folder)).filter(|folder| folder.is_dir()) {
            let flushed = File::open(folder).map_or(Ok(()), |folder| folder.sync_all());
            flushed.context("cannot flush the files to the disk")?;
        }
        Ok(())
    }

    fn finish(&self, intent: &Intent) -> Result<()> {
        self.clean_up(intent, |write| write.new.is_none());
        let recorded = create_private_dir(&history_folder(self.project))
            .and_then(|()| fs::rename(intent_path(self.project), record_path(self.project, intent.applied.id)));
        recorded.context("the files were written, but the undo record was not; fix that and start Galley again")?;
        // An intent that came back after a power cut could reverse an apply that was reported as done.
        for folder in [&history_folder(self.project), &self.project.data] {
            if let Err(error) = File::open(folder).and_then(|folder| folder.sync_all()) {
                tracing::warn!("cannot sync {}: {error}", folder.display());
            }
        }
        Ok(())
    }

    /// Returns the paths that held neither their old nor their new content.
    fn reverse(&self, intent: &Intent) -> Result<Vec<RelPath>> {
        let mut left = Vec::new();
        for (write, temporary) in intent.steps().rev() {
            if self.is_place_taken(write) {
                left.push(write.path.clone());
            } else if self.holds(&write.path, &write.new) {
                self.put_back(write, temporary, intent).with_context(|| format!("cannot put back {}", write.path))?;
            } else if !self.holds(&write.path, &write.old) {
                left.push(write.path.clone());
            }
        }
        self.clean_up(intent, |write| write.old.is_none());
        self.flush_folders(intent)?;
        fs::remove_file(intent_path(self.project))?;
        Ok(left)
    }

    /// Whether a deleted file cannot be put back: one of its folders is now a file or a link, or it is now a full folder.
    fn is_place_taken(&self, write: &Write) -> bool {
        let is_no_folder = |folder: &Path| fs::symlink_metadata(self.at(folder)).is_ok_and(|found| !found.is_dir());
        write.new.is_none() && (write.path.folders().any(is_no_folder) || has_files(&self.at(&write.path)))
    }

    /// Whether `temporary` is what a swap displaced, and not a file that was being written or never swapped in.
    fn is_displaced(&self, write: &Write, temporary: &RelPath) -> bool {
        let found = match self.project.read(temporary) {
            Ok(Some(found)) => found,
            Ok(None) => return false,
            Err(_) => return true,
        };
        let is_start_of = |whole: &Version| {
            self.project.store().load(&whole.content).is_err() || whole.bytes().starts_with(found.bytes())
        };
        // A file gets its real mode only once all of it is written.
        let unfinished = found.mode == Mode::File(0o600) && write.old.iter().chain(&write.new).any(is_start_of);
        write.old.as_ref() == Some(&found) || !(unfinished || write.new.as_ref() == Some(&found))
    }

    fn put_back(&self, write: &Write, temporary: &RelPath, intent: &Intent) -> Result<()> {
        let target = self.at(&write.path);
        let temporary_path = self.at(temporary);
        let Some(old) = &write.old else { return Ok(fs::remove_file(target)?) };
        if !self.is_displaced(write, temporary) {
            self.project.store().load(&old.content)?;
            remove_if_present(&temporary_path);
            if let Some(folder) = temporary_path.parent() {
                fs::create_dir_all(folder)?;
            }
            self.create_like(old, temporary, &write.path, intent)?;
        }
        if write.new.is_some() {
            fs::rename(&temporary_path, &target)?
        } else {
            put_new(&temporary_path, &target)?
        }
        // Something may have been built from the new content meanwhile, and must look older than this file.
        if !target.is_symlink()
            && let Err(error) = File::open(target).and_then(|file| file.set_modified(SystemTime::now()))
        {
            tracing::warn!("cannot renew the time of {}: {error}", write.path);
        }
        Ok(())
    }

    /// Removes the temporary files, and the folders that the `vacated` paths leave empty.
    fn clean_up(&self, intent: &Intent, vacated: impl Fn(&Write) -> bool) {
        for temporary in &intent.temporaries {
            remove_if_present(&self.at(temporary));
            remove_if_present(&aside_of(&self.at(temporary)));
        }
        for write in intent.applied.writes.iter().filter(|write| vacated(write)) {
            // The user's shell may be standing in the folder that Galley was started from.
            for folder in write.path.folders().take_while(|folder| *folder != self.project.started_in) {
                // This fails at the first folder that is not empty.
                if fs::remove_dir(self.at(folder)).is_err() {
                    break;
                }
            }
        }
    }

    fn holds(&self, path: &RelPath, expected: &Option<Version>) -> bool {
        self.project.read(path).is_ok_and(|found| found == *expected)
    }

    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.project.root.join(path)
    }
}

impl Intent {
    fn steps(&self) -> impl DoubleEndedIterator<Item = (&Write, &RelPath)> {
        self.applied.writes.iter().zip(&self.temporaries)
    }
}

/// For leftovers, which do no harm if they stay.
pub(super) fn remove_if_present(file: &Path) {
    if let Err(error) = fs::remove_file(file)
        && !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
    {
        tracing::warn!("cannot remove {}: {error}", file.display());
    }
}

fn intent_path(project: &Project) -> PathBuf {
    project.data.join("applying.json")
}

fn history_folder(project: &Project) -> PathBuf {
    project.data.join("applied")
}

fn record_path(project: &Project, id: u64) -> PathBuf {
    history_folder(project).join(format!("{id}.json"))
}

fn read_record(project: &Project, id: u64) -> Result<Intent> {
    let path = record_path(project, id);
    let bytes = fs::read(&path).with_context(|| format!("cannot read {}; check its permissions", path.display()))?;
    serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged; delete it", path.display()))
}

/// A finished apply, with its contents not loaded.
pub(super) fn read_applied(project: &Project, id: u64) -> Result<Applied> {
    Ok(read_record(project, id)?.applied)
}

/// The ids of the project's finished applies, oldest first.
pub fn history_ids(project: &Project) -> Vec<u64> {
    let entries = fs::read_dir(history_folder(project)).into_iter().flatten().flatten();
    // An empty record only holds the name for an apply that has not finished.
    let entries = entries.filter(|entry| entry.metadata().is_ok_and(|record| record.len() > 0));
    let mut ids: Vec<u64> =
        entries.filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok()).collect();
    ids.sort_unstable();
    ids
}
