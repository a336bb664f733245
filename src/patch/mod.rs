//! Patches: reading the formats that tools and models write, applying them to a view, and printing a draft.

mod binary;
mod blocks;
mod budget;
mod cut;
mod envelope;
mod headers;
mod hunk;
mod mail;
mod matching;
mod names;
mod place;
mod print;
mod read;
mod saved;
mod sketch;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_damage;
#[cfg(test)]
mod tests_models;
#[cfg(test)]
mod tests_print;
mod tree;
mod unified;
mod work_tree;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use mail::Mail;
pub use print::print;
pub use work_tree::uncommitted;

use crate::draft::Write;
use crate::repo::{Mode, View};
use binary::Payload;
use cut::Doubts;
use hunk::Hunk;
use names::Names;
use tree::{Direction, Tree};

/// The largest patch that is read. It has room for both sides of the largest file, encoded.
pub const MAX_PATCH_BYTES: usize = 128 << 20;

#[derive(Debug)]
pub struct Patch {
    /// The files of each commit. What is not a series is one commit.
    commits: Vec<Vec<FilePatch>>,
    /// The mail that each commit came in.
    mails: Vec<Option<Mail>>,
}

/// One commit of a mailed series.
#[derive(Clone, Debug)]
pub struct MailedCommit {
    pub mail: Mail,
    /// From the tree that the commit before it left.
    pub writes: Vec<Write>,
}

impl Patch {
    /// Reads every format, in any mix, and passes over the prose between them.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        ensure!(
            bytes.len() <= MAX_PATCH_BYTES,
            "the patch is over the limit of {} MiB; split it into smaller ones",
            MAX_PATCH_BYTES >> 20
        );
        read::patch(bytes)
    }

    /// Reads a tool call's argument. A string that has its closing quote needs no final newline to show that it is whole.
    pub fn from_argument(text: &str) -> Result<Self> {
        let mut patch = Self::read(text.as_bytes())?;
        for file in patch.commits.iter_mut().flatten() {
            file.doubts.is_unterminated = false;
        }
        Ok(patch)
    }

    /// The subject of the first commit of a `git format-patch` series.
    pub fn subject(&self) -> Option<&str> {
        let mail = self.mails.first()?.as_ref()?;
        Some(mail.subject.as_str()).filter(|subject| !subject.is_empty())
    }

    /// Takes the paths from `folder`, below the project's root. Those of a git diff stay relative to the root.
    pub fn given_in(mut self, folder: &Path) -> Self {
        for file in self.commits.iter_mut().flatten() {
            match file.header {
                Header::Git => file.given_in = Some(folder.to_owned()),
                Header::Dated | Header::Plain => file.folder = folder.to_owned(),
            }
        }
        self
    }

    /// Each commit of a mailed series, in order. Empty unless all of the patch came in mails with an author.
    pub fn mails(&self, view: View<'_>) -> Result<Vec<MailedCommit>> {
        let with_author = |mail: &Option<Mail>| mail.clone().filter(|mail| !mail.email.is_empty());
        let Some(mails) = self.mails.iter().map(with_author).collect::<Option<Vec<Mail>>>() else {
            return Ok(Vec::new());
        };
        let commits = mails.into_iter().zip(Tree::writes_by_commit(view, &self.commits)?);
        Ok(commits.map(|(mail, writes)| MailedCommit { mail, writes }).collect())
    }

    /// What applying it to `view` changes, by path. A rename is a deletion and a creation.
    pub fn writes(&self, view: View<'_>) -> Result<Vec<Write>> {
        Ok(Tree::patched(view, &self.commits, Direction::Forward)?.writes())
    }

    /// If `view` holds the patch's new side, the writes that led there from its old side.
    ///
    /// Ask this before `writes`: a patch that only adds lines may well apply a second time.
    pub fn already_applied(&self, view: View<'_>) -> Option<Vec<Write>> {
        let reversed = self.commits.iter().rev().map(|files| files.iter().rev().map(FilePatch::reversed).collect());
        let undone = Tree::patched(view, &reversed.collect::<Option<Vec<_>>>()?, Direction::Back).ok()?;
        let swap = |Write { path, old, new }| Write { path, old: new, new: old };
        let writes: Vec<Write> = undone.writes().into_iter().map(swap).collect();
        // The new text may have been found at a place that the patch is not about.
        let redone = self.writes(undone.view()).ok()?;
        let content = |write: &Write| (write.path.clone(), write.new.as_ref().map(|new| new.content.hash()));
        (!writes.is_empty() && redone.iter().map(content).eq(writes.iter().map(content))).then_some(writes)
    }
}

/// What a patch does to one file.
#[derive(Debug)]
struct FilePatch {
    names: Names,
    /// What the names are relative to, below the project's root.
    folder: PathBuf,
    /// For a git diff, the folder that the user gave it in.
    given_in: Option<PathBuf>,
    header: Header,
    action: Action,
    old: Side,
    new: Side,
    body: Body,
    doubts: Doubts,
}

/// What stands above a file's hunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Header {
    Git,
    /// Names with dates, as the `diff` program writes them.
    Dated,
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    Edit,
    Create,
    Delete,
    Rename,
    Copy,
}

/// What a git header says of a file, before or after.
#[derive(Clone, Debug, Default)]
struct Side {
    mode: Option<Mode>,
    /// The start of its object name, in hex.
    id: Option<String>,
}

#[derive(Debug)]
enum Body {
    Hunks(Vec<Hunk>),
    Binary {
        forward: Payload,
        back: Option<Payload>,
    },
    /// A deletion that does not say what the file holds.
    Unstated,
}

impl FilePatch {
    fn new(names: Names, action: Action, body: Body) -> Self {
        Self {
            names,
            folder: PathBuf::new(),
            given_in: None,
            header: Header::Plain,
            action,
            old: Side::default(),
            new: Side::default(),
            body,
            doubts: Doubts::default(),
        }
    }

    /// `None` if the patch does not hold enough to be undone.
    fn reversed(&self) -> Option<Self> {
        let body = match &self.body {
            Body::Hunks(hunks) => Body::Hunks(hunk::reversed(hunks)),
            Body::Binary { forward, back } => Body::Binary { forward: back.clone()?, back: Some(forward.clone()) },
            Body::Unstated => return None,
        };
        let action = match self.action {
            Action::Create => Action::Delete,
            Action::Delete => Action::Create,
            same => same,
        };
        Some(Self {
            folder: self.folder.clone(),
            header: self.header,
            old: self.new.clone(),
            new: self.old.clone(),
            ..Self::new(self.names.swapped(), action, body)
        })
    }
}
