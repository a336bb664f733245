//! A few words to type: a comment, a commit message or a search.

use crate::draft::Pick;
use crate::protocol::Drawn;
use crate::tui::input::Input;

pub struct Prompt {
    pub title: String,
    pub input: Input,
    pub purpose: Purpose,
}

pub enum Purpose {
    Comment(Drawn, Pick),
    Commit {
        /// The draft as it was when the user asked to commit.
        files: Vec<Drawn>,
        /// The suggested message has not come yet, and nothing has been typed in its place.
        awaits_message: bool,
    },
    /// What is typed is hidden, and follows this command.
    Secret(String),
    Search,
}

impl Purpose {
    /// What submitting does.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Comment(..) => "save",
            Self::Commit { .. } => "apply and commit",
            Self::Secret(_) => "save",
            Self::Search => "find",
        }
    }
}
