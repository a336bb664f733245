//! Where commands run: a confined view of the user's tree with a set of changes laid over it.
//!
//! A stage is a cache. Deleting one loses only build products and ignored files that the user has not taken.

mod backend;
mod changes;
mod folder;
mod home;
mod installs;
mod mirror;
// Tests compile it everywhere, so that it keeps step with `overlay`.
#[cfg(any(test, not(target_os = "linux")))]
mod no_overlay;
#[cfg(target_os = "linux")]
mod overlay;
mod owner;
mod probe;
mod sandbox;
#[cfg(test)]
mod tests;

use std::fmt;
use std::fs;
use std::io::PipeWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::config::{Folders, Settings};
use crate::draft::{Dropped, DroppedKind, NoteKind, Proposal};
use crate::repo::credentials::Exposure;
use crate::repo::{Layer, Project, ReadError, RelPath, Version};
use backend::{Backend, Job};
use changes::audit::Audit;
pub use changes::classify::users_ignored_files;
use changes::git_leftovers::Leftover;
use folder::StageFolder;
pub use folder::remove as remove_folder;
pub use installs::dependencies::{install_command, packages_beside};
use installs::{Installs, Loans};
#[cfg(not(target_os = "linux"))]
use no_overlay as overlay;
pub use owner::{release_session_stages, remove_session_stages};
use probe::Kind;
pub use probe::{Enforcement, probe};
use sandbox::access::Access;
pub use sandbox::boundary::{Boundary, Visibility};
use sandbox::environment;
use sandbox::limits::{DiskGauge, Limits};
use sandbox::process::{self, Program};
pub use sandbox::remembered;
use sandbox::stand_ins::StandIns;

/// Each use has stages of its own, so that one's build products never answer for another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageRole {
    Agent,
    /// Testing a selection of lines. Whatever a command changes in the source is dropped.
    Check,
    /// The user's own commands.
    User,
    /// Hooks that reach the outside, which must not wait for the user's commands.
    UnconfinedHook,
}

/// What a stage needs to know of the user and their settings.
#[derive(Clone, Debug)]
pub struct StageOptions {
    pub settings: Settings,
    pub folders: Folders,
}

/// How much of the machine a command gets. The project is the stage's view of it either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confinement {
    Confined,
    /// The network, the user's home and their variables, for real.
    Unconfined,
}

impl Confinement {
    pub fn of(confined: bool) -> Self {
        if confined { Self::Confined } else { Self::Unconfined }
    }
}

#[derive(Clone, Debug)]
pub struct Command {
    /// The program, then its arguments.
    pub arguments: Vec<String>,
    /// Relative to the project's root.
    pub folder: PathBuf,
    pub timeout: Option<Duration>,
    pub confinement: Confinement,
    /// Hands over Galley's own stdin, stdout and stderr, instead of no input and captured output.
    pub interactive: bool,
    pub extras: Extras,
}

/// What one command gets beyond what the settings give to all.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    pub variables: Vec<(String, String)>,
    /// Variables that it does not get even outside the sandbox, unless the settings let them through.
    pub withheld: Vec<String>,
    /// Its own files, which may lie in a hidden folder.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Closed paths that the user opened for the session. What is hidden in them stays so.
    pub opened: Vec<PathBuf>,
    /// Scripts and programs that the user named, which may be in their home folder.
    pub programs: Vec<PathBuf>,
    pub input: Vec<u8>,
    /// Takes stdout, so that only stderr is captured.
    pub stdout: Option<Arc<PipeWriter>>,
    pub builds: Builds,
}

/// What a check starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Builds {
    /// Nothing that an earlier command left, since the user may have saved anything meanwhile.
    #[default]
    Fresh,
    /// What the last command built from the same layer. For the later steps of one check.
    Reused,
}

impl Command {
    /// A confined program, run from the project's root.
    pub fn program(arguments: Vec<String>, timeout: Duration) -> Self {
        let (folder, extras) = Default::default();
        Self {
            arguments,
            folder,
            timeout: Some(timeout),
            confinement: Confinement::Confined,
            interactive: false,
            extras,
        }
    }
    /// A confined shell line, run from the project's root.
    pub fn shell(line: &str, timeout: Duration) -> Self {
        // Models write for bash, whatever the user's own shell is.
        let shell = if process::find_program("bash").is_some() { "bash" } else { "sh" };
        Self::program([shell, "-c", line].map(str::to_owned).into(), timeout)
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
    CpuLimit {
        secs: u64,
    },
    MemoryLimit {
        mb: u64,
    },
    ProcessLimit {
        count: usize,
    },
    OutputLimit {
        mb: u64,
    },
    DiskLimit {
        mb: u64,
    },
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
            Self::TimedOut { secs } => {
                write!(formatter, "stopped at the time limit of {secs} s (sandbox.timeout_secs sets it)")
            }
            Self::CpuLimit { secs } => {
                write!(formatter, "stopped at the limit of {secs} s of processor time (sandbox.cpu_secs raises it)")
            }
            Self::MemoryLimit { mb } => {
                write!(formatter, "stopped at the memory limit of {mb} MiB (sandbox.mem_mb raises it)")
            }
            Self::ProcessLimit { count } => {
                write!(formatter, "stopped at the fixed limit of {count} processes (start fewer at one time)")
            }
            Self::OutputLimit { mb } => {
                write!(formatter, "stopped at the fixed output limit of {mb} MiB (send the output to a file instead)")
            }
            Self::DiskLimit { mb } => write!(
                formatter,
                "stopped at the stage's disk limit of {mb} MiB, so its build products are dropped (sandbox.disk_mb raises it)"
            ),
            Self::Cancelled => formatter.write_str("cancelled"),
        }
    }
}

/// What the last command changed.
#[derive(Debug, Default)]
pub struct Collected {
    pub proposals: Vec<Proposal>,
    /// The topmost ignored paths that the stage holds. They warm the next build, and are not proposed.
    pub outputs: Vec<RelPath>,
    /// The proposals that a person has to decide on, and why.
    pub flags: Vec<(RelPath, NoteKind)>,
    /// What is neither proposed nor plainly a build product.
    pub dropped: Vec<Dropped>,
    /// Ignored paths that were dropped earlier, and are gone from the stage now.
    pub withdrawn: Vec<RelPath>,
}

/// The machine cannot give a stage of the kind asked for.
#[derive(Debug, thiserror::Error)]
#[error("sandbox_unavailable: {0}")]
pub struct Unavailable(pub String);

pub struct Stage {
    // Declared first, so that it is dropped while the folder is still locked.
    backend: Box<dyn Backend>,
    folder: StageFolder,
    project: Project,
    role: StageRole,
    options: StageOptions,
    /// Why `Confinement::Confined` cannot be honoured.
    refusal: Option<String>,
    /// The layer that was last shown.
    layer: Option<Layer>,
    stand_ins: StandIns,
    installs: Installs,
    loans: Loans,
    /// For the next `show` only.
    builds: Builds,
    disk: DiskGauge,
    audit: Audit,
}

impl Stage {
    /// A stage for commands that belong to no session.
    pub fn open(project: &Project, role: StageRole, options: &StageOptions) -> Result<Self> {
        Self::open_for("no session", project, role, options)
    }

    /// The session's stage, as it left it. Its first one starts with another session's build caches, if any are free.
    pub fn open_for(session: &str, project: &Project, role: StageRole, options: &StageOptions) -> Result<Self> {
        let choice = probe::choose(project, options).map_err(Unavailable)?;
        let folder = StageFolder::claim(project, role, choice.kind, session)?;
        let backend = match choice.kind {
            Kind::Overlay => overlay::open(project, role, &folder)?,
            Kind::Copy => Box::new(mirror::Copy::open(project, &folder)?),
        };
        let mut stage = Self {
            installs: Installs::new(&folder, choice.kind, &project.root, backend.as_ref()),
            backend,
            project: project.clone(),
            role,
            options: options.clone(),
            refusal: choice.confinement.err(),
            layer: None,
            stand_ins: StandIns::new(),
            loans: Loans::new(&folder, session, choice.kind),
            builds: Builds::Fresh,
            disk: DiskGauge::new(&folder, &options.settings.sandbox),
            audit: Audit::new(project, &folder),
            folder,
        };
        if !owner::belongs_to(&stage.folder, session) {
            stage.take_over(session).context("cannot clear the stage")?;
        }
        Ok(stage)
    }

    /// Leaves only the caches whose tools check them against the source, and none of another session's packages,
    /// deletions or data.
    fn take_over(&mut self, session: &str) -> std::io::Result<()> {
        let files = self.backend.files();
        let root = self.project.root.clone();
        let is_cache = |path: &RelPath| {
            let is_tagged =
                files.join(path).join("CACHEDIR.TAG").exists() && !files.join(path).join("pyvenv.cfg").exists();
            folder::is_folder(&files.join(path)) && (is_tagged || is_cargos(&files, &root, path))
        };
        self.drop_kept(is_cache)?;
        self.backend.outputs().iter().try_for_each(|cache| owner::forget_deletions(&files.join(cache)))?;
        self.installs.forget()?;
        // Tools install into the home folder's caches too. Tests only build there.
        if self.role != StageRole::Check {
            folder::remove(&self.folder.join("caches"))?;
        }
        owner::assign(&self.folder, session)
    }

    /// Says what the next `show` on a check's stage is to do with the last command's build products.
    pub fn set_builds(&mut self, builds: Builds) {
        self.builds = builds;
    }

    /// Makes the next command see the user's tree with `layer` over it, and nothing of earlier layers.
    pub fn show(&mut self, layer: &Layer) -> Result<()> {
        let is_next_step = std::mem::take(&mut self.builds) == Builds::Reused && self.layer.as_ref() == Some(layer);
        let mut offer = None;
        if self.role == StageRole::Check && !is_next_step {
            let offered = self.loans.offer(self.project.view(layer)).context("cannot read the session's packages")?;
            let borrowed = self.loans.renew(&offered, &self.backend.files());
            self.forget_builds(&borrowed).context("cannot clear the stage")?;
            offer = Some(offered);
        }
        self.lay(layer)?;
        if let Some(offer) = offer {
            self.loans
                .lay(offer, &self.project.root, self.backend.as_mut())
                .context("cannot copy the session's packages; check the disk's free space")?;
        }
        self.layer = Some(layer.clone());
        Ok(())
    }

    fn lay(&mut self, layer: &Layer) -> Result<()> {
        let shown = self.stand_ins.lay_over(&self.project, &self.options, layer);
        self.backend.show(&shown).context("cannot lay the draft on the stage; check the disk's free space")
    }

    /// Says what confined commands get of credential files, from the next `show` on.
    pub fn set_exposure(&mut self, exposure: Exposure) {
        self.stand_ins.set_exposure(exposure);
    }

    /// The files in which the last command had stand-ins for secrets.
    pub fn stand_in_files(&self) -> &[RelPath] {
        self.stand_ins.files()
    }

    /// Runs a command to its end, handing its output to `output` as it comes, and now and then an empty piece.
    /// Call `collect` afterwards, whatever the outcome.
    ///
    /// Fails with `Unavailable` if the command is to be confined and cannot be.
    pub fn run(
        &mut self,
        command: &Command,
        cancel: &CancellationToken,
        output: &mut dyn FnMut(&[u8]),
    ) -> Result<Exit> {
        let confined = command.confinement == Confinement::Confined;
        if let Some(refusal) = self.refusal.as_ref().filter(|_| confined) {
            bail!(Unavailable(refusal.clone()));
        }
        if self.stand_ins.set_confinement(command.confinement) || self.layer.is_none() {
            self.lay(&self.layer.clone().unwrap_or_default())?;
        }
        let folder: PathBuf = self.project.root.join(&command.folder).components().collect();
        let variables = environment::for_command(command, &folder, &self.options);
        let access =
            Access::new(&self.project, &self.options, &self.folder, self.stand_ins.closed(), command, &variables);
        let program = Program {
            arguments: command.arguments.iter().map(Into::into).collect(),
            variables,
            folder,
            interactive: command.interactive,
            input: process::input_file(&command.extras.input, &self.folder).context("cannot write to the stage")?,
            answer: command.extras.stdout.clone(),
        };
        self.installs.before_command(&command.arguments);
        if self.role != StageRole::Check {
            self.audit.before_command(command, self.layer.as_ref().unwrap_or(&Layer::new()), self.backend.as_mut());
        }
        let limits = Limits::start(command, &self.options.settings.sandbox, &mut self.disk);
        let _terminal = command.interactive.then(process::Terminal::lend);
        let child = self.backend.spawn(Job { program, access, confined })?;
        let is_elsewhere = self.backend.view_root() != self.project.root;
        let mut renamer = is_elsewhere.then(|| mirror::Renamer::new(&mirror::top(&self.folder).join(""), "/".as_ref()));
        let exit = process::supervise(child, limits, cancel, &mut |piece| {
            self.audit.watch(piece);
            match &mut renamer {
                Some(renamer) => output(&renamer.pass(piece)),
                None => output(piece),
            }
        });
        if let Some(renamer) = &mut renamer {
            output(&renamer.finish());
        }
        self.audit.ended(exit.as_ref().ok().copied());
        exit
    }

    /// Takes what the last command changed in the source off the stage.
    pub fn collect(&mut self) -> Result<Collected> {
        let git = self.project.git.as_ref().filter(|_| self.role != StageRole::Check);
        let leftover = git.and_then(|git| Leftover::find(git, &self.folder, &self.backend.files()));
        let mut collected = self.backend.collect().context("cannot read what the command changed")?;
        if let Some(leftover) = leftover {
            leftover.account_for(&mut collected);
        }
        self.stand_ins.restore(&self.project, &mut collected);
        if self.role == StageRole::Check {
            self.audit.keep_only_source(self.layer.as_ref().unwrap_or(&Layer::new()), &*self.backend, &mut collected);
        } else {
            self.audit.after_command(self.layer.as_ref().unwrap_or(&Layer::new()), &*self.backend, &mut collected);
        }
        if collected.dropped.iter().any(|dropped| dropped.kind == DroppedKind::Ignored) {
            // Failing to reserve the stage only lets a later session clear it before the user takes the file.
            let _ = owner::reserve(&self.folder);
        }
        if let (StageRole::Agent | StageRole::User, Some(shown)) = (self.role, &self.layer) {
            self.installs
                .after_command(self.project.view(shown), &collected.proposals, self.backend.as_mut())
                .context("cannot write to the stage; check the disk's free space")?;
        }
        if self.disk.take_overflow() {
            self.drop_kept(|_| false).context("cannot clear the stage")?;
            folder::remove(&self.folder.join("caches")).context("cannot clear the stage")?;
            collected.outputs.clear();
        }
        self.folder.sweep_others_once();
        Ok(collected)
    }

    /// What commands did to dependency folders that applying `layer` and installing would not do, each as a phrase.
    pub fn unshared_packages(&mut self, layer: &Layer) -> Result<Vec<String>> {
        let view = self.project.view(layer);
        self.installs.unshared(view, self.backend.as_mut()).context("cannot read the stage's packages")
    }

    /// Whether `unshared_packages` is cheap enough to ask after each command.
    pub fn has_few_packages(&self) -> bool {
        self.installs.is_quick()
    }

    /// A file that a command wrote to an ignored path.
    pub fn read_output(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        self.backend.read_output(path)
    }

    /// What commands wrote at or below an ignored `path`, as changes to the user's files.
    pub fn take_ignored(&mut self, path: &RelPath, layer: &Layer) -> Result<Vec<Proposal>> {
        self.audit.take(path, layer, self.backend.as_mut())
    }

    /// Why the last command may have run the user's own code in place of what was shown.
    pub fn caveat(&self) -> Option<String> {
        self.backend.caveat()
    }

    /// A Makefile that misses a dependency would let a build of other lines answer for these. Cargo knows
    /// every input of its outputs, so its folder stays, as do the `borrowed` packages.
    fn forget_builds(&mut self, borrowed: &[RelPath]) -> std::io::Result<()> {
        let files = self.backend.files();
        let root = self.project.root.clone();
        self.drop_kept(|path| borrowed.contains(path) || is_cargos(&files, &root, path))
    }

    fn drop_kept(&mut self, stays: impl Fn(&RelPath) -> bool) -> std::io::Result<()> {
        let files = self.backend.files();
        let (staying, going): (Vec<RelPath>, Vec<RelPath>) =
            std::mem::take(self.backend.outputs()).into_iter().partition(stays);
        *self.backend.outputs() = staying;
        going.iter().try_for_each(|path| folder::remove_below(&files, path))?;
        folder::remove(&self.folder.join("tmp"))
    }
}

/// Whether `path` is Cargo's build folder, in the stage's `files` or in the user's tree.
fn is_cargos(files: &Path, root: &Path, path: &RelPath) -> bool {
    let is_marked = |top: &Path| fs::exists(top.join(path).join(".rustc_info.json")).unwrap_or(false);
    folder::is_folder(&files.join(path)) && (is_marked(files) || is_marked(root))
}
