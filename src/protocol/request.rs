//! Everything that a front end can ask of the engine.

use super::Answer;
use crate::config::Approval;
use crate::draft::{Decision, Pick};
use crate::repo::{Hash, RelPath};

/// One file's change as it was on the screen. If it is no longer that, the request does nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drawn {
    pub path: RelPath,
    pub revision: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Starts a turn, or reaches the agent at its next step. An empty one goes on from where a turn stopped.
    Send(String),
    /// Ends the turn, the tests and the user's command. The draft stays.
    Cancel,
    /// The half-typed message, for `resume`.
    SaveInput(String),
    /// A line for the input's history, which outlasts the session.
    RememberTyped(String),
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
    /// Accepts all that is pending, but for conflicts.
    AcceptPending(Vec<Drawn>),
    Comment {
        file: Drawn,
        lines: Pick,
        text: String,
    },
    /// The user's text for a hunk's new side, context included.
    EditHunk {
        file: Drawn,
        hunk: usize,
        text: Vec<u8>,
    },
    SendReview,
    /// Writes the accepted lines, and with a message commits them. An empty message is the suggested one.
    Apply {
        files: Vec<Drawn>,
        commit: Option<String>,
    },
    /// Answered by `Transient::CommitMessage`.
    SuggestCommitMessage,
    Undo(Undo),

    ListRecipes,
    /// Its changes join the draft.
    RunRecipe(String),

    Test,
    Blame,
    AskReviewer,
    Pack(Pack),
    /// The user's own command, on the draft.
    Shell(String),
    /// Puts an ignored file or folder that a command wrote in the draft. An empty path lists them.
    Take(String),

    /// Names the session, unless the name is empty.
    Save(String),
    /// Writes the conversation to this file, or if it is empty to one of Galley's choosing.
    Export(String),
    ListSessions,
    /// Leaves this session for the one whose id starts so.
    Resume(String),
    /// A new conversation on the same draft.
    Clear,
    Checkpoint(String),
    ListCheckpoints,
    /// `checkpoint` is an id or a name. Without `parts`, the user is asked which.
    Restore {
        checkpoint: String,
        parts: Option<Parts>,
    },

    /// What follows an `@`. It is answered now and whenever the map changes, until `None` ends that.
    Complete(Option<String>),
    ListSavedPrompts,
    /// With what the summary should take care over.
    Compact(String),
    ShowContext,

    ListApprovals,
    SetApproval(Approval),
    ToggleAskOnly,
    Models(Models),
    ShowTools,
    ShowServers,
    RestartServer(String),
    ShowStats,
    ShowConfig,
    Trust,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pack {
    List,
    Inspect(String),
    /// `name` is `SHELF/NAME`.
    Create {
        name: String,
        in_project: bool,
    },
    Run {
        name: String,
        task: String,
    },
}

/// An apply's number, or `None` for the latest that still stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undo {
    List,
    Preview(Option<u64>),
    Reverse(Option<u64>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Models {
    ListProviders,
    /// Lasts beyond this session. Without a name, whichever local server is running is used again.
    UseProvider {
        name: Option<String>,
        model: Option<String>,
    },
    List,
    /// For this session only.
    Use {
        provider: Option<String>,
        model: String,
    },
    /// Whatever is missing is asked for. Unless `switches`, a provider that the user has chosen stays in use.
    Login {
        provider: Option<String>,
        key: Option<String>,
        switches: bool,
    },
    Logout(Option<String>),
}

/// What a restore puts back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    Both,
    Conversation,
    Draft,
}
