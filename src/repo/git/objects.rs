//! Files as git stores them, read and written many at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Git, GitCommand};
use crate::repo::{Mode, RelPath, Version, quote_path};

/// How many paths go on one command line. Even the longest fit, and git's matching of them stays linear.
const PATHS_PER_COMMAND: usize = 200;

/// A path's mode and object, both as git spells them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub mode: String,
    pub object: String,
}

pub type Entries = BTreeMap<RelPath, Entry>;
/// `None` removes the path.
pub type Edits = BTreeMap<RelPath, Option<Entry>>;
/// Contents by object name.
pub type Blobs = BTreeMap<String, Vec<u8>>;

impl Entry {
    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    pub fn is_file(&self) -> bool {
        self.mode.starts_with('1') && !self.is_submodule()
    }

    pub fn version(&self, blobs: &Blobs) -> Version {
        let mode = Mode::try_from(self.mode.clone()).unwrap_or(Mode::PLAIN);
        Version::new(mode, blobs.get(&self.object).cloned().unwrap_or_default())
    }
}

/// Every file of a commit or a tree. `None` is the time before the first commit.
pub fn list_commit(git: &Git, commit: Option<&str>) -> Result<Entries> {
    let Some(commit) = commit else { return Ok(Entries::new()) };
    Ok(parse_tree(&git.read(&["ls-tree", "-r", "-z", commit]).output()?))
}

/// What a commit has at `paths`, which may be folders or submodules too.
pub fn find_in_commit(git: &Git, commit: &str, paths: &[&RelPath]) -> Result<Entries> {
    let mut entries = Entries::new();
    for paths in paths.chunks(PATHS_PER_COMMAND) {
        entries.extend(parse_tree(&git.read(&["ls-tree", "-z", commit]).paths(paths).output()?));
    }
    Ok(entries)
}

/// Reads what `git ls-tree -z` prints.
pub fn parse_tree(listing: &[u8]) -> Entries {
    rows(listing).map(|(path, [mode, _, object])| (path, Entry { mode, object })).collect()
}

/// The user's index. An unresolved conflict is an error.
pub fn list_index(git: &Git) -> Result<Entries> {
    parse_index(&git.read(&["ls-files", "--stage", "-z"]).output()?)
}

/// Reads what `git ls-files --stage -z` prints.
pub fn parse_index(listing: &[u8]) -> Result<Entries> {
    let entry = |(path, [mode, object, stage]): (RelPath, [String; 3])| {
        ensure!(stage == "0", "{path} has an unresolved conflict in git; resolve it, or apply without committing");
        Ok((path, Entry { mode, object }))
    };
    rows(listing).map(entry).collect()
}

pub(super) fn rows(listing: &[u8]) -> impl Iterator<Item = (RelPath, [String; 3])> {
    listing.split_str("\0").filter_map(|row| {
        let (fields, name) = row.split_once_str("\t")?;
        let fields: Vec<String> = fields.to_str_lossy().split(' ').map(str::to_owned).collect();
        Some((RelPath::from_bytes(name).ok()?, fields.try_into().ok()?))
    })
}

/// The input with which `git update-index -z --index-info` makes `edits`.
pub fn index_info(git: &Git, edits: &Edits) -> Result<Vec<u8>> {
    let name_length = match edits.values().flatten().next() {
        Some(entry) => entry.object.len(),
        None => git.read(&["hash-object", "--no-filters", "--stdin"]).text()?.len(),
    };
    let mut input = Vec::new();
    for (path, entry) in edits {
        let fields = match entry {
            Some(Entry { mode, object }) => format!("{mode} {object}\t"),
            None => format!("0 {}\t", "0".repeat(name_length)),
        };
        input.extend([fields.as_bytes(), path.as_bytes(), b"\0"].concat());
    }
    Ok(input)
}

/// Makes `command` use an index of Galley's own: one whole file, whatever form the user's has.
pub fn with_scratch_index(command: GitCommand, index: &Path) -> GitCommand {
    command
        .with_index(index)
        .setting("core.splitIndex=false")
        .setting("core.sparseCheckout=false")
        .setting("index.sparse=false")
}

/// Stores the tree that `base`, a commit or a tree, becomes with `edits`. Gives its name.
pub fn write_tree(git: &Git, base: Option<&str>, edits: &Edits) -> Result<String> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let on_index = |arguments: &[&str]| with_scratch_index(git.command(arguments), &scratch.path().join("index"));
    if let Some(base) = base {
        on_index(&["read-tree", base]).output()?;
    }
    on_index(&["update-index", "-z", "--index-info"]).with_input(index_info(git, edits)?).output()?;
    // A partial clone lacks the files that were never checked out.
    on_index(&["write-tree", "--missing-ok"]).text()
}

pub fn read_blobs<'a>(git: &Git, entries: impl Iterator<Item = &'a Entry>) -> Result<Blobs> {
    let objects: BTreeSet<&str> = entries.map(|entry| entry.object.as_str()).collect();
    if objects.is_empty() {
        return Ok(Blobs::new());
    }
    let input: String = objects.iter().flat_map(|object| [object, "\n"]).collect();
    let output = git.read(&["cat-file", "--batch=%(objectsize)"]).with_input(input).output()?;
    let mut rest = output.as_slice();
    let mut blobs = Blobs::new();
    for object in objects {
        let (content, after) = split_blob(rest).with_context(|| format!("git cannot read {object}; run `git fsck`"))?;
        blobs.insert(object.to_owned(), content.to_vec());
        rest = after;
    }
    Ok(blobs)
}

/// Splits the first blob off what `git cat-file --batch` printed: a line with its size, the content, and a newline.
fn split_blob(output: &[u8]) -> Option<(&[u8], &[u8])> {
    let (size, after_size) = output.split_once_str("\n")?;
    let (content, after_content) = after_size.split_at_checked(size.to_str().ok()?.parse().ok()?)?;
    Some((content, after_content.get(1..)?))
}

/// Stores `versions` byte for byte.
pub fn store_exact<'a>(git: &Git, versions: impl IntoIterator<Item = &'a Version>) -> Result<Vec<Entry>> {
    let versions: Vec<&Version> = versions.into_iter().collect();
    if versions.is_empty() {
        return Ok(Vec::new());
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let mut names = String::new();
    for (number, version) in versions.iter().enumerate() {
        let path = scratch.path().join(number.to_string());
        fs::write(&path, version.bytes()).context("cannot write a temporary file; free some space")?;
        names += &(quote_path(path.as_os_str().as_encoded_bytes()) + "\n");
    }
    let objects = git.command(&["hash-object", "-w", "--no-filters", "--stdin-paths"]).with_input(names).text()?;
    let entry = |(version, object): (&Version, &str)| Entry { mode: version.mode.into(), object: object.to_owned() };
    Ok(versions.into_iter().zip(objects.lines()).map(entry).collect())
}
