//! The mirror back end: a lasting copy of the project, for machines that cannot mount an overlay. Users know it as
//! the copy stage.
//!
//! Commands see the project at another path. The user's own tree is closed to confined ones, so a path
//! that still leads there fails rather than run the wrong code.

mod caches;
mod copied_content;
mod git;
mod home;
mod home_paths;
mod ignored;
mod large;
mod links;
mod paths;
mod python;
mod tree;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::backend::{Backend, GitFolders, GitPlaces, Invocation};
use super::changes::Collected;
use super::command::Confinement;
use super::file_ops;
use super::sandbox::access::{Access, Grants};
use super::sandbox::process::{Child, Program};
use super::sandbox::system;
use crate::repo::git::Git;
use crate::repo::{Layer, Project, ReadError, RelPath, Version};
use large::LargePaths;
pub use links::detach;
pub use paths::{PathTranslator, replace as replace_path};
pub use python::repoint;
use tree::Mirror;

/// In the stage's folder: where an unconfined command finds the user's own files.
const USERS_TREE: &str = "users-tree";

pub struct MirrorBackend {
    project: Project,
    folder: PathBuf,
    mirror: Mirror,
    /// The layer that was last shown.
    layer: Layer,
    /// Whether no command has run since the mirror was updated.
    is_up_to_date: bool,
    /// The user's dependency folders.
    dependencies: Vec<RelPath>,
    build_outputs: Vec<RelPath>,
    /// What the last command could not see.
    hidden: Vec<RelPath>,
    /// Links to sockets in the user's tree, made for the last command.
    socket_links: Vec<PathBuf>,
    /// As the last command had them.
    large: LargePaths,
    caveats: Vec<String>,
}

impl MirrorBackend {
    pub fn open(project: &Project, folder: &Path) -> Result<Self> {
        let mut mirror = Mirror::open(project, folder).context("cannot prepare the stage")?;
        // A crash may have left a command's changes behind. They belong to no draft now.
        let build_outputs = mirror.find_build_outputs().context("cannot prepare the stage")?;
        Ok(Self {
            project: project.clone(),
            folder: folder.to_owned(),
            mirror,
            layer: Layer::new(),
            is_up_to_date: false,
            dependencies: Vec::new(),
            build_outputs,
            hidden: Vec::new(),
            socket_links: Vec::new(),
            large: LargePaths::default(),
            caveats: Vec::new(),
        })
    }

    /// Makes the mirror what this one command is to see.
    fn prepare(&mut self, access: &Access, confinement: Confinement) -> io::Result<()> {
        let is_confined = confinement == Confinement::Confined;
        if !self.is_up_to_date {
            self.show(&self.layer.clone())?;
        }
        self.is_up_to_date = false;
        self.hidden = if is_confined { access.hidden_in_project.clone() } else { Vec::new() };
        self.mirror.withhold(&self.hidden)?;
        let root = &self.project.root;
        let top = &self.mirror.top().to_owned();
        if !is_confined {
            home::link_siblings(&self.folder, root)?;
            // Nothing would stop this command from writing through a link.
            for path in &self.dependencies {
                links::detach(root, top, path)?;
            }
        }
        self.large = LargePaths::lay_out(root, top, self.mirror.uncopied(), &self.hidden, confinement)?;
        for socket in &access.sockets {
            if let Some(path) = socket.strip_prefix(root).ok().and_then(|path| RelPath::new(path).ok()) {
                file_ops::make_parent(top, &path)?;
                match symlink(socket, top.join(&path)) {
                    Ok(()) => self.socket_links.push(path.to_path_buf()),
                    Err(error) => tracing::warn!("cannot link the socket {path} into the stage: {error}"),
                }
            }
        }
        if self.project.git.is_some() {
            git::ignore_links(top, self.large.linked())?;
        }
        Ok(())
    }

    /// Gives a confined command its own places to write, and says what else it may use.
    fn confine(&self, program: &mut Program, access: &Access) -> io::Result<Grants> {
        let root = &self.project.root;
        let tmp = self.folder.join("tmp");
        fs::create_dir_all(&tmp)?;
        program.variables.insert("TMPDIR".into(), tmp.clone().into());
        let mut closed: Vec<PathBuf> = access.hidden.iter().chain([root]).cloned().collect();
        // As on the overlay, other programs' temporary files are not for commands.
        let shared_tmp = Path::new("/tmp").canonicalize().ok();
        closed.extend(shared_tmp.filter(|shared| access.home.entry_for(shared).is_none()));
        closed.extend(access.hidden_in_project.iter().map(|path| root.join(path)));
        let mut objects = Vec::new();
        let submodules = self.project.git.iter().flat_map(|git| git.tracked().submodules().to_vec());
        for common in self.project.git.iter().cloned().chain(submodules).map(|git| git.common_folder()) {
            // A linked work tree's git folder is outside the project, and its settings may hold a password.
            closed.push(common.join("config"));
            objects.extend(
                ["objects", "lfs/objects"].map(|name| common.join(name)).into_iter().filter(|path| path.exists()),
            );
        }
        let dependencies =
            self.dependencies.iter().filter(|path| !self.hidden.iter().any(|hidden| path.starts_with(hidden)));
        let in_project = dependencies.chain(self.large.linked());
        let linked =
            in_project.map(|path| root.join(path)).chain(objects).chain(access.readable.iter().cloned()).collect();
        let mut grants = Grants { closed, own: vec![self.files(), tmp], linked, listable: Vec::new() };
        home::lay_out(&self.folder, root, access, &mut program.variables, &mut grants)?;
        Ok(grants)
    }
}

impl Backend for MirrorBackend {
    fn view_root(&self) -> &Path {
        self.mirror.top()
    }

    fn files(&self) -> PathBuf {
        self.mirror.top().to_owned()
    }

    fn build_outputs(&self) -> &[RelPath] {
        &self.build_outputs
    }

    fn build_outputs_mut(&mut self) -> &mut Vec<RelPath> {
        &mut self.build_outputs
    }

    fn show(&mut self, layer: &Layer) -> io::Result<()> {
        self.dependencies = self.mirror.update(layer, &self.build_outputs)?;
        for path in &self.dependencies {
            links::link_in(&self.project.root, self.mirror.top(), path)?;
            if !self.build_outputs.contains(path) {
                self.build_outputs.push(path.clone());
            }
        }
        self.layer = layer.clone();
        self.is_up_to_date = true;
        Ok(())
    }

    fn spawn(&mut self, invocation: Invocation) -> Result<Child> {
        const FAILED: &str = "cannot prepare the stage; check the disk's free space";
        let Invocation { mut program, mut access, confinement } = invocation;
        access.lookups = access.lookups.map(|recorder| recorder.below(paths::skeleton_top(&self.folder)));
        self.prepare(&access, confinement).context(FAILED)?;
        let root = &self.project.root;
        let top = self.mirror.top();
        paths::relocate(&mut program, root, top);
        if confinement == Confinement::Unconfined
            && let Some(home) = &access.home_folder
        {
            home_paths::relocate(&mut program, home, root, top);
        }
        let installs = python::redirect_outside_installs(&mut program, access.home_folder.as_deref(), root, top);
        self.caveats = [installs, self.mirror.caveat(), self.large.caveat()].into_iter().flatten().collect();
        if confinement == Confinement::Unconfined {
            return system::spawn_over_project(&program, top, root, &self.folder.join(USERS_TREE));
        }
        let grants = self.confine(&mut program, &access).context(FAILED)?;
        system::spawn_on_mirror(&program, &access, &grants)
    }

    fn collect(&mut self) -> io::Result<Collected> {
        for path in self.socket_links.drain(..) {
            file_ops::remove_below(self.mirror.top(), &path)?;
        }
        let removed_links = self.large.unlink(&self.project.root, self.mirror.top())?;
        let mut collected = self.mirror.collect(&self.layer, &self.hidden)?;
        collected.dropped.extend(removed_links);
        large::drop_copied_links(&self.project.root, &mut collected);
        self.build_outputs.clone_from(&collected.build_outputs);
        collected
            .build_outputs
            .retain(|path| !(self.dependencies.contains(path) && links::is_untouched(self.mirror.top(), path)));
        Ok(collected)
    }

    fn read_ignored(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        if self.mirror.holds(path) {
            return Ok(None);
        }
        let top = self.mirror.top();
        Ok(file_ops::read_plain_file(top, path)?.map(|version| paths::restore(version, top, &self.project.root)))
    }

    fn git_places(&self, git: &Git) -> GitPlaces {
        let inside = git.root().strip_prefix(&self.project.root).unwrap_or(Path::new(""));
        let work_tree: PathBuf = self.mirror.top().join(inside).components().collect();
        let folder = work_tree.join(".git");
        GitPlaces {
            work_tree,
            seen_at: folder.clone(),
            folder,
            users_objects: git.common_folder().join("objects"),
            users_tree: self.folder.join(USERS_TREE),
            has_copied_files: true,
        }
    }

    fn git_writes(&self, nested: &Git) -> Option<GitFolders> {
        let inside = nested.root().strip_prefix(&self.project.root).ok()?.join(".git");
        let folder = file_ops::path_below(self.mirror.top(), &inside).filter(|folder| file_ops::is_folder(folder))?;
        Some(GitFolders { own: folder.clone(), common: folder })
    }

    fn removed_ignored(&self) -> Vec<RelPath> {
        self.mirror.removed_ignored()
    }

    fn caveats(&self) -> Vec<String> {
        self.caveats.iter().cloned().chain(self.mirror.tool_folders_caveat()).collect()
    }
}
