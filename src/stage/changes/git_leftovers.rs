//! Finds work that a command left only in git's folder, which lasts for that one command.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::draft::{Dropped, DroppedKind};
use crate::repo::git::Git;
use crate::stage::{Collected, folder};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftover {
    /// Commits whose changes are also in the files.
    Commits,
    /// Commits on a branch that the command then left.
    OtherBranch,
    Stash,
}

impl Leftover {
    /// Reads git's logs of HEAD and of the stash. Call this before the back end collects, which removes them.
    pub fn find(git: &Git, stage: &Path, files: &Path) -> Option<Self> {
        let common = git.common_folder();
        let new_entries = |owner: PathBuf, log: &str| {
            let users = owner.join(log);
            // The overlay keeps a linked work tree's git folder apart from the project's files.
            let apart = users.strip_prefix(&common).map(|inside| Path::new("git/upper").join(inside));
            let places = [folder::reach(files, &Path::new(".git").join(log)), folder::reach(stage, &apart.ok()?)];
            let is_file = |place: &PathBuf| fs::symlink_metadata(place).is_ok_and(|found| found.is_file());
            let staged = fs::read(places.into_iter().flatten().find(is_file)?).ok()?;
            Some(entries_after(&fs::read(users).unwrap_or_default(), &staged))
        };
        if new_entries(common.clone(), "logs/refs/stash").is_some_and(|entries| !entries.is_empty()) {
            return Some(Self::Stash);
        }
        let moves = new_entries(git.folder(), "logs/HEAD")?;
        let commit = moves.iter().rfind(|entry| entry.action.starts_with(b"commit"))?;
        let last = moves.last()?;
        let has_left = last.action.starts_with(b"checkout") && last.commit != commit.commit;
        Some(if has_left { Self::OtherBranch } else { Self::Commits })
    }

    /// Names what is dropped. If work went from the files into git's folder, the command is undone as a whole,
    /// since its changes to files are the removal of that work.
    pub fn account_for(self, collected: &mut Collected) {
        let reason = match self {
            Self::Commits => "a commit lasts only for its command. Its changes to files stay in the draft",
            Self::OtherBranch => {
                "a commit lasts only for its command, and this one left its branch. The command is undone, and the files are as before it"
            }
            Self::Stash => {
                "a stash lasts only for its command, so there is nothing to pop. The command is undone, and the files are as before it. Put `git stash` and `git stash pop` in one command"
            }
        };
        if self != Self::Commits {
            collected.proposals.clear();
        }
        collected.dropped.push(Dropped::new(".git", DroppedKind::Other, reason));
    }
}

/// A line of a reflog: `OLD NEW NAME TIME\tACTION`.
struct Entry {
    commit: Vec<u8>,
    action: Vec<u8>,
}

/// The entries of `staged` that `users` does not have. Dropping a stash rewrites `OLD` in the next, so that is not compared.
fn entries_after(users: &[u8], staged: &[u8]) -> Vec<Entry> {
    fn without_old(line: &[u8]) -> Option<&[u8]> {
        line.split_once_str(" ").map(|(_, rest)| rest)
    }
    let known: std::collections::HashSet<&[u8]> = users.lines().filter_map(without_old).collect();
    let new = staged.lines().filter_map(without_old).filter(|line| !known.contains(line));
    new.filter_map(|line| {
        let (commit, rest) = line.split_once_str(" ")?;
        Some(Entry { commit: commit.to_vec(), action: rest.split_once_str("\t")?.1.to_vec() })
    })
    .collect()
}
