//! A session's stages: one for each purpose, opened when first needed and used by one command at a time.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio_util::sync::CancellationToken;

use super::config::SharedConfig;
use crate::cancel::{self, retry_until_cancelled};
use crate::error::Failure;
use crate::journal::Recorder;
use crate::repo::{Project, RelPath, Version};
use crate::stage::{Stage, StageRole};

struct OpenStage {
    stage: Stage,
    /// The settings that it was opened under. It is opened again when they change.
    settings: String,
}

pub(super) struct Stages {
    project: Project,
    session: String,
    config: Arc<SharedConfig>,
    /// Indexed by `StageRole`.
    open: [Mutex<Option<OpenStage>>; 4],
    /// Each command whose changes will join the draft holds a read lock. A pause holds the write lock.
    uncollected: RwLock<()>,
}

impl Stages {
    pub fn new(project: &Project, recorder: &Recorder, config: &Arc<SharedConfig>) -> Self {
        Self {
            project: project.clone(),
            session: recorder.read(|state| state.session.clone()),
            config: config.clone(),
            open: Default::default(),
            uncollected: RwLock::default(),
        }
    }

    /// Waits until the stage is free, opens it if need be, and runs `work` on it.
    pub fn with<T>(
        &self,
        role: StageRole,
        cancel: &CancellationToken,
        work: impl FnOnce(&mut Stage) -> Result<T>,
    ) -> Result<T> {
        let mut slot = cancel::lock(&self.open[role as usize], cancel)?;
        let options = self.config.stage_options();
        let settings = serde_json::to_string(&(&options.settings.sandbox, &options.settings.secrets))?;
        let mut open = match slot.take().filter(|open| open.settings == settings) {
            Some(open) => open,
            None => {
                let stage = Stage::open_for(&self.session, &self.project, role, &options)?;
                OpenStage { stage, settings }
            }
        };
        // After a failure or a panic the stage's state is unknown, so it is not put back. Opening it puts it in order.
        let outcome = work(&mut open.stage)?;
        *slot = Some(open);
        Ok(outcome)
    }

    /// Waits until the stage is free, and runs `work` on it only if a command has opened it.
    pub fn if_open<T>(
        &self,
        role: StageRole,
        cancel: &CancellationToken,
        work: impl FnOnce(&mut Stage) -> T,
    ) -> Result<Option<T>, Failure> {
        Ok(cancel::lock(&self.open[role as usize], cancel)?.as_mut().map(|open| work(&mut open.stage)))
    }

    /// A file that a command wrote to an ignored path.
    pub fn read_ignored(&self, role: StageRole, path: &RelPath, cancel: &CancellationToken) -> Result<Option<Version>> {
        Ok(self.if_open(role, cancel, |stage| stage.read_ignored(path))?.transpose()?.flatten())
    }

    /// Keeps a pause waiting for as long as the guard lives.
    pub fn delay_pause(&self, cancel: &CancellationToken) -> Result<RwLockReadGuard<'_, ()>, Failure> {
        retry_until_cancelled(cancel, |wait| self.uncollected.try_read_for(wait))
    }

    pub fn pause(&self, cancel: &CancellationToken) -> Result<RwLockWriteGuard<'_, ()>, Failure> {
        retry_until_cancelled(cancel, |wait| self.uncollected.try_write_for(wait))
    }

    pub fn is_busy(&self) -> bool {
        self.uncollected.is_locked()
    }
}
