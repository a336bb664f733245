//! Where commands run: a confined view of the user's tree with a set of changes laid over it.
//!
//! A stage is a cache. Deleting one loses only its *build outputs*: what commands wrote to ignored paths.
//!
//! | Module | Job |
//! |---|---|
//! | `overlay`, `mirror` | The two back ends, which make the view and find what a command did to it |
//! | `sandbox` | What a command may reach, and starting it within those bounds |
//! | `home` | Which private folders are closed, and which toolchains and caches in them are open |
//! | `changes` | Whether a change is proposed, flagged, named as dropped, or a build product |
//! | `git_folder` | The task's own git folder, which commands find in the place of the user's |
//! | `installs` | What package managers wrote, and which of it a check may use |

mod backend;
mod changes;
mod command;
mod exit;
mod file_ops;
mod folder;
mod git_folder;
mod home;
mod installs;
mod mirror;
// Tests compile it everywhere, so that it keeps step with `overlay`.
#[cfg(any(test, not(target_os = "linux")))]
mod no_overlay;
mod options;
#[cfg(target_os = "linux")]
mod overlay;
mod owner;
mod probe;
mod program_path;
mod records;
mod sandbox;
mod stamp;
#[cfg(test)]
mod tests;
mod unavailable;
mod whiteout;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use crate::draft::{DroppedKind, GitChanges, Proposal};
use crate::repo::credentials::Exposure;
use crate::repo::{Layer, Project, ReadError, RelPath, Version};
use backend::{Backend, BackendKind, Invocation};
pub use changes::Collected;
use changes::audit::Audit;
pub use changes::classify::users_ignored_files;
use changes::git_leftovers::GitLeftovers;
pub use command::{Builds, Command, Confinement};
pub use exit::Exit;
use file_ops::is_folder;
pub use file_ops::remove as remove_folder;
use folder::StageFolder;
pub use folder::{release_session_stages, remove_session_stages};
use git_folder::GitFolder;
pub use home::path_dependencies_of;
pub use installs::dependencies::{CACHE_FOLDERS, holds_packages, install_command, install_markers, site_packages};
use installs::{InstallRecorder, SharedPackages};
use mirror::{MirrorBackend, PathTranslator};
#[cfg(not(target_os = "linux"))]
use no_overlay as overlay;
pub use options::{StageOptions, StageRole};
pub use probe::{Enforcement, probe};
use sandbox::access::Access;
pub use sandbox::boundary::{Boundary, Visibility};
use sandbox::environment;
use sandbox::limits::{DiskGauge, Limits};
pub use sandbox::lookups::Lookups;
use sandbox::process::{self, Program, SavedTerminal};
pub use sandbox::remembered;
use sandbox::stand_ins::StandIns;
use unavailable::refused;

const CANNOT_CLEAR: &str = "cannot clear the stage";
const CANNOT_LAY_OUT_GIT: &str =
    "cannot prepare the task's git folder; check the disk's free space, or discard the task's history";

pub struct Stage {
    // Declared first, so that it is dropped while the folder is still locked.
    backend: Box<dyn Backend>,
    kind: BackendKind,
    folder: StageFolder,
    project: Project,
    role: StageRole,
    options: StageOptions,
    /// Why commands cannot be confined, if they cannot.
    no_sandbox_reason: Option<String>,
    /// The layer that was last shown.
    layer: Option<Layer>,
    git_folder: Option<GitFolder>,
    stand_ins: StandIns,
    installs: InstallRecorder,
    shared_packages: SharedPackages,
    /// For the next `show` only.
    builds: Builds,
    disk: DiskGauge,
    audit: Audit,
    /// Of the last command, if that was confined.
    access_caveat: Option<String>,
}

impl Stage {
    /// A stage for commands that belong to no session.
    pub fn open(project: &Project, role: StageRole, options: &StageOptions) -> Result<Self> {
        Self::open_for("no session", project, role, options)
    }

    /// The session's stage, as the session left it. A new one starts with another session's build caches, if any are free.
    pub fn open_for(session: &str, project: &Project, role: StageRole, options: &StageOptions) -> Result<Self> {
        let probe::Choice { kind, sandbox } = probe::choose(project, options).map_err(refused)?;
        let folder = StageFolder::claim(project, role, kind, session)?;
        tracing::debug!("opening the stage {}", folder.display());
        let backend = match kind {
            BackendKind::Overlay => overlay::open(project, role, &folder)?,
            BackendKind::Mirror => Box::new(MirrorBackend::open(project, &folder)?),
        };
        let mut stage = Self {
            installs: InstallRecorder::new(&folder, kind, &project.root, backend.as_ref()),
            git_folder: project.git.as_ref().map(|git| GitFolder::new(git, backend.git_places(git), role)),
            backend,
            kind,
            project: project.clone(),
            role,
            options: options.clone(),
            no_sandbox_reason: sandbox.err(),
            layer: None,
            stand_ins: StandIns::new(),
            shared_packages: SharedPackages::new(&folder, session, kind),
            builds: Builds::Fresh,
            disk: DiskGauge::new(&folder, &options.settings.sandbox),
            audit: Audit::new(project, &folder),
            access_caveat: None,
            folder,
        };
        if !owner::belongs_to(&stage.folder, session) {
            stage.take_over(session).context(CANNOT_CLEAR)?;
        }
        Ok(stage)
    }

    /// Removes another session's packages, deletions and data. Only caches whose tools check them against the source stay.
    fn take_over(&mut self, session: &str) -> io::Result<()> {
        let files = self.backend.files();
        let root = self.project.root.clone();
        self.retain_build_outputs(|path| is_tagged_cache(&files.join(path)) || is_cargo_target(&files, &root, path))?;
        for cache in self.backend.build_outputs() {
            whiteout::clear_all(&files.join(cache))?;
        }
        self.installs.forget()?;
        // Tools install into the home folder's caches too. Tests only build there.
        if self.role != StageRole::Check {
            file_ops::remove(&self.folder.join("caches"))?;
        }
        owner::assign(&self.folder, session)
    }

    /// Sets what the next `show` on a check's stage is to do with the last command's build products.
    pub fn set_builds(&mut self, builds: Builds) {
        self.builds = builds;
    }

    /// Makes the next commands see the user's repository with `changes` over it.
    pub fn show_git(&mut self, changes: &Arc<GitChanges>) {
        if let Some(git_folder) = &mut self.git_folder {
            git_folder.show(changes);
        }
    }

    /// Makes the next command see the user's tree with `layer` over it, and nothing of earlier layers.
    pub fn show(&mut self, layer: &Layer) -> Result<()> {
        let reuses_builds = std::mem::take(&mut self.builds) == Builds::Reused && self.layer.as_ref() == Some(layer);
        if self.role == StageRole::Check && !reuses_builds {
            self.show_for_new_check(layer)?;
        } else {
            self.show_with_stand_ins(layer)?;
        }
        self.layer = Some(layer.clone());
        Ok(())
    }

    /// Also drops earlier builds, and adds the session's packages that `layer`'s manifests ask for.
    fn show_for_new_check(&mut self, layer: &Layer) -> Result<()> {
        let files = self.backend.files();
        let root = self.project.root.clone();
        let wanted =
            self.shared_packages.wanted_by(self.project.view(layer)).context("cannot read the session's packages")?;
        let up_to_date = self.shared_packages.retain_up_to_date(&wanted, &files);
        // If a Makefile misses a dependency, a build of other lines would pass for a build of these. Cargo knows every
        // input of its outputs, so its folder can stay.
        self.retain_build_outputs(|path| up_to_date.contains(path) || is_cargo_target(&files, &root, path))
            .context(CANNOT_CLEAR)?;
        self.show_with_stand_ins(layer)?;
        self.shared_packages
            .copy_in(wanted, &root, self.backend.as_mut())
            .context("cannot copy the session's packages; check the disk's free space")
    }

    fn show_with_stand_ins(&mut self, layer: &Layer) -> Result<()> {
        let shown = self.stand_ins.add_to(&self.project, &self.options, layer);
        self.backend.show(&shown).context("cannot lay the draft on the stage; check the disk's free space")
    }

    /// Sets what confined commands get of credential files, from the next `show` on.
    pub fn set_exposure(&mut self, exposure: Exposure) {
        self.stand_ins.set_exposure(exposure);
    }

    /// The files in which the last command had stand-ins for secrets.
    pub fn stand_in_files(&self) -> &[RelPath] {
        self.stand_ins.files()
    }

    /// Those of `stand_in_files` that the last check opened. Call it before `collect`, which may open them too.
    pub fn take_opened_stand_ins(&mut self) -> Vec<RelPath> {
        self.stand_ins.take_opened()
    }

    /// Runs a command to its end. `output` gets what it prints as that comes, and an empty piece during each pause.
    /// Call `collect` afterwards, whatever the outcome.
    ///
    /// Fails with `SandboxUnavailable` if the command is to be confined and cannot be.
    pub fn run(
        &mut self,
        command: &Command,
        cancel: &CancellationToken,
        output: &mut dyn FnMut(&[u8]),
    ) -> Result<Exit> {
        if command.confinement == Confinement::Confined
            && let Some(reason) = &self.no_sandbox_reason
        {
            bail!(refused(reason));
        }
        // Only a confined command gets stand-ins.
        if self.stand_ins.confinement() != command.confinement || self.layer.is_none() {
            self.stand_ins.set_confinement(command.confinement);
            self.show_with_stand_ins(&self.layer.clone().unwrap_or_default())?;
        }
        let invocation = self.invocation_of(command)?;
        if let Some(git_folder) = &mut self.git_folder {
            git_folder.lay_out(command, &invocation.access).context(CANNOT_LAY_OUT_GIT)?;
        }
        if self.kind == BackendKind::Mirror {
            self.lay_out_submodules(command, &invocation.access).context(CANNOT_LAY_OUT_GIT)?;
        }
        self.access_caveat = invocation.access.caveat().filter(|_| command.confinement == Confinement::Confined);
        self.installs.before_command(&command.arguments);
        if self.role != StageRole::Check {
            self.audit.before_command(command, self.layer.as_ref().unwrap_or(&Layer::new()), self.backend.as_ref());
        }
        let mut translator = (self.kind == BackendKind::Mirror).then(|| PathTranslator::for_stage(&self.folder));
        let limits = Limits::start(command, &self.options.settings.sandbox, &mut self.disk);
        let _terminal = if command.interactive { SavedTerminal::save() } else { None };
        if self.role == StageRole::Check {
            self.stand_ins.watch(self.backend.watchable_layer().as_deref());
        }
        let child = self.backend.spawn(invocation)?;
        let exit = process::supervise(child, limits, cancel, &mut |piece| {
            self.audit.scan_output(piece);
            match &mut translator {
                Some(translator) => output(&translator.push(piece)),
                None => output(piece),
            }
        });
        if let Some(translator) = &mut translator {
            output(&translator.finish());
        }
        self.audit.note_exit(exit.as_ref().ok().copied());
        exit
    }

    /// Gives each of the mirror's submodules a git folder for one command. The overlay shows the user's own.
    fn lay_out_submodules(&self, command: &Command, access: &Access) -> Result<()> {
        // Only the project's own git folder can keep git from printing a hidden file.
        let Some(git) = self.project.git.as_ref().filter(|_| access.hidden_from_git.is_empty()) else { return Ok(()) };
        for submodule in git.tracked().submodules() {
            let places = self.backend.git_places(submodule);
            if places.work_tree.canonicalize().is_ok_and(|real| real == places.work_tree) {
                GitFolder::new(submodule, places, StageRole::Check).lay_out(command, access)?;
            }
        }
        Ok(())
    }

    fn invocation_of(&self, command: &Command) -> Result<Invocation> {
        let folder: PathBuf = self.project.root.join(&command.folder).components().collect();
        let mut variables = environment::for_command(command, &folder, &self.options);
        if installs::uv::needs_no_sync(
            &self.project.root,
            self.layer.as_ref().unwrap_or(&Layer::new()),
            &command.arguments,
        ) {
            variables.entry("UV_NO_SYNC".into()).or_insert_with(|| "1".into());
        }
        let access =
            Access::new(&self.project, &self.options, &self.folder, self.stand_ins.closed(), command, &variables);
        let program = Program {
            arguments: command.arguments.iter().map(Into::into).collect(),
            variables,
            folder,
            interactive: command.interactive,
            input: process::input_file(&command.extras.input, &self.folder).context("cannot write to the stage")?,
            stdout: command.extras.stdout.clone(),
        };
        Ok(Invocation { program, access, confinement: command.confinement })
    }

    /// Takes what the last command changed in the source off the stage.
    pub fn collect(&mut self) -> Result<Collected> {
        let no_layer = Layer::new();
        let shown = self.project.view(self.layer.as_ref().unwrap_or(&no_layer));
        let mut git_leftovers = GitLeftovers::default();
        if self.role != StageRole::Check {
            git_leftovers = GitLeftovers::find(shown, self.backend.as_ref(), &self.folder);
        }
        let mut collected = self.backend.collect().context("cannot read what the command changed")?;
        git_leftovers.account_for(&self.project, &mut collected);
        if let Some(git_folder) = &mut self.git_folder {
            git_folder.collect(&mut collected);
        }
        self.stand_ins.restore(&self.project, &mut collected);
        if self.role == StageRole::Check {
            changes::discard_ignored_proposals(shown, &self.backend.files(), &mut collected);
        } else {
            self.audit.after_command(shown.layer, self.backend.as_ref(), &mut collected);
        }
        if let (Some(git_folder), Some(moved)) = (&self.git_folder, &collected.git)
            && !collected.build_outputs.is_empty()
        {
            // What the task's git tracks is source, whatever the ignore rules say.
            let build_outputs: HashSet<&Path> = collected.build_outputs.iter().map(|path| &**path).collect();
            for path in git_folder.newly_committed(moved)? {
                if path.ancestors().any(|above| build_outputs.contains(above)) {
                    collected.proposals.extend(self.audit.take_ignored(&path, shown.layer, self.backend.as_ref())?);
                    collected.dropped.retain(|dropped| dropped.path != path.to_string());
                }
            }
        }
        if collected.dropped.iter().any(|dropped| dropped.kind == DroppedKind::Ignored)
            && let Err(error) = owner::reserve(&self.folder)
        {
            tracing::warn!("a later session may clear the stage before its ignored files are taken: {error}");
        }
        if matches!(self.role, StageRole::Agent | StageRole::User) && self.layer.is_some() {
            self.installs
                .after_command(shown, &collected.proposals, self.backend.as_ref())
                .context("cannot write to the stage; check the disk's free space")?;
        }
        if self.disk.take_overflow() {
            tracing::info!("the stage passed its disk limit, so its build products are dropped");
            self.retain_build_outputs(|_| false).context(CANNOT_CLEAR)?;
            file_ops::remove(&self.folder.join("caches")).context(CANNOT_CLEAR)?;
            collected.build_outputs.clear();
        }
        self.folder.start_garbage_collection();
        Ok(collected)
    }

    /// What commands did to dependency folders that applying `layer` and installing would not do, each as a phrase.
    pub fn unshared_packages(&mut self, layer: &Layer) -> Result<Vec<String>> {
        let view = self.project.view(layer);
        self.installs.unshared(view, self.backend.as_ref()).context("cannot read the stage's packages")
    }

    /// Whether `unshared_packages` is cheap enough to ask after each command.
    pub fn has_few_packages(&self) -> bool {
        self.installs.is_quick()
    }

    /// A file that a command wrote to an ignored path.
    pub fn read_ignored(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        self.backend.read_ignored(path)
    }

    /// What commands wrote at or below an ignored `path`, as changes to the user's files.
    pub fn take_ignored(&mut self, path: &RelPath, layer: &Layer) -> Result<Vec<Proposal>> {
        self.audit.take_ignored(path, layer, self.backend.as_ref())
    }

    /// Why the last command may give another result in the user's tree.
    pub fn caveat(&self) -> Option<String> {
        let caveats: Vec<String> = self.backend.caveats().into_iter().chain(self.access_caveat.clone()).collect();
        (!caveats.is_empty()).then(|| caveats.join("; "))
    }

    /// Removes the temporary files, and each build output that `stays` does not pick.
    fn retain_build_outputs(&mut self, stays: impl Fn(&RelPath) -> bool) -> io::Result<()> {
        let files = self.backend.files();
        let unwanted: Vec<RelPath> = self.backend.build_outputs_mut().extract_if(.., |path| !stays(path)).collect();
        for path in unwanted {
            file_ops::remove_below(&files, &path)?;
        }
        file_ops::remove(&self.folder.join("tmp"))
    }
}

/// A virtual environment may have the tag too, but holds packages.
fn is_tagged_cache(place: &Path) -> bool {
    is_folder(place) && place.join("CACHEDIR.TAG").exists() && !place.join("pyvenv.cfg").exists()
}

/// Whether `path` is Cargo's build folder, judged by the stage's `files` or by the user's tree.
fn is_cargo_target(files: &Path, root: &Path, path: &RelPath) -> bool {
    let has_marker = |top: &Path| top.join(path).join(".rustc_info.json").exists();
    is_folder(&files.join(path)) && (has_marker(files) || has_marker(root))
}
