//! What a key, a command or a choice asks for. Panes and overlays return these, and never reach into one another.

use super::input::action::Action;
use super::panes::focus::PaneId;
use crate::draft::{DrawnEntry, Pick};
use crate::journal::Move;
use crate::protocol::{Drawn, KeyPrompt, Request};
use crate::repo::{Hash, RelPath};

/// Carried out by `App`.
#[derive(Debug, PartialEq)]
pub enum Intent {
    Effect(Effect),
    /// Shows one line in answer to the last key, until the next key.
    Hint(String),
    /// Does what the action's key would do.
    Act(Action),
    Focus(PaneId),
    OpenPrompt {
        title: String,
        text: String,
        purpose: Purpose,
    },
    OpenPage {
        kind: PageKind,
        title: String,
        text: String,
    },
    OpenMenu(Menu),
    /// Searches the open page, or else the focused pane.
    Search(String),
    /// Moves Diff's cursor to the file or the entry with this index.
    GoToSection(usize),
    /// Replaces what is typed in Chat.
    SetInput(String),
    Copy(String),
    /// Uses a theme until Galley quits.
    UseTheme(String),
    /// Uses a theme, and saves the choice.
    KeepTheme(String),
}

impl Intent {
    pub fn hint(text: impl Into<String>) -> Self {
        Self::Hint(text.into())
    }
}

impl From<Effect> for Intent {
    fn from(effect: Effect) -> Self {
        Self::Effect(effect)
    }
}

impl From<Request> for Intent {
    fn from(request: Request) -> Self {
        Self::Effect(Effect::Request(request))
    }
}

/// Needs I/O, so `App` leaves it for the runtime.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Request(Request),
    /// Opens a hunk's text in the user's editor.
    EditHunk {
        file: Drawn,
        hunk: usize,
        text: Vec<u8>,
    },
    /// Opens what is being typed in the user's editor.
    EditInput(String),
    Copy(String),
    SaveTheme(String),
    Suspend,
    /// Reads a call's whole output from the store.
    LoadOutput {
        call: u64,
        hash: Hash,
    },
    /// Reads the entries before this event from the journal.
    LoadOlder(u64),
    /// Moves through a watched journal.
    Move(Move),
    Quit,
}

/// The whole draft as Diff has drawn it.
#[derive(Clone, Debug, PartialEq)]
pub struct DrawnDraft {
    pub files: Vec<Drawn>,
    pub history: Hash,
}

impl DrawnDraft {
    pub fn apply(self, commit: Option<String>) -> Request {
        Request::Apply { files: self.files, history: self.history, commit }
    }
}

/// What a prompt's text is for.
#[derive(Debug, PartialEq)]
pub enum Purpose {
    Comment {
        file: Drawn,
        lines: Pick,
    },
    CommentOnEntry {
        entry: DrawnEntry,
        lines: Option<(RelPath, Pick)>,
    },
    /// A new message for this commit of the history.
    Reword(DrawnEntry),
    /// The message for a commit of the draft, as it was drawn when the user asked.
    Commit(DrawnDraft),
    /// A provider's key, which is masked as it is typed.
    Key(KeyPrompt),
    Search,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    Text,
    Help,
    /// All of the question with this id.
    Question(u64),
    /// The entry of Logs that this event started. The page follows its output.
    LogEntry(u64),
}

/// A list that the workbench makes without asking the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Menu {
    Palette,
    History,
    /// Messages and code blocks to copy.
    Copy,
    Themes,
    Files,
}
