//! Everything that a front end can ask of a session.

use std::fmt::{self, Write};

use super::Answer;
use crate::config::Approval;
use crate::draft::{Decision, DrawnEntry, Pick};
use crate::repo::{Hash, RelPath};

/// Pairs a reply with its request. Each handle counts its own requests, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

impl RequestId {
    /// Opening the session, and the work that it starts with: a goal's turn, a recipe or a patch's checks.
    pub const OPEN: Self = Self(0);
}

/// One file's change as it was on the screen. A request fails if the change is no longer that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drawn {
    pub path: RelPath,
    pub revision: Hash,
}

/// The reply is `Reply::Done` unless a variant names another. It comes when the request's work has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Starts a turn, or reaches the agent at its next step. An empty message continues a turn that stopped early.
    /// The reply follows the end of the turn, whose outcome is in `Event::TurnEnded`.
    Send(String),
    /// Stops the work that is running or waiting. Messages, decisions, comments and the draft stay.
    Cancel,
    /// Saves the half-typed message, for `resume`.
    SaveInput(String),
    /// Adds a line to the input's history, which outlasts the session.
    AddToHistory(String),
    /// `Reply::History`.
    ListHistory,
    Answer {
        question: u64,
        answer: Answer,
    },

    /// Accepting a conflict takes `overrule`: the user's word that the draft's lines replace their own.
    Decide {
        file: Drawn,
        lines: Pick,
        decision: Decision,
        overrule: bool,
    },
    /// Accepts all that is pending in these files, except conflicts, and in the history if its revision is given.
    AcceptPending {
        files: Vec<Drawn>,
        history: Option<Hash>,
    },
    DecideHistory {
        entries: Vec<DrawnEntry>,
        decision: Decision,
    },
    /// On the whole entry, or on some lines of a file in a commit.
    CommentOnEntry {
        entry: DrawnEntry,
        lines: Option<(RelPath, Pick)>,
        text: String,
    },
    /// Gives a commit of the history another message.
    Reword {
        commit: DrawnEntry,
        message: String,
    },
    /// Asks whether to discard all that the task has done with git, with the files that come of it.
    DiscardHistory,
    Comment {
        file: Drawn,
        lines: Pick,
        text: String,
    },
    /// Replaces a hunk's new side, context included, with the user's text.
    EditHunk {
        file: Drawn,
        hunk: usize,
        text: Vec<u8>,
    },
    /// Sends the decisions and comments to the agent, and starts a turn.
    SendReview,
    /// Writes the accepted lines, and with a message commits them. An empty message stands for the suggested one.
    Apply {
        files: Vec<Drawn>,
        /// The revision of the history as it was drawn.
        history: Hash,
        commit: Option<String>,
    },
    /// `Reply::CommitMessage`.
    SuggestCommitMessage,
    Undo(Undo),

    /// `Reply::Recipes`.
    ListRecipes,
    /// Adds the recipe's changes to the draft. `Reply::RecipeRan`.
    RunRecipe(String),

    Test,
    Blame,
    AskReviewer,
    Pack(Pack),
    /// Runs the user's own command on the draft.
    Shell(String),
    /// `Reply::IgnoredFiles`.
    ListIgnoredFiles,
    /// Puts an ignored file or folder that a command wrote in the draft.
    Take(String),

    /// Syncs the journal, and names the session unless the name is empty.
    Save(String),
    /// Writes the conversation to this file, or if the name is empty to one in Galley's data folder.
    Export(String),
    /// `Reply::Sessions`.
    ListSessions,
    /// Switches the handle to the session whose id starts with this.
    Resume(String),
    /// Starts a new conversation on the same draft.
    Clear,
    Checkpoint(String),
    /// `Reply::Checkpoints`.
    ListCheckpoints,
    /// `checkpoint` is an id or a name. Without `parts`, the reply is `Reply::RestoreParts`.
    Restore {
        checkpoint: String,
        parts: Option<Parts>,
    },

    /// What follows an `@`. `Reply::Completions`. A newer request cancels one that has not started.
    Complete(String),
    /// `Reply::SavedPrompts`.
    ListSavedPrompts,
    /// The text says what the summary should take care over.
    Compact(String),
    /// `Reply::Context`.
    ShowContext,

    /// `Reply::Approvals`.
    ListApprovals,
    SetApproval(Approval),
    ToggleAskOnly,
    Models(Models),
    /// `Reply::Tools`.
    ShowTools,
    /// `Reply::Servers`.
    ShowServers,
    RestartServer(String),
    /// `Reply::Stats`.
    ShowStats,
    /// `Reply::Settings`.
    ShowConfig,
    /// Asks whether to trust the project's settings.
    Trust,
}

impl Request {
    /// The variant's name, for the log. It leaves out the contents, which may be a message or a key.
    pub fn name(&self) -> String {
        /// Takes the first word that is written to it, and then stops the formatting.
        struct FirstWord(String);

        impl Write for FirstWord {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0.extend(text.chars().take_while(char::is_ascii_alphanumeric));
                Err(fmt::Error)
            }
        }

        let mut word = FirstWord(String::new());
        write!(word, "{self:?}").unwrap_or_default();
        word.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pack {
    /// `Reply::Packs`.
    List,
    /// `Reply::Pack`.
    Inspect(String),
    /// `name` is `SHELF/NAME`.
    Create { name: String, in_project: bool },
    /// Starts a turn with the pack loaded.
    Run { name: String, task: String },
}

/// The number is an apply's. `None` is the latest apply that has not been undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undo {
    /// `Reply::Applies`.
    List,
    /// `Reply::UndoPreview`.
    Preview(Option<u64>),
    Reverse(Option<u64>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Models {
    /// `Reply::Providers`.
    ListProviders,
    /// Lasts beyond this session. Without a name, whichever local server is running is used again.
    /// The reply is `Reply::NeedsKey` if the provider has no key yet.
    UseProvider { name: Option<String>, model: Option<String> },
    /// `Reply::Models`.
    List,
    /// For this session only.
    Use { provider: Option<String>, model: String },
    /// Without a provider the reply is `Reply::Providers`, and without a key `Reply::NeedsKey`.
    /// Unless `switches`, a provider that the user has chosen stays in use.
    Login { provider: Option<String>, key: Option<String>, switches: bool },
    /// Without a provider the reply is `Reply::Providers`.
    Logout(Option<String>),
}

/// What a restore puts back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    Both,
    Conversation,
    Draft,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_holds_nothing_that_the_user_typed() {
        let login = Models::Login { provider: None, key: Some("secret".to_owned()), switches: false };
        let restore = Request::Restore { checkpoint: "mine".to_owned(), parts: None };
        let requests = [Request::Send("secret".to_owned()), Request::Models(login), restore, Request::Test];
        assert_eq!(requests.map(|request| request.name()), ["Send", "Models", "Restore", "Test"]);
    }
}
