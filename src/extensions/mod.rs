//! What gives the registry more tools or observers. Policy, redaction and the journal apply to them there.

pub mod hooks;
pub mod mcp;
pub mod packs;
pub mod plugins;
pub mod recipes;
mod scripts;
pub mod web;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::model::ToolSpec;
use crate::policy::{Act, Does};
use crate::stage::{Command, Purpose, Reach};
use crate::tools::{Added, Call, Output, Run, Tool, Workspace};

/// For a script tool or a plugin.
const MAX_ANSWER_BYTES: usize = 8 << 20;
const MAX_DESCRIPTION_CHARS: usize = 1_000;

/// The extensions that are files on this machine.
pub struct Local {
    tools: Added,
    scripts: scripts::Descriptions,
    runtimes: Arc<packs::Runtimes>,
    /// The skills and packs that the user has run in this session.
    requested: Mutex<BTreeSet<String>>,
}

impl Local {
    pub fn new(tools: Added) -> Self {
        Self {
            runtimes: Arc::new(packs::Runtimes::new(tools.clone())),
            scripts: Default::default(),
            requested: Mutex::default(),
            tools,
        }
    }

    /// From the next `load`, the model has this skill even if only the user may start it.
    pub fn request(&self, pack: packs::Pack) {
        self.requested.lock().insert(pack.name);
    }

    /// Makes the registry's tools those of the files as they are now. One that is broken is named, and left out.
    pub fn load(&self, workspace: &Workspace, cancel: &CancellationToken) {
        let config = workspace.config();
        let mut problems = Vec::new();
        let library = packs::Library::find(&config);
        self.runtimes.resume(workspace, &library);
        problems.extend(library.problems.iter().cloned());
        let plugins = plugins::Plugin::all(&config, &mut problems).into_iter().filter(|plugin| plugin.file.is_trusted);
        let plugins = plugins.map(|plugin| Arc::new(plugin) as Arc<dyn Tool>).collect();
        let scripts = self.scripts.tools(workspace, &mut problems, cancel);
        let skills = packs::SkillTool::of(library, &self.requested.lock(), self.runtimes.clone(), workspace);
        for (source, tools) in [("skills", Vec::from_iter(skills)), ("plugins", plugins), ("scripts", scripts)] {
            offer(&self.tools, &format!("your {source}"), tools, workspace);
        }
        problems.iter().for_each(|problem| workspace.warn_once(problem));
    }

    /// Once the agent is done: whether a pack has given it more to do.
    pub fn wants_more(&self, workspace: &Workspace, cancel: &CancellationToken) -> bool {
        self.runtimes.idle(workspace, cancel)
    }
}

fn offer(added: &Added, source: &str, tools: Vec<Arc<dyn Tool>>, workspace: &Workspace) {
    for name in added.set(source, tools) {
        workspace
            .warn_once(&format!("The tool {name} from {source} is left out, since another has that name; rename it."));
    }
}

/// A tool as another program describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Described {
    name: String,
    #[serde(default)]
    description: String,
    #[serde(default, alias = "input_schema", alias = "inputSchema")]
    parameters: serde_json::Map<String, Value>,
    #[serde(default)]
    risk: Does,
}

/// A script's tool or a pack's, with what runs it.
struct Offered<F>(Described, F);

impl<F: Fn(&Described, &Call<'_>) -> Result<Output> + Send + Sync> Tool for Offered<F> {
    fn spec(&self) -> ToolSpec {
        self.0.spec()
    }

    fn act<'a>(&'a self, arguments: &'a Value, _: &Workspace) -> Act<'a> {
        Act::Extension { tool: &self.0.name, arguments, does: self.0.risk }
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments.to_string()
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        (self.1)(&self.0, call)
    }
}

impl Described {
    fn run_by(self, run: impl Fn(&Self, &Call<'_>) -> Result<Output> + Send + Sync + 'static) -> Arc<dyn Tool> {
        Arc::new(Offered(self, run))
    }
    fn spec(&self) -> ToolSpec {
        // Model services insist on both of these.
        let mut parameters = json!({"type": "object", "properties": {}});
        self.parameters.iter().for_each(|(key, value)| parameters[key] = value.clone());
        ToolSpec {
            name: self.name.clone(),
            description: self.description.chars().take(MAX_DESCRIPTION_CHARS).collect(),
            parameters,
        }
    }
}

/// An extension's program, which takes JSON and answers in JSON.
struct Program<'a> {
    command: Command,
    /// Where its own files are.
    folder: &'a Path,
    /// What it writes joins the draft, or else is dropped.
    writes: bool,
    max_answer_bytes: usize,
}

/// Where a program's run is recorded, and how the policy lets it run.
#[derive(Clone, Copy)]
struct Permit<'a> {
    workspace: &'a Workspace,
    call: u64,
    confined: bool,
    cancel: &'a CancellationToken,
}

impl<'a> From<&Call<'a>> for Permit<'a> {
    fn from(call: &Call<'a>) -> Self {
        Self { workspace: call.workspace, call: call.seq, confined: call.confined, cancel: call.cancel }
    }
}

impl Program<'_> {
    fn ask(self, input: &Value, Permit { workspace, call, confined, cancel }: Permit<'_>) -> Result<Value> {
        let layer = workspace.layer()?;
        let mut command = Command { reach: Reach::of(confined), ..self.command };
        // The stage would show the agent's version in place of the one that the user trusted.
        let is_drafted = layer.keys().any(|path| workspace.project.root.join(path).starts_with(self.folder));
        ensure!(!is_drafted, "Not run: the draft changes its files, and the user has yet to review that.");
        command.extras.readable.push(self.folder.to_owned());
        command.extras.input = format!("{input}\n").into_bytes();
        command.extras.variables.push(("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned()));
        let run = Run { purpose: Purpose::Agent, command, layer: (!self.writes).then_some(&layer), call, cancel };
        workspace.ask_program(run, self.max_answer_bytes)
    }
}
