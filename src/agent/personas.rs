//! Personas: the definitions of sub-agents, built in or from the `agents/` folders.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use anyhow::{Context, Result};

use super::tool_limits::ToolLimits;
use crate::config::{Config, Document, is_misspelling_of, normalized_name, read_text};
use crate::model::ToolSpec;
use crate::tools::Registry;
use crate::workspace::Workspace;

const BUILT_IN: [&str; 2] = [
    include_str!("../../assets/agents/codebase_investigator.md"),
    include_str!("../../assets/agents/code_reviewer.md"),
];
const RULES: &str = include_str!("../../assets/prompts/sub-agent.md");
/// A sub-agent starts no sub-agent, and the plan and the memory are the main agent's.
const PARENTS_TOOLS: [&str; 3] = ["task", "todos", "memory"];
const USUAL_TURNS: u32 = 20;

pub struct Persona {
    name: String,
    description: String,
    prompt: String,
    limits: ToolLimits,
    max_turns: u32,
    is_built_in: bool,
}

impl Persona {
    /// `stem` is the name of its file, or empty for a built-in one.
    fn read(text: &str, stem: &str) -> Result<Self> {
        let document = Document::whole(text)?;
        Ok(Self {
            name: name_in(&document, stem),
            description: document.field("description").unwrap_or_default().chars().take(300).collect(),
            prompt: format!("{}\n\n{}", document.body.trim().replace("\r\n", "\n"), RULES.trim_end()),
            limits: ToolLimits::read(&document)?,
            max_turns: max_turns_in(&document)?,
            is_built_in: stem.is_empty(),
        })
    }

    /// The personas by name, and a sentence for each file that cannot be used. The project's win over the user's.
    fn all(config: &Config) -> (BTreeMap<String, Self>, Vec<String>) {
        let built_in = BUILT_IN.iter().flat_map(|text| Self::read(text, ""));
        let mut found: BTreeMap<String, Self> = built_in.map(|persona| (persona.name.clone(), persona)).collect();
        let mut problems = Vec::new();
        for file in config.extensions("agents").into_iter().filter(|file| file.is_trusted) {
            if file.path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("md")) && !file.is_called("README.md")
            {
                let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
                let text = read_text(&file.path).map(Option::unwrap_or_default);
                // Even a broken file replaces an earlier persona of its name, since that one may be allowed more.
                found.remove(&name_in(&Document::of(text.as_deref().unwrap_or_default()), &stem));
                match text.and_then(|text| Self::read(&text, &stem)) {
                    Ok(persona) => {
                        found.insert(persona.name.clone(), persona);
                    }
                    Err(error) => problems.push(format!("{} is left out: {error:#}", file.shown)),
                }
            }
        }
        (found, problems)
    }

    pub(super) fn named(config: &Config, name: &str) -> Result<Self> {
        let (mut all, _) = Self::all(config);
        let found = all.remove(&name.trim().to_lowercase());
        found.with_context(|| {
            format!("There is no agent called {name}. There are: {}.", Vec::from_iter(all.into_keys()).join(", "))
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn prompt(&self) -> &str {
        &self.prompt
    }

    pub(super) fn max_turns(&self) -> u32 {
        self.max_turns
    }

    pub(super) fn only_reads(&self) -> bool {
        self.limits.only_reads()
    }

    /// Those of the parent's tools that this persona may have.
    pub(super) fn registry(&self, parents: &Registry, workspace: &Workspace) -> Result<Registry> {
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

fn max_turns_in(document: &Document<'_>) -> Result<u32> {
    let field = document
        .names()
        .into_iter()
        .find(|name| is_misspelling_of(name, "max_turns") || normalized_name(name).ends_with("steps"));
    let Some(text) = field.and_then(|name| document.field(name)) else { return Ok(USUAL_TURNS) };
    let turns: NonZeroU32 = text.parse().ok().context("its max_turns is not a whole number above 0")?;
    Ok(turns.get())
}

fn name_in(document: &Document<'_>, stem: &str) -> String {
    document.field("name").unwrap_or(stem.to_owned()).to_lowercase().chars().take(64).collect()
}

/// Tells the model of the user's own sub-agents, and the user of those that are broken.
pub(super) fn announce(workspace: &Workspace) {
    let (all, problems) = Persona::all(&workspace.config.get());
    for problem in &problems {
        workspace.warnings.warn_once(problem);
    }
    let own = all.values().filter(|persona| !persona.is_built_in);
    let lines: String = own.map(|persona| format!("\n- {}: {}", persona.name, persona.description)).collect();
    if !lines.is_empty() {
        workspace.inbox.tell_once(&format!("More agents for the task tool:{lines}"));
    }
}
