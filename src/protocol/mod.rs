//! What a front end and a session say to each other: requests, replies and events. Data only.

mod context;
mod event;
mod message;
mod origin;
mod plan;
mod reply;
mod request;
mod seat;
mod transient;
mod usage;

pub use context::{Compaction, CompactionMethod, ContextFile, PinnedContext, Summary};
pub use event::{
    Answer, Attestation, CallResult, Conversation, Decider, Event, Guards, Level, MAIN_AGENT, ModelInfo, Outcome,
    PackState, Question, Record, SessionKind, TestResult,
};
pub use message::{Block, Message, NoteSource, Role, ToolCall};
pub use origin::Origin;
pub use plan::{Step, StepStatus};
pub use reply::{
    ApplySummary, CheckpointSummary, Choice, ContextFileUsage, ContextPart, ContextUsage, KeyPrompt, Mention,
    ModelSummary, PackAbility, PackDetails, PackList, PackRuntime, PackSummary, ProviderAction, ProviderSummary,
    RecipeChanges, RecipeSummary, Reply, SavedPrompt, ServerState, ServerSummary, SessionSummary, SettingsReport,
    ToolSummary,
};
pub use request::{Drawn, Models, Pack, Parts, Request, RequestId, Undo};
pub use seat::Seat;
pub use transient::Transient;
pub use usage::{Stats, Usage};
