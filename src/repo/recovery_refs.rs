//! Refs from which plain git can get back what an apply replaced. HEAD, the index and the branches stay as they are.

use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Repository, Signature};
use jiff::{SignedDuration, Timestamp};

use super::git::Git;
use super::{Mode, RelPath, Version};

const PREFIX: &str = "refs/galley/";
/// Names start with this, so that they sort by age.
const TIME: &str = "%Y%m%d-%H%M%S";
const MAX_REFS: usize = 50;
const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Git {
    /// Leaves a commit on top of HEAD that has `files` as they were before apply `id`.
    pub fn leave_recovery_ref<'a>(
        &self,
        (id, at, title): (u64, Timestamp, &str),
        files: impl Iterator<Item = (&'a RelPath, &'a Version)>,
    ) -> Result<(), git2::Error> {
        let repository = self.open()?;
        let head = repository.head().and_then(|head| head.peel_to_commit()).ok();
        let mut edits = Vec::new();
        for (path, version) in files {
            let mode = match version.mode {
                Mode::Link => FileMode::Link,
                mode if mode.is_executable() => FileMode::BlobExecutable,
                _ => FileMode::Blob,
            };
            edits.push((path, repository.blob(version.bytes())?, mode));
        }
        let on_top_of = |tree: git2::Oid| {
            let mut update = TreeUpdateBuilder::new();
            edits.iter().for_each(|(path, blob, mode)| _ = update.upsert(path.as_bytes(), *blob, *mode));
            update.create_updated(&repository, &repository.find_tree(tree)?)
        };
        let empty = repository.treebuilder(None)?.write()?;
        // A file may stand where HEAD has a folder; the ref then has just the files of the apply.
        let tree = on_top_of(head.as_ref().map_or(empty, git2::Commit::tree_id)).or_else(|_| on_top_of(empty))?;
        let author = Signature::new("Galley", "galley@localhost", &git2::Time::new(at.as_second(), 0))?;
        let message = format!("Before apply {id}: {}\n", title.replace('\0', ""));
        let commit = repository.commit(
            None,
            &author,
            &author,
            &message,
            &repository.find_tree(tree)?,
            &Vec::from_iter(&head),
        )?;
        repository.reference(&format!("{PREFIX}{}-{id:04}", at.strftime(TIME)), commit, true, "galley apply")?;
        prune(&repository, at)
    }
}

fn prune(repository: &Repository, now: Timestamp) -> Result<(), git2::Error> {
    let mut names: Vec<String> =
        repository.references_glob(&format!("{PREFIX}[0-9]*"))?.names().flatten().map(str::to_owned).collect();
    names.sort();
    let oldest = format!("{PREFIX}{}", now.checked_sub(MAX_AGE).unwrap_or(Timestamp::MIN).strftime(TIME));
    let stale = names.partition_point(|name| *name < oldest).max(names.len().saturating_sub(MAX_REFS));
    names[..stale].iter().try_for_each(|name| repository.find_reference(name)?.delete())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Scratch, file, path};

    #[test]
    fn refs_are_pruned_by_number_and_by_age_and_need_no_first_commit() {
        let scratch = Scratch::with(&[]);
        scratch.git(&["init", "-q"]);
        let (git, name, old) = (Git::new(&scratch.project.root), path("src/a"), file("old\n").unwrap());
        let leave = |id, at| git.leave_recovery_ref((id, at, "edit"), [(&name, &old)].into_iter()).unwrap();
        let refs = || scratch.git(&["for-each-ref", "--format=%(refname)", "refs/galley"]);
        (1..=52).for_each(|id| leave(id, Timestamp::UNIX_EPOCH));
        assert_eq!((refs().lines().count(), refs().lines().next()), (50, Some("refs/galley/19700101-000000-0003")));
        leave(53, Timestamp::from_second(31 * 24 * 3600).unwrap());
        assert_eq!(refs(), "refs/galley/19700201-000000-0053\n");
        assert_eq!(scratch.git(&["show", &format!("{}:src/a", refs().trim())]), "old\n");
    }
}
