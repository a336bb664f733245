//! Gives the mirror a git folder for one command: copies of the small files, and the user's objects on loan.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::repo::git::Git;
use crate::stage::folder;

/// Large, of other work trees, or a way back to the user's own git folder.
const LEFT_OUT: [&str; 7] = ["objects", "worktrees", "modules", "lfs", "commondir", "gitdir", "config.worktree"];

/// What all work trees share. The rest of the common folder is the main work tree's own.
const SHARED: [&str; 8] = ["config", "refs", "packed-refs", "reftable", "info", "hooks", "logs", "shallow"];

/// The mirror's files have the user's sizes and times but not their inodes, and git is to trust that much.
const SETTINGS: &str =
    "\n[core]\n\tbare = false\n\tcheckStat = minimal\n\ttrustctime = false\n\tfsmonitor = false\n[gc]\n\tauto = 0\n";

/// `masks` are files to take in place of some of git's.
pub fn lay_out(git: &Git, masks: &[(PathBuf, PathBuf)], mirror: &Path) -> io::Result<()> {
    let common = git.common_folder();
    let target = mirror.join(".git");
    let own = git.folder().canonicalize().unwrap_or_else(|_| common.clone());
    folder::remove(&target)?;
    fs::create_dir_all(target.join("objects/info"))?;
    fs::write(target.join("objects/info/alternates"), common.join("objects").as_os_str().as_bytes())?;
    let shared = SHARED.iter().filter(|_| own != common).map(|name| common.join(name));
    for source in shared.chain(folder::entries(&own)) {
        if let Some(name) = source.file_name().filter(|name| !LEFT_OUT.iter().any(|left_out| name == left_out)) {
            copy(&source, &target.join(name), masks)?;
        }
    }
    for (absent, masked) in masks.iter().filter(|(original, _)| !original.exists()) {
        if let Ok(inside) = absent.strip_prefix(&common) {
            folder::make_folder(&target, inside.parent().unwrap_or(inside))?;
            fs::copy(masked, target.join(inside))?;
        }
    }
    // A submodule's settings name its work tree, which would be the user's.
    let config = fs::read(target.join("config")).unwrap_or_default();
    let mut file = File::create(target.join("config"))?;
    let mut lines = config
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| !line.trim_ascii_start().starts_with(b"worktree ="));
    lines.try_for_each(|line| file.write_all(line))?;
    file.write_all(SETTINGS.as_bytes())
}

fn copy(source: &Path, target: &Path, masks: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    let source = masks.iter().find(|(original, _)| original == source).map_or(source, |(_, masked)| masked);
    let is_needless = source.extension().is_some_and(|ending| ending == "lock" || ending == "sample");
    // Links are followed for files only: a copied link would lead a command's writes back to the user's.
    let copied = match fs::metadata(source) {
        Ok(found) if found.is_file() && !is_needless => {
            folder::remove(target).and_then(|()| folder::copy_file(source, &found, target))
        }
        Ok(_) if folder::is_folder(source) => {
            fs::create_dir_all(target)?;
            folder::entries(source)
                .try_for_each(|below| copy(&below, &target.join(below.file_name().unwrap_or_default()), masks))
        }
        _ => Ok(()),
    };
    // The user's git may be at work.
    copied.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
