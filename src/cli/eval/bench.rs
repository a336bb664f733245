//! A task's scratch repository, and the hidden test that decides it.

use std::time::Duration;

use anyhow::{Context as _, Result};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::tasks::{Files, Task};
use crate::cli::demo::create_repository;
use crate::config::{Config, ConfinementChoice, SandboxSettings};
use crate::repo::{Layer, Mode, Project, RelPath, Version};
use crate::stage::{self, Command, Purpose, Reach, Stage, StageOptions};

const TEST_TIME: Duration = Duration::from_secs(60);
const KEPT_OUTPUT_BYTES: usize = 64 << 10;

pub struct Bench<'a> {
    task: &'a Task,
    pub project: Project,
    pub config: Config,
    folder: TempDir,
}

impl<'a> Bench<'a> {
    /// The user's model and agent settings hold. Whatever would let a command out of the sandbox does not.
    pub fn new(task: &'a Task, users: &Config) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("galley-eval-")
            .tempdir()
            .context("cannot create a temporary folder; check TMPDIR")?;
        let at = |name: &str| folder.path().join(name);
        let files = task.files.iter().map(|(path, text)| (&**path, text.as_str()));
        create_repository(&at("project"), files, "Start").context("cannot create the task's repository")?;
        let project = Project::find(&at("project"), &at("data"), &at("cache"))?;

        let mut config = users.clone();
        config.inputs.project_root = project.root.clone();
        config.inputs.project_data = project.data.clone();
        (config.settings.policy, config.settings.test, config.settings.mcp_servers) = Default::default();
        let SandboxSettings { stage, confinement, cpu_secs, mem_mb, ref hidden, .. } = users.settings.sandbox;
        config.settings.sandbox =
            SandboxSettings { stage, confinement, cpu_secs, mem_mb, hidden: hidden.clone(), ..Default::default() };
        Ok(Self { task, project, config, folder })
    }

    /// Runs the hidden test on the task's files with `changes` over them. Gives its output if it fails.
    pub fn failure(&self, mut changes: Layer, cancel: &CancellationToken) -> Result<Option<String>> {
        let language = &self.task.language;
        let settings = &self.config.settings;
        changes.insert(RelPath::new(&language.test_file)?, file(&self.task.test));
        let options = StageOptions { settings: settings.clone(), folders: self.config.inputs.folders.clone() };
        let mut stage = Stage::open(&self.project, Purpose::Check, &options)?;
        stage.show(&changes)?;
        let is_open = settings.sandbox.confinement == ConfinementChoice::None;
        let reach = if is_open { Reach::Open } else { Reach::Confined };
        let mut output = Vec::new();
        let command = Command { reach, ..Command::shell(&language.command, TEST_TIME) };
        let exit = stage.run(&command, cancel, &mut |piece| {
            output.extend_from_slice(piece);
            output.drain(..output.len().saturating_sub(KEPT_OUTPUT_BYTES));
        });
        stage.collect()?;
        let exit = exit?;
        let output = String::from_utf8_lossy(&output);
        let passed = exit.is_success() && output.lines().any(|line| line == "PASSED");
        Ok((!passed).then(|| format!("{output}[{exit}]")))
    }
}

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        // A stage has folders that a plain removal cannot enter.
        let _ = stage::remove_folder(self.folder.path());
    }
}

pub fn as_changes(files: &Files) -> Layer {
    files.iter().map(|(path, text)| (path.clone(), file(text))).collect()
}

fn file(text: &str) -> Option<Version> {
    Some(Version::new(Mode::PLAIN, text))
}
