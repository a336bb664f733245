//! A task's scratch repository, and the hidden test that decides it.

use std::time::Duration;

use anyhow::{Context as _, Result};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::tasks::{Files, Task};
use crate::cli::commands::scratch_repository;
use crate::config::{Config, ConfinementChoice, SandboxSettings};
use crate::repo::{Layer, Mode, Project, RelPath, Version};
use crate::stage::{self, Command, Confinement, Stage, StageOptions, StageRole};

const TEST_TIME: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: usize = 64 << 10;

pub struct TaskProject<'a> {
    task: &'a Task,
    project: Project,
    config: Config,
    folder: TempDir,
}

impl<'a> TaskProject<'a> {
    /// The user's model and agent settings hold. Whatever would let a command out of the sandbox does not.
    pub fn new(task: &'a Task, user_config: &Config) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("galley-eval-")
            .tempdir()
            .context("cannot create a temporary folder; check TMPDIR")?;
        let at = |name: &str| folder.path().join(name);
        let files = task.files.iter().map(|(path, text)| (&**path, text.as_str()));
        scratch_repository::create(&at("project"), files, "Start").context("cannot create the task's repository")?;
        let project = Project::find(&at("project"), &at("data"), &at("cache"))?;

        let mut config = user_config.clone();
        config.inputs.project_root = project.root.clone();
        config.inputs.project_data = project.data.clone();
        config.settings.policy = Default::default();
        config.settings.test = Default::default();
        config.settings.mcp_servers = Default::default();
        let SandboxSettings { stage, confinement, cpu_secs, mem_mb, ref hidden, .. } = user_config.settings.sandbox;
        config.settings.sandbox =
            SandboxSettings { stage, confinement, cpu_secs, mem_mb, hidden: hidden.clone(), ..Default::default() };
        Ok(Self { task, project, config, folder })
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Runs the hidden test on the task's files with `changes` over them. Returns its output if it fails.
    pub fn run_hidden_test(&self, mut changes: Layer, cancel: &CancellationToken) -> Result<Option<String>> {
        let language = &self.task.language;
        let settings = &self.config.settings;
        changes.insert(RelPath::new(&language.test_file)?, file(&self.task.test));
        let options = StageOptions { settings: settings.clone(), folders: self.config.inputs.folders.clone() };
        let mut stage = Stage::open(&self.project, StageRole::Check, &options)?;
        stage.show(&changes)?;
        let is_open = settings.sandbox.confinement == ConfinementChoice::None;
        let confinement = if is_open { Confinement::Unconfined } else { Confinement::Confined };
        let mut output = Vec::new();
        let command = Command { confinement, ..Command::shell(&language.command, TEST_TIME) };
        let exit = stage.run(&command, cancel, &mut |piece| {
            output.extend_from_slice(piece);
            output.drain(..output.len().saturating_sub(MAX_OUTPUT_BYTES));
        });
        stage.collect()?;
        let exit = exit?;
        let output = String::from_utf8_lossy(&output);
        let passed = exit.is_success() && output.lines().any(|line| line == "PASSED");
        Ok((!passed).then(|| format!("{output}[{exit}]")))
    }
}

impl Drop for TaskProject<'_> {
    fn drop(&mut self) {
        // A stage has folders that a plain removal cannot enter.
        if let Err(error) = stage::remove_folder(self.folder.path()) {
            tracing::warn!("cannot remove a task's folder: {error}");
        }
    }
}

pub fn as_changes(files: &Files) -> Layer {
    files.iter().map(|(path, text)| (path.clone(), file(text))).collect()
}

fn file(text: &str) -> Option<Version> {
    Some(Version::new(Mode::PLAIN, text))
}
