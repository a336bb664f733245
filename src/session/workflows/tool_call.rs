//! One tool call by a script or by another agent. Its changes are applied, or are saved for a person's review.
//!
//! An answer is `{ok: true, …}`, or `{ok: false, error: {CODE: true, message}}`.

use std::fmt::Display;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::apply::{
    self, ApplyContext, ApplyOptions, Approved, Checks, CommitOptions, GitAction, MessageStyle, Origin, Switch,
};
use crate::apply::conventional_parts;
use crate::draft::Proposal;
use crate::error::{ErrorCode, Failure};
use crate::extensions::plugins::Plugin;
use crate::model::ToolSpec;
use crate::patch::Patch;
use crate::protocol::{CallResult, ToolCall};
use crate::repo::Layer;
use crate::tools::{AnyTool, Registry, parameters};
use crate::workspace::{Changes, Workspace, failure_of};

const SHELL_EXEC: &str = "shell_exec";
const PATCH_APPLY: &str = "fs_patch_apply";

#[derive(Deserialize)]
struct PatchArguments {
    patch: String,
    #[serde(flatten)]
    options: PatchOptions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PatchOptions {
    check_only: bool,
    mode: PatchMode,
    precommit: Switch,
    tests_impacted: Switch,
    commit: Switch,
    commit_type: Option<String>,
    commit_scope: Option<String>,
    commit_body_template: Option<String>,
    commit_dry_run: bool,
    signoff: bool,
    no_provenance_footer: bool,
    allow_apply_on_tests_fail: bool,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PatchMode {
    #[default]
    Index,
    Worktree,
}

pub fn error_answer(error: &anyhow::Error) -> Value {
    let code = ErrorCode::of(error).name();
    json!({"ok": false, "error": {code: true, "message": format!("{error:#}")}})
}

/// `None` for an answer that is ok.
pub fn error_code(answer: &Value) -> Option<ErrorCode> {
    if answer["ok"] == true {
        return None;
    }
    let name = answer["error"].as_object().and_then(|error| error.keys().next());
    Some(name.and_then(|name| serde_json::from_value(name.as_str().into()).ok()).unwrap_or(ErrorCode::Failed))
}

/// The agent's tools, and two that only scripts have.
pub fn list(tools: &Registry) -> Vec<ToolSpec> {
    let switch = "auto, on or off";
    let patch_parameters = [
        ("patch", "string", "A unified diff"),
        ("check_only", "boolean", "Only say whether it applies"),
        ("mode", "string", "index, which also stages the files, or worktree"),
        ("precommit", "string", switch),
        ("tests_impacted", "string", switch),
        ("commit", "string", switch),
        ("commit_type", "string", ""),
        ("commit_scope", "string", ""),
        ("commit_body_template", "string", "A file of the project"),
        ("commit_dry_run", "boolean", "Apply and write the message, but make no commit"),
        ("signoff", "boolean", ""),
        ("no_provenance_footer", "boolean", ""),
        ("allow_apply_on_tests_fail", "boolean", ""),
    ];
    let mut specs = tools.specs().to_vec();
    specs.push(ToolSpec {
        name: SHELL_EXEC.to_owned(),
        description: "Run a confined command in the project's root.".to_owned(),
        parameters: parameters(1, &[("cmd", "string", "")]),
    });
    specs.push(ToolSpec {
        name: PATCH_APPLY.to_owned(),
        description: "Check a patch with linters and the tests that it affects, apply it and commit it.".to_owned(),
        parameters: parameters(1, &patch_parameters),
    });
    specs.extend(tools.added().specs().into_iter().map(|(_, spec)| spec));
    specs
}

/// Whether a call of `name` works without the extensions, which take time to load.
pub fn is_built_in(tools: &Registry, name: &str) -> bool {
    [SHELL_EXEC, PATCH_APPLY].contains(&name) || tools.specs().iter().any(|spec| spec.name == name)
}

/// If changes are left for a person's approval, the session is saved, and the answer names it.
pub fn call(context: ApplyContext<'_>, tools: &Registry, name: &str, arguments: &Value) -> Value {
    if name == PATCH_APPLY {
        return apply_patch(context, arguments).unwrap_or_else(|error| refusal(context.workspace, &error));
    }
    apply_and_answer(context, run_tool(context, tools, name, arguments))
}

/// The plugin's own answer is the `result`.
pub fn invoke_plugin(context: ApplyContext<'_>, tools: &Registry, plugin: Plugin, payload: &Value) -> Value {
    let invoke = || -> Result<Value> {
        let name = tools.added().add_for_caller(AnyTool::new(plugin))?;
        let result = call_directly(context, tools, &name, payload);
        ensure!(result.ok, failure_of(&result, context.cancel));
        Ok(match result.output {
            Some(whole) => serde_json::from_slice(&std::fs::read(context.workspace.project.store().path(whole))?)?,
            None => serde_json::from_str(&result.text)?,
        })
    };
    apply_and_answer(context, invoke())
}

fn call_directly(context: ApplyContext<'_>, tools: &Registry, name: &str, arguments: &Value) -> CallResult {
    let call = ToolCall { id: String::new(), name: name.to_owned(), arguments: arguments.to_string() };
    tools.call_directly(context.workspace, &call, None, context.cancel)
}

fn run_tool(context: ApplyContext<'_>, tools: &Registry, name: &str, arguments: &Value) -> Result<Value> {
    let result = if name == SHELL_EXEC {
        let line = arguments["cmd"].as_str().ok_or_else(|| bad_arguments("shell_exec needs `cmd`, a string"))?;
        call_directly(context, tools, "shell", &json!({"command": line}))
    } else {
        call_directly(context, tools, name, arguments)
    };
    match result.exit_code {
        // A command that ran is a call that worked, whatever its own exit code.
        Some(code) => {
            let printed = result.printed.unwrap_or(result.text);
            let output = if printed.is_empty() { String::new() } else { format!("{printed}\n") };
            Ok(json!({"exit_code": code, "output": output}))
        }
        None if result.ok => Ok(json!({"output": result.text})),
        None => bail!(failure_of(&result, context.cancel)),
    }
}

/// The answer has the tool's `result` even if its changes cannot be applied.
fn apply_and_answer(context: ApplyContext<'_>, result: Result<Value>) -> Value {
    let result = match result {
        Ok(result) => result,
        Err(error) => return refusal(context.workspace, &error),
    };
    let mut answer = match apply_changes(context) {
        Ok(()) => json!({"ok": true}),
        Err(error) => refusal(context.workspace, &error),
    };
    answer["result"] = result;
    answer
}

fn apply_changes(context: ApplyContext<'_>) -> Result<()> {
    let workspace = context.workspace;
    apply::refuse_incomplete_draft(workspace)?;
    if has_changes(workspace) && workspace.approvals.applies_hunks() {
        apply::apply(context, &ApplyOptions::auto())?;
    }
    let message = "approval required; the changes are kept, and `galley resume` opens them. \
        --yes applies those that are not flagged";
    ensure!(!has_changes(workspace), Failure::new(ErrorCode::ApprovalRequired, message));
    Ok(())
}

fn has_changes(workspace: &Workspace) -> bool {
    workspace.recorder.read(|state| !state.draft.is_empty())
}

fn refusal(workspace: &Workspace, error: &anyhow::Error) -> Value {
    let mut answer = error_answer(error);
    if ErrorCode::of(error) == ErrorCode::ApprovalRequired && has_changes(workspace) {
        answer["session"] = workspace.recorder.persist().into();
    }
    answer
}

fn apply_patch(context: ApplyContext<'_>, arguments: &Value) -> Result<Value> {
    let workspace = context.workspace;
    let PatchArguments { patch, options } = PatchArguments::deserialize(arguments).map_err(bad_arguments)?;
    let patch = Patch::from_argument(&patch)?;
    let writes = patch.writes(workspace.project.view(&Layer::new()))?;
    if let Some(write) = writes.iter().find(|write| workspace.secrets.is_private(&write.path)) {
        bail!("{} is hidden from tools, since it may hold credentials", write.path);
    }
    if options.check_only || writes.is_empty() {
        let files: Vec<_> = writes.iter().map(|write| &write.path).collect();
        return Ok(json!({"ok": true, "committed": false, "checked": true, "files": files}));
    }
    let proposals = writes.into_iter().map(|write| Proposal { write, raced: false }).collect();
    workspace.draft.propose(Changes::Edits(proposals), &[])?;
    let origin = Origin { subject: patch.subject().map(str::to_owned), ..Origin::default() };
    let outcome = apply::apply(ApplyContext { origin: &origin, ..context }, &apply_options(workspace, options))?;

    let subject = outcome.message.as_deref().and_then(|message| message.lines().next()).unwrap_or_default();
    let parts = conventional_parts(subject);
    let mut answer = json!({
        "ok": true,
        "committed": outcome.commit.is_some(),
        "type": parts.map(|parts| parts.kind),
        "scope": parts.and_then(|parts| parts.scope),
        "subject": subject,
        "msg_path": outcome.message_file.as_ref().map(|path| path.to_string_lossy()),
    });
    if let Some(commit) = outcome.commit {
        answer["commit_sha"] = commit.into();
    }
    Ok(answer)
}

fn apply_options(workspace: &Workspace, options: PatchOptions) -> ApplyOptions<'static> {
    let has_git = workspace.project.git.is_some();
    // Outside a repository, a commit that was asked for in so many words is an error.
    let wants_commit = options.commit == Switch::On
        || (has_git && options.commit.is_on(workspace.config.get().settings.policy.profile));
    let action = if wants_commit && (!options.commit_dry_run || !has_git) {
        GitAction::Commit
    } else if has_git && options.mode == PatchMode::Index {
        GitAction::Stage
    } else {
        GitAction::Nothing
    };
    ApplyOptions {
        approved: Approved::WholeDraft { confirm: None, users_patch: None },
        checks: Some(Checks {
            precommit: options.precommit,
            tests: options.tests_impacted,
            allows_test_failures: options.allow_apply_on_tests_fail,
        }),
        commit: CommitOptions {
            action,
            saves_message: wants_commit,
            style: MessageStyle {
                kind: options.commit_type,
                scope: options.commit_scope,
                template: options.commit_body_template,
            },
            signs_off: options.signoff,
            omits_footer: options.no_provenance_footer,
            ..CommitOptions::default()
        },
    }
}

fn bad_arguments(cause: impl Display) -> Failure {
    Failure::new(ErrorCode::InvalidArguments, format!("{cause}; `galley tool list` has each tool's arguments"))
}
