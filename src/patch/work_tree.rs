//! The changes in the user's work tree that no commit holds.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use crate::draft::Write;
use crate::repo::git::{Git, objects, path_list};
use crate::repo::{Ignores, Layer, MAX_FILE_BYTES, Mode, Project, ReadError, RelPath, Version};

/// From HEAD, as it would be checked out, to the work tree: staged, unstaged and untracked files alike.
pub fn uncommitted(project: &Project) -> Result<Vec<Write>> {
    let git = project.git.as_ref().with_context(|| {
        format!("{} is not in a git repository; give a patch file, or run `git init`", project.root.display())
    })?;
    let mut paths =
        changed_paths(project, git).context("git cannot tell what is uncommitted; fix that, or give a patch file")?;
    let head = git.entries_in_head(&Vec::from_iter(&paths))?;
    paths.retain(|path| !head.get(path).is_some_and(objects::Entry::is_submodule));
    let files = Vec::from_iter(head.iter().filter(|(path, entry)| entry.is_file() && paths.contains(*path)));
    let names: String = files.iter().map(|(_, entry)| format!("{}\n", entry.object)).collect();
    let sizes = git.command(&["cat-file", "--batch-check=%(objectsize)"]).with_input(names).text()?;
    let mut committed = Vec::new();
    for ((path, _), size) in files.into_iter().zip(sizes.lines()) {
        if size.parse().is_ok_and(|size: u64| size <= MAX_FILE_BYTES) {
            committed.push(path.clone());
        } else {
            paths.remove(path);
        }
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    check_out(git, &committed, scratch.path())?;
    let trusts_modes = git.read(&["config", "--type=bool", "--default=true", "core.fileMode"]).text()? == "true";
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
            old.mode = on_disk.unwrap_or(Mode::PLAIN).with_executable(executable);
        }
        if old != new {
            writes.push(Write { path, old, new });
        }
    }
    Ok(writes)
}

fn changed_paths(project: &Project, git: &Git) -> Result<BTreeSet<RelPath>> {
    let options = ["--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all"];
    let status = git.command_with_filters(&["status"])?.args(options).output()?;
    let layer = Layer::new();
    let mut ignores = Ignores::new(project.view(&layer));
    let changed = |entry: &[u8]| {
        let path = RelPath::from_bytes(entry.get(3..)?).ok()?;
        (!entry.starts_with(b"??") || !ignores.is_ignored(&path, false)).then_some(path)
    };
    Ok(status.split_str("\0").filter_map(changed).collect())
}

/// Writes HEAD's version of `paths` below `scratch/head`, through an index of its own.
fn check_out(git: &Git, paths: &[RelPath], scratch: &Path) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let index = scratch.join("index");
    objects::with_scratch_index(git.command(&["read-tree", "HEAD"]), &index).output()?;
    let checkout =
        git.command_with_filters(&["checkout-index", "-z", "--stdin", "--prefix"])?.arg(scratch.join("head/"));
    objects::with_scratch_index(checkout, &index).with_input(path_list(paths)).output().map(drop)
}
