//! Keeps unreviewed lines out of the user's tree while a git hook runs there unconfined, and could run them.

use std::fs::{File, TryLockError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use crate::error::Failure;
use crate::repo::Project;

const RETRY_EVERY: Duration = Duration::from_millis(10);

/// Shared by every Galley in the project. Take it before any other lock of an apply.
pub(super) struct HookLock {
    _file: File,
}

impl HookLock {
    /// Hold it from the check that the tree is reviewed until the last hook has ended.
    pub fn for_hooks(project: &Project, cancel: &CancellationToken) -> Result<Self> {
        Self::take(project, cancel, File::try_lock_shared)
    }

    pub fn for_unreviewed_write(project: &Project, cancel: &CancellationToken) -> Result<Self> {
        Self::take(project, cancel, File::try_lock)
    }

    fn take(
        project: &Project,
        cancel: &CancellationToken,
        try_lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self> {
        let path = project.data.join("hooks.lock");
        let cannot_lock = || {
            format!("nothing was written, because {} cannot be locked; check its space and permissions", path.display())
        };
        let file = project.prepare_data().and_then(|()| File::create(&path)).with_context(cannot_lock)?;
        loop {
            match try_lock(&file) {
                Ok(()) => return Ok(Self { _file: file }),
                Err(TryLockError::WouldBlock) if cancel.is_cancelled() => bail!(Failure::cancelled()),
                Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY_EVERY),
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot_lock),
            }
        }
    }
}
