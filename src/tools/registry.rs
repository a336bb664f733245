//! The one gate between any caller and the tools. Policy, redaction, size limits and the journal all apply here.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use anyhow::{anyhow, bail};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::added::{CALL_TOOL, Entry, FindTools, call_tool_spec};
use super::*;
use crate::config::ToolProfile;
use crate::journal::estimate_tokens;
use crate::model::{read_loosely, tool_meant};
use crate::protocol::{CallResult, Event, ToolCall};

/// Added tools are given to the model one by one only if together they take at most this part of its window.
const WINDOW_SHARE: u64 = 8;
const MAX_GIVEN_TOKENS: u64 = 8_000;
const MAX_GIVEN_TOOLS: usize = 64;
const SMALL_WINDOW: u64 = 8_192;

pub struct Registry {
    tools: Vec<Arc<dyn Tool>>,
    specs: Vec<ToolSpec>,
    pub added: Added,
    observers: Vec<Observer>,
}

enum Caller<'a> {
    /// The result is recorded once `earlier` hangs up, so that results come in the order of their calls.
    Model {
        skip: Option<&'a str>,
        earlier: Option<Receiver<()>>,
    },
    Other {
        name: Option<&'a str>,
    },
}

impl Registry {
    #[cfg(test)]
    pub fn new(profile: ToolProfile) -> Self {
        Self::with(profile, Vec::new(), Vec::new())
    }

    /// `more` are those of Galley's own tools that higher modules hold.
    pub fn with(profile: ToolProfile, more: Vec<Arc<dyn Tool>>, observers: Vec<Observer>) -> Self {
        let mut tools: Vec<Arc<dyn Tool>> = vec![
            Arc::new(read_file::ReadFile),
            Arc::new(edit::Edit),
            Arc::new(write_file::WriteFile),
            Arc::new(apply_patch::ApplyPatch),
            Arc::new(shell::Shell),
            Arc::new(list_dir::ListDir),
            Arc::new(grep::Grep),
            Arc::new(glob::Glob),
            Arc::new(read_symbol::ReadSymbol),
            Arc::new(todos::Todos),
            Arc::new(memory::Memory),
        ];
        tools.extend(more);
        let mut specs: Vec<ToolSpec> = tools.iter().map(|tool| tool.spec()).collect();
        if profile == ToolProfile::Full {
            profile::fill_out(&mut specs);
        }
        Self { added: Added::beside(&specs), specs, tools, observers }
    }

    /// For a sub-agent: those of these tools that `keeps` takes, by their names.
    pub fn only(&self, keeps: impl Fn(&str) -> bool) -> Self {
        let own = self.specs.iter().cloned().zip(self.tools.iter().cloned());
        let (specs, tools) = own.filter(|(spec, _)| keeps(&spec.name)).unzip();
        Self { specs, tools, added: self.added.only(keeps), observers: self.observers.clone() }
    }

    pub fn notify(&self, workspace: &Workspace, moment: Moment<'_>, cancel: &CancellationToken) {
        self.observers.iter().for_each(|observe| observe(workspace, moment, cancel));
    }

    /// Galley's own.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// All that the model is given in this conversation.
    pub fn given(&self, workspace: &Workspace) -> Vec<ToolSpec> {
        let added = workspace.recorder.read(|state| state.given_tools.clone());
        self.specs.iter().cloned().chain(added.into_iter().flat_map(serde_json::from_value)).collect()
    }

    /// Settles, when a conversation starts, which added tools the model is given, and later tells it of the others.
    pub fn offer_added(&self, workspace: &Workspace) {
        let added = self.added.specs();
        let recorder = &workspace.recorder;
        let has_servers = workspace.config().settings.mcp_servers.values().any(|server| server.enabled);
        let expects_some = !added.is_empty() || (has_servers && recorder.of_parent().is_none());
        self.added.introductions().iter().for_each(|text| workspace.tell_agent_once(text));
        recorder.emit_from(|state| {
            let mut tools: Vec<Value> = added.iter().map(|(_, spec)| json!(spec)).collect();
            let budget = (state.window().unwrap_or(SMALL_WINDOW) / WINDOW_SHARE).min(MAX_GIVEN_TOKENS);
            if tools.len() > MAX_GIVEN_TOOLS || estimate_tokens(&json!(tools).to_string()) > budget {
                tools.clear();
            }
            tools.extend(
                [FindTools(self.added.clone()).spec(), call_tool_spec()]
                    .iter()
                    .filter(|_| expects_some)
                    .map(|spec| json!(spec)),
            );
            ((state.conversation.is_empty() || state.given_tools.is_empty()) && tools != state.given_tools)
                .then_some(Event::ToolsGiven { tools })
        });
        let given = self.given(workspace);
        let mut sources: Vec<&str> =
            added.iter().filter(|(_, spec)| !given.contains(spec)).map(|(source, _)| source.as_str()).collect();
        let number = count(sources.len(), "more tool", "more tools");
        sources.dedup();
        if !sources.is_empty() {
            workspace.tell_agent_once(&format!(
                "You have {number} from {}. Use find_tools, and then call_tool.",
                sources.join(", ")
            ));
        }
    }

    pub fn runs_beside_others(&self, workspace: &Workspace, call: &ToolCall) -> bool {
        matches!(self.resolve(&call.name, &call.arguments), Ok((entry, Ok(arguments))) if entry.tool.runs_beside_others(&arguments, workspace))
    }

    /// Runs calls and records their results, which is how the model gets them. `skip` is a reason not to run them.
    pub fn call_side_by_side(
        &self,
        workspace: &Workspace,
        calls: &[&ToolCall],
        skip: Option<&str>,
        cancel: &CancellationToken,
    ) -> Vec<CallResult> {
        let Some((last, others)) = calls.split_last() else { return Vec::new() };
        std::thread::scope(|scope| {
            let mut earlier = None;
            let mut start = |call| {
                let (recorded, awaited) = mpsc::channel();
                let caller = Caller::Model { skip, earlier: earlier.replace(awaited) };
                scope.spawn(move || (self.run(workspace, call, caller, cancel), recorded).0)
            };
            let threads: Vec<_> = others.iter().map(|call| start(*call)).collect();
            let last = self.run(workspace, last, Caller::Model { skip, earlier }, cancel);
            threads.into_iter().map(|thread| thread.join().unwrap_or_default()).chain([last]).collect()
        })
    }

    /// For a caller other than the model, whose conversation the result stays out of. Logs shows `name`, if it is given.
    pub fn call_directly(
        &self,
        workspace: &Workspace,
        call: &ToolCall,
        name: Option<&str>,
        cancel: &CancellationToken,
    ) -> CallResult {
        self.run(workspace, call, Caller::Other { name }, cancel)
    }

    /// The tool that is meant, and its arguments. Another program's schema may mean what a slip looks like, so only
    /// calls of Galley's own tools are mended.
    fn resolve(&self, name: &str, written: &str) -> Result<(Entry, Result<Value, BadArguments>)> {
        let finder = FindTools(self.added.clone());
        if let Some(entry) = self.added.get(name) {
            let arguments = serde_json::from_str(written)
                .ok()
                .or_else(|| if written.trim().is_empty() { Some(json!({})) } else { read_loosely(written) });
            return Ok((
                entry,
                arguments.filter(Value::is_object).ok_or(BadArguments("they must be one JSON object".to_owned())),
            ));
        } else if name == CALL_TOOL {
            let call: Value = serde_json::from_str(written).ok().or_else(|| read_loosely(written)).unwrap_or_default();
            let inner = call["name"]
                .as_str()
                .filter(|inner| *inner != CALL_TOOL)
                .ok_or(anyhow!("Bad arguments: {CALL_TOOL} needs a tool's name."))?;
            return self.resolve(
                inner,
                &call
                    .get("arguments")
                    .map_or(String::new(), |inner| inner.as_str().map_or(inner.to_string(), str::to_owned)),
            );
        }
        let meant =
            tool_meant(name, &self.specs).and_then(|meant| self.specs.iter().position(|spec| spec.name == meant.name));
        let entry = match meant {
            Some(at) => Entry { spec: self.specs[at].clone(), tool: self.tools[at].clone() },
            None if name == finder.spec().name => Entry { spec: finder.spec(), tool: Arc::new(finder) },
            None => {
                let names: Vec<&str> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
                let more = if self.added.specs().is_empty() { "" } else { " find_tools has more." };
                bail!("There is no tool called {name:?}. The tools are: {}.{more}", names.join(", "))
            }
        };
        let arguments = arguments::read(written, &entry.spec);
        Ok((entry, arguments))
    }

    fn run(
        &self,
        workspace: &Workspace,
        call: &ToolCall,
        caller: Caller<'_>,
        cancel: &CancellationToken,
    ) -> CallResult {
        let (id, skip, name, earlier) = match caller {
            Caller::Model { skip, earlier } => (Some(call.id.as_str()), skip, None, earlier),
            Caller::Other { name } => (None, None, name, None),
        };
        let found = self.resolve(&call.name, &call.arguments);
        let meant = found.as_ref().map_or(&call.name, |(entry, _)| &entry.spec.name).clone();
        let subject =
            found.as_ref().ok().and_then(|(entry, arguments)| Some(entry.tool.subject(arguments.as_ref().ok()?)));
        let observed =
            found.as_ref().ok().and_then(|(_, arguments)| arguments.as_ref().ok().cloned()).filter(|_| skip.is_none());
        observed
            .iter()
            .for_each(|arguments| self.notify(workspace, Moment::BeforeTool { name: &meant, arguments }, cancel));
        let work = |seq| {
            if let Some(reason) = skip {
                bail!("{reason}");
            }
            let (Entry { spec, tool }, arguments) = found?;
            let run = || {
                let arguments = &arguments?;
                let confined = workspace.permit(tool.act(arguments, workspace), cancel)?;
                tool.run(&Call { arguments, workspace, registry: self, cancel, seq, confined })
            };
            run().map_err(|error| match error.downcast::<BadArguments>() {
                Ok(cause) => {
                    anyhow!("Bad arguments: {cause}. Call {} again with {}.", spec.name, arguments::signature(&spec))
                }
                Err(error) => error,
            })
        };
        let in_order = |seq| (work(seq), earlier.map(|earlier| earlier.recv())).0;
        let result = workspace.log_call(&meant, name.or(subject.as_deref()).unwrap_or_default(), id, in_order);
        if let Some(arguments) = &observed {
            self.notify(workspace, Moment::AfterTool { name: &meant, arguments, result: &result.text }, cancel);
        }
        result
    }

    pub fn form_of(&self, call: &ToolCall) -> Form {
        tool_meant(&call.name, &self.specs)
            .map_or(Form::Malformed, |spec| arguments::form(&call.name, &call.arguments, spec))
    }

    /// For `/tools`.
    pub fn describe(&self) -> String {
        let all = self.specs.iter().map(|spec| ("Galley".to_owned(), spec.clone())).chain(self.added.specs());
        let line = |(source, spec): (String, ToolSpec)| {
            format!(
                "{:<28} {source:<12} {}\n",
                spec.name,
                spec.description.split(['.', '\n']).next().unwrap_or_default()
            )
        };
        all.map(line).collect()
    }
}
