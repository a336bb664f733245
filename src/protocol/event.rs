//! Everything that a session can report. Serde's names for these types and fields are the journal's format: add new
//! ones, and rename only the Rust side.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Block, Compaction, ContextFile, Message, PinnedContext, Seat, Step, Transient, Usage};
use crate::config::{Approval, SandboxMode};
use crate::draft::{Decision, DraftDelta, Dropped, HistoryDecision, HunkId, Pick, Remark, Write};
use crate::error::{ErrorCode, Failure};
use crate::repo::git::Branch;
use crate::repo::{Blob, Hash, RelPath};

/// The agent that the user talks to. Its events and the user's own carry this name.
pub const MAIN_AGENT: &str = "main";

/// An event, with its place in the journal and the agent that it belongs to.
#[derive(Clone, Debug)]
pub struct Record {
    /// From 1. A transient event repeats the number of the last stored one.
    pub seq: u64,
    pub at: Timestamp,
    pub agent: Arc<str>,
    pub event: Event,
}

impl Record {
    pub fn is_main(&self) -> bool {
        &*self.agent == MAIN_AGENT
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    SessionStarted {
        id: String,
        version: String,
    },
    /// Nothing that was running before this is running any more.
    SessionResumed {
        version: String,
    },
    /// What follows is copied from a journal with this hash. No mode applies its draft.
    Imported {
        source: String,
        hash: Hash,
    },
    Titled {
        title: String,
    },
    /// What the session is for from here on, and what its change is called in a commit.
    KindSet {
        #[serde(flatten)]
        kind: SessionKind,
        subject: Option<String>,
    },
    SeatTaken {
        seat: Seat,
    },
    Checkpointed {
        name: String,
    },
    /// A restore of checkpoint `to`, or a `/clear` if that is `None`. If the draft goes back too, that is the next event.
    Rewound {
        to: Option<u64>,
        conversation: Option<Box<Conversation>>,
    },
    /// A file's bytes, compressed and in Base64, ahead of the first event that names them.
    Content {
        hash: Hash,
        zlib: String,
    },
    ModelChosen {
        model: ModelInfo,
    },
    ModelMissing {
        advice: String,
    },
    /// The user's own choice, which outlasts a change of the settings.
    ApprovalSet {
        approval: Approval,
    },
    GuardsSet {
        guards: Guards,
    },
    /// `parked`: the draft was made on that branch, and waits while the user is on another.
    BranchSeen {
        branch: Branch,
        parked: Option<Branch>,
    },
    InputSaved {
        text: String,
    },
    Notice {
        level: Level,
        text: String,
    },

    /// Waits for the agent's next step. The user message that delivers it takes it off the queue.
    Queued {
        block: Block,
    },
    TurnStarted,
    Message {
        message: Arc<Message>,
    },
    Usage {
        #[serde(flatten)]
        usage: Usage,
    },
    /// The estimated size of the system prompt and the tools, and the window that an overflow has revealed.
    Metered {
        prompt: u64,
        window: Option<u64>,
    },
    /// A file of instructions or the memory, queued for the agent's next step.
    #[serde(rename = "briefed")]
    ContextFileSent {
        #[serde(rename = "briefing")]
        file: ContextFile,
    },
    Compacted {
        compaction: Box<Compaction>,
    },
    /// A review's rejections, edits and comments, stored so that a compaction can repeat them.
    Reviewed {
        remarks: Vec<Remark>,
        /// Earlier rejections that no longer hold, since the user has now accepted the same lines.
        lifted: Vec<Remark>,
        /// The hash of the text, queued next, that sends this review to the agent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<Hash>,
    },
    PlanSet {
        steps: Vec<Step>,
    },
    TurnEnded {
        outcome: Outcome,
    },

    /// A tool call, a test run or a command of the user's. Later events name it by this event's `seq`.
    CallStarted {
        tool: String,
        summary: String,
    },
    CallFinished {
        call: u64,
        /// The model's id for the call, if the model made it. `result.text` then joins the conversation.
        id: Option<String>,
        #[serde(flatten)]
        result: CallResult,
    },
    Asked {
        question: Question,
    },
    Answered {
        question: u64,
        answer: Answer,
    },
    /// Who allowed or refused an act, and by which rule. `content` is the hash of the whole act, which `subject` may cut.
    Ruled {
        allowed: bool,
        by: Decider,
        rule: String,
        subject: String,
        content: Hash,
        confined: bool,
    },

    DraftChanged {
        #[serde(flatten)]
        delta: DraftDelta,
    },
    Decided {
        path: RelPath,
        revision: Hash,
        lines: Pick,
        decision: Decision,
    },
    HistoryDecided {
        #[serde(flatten)]
        decided: HistoryDecision,
    },
    /// Ignored paths that commands wrote, which stay on the stage: the first few, and how many there are.
    NotProposed {
        paths: Vec<RelPath>,
        count: usize,
    },
    /// What the agent has done to dependency folders that applying the draft and installing would not do.
    PackagesNotShared {
        notes: Vec<String>,
    },
    /// Changes of a command that the draft does not hold, and earlier ones that a command has since removed.
    Dropped {
        changes: Vec<Dropped>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        withdrawn: Vec<String>,
    },
    Applied {
        apply: u64,
        title: String,
        by: Decider,
        undoes: Option<u64>,
        writes: Vec<Write>,
        /// What it changed in the repository, as a clause.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        git: Option<String>,
    },
    Committed {
        apply: Option<u64>,
        commit: String,
        subject: String,
    },
    Attested {
        #[serde(flatten)]
        attestation: Box<Attestation>,
    },
    /// For callers of `galley mcp serve`. Without a scope, the grant is withdrawn.
    Granted {
        name: String,
        scope: Option<String>,
        by: Decider,
    },
    /// The tools that the model has beside Galley's own, for as long as the conversation lasts.
    ToolsGiven {
        tools: Vec<serde_json::Value>,
    },
    PackChanged {
        pack: String,
        #[serde(flatten)]
        state: PackState,
    },
    SbomWritten {
        path: String,
        sha256: Hash,
    },
    Tested {
        result: TestResult,
    },
    /// What has changed since the last test run.
    TestsOutdated {
        selection: bool,
        tree: bool,
    },
    Blamed {
        verdict: String,
        hunk: Option<HunkId>,
    },

    /// A type from a later release, or one whose fields this release cannot read.
    #[serde(skip)]
    Unknown {
        kind: String,
    },
    #[serde(skip)]
    Transient(Transient),
}

/// What a session is for. A goal or an undo becomes a chat once it is applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SessionKind {
    #[default]
    Chat,
    /// Of a patch, or of uncommitted work.
    Review,
    /// Its draft reverses this apply.
    Undo {
        apply: u64,
    },
    /// No mode applies its changes, and its outcome goes into `update_plan.yaml`.
    Goal {
        goal: String,
    },
    Recipe {
        id: String,
    },
}

/// All that the agent knows of a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    pub messages: Vec<Arc<Message>>,
    pub plan: Vec<Step>,
    #[serde(rename = "kept")]
    pub pinned: PinnedContext,
}

impl Event {
    pub fn notice(level: Level, text: impl Into<String>) -> Self {
        Self::Notice { level, text: text.into() }
    }

    /// Whether this event makes a session worth saving. A session without one leaves no file.
    pub fn is_work(&self) -> bool {
        match self {
            Self::InputSaved { text } => !text.trim().is_empty() && !text.starts_with('/'),
            Self::Queued { block } => matches!(block, Block::Text { .. }),
            Self::DraftChanged { .. } | Self::CallStarted { .. } => true,
            Self::Imported { .. } | Self::Titled { .. } | Self::Checkpointed { .. } => true,
            _ => false,
        }
    }

    /// The blobs that must be in the store before this event is written.
    pub fn blobs(&self) -> Vec<&Blob> {
        match self {
            Self::Applied { writes, .. } => writes
                .iter()
                .flat_map(|write| write.old.iter().chain(&write.new))
                .map(|version| &version.content)
                .collect(),
            Self::DraftChanged { delta } => delta.blobs().collect(),
            Self::Queued { block } => Vec::from_iter(block.image()),
            Self::Message { message } => message.blocks.iter().filter_map(Block::image).collect(),
            Self::Compacted { compaction } => {
                compaction.messages.iter().flat_map(|message| &message.blocks).filter_map(Block::image).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl From<Transient> for Event {
    fn from(transient: Transient) -> Self {
        Self::Transient(transient)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelInfo {
    pub name: String,
    /// Without credentials. `None` for a replayed model.
    pub url: Option<String>,
    pub context_window: Option<u64>,
    #[serde(default)]
    pub provider: Option<String>,
    /// Whether it can be given tools. `None` if the server does not say.
    #[serde(default)]
    pub tools: Option<bool>,
    /// Whether it can be given images. `None` if the server does not say.
    #[serde(default)]
    pub images: Option<bool>,
    #[serde(default)]
    pub parameters: Option<u64>,
}

/// The policy in force, and what the machine really enforces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guards {
    pub approval: Approval,
    pub sandbox: SandboxMode,
    pub ask_only: bool,
    /// `overlay`, `copy` or `none`.
    pub stage: String,
    pub confined: bool,
    pub network: bool,
    /// What cannot be enforced here.
    pub gaps: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Cancelled,
    Failed {
        error: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<ErrorCode>,
    },
    TimedOut {
        error: String,
    },
    MaxTurns {
        limit: u32,
    },
}

impl From<Failure> for Outcome {
    fn from(Failure { code, message }: Failure) -> Self {
        match code {
            ErrorCode::Cancelled => Self::Cancelled,
            ErrorCode::TimedOut => Self::TimedOut { error: message },
            ErrorCode::Failed => Self::Failed { error: message, code: None },
            code => Self::Failed { error: message, code: Some(code) },
        }
    }
}

impl Outcome {
    /// A failure without a code of its own.
    pub fn failed(error: impl Into<String>) -> Self {
        Self::Failed { error: error.into(), code: None }
    }

    /// What went wrong, if anything, with its code.
    pub fn failure(&self) -> Option<Failure> {
        let code = match self {
            Self::Cancelled => ErrorCode::Cancelled,
            Self::TimedOut { .. } => ErrorCode::TimedOut,
            Self::Failed { code: Some(code), .. } => *code,
            Self::Done | Self::Failed { .. } | Self::MaxTurns { .. } => ErrorCode::Failed,
        };
        self.problem().map(|message| Failure::new(code, message))
    }

    /// What went wrong, if anything.
    pub fn problem(&self) -> Option<String> {
        match self {
            Self::Done => None,
            Self::Cancelled => Some("Cancelled. The draft is kept.".to_owned()),
            Self::Failed { error, .. } | Self::TimedOut { error } => Some(error.clone()),
            Self::MaxTurns { limit } => {
                Some(format!("Stopped after {limit} steps, the limit for one turn. `[agent] max_turns` raises it."))
            }
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallResult {
    pub ok: bool,
    /// A few words for Logs.
    pub summary: String,
    /// What the model is told; cut in the middle if it is long.
    pub text: Arc<str>,
    /// The whole output as plain text in the store, where `text` is cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Hash>,
    /// The exit code of a command that ended by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// What a command itself printed, without Galley's remarks. It is not stored.
    #[serde(skip)]
    pub printed: Option<Arc<str>>,
    /// For a command, how many lines at the end of `text` are Galley's: how it ended, and then any remarks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status_lines: Option<usize>,
    /// Why the call failed, if that has a code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<ErrorCode>,
    pub millis: u64,
    /// Whether `text` is only a part of what was asked for, such as one page of a file. Not stored.
    #[serde(skip)]
    pub is_partial: bool,
    /// The note of Galley's own that `text` ends with, such as how to get the next page. Not stored.
    #[serde(skip)]
    pub footer: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PackState {
    /// Whatever the pack's runtime has saved.
    pub state: serde_json::Value,
    /// How often the pack has made the agent continue.
    pub continuations: u32,
}

/// What a change was, what it went onto, and under which conditions it was checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attestation {
    /// After the commit, if there was one.
    pub head: Option<String>,
    pub patch: Hash,
    pub sbom: Option<Hash>,
    pub versions: std::collections::BTreeMap<String, String>,
    pub profile: String,
    pub sandbox: Option<Guards>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub title: String,
    /// Exactly what would run or be allowed.
    pub subject: String,
    pub reason: String,
    /// What each answer does, in a word or two.
    pub allow: String,
    pub deny: String,
    /// Whether it can be allowed for the rest of the session.
    #[serde(rename = "lasting")]
    pub can_allow_for_session: bool,
    /// Whether it can be allowed for the project from now on. That answer then replaces "for the session".
    #[serde(rename = "remembers", default, skip_serializing_if = "std::ops::Not::not")]
    pub can_allow_for_project: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Allow,
    AllowForSession,
    AllowForProject,
    Deny,
    /// The turn was cancelled, or the question no longer arises.
    Withdrawn,
    /// There is no person to ask.
    Unattended,
}

impl Answer {
    pub fn allows(self) -> bool {
        matches!(self, Self::Allow | Self::AllowForSession | Self::AllowForProject)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    User,
    /// The user, earlier, for the whole session.
    SessionGrant,
    /// The approval mode or `--yes`.
    Policy,
    /// Finishing an apply that a crash interrupted.
    Recovery,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestResult {
    pub command: String,
    pub passed: bool,
    /// The command succeeded, but the project has no test for it to run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_tests: bool,
    /// The counts, or else how the command ended.
    pub summary: String,
    pub failing: Vec<String>,
    /// Why the result may not be about the accepted lines.
    pub caveat: Option<String>,
    /// The hash of the accepted lines that the tests ran on.
    pub selection: Hash,
    /// The hash of HEAD and the user's files under those lines.
    pub tree: Hash,
    /// The hash of the files inside installed packages and builds' folders, which is checked before an apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwatched: Option<Hash>,
    /// The tests opened a credential file that had stand-ins.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_stand_ins: bool,
}
