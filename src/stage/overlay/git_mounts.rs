//! Plans the mounts that put the task's git folder in the place of the user's.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::layers::overlay_elsewhere;
use crate::repo::git::Git;
use crate::stage::backend::GitPlaces;
use crate::stage::command::Confinement;
use crate::stage::file_ops::{self, is_folder};
use crate::stage::git_folder::BORROWED;
use crate::stage::sandbox::linux::mount_steps::{Action, Attribute, Depth, Step};

// These are folders of the stage.
const TASKS_FOLDER: &str = "task-git";
const SUBMODULES: &str = "git";
const USERS_TREE: &str = "users-tree";
const COMMON_COVER: &str = "git-cover";

pub fn places(stage: &Path, git: &Git) -> GitPlaces {
    let seen_at = own_folder(git);
    GitPlaces {
        folder: stage.join(TASKS_FOLDER),
        users_objects: seen_at.join(BORROWED).join("objects"),
        seen_at,
        work_tree: git.root().to_owned(),
        users_tree: stage.join(USERS_TREE),
        has_copied_files: false,
    }
}

fn own_folder(git: &Git) -> PathBuf {
    git.folder().canonicalize().unwrap_or_else(|_| git.folder())
}

/// The common git folder, if it lies outside the project, as a linked work tree's does.
pub fn separate_folder(git: &Git) -> Option<PathBuf> {
    let folder = git.common_folder();
    (!folder.starts_with(git.root()) && !git.root().starts_with(&folder)).then_some(folder)
}

/// Where the stage holds what commands write at `path`, if that is in a submodule's git folder.
pub fn upper_place(git: &Git, path: &Path) -> Option<PathBuf> {
    Some(Path::new(SUBMODULES).join("upper").join(path.strip_prefix(own_folder(git).join("modules")).ok()?))
}

/// Mounts what the task's folder borrows from the user's, before anything covers that.
pub fn borrow(stage: &Path, git: &Git, confinement: Confinement) -> io::Result<Vec<Step>> {
    const PURPOSE: &str = "lend the user's git objects";
    let tasks = Path::new(TASKS_FOLDER);
    let common = git.common_folder();
    let mut lent = Vec::from(["objects", "lfs"].map(|name| (common.join(name), tasks.join(BORROWED).join(name))));
    if confinement == Confinement::Unconfined {
        lent.push((git.root().to_owned(), USERS_TREE.into()));
    }
    let mut steps = Vec::new();
    for (source, target) in lent.into_iter().filter(|(source, _)| source.is_dir()) {
        file_ops::make_folder(stage, &target)?;
        steps.push(Step::new(PURPOSE, Action::bind(source, &target)?));
        steps.push(Step::new(PURPOSE, Action::set(target, Attribute::ReadOnly, Depth::AllMountsBelow)?));
    }
    // What a command does to these lasts for that command.
    let submodules = own_folder(git).join("modules");
    file_ops::remove(&stage.join(SUBMODULES))?;
    if is_folder(&submodules) {
        let target = tasks.join("modules");
        file_ops::make_folder(stage, &target)?;
        steps.push(Step::new(
            "mount the submodules' git folders",
            overlay_elsewhere(stage, SUBMODULES, &submodules, &target)?,
        ));
    }
    Ok(steps)
}

/// To be taken once the project is mounted.
pub fn cover(stage: &Path, git: &Git) -> io::Result<Vec<Step>> {
    const PURPOSE: &str = "mount the task's git folder";
    let own = own_folder(git);
    let mut steps = Vec::new();
    // A linked work tree's folder lies in the common one, whose settings may hold a password.
    if let Some(common) = separate_folder(git).filter(|common| *common != own && common.join("HEAD").is_file()) {
        file_ops::remove(&stage.join(COMMON_COVER))?;
        fs::create_dir_all(stage.join(COMMON_COVER).join(own.strip_prefix(&common).unwrap_or(Path::new(""))))?;
        steps.push(Step::new(PURPOSE, Action::bind(COMMON_COVER, common)?));
    }
    // If the user's has gone, git says so in the command.
    steps.push(Step::if_present(PURPOSE, Action::bind(TASKS_FOLDER, own)?));
    Ok(steps)
}
