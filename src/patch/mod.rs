//! Patches: reading the formats that tools and models write, applying them to a view, and printing a draft.

mod binary;
mod blocks;
mod budget;
mod cursor;
mod cut;
mod envelope;
mod file;
mod headers;
mod hunk;
mod label;
mod mail;
mod matching;
mod names;
mod normalize;
mod place;
mod print;
mod read;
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

use std::path::Path;

use anyhow::{Result, ensure};

pub use mail::Mail;
pub use print::print;
pub use work_tree::uncommitted;

use crate::draft::{Draft, Write};
use crate::repo::View;
use file::{Commit, FilePatch, Header, HeaderEnd};
use tree::{Direction, Tree};

/// The largest patch that is read. It has room for both sides of the largest file, encoded.
pub const MAX_PATCH_BYTES: usize = 128 << 20;

#[derive(Debug)]
pub struct Patch {
    /// A patch that is not a series is one commit.
    commits: Vec<Commit>,
}

/// One commit of a mailed series.
#[derive(Clone, Debug)]
pub struct MailedCommit {
    pub mail: Mail,
    /// From the tree that the commit before it left.
    pub writes: Vec<Write>,
}

impl Patch {
    /// Reads every format, in any mix, and skips the prose between them.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        ensure!(
            bytes.len() <= MAX_PATCH_BYTES,
            "the patch is over the limit of {} MiB; split it into smaller ones",
            MAX_PATCH_BYTES >> 20
        );
        Ok(Self { commits: read::commits(bytes)? })
    }

    /// Reads a tool call's argument. A string that has its closing quote needs no final newline to show that it is whole.
    pub fn from_argument(text: &str) -> Result<Self> {
        let mut patch = Self::read(text.as_bytes())?;
        for file in patch.files_mut() {
            file.doubts.is_unterminated = false;
            if file.doubts.header_end == HeaderEnd::EarlyForGit {
                file.doubts.header_end = HeaderEnd::Whole;
            }
        }
        Ok(patch)
    }

    /// The subject of the first commit of a `git format-patch` series.
    pub fn subject(&self) -> Option<&str> {
        let mail = self.commits.first()?.mail.as_ref()?;
        Some(mail.subject.as_str()).filter(|subject| !subject.is_empty())
    }

    /// Takes the paths from `folder`, below the project's root. Those of a git diff stay relative to the root.
    pub fn given_in(mut self, folder: &Path) -> Self {
        for file in self.files_mut() {
            match file.header {
                Header::Git => file.given_in = Some(folder.to_owned()),
                Header::Dated | Header::Plain => file.folder = folder.to_owned(),
            }
        }
        self
    }

    /// Each commit of a mailed series, in order. Empty unless all of the patch came in mails with an author.
    pub fn mails(&self, view: View<'_>) -> Result<Vec<MailedCommit>> {
        let with_author = |commit: &Commit| commit.mail.clone().filter(|mail| !mail.email.is_empty());
        let Some(mails) = self.commits.iter().map(with_author).collect::<Option<Vec<Mail>>>() else {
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
        let mut reversed = Vec::new();
        for commit in self.commits.iter().rev() {
            let files = commit.files.iter().rev().map(FilePatch::reversed).collect::<Option<_>>()?;
            reversed.push(Commit { files, mail: None });
        }
        let undone = Tree::patched(view, &reversed, Direction::Back).ok()?;
        let swap = |Write { path, old, new }| Write { path, old: new, new: old };
        let writes: Vec<Write> = undone.writes().into_iter().map(swap).collect();
        // The new text may have been found at a place that the patch is not about.
        let redone = self.writes(undone.view()).ok()?;
        let content = |write: &Write| (write.path.clone(), write.new.as_ref().map(|new| new.content.hash()));
        (!writes.is_empty() && redone.iter().map(content).eq(writes.iter().map(content))).then_some(writes)
    }

    /// A draft to look at, made without the files that the patch is about. It must never be applied: all but the
    /// patch's own lines are made up. A later commit's change to a file hides an earlier one's.
    pub fn sketch(&self) -> Result<Draft> {
        sketch::draft_of(self.commits.iter().flat_map(|commit| &commit.files))
    }

    fn files_mut(&mut self) -> impl Iterator<Item = &mut FilePatch> {
        self.commits.iter_mut().flat_map(|commit| &mut commit.files)
    }
}
