//! The user's ignored files and folders that are too large to copy into the mirror.
//!
//! A confined command gets a link to each, which the sandbox keeps read-only. The links last for that one command, so
//! that no unconfined command can write through them.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::draft::{Dropped, DroppedKind};
use crate::repo::products::{has_product_name, is_output_folder, is_record_folder};
use crate::repo::{Mode, RelPath};
use crate::stage::changes::Collected;
use crate::stage::changes::classify::is_copied_to_by_builds;
use crate::stage::command::Confinement;
use crate::stage::file_ops::{self, is_folder};
use crate::stage::program_path::is_executable;

/// Each link is a rule of the sandbox.
const MAX_LINKS: usize = 500;
const MAX_NAMED: usize = 5;

const REMOVED: &str = "git ignores that path, so it was removed for that command only. The user still has it";
const LINK_COPIED: &str = "it is the copy stage's link to a large ignored path, and not that path's content";

/// What one command has of the large paths.
#[derive(Default)]
pub struct LargePaths {
    linked: Vec<RelPath>,
    absent: Vec<RelPath>,
}

impl LargePaths {
    /// Links those of `large` into the mirror at `top` that can be linked safely.
    pub fn lay_out(
        root: &Path,
        top: &Path,
        large: &[RelPath],
        hidden: &[RelPath],
        confinement: Confinement,
    ) -> io::Result<Self> {
        let mut paths = Self::default();
        for path in large {
            let place = top.join(path);
            // A crash may have left the link.
            if is_own_link(root, &place) {
                file_ops::remove_below(top, path)?;
            }
            if is_record(path) || hidden.iter().any(|hidden| path.starts_with(hidden)) {
                continue;
            }
            // The sandbox could not keep a hidden folder's names from being listed.
            let holds_hidden_folder =
                hidden.iter().any(|hidden| hidden.starts_with(path) && is_folder(&root.join(hidden)));
            let can_link = confinement == Confinement::Confined
                && paths.linked.len() < MAX_LINKS
                && !holds_hidden_folder
                && !is_written_by_builds(root, path);
            if can_link {
                file_ops::make_parent(top, path)?;
                remove_empty_folders(&place)?;
            }
            if can_link && !file_ops::is_present(&place) {
                symlink(link_prefix(root).join(path), place)?;
                paths.linked.push(path.clone());
            } else {
                paths.absent.push(path.clone());
            }
        }
        Ok(paths)
    }

    pub fn linked(&self) -> &[RelPath] {
        &self.linked
    }

    /// How the command's view differs from the user's tree.
    pub fn caveat(&self) -> Option<String> {
        let mut parts = Vec::new();
        if !self.absent.is_empty() {
            parts.push(format!("lacks the user's {}", name_some(&self.absent)));
        }
        if !self.linked.is_empty() {
            parts.push(format!(
                "has a read-only link for {}, which `find` follows only with -L",
                name_some(&self.linked)
            ));
        }
        if parts.is_empty() {
            return None;
        }
        Some(format!(
            "the copy stage {} (ignored, and too large to copy), so a result may differ in the real tree",
            parts.join(", and ")
        ))
    }

    /// Takes the links out of the mirror. Names those that the command removed.
    pub fn unlink(&mut self, root: &Path, top: &Path) -> io::Result<Vec<Dropped>> {
        let mut dropped = Vec::new();
        for path in self.linked.drain(..) {
            if is_own_link(root, &top.join(&path)) {
                file_ops::remove_below(top, &path)?;
            } else {
                dropped.push(Dropped::new(&path, DroppedKind::Other, REMOVED));
            }
        }
        Ok(dropped)
    }
}

/// `mv` and `cp -r` take the link, where in the user's tree they would take the content. Such a change is dropped.
pub fn drop_copied_links(root: &Path, collected: &mut Collected) {
    let copied = collected.proposals.extract_if(.., |proposal| {
        let new = proposal.write.new.as_ref();
        new.is_some_and(|new| new.mode == Mode::Link && is_own_target(root, new.bytes()))
    });
    collected
        .dropped
        .extend(copied.map(|proposal| Dropped::new(&proposal.write.path, DroppedKind::Source, LINK_COPIED)));
}

/// The needless dots tell these links from any that a command makes.
fn link_prefix(root: &Path) -> PathBuf {
    root.join("././")
}

fn is_own_target(root: &Path, target: &[u8]) -> bool {
    target.starts_with(link_prefix(root).as_os_str().as_bytes())
}

fn is_own_link(root: &Path, place: &Path) -> bool {
    fs::read_link(place).is_ok_and(|target| is_own_target(root, target.as_os_str().as_bytes()))
}

/// Logs and reports, which no result depends on.
fn is_record(path: &Path) -> bool {
    path.file_name().is_some_and(is_record_folder) || path.extension().is_some_and(|extension| extension == "log")
}

/// A read-only link there would fail the build, or pass for the build of the draft.
fn is_written_by_builds(root: &Path, path: &Path) -> bool {
    let place = root.join(path);
    if is_folder(&place) {
        path.file_name().is_some_and(|name| is_output_folder(name) || is_copied_to_by_builds(name))
    } else {
        has_product_name(path) || is_executable(&place)
    }
}

/// Removes the folder at `place` if there is no file anywhere in it, as when it has outgrown its copy.
fn remove_empty_folders(place: &Path) -> io::Result<()> {
    let mut pending = vec![place.to_owned()];
    while let Some(path) = pending.pop() {
        if !is_folder(&path) {
            return Ok(());
        }
        pending.extend(file_ops::entries(&path));
    }
    file_ops::remove(place)
}

fn name_some(paths: &[RelPath]) -> String {
    let mut names: Vec<String> = paths.iter().take(MAX_NAMED).map(RelPath::to_string).collect();
    if paths.len() > MAX_NAMED {
        names.push(format!("{} more", paths.len() - MAX_NAMED));
    }
    names.join(", ")
}
