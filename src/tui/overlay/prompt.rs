//! A few words to type: a comment, a commit message or a search.

use crate::draft::Pick;
use crate::engine::Drawn;
use crate::tui::input::Input;

pub struct Prompt {
    pub title: String,
    pub input: Input,
    pub purpose: Purpose,
}

pub enum Purpose {
    Comment(Drawn, Pick),
    /// The draft as it was when the user asked to commit.
    Commit(Vec<Drawn>),
    Search,
}

impl Purpose {
    /// What submitting does.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Comment(..) => "save",
            Self::Commit(_) => "apply and commit",
            Self::Search => "find",
        }
    }
}
