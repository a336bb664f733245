//! Compares trees, and reads their files.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::TaskObjects;
use crate::draft::Moved;
use crate::repo::git::objects::{Entries, Entry, parse_tree};
use crate::repo::{MAX_FILE_BYTES, Mode, RelPath, Version};

/// How many paths go on one command line.
const PATHS_PER_COMMAND: usize = 200;
/// As for the files that one command may change.
const MAX_LOADED_BYTES: u64 = 512 << 20;

/// Each path that differs, with its entry on both sides.
pub type TreeDiff = BTreeMap<RelPath, Moved<Option<Entry>>>;

/// `None` is the time before the first commit.
pub fn diff(objects: &TaskObjects<'_>, old: Option<&str>, new: Option<&str>) -> Result<TreeDiff> {
    if old == new {
        return Ok(TreeDiff::new());
    }
    let arguments = ["diff-tree", "-r", "--raw", "-z", "--no-renames", "--ignore-submodules=none"];
    let trees = [objects.tree_or_empty(old)?, objects.tree_or_empty(new)?];
    parse_raw_diff(&objects.read(&arguments).args(trees).output()?)
}

/// Reads what git's diff commands print with `--raw -z --no-renames`.
pub fn parse_raw_diff(output: &[u8]) -> Result<TreeDiff> {
    let fields: Vec<&[u8]> = output.split_str("\0").collect();
    let mut differences = TreeDiff::new();
    for [header, path] in fields.as_chunks::<2>().0 {
        let header = header.to_str_lossy();
        let [old_mode, new_mode, old, new, _] = header.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("git printed a difference as {header:?}");
        };
        let entry = |mode: &str, object: &str| {
            (mode != "000000").then(|| Entry { mode: mode.to_owned(), object: object.to_owned() })
        };
        differences.insert(RelPath::from_bytes(path)?, Moved { old: entry(old_mode, old), new: entry(new_mode, new) });
    }
    Ok(differences)
}

/// The files and submodules that `commit` has at `paths`.
pub fn entries_at(objects: &TaskObjects<'_>, commit: Option<&str>, paths: &[&RelPath]) -> Result<Entries> {
    let mut entries = Entries::new();
    let Some(commit) = commit else { return Ok(entries) };
    for paths in paths.chunks(PATHS_PER_COMMAND) {
        entries.extend(parse_tree(&objects.read(&["ls-tree", "-z", commit]).paths(paths).output()?));
    }
    entries.retain(|_, entry| entry.mode != "040000");
    Ok(entries)
}

/// The contents of some entries, read at once.
pub struct Contents(BTreeMap<String, crate::draft::Object>);

impl Contents {
    pub fn load<'a>(objects: &TaskObjects<'_>, entries: impl Iterator<Item = &'a Entry>) -> Result<Self> {
        let mut sizes =
            objects.sizes(entries.filter(|entry| !entry.is_submodule()).map(|entry| entry.object.as_str()))?;
        sizes.retain(|_, size| *size <= MAX_FILE_BYTES);
        let bytes: u64 = sizes.values().sum();
        ensure!(bytes <= MAX_LOADED_BYTES, "a commit changes more than the limit of {} MiB", MAX_LOADED_BYTES >> 20);
        Ok(Self(objects.load(sizes.keys().map(String::as_str)).context("git cannot read a commit's files")?))
    }

    /// A submodule is shown as git shows it. So, by its name alone, is a file that is too large or that a partial clone
    /// lacks. Such a file is one that the user has, since all of a task's own are in its `GitChanges`.
    pub fn version(&self, entry: Option<&Entry>) -> Option<Version> {
        let entry = entry?;
        let mode = Mode::try_from(entry.mode.clone()).unwrap_or(Mode::PLAIN);
        Some(match self.0.get(&entry.object) {
            Some(object) => Version { mode, content: object.content.clone() },
            None if entry.is_submodule() => Version::new(mode, format!("Subproject commit {}\n", entry.object)),
            None => Version::new(mode, format!("Git object {}, which is not shown\n", entry.object)),
        })
    }
}
