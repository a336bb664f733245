//! The folders of stages in the user's cache: claiming one, and removing those that are no longer needed.

use std::fs::{self, File};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};

use super::backend::BackendKind;
use super::file_ops::{self, entries, is_folder};
use super::options::StageRole;
use super::owner;
use super::unavailable::unavailable;
use crate::repo::{Project, create_private_dir};

/// A stage that has not been used for this long is removed.
const MAX_IDLE_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// A stage is renamed to this extension before it is removed, so that half of one never passes for a stage.
const BEING_REMOVED: &str = "swept";

/// Locked until it is dropped.
pub struct StageFolder {
    path: PathBuf,
    lock: File,
}

impl StageFolder {
    /// A folder that `session` has had before, or else one that no other session needs.
    pub fn claim(project: &Project, role: StageRole, kind: BackendKind, session: &str) -> Result<Self> {
        let parent = stages_folder(project)?;
        let prefix = format!("{}-{}-", role.folder_name(), kind.name());
        let has_prefix =
            |stage: &PathBuf| stage.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix));
        let own = owner::stages_of(&parent, session).into_iter().filter(has_prefix);
        for path in own.chain((1..).map(|number: u64| parent.join(format!("{prefix}{number}")))) {
            let is_available = || !owner::is_reserved(&path) || owner::belongs_to(&path, session);
            // Locking counts as a use, so the first test lets a reserved stage expire. The second closes the race.
            if is_available()
                && let Some(folder) = Self::lock(&path)?
                && is_available()
            {
                return Ok(folder);
            }
        }
        bail!("every stage is in use; close another Galley")
    }

    /// Creates the folder if need be. Returns `None` if it is in use.
    fn lock(path: &Path) -> Result<Option<Self>> {
        let lock = create_private_dir(path).and_then(|()| File::create(path.join("lock")));
        let lock = lock.with_context(|| {
            format!("cannot create {}; set GALLEY_HOME to a folder that you can write", path.display())
        })?;
        match lock.try_lock() {
            // Another Galley may have removed the folder between the opening and the locking.
            Ok(()) if path.join("lock").exists() => Ok(Some(Self { path: path.canonicalize()?, lock })),
            Ok(()) | Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error).context("cannot lock a stage"),
        }
    }

    /// Removes the expired stages of every project, in the background and once for each process.
    pub fn start_garbage_collection(&self) {
        static STARTED: Once = Once::new();
        let Some(all_projects) = self.path.ancestors().nth(2) else { return };
        STARTED.call_once(|| {
            let all_projects = all_projects.to_owned();
            let thread = std::thread::Builder::new().name("stage-gc".to_owned());
            if let Err(error) = thread.spawn(move || remove_expired(&all_projects)) {
                tracing::warn!("cannot start removing old stages: {error}");
            }
        });
    }
}

impl Deref for StageFolder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl Drop for StageFolder {
    fn drop(&mut self) {
        let marked_as_used = self.lock.set_modified(SystemTime::now());
        // Closing is not enough while another thread's new child still has a copy of the descriptor.
        let unlocked = self.lock.unlock();
        if let Err(error) = marked_as_used.and(unlocked) {
            tracing::warn!("cannot release the stage {}: {error}", self.path.display());
        }
    }
}

/// The folder that holds the project's stages.
///
/// A stage cannot lie inside the tree that it shows. The cache does when the project is the home folder, so then a
/// temporary folder is used.
pub fn stages_folder(project: &Project) -> Result<PathBuf> {
    let is_in_project = |folder: &Path| {
        let nearest_existing = folder.ancestors().find_map(|above| above.canonicalize().ok());
        nearest_existing.is_some_and(|real| real.starts_with(&project.root))
    };
    if !is_in_project(&project.cache) {
        return Ok(project.cache.clone());
    }
    let user = nix::unistd::geteuid();
    let spare = std::env::temp_dir().join(format!("galley-{user}"));
    // Anyone can make a folder of that name first.
    let is_ours =
        |folder: &Path| fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir() && found.uid() == user.as_raw());
    if is_in_project(&spare) || create_private_dir(&spare).is_err() || !is_ours(&spare) {
        bail!(unavailable("Galley's cache is inside the project; set GALLEY_HOME to a folder outside it"));
    }
    Ok(spare.join(project.cache.file_name().unwrap_or_default()))
}

/// Lets later sessions take over the stages of a session that has no draft left.
pub fn release_session_stages(project: &Project, session: &str) {
    let Ok(parent) = stages_folder(project) else { return };
    for stage in owner::stages_of(&parent, session) {
        if let Err(error) = owner::release(&stage) {
            tracing::warn!("the stage {} stays reserved until it expires: {error}", stage.display());
        }
    }
}

/// Removes a session's stages, except one that a running Galley is using.
pub fn remove_session_stages(project: &Project, session: &str) -> io::Result<()> {
    let Ok(parent) = stages_folder(project) else { return Ok(()) };
    for stage in owner::stages_of(&parent, session) {
        let locked = StageFolder::lock(&stage).map_err(io::Error::other)?;
        if locked.is_some() && owner::belongs_to(&stage, session) {
            remove_stage(&stage)?;
        }
    }
    Ok(())
}

/// Removes the stages that are unlocked and have not been used for `MAX_IDLE_TIME`.
pub fn remove_expired(all_projects: &Path) {
    for project in entries(all_projects).filter(|project| is_folder(project)) {
        for stage in entries(&project) {
            let removed = if stage.extension().is_some_and(|extension| extension == BEING_REMOVED) {
                file_ops::remove(&stage)
            } else if let Some(_lock) = lock_if_expired(&stage) {
                remove_stage(&stage)
            } else {
                continue;
            };
            if let Err(error) = removed {
                tracing::warn!("cannot remove the old stage {}: {error}", stage.display());
            }
            // This fails, rightly, while the project has other stages.
            let _ = fs::remove_dir(&project);
        }
    }
}

fn lock_if_expired(stage: &Path) -> Option<File> {
    let lock = File::open(stage.join("lock")).ok()?;
    let idle_time = lock.metadata().ok()?.modified().ok()?.elapsed().ok()?;
    (idle_time > MAX_IDLE_TIME && lock.try_lock().is_ok()).then_some(lock)
}

/// The caller holds the stage's lock.
fn remove_stage(stage: &Path) -> io::Result<()> {
    let renamed = stage.with_extension(BEING_REMOVED);
    file_ops::remove(&renamed)?;
    fs::rename(stage, &renamed)?;
    file_ops::remove(&renamed)
}
