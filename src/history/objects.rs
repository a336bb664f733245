//! A task's objects in a folder, where git can read them together with the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use tempfile::TempDir;

use crate::draft::{GitChanges, Object, ObjectKind};
use crate::repo::git::state::{RepoState, is_object_name, logged_object, object_names_in};
use crate::repo::git::{Git, GitCommand};
use crate::repo::{Blob, MAX_FILE_BYTES, quote_path};

/// A task that has more than this has fetched or committed something that cannot be reviewed.
const MAX_OBJECTS: usize = 20_000;
const MAX_BYTES: u64 = 512 << 20;

/// Git runs with the user's settings, never the task's, and writes any new object to the folder.
pub struct TaskObjects<'a> {
    git: &'a Git,
    folder: PathBuf,
    _scratch: Option<TempDir>,
}

impl<'a> TaskObjects<'a> {
    /// In a temporary folder.
    pub fn new(git: &'a Git, changes: &GitChanges) -> Result<Self> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
        Self::write_loose(scratch.path(), &changes.objects)
            .context("cannot write a temporary file; free some space")?;
        Ok(Self { git, folder: scratch.path().to_owned(), _scratch: Some(scratch) })
    }

    /// In a folder of objects that is there already.
    pub fn in_folder(git: &'a Git, folder: PathBuf) -> Self {
        Self { git, folder, _scratch: None }
    }

    /// Stores each of `objects` that `folder` lacks, in git's format for one object.
    pub fn write_loose(folder: &Path, objects: &BTreeMap<String, Object>) -> io::Result<()> {
        for (name, Object { kind, content }) in objects {
            if !is_object_name(name) || !content.is_loaded() {
                return Err(io::Error::other(format!("the stored git object {name:?} is damaged")));
            }
            let (fan_out, rest) = name.split_at(2);
            let file = folder.join(fan_out).join(rest);
            if file.symlink_metadata().is_err() {
                let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
                write!(encoder, "{} {}\0", kind.name(), content.bytes().len())?;
                encoder.write_all(content.bytes())?;
                fs::create_dir_all(folder.join(fan_out))?;
                fs::write(file, encoder.finish()?)?;
            }
        }
        Ok(())
    }

    pub fn git(&self) -> &'a Git {
        self.git
    }

    /// As `Git::read`. Name objects by their ids, since the refs are the user's.
    pub fn read(&self, arguments: &[&str]) -> GitCommand {
        self.redirect(self.git.read(arguments))
    }

    /// As `Git::command`, for a command that makes objects.
    pub fn command(&self, arguments: &[&str]) -> GitCommand {
        self.redirect(self.git.command(arguments))
    }

    fn redirect(&self, command: GitCommand) -> GitCommand {
        let users = quote_path(self.git.common_folder().join("objects").as_os_str().as_encoded_bytes());
        // In quotes, a colon does not end the path.
        let users = if users.starts_with('"') { users } else { format!("\"{users}\"") };
        command
            .env("GIT_OBJECT_DIRECTORY", &self.folder)
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", users)
            .env("GIT_NO_REPLACE_OBJECTS", "1")
    }

    /// `commit`, or the tree with no file in it for the time before the first commit.
    pub fn tree_or_empty(&self, commit: Option<&str>) -> Result<String> {
        match commit {
            Some(commit) => Ok(commit.to_owned()),
            None => self.read(&["hash-object", "-t", "tree", "--stdin"]).text(),
        }
    }

    /// Each of `names` that exists, with its size.
    pub fn sizes<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<BTreeMap<String, u64>> {
        let input: String = names.into_iter().flat_map(|name| [name, "\n"]).collect();
        if input.is_empty() {
            return Ok(BTreeMap::new());
        }
        let listing = self.read(&["cat-file", "--batch-check=%(objectname) %(objectsize)"]).with_input(input).text()?;
        let parse = |line: &str| {
            let (name, size) = line.split_once(' ')?;
            Some((name.to_owned(), size.parse().ok()?))
        };
        Ok(listing.lines().filter_map(parse).collect())
    }

    /// Fails if one of `names` is missing.
    pub fn load<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<BTreeMap<String, Object>> {
        let names: BTreeSet<&str> = names.into_iter().collect();
        let mut objects = BTreeMap::new();
        if names.is_empty() {
            return Ok(objects);
        }
        let input: String = names.iter().flat_map(|name| [name, "\n"]).collect();
        let output = self.read(&["cat-file", "--batch=%(objecttype) %(objectsize)"]).with_input(input).output()?;
        let mut rest = output.as_slice();
        for name in names {
            let (object, after) = split_object(rest).with_context(|| format!("git lacks the object {name}"))?;
            objects.insert(name.to_owned(), object);
            rest = after;
        }
        Ok(objects)
    }

    /// Sets `changes.objects` to what the rest of `changes` needs and `users` does not reach.
    pub fn keep_needed(&self, changes: &mut GitChanges, users: &RepoState) -> Result<()> {
        let users_tips: BTreeSet<&str> = users.tips().collect();
        let mut tips = tips_of(changes);
        tips.retain(|tip| !users_tips.contains(tip));
        if tips.is_empty() {
            changes.objects.clear();
            return Ok(());
        }
        let mut input: String = tips.iter().flat_map(|tip| [tip, "\n"]).collect();
        input.extend(users_tips.iter().flat_map(|tip| ["^", tip, "\n"]));
        // A partial clone lacks some objects, and a state file may hold a word that only looks like a name.
        let walk = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing", "--stdin"];
        let listing = self.read(&walk).with_input(input).text()?;
        let needed: BTreeSet<&str> = listing.lines().collect();
        ensure!(needed.len() <= MAX_OBJECTS, "git has {} new objects, over the limit of {MAX_OBJECTS}", needed.len());

        let mut objects = changes.objects.clone();
        objects.retain(|name, _| needed.contains(name.as_str()));
        let new = self.sizes(needed.into_iter().filter(|name| !objects.contains_key(*name)))?;
        if let Some(size) = new.values().find(|size| **size > MAX_FILE_BYTES) {
            bail!("git has a new file of {} MB, over the limit of {} MiB", size / 1_000_000, MAX_FILE_BYTES >> 20);
        }
        let known_bytes = objects.values().map(|object| object.content.bytes().len() as u64);
        let bytes: u64 = known_bytes.chain(new.values().copied()).sum();
        ensure!(
            bytes <= MAX_BYTES,
            "git has {} MiB of new objects, over the limit of {}",
            bytes >> 20,
            MAX_BYTES >> 20
        );
        objects.extend(self.load(new.keys().map(String::as_str))?);
        changes.objects = objects;
        Ok(())
    }
}

/// Every object that `changes` names.
fn tips_of(changes: &GitChanges) -> BTreeSet<&str> {
    let mut tips = BTreeSet::new();
    tips.extend(changes.head.iter().filter_map(|head| head.new.commit.as_deref()));
    tips.extend(changes.refs.values().filter_map(|moved| moved.new.as_deref()));
    let staged = changes.index.values().flat_map(|moved| &moved.new).filter(|entry| entry.mode != "160000");
    tips.extend(staged.map(|entry| entry.object.as_str()));
    let files = changes.files.values().filter_map(|moved| moved.new.as_ref());
    tips.extend(files.flat_map(|content| object_names_in(content.bytes())));
    let log_lines = changes.logs.values().flatten().chain(&changes.stashed);
    tips.extend(log_lines.filter_map(|line| logged_object(line)));
    tips.retain(|tip| is_object_name(tip));
    tips
}

/// Splits the first object off what `git cat-file --batch` printed: a line with its kind and size, then its content.
fn split_object(output: &[u8]) -> Option<(Object, &[u8])> {
    let (header, after_header) = output.split_once_str("\n")?;
    let (kind, size) = header.to_str().ok()?.split_once(' ')?;
    let (content, after_content) = after_header.split_at_checked(size.parse().ok()?)?;
    Some((Object { kind: ObjectKind::from_name(kind)?, content: Blob::new(content) }, after_content.get(1..)?))
}
