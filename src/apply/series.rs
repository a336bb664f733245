//! A mailed series of patches, as the commits that it stands for.

use std::collections::{BTreeMap, BTreeSet};

use super::commit::{Author, CommitMessage};
use crate::draft::Write;
use crate::patch::MailedCommit;
use crate::repo::{Layer, RelPath};

/// Empty for a change that did not come by mail.
#[derive(Clone, Debug, Default)]
pub struct Series(Vec<MailedCommit>);

impl Series {
    pub fn new(mails: Vec<MailedCommit>) -> Self {
        Self(mails)
    }

    /// One message for each mail.
    pub fn messages(&self) -> Vec<CommitMessage> {
        let message = |MailedCommit { mail, .. }: &MailedCommit| CommitMessage {
            text: mail.message.clone(),
            author: Some(Author { name: mail.author.clone(), email: mail.email.clone(), date: mail.date.clone() }),
        };
        self.0.iter().map(message).collect()
    }

    /// What each mail writes, in order.
    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.0.iter().flat_map(|mail| &mail.writes)
    }

    pub fn has_several_mails(&self) -> bool {
        self.0.len() > 1
    }

    /// The files of each commit before the one that completes `writes`.
    ///
    /// What a hook has rewritten in several mails is not the last author's work, so it gets a commit after them all.
    pub fn commits_before(&self, writes: &[Write]) -> Vec<Layer> {
        let has_extra_commit = self.has_several_mails() && !self.amounts_to(writes);
        let earlier = if has_extra_commit { self.0.len() } else { self.0.len().saturating_sub(1) };
        self.0[..earlier].iter().map(files_of).collect()
    }

    /// `writes`, and the files that the series changes and changes back. The user's work in those is in the way too.
    pub fn with_restored_files(&self, writes: &[Write]) -> Vec<Write> {
        let mut known: BTreeSet<&RelPath> = writes.iter().map(|write| &write.path).collect();
        let restored = self.0.iter().flat_map(|mail| &mail.writes).filter(|write| known.insert(&write.path));
        writes.iter().cloned().chain(restored.map(|write| Write { new: write.old.clone(), ..write.clone() })).collect()
    }

    /// Whether `writes` is just what the whole series does.
    pub fn amounts_to(&self, writes: &[Write]) -> bool {
        let mut total: BTreeMap<&RelPath, Write> = BTreeMap::new();
        for write in self.0.iter().flat_map(|mail| &mail.writes) {
            total.entry(&write.path).or_insert_with(|| write.clone()).new.clone_from(&write.new);
        }
        total.retain(|_, write| write.old != write.new);
        !total.is_empty()
            && total.len() == writes.len()
            && writes.iter().all(|write| total.get(&write.path) == Some(write))
    }

    /// The author of all the mails, if they have the same one.
    pub fn sole_author(&self) -> Option<Author> {
        let author = self.messages().pop()?.author?;
        self.0.iter().all(|commit| commit.mail.email == author.email).then_some(author)
    }
}

fn files_of(mail: &MailedCommit) -> Layer {
    mail.writes.iter().map(|write| (write.path.clone(), write.new.clone())).collect()
}
