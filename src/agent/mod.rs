//! The agent: takes a turn with one of its drivers, and keeps the conversation inside the model's window.

mod budget;
mod compaction;
mod context_files;
mod context_usage;
mod drivers;
mod personas;
pub mod saved_prompts;
mod step_input;
mod task_tool;
mod tool_limits;
mod turn;

use tokio_util::sync::CancellationToken;

use crate::model::Model;
use crate::tools::Registry;
use crate::workspace::Workspace;
pub use budget::fair_share;
pub use compaction::Cause;
pub use context_files::instruction_files;
pub use context_usage::context_usage;
use personas::Persona;
pub use task_tool::Task;
pub use turn::{compact_now, measure_prompt, take_turn};

/// What a turn works with.
pub struct Agent<'a> {
    pub workspace: &'a Workspace,
    pub model: &'a dyn Model,
    pub tools: &'a Registry,
    /// `None` for the agent that the user talks to.
    pub persona: Option<&'a Persona>,
    pub cancel: &'a CancellationToken,
}

/// The main agent's system prompt. It is the same bytes in every request: whatever can change is said in a message.
pub fn system_prompt() -> &'static str {
    include_str!("../../assets/prompts/system.md").trim_end()
}

fn system_prompt_of<'a>(agent: &Agent<'a>) -> &'a str {
    agent.persona.map_or(system_prompt(), Persona::prompt)
}
