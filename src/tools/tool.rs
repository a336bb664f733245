//! What a tool is, and what it is given.

use std::sync::Arc;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::arguments::BadArguments;
use super::needs::FromWorkspace;
use super::registry::Registry;
use crate::config::Config;
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::stage::Confinement;
use crate::workspace::{Output, Workspace};

// The bounds `Self: Sized` keep the rest of the trait usable as `dyn Tool`. Implementations leave them out.
pub trait Tool: Send + Sync + 'static {
    /// The parts of the calling agent's workspace that `run` gets, such as `(&'a AgentFiles, &'a FileEditor)`.
    type Needs<'a>: FromWorkspace<'a>
    where
        Self: Sized;

    fn spec(&self) -> ToolSpec;

    /// What the policy rules on. A tool that does more than read must override this.
    fn act<'a>(&'a self, _arguments: &'a Value) -> Act<'a> {
        Act::Read
    }

    /// What the call is about, in a line for Chat and Logs.
    fn subject(&self, arguments: &Value) -> String {
        join_arguments(arguments, &["command", "pattern", "path"])
    }

    /// Whether this call is slow and changes nothing, so that others like it may run at the same time.
    fn can_run_in_parallel(&self, _arguments: &Value, _config: &Config) -> bool {
        false
    }

    /// Something that the model should be told once, such as what there is to choose from.
    fn introduction(&self) -> Option<String> {
        None
    }

    /// An error goes back to the model, so it should say how to try again.
    fn run(&self, call: &Call<'_>, needs: Self::Needs<'_>) -> Result<Output>
    where
        Self: Sized;
}

/// The values of the string arguments with these names, for `Tool::subject`.
pub fn join_arguments(arguments: &Value, names: &[&str]) -> String {
    names.iter().filter_map(|name| arguments[name].as_str()).collect::<Vec<_>>().join(" ")
}

/// A call that the policy has allowed.
pub struct Call<'a> {
    pub arguments: &'a Value,
    /// The caller's tools, from which a sub-agent's are chosen.
    pub registry: &'a Registry,
    pub cancel: &'a CancellationToken,
    /// The number of its entry in Logs.
    pub seq: u64,
    /// How the policy lets a program run.
    pub confinement: Confinement,
}

impl Call<'_> {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, BadArguments> {
        T::deserialize(self.arguments).map_err(|error| BadArguments::new(error.to_string()))
    }
}

type RunTool = dyn Fn(&Call<'_>, &Workspace) -> Result<Output> + Send + Sync;

/// A tool of any type, as the registry holds it.
#[derive(Clone)]
pub struct AnyTool {
    spec: ToolSpec,
    tool: Arc<dyn Tool>,
    /// Picks the tool's `Needs` from the workspace, and runs the tool.
    run: Arc<RunTool>,
}

impl AnyTool {
    pub fn new<T: Tool>(tool: T) -> Self {
        let tool = Arc::new(tool);
        Self {
            spec: tool.spec(),
            tool: tool.clone(),
            run: Arc::new(move |call, workspace| tool.run(call, FromWorkspace::from_workspace(workspace))),
        }
    }

    /// The same tool, as the model is to be told of it.
    pub(super) fn with_spec(self, spec: ToolSpec) -> Self {
        Self { spec, ..self }
    }

    pub(super) fn name(&self) -> &str {
        &self.spec.name
    }

    pub(super) fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    pub(super) fn tool(&self) -> &dyn Tool {
        &*self.tool
    }

    pub(super) fn run(&self, call: &Call<'_>, workspace: &Workspace) -> Result<Output> {
        (self.run)(call, workspace)
    }
}
