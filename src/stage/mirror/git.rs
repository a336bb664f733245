//! Gives the mirror a git folder for one command: copies of the small files, with the user's objects as alternates.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::repo::RelPath;
use crate::repo::git::Git;
use crate::stage::backend::GitFolders;
use crate::stage::file_ops::{self, entries};

/// Large, of other work trees, or a way back to the user's own git folder.
const LEFT_OUT: [&str; 7] = ["objects", "worktrees", "modules", "lfs", "commondir", "gitdir", "config.worktree"];

/// What all work trees share. The rest of the common folder is the main work tree's own.
const SHARED: [&str; 8] = ["config", "refs", "packed-refs", "reftable", "info", "hooks", "logs", "shallow"];

/// The common folder inside `.git`, where the mirror keeps the two apart.
const COMMON: &str = "common";

/// The mirror's files have the user's sizes and times but not their inodes, and git is to trust that much.
const SETTINGS: &str =
    "\n[core]\n\tbare = false\n\tcheckStat = minimal\n\ttrustctime = false\n\tfsmonitor = false\n[gc]\n\tauto = 0\n";

/// Where `lay_out` puts the repository's folders in `mirror`.
///
/// A linked work tree's two folders are merged into one, unless each has a reftable, since those cannot be merged.
pub fn folders_in(git: &Git, mirror: &Path) -> GitFolders {
    let own = mirror.join(".git");
    let stays_linked = git.folder().join("commondir").exists() && git.folder().join("reftable").exists();
    GitFolders { common: if stays_linked { own.join(COMMON) } else { own.clone() }, own }
}

/// `masks` are files to take in place of some of git's.
pub fn lay_out(git: &Git, masks: &[(PathBuf, PathBuf)], mirror: &Path) -> io::Result<()> {
    let common = git.common_folder();
    let own = git.folder().canonicalize().unwrap_or_else(|_| common.clone());
    let target = folders_in(git, mirror);
    file_ops::remove(&target.own)?;
    fs::create_dir_all(target.common.join("objects/info"))?;
    fs::write(target.common.join("objects/info/alternates"), common.join("objects").as_os_str().as_bytes())?;
    if own != common {
        for name in SHARED {
            copy(&common.join(name), &target.common.join(name), masks)?;
        }
    }
    for source in entries(&own) {
        if let Some(name) = source.file_name().filter(|name| !LEFT_OUT.iter().any(|left_out| name == left_out)) {
            copy(&source, &target.own.join(name), masks)?;
        }
    }
    if target.own != target.common {
        fs::write(target.own.join("commondir"), COMMON)?;
    }
    for (absent, masked) in masks.iter().filter(|(original, _)| !original.exists()) {
        if let Ok(inside) = absent.strip_prefix(&common) {
            file_ops::make_parent(&target.common, inside)?;
            fs::copy(masked, target.common.join(inside))?;
        }
    }
    adapt_settings(&target.common.join("config"))
}

/// Has the mirror's git ignore `links`, which stand for ignored paths. A rule such as `data/` matches no link.
pub fn ignore_links(git: &Git, mirror: &Path, links: &[RelPath]) -> io::Result<()> {
    if links.is_empty() {
        return Ok(());
    }
    let info = folders_in(git, mirror).common.join("info");
    fs::create_dir_all(&info)?;
    let mut rules = fs::read(info.join("exclude")).unwrap_or_default();
    for link in links {
        rules.extend(b"\n/");
        for byte in link.as_bytes() {
            match byte {
                b'\n' => rules.push(b'?'),
                b'*' | b'?' | b'[' | b'\\' | b' ' => rules.extend([b'\\', *byte]),
                _ => rules.push(*byte),
            }
        }
    }
    rules.push(b'\n');
    fs::write(info.join("exclude"), rules)
}

fn adapt_settings(config: &Path) -> io::Result<()> {
    let text = fs::read(config).unwrap_or_default();
    // A submodule's settings name its work tree, which would be the user's.
    let mut lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    lines.retain(|line| !line.trim_ascii_start().starts_with(b"worktree ="));
    lines.push(SETTINGS.as_bytes());
    fs::write(config, lines.concat())
}

fn copy(source: &Path, target: &Path, masks: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    let source = masks.iter().find(|(original, _)| original == source).map_or(source, |(_, masked)| masked);
    let is_needless = source.extension().is_some_and(|ending| ending == "lock" || ending == "sample");
    // Links are followed for files only: a copied link would lead a command's writes back to the user's.
    let copied = match fs::metadata(source) {
        Ok(found) if found.is_file() && !is_needless => {
            file_ops::remove(target).and_then(|()| file_ops::copy_file(source, &found, target))
        }
        Ok(_) if file_ops::is_folder(source) => {
            fs::create_dir_all(target)?;
            for below in entries(source) {
                copy(&below, &target.join(below.file_name().unwrap_or_default()), masks)?;
            }
            Ok(())
        }
        _ => Ok(()),
    };
    match copied {
        // The user's git may be at work.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
