//! A pack's `runtime.json`: a program that gives tools, keeps state, and can steer the agent.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Library, Pack};
use crate::config::{Config, Seconds, read_text};
use crate::error::{ErrorCode, Failure};
use crate::extensions::{Described, Permit, Program, offer};
use crate::policy::{Act, Does};
use crate::protocol::{Answer, Event, Level, PackState, Question};
use crate::repo::write_atomically;
use crate::stage::Command;
use crate::tools::{Added, Call, Output, Workspace};

const MAX_STATE_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 256 << 10;
const MAX_EFFECTS: usize = 16;
const MAX_CONTINUATIONS: u32 = 1_000;
const MAX_DELAY: Duration = Duration::from_secs(30);
const USUAL_TIME: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
struct Manifest {
    version: u32,
    command: PathBuf,
    #[serde(default)]
    args: Vec<String>,
    timeout_seconds: Option<Seconds>,
    #[serde(default)]
    max_continuations: u32,
    #[serde(default)]
    tools: Vec<Described>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    version: u32,
    content: Option<String>,
    is_error: bool,
    state: Option<Value>,
    effects: Vec<Effect>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Effect {
    Steer { text: String },
    Continue { prompt: String, delay_ms: Option<u64> },
    View { title: String, markdown: String },
}

pub struct Runtime {
    pack: Pack,
    manifest: Manifest,
    /// Of all the pack's files. An approval is for exactly these.
    fingerprint: String,
    /// What it has asked the agent to do next, and after which pause.
    next: Mutex<Option<(String, Duration)>>,
}

impl Runtime {
    /// `None` if the pack has none.
    pub fn of(pack: &Pack) -> Result<Option<Self>> {
        let read = || {
            let Some(text) = read_text(&pack.file.folder().join("runtime.json"))? else { return Ok(None) };
            let manifest: Manifest = serde_json::from_str(&text)?;
            ensure!(manifest.version == 1, "its version is {}, and Galley knows 1", manifest.version);
            ensure!(manifest.tools.iter().all(|tool| !tool.name.trim().is_empty()), "one of its tools has no name");
            let is_inside = manifest.command.is_relative() && manifest.command.iter().all(|part| part != "..");
            ensure!(
                is_inside && pack.file.folder().join(&manifest.command).is_file(),
                "its command must be a file inside the pack"
            );
            Ok(Some(Self {
                pack: pack.clone(),
                manifest,
                fingerprint: pack.file.fingerprint(),
                next: Mutex::default(),
            }))
        };
        read().with_context(|| format!("the runtime.json of {} cannot be used", pack.name))
    }

    pub fn describe(&self) -> String {
        let Manifest { command, args, tools, max_continuations, .. } = &self.manifest;
        let tools: Vec<String> =
            tools.iter().map(|tool| format!("{} ({})", tool.name, crate::config::spelling(tool.risk))).collect();
        let line = format!("{} {}", self.pack.file.folder().join(command).display(), args.join(" "));
        format!(
            "It runs {}\nIts tools: {}\nThe most times that it may have the agent go on: {max_continuations}",
            line.trim_end(),
            tools.join(", ")
        )
    }

    fn approval_file(&self, config: &Config) -> PathBuf {
        config.inputs.folders.data.join("approved-packs").join(&self.fingerprint)
    }

    pub fn is_approved(&self, config: &Config) -> bool {
        config.inputs.trusted || self.approval_file(config).exists()
    }

    pub fn approve(&self, config: &Config) -> Result<()> {
        write_atomically(&self.approval_file(config), self.pack.path.as_bytes()).context("cannot record your approval")
    }

    pub fn needs_approval(&self) -> Failure {
        let message = format!(
            "approval_required: this pack runs a program; `galley pack approve {} --yes` allows that",
            self.pack.name
        );
        Failure { code: ErrorCode::ApprovalRequired, message }
    }

    fn saved(&self, workspace: &Workspace) -> Option<PackState> {
        workspace.recorder.read(|state| state.packs.get(&self.pack.name).cloned())
    }

    /// One run of the program. `tool` is the one that is called, with its input.
    fn send(&self, event: &str, tool: Option<(&Described, &Value)>, permit: Permit<'_>) -> Result<Output> {
        let workspace = permit.workspace;
        let name = &self.pack.name;
        let folder = self.pack.file.folder();
        ensure!(
            self.pack.file.fingerprint() == self.fingerprint,
            "The pack {name} has changed. Load it again with skill."
        );
        let earlier = self.saved(workspace);
        let saved = earlier.clone().unwrap_or(PackState { state: json!({}), continuations: 0 });
        let request = workspace.recorder.read(|state| {
            let context = json!({
                "turn_id": format!("turn-{}", state.stats.turns), "iteration": saved.continuations,
                "history_messages": state.conversation.len(), "compacted": !state.kept.recap.is_empty(),
            });
            json!({
                "version": 1, "event": event, "pack": name, "session_id": state.session, "cwd": workspace.project.root.to_string_lossy(),
                "state": saved.state, "context": context, "tool": tool.map(|(tool, _)| &tool.name), "input": tool.map(|(_, input)| input),
            })
        });
        ensure!(request.to_string().len() <= MAX_MESSAGE_BYTES, "A message to a pack may hold 256 KiB. Send less.");
        let words = [folder.join(&self.manifest.command).to_string_lossy().into_owned()]
            .into_iter()
            .chain(self.manifest.args.clone());
        let mut command =
            Command::program(words.collect(), self.manifest.timeout_seconds.map_or(USUAL_TIME, Duration::from));
        command
            .extras
            .variables
            .extend(["GALLEY_PACK_DIR", "DEXT_PACK_DIR"].map(|name| (name.to_owned(), folder.display().to_string())));
        let writes = tool.is_some_and(|(tool, _)| tool.risk != Does::Read);
        let reply = Program { command, folder, writes, max_answer_bytes: MAX_MESSAGE_BYTES }.ask(&request, permit)?;

        let reply: Reply = serde_json::from_value(reply).context("Its answer does not fit the protocol")?;
        ensure!(reply.version == 1, "Its answer must have the version 1.");
        ensure!(
            reply.effects.len() <= MAX_EFFECTS,
            "Its answer has more than {MAX_EFFECTS} effects, so none is carried out."
        );
        let state = PackState { state: reply.state.unwrap_or(saved.state), ..saved };
        ensure!(
            state.state.to_string().len() <= MAX_STATE_BYTES,
            "Its state is over 64 KiB, so the earlier one is kept."
        );
        if earlier.as_ref() != Some(&state) {
            workspace.recorder.emit(Event::PackChanged { pack: name.clone(), state });
        }
        for effect in reply.effects {
            match effect {
                Effect::Steer { text } => workspace.tell_agent(&format!("From the pack {name}: {text}")),
                Effect::View { title, markdown } => {
                    workspace.recorder.notice(Level::Info, format!("{title}\n{markdown}"))
                }
                Effect::Continue { prompt, delay_ms } => {
                    *self.next.lock() = Some((prompt, Duration::from_millis(delay_ms.unwrap_or(0)).min(MAX_DELAY)))
                }
            }
        }
        Ok(Output { ok: !reply.is_error, ..Output::new("", reply.content.unwrap_or_default()) })
    }

    /// Gives the agent what the pack has asked for, if it may still ask.
    fn go_on(&self, workspace: &Workspace, cancel: &CancellationToken) -> bool {
        let Some(((prompt, delay), saved)) = self.next.lock().take().zip(self.saved(workspace)) else { return false };
        let pack = self.pack.name.clone();
        let limit = self.manifest.max_continuations.min(MAX_CONTINUATIONS);
        let began = Instant::now();
        if saved.continuations >= limit {
            workspace.warn_once(&format!("The pack {pack} has reached its max_continuations of {limit}."));
            return false;
        }
        while began.elapsed() < delay && !cancel.is_cancelled() {
            std::thread::sleep(Duration::from_millis(20));
        }
        if !cancel.is_cancelled() {
            workspace.tell_agent(&format!("From the pack {pack}: {prompt}"));
            workspace.recorder.emit(Event::PackChanged {
                pack,
                state: PackState { continuations: saved.continuations + 1, ..saved },
            });
        }
        !cancel.is_cancelled()
    }
}

/// Those that are active in a session.
pub struct Runtimes {
    active: Mutex<BTreeMap<String, Arc<Runtime>>>,
    tools: Added,
}

impl Runtimes {
    pub fn new(tools: Added) -> Self {
        Self { active: Mutex::default(), tools }
    }

    fn set(&self, name: &str, runtime: Option<Runtime>, workspace: &Workspace) {
        let mut active = self.active.lock();
        active.remove(name);
        active.extend(runtime.map(|runtime| (name.to_owned(), Arc::new(runtime))));
        let tools = active.get(name).into_iter().flat_map(|runtime| {
            runtime.manifest.tools.iter().map(|about| {
                let runtime = runtime.clone();
                about
                    .clone()
                    .run_by(move |about, call| runtime.send("tool", Some((about, call.arguments)), call.into()))
            })
        });
        offer(&self.tools, &format!("the pack {name}"), tools.collect(), workspace);
    }

    /// Takes up those that the journal names, as far as they are still what the user approved.
    pub fn resume(&self, workspace: &Workspace, library: &Library) {
        for name in workspace.recorder.read(|state| Vec::from_iter(state.packs.keys().cloned())) {
            let runtime =
                library.take(&name).and_then(Pack::require_trust).and_then(|pack| Runtime::of(&pack)).ok().flatten();
            // A journal from elsewhere starts no program by itself.
            let is_own = !workspace.recorder.read(|state| state.imported) || self.active.lock().contains_key(&name);
            let runtime = runtime.filter(|runtime| is_own && runtime.is_approved(&workspace.config()));
            if runtime.is_none() {
                workspace.warn_once(&format!(
                    "The pack {name} has changed or gone, so its tools are left out. /pack run {name} asks again."
                ));
            }
            self.set(&name, runtime, workspace);
        }
    }

    /// Gives what the model should hear of it.
    pub(super) fn activate(&self, runtime: Runtime, call: &Call<'_>) -> Result<String> {
        let workspace = call.workspace;
        let name = runtime.pack.name.clone();
        if !runtime.is_approved(&workspace.config()) {
            let question = Question {
                title: format!("Let the pack {name} run its program?"),
                subject: runtime.describe(),
                reason: "It runs on the draft, as the agent's commands do. You are asked again if the pack changes."
                    .to_owned(),
                allow: "approve".to_owned(),
                deny: "deny".to_owned(),
                ..Question::default()
            };
            match workspace.ask(question, call.cancel) {
                answer if answer.allows() => runtime.approve(&workspace.config())?,
                Answer::Unattended => bail!(runtime.needs_approval()),
                _ => bail!("The user did not approve this pack. Go on without it."),
            }
        }
        let confined = workspace.permit(Act::Trusted(&runtime.pack.path), call.cancel)?;
        let output = runtime.send("activate", None, Permit { confined, ..call.into() })?;
        ensure!(output.ok, "The pack {name} did not start: {}", output.text);
        let tools = runtime
            .manifest
            .tools
            .iter()
            .map(|tool| format!("\n\nThrough call_tool, you now have {}", json!(tool.spec())));
        let text = format!("\n\n{}{}", output.text, String::from_iter(tools));
        self.set(&name, Some(runtime), workspace);
        Ok(text)
    }

    /// Tells each that the agent is done. Says whether one has given it more to do.
    pub fn idle(&self, workspace: &Workspace, cancel: &CancellationToken) -> bool {
        let active: Vec<Arc<Runtime>> = self.active.lock().values().cloned().collect();
        active.iter().any(|runtime| {
            workspace.log_call("pack", &format!("{}: idle", runtime.pack.name), None, |call| {
                let confined = workspace.permit(Act::Trusted(&runtime.pack.path), cancel)?;
                runtime.send("idle", None, Permit { workspace, call, confined, cancel })
            });
            runtime.go_on(workspace, cancel)
        })
    }
}
