//! Links the user's dependency folders into the mirror, one package at a time.
//!
//! The folder itself is the mirror's own. Tools can then keep their caches in it, a workspace's relative
//! links lead to the mirror's source, and an editable install can be pointed there.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use super::{paths, python};
use crate::repo::RelPath;
use crate::stage::file_ops;
use crate::stage::installs::dependencies;

/// A file in each linked folder. It has two hashes from the time of linking: of the user's packages, then of these.
const LINK_RECORD: &str = ".galley-linked";

/// A file in each linked folder whose links have been replaced by copies.
const DETACHED: &str = ".galley-detached";

/// A command could have replaced the record with anything, so only a small regular file is read.
fn link_record(linked: &Path) -> Option<String> {
    let file = linked.join(LINK_RECORD);
    let is_small = fs::symlink_metadata(&file).is_ok_and(|found| found.is_file() && found.len() < 1024);
    if is_small { fs::read_to_string(file).ok() } else { None }
}

/// Links the folder at `path`, and again after the user installs. One that a command made from nothing stays.
pub fn link_in(root: &Path, mirror: &Path, path: &RelPath) -> io::Result<()> {
    let source = root.join(path);
    let target = mirror.join(path);
    let users = dependencies::packages_hash(&source).to_string();
    if file_ops::is_folder(&target) && link_record(&target).is_none_or(|link_record| link_record.starts_with(&users)) {
        return Ok(());
    }
    // Made aside, so that half of it never passes for a command's own.
    let partial = mirror.with_file_name("linking");
    file_ops::remove(&partial)?;
    copy_with_links(&source, &partial, root, mirror, &|inside| {
        // uv takes a package whose metadata is a link for one that is not installed.
        !holds_packages(inside.strip_prefix(&source).unwrap_or(inside)) && !python::is_metadata(inside)
    })?;
    python::repoint(&partial, root, mirror)?;
    file_ops::remove(&target)?;
    fs::rename(partial, &target)?;
    file_ops::remove(&target.join(LINK_RECORD))?;
    fs::write(target.join(LINK_RECORD), format!("{users} {}", dependencies::packages_hash(&target)))
}

/// Whether no command has installed or removed anything in a linked folder.
pub fn is_untouched(mirror: &Path, path: &RelPath) -> bool {
    let linked = mirror.join(path);
    link_record(&linked)
        .is_some_and(|link_record| link_record.ends_with(&dependencies::packages_hash(&linked).to_string()))
}

/// Replaces the links to the user's packages with copies, so that an install changes the mirror alone.
pub fn detach(root: &Path, mirror: &Path, path: &RelPath) -> io::Result<()> {
    let top = mirror.join(path);
    if link_record(&top).is_none() || file_ops::is_present(&top.join(DETACHED)) {
        return Ok(());
    }
    let mut pending = vec![path.to_path_buf()];
    while let Some(inside) = pending.pop() {
        let source = root.join(&inside);
        let target = mirror.join(&inside);
        if file_ops::is_folder(&target) {
            pending.extend(file_ops::entries(&target).filter_map(|below| Some(inside.join(below.file_name()?))));
        } else if fs::read_link(&target).is_ok_and(|link| link == source) {
            let partial = mirror.with_file_name("linking");
            file_ops::remove(&partial)?;
            if source.exists() {
                copy_with_links(&source, &partial, root, mirror, &|_| false)?;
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
fn copy_with_links(
    source: &Path,
    target: &Path,
    root: &Path,
    mirror: &Path,
    is_linked: &dyn Fn(&Path) -> bool,
) -> io::Result<()> {
    fs::create_dir(target)?;
    for from in file_ops::entries(source) {
        let Some(name) = from.file_name() else { continue };
        let Ok(found) = fs::symlink_metadata(&from) else { continue };
        let to = target.join(name);
        if found.is_symlink() {
            let link = paths::replace(fs::read_link(&from)?.as_os_str().as_bytes(), root, mirror);
            symlink(OsStr::from_bytes(&link), to)?;
        } else if found.is_file() {
            file_ops::copy_file(&from, &found, &to)?;
        } else if found.is_dir() && !dependencies::CACHE_FOLDERS.iter().any(|cache| name == *cache) {
            if is_linked(&from) {
                symlink(&from, to)?;
            } else {
                copy_with_links(&from, &to, root, mirror, is_linked)?;
            }
        }
    }
    Ok(())
}
