//! Script tools: any executable in `tools/`, and OpenDev's Python classes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::description::ToolDescription;
use super::program::{FileChanges, MAX_ANSWER_BYTES, Program, ProgramCall, ProgramRunner};
use crate::config::{Extension, read_text};
use crate::error::Failure;
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::repo::{Hash, write_atomically};
use crate::stage::Command;
use crate::tools::{AnyTool, Call, FromWorkspace, Tool};
use crate::workspace::{Output, Workspace, failure_of};

/// Makes a file of Python classes answer as an executable does.
const SHIM: &str = include_str!("../../assets/python/tool_classes.py");
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(20);
const RUN_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
struct Script {
    file: Extension,
    /// It holds subclasses of OpenDev's `Tool`, and runs through the shim.
    has_classes: bool,
}

impl Script {
    /// `None` for a file that is no tool itself, such as a helper module or an editor's backup.
    fn read(file: Extension) -> Result<Option<Self>> {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if !file.folder().ends_with("tools") || name.starts_with(['.', '_']) || name.ends_with('~') {
            return Ok(None);
        }
        // A compiled program has no text, and is a tool all the same.
        let text = read_text(&file.path).ok().flatten().unwrap_or_default();
        if name.ends_with(".py") && text.contains("tools.base") {
            return Ok(Some(Self { file, has_classes: true }));
        }
        let is_executable = fs::metadata(&file.path)?.permissions().mode() & 0o111 != 0;
        if let Some(shebang) = text.split('\n').next().filter(|line| line.starts_with("#!")) {
            ensure!(is_executable, "it is not executable; run chmod +x on it");
            ensure!(!shebang.ends_with('\r'), "its first line ends in CRLF, so it cannot start; save it with LF");
        }
        Ok(is_executable.then_some(Self { file, has_classes: false }))
    }

    fn program(&self, argument: Option<&str>, timeout: Duration, changes: FileChanges) -> Program<'_> {
        let mut words = Vec::new();
        if self.has_classes {
            words.extend(["python3", "-c", SHIM].map(str::to_owned));
        }
        words.push(self.file.path.to_string_lossy().into_owned());
        words.extend(argument.map(str::to_owned));
        let command = Command::program(words, timeout);
        Program { command, folder: self.file.folder(), changes, max_answer_bytes: MAX_ANSWER_BYTES }
    }

    /// Runs it with `--describe`, as an entry of Logs.
    fn describe(&self, workspace: &Workspace, cancel: &CancellationToken) -> Result<Vec<ToolDescription>> {
        let mut descriptions = Vec::new();
        let result = workspace.calls.record("describe", &self.file.shown, |call| {
            let confinement = workspace.approvals.permit(Act::Trusted(&self.file.shown), cancel)?;
            let program = self.program(Some("--describe"), DESCRIBE_TIMEOUT, FileChanges::Discarded);
            let program_call = ProgramCall { call, confinement, cancel };
            let answer = ProgramRunner::from_workspace(workspace).run(program, &Value::Null, program_call)?;
            let list = if answer.is_array() { answer } else { Value::Array(vec![answer]) };
            descriptions = serde_json::from_value(list.clone())
                .context("--describe must print {name, description, parameters}")?;
            Ok(Output::new("", list.to_string()))
        });
        ensure!(result.ok, failure_of(&result, cancel));
        Ok(descriptions)
    }
}

/// One of the tools that a script describes.
struct ScriptTool {
    script: Script,
    description: ToolDescription,
}

impl Tool for ScriptTool {
    type Needs<'a> = ProgramRunner<'a>;

    fn spec(&self) -> ToolSpec {
        self.description.spec()
    }

    fn act<'a>(&'a self, arguments: &'a Value) -> Act<'a> {
        self.description.act(arguments)
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments.to_string()
    }

    fn run(&self, call: &Call<'_>, programs: Self::Needs<'_>) -> Result<Output> {
        let ToolDescription { name, risk, .. } = &self.description;
        // The shim has to be told which class is meant.
        let argument = self.script.has_classes.then_some(name.as_str());
        let mut program = self.script.program(argument, RUN_TIMEOUT, FileChanges::for_risk(*risk));
        program.command.extras.variables.push(("GALLEY_TOOL".to_owned(), name.clone()));
        let answer = programs.run(program, call.arguments, ProgramCall::of(call))?;
        let text = answer["content"].as_str().or(answer.as_str()).map_or_else(|| answer.to_string(), str::to_owned);
        Ok(Output { ok: answer["is_error"] != true, ..Output::new("", text) })
    }
}

/// Finds a session's script tools. Descriptions are cached on disk, by the contents of the script's folder.
#[derive(Default)]
pub(super) struct Scripts {
    /// The scripts that could not describe themselves, so that they are not run again before every turn.
    failures: Mutex<BTreeMap<Hash, Failure>>,
}

impl Scripts {
    /// Adds a sentence to `problems` for each script that cannot be used.
    pub fn tools(&self, workspace: &Workspace, problems: &mut Vec<String>, cancel: &CancellationToken) -> Vec<AnyTool> {
        let mut tools = BTreeMap::new();
        let mut fingerprints = BTreeMap::new();
        for file in workspace.config.get().extensions("tools").into_iter().filter(|file| file.is_trusted) {
            let shown = file.shown.clone();
            let mut leave_out = |error: anyhow::Error| problems.push(format!("{shown} is left out: {error:#}"));
            let script = match Script::read(file) {
                Ok(Some(script)) => script,
                Ok(None) => continue,
                Err(error) => {
                    leave_out(error);
                    continue;
                }
            };
            let fingerprint =
                fingerprints.entry(script.file.folder().to_owned()).or_insert_with(|| script.file.fingerprint());
            match self.descriptions(&script, Hash::of_parts([SHIM, &shown, fingerprint]), workspace, cancel) {
                Ok(descriptions) => {
                    for description in descriptions {
                        let name = description.name.clone();
                        tools.insert(name, AnyTool::new(ScriptTool { script: script.clone(), description }));
                    }
                }
                Err(_) if cancel.is_cancelled() => {}
                Err(error) => leave_out(error),
            }
        }
        tools.into_values().collect()
    }

    fn descriptions(
        &self,
        script: &Script,
        key: Hash,
        workspace: &Workspace,
        cancel: &CancellationToken,
    ) -> Result<Vec<ToolDescription>> {
        let cache_file = workspace.config.get().inputs.folders.cache.join(format!("tools/{key}.json"));
        if let Some(cached) = fs::read(&cache_file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(cached);
        }
        if let Some(failure) = self.failures.lock().get(&key) {
            bail!(failure.clone());
        }
        let described = script.describe(workspace, cancel);
        match &described {
            Ok(descriptions) => {
                if let Err(error) = write_atomically(&cache_file, &serde_json::to_vec(descriptions)?) {
                    tracing::warn!("cannot cache the description of {}: {error:#}", script.file.shown);
                }
            }
            Err(_) if cancel.is_cancelled() => {}
            Err(error) => {
                self.failures.lock().insert(key, Failure::from(error));
            }
        }
        described
    }
}
