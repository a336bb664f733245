//! Files as git stores them, read and written many at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::program::GitCommand;
use crate::repo::{Layer, Mode, Project, RelPath, Version};

/// A path's mode and object, both as git spells them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub mode: String,
    pub object: String,
}

pub(super) type Entries = BTreeMap<RelPath, Entry>;
/// `None` removes the path.
pub(super) type Edits = BTreeMap<RelPath, Option<Entry>>;

impl Entry {
    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

pub(super) fn list_commit(root: &Path, commit: Option<&str>) -> Result<Entries> {
    let Some(commit) = commit else { return Ok(Entries::new()) };
    let listing = GitCommand::new(root, &["ls-tree", "-r", "-z", commit]).output()?;
    Ok(rows(&listing).map(|(path, [mode, _, object])| (path, Entry { mode, object })).collect())
}

pub(super) fn list_index(root: &Path) -> Result<Entries> {
    parse_index(&GitCommand::new(root, &["ls-files", "--stage", "-z"]).output()?)
}

fn parse_index(listing: &[u8]) -> Result<Entries> {
    let entry = |(path, [mode, object, stage]): (RelPath, [String; 3])| {
        ensure!(stage == "0", "{path} has an unresolved conflict in git; resolve it, or apply without committing");
        Ok((path, Entry { mode, object }))
    };
    rows(listing).map(entry).collect()
}

fn rows(listing: &[u8]) -> impl Iterator<Item = (RelPath, [String; 3])> {
    listing.split_str("\0").filter_map(|row| {
        let (fields, name) = row.split_once_str("\t")?;
        let fields: Vec<String> = fields.to_str_lossy().split(' ').map(str::to_owned).collect();
        Some((RelPath::from_bytes(name).ok()?, fields.try_into().ok()?))
    })
}

/// The command that makes `edits` to an index whose objects have names of `name_length` digits.
pub(super) fn edit_index(root: &Path, edits: &Edits, name_length: usize) -> Result<GitCommand> {
    let mut input = Vec::new();
    for (path, entry) in edits {
        let fields = match entry {
            Some(Entry { mode, object }) => format!("{mode} {object}\t"),
            None => format!("0 {}\t", "0".repeat(name_length)),
        };
        input.extend([fields.as_bytes(), path.as_bytes(), b"\0"].concat());
    }
    GitCommand::new(root, &["update-index", "-z", "--index-info"]).with_input(&input)
}

/// Stores `files` as `git add` would, line endings and filters included, without touching the user's tree.
pub(super) fn store_cleaned(project: &Project, git_folder: &Path, files: &Layer, head: &Entries) -> Result<Entries> {
    let scratch = tempfile::tempdir()?;
    let (tree, index) = (scratch.path().join("tree"), scratch.path().join("index"));
    lay_out(project, files, &tree).context("cannot write temporary files for the commit; free some space")?;
    // Git looks at what a path held before to decide on its endings and, on some systems, its mode.
    let known: Edits = files.keys().filter_map(|path| Some((path.clone(), Some(head.get(path)?.clone())))).collect();
    edit_index(&project.root, &known, 0)?.with_index(&index).output()?;
    let in_tree = |arguments| {
        GitCommand::new(&tree, arguments).with("GIT_DIR", git_folder).with("GIT_WORK_TREE", &tree).with_index(&index)
    };
    let present = || files.iter().filter(|(_, version)| version.is_some()).map(|(path, _)| path);
    let names: Vec<u8> = present().flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
    in_tree(&["update-index", "--add", "--replace", "-z", "--stdin"]).with_input(&names)?.output()?;
    let mut stored = parse_index(&in_tree(&["ls-files", "--stage", "-z"]).output()?)?;
    let take = |path| stored.remove_entry(path).with_context(|| format!("git refuses the name {path}; rename it"));
    present().map(take).collect()
}

/// Writes `files` below `tree`, among links to their neighbours, since a filter may be a script of the project.
fn lay_out(project: &Project, files: &Layer, tree: &Path) -> Result<()> {
    let present = || files.iter().filter_map(|(path, version)| Some((path, version.as_ref()?)));
    let folders: BTreeSet<&Path> = present().flat_map(|(path, _)| path.folders()).chain([Path::new("")]).collect();
    for folder in &folders {
        fs::create_dir(tree.join(folder))?;
        for entry in fs::read_dir(project.root.join(folder)).into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            if folders.contains(&*path) || files.contains_key(&*path) || entry.file_name() == ".git" {
                continue;
            }
            // Git does not follow a link to this file.
            if entry.file_name() == ".gitattributes" && entry.file_type()?.is_file() {
                fs::copy(entry.path(), tree.join(path))?;
            } else {
                symlink(entry.path(), tree.join(path))?;
            }
        }
    }
    present().try_for_each(|(path, version)| Ok(version.create(&tree.join(path)).map(drop)?))
}

/// The contents of `entries`, by object.
pub(super) fn read_blobs<'a>(
    root: &Path,
    entries: impl Iterator<Item = &'a Entry>,
) -> Result<BTreeMap<&'a str, Vec<u8>>> {
    let objects: BTreeSet<&str> = entries.map(|entry| entry.object.as_str()).collect();
    let input: String = objects.iter().flat_map(|object| [object, "\n"]).collect();
    let output =
        GitCommand::new(root, &["cat-file", "--batch=%(objectsize)"]).with_input(input.as_bytes())?.output()?;
    let mut rest = output.as_slice();
    let mut next = || {
        let (size, after) = rest.split_once_str("\n")?;
        let (content, after) = after.split_at_checked(size.to_str().ok()?.parse().ok()?)?;
        rest = after.get(1..)?;
        Some(content.to_vec())
    };
    let read = |object| Ok((object, next().with_context(|| format!("git cannot read {object}; run `git fsck`"))?));
    objects.into_iter().map(read).collect()
}

/// Stores `versions` byte for byte.
pub(super) fn store_exact(root: &Path, versions: &[Version]) -> Result<Vec<Entry>> {
    let (scratch, mut names) = (tempfile::tempdir()?, String::new());
    for (number, version) in versions.iter().enumerate() {
        let path = scratch.path().join(number.to_string());
        fs::write(&path, version.bytes()).context("cannot write a temporary file; free some space")?;
        names += &(crate::repo::quote_path(path.as_os_str().as_encoded_bytes()) + "\n");
    }
    let store = GitCommand::new(root, &["hash-object", "-w", "--no-filters", "--stdin-paths"]);
    let objects = store.with_input(names.as_bytes())?.text()?;
    let entry = |(version, object): (&Version, &str)| Entry { mode: version.mode.into(), object: object.to_owned() };
    Ok(versions.iter().zip(objects.lines()).map(entry).collect())
}

pub(super) fn version_of(entry: &Entry, blobs: &BTreeMap<&str, Vec<u8>>) -> Version {
    let mode = Mode::try_from(entry.mode.clone()).unwrap_or(Mode::PLAIN);
    Version::new(mode, blobs.get(entry.object.as_str()).cloned().unwrap_or_default())
}
