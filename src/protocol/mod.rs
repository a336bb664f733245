//! What a front end and a session say to each other: requests, replies and events. Data only.

mod event;
mod message;
mod request;
mod transient;
mod usage;

pub use event::{
    Answer, Attestation, CallResult, Conversation, Decider, Event, Guards, Level, MAIN_AGENT, ModelInfo, Outcome,
    PackState, Question, Record, Step, StepStatus, TestResult,
};
pub use message::{Block, Message, Role, ToolCall};
pub use request::{Drawn, Models, Pack, Parts, Request, Undo};
pub use transient::{Choice, SavedPrompt, Transient};
pub use usage::{Stats, Usage};
