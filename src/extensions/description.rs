//! A tool as another program describes it, and adding such tools to the registry.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::model::ToolSpec;
use crate::policy::{Act, ToolRisk};
use crate::tools::{AddedTools, AnyTool};
use crate::workspace::Warnings;

const MAX_DESCRIPTION_CHARS: usize = 1_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ToolDescription {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default, alias = "input_schema", alias = "inputSchema")]
    pub parameters: Map<String, Value>,
    #[serde(default)]
    pub risk: ToolRisk,
}

impl ToolDescription {
    pub fn spec(&self) -> ToolSpec {
        // Model services insist on both of these keys.
        let mut parameters = json!({"type": "object", "properties": {}});
        for (key, value) in &self.parameters {
            parameters[key] = value.clone();
        }
        ToolSpec {
            name: self.name.clone(),
            description: self.description.chars().take(MAX_DESCRIPTION_CHARS).collect(),
            parameters,
        }
    }

    /// What the policy rules on, for a tool that runs on the stage.
    pub fn act<'a>(&'a self, arguments: &'a Value) -> Act<'a> {
        Act::Extension { tool: &self.name, arguments, risk: self.risk }
    }
}

/// Replaces the tools of `source`, and warns of each whose name is taken.
pub(super) fn register(added: &AddedTools, source: &str, tools: Vec<AnyTool>, warnings: &Warnings) {
    for name in added.set(source, tools) {
        warnings
            .warn_once(&format!("The tool {name} from {source} is left out, since another has that name; rename it."));
    }
}
