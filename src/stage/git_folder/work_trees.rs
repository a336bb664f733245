//! Linked work trees: the user's other ones, and those that a command adds.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use super::write;
use crate::draft::{Dropped, DroppedKind};
use crate::repo::RelPath;
use crate::stage::changes::Collected;
use crate::stage::file_ops;

const USERS_PREFIX: &str = "of-the-user-";

/// Has git refuse `branches`, as the user's git would. The paths lead nowhere, so no command can reach those work trees.
pub fn write_others(folder: &Path, branches: &BTreeSet<String>) -> io::Result<()> {
    for entry in listed(folder) {
        if entry.file_name().is_some_and(|name| name.as_bytes().starts_with(USERS_PREFIX.as_bytes())) {
            file_ops::remove(&entry)?;
        }
    }
    for (number, branch) in branches.iter().enumerate() {
        let files = [
            ("HEAD", format!("ref: {branch}")),
            ("commondir", "../..".to_owned()),
            ("gitdir", format!("/dev/null/another-work-tree-of-the-user-{number}/.git")),
            ("locked", "it is the user's".to_owned()),
        ];
        for (name, text) in files {
            write(folder, format!("worktrees/{USERS_PREFIX}{number}/{name}"), text + "\n")?;
        }
    }
    Ok(())
}

/// Takes a new work tree inside the project out of `collected`. Without its `.git`, it would be a heap of new files.
pub fn drop_those_inside(folder: &Path, work_tree: &Path, collected: &mut Collected) {
    for entry in listed(folder).filter(|entry| file_ops::is_plain_file(&entry.join("gitdir"))) {
        let dot_git = fs::read(entry.join("gitdir")).unwrap_or_default();
        let top = Path::new(OsStr::from_bytes(dot_git.trim_ascii_end())).parent();
        let Some(top) = top.and_then(|top| RelPath::new(top.strip_prefix(work_tree).ok()?).ok()) else { continue };
        if collected.proposals.extract_if(.., |proposal| proposal.write.path.starts_with(&top)).count() > 0 {
            let reason = "a work tree among the project's files lasts only for its command. Put it in $TMPDIR";
            collected.dropped.retain(|dropped| !Path::new(&dropped.path).starts_with(&top));
            collected.dropped.push(Dropped::new(&top, DroppedKind::Other, reason));
            if let Err(error) = file_ops::remove(&entry) {
                tracing::warn!("git still lists the work tree {top}: {error}");
            }
        }
    }
}

fn listed(folder: &Path) -> impl Iterator<Item = std::path::PathBuf> {
    let list = folder.join("worktrees");
    let is_real = file_ops::is_folder(folder) && file_ops::is_folder(&list);
    is_real.then(|| file_ops::entries(&list)).into_iter().flatten()
}
