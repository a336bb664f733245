//! `task`: a child agent on the same draft, with a conversation of its own and no tool that its parent lacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::Agent;
use crate::config::{Config, Document, read_text};
use crate::journal::{Block, Event, Outcome, Role};
use crate::model::{Model, ToolSpec, tool_meant};
use crate::tools::{Call, Output, Registry, Tool, Workspace, count, parameters};

const BUILT_IN: [&str; 2] = [
    include_str!("../../assets/agents/codebase_investigator.md"),
    include_str!("../../assets/agents/code_reviewer.md"),
];
const RULES: &str = include_str!("../../assets/prompts/sub-agent.md");
const READING_TOOLS: [&str; 5] = ["read_file", "list_dir", "grep", "glob", "read_symbol"];
/// A child starts no child, and the plan and the memory are the main agent's.
const PARENTS_TOOLS: [&str; 3] = ["task", "todos", "memory"];
const USUAL_TURNS: u32 = 20;

pub struct Persona {
    name: String,
    description: String,
    pub(super) prompt: String,
    /// `None` is all of its parent's.
    tools: Option<Vec<String>>,
    pub(super) max_turns: u32,
    is_built_in: bool,
}

impl Persona {
    fn read(text: &str, stem: &str) -> Result<Self> {
        let document = Document::whole(text)?;
        let turns = document.field("max_turns").map(|turns| turns.parse::<std::num::NonZeroU32>()).transpose();
        let names = |list: String| {
            let words = list.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
            words.filter(|word| !["", "-"].contains(word)).map(str::to_owned).collect()
        };
        Ok(Self {
            name: document.field("name").unwrap_or(stem.to_owned()).to_lowercase().chars().take(64).collect(),
            description: document.field("description").unwrap_or_default().chars().take(300).collect(),
            prompt: format!("{}\n\n{}", document.body.trim().replace("\r\n", "\n"), RULES.trim_end()),
            tools: document.field("tools").map(names),
            max_turns: turns
                .ok()
                .context("its max_turns is not a whole number above 0")?
                .map_or(USUAL_TURNS, u32::from),
            is_built_in: stem.is_empty(),
        })
    }

    /// By name, and a sentence for each file that cannot be used. The project's win over the user's.
    fn all(config: &Config) -> (BTreeMap<String, Self>, Vec<String>) {
        let (mut found, mut problems) =
            (Vec::from_iter(BUILT_IN.iter().flat_map(|text| Self::read(text, ""))), Vec::new());
        for file in config.extensions("agents").into_iter().filter(|file| file.is_trusted) {
            if file.path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("md")) && !file.is_called("README.md")
            {
                let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
                match read_text(&file.path).and_then(|text| Self::read(&text.unwrap_or_default(), &stem)) {
                    Ok(persona) => found.push(persona),
                    Err(error) => problems.push(format!("{} is left out: {error:#}", file.shown)),
                }
            }
        }
        (found.into_iter().map(|persona| (persona.name.clone(), persona)).collect(), problems)
    }

    fn named(config: &Config, name: &str) -> Result<Self> {
        let mut all = Self::all(config).0;
        let found = all.remove(&name.trim().to_lowercase());
        found.with_context(|| {
            format!("There is no agent called {name}. There are: {}.", Vec::from_iter(all.into_keys()).join(", "))
        })
    }

    fn registry(&self, parents: &Registry, workspace: &Workspace) -> Registry {
        let known: Vec<ToolSpec> =
            parents.specs().iter().cloned().chain(parents.added.specs().into_iter().map(|(_, spec)| spec)).collect();
        let meant = |name: &String| {
            let meant = tool_meant(name, &known).map(|spec| spec.name.as_str());
            if meant.is_none() {
                workspace
                    .warn_once(&format!("The agent {} lists {name}, which is no tool; /tools has them.", self.name));
            }
            meant
        };
        let listed: Option<Vec<&str>> = self.tools.as_ref().map(|names| names.iter().filter_map(meant).collect());
        parents
            .only(|name| !PARENTS_TOOLS.contains(&name) && listed.as_ref().is_none_or(|listed| listed.contains(&name)))
    }
}

/// Tells the model of the user's own sub-agents, and the user of those that are broken.
pub(super) fn offer(workspace: &Workspace) {
    let (all, problems) = Persona::all(&workspace.config());
    problems.iter().for_each(|problem| workspace.warn_once(problem));
    let own = all.values().filter(|persona| !persona.is_built_in);
    let lines: String = own.map(|persona| format!("\n- {}: {}", persona.name, persona.description)).collect();
    if !lines.is_empty() {
        workspace.tell_agent_once(&format!("More agents for the task tool:{lines}"));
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
    fn spec(&self) -> ToolSpec {
        let list = [("prompt", "string", ""), ("agent", "string", "codebase_investigator (default) or code_reviewer")];
        let description = "Have a sub-agent work on a task apart, and get its report.".into();
        ToolSpec { name: "task".into(), description, parameters: parameters(1, &list) }
    }

    fn subject(&self, arguments: &Value) -> String {
        format!("{}: {}", agent_in(arguments), arguments["prompt"].as_str().unwrap_or_default())
    }

    fn runs_beside_others(&self, arguments: &Value, workspace: &Workspace) -> bool {
        let tools = Persona::named(&workspace.config(), agent_in(arguments)).ok().and_then(|persona| persona.tools);
        tools.is_some_and(|tools| tools.iter().all(|tool| READING_TOOLS.contains(&tool.as_str())))
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let (Arguments { prompt }, config) = (call.parse()?, call.workspace.config());
        let (persona, model) = (Persona::named(&config, agent_in(call.arguments))?, (self.0)(&config)?);
        let workspace = &call.workspace.for_sub_agent(&format!("{}#{}", persona.name, call.seq));
        workspace.recorder.emit(Event::Queued { block: Block::Text { text: workspace.redact(&prompt).into() } });
        let tools = &persona.registry(call.registry, workspace);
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
