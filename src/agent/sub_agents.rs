//! `task`: a child agent on the same draft, with a conversation of its own and no tool that its parent lacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::Agent;
use super::tool_limits::ToolLimits;
use crate::config::{Config, Document, is_near, letters, read_text};
use crate::model::{Model, ToolSpec};
use crate::protocol::{Block, Event, Outcome, Role};
use crate::text::count;
use crate::tools::{Call, Registry, Tool, parameters};
use crate::workspace::{Output, Workspace};

const BUILT_IN: [&str; 2] = [
    include_str!("../../assets/agents/codebase_investigator.md"),
    include_str!("../../assets/agents/code_reviewer.md"),
];
const RULES: &str = include_str!("../../assets/prompts/sub-agent.md");
/// A child starts no child, and the plan and the memory are the main agent's.
const PARENTS_TOOLS: [&str; 3] = ["task", "todos", "memory"];
const USUAL_TURNS: u32 = 20;

pub struct Persona {
    name: String,
    description: String,
    pub(super) prompt: String,
    limits: ToolLimits,
    pub(super) max_turns: u32,
    is_built_in: bool,
}

impl Persona {
    fn read(text: &str, stem: &str) -> Result<Self> {
        let document = Document::whole(text)?;
        let turns =
            document.names().into_iter().find(|name| is_near(name, "max_turns") || letters(name).ends_with("steps"));
        let turns =
            turns.and_then(|name| document.field(name)).map(|turns| turns.parse::<std::num::NonZeroU32>()).transpose();
        Ok(Self {
            name: name_in(&document, stem),
            description: document.field("description").unwrap_or_default().chars().take(300).collect(),
            prompt: format!("{}\n\n{}", document.body.trim().replace("\r\n", "\n"), RULES.trim_end()),
            limits: ToolLimits::read(&document)?,
            max_turns: turns
                .ok()
                .context("its max_turns is not a whole number above 0")?
                .map_or(USUAL_TURNS, u32::from),
            is_built_in: stem.is_empty(),
        })
    }

    /// By name, and a sentence for each file that cannot be used. The project's win over the user's.
    fn all(config: &Config) -> (BTreeMap<String, Self>, Vec<String>) {
        let built_in = BUILT_IN.iter().flat_map(|text| Self::read(text, ""));
        let mut found: BTreeMap<String, Self> = built_in.map(|persona| (persona.name.clone(), persona)).collect();
        let mut problems = Vec::new();
        for file in config.extensions("agents").into_iter().filter(|file| file.is_trusted) {
            if file.path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("md")) && !file.is_called("README.md")
            {
                let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
                let text = read_text(&file.path).map(Option::unwrap_or_default);
                // A broken file does not give way to another of its name, which may be allowed more.
                found.remove(&name_in(&Document::of(text.as_deref().unwrap_or_default()), &stem));
                match text.and_then(|text| Self::read(&text, &stem)) {
                    Ok(persona) => drop(found.insert(persona.name.clone(), persona)),
                    Err(error) => problems.push(format!("{} is left out: {error:#}", file.shown)),
                }
            }
        }
        (found, problems)
    }

    fn named(config: &Config, name: &str) -> Result<Self> {
        let mut all = Self::all(config).0;
        let found = all.remove(&name.trim().to_lowercase());
        found.with_context(|| {
            format!("There is no agent called {name}. There are: {}.", Vec::from_iter(all.into_keys()).join(", "))
        })
    }

    fn registry(&self, parents: &Registry, workspace: &Workspace) -> Result<Registry> {
        let known: Vec<ToolSpec> =
            parents.specs().iter().cloned().chain(parents.added().specs().into_iter().map(|(_, spec)| spec)).collect();
        let warn = |name: &str| {
            let problem = if name.contains('(') { "but Galley cannot give part of a tool" } else { "which is no tool" };
            workspace.warnings.warn_once(&format!("The agent {} lists {name}, {problem}; /tools has them.", self.name));
        };
        let chosen =
            self.limits.choose(&known, warn).with_context(|| format!("The agent {} is not used", self.name))?;
        Ok(parents.only(|name| !PARENTS_TOOLS.contains(&name) && chosen.iter().any(|tool| tool == name)))
    }
}

fn name_in(document: &Document<'_>, stem: &str) -> String {
    document.field("name").unwrap_or(stem.to_owned()).to_lowercase().chars().take(64).collect()
}

/// Tells the model of the user's own sub-agents, and the user of those that are broken.
pub(super) fn offer(workspace: &Workspace) {
    let (all, problems) = Persona::all(&workspace.config.get());
    problems.iter().for_each(|problem| workspace.warnings.warn_once(problem));
    let own = all.values().filter(|persona| !persona.is_built_in);
    let lines: String = own.map(|persona| format!("\n- {}: {}", persona.name, persona.description)).collect();
    if !lines.is_empty() {
        workspace.inbox.tell_once(&format!("More agents for the task tool:{lines}"));
    }
}

type FindModel = Box<dyn Fn(&Config) -> Result<Arc<dyn Model>> + Send + Sync>;

pub struct Task(pub FindModel);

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

    fn runs_beside_others(&self, arguments: &Value, config: &Config) -> bool {
        Persona::named(config, agent_in(arguments)).is_ok_and(|persona| persona.limits.only_reads())
    }

    fn run(&self, call: &Call<'_>, parent: Self::Needs<'_>) -> Result<Output> {
        let Arguments { prompt } = call.parse()?;
        let config = parent.config.get();
        let persona = Persona::named(&config, agent_in(call.arguments))?;
        let model = (self.0)(&config)?;
        let tools = &persona.registry(call.registry, parent)?;
        let workspace = &parent.for_sub_agent(&format!("{}#{}", persona.name, call.seq));
        workspace
            .recorder
            .emit(Event::Queued { block: Block::Text { text: workspace.secrets.redact(&prompt).into() } });
        let outcome =
            Agent { workspace, model: &*model, tools, persona: Some(&persona), cancel: call.cancel }.take_turn();
        let (report, calls) = workspace.recorder.read(|state| {
            let last = state.conversation.iter().rfind(|message| message.role == Role::Assistant);
            (last.map(|message| message.text()).unwrap_or_default(), state.stats.calls)
        });
        match outcome {
            Outcome::Done => Ok(Output::new(count(calls as usize, "call", "calls"), report)),
            Outcome::MaxTurns { limit } => {
                bail!("{} stopped unfinished, at its limit of {limit} steps.\n{report}", persona.name)
            }
            _ => bail!("{} did not finish: {}", persona.name, outcome.problem().unwrap_or_default()),
        }
    }
}
