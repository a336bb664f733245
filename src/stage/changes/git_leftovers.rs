//! Finds work that a command left only in the git folder of a submodule or a clone, whose changes last for that one
//! command.
//!
//! The `git` program reads the reflogs, so this holds however the repository stores its refs.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use bstr::ByteSlice;

use super::Collected;
use super::classify::is_too_deep;
use crate::draft::{Dropped, DroppedKind, Proposal};
use crate::repo::git::{Git, GitCommand};
use crate::repo::{Project, RelPath, View, quote_path};
use crate::stage::backend::{Backend, GitFolders};
use crate::stage::file_ops::{self, is_folder};

/// A commit or a stash changes one of these files: the first two where refs are files, and the last in a reftable.
const CHANGED_BY_NEW_WORK: [&str; 3] = ["logs/HEAD", "logs/refs/stash", "reftable/tables.list"];

/// All that git keeps refs and their logs in.
const REF_STORAGE: [&str; 5] = ["HEAD", "refs", "packed-refs", "logs", "reftable"];

/// Git reads objects that the command wrote, and must not hang on them.
const GIT_TIME_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Leftover {
    /// Commits whose changes are also in the files.
    Commits,
    /// Commits on a branch that the command then left.
    OtherBranch,
    Stash,
}

/// What one command left in each repository that it used, by the path of that repository's `.git`.
#[derive(Default)]
pub struct GitLeftovers(Vec<(String, Result<Leftover>)>);

impl GitLeftovers {
    /// Looks in each submodule, and in each clone that has drafted files.
    /// Call this before the back end collects, which discards what was written to git's folders.
    pub fn find(shown: View<'_>, backend: &dyn Backend, stage: &Path) -> Self {
        let root = &shown.project.root;
        let mut folders: BTreeSet<&Path> = shown.layer.keys().flat_map(RelPath::folders).collect();
        let tracked = shown.project.git.as_ref().map(|git| git.tracked());
        let submodules = tracked.iter().flat_map(|tracked| tracked.submodules());
        folders.extend(submodules.filter_map(|submodule| submodule.root().strip_prefix(root).ok()));
        let nested = folders.into_iter().filter(|folder| root.join(folder).join(".git").exists());
        let mut found = Vec::new();
        for work_tree in nested {
            let git = Git::new(&root.join(work_tree).components().collect::<PathBuf>());
            let Some(written) = backend.git_writes(&git) else { continue };
            if let Some(leftover) = find_in(&git, &written, stage).transpose() {
                found.push((quote_path(work_tree.join(".git").as_os_str().as_encoded_bytes()), leftover));
            }
        }
        Self(found)
    }

    /// Names what is dropped. If work went from the files into a git folder, the command is undone as a whole,
    /// since its changes to files are the removal of that work.
    pub fn account_for(self, project: &Project, collected: &mut Collected) {
        let mut undone = Vec::new();
        for (name, leftover) in self.0 {
            let reason = match leftover {
                Ok(Leftover::Commits) => {
                    "a commit in a submodule or a clone lasts only for its command. Its changes to files stay in the draft"
                }
                Ok(Leftover::OtherBranch) => {
                    collected.proposals.clear();
                    "a commit in a submodule or a clone lasts only for its command, and this one left its branch. The command is undone, and the files are as before it"
                }
                Ok(Leftover::Stash) => {
                    undone.append(&mut collected.proposals);
                    "a stash in a submodule or a clone lasts only for its command, so there is nothing to pop. The command is undone, and the files are as before it. Put `git stash` and `git stash pop` in one command"
                }
                Err(error) => {
                    let reason =
                        format!("git cannot tell whether the command left a stash or a commit there ({error:#})");
                    collected.dropped.push(Dropped::new(name, DroppedKind::Source, reason));
                    continue;
                }
            };
            collected.dropped.push(Dropped::new(name, DroppedKind::Other, reason));
        }
        for path in new_work(project, &undone) {
            let reason = "the command that changed it is undone. Make the change again";
            collected.dropped.push(Dropped::new(path, DroppedKind::Source, reason));
        }
    }
}

/// The files that a command edited besides stashing. A stash only deletes a file or puts back its saved version.
fn new_work<'a>(project: &Project, proposals: &'a [Proposal]) -> Vec<&'a RelPath> {
    let mut paths = Vec::new();
    for Proposal { write, .. } in proposals {
        let Some(new) = &write.new else { continue };
        // Line endings are left out of the comparison, since git may convert them.
        let is_same = |saved: &[u8]| saved.lines().eq(new.bytes().lines());
        let is_users = project.read(&write.path).ok().flatten().is_some_and(|file| is_same(file.bytes()));
        let committed = || project.git.as_ref()?.committed([&write.path]).ok()?.pop()?;
        if !is_users && !committed().is_some_and(|bytes| is_same(&bytes)) {
            paths.push(&write.path);
        }
    }
    paths
}

fn find_in(git: &Git, written: &GitFolders, stage: &Path) -> Result<Option<Leftover>> {
    let users =
        GitFolders { own: git.folder().canonicalize().unwrap_or_else(|_| git.folder()), common: git.common_folder() };
    if !has_new_logs(&users.own, &written.own) && !has_new_logs(&users.common, &written.common) {
        return Ok(None);
    }
    let scratch = tempfile::tempdir_in(stage)?;
    let merged = merge_refs(&users, written, scratch.path())?;
    let new_entries = |reference: &str| -> Result<Vec<ReflogEntry>> {
        let mut entries = read_reflog(reflog_command(git, reference).in_tree(&merged, git.root()))?;
        if !entries.is_empty() {
            let known: HashSet<ReflogEntry> = read_reflog(reflog_command(git, reference))?.into_iter().collect();
            entries.retain(|entry| !known.contains(entry));
        }
        Ok(entries)
    };
    if !new_entries("refs/stash")?.is_empty() {
        return Ok(Some(Leftover::Stash));
    }
    let moves_of_head = new_entries("HEAD")?;
    let Some(commit) = moves_of_head.iter().find(|entry| entry.action.starts_with(b"commit")) else { return Ok(None) };
    let has_left =
        moves_of_head.first().is_some_and(|last| last.action.starts_with(b"checkout") && last.commit != commit.commit);
    Ok(Some(if has_left { Leftover::OtherBranch } else { Leftover::Commits }))
}

/// Spares running git after the many commands that moved no ref.
fn has_new_logs(users: &Path, written: &Path) -> bool {
    CHANGED_BY_NEW_WORK.iter().any(|name| {
        let Some(place) = file_ops::path_below(written, name.as_ref()) else { return false };
        let size_and_time = |file: &Path| {
            let found = fs::metadata(file).ok()?;
            Some((found.len(), found.modified().ok()?))
        };
        file_ops::is_plain_file(&place) && size_and_time(&place) != size_and_time(&users.join(name))
    })
}

/// Makes a git folder in `scratch` with the refs as the command left them, and returns it.
///
/// Git cannot be run on the command's own folder: an overlay holds only the files that changed, and the settings there
/// could name a program. This one has the user's settings.
fn merge_refs(users: &GitFolders, written: &GitFolders, scratch: &Path) -> io::Result<PathBuf> {
    let common = scratch.join("common");
    fs::create_dir_all(common.join("objects/info"))?;
    symlink(users.common.join("config"), common.join("config"))?;
    let objects = [&users.common, &written.common].map(|folder| folder.join("objects"));
    let alternates: Vec<&[u8]> =
        objects.iter().filter(|folder| folder.is_dir()).map(|folder| folder.as_os_str().as_encoded_bytes()).collect();
    fs::write(common.join("objects/info/alternates"), alternates.join(&b'\n'))?;
    copy_refs(&users.common, &common)?;
    copy_refs(&written.common, &common)?;
    if users.own == users.common {
        return Ok(common);
    }
    let own = scratch.join("own");
    copy_refs(&users.own, &own)?;
    copy_refs(&written.own, &own)?;
    fs::write(own.join("commondir"), "../common")?;
    Ok(own)
}

/// Copies only regular files. A deleted ref adds nothing to a log, so whiteouts need no handling.
fn copy_refs(from: &Path, to: &Path) -> io::Result<()> {
    let mut pending: Vec<PathBuf> = REF_STORAGE.map(PathBuf::from).into();
    fs::create_dir_all(to)?;
    while let Some(path) = pending.pop() {
        let source = from.join(&path);
        if is_folder(&source) && !is_too_deep(&path) {
            file_ops::make_folder(to, &path)?;
            pending.extend(file_ops::entries(&source).filter_map(|entry| Some(path.join(entry.file_name()?))));
        } else if file_ops::is_plain_file(&source) {
            file_ops::remove(&to.join(&path))?;
            match fs::copy(&source, to.join(&path)) {
                // The user's own git may be at work.
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}

#[derive(PartialEq, Eq, Hash)]
struct ReflogEntry {
    commit: Vec<u8>,
    /// The ref's name with the entry's time.
    selector: Vec<u8>,
    /// Such as `commit: SUBJECT`. Git does not translate it.
    action: Vec<u8>,
}

fn reflog_command(git: &Git, reference: &str) -> GitCommand {
    let format = "--format=%H%x09%gD%x09%gs";
    git.read(&[
        "log",
        "--walk-reflogs",
        "--ignore-missing",
        "--no-show-signature",
        "--date=raw",
        format,
        reference,
        "--",
    ])
    .time_limit(GIT_TIME_LIMIT)
}

/// The newest entry comes first.
fn read_reflog(command: GitCommand) -> Result<Vec<ReflogEntry>> {
    let parse = |line: &[u8]| {
        let mut fields = line.splitn_str(3, "\t").map(<[u8]>::to_vec);
        Some(ReflogEntry { commit: fields.next()?, selector: fields.next()?, action: fields.next()? })
    };
    Ok(command.output()?.lines().filter_map(parse).collect())
}
