//! Plans the file system that a command sees.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::git_mounts;
use super::layers::overlay;
use crate::repo::{Hash, Project};
use crate::stage::backend::Invocation;
use crate::stage::command::Confinement;
use crate::stage::file_ops;
use crate::stage::home::Entry;
use crate::stage::sandbox::access::{Access, DEVICES, SHARED_MEMORY, is_device_path};
use crate::stage::sandbox::linux::mount_steps::{Action, Attribute, Depth, Step};
use crate::stage::sandbox::linux::restrict;

/// The steps that turn a copy of Galley's mounts into the command's.
///
/// They run with the stage as the working folder and name its parts relative to that. Its full path may
/// be covered by then, and the overlay's options could not spell every path anyway.
pub fn plan(stage: &Path, project: &Project, invocation: &Invocation) -> io::Result<Vec<Step>> {
    let is_confined = invocation.confinement == Confinement::Confined;
    let mut steps = vec![Step::new("make the mounts private", Action::make_private()?)];
    if is_confined {
        steps.extend(close_system(stage)?);
    }
    steps.push(Step::new("enter the stage", Action::enter(stage)?));
    if is_confined {
        steps.extend(openings(stage, &invocation.access)?);
    }
    if let Some(git) = &project.git {
        steps.extend(git_mounts::borrow(stage, git, invocation.confinement)?);
    }
    steps.push(Step::new("mount the overlay", overlay(stage, ".", "shown:", &project.root)?));
    if let Some(git) = &project.git {
        steps.extend(git_mounts::cover(stage, git)?);
    }
    // Containers often forbid this. The command then sees other processes' numbers, but still cannot signal them.
    steps.push(Step::optional(Action::fresh("proc", "/proc")?));
    if is_confined {
        steps.extend(confine(stage, project, invocation)?);
    }
    Ok(steps)
}

/// The steps for a confined command that follow the mounting of the project.
fn confine(stage: &Path, project: &Project, invocation: &Invocation) -> io::Result<Vec<Step>> {
    let access = &invocation.access;
    // Root could otherwise change the kernel's settings.
    let mut steps =
        vec![Step::if_present("close /proc", Action::set("/proc", Attribute::ReadOnly, Depth::AllMountsBelow)?)];
    steps.extend(super::home::close(stage, &access.home)?);
    let tmp = Path::new("/tmp").canonicalize()?;
    let needed = needed_paths(project, invocation, &tmp);
    // A new tmpfs would hide a project that lies in shared memory, so then a folder of the stage's serves, as for /tmp.
    let needs_shared_memory = needed.iter().any(|path| path.starts_with(SHARED_MEMORY));
    let mut replaced = vec![("tmp", tmp)];
    if needs_shared_memory {
        file_ops::remove(&stage.join("shm"))?;
        replaced.push(("shm", SHARED_MEMORY.into()));
    }
    for (name, _) in &replaced {
        fs::create_dir_all(stage.join(name))?;
        steps.push(Step::new("open a temporary folder", Action::bind(name, name)?));
    }
    steps.push(Step::new("close the stage", Action::set(".", Attribute::ReadOnly, Depth::OneMount)?));
    for (name, real) in &replaced {
        steps.extend(replace_temporary_folder(stage, name, real, &needed)?);
    }
    steps.extend(devices()?);
    if !needs_shared_memory {
        steps.push(Step::optional(Action::fresh("tmpfs", SHARED_MEMORY)?));
    }
    steps.extend(masks(stage, project, access)?);
    Ok(steps)
}

/// The paths that the command must still find, even if they lie in a temporary folder.
fn needed_paths(project: &Project, invocation: &Invocation, tmp: &Path) -> Vec<PathBuf> {
    let access = &invocation.access;
    let mut needed = vec![project.root.clone()];
    needed.extend(invocation.program.variables.get(OsStr::new("HOME")).map(PathBuf::from).filter(|home| home.is_dir()));
    needed.extend(project.git.as_deref().and_then(git_mounts::separate_folder));
    for (path, entry) in access.home.entries() {
        let is_empty_folder = matches!(entry, Entry::Closed) && !access.home.has_entry_below(path);
        if !is_empty_folder && path != tmp {
            needed.push(path.to_owned());
        }
    }
    needed.extend(access.readable.iter().filter(|path| !path.starts_with(&project.root)).cloned());
    needed.extend(access.writable.iter().chain(&access.sockets).cloned());
    needed
}

/// The kinds of step that a real plan depends on, within the folder `scratch`.
pub fn sample_plan(scratch: &Path) -> io::Result<Vec<Step>> {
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
        Step::new("make the system read-only", Action::set("/", Attribute::ReadOnly, Depth::AllMountsBelow)?),
        Step::new("close the devices", Action::set("/", Attribute::NoDevices, Depth::AllMountsBelow)?),
        Step::new("open the stage", Action::clear(stage, Attribute::ReadOnly, Depth::OneMount)?),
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
        steps.push(Step::new(
            "open a path in sandbox.writable",
            Action::clear(aside(number), Attribute::ReadOnly, Depth::OneMount)?,
        ));
        if is_device_path(path) {
            steps.push(Step::new(
                "open a device in sandbox.writable",
                Action::clear(aside(number), Attribute::NoDevices, Depth::OneMount)?,
            ));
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

/// Opens the harmless devices again, and gives the command terminals of its own.
fn devices() -> io::Result<Vec<Step>> {
    let mut steps = Vec::new();
    for device in DEVICES {
        steps.push(Step::optional(Action::bind(device, device)?));
        steps.push(Step::optional(Action::clear(device, Attribute::NoDevices, Depth::OneMount)?));
    }
    steps.push(Step::optional(Action::fresh_terminals()?));
    steps.push(Step::optional(Action::bind("/dev/pts/ptmx", "/dev/ptmx")?));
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
        return file_ops::make_folder(stage, path);
    }
    file_ops::make_parent(stage, path)?;
    file_ops::remove(&stage.join(path))?;
    fs::File::create(stage.join(path)).map(drop)
}

/// Mounts the stage's folder `name` over `real`. The `needed` paths inside `real` stay where they are.
fn replace_temporary_folder(stage: &Path, name: &str, real: &Path, needed: &[PathBuf]) -> io::Result<Vec<Step>> {
    let is_needed_whole = needed.iter().any(|path| real.starts_with(path) && path.parent().is_some());
    if is_needed_whole {
        return Ok(Vec::new());
    }
    let mut staying: Vec<&Path> = needed.iter().filter_map(|path| path.strip_prefix(real).ok()).collect();
    staying.sort();
    staying.dedup_by(|inner, outer| inner.starts_with(outer));
    let mut steps = Vec::new();
    for path in staying {
        let on_stage = Path::new(name).join(path);
        mount_point(stage, &on_stage, &real.join(path))?;
        steps.push(Step::new("keep a path in a temporary folder", Action::bind(real.join(path), &on_stage)?));
    }
    steps.push(Step::new("make a temporary folder private", Action::bind(name, real)?));
    Ok(steps)
}
