//! Links the user's dependency folders into the mirror, one package at a time.
//!
//! The folder itself is the mirror's own. Tools can then keep their caches in it, a workspace's relative
//! links lead to the mirror's source, and an editable install can be pointed there.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::{paths, python};
use crate::repo::RelPath;
use crate::stage::folder;
use crate::stage::installs::dependencies;

/// In a linked folder: what the user's held when it was linked, then what this one held.
const RECEIPT: &str = ".galley-linked";

/// In a linked folder whose links have been replaced by copies.
const DETACHED: &str = ".galley-detached";

/// Tools write to these, so the mirror starts without them.
const CACHES: [&str; 5] = [".cache", ".vite", ".vite-temp", ".tmp", "__pycache__"];

/// The text of a small file that a command could have replaced with anything.
fn receipt(linked: &Path) -> Option<String> {
    let file = linked.join(RECEIPT);
    fs::symlink_metadata(&file)
        .ok()
        .filter(|found| found.is_file() && found.len() < 1024)
        .and_then(|_| fs::read_to_string(file).ok())
}

/// Links the folder at `path`, and again after the user installs. One that a command made from nothing stays.
pub fn link_in(root: &Path, mirror: &Path, path: &RelPath) -> io::Result<()> {
    let source = root.join(path);
    let target = mirror.join(path);
    let users = dependencies::contents(&source).to_string();
    if folder::is_folder(&target) && receipt(&target).is_none_or(|receipt| receipt.starts_with(&users)) {
        return Ok(());
    }
    // Made aside, so that half of it never passes for a command's own.
    let partial = mirror.with_file_name("linking");
    folder::remove(&partial)?;
    reproduce(&source, &partial, root, mirror, &|inside| {
        !holds_packages(inside.strip_prefix(&source).unwrap_or(inside))
    })?;
    python::repoint(&partial, root, mirror)?;
    folder::remove(&target)?;
    fs::rename(partial, &target)?;
    folder::remove(&target.join(RECEIPT))?;
    fs::write(target.join(RECEIPT), format!("{users} {}", dependencies::contents(&target)))
}

/// Whether no command has installed or removed anything in a linked folder.
pub fn is_untouched(mirror: &Path, path: &RelPath) -> bool {
    let linked = mirror.join(path);
    receipt(&linked).is_some_and(|receipt| receipt.ends_with(&dependencies::contents(&linked).to_string()))
}

/// Replaces the links to the user's packages with copies, so that an install changes the mirror alone.
pub fn detach(root: &Path, mirror: &Path, path: &RelPath) -> io::Result<()> {
    let top = mirror.join(path);
    if receipt(&top).is_none() || top.join(DETACHED).symlink_metadata().is_ok() {
        return Ok(());
    }
    let mut open = vec![path.to_path_buf()];
    while let Some(inside) = open.pop() {
        let source = root.join(&inside);
        let target = mirror.join(&inside);
        if folder::is_folder(&target) {
            open.extend(folder::entries(&target).filter_map(|below| Some(inside.join(below.file_name()?))));
        } else if fs::read_link(&target).is_ok_and(|link| link == source) {
            let partial = mirror.with_file_name("linking");
            folder::remove(&partial)?;
            if source.exists() {
                reproduce(&source, &partial, root, mirror, &|_| false)?;
                fs::remove_file(&target)?;
                fs::rename(partial, target)?;
            }
        }
    }
    fs::write(top.join(DETACHED), "")
}

/// Whether a folder inside a dependency folder holds packages or their programs, rather than being one.
fn holds_packages(inside: &Path) -> bool {
    let names: Vec<&str> = inside.iter().map(|name| name.to_str().unwrap_or_default()).collect();
    match names[..] {
        // Composer's loader finds the project's own classes from where it really lies.
        [name] => name.starts_with('@') || [".bin", "bin", "lib", "composer"].contains(&name),
        ["lib", python] | ["lib", python, "site-packages"] => python.starts_with("py"),
        _ => false,
    }
}

/// Copies the folder `source`, but makes a link for each folder in it that `is_linked` picks.
fn reproduce(
    source: &Path,
    target: &Path,
    root: &Path,
    mirror: &Path,
    is_linked: &dyn Fn(&Path) -> bool,
) -> io::Result<()> {
    use std::os::unix::ffi::OsStrExt;
    fs::create_dir(target)?;
    for from in folder::entries(source) {
        let (Some(name), Ok(found)) = (from.file_name(), fs::symlink_metadata(&from)) else { continue };
        let to = target.join(name);
        if found.is_symlink() {
            let link = paths::replace(fs::read_link(&from)?.as_os_str().as_bytes(), root, mirror);
            symlink(std::ffi::OsStr::from_bytes(&link), to)?;
        } else if found.is_file() {
            folder::copy_file(&from, &found, &to)?;
        } else if found.is_dir() && !CACHES.iter().any(|cache| name == *cache) {
            if is_linked(&from) { symlink(&from, to)? } else { reproduce(&from, &to, root, mirror, is_linked)? }
        }
    }
    Ok(())
}
