//! Finds out whether the overlay works on this machine and for this project.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::unistd::{getegid, geteuid};

use super::mounts;
use crate::repo::{Layer, Project, create_private_dir};
use crate::stage::sandbox::linux::launch::{self, Namespaces};
use crate::stage::sandbox::process::Program;
use crate::stage::{file_ops, folder};

/// How much of the tree is checked for a foreign owner. Such trees nearly always have one at the top.
const OWNERS_CHECKED: usize = 5_000;

/// Fails, with the reason, if this machine or this project rules the overlay out.
pub fn check_support(project: &Project) -> Result<()> {
    refuse_foreign_owners(project)?;
    mount_sample(project)
}

/// From Linux 6.5, opening a file through an overlay is also reported to a watch on that file in its layer.
pub fn reports_opens_in_layers() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let numbers: Vec<u32> = release.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    numbers[..] >= [6, 5][..]
}

/// Mounts a small overlay beside the project's stages, to learn whether this machine allows it.
fn mount_sample(project: &Project) -> Result<()> {
    let place = folder::stages_folder(project)?;
    let scratch = create_private_dir(&place).and_then(|()| tempfile::tempdir_in(&place)).with_context(|| {
        format!("cannot create {}; set GALLEY_HOME to a folder that you can write", place.display())
    })?;
    let program = Program {
        arguments: ["/bin/sh", "-c", ":"].map(Into::into).into(),
        variables: Default::default(),
        folder: "/".into(),
        interactive: false,
        input: File::open("/dev/null")?,
        stdout: None,
    };
    let steps = mounts::sample_plan(scratch.path())?;
    let namespaces = Namespaces { steps: &steps, forwarded_ports: Some(&[]), supervisor: None };
    let started = launch::spawn(&program, Some(namespaces), None).map(drop);
    // The kernel leaves a folder with no permissions in there.
    file_ops::remove(scratch.path())?;
    started
}

/// An ordinary user's namespace knows one user and one group. The kernel cannot copy up a file or
/// folder of any other, and fails the write with `EOVERFLOW`.
fn refuse_foreign_owners(project: &Project) -> Result<()> {
    if geteuid().is_root() {
        return Ok(());
    }
    match find_foreign_owner(project, (geteuid().as_raw(), getegid().as_raw())) {
        Some(path) => bail!(
            "{} belongs to another user or group, so the overlay could not change it; `chown -R $(id -u):$(id -g)` the project",
            path.display()
        ),
        None => Ok(()),
    }
}

fn find_foreign_owner(project: &Project, ours: (u32, u32)) -> Option<PathBuf> {
    let mut foreign = None;
    let mut checked = 0;
    project.view(&Layer::new()).walk(Path::new(""), &mut |path, _| {
        let path = project.root.join(path);
        if fs::symlink_metadata(&path).is_ok_and(|found| (found.uid(), found.gid()) != ours) {
            foreign = Some(path);
        }
        checked += 1;
        if foreign.is_some() || checked == OWNERS_CHECKED { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    foreign
}
