//! Where commands run: a confined view of the user's tree with a set of changes laid over it.
//!
//! A stage is a cache. Deleting one loses nothing but build products.

mod folder;
mod overlay;
mod process;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::config::{Folders, Net, Settings};
use crate::draft::Proposal;
use crate::repo::{Layer, Project, ReadError, RelPath, Version};
use folder::StageFolder;
use overlay::Overlay;

/// Each use has stages of its own, so that one's build products never answer for another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Agent,
    /// Testing a selection of lines. Whatever a command changes in the source is dropped.
    Check,
    /// The user's own commands.
    User,
}

/// What a stage needs to know of the user and their settings.
#[derive(Clone, Debug)]
pub struct StageOptions {
    pub settings: Settings,
    pub folders: Folders,
}

/// How much of the machine a command gets. The project is the stage's view of it either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Confined,
    /// The network, the user's home and their variables, for real.
    Open,
}

#[derive(Clone, Debug)]
pub struct Command {
    /// The program, then its arguments.
    pub arguments: Vec<String>,
    /// Relative to the project's root.
    pub folder: PathBuf,
    pub timeout: Option<Duration>,
    pub reach: Reach,
    /// Hands over Galley's own stdin, stdout and stderr, instead of no input and captured output.
    pub interactive: bool,
}

impl Command {
    /// A confined shell line, run from the project's root.
    pub fn shell(line: &str, timeout: Duration) -> Self {
        // Models write for bash, whatever the user's own shell is.
        let shell = if process::find_program("bash").is_some() { "bash" } else { "sh" };
        Self {
            arguments: [shell, "-c", line].map(str::to_owned).into(),
            folder: PathBuf::new(),
            timeout: Some(timeout),
            reach: Reach::Confined,
            interactive: false,
        }
    }
}

/// How a command ended. None of its processes is left by then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// As a shell reports it: 128 and up for a signal.
    Code(i32),
    TimedOut {
        secs: u64,
    },
    Cancelled,
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::TimedOut { secs } => write!(formatter, "stopped at the time limit of {secs} s"),
            Self::Cancelled => formatter.write_str("cancelled"),
        }
    }
}

/// What the last command changed.
#[derive(Debug, Default)]
pub struct Collected {
    pub proposals: Vec<Proposal>,
    /// The topmost ignored paths that the stage holds. They warm the next build, and are not proposed.
    pub kept: Vec<RelPath>,
    /// Changes that a draft cannot hold, each as a sentence.
    pub left_out: Vec<String>,
}

/// The machine cannot give a stage of the kind asked for.
#[derive(Debug, thiserror::Error)]
#[error("sandbox_unavailable: {0}")]
pub struct Unavailable(pub String);

pub struct Stage {
    overlay: Overlay,
    options: StageOptions,
}

impl Stage {
    /// Takes a stage that no one else is using, with whatever build products it has from before.
    pub fn open(project: &Project, purpose: Purpose, options: &StageOptions) -> Result<Self> {
        let folder = StageFolder::claim(project, purpose)?;
        Ok(Self { overlay: Overlay::open(project.clone(), purpose, folder)?, options: options.clone() })
    }

    /// Makes the next command see the user's tree with `layer` over it, and nothing of earlier layers.
    pub fn show(&mut self, layer: &Layer) -> Result<()> {
        self.overlay.show(layer)
    }

    /// Runs a command to its end, handing its output to `output` as it comes, and now and then an empty piece.
    /// Call `collect` afterwards, whatever the outcome.
    pub fn run(
        &mut self,
        command: &Command,
        cancel: &CancellationToken,
        output: &mut dyn FnMut(&[u8]),
    ) -> Result<Exit> {
        let sandbox = &self.options.settings.sandbox;
        let timeout = command.timeout.map(|asked| sandbox.timeout_secs.map_or(asked, Duration::from));
        let network = command.reach == Reach::Open || sandbox.net == Net::Full;
        let child = self.overlay.spawn(command, &self.options, network)?;
        process::supervise(child, timeout, cancel, output)
    }

    /// Takes what the last command changed in the source off the stage.
    pub fn collect(&mut self) -> Result<Collected> {
        self.overlay.collect()
    }

    /// A file that a command wrote to an ignored path.
    pub fn read_kept(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        self.overlay.read_kept(path)
    }
}
