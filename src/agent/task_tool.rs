//! `task`: runs a sub-agent on the same draft, with a conversation of its own and no tool that its parent lacks.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::personas::Persona;
use super::turn::take_turn;
use crate::config::Config;
use crate::error::Failure;
use crate::model::{Model, ToolSpec};
use crate::protocol::{Block, Event, Outcome, Role};
use crate::text::count;
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{Output, Workspace};

type FindModel = Box<dyn Fn(&Config, &CancellationToken) -> Result<Arc<dyn Model>> + Send + Sync>;

pub struct Task {
    find_model: FindModel,
}

impl Task {
    /// `find_model` returns the model that a sub-agent talks to.
    pub fn new(
        find_model: impl Fn(&Config, &CancellationToken) -> Result<Arc<dyn Model>> + Send + Sync + 'static,
    ) -> Self {
        Self { find_model: Box::new(find_model) }
    }
}

#[derive(Deserialize)]
struct Arguments {
    prompt: String,
}

fn agent_in(arguments: &Value) -> &str {
    arguments["agent"].as_str().unwrap_or("codebase_investigator")
}

impl Tool for Task {
    type Needs<'a> = &'a Workspace;

    fn spec(&self) -> ToolSpec {
        let list = [("prompt", "string", ""), ("agent", "string", "codebase_investigator (default) or code_reviewer")];
        let description = "Have a sub-agent work on a task apart, and get its report.".into();
        ToolSpec { name: "task".into(), description, parameters: parameters(1, &list) }
    }

    fn subject(&self, arguments: &Value) -> String {
        format!("{}: {}", agent_in(arguments), arguments["prompt"].as_str().unwrap_or_default())
    }

    fn can_run_in_parallel(&self, arguments: &Value, config: &Config) -> bool {
        Persona::named(config, agent_in(arguments)).is_ok_and(|persona| persona.only_reads())
    }

    fn run(&self, call: &Call<'_>, parent: &Workspace) -> Result<Output> {
        let Arguments { prompt } = call.parse()?;
        let config = parent.config.get();
        let persona = Persona::named(&config, agent_in(call.arguments))?;
        let model = (self.find_model)(&config, call.cancel)?;
        let tools = &persona.registry(call.registry, parent)?;
        let workspace = &parent.for_sub_agent(&format!("{}#{}", persona.name(), call.seq));
        workspace
            .recorder
            .emit(Event::Queued { block: Block::Text { text: workspace.secrets.redact(&prompt).into() } });
        let outcome =
            take_turn(&Agent { workspace, model: &*model, tools, persona: Some(&persona), cancel: call.cancel });
        let (report, calls) = workspace.recorder.read(|state| {
            let last = state.conversation.iter().rfind(|message| message.role == Role::Assistant);
            (last.map(|message| message.text()).unwrap_or_default(), state.stats.calls)
        });
        if let Outcome::MaxTurns { limit } = outcome {
            bail!("{} stopped unfinished, at its limit of {limit} steps.\n{report}", persona.name());
        }
        if let Some(Failure { code, message }) = outcome.failure() {
            bail!(Failure::new(code, format!("{} did not finish: {message}", persona.name())));
        }
        Ok(Output::new(count(calls as usize, "call", "calls"), report))
    }
}
