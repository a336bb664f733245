//! Plans the file system that a command sees.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::repo::{Hash, Project};
use crate::stage::backend::Job;
use crate::stage::folder;
use crate::stage::home::Entry;
use crate::stage::sandbox::access::{Access, DEVICES};
use crate::stage::sandbox::linux::mount_steps::{Action, Step};
use crate::stage::sandbox::linux::restrict;

/// The steps that turn a copy of Galley's mounts into the command's.
///
/// They run with the stage as the working folder and name its parts relative to that. Its full path may
/// be covered by then, and the overlay's options could not spell every path anyway.
pub fn plan(stage: &Path, project: &Project, job: &Job) -> io::Result<Vec<Step>> {
    let access = &job.access;
    let mut steps = vec![Step::new("make the mounts private", Action::make_private()?)];
    if job.confined {
        steps.extend(close_system(stage)?);
    }
    steps.push(Step::new("enter the stage", Action::enter(stage)?));
    if job.confined {
        steps.extend(openings(stage, access)?);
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
    // Containers often forbid this. The command then sees other processes' numbers, but still cannot signal them.
    steps.push(Step::optional(Action::fresh("proc", "/proc")?));

    if job.confined {
        // Root could otherwise change the kernel's settings.
        steps.push(Step::if_present("close /proc", Action::read_only("/proc", true, true)?));
        steps.extend(super::home::close(stage, &access.home)?);
        fs::create_dir_all(stage.join("tmp"))?;
        steps.push(Step::new("open /tmp", Action::bind("tmp", "tmp")?));
        steps.push(Step::new("close the stage", Action::read_only(".", true, false)?));
        let home =
            job.program.variables.get(std::ffi::OsStr::new("HOME")).map(PathBuf::from).filter(|home| home.is_dir());
        let visible = [Some(project.root.clone()), home, git].into_iter().flatten();
        let entries = access.home.entries().map(|(path, _)| path.to_owned());
        let visible = visible.chain(entries.filter(|path| path != Path::new("/tmp")));
        let visible = visible.chain(access.readable.iter().filter(|path| !path.starts_with(&project.root)).cloned());
        steps.extend(private_tmp(
            stage,
            visible.chain(access.writable.iter().chain(&access.sockets).cloned()).collect(),
        )?);
        steps.extend(devices()?);
        steps.extend(masks(stage, project, access)?);
    }
    Ok(steps)
}

/// The kinds of step that a real plan depends on, within the folder `scratch`.
pub fn trial(scratch: &Path) -> io::Result<Vec<Step>> {
    let scratch = &scratch.canonicalize()?;
    fs::create_dir(scratch.join("tree"))?;
    let mut steps = vec![Step::new("make the mounts private", Action::make_private()?)];
    steps.extend(close_system(scratch)?);
    steps.push(Step::new("enter the stage", Action::enter(scratch)?));
    steps.push(Step::new("mount the overlay", overlay(scratch, ".", "", &scratch.join("tree"))?));
    Ok(steps)
}

fn close_system(stage: &Path) -> io::Result<[Step; 4]> {
    Ok([
        Step::new("set the stage apart", Action::bind(stage, stage)?),
        Step::new("make the system read-only", Action::read_only("/", true, true)?),
        Step::new("close the devices", Action::no_devices("/", true, true)?),
        Step::new("open the stage", Action::read_only(stage, false, false)?),
    ])
}

/// Opens the caches privately and `sandbox.writable` for real, and sets `sandbox.sockets` aside for `masks`.
fn openings(stage: &Path, access: &Access) -> io::Result<Vec<Step>> {
    let mut steps = Vec::new();
    for (number, socket) in access.sockets.iter().enumerate() {
        let aside = PathBuf::from(format!("sockets/{number}"));
        mount_point(stage, &aside, socket)?;
        steps.push(Step::new("reach a path in sandbox.sockets", Action::bind(socket, aside)?));
    }
    let caches = access.home.entries().filter(|(_, entry)| matches!(entry, Entry::Cache(_)));
    // A cache's overlay may cover a writable path, which then has to be put back on top of it.
    let aside = |number: usize| PathBuf::from(format!("writable/{number}"));
    for (number, path) in access.writable.iter().enumerate() {
        mount_point(stage, &aside(number), path)?;
        steps.push(Step::new("reach a path in sandbox.writable", Action::bind(path, aside(number))?));
        steps.push(Step::new("open a path in sandbox.writable", Action::read_only(aside(number), false, false)?));
        if path.starts_with("/dev") {
            steps
                .push(Step::new("open a device in sandbox.writable", Action::no_devices(aside(number), false, false)?));
        }
    }
    for (cache, _) in caches {
        let name = format!("caches/{}", Hash::of(cache.as_os_str().as_encoded_bytes()).short());
        steps.push(Step::optional(overlay(stage, &name, "", cache)?));
    }
    for (number, path) in access.writable.iter().enumerate() {
        steps.push(Step::new("open a path in sandbox.writable", Action::bind(aside(number), path)?));
    }
    Ok(steps)
}

/// Opens the harmless devices again, and gives the command terminals and shared memory of its own.
fn devices() -> io::Result<Vec<Step>> {
    let mut steps = Vec::new();
    for device in DEVICES {
        steps.push(Step::optional(Action::bind(device, device)?));
        steps.push(Step::optional(Action::no_devices(device, false, false)?));
    }
    steps.push(Step::optional(Action::fresh_terminals()?));
    steps.push(Step::optional(Action::bind("/dev/pts/ptmx", "/dev/ptmx")?));
    steps.push(Step::optional(Action::fresh("tmpfs", "/dev/shm")?));
    Ok(steps)
}

/// Lays an empty, read-only file or folder over all that is hidden. A mount leaves no trace in `upper`.
fn masks(stage: &Path, project: &Project, access: &Access) -> io::Result<Vec<Step>> {
    fs::create_dir_all(stage.join("blank/folder"))?;
    fs::File::create(stage.join("blank/file"))?;
    let in_project = access.hidden_in_project.iter().map(|path| project.root.join(path));
    let mut steps = Vec::new();
    for path in in_project.chain(access.hidden.iter().cloned()).chain(restrict::sockets_to_mask(access)) {
        let blank = if path.is_dir() { "blank/folder" } else { "blank/file" };
        steps.push(Step::if_present("hide a private file", Action::bind(blank, path)?));
    }
    // Seen through an overlay, a socket is another file, on which no one listens.
    for (number, socket) in access.sockets.iter().enumerate() {
        steps.push(Step::optional(Action::bind(format!("sockets/{number}"), socket)?));
    }
    Ok(steps)
}

/// Makes an empty file or folder at `path` in the stage, on which `source` can be mounted.
fn mount_point(stage: &Path, path: &Path, source: &Path) -> io::Result<()> {
    if source.is_dir() {
        return folder::make_folder(stage, path);
    }
    folder::make_folder(stage, path.parent().unwrap_or(path))?;
    folder::remove(&stage.join(path))?;
    fs::File::create(stage.join(path)).map(drop)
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
    if visible.iter().any(|path| tmp.starts_with(path) && path.parent().is_some()) {
        return Ok(Vec::new());
    }
    visible.retain(|path| path.starts_with(&tmp) && *path != tmp);
    visible.sort();
    visible.dedup_by(|inner, outer| inner.starts_with(outer));
    let mut steps = Vec::new();
    for path in visible {
        let inside = Path::new("tmp").join(path.strip_prefix(&tmp).unwrap_or(&path));
        mount_point(stage, &inside, &path)?;
        steps.push(Step::new("keep a folder in /tmp", Action::bind(&path, &inside)?));
    }
    steps.push(Step::new("make /tmp private", Action::bind("tmp", &tmp)?));
    Ok(steps)
}
