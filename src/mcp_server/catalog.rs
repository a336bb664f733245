//! The tools that the server offers.

use serde_json::Value;

use crate::config::Config;
use crate::tools::parameters;

const MAX_GRANT_NAME_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerTool {
    ToolList,
    /// Calls one of the agent's tools, which is then the inner tool.
    ToolCall,
    PluginInvoke,
    Echo,
    Policy,
    Health,
    Stats,
    StatsReset,
    Approve,
}

impl ServerTool {
    pub const ALL: [Self; 9] = [
        Self::ToolList,
        Self::ToolCall,
        Self::PluginInvoke,
        Self::Echo,
        Self::Policy,
        Self::Health,
        Self::Stats,
        Self::StatsReset,
        Self::Approve,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// The tool that a grant is for. `TOOL:INNER` names a tool inside it.
    pub fn of_grant(name: &str) -> Option<Self> {
        Self::named(name.split(':').next()?)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ToolList => "galley.tool_list",
            Self::ToolCall => "galley.tool_call",
            Self::PluginInvoke => "plugin.invoke",
            Self::Echo => "echo",
            Self::Policy => "server.policy",
            Self::Health => "server.health",
            Self::Stats => "server.stats",
            Self::StatsReset => "server.stats.reset",
            Self::Approve => "server.approve",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::ToolList => "List the tools that galley.tool_call takes.",
            Self::ToolCall => "Read, edit, run a confined command, or check, apply and commit a patch.",
            Self::PluginInvoke => "Run a WASM plugin.",
            Self::Echo => "Give the text back.",
            Self::Policy => "Show the profile, each tool's policy, and the limits.",
            Self::Health => "Show the uptime, and what the server depends on.",
            Self::Stats => "Count the calls so far.",
            Self::StatsReset => "Start counting again.",
            Self::Approve => "Grant a tool, if the operator allows that.",
        }
    }

    /// The first parameter is required.
    pub fn schema(self) -> Value {
        let list: &[_] = match self {
            Self::ToolCall => &[("name", "string", ""), ("args", "object", "")],
            Self::PluginInvoke => &[("id", "string", ""), ("payload", "object", "")],
            Self::Echo => &[("text", "string", "")],
            Self::Approve => &[("name", "string", ""), ("scope", "string", "once, session or always")],
            Self::ToolList | Self::Policy | Self::Health | Self::Stats | Self::StatsReset => &[],
        };
        parameters(1, list)
    }

    /// Such a tool is never rate-limited, and never needs approval.
    pub fn is_about_the_server(self) -> bool {
        matches!(self, Self::Policy | Self::Health | Self::Stats | Self::StatsReset | Self::Approve)
    }

    /// Such a tool runs code, and so takes a stage.
    pub fn runs_code(self) -> bool {
        matches!(self, Self::ToolCall | Self::PluginInvoke)
    }
}

pub fn can_be_granted(name: &str) -> bool {
    name.len() <= MAX_GRANT_NAME_BYTES && ServerTool::of_grant(name).is_some()
}

/// `text` with a tool's name as callers see it, which under DevIt's name has another prefix.
pub fn as_listed(config: &Config, text: &str) -> String {
    text.replacen("galley.", config.inputs.compat.tool_prefix, 1)
}

/// The reverse of `as_listed`.
pub fn own_name(config: &Config, listed: &str) -> String {
    (config.inputs.compat.own_tool_name)(listed)
}
