//! `recall.md`, the agent's memory: the one file in the project that is written without a review.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::config::SharedConfig;
use crate::cancel;
use crate::config::SandboxMode;
use crate::repo::{Mode, Project, RelPath, Version, write_in_project};

pub const RECALL_FILE: &str = "recall.md";

pub struct RecallFile {
    project: Project,
    config: Arc<SharedConfig>,
    is_writable: bool,
}

impl RecallFile {
    pub(super) fn new(project: &Project, config: &Arc<SharedConfig>, is_writable: bool) -> Self {
        Self { project: project.clone(), config: config.clone(), is_writable }
    }

    /// Lets `change` edit the file's bytes, and writes them back if it succeeds.
    pub fn update<T>(&self, cancel: &CancellationToken, change: impl FnOnce(&mut Vec<u8>) -> Result<T>) -> Result<T> {
        ensure!(
            self.config.get().settings.policy.sandbox != SandboxMode::ReadOnly,
            "Nothing is remembered in a read-only sandbox. Go on without it."
        );
        ensure!(self.is_writable, "Nothing is remembered in this run. Go on without it.");
        // Another Galley may be writing to it too.
        self.project.prepare_data()?;
        let lock = File::create(self.project.data.join("recall.lock"))?;
        cancel::lock_file(&lock, cancel)?;

        let path = RelPath::new(RECALL_FILE)?;
        let old = self.project.read(&path)?.unwrap_or_else(|| Version::new(Mode::File(0o600), ""));
        ensure!(
            old.mode != Mode::Link && old.is_text(),
            "{RECALL_FILE} is a link or is not UTF-8 text, so it is left alone. Tell the user."
        );
        let mut bytes = old.bytes().to_vec();
        let outcome = change(&mut bytes)?;
        if bytes != old.bytes() {
            if let Some(git) = &self.project.git {
                git.exclude(&format!("/{RECALL_FILE}")).context("cannot have git ignore the memory")?;
            }
            write_in_project(&self.project.root.join(&path), &bytes)
                .with_context(|| format!("cannot write {RECALL_FILE}"))?;
        }
        Ok(outcome)
    }
}
