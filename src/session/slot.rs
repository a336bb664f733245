//! The kinds of jobs, and the rules for which may run side by side.

use std::time::Duration;

/// A slot runs one job at a time, in the order of the requests. `runs_several` names the exceptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    /// Opening, switching and closing the session. Nothing runs beside it.
    Lifecycle,
    /// Answers to questions, which must reach the job that asked whatever else is waiting.
    Answer,
    /// Messages and other quick requests, which every later request must see.
    Input,
    /// Decisions, comments and the user's saves.
    Draft,
    /// Replacing the conversation or the draft. It waits for the agent, and every later request waits for it.
    Exclusive,
    /// Writing the user's files at once. It holds back the later jobs that read the draft.
    Write,
    /// An apply that waits for a command, another apply, checks or git's hooks. It holds back no decision, and writes nothing
    /// if the accepted lines change meanwhile.
    SlowWrite,
    /// A turn, a compaction or a recipe.
    Agent,
    /// Tests and linters.
    Check,
    Reviewer,
    /// The user's own `!` command.
    Command,
    /// Installing packages in the user's tree.
    Install,
    /// Listing and choosing models, which may wait for a server.
    Models,
    /// Reports and lists that change nothing. They do not wait for a `Write`, as a `DraftQuery` does.
    Query,
    /// A query whose answer depends on the user's decisions so far.
    DraftQuery,
    /// Suggesting a commit's message, which may wait for the model. Nothing waits for it.
    CommitMessage,
    Completion,
    /// Connecting to the model ahead of the first turn.
    Connect,
    /// Work that no request asked for, and that `Cancel` leaves alone.
    Background,
}

impl Slot {
    /// Whether a job must wait for one that came earlier. `is_held` says that the earlier job is behind a write.
    pub fn waits_for(self, earlier: Self, is_held: bool) -> bool {
        match (earlier, self) {
            (Self::Lifecycle, _) | (_, Self::Lifecycle) => true,
            (_, Self::Answer) => earlier == Self::Answer,
            (Self::Input | Self::Exclusive, _) => true,
            // A message must not wait for an apply, not even through a decision that does.
            (Self::Draft, _) => self.reads_draft() || !is_held,
            (Self::Write, _) => self.reads_draft(),
            (Self::Agent | Self::SlowWrite, Self::Exclusive) => true,
            _ => earlier == self && !self.runs_several(),
        }
    }

    /// Whether a job must find the draft as all earlier requests leave it.
    fn reads_draft(self) -> bool {
        use Slot::*;
        matches!(self, Draft | Exclusive | Write | Check | Reviewer | Command | DraftQuery)
    }

    pub fn may_change_draft(self) -> bool {
        use Slot::*;
        matches!(self, Draft | Exclusive | Write | SlowWrite | Agent | Command)
    }

    pub fn runs_several(self) -> bool {
        matches!(self, Self::Query | Self::CommitMessage | Self::Background)
    }

    /// Whether a job holds something of the user's, such as a message or a comment, and so runs even if cancelled.
    pub fn always_runs(self) -> bool {
        use Slot::*;
        matches!(self, Lifecycle | Answer | Input | Draft | Exclusive | Query)
    }

    /// Whether the front end should show a job as work in progress.
    pub fn is_work(self) -> bool {
        use Slot::*;
        matches!(
            self,
            Write | SlowWrite | Agent | Check | Reviewer | Command | Install | Models | DraftQuery | CommitMessage
        )
    }

    /// How many jobs may be running or waiting before a further request is refused. A held key would pile them up.
    pub fn capacity(self) -> usize {
        match self {
            Self::Reviewer => 1,
            Self::Check | Self::Command => 2,
            _ => usize::MAX,
        }
    }

    /// How long a job may go on uncancelled once the session is closing. `A` and then a quick quit should apply.
    pub fn time_to_finish(self) -> Duration {
        if matches!(self, Self::Write | Self::SlowWrite) { Duration::from_secs(2) } else { Duration::ZERO }
    }

    /// How long a closing session waits for a cancelled job before it abandons the job's thread.
    pub fn time_to_stop(self) -> Duration {
        match self {
            // These have nothing to record.
            Self::Models | Self::CommitMessage | Self::Completion | Self::Connect | Self::Background => {
                Duration::from_secs(1)
            }
            _ => Duration::from_secs(10),
        }
    }
}
