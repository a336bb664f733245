//! The versions of a file that git could restore, converted as a checkout would convert them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;

use super::objects::{self, Entries, Entry};
use super::{Git, attributes, filters::BlockedFilters};
use crate::repo::{RelPath, quote_path};

/// While one of these is under way, the work tree also holds lines of the commit that it names.
const OTHER_HEADS: [&str; 4] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "REVERT_HEAD"];

#[derive(Clone, Debug, Default)]
pub struct VersionsInGit {
    /// The file in HEAD. Empty if it is not there.
    pub head: Vec<u8>,
    /// The file in the index, if that differs.
    pub staged: Option<Vec<u8>>,
    /// The file in the other commits of a merge that is under way.
    pub merging: Vec<Vec<u8>>,
}

/// A file in a submodule or another nested repository is looked up there.
pub fn versions_in_git(git: &Git, paths: &[&RelPath]) -> Result<Vec<VersionsInGit>> {
    let mut by_repository: BTreeMap<&Path, BTreeMap<RelPath, Vec<usize>>> = BTreeMap::new();
    for (number, path) in paths.iter().enumerate() {
        let is_repository = |folder: &&Path| {
            let dot_git = git.root().join(folder).join(".git");
            dot_git.is_file() || dot_git.join("HEAD").exists()
        };
        let top = path.folders().find(is_repository).unwrap_or(Path::new(""));
        by_repository.entry(top).or_default().entry(RelPath::new(path.strip_prefix(top)?)?).or_default().push(number);
    }
    let mut versions = vec![VersionsInGit::default(); paths.len()];
    for (top, files) in by_repository {
        let found = in_repository(git, &Git::new(&git.root().join(top)), &Vec::from_iter(files.keys()))?;
        for (numbers, found) in files.values().zip(found) {
            for number in numbers {
                versions[*number] = found.clone();
            }
        }
    }
    Ok(versions)
}

/// `git` is the project's own repository or one inside it. `paths` are sorted.
fn in_repository(project: &Git, git: &Git, paths: &[&RelPath]) -> Result<Vec<VersionsInGit>> {
    let mut head = git.entries_in_head(paths)?;
    head.retain(|_, entry| entry.is_file());
    let mut staged = Entries::new();
    let mut merging = BTreeMap::<RelPath, Vec<Entry>>::new();
    let list = git.read(&["ls-files", "--stage", "-z"]);
    // Git compares each entry with each path, so for many paths the whole index is quicker.
    let listing = if paths.len() <= 20 { list.paths(paths) } else { list }.output()?;
    for (path, [mode, object, stage]) in objects::rows(&listing) {
        let entry = Entry { mode, object };
        if paths.binary_search(&&path).is_err() || !entry.is_file() || head.get(&path) == Some(&entry) {
            continue;
        }
        if stage == "0" {
            staged.insert(path, entry);
        } else {
            merging.entry(path).or_default().push(entry);
        }
    }
    if !staged.is_empty() {
        // A file that merged cleanly is staged, and its new lines are the other commit's.
        let names: String = OTHER_HEADS.iter().flat_map(|name| [name, "\n"]).collect();
        let found = git.read(&["cat-file", "--batch-check=%(objectname)"]).with_input(names).text()?;
        for commit in found.lines().filter(|line| !line.contains(' ')) {
            let entries = objects::find_in_commit(git, commit, &Vec::from_iter(staged.keys()))?;
            for (path, entry) in entries.into_iter().filter(|(_, entry)| entry.is_file()) {
                merging.entry(path).or_default().push(entry);
            }
        }
    }
    let blobs = objects::read_blobs(git, head.values().chain(staged.values()).chain(merging.values().flatten()))?;
    let content = |entry: &Entry| blobs.get(&entry.object).cloned().unwrap_or_default();
    let mut converted = check_out_converted(project, git, &head)?;
    let versions = |path: &&RelPath| VersionsInGit {
        head: converted.remove(*path).or_else(|| head.get(*path).map(content)).unwrap_or_default(),
        staged: staged.get(*path).map(content),
        merging: merging.get(*path).into_iter().flatten().map(content).collect(),
    };
    Ok(paths.iter().map(versions).collect())
}

/// The committed content of those of `head` that git converts by more than their line endings.
fn check_out_converted(project: &Git, git: &Git, head: &Entries) -> Result<BTreeMap<RelPath, Vec<u8>>> {
    let mut contents = BTreeMap::new();
    let is_on_disk = |path: &&RelPath| git.root().join(path).symlink_metadata().is_ok_and(|found| found.is_file());
    let check_attr = git.read(&["check-attr", "-z", "--stdin", "filter", "ident", "working-tree-encoding"]);
    let converted = attributes(check_attr, head.keys().filter(is_on_disk))?;
    let mut paths: Vec<RelPath> = converted.into_iter().map(|(path, _)| path).collect();
    paths.dedup();
    if paths.is_empty() {
        return Ok(contents);
    }
    let blocked =
        if project.is_reviewed() { BlockedFilters::default() } else { BlockedFilters::of_project(git, git.root())? };
    // Git LFS would download what it lacks.
    let run = |arguments: &[&str]| blocked.turn_off(git.command(arguments)).env("GIT_LFS_SKIP_SMUDGE", "1");
    let names: String = paths.iter().map(|path| quote_path(path.as_bytes()) + "\n").collect();
    // Where a filter fails, the stored form stands, so more of the file counts as uncommitted.
    let Ok(cleaned) = run(&["hash-object", "--stdin-paths"]).with_input(names).output() else { return Ok(contents) };
    for (path, object) in paths.into_iter().zip(cleaned.lines()) {
        let Some(entry) = head.get(&path) else { continue };
        // A filter need not give back what it took, so a file that git calls unchanged stands for itself.
        let content = if entry.object.as_bytes() == object {
            std::fs::read(git.root().join(&path)).ok()
        } else {
            run(&["cat-file", "--filters", "--path"]).arg(&*path).arg(&entry.object).output().ok()
        };
        if let Some(content) = content {
            contents.insert(path, content);
        }
    }
    Ok(contents)
}
