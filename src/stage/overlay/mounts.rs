//! Plans the file system that a command sees.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::namespace::{Action, Step};
use crate::repo::{Hash, Project};
use crate::stage::{Reach, StageOptions, folder};

/// Package managers' folders under the home folder. Commands can write them, and only the stage sees it.
const CACHES: [&str; 9] = [".cargo", ".cache", ".npm", ".m2", ".gradle", "go", ".yarn", ".bun", ".local/share/pnpm"];

/// The steps that turn a copy of Galley's mounts into the command's.
///
/// They run with the stage as the working folder and name its parts relative to that. Its full path may
/// be covered by then, and the overlay's options could not spell every path anyway.
pub(super) fn plan(
    stage: &Path,
    project: &Project,
    reach: Reach,
    options: &StageOptions,
    start_in: &Path,
) -> io::Result<Vec<Step>> {
    let confined = reach == Reach::Confined;
    let mut steps = vec![Step::new("make the mounts private", Action::make_private()?)];
    if confined {
        steps.push(Step::new("set the stage apart", Action::bind(stage, stage)?));
        steps.push(Step::new("make the system read-only", Action::read_only("/", true, true)?));
        steps.push(Step::new("open the stage", Action::read_only(stage, false, false)?));
    }
    steps.push(Step::new("enter the stage", Action::enter(stage)?));

    let home = options.folders.home.as_ref().and_then(|home| home.canonicalize().ok());
    let caches = home.iter().filter(|_| confined).flat_map(|home| CACHES.map(|cache| home.join(cache)));
    let mut caches: Vec<PathBuf> = caches.filter_map(|cache| cache.canonicalize().ok()).collect();
    caches.retain(|cache| cache.is_dir() && !cache.starts_with(&project.root) && !project.root.starts_with(cache));
    for cache in caches {
        let name = format!("caches/{}", Hash::of(cache.as_os_str().as_encoded_bytes()).short());
        steps.push(Step::optional(overlay(stage, &name, "", &cache)?));
    }
    steps.push(Step::new("mount the overlay", overlay(stage, ".", "shown:", &project.root)?));
    // A linked work tree keeps its git folder elsewhere. As for `.git`, changes last for one command.
    let git = project
        .git
        .as_ref()
        .map(|git| git.common_folder())
        .filter(|git| !git.starts_with(&project.root) && !project.root.starts_with(git));
    if let Some(git) = &git {
        folder::remove(&stage.join("git"))?;
        steps.push(Step::new("mount git's folder", overlay(stage, "git", "", git)?));
    }

    if confined {
        fs::create_dir_all(stage.join("tmp"))?;
        steps.push(Step::new("open /tmp", Action::bind("tmp", "tmp")?));
        steps.push(Step::new("close the stage", Action::read_only(".", true, false)?));
        steps.extend(private_tmp(stage, [Some(project.root.clone()), home, git].into_iter().flatten().collect())?);
        steps.push(Step::optional(Action::fresh("tmpfs", "/dev/shm")?));
    }
    // Containers often forbid this. The command then sees other processes' numbers, but still cannot signal them.
    steps.push(Step::optional(Action::fresh("proc", "/proc")?));
    steps.push(Step::new("enter the project", Action::enter(start_in)?));
    Ok(steps)
}

/// Mounts an overlay on `target`, whose writable parts are in the stage's folder `name`.
fn overlay(stage: &Path, name: &str, above: &str, target: &Path) -> io::Result<Action> {
    let parts = stage.join(name);
    fs::create_dir_all(parts.join("upper"))?;
    // `volatile` spares a sync of the whole disk on unmounting, but marks the work folder as used.
    folder::remove(&parts.join("work"))?;
    fs::create_dir(parts.join("work"))?;
    if fs::read_link(parts.join("lower")).ok().as_deref() != Some(target) {
        folder::remove(&parts.join("lower"))?;
        std::os::unix::fs::symlink(target, parts.join("lower"))?;
    }
    let options = format!(
        "lowerdir={above}{name}/lower,upperdir={name}/upper,workdir={name}/work,userxattr,volatile,index=off,xino=off"
    );
    Action::overlay(target, &options)
}

/// Gives the command the stage's own `/tmp`, in which those of `visible` that are under the real one stay.
fn private_tmp(stage: &Path, mut visible: Vec<PathBuf>) -> io::Result<Vec<Step>> {
    let tmp = Path::new("/tmp").canonicalize()?;
    if visible.first().is_some_and(|project| tmp.starts_with(project)) {
        return Ok(Vec::new());
    }
    visible.extend(
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .filter_map(|folder| folder.canonicalize().ok()),
    );
    visible.retain(|path| path.starts_with(&tmp) && *path != tmp);
    visible.sort();
    visible.dedup_by(|inner, outer| inner.starts_with(outer));
    let mut steps = Vec::new();
    for path in visible {
        let inside = Path::new("tmp").join(path.strip_prefix(&tmp).unwrap_or(&path));
        folder::make_folder(stage, &inside)?;
        steps.push(Step::new("keep a folder in /tmp", Action::bind(&path, &inside)?));
    }
    steps.push(Step::new("make /tmp private", Action::bind("tmp", &tmp)?));
    Ok(steps)
}
