//! Applies a patch's files to a view, in memory, and refuses what could not be written.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;

use super::budget::Budget;
use super::file::{Body, Commit, FilePatch, Header};
use super::hunk::{Format, Hunk};
use super::names::Action;
use super::place::Fit;
use super::{binary, cut, place};
use crate::draft::{MixedEncoding, Write};
use crate::repo::{Kind, Layer, Mode, Project, RelPath, Version, View, new_file_mode};
use crate::text::is_utf16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    /// The patch has been reversed, to see whether it is in the tree already.
    Back,
}

pub struct Tree<'a> {
    project: &'a Project,
    layer: Layer,
    /// What each touched path held before the patch.
    originals: Layer,
    commit: CommitState,
    direction: Direction,
    budget: Budget,
}

/// Git's copies and renames are about the tree before their commit, whatever their order within it.
#[derive(Default)]
struct CommitState {
    /// What each path that the commit has touched held before it.
    before: Layer,
    /// Paths that a rename has yet to vacate.
    leaving: HashSet<RelPath>,
    /// Files whose path was taken before their own rename came up.
    displaced: HashMap<RelPath, Version>,
}

impl<'a> Tree<'a> {
    pub fn patched(view: View<'a>, commits: &[Commit], direction: Direction) -> Result<Self> {
        Self::build(view, commits, direction, |_| {})
    }

    /// What each commit changes in the tree that the one before it left.
    pub fn writes_by_commit(view: View<'a>, commits: &[Commit]) -> Result<Vec<Vec<Write>>> {
        let mut writes = Vec::new();
        Self::build(view, commits, Direction::Forward, |tree| writes.push(tree.writes_since(&tree.commit.before)))?;
        Ok(writes)
    }

    fn build(
        view: View<'a>,
        commits: &[Commit],
        direction: Direction,
        mut after_commit: impl FnMut(&Self),
    ) -> Result<Self> {
        let mut tree = Self {
            project: view.project,
            layer: view.layer.clone(),
            originals: Layer::new(),
            commit: CommitState::default(),
            direction,
            budget: Budget::full(),
        };
        for (index, commit) in commits.iter().enumerate() {
            tree.apply_commit(&commit.files).map_err(|error| match commits.len() {
                1 => anyhow!("{error:#}"),
                _ => anyhow!("in commit {} of the series, {error:#}", index + 1),
            })?;
            after_commit(&tree);
        }
        // Only now, since a file may take the place of a folder that a later part empties, or the reverse.
        let written = || tree.originals.keys().filter(|path| matches!(tree.layer.get(*path), Some(Some(_))));
        for path in written() {
            tree.check_parent_folders(path)?;
        }
        if let Some(path) = written().find(|path| !tree.view().list(path).is_empty()) {
            bail!("{path} is a folder; name a file in it, or choose another path");
        }
        Ok(tree)
    }

    pub fn view(&self) -> View<'_> {
        self.project.view(&self.layer)
    }

    pub fn writes(&self) -> Vec<Write> {
        self.writes_since(&self.originals)
    }

    fn writes_since(&self, before: &Layer) -> Vec<Write> {
        let write = |(path, old): (&RelPath, &Option<Version>)| Write {
            path: path.clone(),
            old: old.clone(),
            new: self.layer.get(path).cloned().flatten(),
        };
        before.iter().map(write).filter(|write| write.old != write.new).collect()
    }

    fn apply_commit(&mut self, files: &[FilePatch]) -> Result<()> {
        cut::check_last_header(files)?;
        let renames = files.iter().filter(|file| file.action == Action::Rename);
        let leaving = renames.map(|file| Ok(file.names.resolve(file.action, &file.folder, self.view())?.0));
        self.commit = CommitState { leaving: leaving.collect::<Result<_>>()?, ..CommitState::default() };
        for file in files {
            self.apply_file(file)?;
        }
        Ok(())
    }

    fn apply_file(&mut self, file: &FilePatch) -> Result<()> {
        let (from, to) =
            file.names.resolve(file.action, &file.folder, self.view()).map_err(|error| match &file.body {
                Body::Hunks(hunks) if !hunks.is_empty() => anyhow!("hunk 1 cannot be applied: {error}"),
                _ => error,
            })?;
        self.check_not_relative(file, &from)?;
        let displaced = if file.action == Action::Rename { self.commit.displaced.remove(&from) } else { None };
        let old = match (file.action, self.commit.before.get(&from)) {
            (Action::Create, _) => None,
            (Action::Copy, Some(Some(before))) if self.direction == Direction::Forward => Some(before.clone()),
            _ if displaced.is_some() => displaced.clone(),
            _ => self.read(&from)?,
        };
        if old.is_none() && !creates(file) {
            self.check_parent_folders(&from)?;
            ensure!(self.view().kind(&from) != Some(Kind::Folder), "{from} is a folder; name a file in it");
            let part =
                if matches!(&file.body, Body::Hunks(hunks) if !hunks.is_empty()) { "hunk 1" } else { "the patch" };
            let start = if file.folder.as_os_str().is_empty() { "the project's root" } else { "the current folder" };
            bail!("{from}: {part} is for a file that does not exist; check the path, from {start}");
        }
        let content = self.content(file, old.as_ref()).map_err(|error| anyhow!("{from}: {error:#}"))?;
        if file.action == Action::Delete {
            ensure!(
                content.is_empty(),
                "{from}: hunk 1 deletes the file, but it has lines that the patch does not show; \
                 read it again and remove them all"
            );
            return self.set(from, None);
        }
        if file.action == Action::Copy && self.direction == Direction::Back {
            return self.set(from, None);
        }
        let new = Version::new(self.mode(file, old.as_ref(), &to), content);
        ensure!(
            new.mode != Mode::Link || !(new.bytes().is_empty() || new.bytes().contains(&0)),
            "{to}: the link has no valid target; give its target as its only line"
        );
        if self.direction == Direction::Forward
            && let Some(mix) = old.as_ref().and_then(|old| MixedEncoding::between(old, &new))
        {
            // A git diff of this very result means the mix, as in a test's input.
            ensure!(file.new.names_content(new.bytes()), "{from}: {}", mix.refusal());
        }
        if from != to && file.action != Action::Copy && displaced.is_none() {
            self.commit.leaving.remove(&from);
            self.set(from.clone(), None)?;
        }
        if (old.is_none() || from != to)
            && let Some(occupant) = self.read(&to)?
        {
            ensure!(
                self.commit.leaving.remove(&to),
                "{to}: {} creates this file, but it exists already; change its lines instead, or choose another path",
                if from == to { "hunk 1" } else { "the patch" }
            );
            self.commit.displaced.insert(to.clone(), occupant);
        }
        self.set(to, Some(new))
    }

    /// `git diff --relative` leaves no mark, except that its `index` line fits the file in the current folder.
    fn check_not_relative(&self, file: &FilePatch, from: &RelPath) -> Result<()> {
        let Some(near) = file.given_in.as_ref().and_then(|folder| RelPath::new(folder.join(from)).ok()) else {
            return Ok(());
        };
        let found = self.view().read(&near).ok().flatten();
        ensure!(
            near == *from || !found.is_some_and(|found| file.old.names_content(found.bytes())),
            "{from}: a git diff's paths start at the project's root, but this one fits {near}; \
             make it without `--relative`, or if it is for {from}, apply it from the root"
        );
        Ok(())
    }

    fn content(&mut self, file: &FilePatch, old: Option<&Version>) -> Result<Vec<u8>> {
        let bytes = old.map_or(&[][..], Version::bytes);
        ensure!(
            !(is_utf16(bytes) && matches!(&file.body, Body::Hunks(hunks) if !hunks.is_empty())),
            "it is UTF-16, which a diff of lines cannot change; make the patch with `git diff --binary`"
        );
        if let Some(old) = old {
            self.check_mode(file, old.mode)?;
            ensure!(
                file.old.id == file.new.id || !file.new.names_content(bytes),
                "hunk 1 and all after it are in the file already; leave this file out of the patch"
            );
        }
        let content = match &file.body {
            Body::Unstated => Vec::new(),
            Body::Hunks(hunks) => {
                let content = place::apply(bytes, hunks, self.fit(file, bytes), &mut self.budget)?;
                if self.direction == Direction::Forward {
                    cut::check(file, bytes, &content)?;
                    check_insertions(file, hunks, bytes)?;
                }
                content
            }
            Body::Binary { forward, .. } => {
                ensure!(
                    old.is_none() || file.old.names_content(bytes),
                    "it is not the binary file that the patch was made from; make the patch again from this version"
                );
                let content = forward.apply(bytes)?;
                ensure!(file.action == Action::Delete || file.new.names_content(&content), binary::DAMAGED);
                content
            }
        };
        binary::check_size(content.len() as u64)?;
        self.budget.spend(content.len())?;
        Ok(content)
    }

    fn fit(&self, file: &FilePatch, content: &[u8]) -> Fit {
        if self.direction == Direction::Back {
            Fit::Reversed
        } else if file.old.names_content(content) {
            Fit::SameVersion
        } else if file.old.id.is_some() || file.header == Header::Dated {
            Fit::Generated
        } else {
            Fit::Unknown
        }
    }

    fn check_mode(&self, file: &FilePatch, found: Mode) -> Result<()> {
        let leaves_content = match &file.body {
            Body::Hunks(hunks) => hunks.is_empty(),
            Body::Binary { .. } => false,
            Body::Unstated => true,
        };
        match (found, file.old.mode) {
            (Mode::Link, None) if leaves_content => {}
            (Mode::Link, None | Some(Mode::File(_))) => bail!("it is a link; patch the file that it points to"),
            (Mode::File(_), Some(Mode::Link)) => bail!("the patch expects a link, but it is a file; check the path"),
            (Mode::File(_), Some(stated)) if self.direction == Direction::Back && file.old.mode != file.new.mode => {
                ensure!(stated.is_executable() == found.is_executable(), "its mode is not the patch's");
            }
            _ => {}
        }
        Ok(())
    }

    /// A file keeps its permission bits, also when a patch deletes it and adds it again.
    fn mode(&self, file: &FilePatch, old: Option<&Version>, path: &RelPath) -> Mode {
        let replaced = self.originals.get(path).and_then(Option::as_ref).filter(|version| version.mode != Mode::Link);
        let usual = || new_file_mode(&self.project.root.join(path));
        let current = old.or(replaced).map_or_else(usual, |version| version.mode);
        match (current, file.new.mode.filter(|_| file.old.mode != file.new.mode)) {
            (_, None) => current,
            (_, Some(Mode::Link)) => Mode::Link,
            (Mode::Link, Some(stated)) => usual().with_executable(stated.is_executable()),
            (Mode::File(_), Some(stated)) => current.with_executable(stated.is_executable()),
        }
    }

    fn check_parent_folders(&self, path: &RelPath) -> Result<()> {
        for folder in path.folders().filter_map(|folder| RelPath::new(folder).ok()) {
            match self.read(&folder)?.map(|version| version.mode) {
                Some(Mode::Link) => bail!("{path}: hunk 1 is for a file behind the link {folder}; use its real path"),
                Some(Mode::File(_)) => bail!("{path}: {folder} is a file, not a folder; choose another path"),
                None => {}
            }
        }
        Ok(())
    }

    fn read(&self, path: &RelPath) -> Result<Option<Version>> {
        self.view().read(path).with_context(|| format!("leave {path} out of the patch, since it cannot be read"))
    }

    fn set(&mut self, path: RelPath, version: Option<Version>) -> Result<()> {
        let current = self.read(&path)?;
        self.commit.before.entry(path.clone()).or_insert_with(|| current.clone());
        self.originals.entry(path.clone()).or_insert(current);
        self.layer.insert(path, version);
        Ok(())
    }
}

/// A hunk that only adds lines, with no context, has nothing but its line number. That is for one version of the file.
fn check_insertions(file: &FilePatch, hunks: &[Hunk], old: &[u8]) -> Result<()> {
    let lacks_context =
        |hunk: &Hunk| hunk.old_start.is_some() && hunk.changes_anything() && hunk.old_lines().next().is_none();
    let Some(at) = hunks.iter().position(lacks_context).filter(|_| !old.is_empty() && file.old.id.is_some()) else {
        return Ok(());
    };
    // Git may store with LF what it checks out with CRLF.
    ensure!(
        file.old.names_content(old) || file.old.names_content(&old.replace("\r\n", "\n")),
        "hunk {} has only a line number, and the `index` line is for another version of the file; \
         make the diff again with unchanged lines around it",
        at + 1
    );
    Ok(())
}

/// Whether the file may be missing. Lines added at the very start need no `/dev/null` to make a new file.
fn creates(file: &FilePatch) -> bool {
    let starts_a_file = |hunk: &Hunk| {
        hunk.old_lines().next().is_none() && hunk.old_start.unwrap_or(0) == 0 && hunk.format != Format::Envelope
    };
    match (file.action, &file.body) {
        (Action::Edit, Body::Hunks(hunks)) => hunks.first().is_some_and(starts_a_file),
        (action, _) => action == Action::Create,
    }
}
