//! Hooks: the user's commands around a turn and around each call. They observe, and stop nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::config::{Hook, Trigger, spelling};
use crate::policy::{Act, is_credential_variable};
use crate::repo::Layer;
use crate::stage::{Command, Purpose, Reach};
use crate::tools::{Moment, Output, Run, Workspace};

const USUAL_SECS: f64 = 30.0;
/// Linux refuses to start a program with a variable of 128 KiB.
const MAX_VALUE_BYTES: usize = 64 << 10;

pub fn observe(workspace: &Workspace, moment: Moment<'_>, cancel: &CancellationToken) {
    let settings = &workspace.config().settings;
    if settings.hooks.is_empty() || settings.hooks_enabled == Some(false) {
        return;
    }
    let (trigger, mut values): (_, Vec<(&str, String)>) = match moment {
        Moment::BeforeAgent { message } => (Trigger::BeforeAgent, vec![("user_message", message.into())]),
        Moment::AfterAgent { message, response } => {
            (Trigger::AfterAgent, vec![("user_message", message.into()), ("response", response.into())])
        }
        Moment::BeforeTool { name, arguments } => {
            (Trigger::BeforeTool, vec![("tool_name", name.into()), ("tool_params", arguments.to_string())])
        }
        Moment::AfterTool { name, arguments, result } => (
            Trigger::AfterTool,
            vec![("tool_name", name.into()), ("tool_params", arguments.to_string()), ("tool_result", result.into())],
        ),
        Moment::Error(error) => (Trigger::OnError, vec![("error", error.into())]),
    };
    values.iter_mut().for_each(|(_, value)| *value = workspace.redact(value));
    values.extend([("trigger", spelling(trigger)), ("cwd", workspace.project.root.display().to_string())]);
    let is_due = |hook: &&Hook| hook.trigger == trigger && hook.enabled != Some(false) && !cancel.is_cancelled();
    for hook in settings.hooks.iter().filter(is_due) {
        let name = hook.name.as_ref().unwrap_or(&hook.command);
        workspace.log_call("hook", name, None, |call| run(hook, &values, workspace, call, cancel));
    }
}

fn run(
    hook: &Hook,
    values: &[(&str, String)],
    workspace: &Workspace,
    call: u64,
    cancel: &CancellationToken,
) -> Result<Output> {
    let confined = !hook.outside && workspace.permit(Act::Trusted(&hook.command), cancel)?;
    let secs = hook.timeout_sec.filter(|secs| *secs > 0.0).unwrap_or(USUAL_SECS).min(86_400.0);
    let mut command =
        Command { reach: Reach::of(confined), ..Command::shell(&hook.command, Duration::from_secs_f64(secs)) };
    let variable = |(name, value): &(&str, String)| {
        (
            format!("AI_AGENT_{}", name.to_uppercase()),
            value[..value.floor_char_boundary(MAX_VALUE_BYTES)].replace('\0', ""),
        )
    };
    command.extras.programs = shlex::Shlex::new(&hook.command).map(Into::into).collect();
    command.extras.variables = values.iter().map(variable).collect();
    command.extras.withheld = unnamed_credentials(hook, &workspace.config().inputs.variables);
    let whole: Map<String, Value> =
        values.iter().map(|(name, value)| ((*name).to_owned(), value.as_str().into())).collect();
    command.extras.input = format!("{}\n", Value::from(whole)).into_bytes();

    // Outside the sandbox, a script that the agent had changed would be the agent's way out.
    let no_draft = Layer::new();
    let before = workspace.draft();
    let (purpose, layer) = if hook.outside { (Purpose::Outside, Some(&no_draft)) } else { (Purpose::Agent, None) };
    let mut output = workspace.run(&Run { purpose, command, layer, call, cancel }, &mut |_| {})?.output;
    if workspace.config().settings.sandbox.timeout_secs.is_none() {
        [&mut output.summary, &mut output.text]
            .into_iter()
            .for_each(|text| *text = text.replace("sandbox.timeout_secs", "its timeout_sec"));
    }
    let changed = workspace.draft().delta_from(&before).files;
    if !changed.is_empty() && !hook.outside {
        let names: Vec<String> = changed.iter().take(12).map(|change| change.path.to_string()).collect();
        workspace.tell_agent(&format!("A hook changed {}. Read again before you edit there.", names.join(", ")));
    }
    Ok(output)
}

/// As an MCP server does, a hook gets only the credentials that its own settings name.
fn unnamed_credentials(hook: &Hook, variables: &BTreeMap<String, String>) -> Vec<String> {
    let words: Vec<&str> = hook.command.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let credentials = variables.iter().filter(|(name, value)| is_credential_variable(name.as_ref(), value.as_ref()));
    credentials.map(|(name, _)| name.clone()).filter(|name| !words.contains(&name.as_str())).collect()
}
