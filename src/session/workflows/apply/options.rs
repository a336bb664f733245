//! What a caller asks of an apply, and what comes of it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::apply::Series;
use crate::apply::transaction::Applied;
use crate::config::Profile;
use crate::draft::Write;
use crate::model::Model;
use crate::repo::Hash;
use crate::session::workflows::checks::TestRun;
use crate::workspace::Workspace;

/// Called only if a model is to write the commit's message.
pub type ConnectModel<'a> = &'a dyn Fn() -> Result<Arc<dyn Model>>;

/// Puts a yes-or-no question to the person at the terminal.
pub type Confirm<'a> = &'a dyn Fn(&str) -> bool;

/// The parts of a session that an apply works with.
#[derive(Clone, Copy)]
pub struct ApplyContext<'a> {
    pub workspace: &'a Workspace,
    pub origin: &'a Origin,
    pub model: ConnectModel<'a>,
    pub cancel: &'a CancellationToken,
}

/// Where the draft came from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// What the change is called. Without it, the user's request is used.
    pub subject: Option<String>,
    /// The mails that the change came in.
    pub series: Series,
    /// The apply that the draft reverses. Only the session's first apply is recorded as that undo.
    pub undoes: Option<u64>,
}

pub struct ApplyOptions<'a> {
    pub approved: Approved<'a>,
    /// `None` runs no check, whatever the profile.
    pub checks: Option<Checks>,
    pub commit: CommitOptions,
}

/// Which lines are to be written, and on whose word.
#[derive(Clone, Copy)]
pub enum Approved<'a> {
    /// The lines that a person accepted in the workbench, by their fingerprint.
    InReview { accepted: Hash },
    /// The files that an auto mode or `--yes` may apply. The rest stay in the draft.
    ByMode,
    /// The whole draft or nothing. Unless the approval mode applies hunks, `confirm` must say yes.
    WholeDraft {
        confirm: Option<Confirm<'a>>,
        /// The hash of a patch that the user gave. Unlike an agent's change, it is not held for being flagged.
        users_patch: Option<Hash>,
    },
    /// The reverse of an earlier apply; by default the latest that is not undone. The draft has no part in it.
    Undo(Option<u64>),
}

/// Whether a person has read a change's lines in Galley.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Review {
    Reviewed,
    Unreviewed,
}

impl Review {
    pub fn of(approved: Approved<'_>) -> Self {
        match approved {
            Approved::InReview { .. } | Approved::Undo(_) => Self::Reviewed,
            // A person who confirms a whole draft has seen only the names of its files.
            Approved::ByMode | Approved::WholeDraft { .. } => Self::Unreviewed,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    /// On, except under the `danger` profile.
    #[default]
    Auto,
    On,
    Off,
}

/// What must pass before anything is written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checks {
    /// The commands in `[precommit]`.
    pub precommit: Switch,
    /// The tests that the change can affect.
    pub tests: Switch,
    pub allows_test_failures: bool,
}

/// What becomes of the change in git. The default leaves git alone.
#[derive(Clone, Debug, Default)]
pub struct CommitOptions {
    pub action: GitAction,
    /// Writes the message to `COMMIT_EDITMSG`, as for a commit, even if none is made.
    pub saves_message: bool,
    /// Commits the user's uncommitted work in the same files too.
    pub includes_uncommitted: bool,
    /// `None` is the suggested message.
    pub message: Option<String>,
    pub style: MessageStyle,
    pub signs_off: bool,
    /// Leaves out the trailer that `[provenance] footer` adds.
    pub omits_footer: bool,
    pub omits_attestation: bool,
}

/// A caller's choices, which win over the settings and over what the change suggests.
#[derive(Clone, Debug, Default)]
pub struct MessageStyle {
    /// A Conventional Commit type, such as `fix`.
    pub kind: Option<String>,
    pub scope: Option<String>,
    /// The project's file that holds the body.
    pub template: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GitAction {
    #[default]
    Nothing,
    /// Adds the files to the index.
    Stage,
    Commit,
}

#[derive(Clone, Debug, Default)]
pub struct ApplyOutcome {
    /// `None` if no file had to change, or if an auto mode held the draft.
    pub applied: Option<Applied>,
    /// For `Approved::Undo`, the apply that was reversed.
    pub undone: Option<Applied>,
    /// The id of the last commit.
    pub commit: Option<String>,
    /// The last commit's message, or the one that a commit would have had.
    pub message: Option<String>,
    pub message_file: Option<PathBuf>,
    /// The tests' result, if the change called for all of them.
    pub full_test_run: Option<TestRun>,
}

impl<'a> ApplyOptions<'a> {
    /// The accepted lines. With a message they are committed too; an empty one stands for the suggested message.
    pub fn reviewed(accepted: Hash, message: Option<String>) -> Self {
        let approved = Approved::InReview { accepted };
        let Some(message) = message else { return Self::files_only(approved) };
        Self {
            approved,
            checks: Some(Checks { precommit: Switch::On, tests: Switch::Off, allows_test_failures: false }),
            commit: CommitOptions {
                action: GitAction::Commit,
                message: Some(message).filter(|message| !message.is_empty()),
                ..CommitOptions::default()
            },
        }
    }

    pub fn auto() -> Self {
        Self::files_only(Approved::ByMode)
    }

    pub fn undo(apply: Option<u64>) -> Self {
        Self::files_only(Approved::Undo(apply))
    }

    fn files_only(approved: Approved<'a>) -> Self {
        Self { approved, checks: None, commit: CommitOptions::default() }
    }
}

impl Switch {
    pub fn is_on(self, profile: Profile) -> bool {
        match self {
            Self::Auto => profile != Profile::Danger,
            Self::On => true,
            Self::Off => false,
        }
    }
}

impl ApplyOutcome {
    pub fn writes(&self) -> &[Write] {
        self.applied.as_ref().map_or(&[], |applied| &applied.writes)
    }
}
