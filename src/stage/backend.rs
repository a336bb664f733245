//! What the overlay and the mirror each provide.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::changes::Collected;
use super::command::Confinement;
use super::sandbox::access::Access;
use super::sandbox::process::{Child, Program};
use crate::repo::git::Git;
use crate::repo::{Layer, ReadError, RelPath, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    Overlay,
    /// Settings, messages and the manual call it the copy.
    Mirror,
}

impl BackendKind {
    /// As in `--stage`, the journal and the names of stored stages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Overlay => "overlay",
            Self::Mirror => "copy",
        }
    }
}

/// A command for a back end to start. Its paths are still those of the user's own tree.
pub struct Invocation {
    pub program: Program,
    /// It limits only a confined command.
    pub access: Access,
    pub confinement: Confinement,
}

/// A repository's git folders. They are the same, except in a linked work tree.
pub struct GitFolders {
    /// The work tree's own: HEAD, its log and the index.
    pub own: PathBuf,
    /// What all work trees share: refs, objects and settings.
    pub common: PathBuf,
}

/// Where a back end has the task's git folder.
pub struct GitPlaces {
    /// Where Galley writes it.
    pub folder: PathBuf,
    /// Where commands find it.
    pub seen_at: PathBuf,
    /// Where commands find its files.
    pub work_tree: PathBuf,
    /// Where commands find the user's objects.
    pub users_objects: PathBuf,
    /// Where an unconfined command finds the user's own files, without the draft.
    pub users_tree: PathBuf,
    /// Whether the files that commands see are copies of the user's.
    pub has_copied_files: bool,
}

pub trait Backend: Send + Sync {
    /// Where commands find the project.
    fn view_root(&self) -> &Path;

    /// The folder that holds what commands write, each file at its path in the project.
    fn files(&self) -> PathBuf;

    /// The folder that holds the layer's files. `None` if a watch there would miss a command that opens one.
    fn watchable_layer(&self) -> Option<PathBuf> {
        Some(self.files())
    }

    /// The topmost ignored paths in `files`.
    fn build_outputs(&self) -> &[RelPath];

    fn build_outputs_mut(&mut self) -> &mut Vec<RelPath>;

    /// Makes the next command see the user's tree with `layer` over it.
    fn show(&mut self, layer: &Layer) -> io::Result<()>;

    fn spawn(&mut self, invocation: Invocation) -> Result<Child>;

    /// Finds what the last command changed. Its changes to source, and to nested git folders, leave the stage.
    fn collect(&mut self) -> io::Result<Collected>;

    /// A file that a command wrote to an ignored path.
    fn read_ignored(&self, path: &RelPath) -> Result<Option<Version>, ReadError>;

    /// `git` is the project's repository or, on the mirror, one of its submodules.
    fn git_places(&self, git: &Git) -> GitPlaces;

    /// Where the last command's writes to the git folders of a submodule or a clone in the project are, until `collect`.
    fn git_writes(&self, nested: &Git) -> Option<GitFolders>;

    /// The user's ignored paths that commands removed, where no whiteout in `files` records that.
    fn removed_ignored(&self) -> Vec<RelPath> {
        Vec::new()
    }

    /// Why the last command may give another result in the user's tree.
    fn caveats(&self) -> Vec<String> {
        Vec::new()
    }
}
