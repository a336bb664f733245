//! The tools as a script or another agent calls them: one call, whose changes are applied or kept for review.

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::delivery::{Delivery, Switch};
use super::wording::Wording;
use crate::apply;
use crate::draft::Proposal;
use crate::error::{ErrorCode, Failure};
use crate::extensions::plugins::Plugin;
use crate::model::ToolSpec;
use crate::patch::Patch;
use crate::protocol::ToolCall;
use crate::repo::Layer;
use crate::tools::{AnyTool, parameters};
use crate::workspace::{Changes, failure_of};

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

/// `{ok: false, error: {NAME: true, message}}`
pub fn failure(error: &anyhow::Error) -> Value {
    let name = ErrorCode::of(error).name();
    json!({"ok": false, "error": {name: true, "message": format!("{error:#}")}})
}

impl Shared {
    pub fn outside_tools(&self, cancel: &CancellationToken) -> Vec<ToolSpec> {
        self.extensions.load(&self.workspace, cancel);
        let switch = "auto, on or off";
        let patch = [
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
        let spec = |name: &str, description: &str, parameters| ToolSpec {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters,
        };
        let own = [
            spec(
                "shell_exec",
                "Run a confined command in the project's root.",
                parameters(1, &[("cmd", "string", "")]),
            ),
            spec(
                "fs_patch_apply",
                "Check a patch with linters and the tests that it affects, apply it and commit it.",
                parameters(1, &patch),
            ),
        ];
        let added = self.tools.added().specs().into_iter().map(|(_, spec)| spec);
        self.tools.specs().iter().cloned().chain(own).chain(added).collect()
    }

    /// If changes are left unapplied, the session is kept, and the answer names it.
    pub fn call_from_outside(&self, name: &str, arguments: &Value, cancel: &CancellationToken) -> Value {
        let mut answer = json!({"ok": true});
        let outcome = match name {
            "fs_patch_apply" => self.apply_patch(arguments, cancel).map(|applied| answer = applied),
            _ => self.call_tool(name, arguments, &mut answer, cancel),
        };
        self.answer_outside(answer, outcome)
    }

    /// The plugin's own answer is the `result`.
    pub fn invoke_plugin(&self, plugin: Plugin, payload: &Value, cancel: &CancellationToken) -> Value {
        let mut answer = json!({"ok": true});
        let invoke = || {
            let result = self.use_tool(&self.tools.added().give(AnyTool::new(plugin))?, payload, None, cancel)?;
            let whole =
                result.output.map(|hash| std::fs::read(self.workspace.project.store().path(hash))).transpose()?;
            answer["result"] = serde_json::from_slice(whole.as_deref().unwrap_or(result.text.as_bytes()))?;
            self.apply_or_keep()
        };
        let outcome = invoke();
        self.answer_outside(answer, outcome)
    }

    fn answer_outside(&self, mut answer: Value, outcome: Result<()>) -> Value {
        if let Err(error) = outcome {
            answer["ok"] = false.into();
            answer["error"] = failure(&error)["error"].take();
        }
        if answer["error"][ErrorCode::ApprovalRequired.name()] == true && !self.workspace.draft.snapshot().is_empty() {
            answer["session"] = self.workspace.recorder.persist().into();
        }
        answer
    }

    fn call_tool(&self, name: &str, arguments: &Value, answer: &mut Value, cancel: &CancellationToken) -> Result<()> {
        let (name, arguments) = match name {
            "shell_exec" => (
                "shell",
                json!({"command": arguments["cmd"].as_str().ok_or(bad_arguments("shell_exec needs `cmd`, a string"))?}),
            ),
            _ => (name, arguments.clone()),
        };
        if self.tools.specs().iter().all(|spec| spec.name != name) {
            self.extensions.load(&self.workspace, cancel);
        }
        let call = ToolCall { id: String::new(), name: name.to_owned(), arguments: arguments.to_string() };
        let result = self.tools.call_directly(&self.workspace, &call, None, cancel);
        // A command that ran is a call that worked, whatever its own exit code.
        ensure!(result.ok || result.exit_code.is_some(), failure_of(&result, cancel));
        answer["result"] = match result.exit_code {
            Some(code) => {
                json!({"exit_code": code, "output": result.text.rsplit_once(&format!("[exit code {code}]")).map_or(&*result.text, |(printed, _)| printed)})
            }
            None => json!({"output": result.text}),
        };
        self.apply_or_keep()
    }

    fn apply_or_keep(&self) -> Result<()> {
        if let Some(reason) = super::dropped::reason_to_hold(&self.workspace) {
            bail!(Failure { code: ErrorCode::ApprovalRequired, message: format!("nothing was written: {reason}") });
        }
        if self.workspace.draft.snapshot().is_empty() {
            return Ok(());
        } else if self.workspace.approvals.applies_hunks() {
            self.apply_by_policy()?;
        }
        let message = "approval required; the changes are kept, and `galley resume` opens them. --yes applies those that are not flagged".to_owned();
        ensure!(self.workspace.draft.snapshot().is_empty(), Failure { code: ErrorCode::ApprovalRequired, message });
        Ok(())
    }

    fn apply_patch(&self, arguments: &Value, cancel: &CancellationToken) -> Result<Value> {
        let workspace = &self.workspace;
        let PatchArguments { patch, options } = PatchArguments::deserialize(arguments).map_err(bad_arguments)?;
        let patch = Patch::from_argument(&patch)?;
        let writes = patch.writes(workspace.project.view(&Layer::new()))?;
        if let Some(write) = writes.iter().find(|write| workspace.secrets.is_private(&write.path)) {
            bail!("{} is hidden from tools, since it may hold credentials", write.path);
        } else if options.check_only || writes.is_empty() {
            return Ok(
                json!({"ok": true, "committed": false, "checked": true, "files": writes.iter().map(|write| &write.path).collect::<Vec<_>>()}),
            );
        }
        *self.subject.lock() = patch.subject().map(str::to_owned);
        workspace
            .draft
            .propose(Changes::Edits(writes.into_iter().map(|write| Proposal { write, raced: false }).collect()), &[])?;
        let how = Delivery {
            precommit: options.precommit,
            tests: options.tests_impacted,
            allows_test_failures: options.allow_apply_on_tests_fail,
            commit: options.commit,
            only_words_commit: options.commit_dry_run,
            stages: options.mode == PatchMode::Index && workspace.project.git.is_some(),
            wording: Wording {
                kind: options.commit_type,
                scope: options.commit_scope,
                template: options.commit_body_template,
            },
            signs_off: options.signoff,
            omits_footer: options.no_provenance_footer,
            ..Delivery::default()
        };
        let delivered = self.deliver(&how, None, cancel)?;
        let subject = delivered.message.lines().next().unwrap_or_default();
        let (kind, scope, _) = apply::conventional_parts(subject)
            .map_or((None, None, ""), |(kind, scope, rest)| (Some(kind), scope, rest));
        let mut answer = json!({
            "ok": true, "committed": delivered.commit.is_some(), "type": kind, "scope": scope, "subject": subject,
            "msg_path": delivered.message_file.map(|path| path.to_string_lossy().into_owned()),
        });
        delivered.commit.into_iter().for_each(|commit| answer["commit_sha"] = commit.into());
        Ok(answer)
    }
}

fn bad_arguments(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(Failure {
        code: ErrorCode::InvalidArguments,
        message: format!("{cause}; `galley tool list` has each tool's arguments")
    })
}
