//! The one way from any caller to the tools. Policy, hooks, redaction, size limits and the journal all apply here.

use std::sync::mpsc::{self, Receiver};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::added::{AddedTools, CALL_TOOL, FIND_TOOLS, FindTools, call_tool_spec};
use super::arguments::{self, BadArguments, CallForm};
use super::tool::{AnyTool, Call, Tool};
use super::{builtin, profile};
use crate::config::ToolProfile;
use crate::error::{ErrorCode, Failure};
use crate::journal::estimate_tokens;
use crate::model::{ToolSpec, read_loosely, tool_meant};
use crate::protocol::ToolSummary;
use crate::protocol::{CallResult, Event, ToolCall};
use crate::text::count;
use crate::workspace::{Output, Workspace};

/// Added tools are listed for the model only if together they fit these limits. Otherwise it uses `find_tools`.
const MAX_LISTED_TOOLS: usize = 64;
const MAX_LISTED_TOKENS: u64 = 8_000;
const WINDOW_TOKENS_PER_LISTED_TOKEN: u64 = 8;
/// Assumed while the model's window is unknown.
const DEFAULT_WINDOW: u64 = 8_192;

/// What an observer, such as the user's hooks, is told of. It cannot change or stop any of it.
#[derive(Clone, Copy)]
pub enum HookEvent<'a> {
    BeforeAgent { message: &'a str },
    AfterAgent { message: &'a str, response: &'a str },
    BeforeTool { name: &'a str, arguments: &'a Value },
    AfterTool { name: &'a str, arguments: &'a Value, result: &'a str },
    Error(&'a str),
}

pub type Observer = fn(&Workspace, HookEvent<'_>, &CancellationToken);

pub struct Registry {
    /// Galley's own tools, and their specs in the same order.
    tools: Vec<AnyTool>,
    specs: Vec<ToolSpec>,
    added: AddedTools,
    observers: Vec<Observer>,
}

enum Caller<'a> {
    Model {
        /// A reason not to run the call.
        skip: Option<&'a str>,
        /// Disconnects once the previous call's result is recorded. Results must be in the order of their calls.
        previous: Option<Receiver<()>>,
    },
    Direct {
        /// Shown in Logs in place of the tool's own subject.
        subject: Option<&'a str>,
    },
}

/// A call whose tool has been found.
struct Resolved {
    tool: AnyTool,
    arguments: Result<Value, BadArguments>,
}

impl Registry {
    #[cfg(test)]
    pub fn new(profile: ToolProfile) -> Self {
        Self::with(profile, Vec::new(), Vec::new())
    }

    /// `more` are those of Galley's own tools that higher modules define.
    pub fn with(profile: ToolProfile, more: Vec<AnyTool>, observers: Vec<Observer>) -> Self {
        let mut tools = builtin::all();
        tools.extend(more);
        let mut specs: Vec<ToolSpec> = tools.iter().map(|tool| tool.spec().clone()).collect();
        if profile == ToolProfile::Full {
            profile::add_full_descriptions(&mut specs);
        }
        Self { added: AddedTools::new(&specs), specs, tools, observers }
    }

    /// For a sub-agent: the tools whose names `keeps` accepts.
    pub fn only(&self, keeps: impl Fn(&str) -> bool) -> Self {
        Self {
            tools: self.tools.iter().filter(|tool| keeps(tool.name())).cloned().collect(),
            specs: self.specs.iter().filter(|spec| keeps(&spec.name)).cloned().collect(),
            added: self.added.only(keeps),
            observers: self.observers.clone(),
        }
    }

    /// Galley's own tools.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    pub fn added(&self) -> &AddedTools {
        &self.added
    }

    pub fn notify(&self, workspace: &Workspace, event: HookEvent<'_>, cancel: &CancellationToken) {
        for observe in &self.observers {
            observe(workspace, event, cancel);
        }
    }

    /// The list of tools that the model is sent in this conversation.
    pub fn specs_for_model(&self, workspace: &Workspace) -> Vec<ToolSpec> {
        let added = workspace.recorder.read(|state| state.given_tools.clone());
        self.specs.iter().cloned().chain(added.into_iter().flat_map(serde_json::from_value)).collect()
    }

    /// When a conversation starts, fixes which added tools are in the model's list. Later, tells it of any others.
    pub fn announce_added_tools(&self, workspace: &Workspace) {
        for introduction in self.added.introductions() {
            workspace.inbox.tell_once(&introduction);
        }
        let added = self.added.specs();
        // An MCP server that is still starting will add tools to the main agent's registry.
        let has_servers = workspace.config.get().settings.mcp_servers.values().any(|server| server.enabled);
        let needs_finder = !added.is_empty() || (has_servers && workspace.recorder.of_parent().is_none());
        workspace.recorder.emit_from(|state| {
            let is_fixed = !state.conversation.is_empty() && !state.given_tools.is_empty();
            if is_fixed {
                return None;
            }
            let mut tools = specs_that_fit(&added, state.window().unwrap_or(DEFAULT_WINDOW));
            if needs_finder {
                tools.extend([json!(FindTools(self.added.clone()).spec()), json!(call_tool_spec())]);
            }
            (tools != state.given_tools).then_some(Event::ToolsGiven { tools })
        });

        let listed = self.specs_for_model(workspace);
        let mut sources: Vec<&str> =
            added.iter().filter(|(_, spec)| !listed.contains(spec)).map(|(source, _)| source.as_str()).collect();
        if !sources.is_empty() {
            let number = count(sources.len(), "more tool", "more tools");
            sources.dedup();
            let sources = sources.join(", ");
            workspace
                .inbox
                .tell_once(&format!("You have {number} from {sources}. Use find_tools, and then call_tool."));
        }
    }

    pub fn can_run_in_parallel(&self, workspace: &Workspace, call: &ToolCall) -> bool {
        match self.resolve(&call.name, &call.arguments) {
            Ok(Resolved { tool, arguments: Ok(arguments) }) => {
                tool.tool().can_run_in_parallel(&arguments, &workspace.config.get())
            }
            _ => false,
        }
    }

    /// Runs the model's calls at the same time, and records their results in its conversation, in order.
    /// `skip` is a reason not to run them.
    pub fn call_in_parallel(
        &self,
        workspace: &Workspace,
        calls: &[&ToolCall],
        skip: Option<&str>,
        cancel: &CancellationToken,
    ) -> Vec<CallResult> {
        let Some((last, others)) = calls.split_last() else { return Vec::new() };
        std::thread::scope(|scope| {
            let mut previous = None;
            let mut threads = Vec::new();
            for call in others {
                let (unrecorded, receiver) = mpsc::channel();
                let caller = Caller::Model { skip, previous: previous.replace(receiver) };
                threads.push(scope.spawn(move || {
                    let result = self.call(workspace, call, caller, cancel);
                    drop(unrecorded);
                    result
                }));
            }
            let last = self.call(workspace, last, Caller::Model { skip, previous }, cancel);
            let mut results = Vec::new();
            for thread in threads {
                results.push(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results.push(last);
            results
        })
    }

    /// For a caller other than the model: the result stays out of the conversation. Logs shows `subject`, if given.
    pub fn call_directly(
        &self,
        workspace: &Workspace,
        call: &ToolCall,
        subject: Option<&str>,
        cancel: &CancellationToken,
    ) -> CallResult {
        self.call(workspace, call, Caller::Direct { subject }, cancel)
    }

    fn call(
        &self,
        workspace: &Workspace,
        call: &ToolCall,
        caller: Caller<'_>,
        cancel: &CancellationToken,
    ) -> CallResult {
        let resolved = self.resolve(&call.name, &call.arguments);
        let name = resolved.as_ref().map_or(call.name.as_str(), |resolved| resolved.tool.name()).to_owned();
        let mut subject = String::new();
        // Observers hear only of calls that are well-formed and are to run.
        let mut observed = None;
        if let Ok(Resolved { tool, arguments: Ok(arguments) }) = &resolved {
            subject = tool.tool().subject(arguments);
            if !matches!(caller, Caller::Model { skip: Some(_), .. }) {
                observed = Some(arguments.clone());
            }
        }

        if let Some(arguments) = &observed {
            self.notify(workspace, HookEvent::BeforeTool { name: &name, arguments }, cancel);
        }
        let run = |seq| self.run(workspace, resolved?, seq, cancel);
        let result = match caller {
            Caller::Direct { subject: given } => workspace.calls.record(&name, given.unwrap_or(&subject), run),
            Caller::Model { skip, previous } => workspace.calls.record_for_model(&call.id, &name, &subject, |seq| {
                let outcome = match skip {
                    Some(reason) => Err(anyhow::anyhow!("{reason}")),
                    None => run(seq),
                };
                if let Some(previous) = previous {
                    while previous.recv().is_ok() {}
                }
                outcome
            }),
        };
        if let Some(arguments) = &observed {
            self.notify(workspace, HookEvent::AfterTool { name: &name, arguments, result: &result.text }, cancel);
        }
        result
    }

    /// Asks the policy, and runs the tool.
    fn run(&self, workspace: &Workspace, resolved: Resolved, seq: u64, cancel: &CancellationToken) -> Result<Output> {
        let Resolved { tool, arguments } = resolved;
        let arguments = &arguments.map_err(|cause| invalid_arguments(&cause, tool.spec()))?;
        let confinement = workspace.approvals.permit(tool.tool().act(arguments), cancel)?;
        let call = Call { arguments, registry: self, cancel, seq, confinement };
        tool.run(&call, workspace).map_err(|error| match error.downcast_ref() {
            Some(cause) => invalid_arguments(cause, tool.spec()).into(),
            None => error,
        })
    }

    /// Finds the tool that is meant, and reads its arguments. Only calls of Galley's own tools are repaired, since in
    /// another program's schema what looks like a mistake may be meant.
    fn resolve(&self, name: &str, arguments: &str) -> Result<Resolved> {
        if let Some(tool) = self.added.get(name) {
            return Ok(Resolved { tool, arguments: arguments::read_as_written(arguments) });
        }
        if name == CALL_TOOL {
            let (name, arguments) = unwrap_call(arguments)?;
            return self.resolve(&name, &arguments);
        }
        let meant = tool_meant(name, &self.specs);
        let tool = match meant.and_then(|spec| self.tools.iter().find(|tool| tool.name() == spec.name)) {
            Some(tool) => tool.clone(),
            None if name == FIND_TOOLS => AnyTool::new(FindTools(self.added.clone())),
            None => bail!(self.unknown_tool(name)),
        };
        Ok(Resolved { arguments: arguments::read_and_repair(arguments, tool.spec()), tool })
    }

    fn unknown_tool(&self, name: &str) -> Failure {
        let names: Vec<&str> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
        let more = if self.added.specs().is_empty() { "" } else { " find_tools has more." };
        let message = format!("There is no tool called {name:?}. The tools are: {}.{more}", names.join(", "));
        Failure::new(ErrorCode::UnknownTool, message)
    }

    pub fn form_of(&self, call: &ToolCall) -> CallForm {
        match tool_meant(&call.name, &self.specs) {
            Some(spec) => arguments::form(&call.name, &call.arguments, spec),
            None => CallForm::Malformed,
        }
    }

    /// For `/tools`.
    pub fn summaries(&self) -> Vec<ToolSummary> {
        let built_in = self.specs.iter().map(|spec| (None, spec.clone()));
        let added = self.added.specs().into_iter().map(|(source, spec)| (Some(source), spec));
        let summary =
            |(source, spec): (_, ToolSpec)| ToolSummary { name: spec.name, source, description: spec.description };
        built_in.chain(added).map(summary).collect()
    }
}

/// All of the `added` tools, or none if they would take too much of the model's window.
fn specs_that_fit(added: &[(String, ToolSpec)], window: u64) -> Vec<Value> {
    let specs: Vec<Value> = added.iter().map(|(_, spec)| json!(spec)).collect();
    let budget = (window / WINDOW_TOKENS_PER_LISTED_TOKEN).min(MAX_LISTED_TOKENS);
    let fits = specs.len() <= MAX_LISTED_TOOLS && estimate_tokens(&json!(specs).to_string()) <= budget;
    if fits { specs } else { Vec::new() }
}

/// The name and the arguments of the call inside a call of `call_tool`.
fn unwrap_call(arguments: &str) -> Result<(String, String), Failure> {
    let outer: Value = serde_json::from_str(arguments).ok().or_else(|| read_loosely(arguments)).unwrap_or_default();
    let Some(name) = outer["name"].as_str().filter(|name| *name != CALL_TOOL) else {
        let message = format!("Bad arguments: {CALL_TOOL} needs a tool's name.");
        return Err(Failure::new(ErrorCode::InvalidArguments, message));
    };
    let arguments = match outer.get("arguments") {
        None => String::new(),
        Some(Value::String(encoded)) => encoded.clone(),
        Some(value) => value.to_string(),
    };
    Ok((name.to_owned(), arguments))
}

fn invalid_arguments(cause: &BadArguments, spec: &ToolSpec) -> Failure {
    let message = format!("Bad arguments: {cause}. Call {} again with {}.", spec.name, arguments::signature(spec));
    Failure::new(ErrorCode::InvalidArguments, message)
}
