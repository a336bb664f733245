//! Script tools: any executable in `tools/`, and OpenDev's Python classes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Described, MAX_ANSWER_BYTES, Permit, Program};
use crate::config::{Extension, read_text};
use crate::policy::{Act, Does};
use crate::repo::{Hash, write_atomically};
use crate::stage::Command;
use crate::tools::{Call, Output, Tool, Workspace};

const SHIM: &str = include_str!("../../assets/python/tool_classes.py");
const DESCRIBING: Duration = Duration::from_secs(20);
const RUNNING: Duration = Duration::from_secs(120);

#[derive(Clone)]
struct Script {
    file: Extension,
    /// It holds subclasses of `Tool`, and runs through the shim.
    has_classes: bool,
}

impl Script {
    /// `None` for a file that only helps a tool.
    fn of(file: Extension) -> Result<Option<Self>> {
        let text = read_text(&file.path).ok().flatten().unwrap_or_default();
        let name = file.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if !file.folder().ends_with("tools") || name.starts_with(['.', '_']) || name.ends_with('~') {
            return Ok(None);
        }
        let has_classes = name.ends_with(".py") && text.contains("tools.base");
        let runs = has_classes || fs::metadata(&file.path)?.permissions().mode() & 0o111 != 0;
        ensure!(runs || !text.starts_with("#!"), "it is not executable; run chmod +x on it");
        let has_crlf = text.starts_with("#!") && text.split('\n').next().is_some_and(|first| first.ends_with('\r'));
        ensure!(has_classes || !has_crlf, "its first line ends in CRLF, so it cannot start; save it with LF");
        Ok(runs.then_some(Self { file, has_classes }))
    }

    fn program(&self, argument: Option<&str>, timeout: Duration, writes: bool) -> Program<'_> {
        let path = self.file.path.to_string_lossy();
        let shim = ["python3", "-c", SHIM].into_iter().filter(|_| self.has_classes);
        let command = Command::program(shim.chain([&*path]).chain(argument).map(str::to_owned).collect(), timeout);
        Program { command, folder: self.file.folder(), writes, max_answer_bytes: MAX_ANSWER_BYTES }
    }

    fn run(&self, about: &Described, call: &Call<'_>) -> Result<Output> {
        let name = Some(about.name.as_str()).filter(|_| self.has_classes);
        let mut program = self.program(name, RUNNING, about.risk != Does::Read);
        program.command.extras.variables.push(("GALLEY_TOOL".to_owned(), about.name.clone()));
        let answer = program.ask(call.arguments, call.into())?;
        let text = answer["content"].as_str().or(answer.as_str()).map_or_else(|| answer.to_string(), str::to_owned);
        Ok(Output { ok: answer["is_error"] != true, ..Output::new("", text) })
    }

    fn describe(&self, workspace: &Workspace, cancel: &CancellationToken) -> Result<Vec<Described>> {
        let mut tools = Vec::new();
        let result = workspace.log_call("describe", &self.file.shown, None, |call| {
            let confined = workspace.permit(Act::Trusted(&self.file.shown), cancel)?;
            let answer = self
                .program(Some("--describe"), DESCRIBING, false)
                .ask(&Value::Null, Permit { workspace, call, confined, cancel })?;
            let list = if answer.is_array() { answer } else { vec![answer].into() };
            tools = serde_json::from_value(list.clone())
                .context("--describe must print {name, description, parameters}")?;
            Ok(Output::new("", list.to_string()))
        });
        ensure!(result.ok, "{}", result.text);
        Ok(tools)
    }
}

/// What failed in this session, so that it is not tried before every turn. What worked is kept on the disk.
#[derive(Default)]
pub(super) struct Descriptions(Mutex<BTreeMap<Hash, String>>);

impl Descriptions {
    pub fn tools(
        &self,
        workspace: &Workspace,
        problems: &mut Vec<String>,
        cancel: &CancellationToken,
    ) -> Vec<Arc<dyn Tool>> {
        let mut tools = BTreeMap::new();
        let mut fingerprints = BTreeMap::new();
        for file in workspace.config().extensions("tools").into_iter().filter(|file| file.is_trusted) {
            let shown = file.shown.clone();
            let found = Script::of(file).and_then(|script| {
                let Some(script) = script else { return Ok(()) };
                let folder =
                    fingerprints.entry(script.file.folder().to_owned()).or_insert_with(|| script.file.fingerprint());
                for about in self.of(&script, Hash::of_parts([SHIM, &shown, folder]), workspace, cancel)? {
                    let script = script.clone();
                    tools.insert(about.name.clone(), about.run_by(move |about, call| script.run(about, call)));
                }
                Ok(())
            });
            problems.extend(found.err().map(|error| format!("{shown} is left out: {error:#}")));
        }
        tools.into_values().collect()
    }

    fn of(
        &self,
        script: &Script,
        key: Hash,
        workspace: &Workspace,
        cancel: &CancellationToken,
    ) -> Result<Vec<Described>> {
        let cached = workspace.config().inputs.folders.cache.join(format!("tools/{key}.json"));
        if let Some(tools) = fs::read(&cached).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(tools);
        } else if let Some(failure) = self.0.lock().get(&key) {
            return Err(anyhow!("{failure}"));
        }
        let tools = script.describe(workspace, cancel);
        match &tools {
            Ok(tools) => drop(write_atomically(&cached, &serde_json::to_vec(tools)?)),
            Err(error) if !cancel.is_cancelled() => drop(self.0.lock().insert(key, format!("{error:#}"))),
            Err(_) => {}
        }
        tools
    }
}
