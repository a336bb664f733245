//! What a session answers to a request. Replies are data; the front end words them.

use jiff::Timestamp;

use super::{Models, Parts, Request, Stats};
use crate::config::{Approval, Entry};
use crate::repo::RelPath;

#[derive(Clone, Debug)]
pub enum Reply {
    /// The request has been carried out. Its effects are in the events that came before this reply.
    Done,
    /// What the user has typed in this project, oldest first.
    History(Vec<String>),
    SavedPrompts(Vec<SavedPrompt>),
    /// What `@query` may mean, best first.
    Completions {
        query: String,
        mentions: Vec<Mention>,
    },
    CommitMessage(String),
    /// Newest first.
    Applies(Vec<ApplySummary>),
    /// The unified diff that undoing `apply` would make.
    UndoPreview {
        apply: u64,
        patch: Vec<u8>,
    },
    Recipes(Vec<Choice<RecipeSummary>>),
    RecipeRan(RecipeChanges),
    Packs(PackList),
    Pack(PackDetails),
    /// The ignored paths that commands wrote, newest first.
    IgnoredFiles(Vec<Choice<String>>),
    /// The project's other sessions, newest first.
    Sessions(Vec<Choice<SessionSummary>>),
    /// Newest first.
    Checkpoints(Vec<Choice<CheckpointSummary>>),
    RestoreParts {
        checkpoint: String,
        choices: Vec<Choice<Parts>>,
    },
    Approvals(Vec<Choice<Approval>>),
    /// A choice without a provider stands for whichever local server is running.
    Providers {
        action: ProviderAction,
        choices: Vec<Choice<Option<ProviderSummary>>>,
    },
    Models(Vec<Choice<ModelSummary>>),
    NeedsKey(KeyPrompt),
    Context(Box<ContextUsage>),
    Tools(Vec<ToolSummary>),
    Servers(Vec<ServerSummary>),
    Stats(Stats),
    Settings(SettingsReport),
}

/// An item of a list, with the request that picking it sends.
#[derive(Clone, Debug)]
pub struct Choice<T> {
    pub item: T,
    pub request: Request,
}

#[derive(Clone, Debug)]
pub struct SavedPrompt {
    /// With its slash.
    pub name: String,
    pub arguments: String,
    pub description: String,
}

/// A file, or a definition in one, that a message can attach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    pub path: RelPath,
    pub definition: Option<String>,
    /// As it is written in a message, with its `@`.
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct ApplySummary {
    pub id: u64,
    pub at: Timestamp,
    pub title: String,
    pub files: usize,
    pub commit: Option<String>,
    /// What it changed in the repository, as a clause.
    pub git: Option<String>,
    pub undone_by: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct RecipeSummary {
    pub name: String,
    pub description: String,
    pub needs_trust: bool,
}

/// What a recipe added to the draft.
#[derive(Clone, Debug)]
pub struct RecipeChanges {
    /// The files that only the recipe has changed.
    pub files: Vec<RelPath>,
    /// Whether it also changed files that were in the draft already.
    pub is_mixed: bool,
}

#[derive(Clone, Debug)]
pub struct PackList {
    pub packs: Vec<PackSummary>,
    /// One for each file that could not be read.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct PackSummary {
    /// `SHELF/NAME`, or for a skill just its name.
    pub name: String,
    pub description: String,
    pub needs_trust: bool,
    /// What is wrong with its runtime's manifest.
    pub problem: Option<String>,
}

#[derive(Clone, Debug)]
pub struct PackDetails {
    pub name: String,
    pub version: String,
    pub description: String,
    pub path: String,
    pub abilities: Vec<PackAbility>,
    pub runtime: Option<PackRuntime>,
    /// The instructions that the model gets.
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct PackAbility {
    pub usage: String,
    pub description: String,
}

/// The program that a pack runs.
#[derive(Clone, Debug)]
pub struct PackRuntime {
    /// What the user is asked to approve, as the question puts it.
    pub subject: String,
    pub is_approved: bool,
}

#[derive(Clone, Debug)]
pub struct SessionSummary {
    pub title: String,
    pub updated: Timestamp,
    pub branch: Option<String>,
    pub pending_hunks: usize,
}

#[derive(Clone, Debug)]
pub struct CheckpointSummary {
    pub id: u64,
    pub at: Timestamp,
    pub label: String,
}

/// What picking a provider does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderAction {
    Use,
    LogIn,
    LogOut,
}

#[derive(Clone, Debug)]
pub struct ProviderSummary {
    pub label: String,
    pub is_chosen: bool,
    pub is_local: bool,
    /// The name of the variable or the store that its key comes from.
    pub key_source: Option<String>,
    pub needs_key: bool,
}

/// `None` means that the server does not say.
#[derive(Clone, Debug)]
pub struct ModelSummary {
    pub name: String,
    /// Set when the list may cover several servers.
    pub provider: Option<String>,
    pub context_window: Option<u64>,
    pub is_loaded: bool,
    /// A local server only passes its requests on to a hosted service.
    pub is_remote: bool,
    pub takes_tools: Option<bool>,
    pub takes_images: Option<bool>,
}

/// Asks for a provider's key, which the front end must never show or save.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPrompt {
    pub provider: String,
    /// The provider's name for people.
    pub label: String,
    pub switches: bool,
}

impl KeyPrompt {
    pub fn request(&self, key: &str) -> Request {
        Request::Models(Models::Login {
            provider: Some(self.provider.clone()),
            key: Some(key.to_owned()),
            switches: self.switches,
        })
    }
}

/// What fills the model's window. Sizes are in tokens.
#[derive(Clone, Debug)]
pub struct ContextUsage {
    pub used: u64,
    pub window: Option<u64>,
    /// Whether `used` rests on a count by the server, not only on estimates.
    pub is_counted: bool,
    pub compacts_at: u64,
    /// Shares of `used`.
    pub parts: Vec<(ContextPart, u64)>,
    /// The files of instructions and the memory, the strongest last.
    pub files: Vec<ContextFileUsage>,
    /// One for each such file that could not be read.
    pub problems: Vec<String>,
    /// How many of these a compaction keeps word for word.
    pub pinned_requests: usize,
    pub pinned_remarks: usize,
    pub plan_steps: usize,
    pub drafted_files: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ContextPart {
    SystemPrompt,
    ToolSchemas,
    Instructions,
    Memory,
    /// What the last compaction left.
    Summary,
    UserMessages,
    Replies,
    ToolOutput,
    /// The project's outline, attachments and Galley's notes to the agent.
    Notes,
}

#[derive(Clone, Debug)]
pub struct ContextFileUsage {
    pub name: String,
    pub tokens: u64,
    pub is_memory: bool,
    pub is_cut: bool,
    /// Whether the model has been given its current text.
    pub is_sent: bool,
}

#[derive(Clone, Debug)]
pub struct ToolSummary {
    pub name: String,
    /// The MCP server or the kind of extension that provides it. `None` for Galley's own.
    pub source: Option<String>,
    pub description: String,
}

/// An MCP server. Its texts are redacted.
#[derive(Clone, Debug)]
pub struct ServerSummary {
    pub name: String,
    pub state: ServerState,
    /// The end of what it wrote to stderr.
    pub last_output: String,
}

#[derive(Clone, Debug)]
pub enum ServerState {
    Starting,
    Ready { tools: Vec<String> },
    Failed { reason: String },
}

#[derive(Clone, Debug)]
pub struct SettingsReport {
    pub entries: Vec<Entry>,
    /// The project's settings that are left out until the user trusts it, each with what it would allow.
    pub untrusted: Vec<(Entry, &'static str)>,
}
