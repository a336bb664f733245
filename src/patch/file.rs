//! A patch as it has been read, whatever its format: commits, and what each does to each file.

use std::path::PathBuf;

use super::binary::{Payload, object_id};
use super::hunk::{self, Hunk};
use super::mail::Mail;
use super::names::{Action, Names};
use crate::repo::{Hash, Mode};

#[derive(Debug)]
pub struct Commit {
    pub files: Vec<FilePatch>,
    /// The mail that it came in, if any.
    pub mail: Option<Mail>,
}

/// What a patch does to one file.
#[derive(Debug)]
pub struct FilePatch {
    pub names: Names,
    /// What the names are relative to, below the project's root.
    pub folder: PathBuf,
    /// For a git diff, the folder that the user gave it in.
    pub given_in: Option<PathBuf>,
    pub header: Header,
    pub action: Action,
    pub old: Side,
    pub new: Side,
    pub body: Body,
    pub doubts: Doubts,
}

/// What stands above a file's hunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Git,
    /// Names with dates, as the `diff` program writes them.
    Dated,
    Plain,
}

/// What a git header says of a file, before or after.
#[derive(Clone, Debug, Default)]
pub struct Side {
    pub mode: Option<Mode>,
    /// The start of its object name, in hex.
    pub id: Option<String>,
}

impl Side {
    /// Whether the header's object name is that of `content`, in a SHA-1 or a SHA-256 repository.
    pub fn names_content(&self, content: &[u8]) -> bool {
        let sha256_id = || Hash::of([format!("blob {}\0", content.len()).as_bytes(), content].concat()).to_string();
        self.id.as_ref().is_some_and(|id| object_id(content).starts_with(id) || sha256_id().starts_with(id))
    }
}

#[derive(Debug)]
pub enum Body {
    Hunks(Vec<Hunk>),
    Binary {
        forward: Payload,
        back: Option<Payload>,
    },
    /// A deletion that does not say what the file holds.
    Unstated,
}

impl FilePatch {
    pub fn new(names: Names, action: Action, body: Body) -> Self {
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
    pub fn reversed(&self) -> Option<Self> {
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

/// Reasons to suspect that a file's part is not as it was written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Doubts {
    /// No other part follows it, so a cut would be in this one.
    pub is_last: bool,
    /// The last line of a saved patch has no ending.
    pub is_unterminated: bool,
    /// Its text was converted from UTF-16, or had colour codes taken out.
    pub is_converted: bool,
    pub header_end: HeaderEnd,
}

/// Whether the text stops inside a part's git header, from the least doubt to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeaderEnd {
    #[default]
    Whole,
    /// Git would have written more, but a model may not.
    EarlyForGit,
    /// The header itself announces something that is missing.
    Early,
}
