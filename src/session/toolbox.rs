//! A session's tools: Galley's own, and those of its MCP servers and other extensions.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::current_model::CurrentModel;
use crate::agent::Task;
use crate::config::ToolProfile;
use crate::extensions::mcp::Servers;
use crate::extensions::{LocalExtensions, hooks, web};
use crate::journal::Recorder;
use crate::model::Search;
use crate::protocol::{CallResult, ToolCall};
use crate::tools::{AnyTool, Registry};
use crate::workspace::{Workspace, failure_of};

pub struct Toolbox {
    registry: Registry,
    servers: Servers,
    extensions: LocalExtensions,
}

impl Toolbox {
    pub fn new(profile: ToolProfile, model: Arc<CurrentModel>, recorder: Recorder) -> Self {
        let registry = registry(profile, model);
        Self {
            servers: Servers::new(registry.added().clone(), recorder),
            extensions: LocalExtensions::new(registry.added().clone()),
            registry,
        }
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn servers(&self) -> &Servers {
        &self.servers
    }

    pub fn extensions(&self) -> &LocalExtensions {
        &self.extensions
    }

    /// Calls a tool on Galley's own behalf, and fails if the call does. Logs shows `label`, if it is given.
    pub fn call(
        &self,
        workspace: &Workspace,
        tool: &str,
        arguments: &Value,
        label: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<CallResult> {
        let call = ToolCall { id: String::new(), name: tool.to_owned(), arguments: arguments.to_string() };
        let result = self.registry.call_directly(workspace, &call, label, cancel);
        ensure!(result.ok, failure_of(&result, cancel));
        Ok(result)
    }
}

/// The tools that every session of this profile has.
pub fn built_in_tools(profile: ToolProfile) -> Registry {
    registry(profile, Arc::new(CurrentModel::new(None, Search::for_command_line())))
}

/// Sub-agents talk to `model`.
fn registry(profile: ToolProfile, model: Arc<CurrentModel>) -> Registry {
    let task = Task::new(move |config, cancel| model.for_sub_agent(config, cancel));
    let tools = vec![AnyTool::new(task), AnyTool::new(web::Fetch::default()), AnyTool::new(web::Search)];
    Registry::with(profile, tools, vec![hooks::observe])
}
