//! The changes in the user's work tree that no commit holds.
//!
//! This runs the `git` program, because libgit2 does not run a repository's filters.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::tree::with_executable;
use crate::draft::Write;
use crate::repo::{Ignores, Layer, MAX_FILE_BYTES, Mode, Project, ReadError, RelPath, Version};

/// From HEAD, as it would be checked out, to the work tree: staged, unstaged and untracked files alike.
pub fn uncommitted(project: &Project) -> Result<Vec<Write>> {
    let git = project.git.as_ref().with_context(|| {
        format!("{} is not in a git repository; give a patch file, or run `git init`", project.root.display())
    })?;
    let mut paths = changed_paths(project)?;
    let repository = git.open().context("cannot open the git repository; see whether `git status` works")?;
    let head = repository.head().and_then(|head| head.peel_to_tree()).ok();
    let objects = repository.odb()?;
    let mut committed = Vec::new();
    paths.retain(|path| {
        let Some(entry) = head.as_ref().and_then(|tree| tree.get_path(path).ok()) else { return true };
        let is_small = || objects.read_header(entry.id()).is_ok_and(|(size, _)| size as u64 <= MAX_FILE_BYTES);
        match entry.kind() {
            Some(git2::ObjectType::Tree) => true,
            Some(git2::ObjectType::Blob) if is_small() => {
                committed.push(path.clone());
                true
            }
            _ => false,
        }
    });
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    check_out(project, &committed, scratch.path())?;
    let trusts_modes = repository.config().and_then(|config| config.get_bool("core.fileMode")).unwrap_or(true);
    let mut writes = Vec::new();
    for path in paths {
        // Any other path could lead through a link that was checked out.
        let is_committed = committed.binary_search(&path).is_ok();
        let old = if is_committed { Version::read(&scratch.path().join("head").join(&path)) } else { Ok(None) };
        let (mut old, new) = match old.and_then(|old| Ok((old, project.read(&path)?))) {
            Err(ReadError::TooLarge(_) | ReadError::Special) => continue,
            read => read.with_context(|| format!("cannot read {path}; check its permissions"))?,
        };
        if let Some(old) = old.as_mut().filter(|old| old.mode != Mode::Link) {
            let on_disk = new.as_ref().map(|new| new.mode).filter(|mode| *mode != Mode::Link);
            let executable = on_disk.filter(|_| !trusts_modes).unwrap_or(old.mode).is_executable();
            old.mode = with_executable(on_disk.unwrap_or(Mode::PLAIN), executable);
        }
        writes.extend((old != new).then_some(Write { path, old, new }));
    }
    Ok(writes)
}

fn changed_paths(project: &Project) -> Result<BTreeSet<RelPath>> {
    let options = ["--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all"];
    let status = output(git(project).arg("status").args(options))?;
    let layer = Layer::new();
    let mut ignores = Ignores::new(project.view(&layer));
    let changed = |entry: &[u8]| {
        let path = RelPath::from_bytes(entry.get(3..)?).ok()?;
        (!entry.starts_with(b"??") || !ignores.is_ignored(&path, false)).then_some(path)
    };
    Ok(status.split_str("\0").filter_map(changed).collect())
}

/// Writes HEAD's version of `paths` below `scratch/head`, through an index of its own.
fn check_out(project: &Project, paths: &[RelPath], scratch: &Path) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let (index, list) = (scratch.join("index"), scratch.join("paths"));
    fs::write(&list, bstr::join("\0", paths.iter().map(RelPath::as_bytes)))?;
    output(git(project).env("GIT_INDEX_FILE", &index).args(["read-tree", "HEAD"]))?;
    let mut checkout = git(project);
    checkout.env("GIT_INDEX_FILE", &index).args(["checkout-index", "-z", "--stdin", "--prefix"]);
    output(checkout.arg(scratch.join("head/")).stdin(File::open(&list)?)).map(drop)
}

/// A git command that leaves the repository as it is.
fn git(project: &Project) -> Command {
    let mut git = Command::new("git");
    git.current_dir(&project.root).arg("--no-optional-locks");
    git.args(["-c", "core.splitIndex=false", "-c", "core.hooksPath=/dev/null"]);
    git
}

fn output(git: &mut Command) -> Result<Vec<u8>> {
    let output = git.output().context("cannot run git; install it, or give a patch file")?;
    ensure!(
        output.status.success(),
        "git cannot tell what is uncommitted: {}; mend that, or give a patch file",
        output.stderr.trim().as_bstr()
    );
    Ok(output.stdout)
}
