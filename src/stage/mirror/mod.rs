//! The copy back end: a lasting mirror of the project, for machines that cannot mount an overlay.
//!
//! Commands see the project at another path. The user's own tree is closed to confined ones, so a path
//! that still leads there fails rather than run the wrong code.

mod caches;
mod git;
mod home;
mod ignored;
mod links;
mod paths;
mod python;
mod tree;

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::repo::{Layer, Project, ReadError, RelPath, Version};
use crate::stage::backend::{self, Backend, Job};
use crate::stage::sandbox::access::{Access, Grants};
use crate::stage::sandbox::git_masks::GitMasks;
use crate::stage::sandbox::process::{Child, Program};
use crate::stage::sandbox::system;
use crate::stage::{Collected, folder};
pub use home::top;
pub use links::detach;
pub use paths::{Renamer, replace as replace_path};
pub use python::repoint;
use tree::Mirror;

pub struct Copy {
    project: Project,
    folder: PathBuf,
    mirror: Mirror,
    /// The layer that was last shown.
    layer: Layer,
    /// Whether no command has run since the mirror was brought in step.
    in_step: bool,
    /// The user's dependency folders.
    dependencies: Vec<RelPath>,
    outputs: Vec<RelPath>,
    git: GitMasks,
    /// What the last command could not see.
    hidden: Vec<RelPath>,
    /// Links to sockets in the user's tree, made for the last command.
    socket_links: Vec<PathBuf>,
    caveat: Option<String>,
}

impl Copy {
    pub fn open(project: &Project, folder: &Path) -> Result<Self> {
        let mut mirror = Mirror::open(project, folder).context("cannot prepare the stage")?;
        // A crash may have left a command's changes behind. They belong to no draft now.
        let outputs = mirror.survey(&Layer::new()).context("cannot prepare the stage")?.outputs;
        Ok(Self {
            project: project.clone(),
            folder: folder.to_owned(),
            mirror,
            layer: Layer::new(),
            in_step: false,
            dependencies: Vec::new(),
            outputs,
            git: GitMasks::new(folder),
            hidden: Vec::new(),
            socket_links: Vec::new(),
            caveat: None,
        })
    }

    /// Makes the mirror what this one command is to see. Gives the files of git's that it must not read.
    fn furnish(&mut self, access: &Access, confined: bool) -> io::Result<Vec<PathBuf>> {
        if !self.in_step {
            self.show(&self.layer.clone())?;
        }
        self.in_step = false;
        self.hidden = if confined { access.hidden_in_project.clone() } else { Vec::new() };
        self.mirror.withhold(&self.hidden)?;
        let root = &self.project.root;
        let top = &self.mirror.top().to_owned();
        if !confined {
            home::link_siblings(&self.folder, root)?;
            // Nothing would stop this command from writing through a link.
            self.dependencies.iter().try_for_each(|path| links::detach(root, top, path))?;
        }
        for socket in &access.sockets {
            if let Some(path) = socket.strip_prefix(root).ok().and_then(|path| RelPath::new(path).ok()) {
                folder::make_folder(top, path.parent().unwrap_or(Path::new("")))?;
                self.socket_links.extend(symlink(socket, top.join(&path)).ok().map(|()| path.to_path_buf()));
            }
        }
        let Some(repository) = &self.project.git else { return Ok(Vec::new()) };
        let masks = if confined { self.git.prepare(repository, access)? } else { Vec::new() };
        git::lay_out(repository, &masks, top)?;
        Ok(masks.into_iter().map(|(original, _)| original).collect())
    }

    /// Gives a confined command its own places to write, and says what else it may use.
    fn confine(&self, program: &mut Program, access: &Access, mut closed: Vec<PathBuf>) -> io::Result<Grants> {
        let root = &self.project.root;
        let tmp = self.folder.join("tmp");
        fs::create_dir_all(&tmp)?;
        program.variables.insert("TMPDIR".into(), tmp.clone().into());
        closed.extend(access.hidden.iter().chain([root]).cloned());
        closed.extend(access.hidden_in_project.iter().map(|path| root.join(path)));
        let objects = self.project.git.as_ref().map(|git| git.common_folder().join("objects"));
        let dependencies =
            self.dependencies.iter().filter(|path| !self.hidden.iter().any(|hidden| path.starts_with(hidden)));
        let linked =
            dependencies.map(|path| root.join(path)).chain(objects).chain(access.readable.iter().cloned()).collect();
        let mut grants = Grants { closed, own: vec![self.files(), tmp], linked, listable: Vec::new() };
        home::lay_out(&self.folder, root, access, &mut program.variables, &mut grants)?;
        Ok(grants)
    }
}

impl Backend for Copy {
    fn view_root(&self) -> &Path {
        self.mirror.top()
    }

    fn files(&self) -> PathBuf {
        self.mirror.top().to_owned()
    }

    fn outputs(&mut self) -> &mut Vec<RelPath> {
        &mut self.outputs
    }

    fn show(&mut self, layer: &Layer) -> io::Result<()> {
        self.dependencies = self.mirror.update(layer, &self.outputs)?;
        for path in &self.dependencies {
            links::link_in(&self.project.root, self.mirror.top(), path)?;
            if !self.outputs.contains(path) {
                self.outputs.push(path.clone());
            }
        }
        self.layer = layer.clone();
        self.in_step = true;
        Ok(())
    }

    fn spawn(&mut self, job: Job) -> Result<Child> {
        const FAILED: &str = "cannot prepare the stage; check the disk's free space";
        let Job { mut program, access, confined } = job;
        let masked = self.furnish(&access, confined).context(FAILED)?;
        let root = &self.project.root;
        let top = self.mirror.top();
        paths::relocate(&mut program, root, top);
        self.caveat = python::redirect_outside_installs(&mut program, access.home_folder.as_deref(), root, top)
            .or_else(|| self.mirror.caveat());
        let grants = confined.then(|| self.confine(&mut program, &access, masked)).transpose().context(FAILED)?;
        system::spawn_on_copy(&program, grants.as_ref().map(|grants| (&access, grants)))
    }

    fn collect(&mut self) -> io::Result<Collected> {
        self.socket_links.drain(..).try_for_each(|path| folder::remove_below(self.mirror.top(), &path))?;
        let mut collected = self.mirror.collect(&self.layer, &self.hidden)?;
        self.outputs.clone_from(&collected.outputs);
        collected
            .outputs
            .retain(|path| !(self.dependencies.contains(path) && links::is_untouched(self.mirror.top(), path)));
        Ok(collected)
    }

    fn read_output(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        if self.mirror.holds(path) {
            return Ok(None);
        }
        let top = self.mirror.top();
        Ok(backend::read_plain_file(top, path)?.map(|version| paths::restore(version, top, &self.project.root)))
    }

    fn caveat(&self) -> Option<String> {
        self.caveat.clone()
    }
}
