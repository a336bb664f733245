//! Reads and edits entries of the user's index, conflicts included, and keeps the bits that go with them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::trees::empty_object;
use crate::draft::{Moved, ObjectKind};
use crate::repo::RelPath;
use crate::repo::git::state::{IndexEntry, is_object_name};
use crate::repo::git::{Git, GitCommand, path_list};

/// With more paths than this, git lists the whole index sooner than it matches them.
const MAX_PATHS_ON_LINE: usize = 200;
const MODES: [&str; 4] = ["100644", "100755", "120000", "160000"];

pub type IndexChanges = BTreeMap<RelPath, Moved<Vec<IndexEntry>>>;

/// Some paths of an index.
#[derive(Default)]
pub struct Staged {
    entries: BTreeMap<RelPath, Vec<IndexEntry>>,
    skip_worktree: BTreeSet<RelPath>,
    assume_unchanged: BTreeSet<RelPath>,
}

impl Staged {
    /// From `git ls-files --stage -v -z`.
    fn parse(listing: &[u8]) -> Self {
        let mut staged = Self::default();
        for (fields, name) in listing.split_str("\0").filter_map(|row| row.split_once_str("\t")) {
            let fields = fields.to_str_lossy();
            let [tag, mode, object, stage] = fields.split(' ').collect::<Vec<_>>()[..] else { continue };
            let Ok(path) = RelPath::from_bytes(name) else { continue };
            if tag.eq_ignore_ascii_case("S") {
                staged.skip_worktree.insert(path.clone());
            }
            if tag.starts_with(char::is_lowercase) {
                staged.assume_unchanged.insert(path.clone());
            }
            let entry =
                IndexEntry { stage: stage.parse().unwrap_or(0), mode: mode.to_owned(), object: object.to_owned() };
            staged.entries.entry(path).or_default().push(entry);
        }
        staged
    }

    pub fn entries(&self, path: &RelPath) -> Vec<IndexEntry> {
        self.entries.get(path).cloned().unwrap_or_default()
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.entries.keys()
    }

    pub fn is_unmerged(&self, path: &RelPath) -> bool {
        self.entries.get(path).is_some_and(|entries| entries.iter().any(|entry| entry.stage > 0))
    }

    /// The paths of `git add --intent-to-add`. A listing shows each as an empty file.
    pub fn intended(&self, git: &Git) -> Result<BTreeSet<RelPath>> {
        let Some(length) = self.entries.values().flatten().next().map(|entry| entry.object.len()) else {
            return Ok(BTreeSet::new());
        };
        let empty_file = empty_object(ObjectKind::Blob, length);
        let is_empty = |entries: &[IndexEntry]| matches!(entries, [entry] if entry.object == empty_file);
        let empty: Vec<&RelPath> =
            self.entries.iter().filter(|(_, entries)| is_empty(entries)).map(|(path, _)| path).collect();
        let mut intended: BTreeSet<RelPath> = empty.iter().copied().cloned().collect();
        let nothing = empty_object(ObjectKind::Tree, length);
        for paths in empty.chunks(MAX_PATHS_ON_LINE) {
            let list = ["diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z", &nothing];
            for path in git.read(&list).paths(paths).output()?.split_str("\0").flat_map(RelPath::from_bytes) {
                intended.remove(&path);
            }
        }
        Ok(intended)
    }
}

fn listing(git: &Git) -> GitCommand {
    git.read(&["ls-files", "--stage", "-v", "-z"])
}

pub fn read_all(git: &Git) -> Result<Staged> {
    Ok(Staged::parse(&listing(git).output()?))
}

/// Has at least `paths`, from the user's index or from a `copy` of it.
pub fn read<'a>(git: &Git, copy: Option<&Path>, paths: impl IntoIterator<Item = &'a RelPath>) -> Result<Staged> {
    let paths: Vec<&RelPath> = paths.into_iter().collect();
    let mut command = listing(git);
    if let Some(copy) = copy {
        command = command.with_index(copy);
    }
    match paths.len() {
        0 => Ok(Staged::default()),
        1..=MAX_PATHS_ON_LINE => Ok(Staged::parse(&command.paths(paths).output()?)),
        _ => Ok(Staged::parse(&command.output()?)),
    }
}

/// The paths that a task has `staged` or `intended` otherwise than the user has. Their conflicts are left out.
pub fn differ_from_users_index(git: &Git, staged: &IndexChanges, intended: &BTreeSet<RelPath>) -> Result<Vec<RelPath>> {
    let users = read(git, None, staged.keys().chain(intended))?;
    let edited = staged.iter().filter(|(path, moved)| !users.is_unmerged(path) && users.entries(path) != moved.new);
    let added = intended.iter().filter(|path| users.entries(path).is_empty());
    Ok(edited.map(|(path, _)| path).chain(added).cloned().collect())
}

/// Gives `copy`, whose entries are `staged`, the new side of `changes`. Call it once the user's files are written.
pub(super) fn edit(
    git: &Git,
    copy: &Path,
    staged: &Staged,
    changes: &IndexChanges,
    intended: &BTreeSet<RelPath>,
) -> Result<()> {
    let on_copy = |arguments: &[&str]| anyhow::Ok(git.command_with_filters(arguments)?.with_index(copy));
    let is_present = |path: &&RelPath| git.root().join(path).symlink_metadata().is_ok();
    on_copy(&["update-index", "-z", "--index-info"])?.with_input(index_info(changes, intended)?).output()?;

    let is_merged = |(path, moved): &(&RelPath, &Moved<Vec<IndexEntry>>)| {
        !intended.contains(*path) && matches!(moved.new[..], [IndexEntry { stage: 0, .. }])
    };
    let merged: Vec<&RelPath> = changes.iter().filter(is_merged).map(|(path, _)| path).collect();
    let absent = merged.iter().copied().filter(|path| !is_present(path));
    let mut skipped = outside_sparse_checkout(git, absent.collect())?;
    skipped.extend(merged.iter().filter(|path| staged.skip_worktree.contains(**path)));
    let assumed = merged.iter().copied().filter(|path| staged.assume_unchanged.contains(*path)).collect();
    for (bit, paths) in [("--skip-worktree", skipped), ("--assume-unchanged", assumed)] {
        if !paths.is_empty() {
            on_copy(&["update-index", bit, "-z", "--stdin"])?.with_input(path_list(paths)).output()?;
        }
    }
    let intended = path_list(intended.iter().filter(|path| changes.contains_key(*path) && is_present(path)));
    if !intended.is_empty() {
        let add = on_copy(&["add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"])?;
        add.env("GIT_LITERAL_PATHSPECS", "1").with_input(intended).output()?;
    }
    // New entries have no times, so every `git status` would read their files again.
    if let Err(error) = on_copy(&["update-index", "-q", "--unmerged", "--refresh"])?.output() {
        tracing::debug!("the index is not refreshed: {error:#}");
    }
    Ok(())
}

/// The input for `git update-index -z --index-info`. All removals go first, since a file may take a folder's place.
fn index_info(changes: &IndexChanges, intended: &BTreeSet<RelPath>) -> Result<Vec<u8>> {
    let mut removals = Vec::new();
    let mut additions = Vec::new();
    for (path, Moved { old, new }) in changes {
        let row = |fields: String| [fields.as_bytes(), b"\t", path.as_bytes(), b"\0"].concat();
        removals.extend(old.iter().take(1).flat_map(|entry| row(format!("0 {}", "0".repeat(entry.object.len())))));
        for IndexEntry { stage, mode, object } in new.iter().filter(|_| !intended.contains(path)) {
            let is_valid = *stage <= 3 && MODES.contains(&mode.as_str()) && is_object_name(object);
            ensure!(is_valid, "the index entry of {path} is damaged");
            additions.extend(row(format!("{mode} {object} {stage}")));
        }
    }
    Ok([removals, additions].concat())
}

/// Those of the `absent` files that a sparse checkout leaves out.
fn outside_sparse_checkout<'a>(git: &Git, mut absent: BTreeSet<&'a RelPath>) -> Result<BTreeSet<&'a RelPath>> {
    let is_sparse = git.read(&["config", "--type=bool", "--default=false", "core.sparseCheckout"]);
    if absent.is_empty() || is_sparse.text()? != "true" {
        return Ok(BTreeSet::new());
    }
    // A git before 2.42 cannot say, and then each absent file counts as left out.
    let rules = git.read(&["sparse-checkout", "check-rules", "-z"]).with_input(path_list(&absent));
    let inside = rules.output().unwrap_or_default();
    let inside: BTreeSet<&[u8]> = inside.split_str("\0").collect();
    absent.retain(|path| !inside.contains(path.as_bytes()));
    Ok(absent)
}
