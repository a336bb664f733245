//! Hooks: the user's commands around a turn and around each call. They observe, and stop nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::config::{Hook, Trigger, spelling};
use crate::policy::{Act, is_credential_variable};
use crate::repo::Layer;
use crate::stage::{Command, Confinement, Exit, StageRole};
use crate::text::list_names;
use crate::tools::HookEvent;
use crate::workspace::{CommandRequest, CommandResult, Output, Workspace, output_text};

const DEFAULT_TIMEOUT_SECS: f64 = 30.0;
const MAX_TIMEOUT_SECS: f64 = 86_400.0;
/// Linux refuses to start a program with a variable of 128 KiB.
const MAX_VARIABLE_BYTES: usize = 64 << 10;
const MAX_NAMED_FILES: usize = 12;

/// What a hook is told, by name: as JSON on stdin, and as `AI_AGENT_*` variables.
type Payload = Vec<(&'static str, String)>;

/// Runs the hooks for this event, each as an entry of Logs.
pub fn observe(workspace: &Workspace, event: HookEvent<'_>, cancel: &CancellationToken) {
    let settings = &workspace.config.get().settings;
    if settings.hooks.is_empty() || settings.hooks_enabled == Some(false) {
        return;
    }
    let (trigger, mut payload) = describe(event);
    for (_, value) in &mut payload {
        *value = workspace.secrets.redact(value);
    }
    payload.push(("trigger", spelling(trigger)));
    payload.push(("cwd", workspace.project.root.display().to_string()));
    for hook in &settings.hooks {
        if hook.trigger == trigger && hook.enabled != Some(false) && !cancel.is_cancelled() {
            let name = hook.name.as_ref().unwrap_or(&hook.command);
            workspace.calls.record("hook", name, |call| run(hook, &payload, workspace, call, cancel));
        }
    }
}

fn describe(event: HookEvent<'_>) -> (Trigger, Payload) {
    match event {
        HookEvent::BeforeAgent { message } => (Trigger::BeforeAgent, vec![("user_message", message.into())]),
        HookEvent::AfterAgent { message, response } => {
            (Trigger::AfterAgent, vec![("user_message", message.into()), ("response", response.into())])
        }
        HookEvent::BeforeTool { name, arguments } => {
            (Trigger::BeforeTool, vec![("tool_name", name.into()), ("tool_params", arguments.to_string())])
        }
        HookEvent::AfterTool { name, arguments, result } => (
            Trigger::AfterTool,
            vec![("tool_name", name.into()), ("tool_params", arguments.to_string()), ("tool_result", result.into())],
        ),
        HookEvent::Error(error) => (Trigger::OnError, vec![("error", error.into())]),
    }
}

fn run(hook: &Hook, payload: &Payload, workspace: &Workspace, call: u64, cancel: &CancellationToken) -> Result<Output> {
    let config = workspace.config.get();
    let mut command = command(hook, payload, &config.inputs.variables);
    let result = if hook.outside {
        // It sees none of the draft, or a script that the agent had changed would be the agent's way out of the sandbox.
        command.confinement = Confinement::Unconfined;
        let request =
            CommandRequest { role: StageRole::UnconfinedHook, command, layer: Some(&Layer::new()), call, cancel };
        workspace.commands.run(&request, &mut |_| {})?
    } else {
        command.confinement = workspace.approvals.permit(Act::Trusted(&hook.command), cancel)?;
        let before = workspace.draft.snapshot();
        let request = CommandRequest { role: StageRole::Agent, command, layer: None, call, cancel };
        let result = workspace.commands.run(&request, &mut |_| {})?;
        let changed = workspace.draft.snapshot().delta_from(&before).files;
        if !changed.is_empty() {
            let names = list_names(changed.iter().map(|change| &change.path), MAX_NAMED_FILES);
            workspace.inbox.tell(&format!("A hook changed {names}. Read again before you edit there."));
        }
        result
    };

    let CommandResult { exit, output, printed, remarks, .. } = result;
    match exit {
        // The usual wording names `sandbox.timeout_secs`, but unless that is set the limit is the hook's own.
        Exit::TimedOut { secs } if config.settings.sandbox.timeout_secs.is_none() => {
            let summary = format!("stopped at the time limit of {secs} s (its timeout_sec sets it)");
            Ok(Output { text: output_text(&printed, &summary, &remarks), summary, ..output })
        }
        _ => Ok(output),
    }
}

fn command(hook: &Hook, payload: &Payload, variables: &BTreeMap<String, String>) -> Command {
    let secs = hook.timeout_sec.filter(|secs| *secs > 0.0).unwrap_or(DEFAULT_TIMEOUT_SECS).min(MAX_TIMEOUT_SECS);
    let mut command = Command::shell(&hook.command, Duration::from_secs_f64(secs));
    command.extras.programs = shlex::Shlex::new(&hook.command).map(Into::into).collect();
    command.extras.withheld = unnamed_credentials(hook, variables);
    let mut input = Map::new();
    for (name, value) in payload {
        let shortened = value[..value.floor_char_boundary(MAX_VARIABLE_BYTES)].replace('\0', "");
        command.extras.variables.push((format!("AI_AGENT_{}", name.to_uppercase()), shortened));
        input.insert((*name).to_owned(), value.as_str().into());
    }
    command.extras.input = format!("{}\n", Value::from(input)).into_bytes();
    command
}

/// Like an MCP server, a hook gets only the credentials that its own settings name.
fn unnamed_credentials(hook: &Hook, variables: &BTreeMap<String, String>) -> Vec<String> {
    let words: Vec<&str> = hook.command.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let credentials = variables.iter().filter(|(name, value)| is_credential_variable(name.as_ref(), value.as_ref()));
    credentials.map(|(name, _)| name.clone()).filter(|name| !words.contains(&name.as_str())).collect()
}
