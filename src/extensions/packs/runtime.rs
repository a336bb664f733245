//! A pack's `runtime.json`: a program that gives tools, keeps state, and can steer the agent.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Pack;
use crate::cancel;
use crate::config::{Config, Seconds, read_text};
use crate::error::{ErrorCode, Failure};
use crate::extensions::description::ToolDescription;
use crate::extensions::program::{FileChanges, Program, ProgramCall, ProgramRunner};
use crate::journal::Recorder;
use crate::policy::Act;
use crate::protocol::{Answer, Event, Level, PackState, Question};
use crate::repo::{Project, write_atomically};
use crate::stage::Command;
use crate::tools::FromWorkspace;
use crate::workspace::{Approvals, CallLog, Inbox, Output, Questions, SharedConfig, Warnings, Workspace};

const MAX_STATE_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 256 << 10;
const MAX_EFFECTS: usize = 16;
const MAX_CONTINUATIONS: u32 = 1_000;
const MAX_DELAY: Duration = Duration::from_secs(30);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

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
    tools: Vec<ToolDescription>,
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

/// Why the program is run.
#[derive(Clone, Copy)]
pub(super) enum PackEvent<'a> {
    /// The model has loaded the pack.
    Activate,
    /// The agent is done.
    Idle,
    Tool {
        tool: &'a ToolDescription,
        input: &'a Value,
    },
}

/// What a pack has asked the agent to do next.
struct Continuation {
    prompt: String,
    delay: Duration,
}

/// What packs need of the workspace.
#[derive(Clone, Copy)]
pub struct PackContext<'a> {
    pub(super) project: &'a Project,
    pub(super) recorder: &'a Recorder,
    pub(super) config: &'a SharedConfig,
    pub(super) warnings: &'a Warnings,
    pub(super) inbox: &'a Inbox,
    pub(super) calls: &'a CallLog,
    pub(super) questions: &'a Questions,
    pub(super) approvals: &'a Approvals,
    pub(super) programs: ProgramRunner<'a>,
}

impl<'a> FromWorkspace<'a> for PackContext<'a> {
    fn from_workspace(workspace: &'a Workspace) -> Self {
        let Workspace { project, recorder, config, warnings, inbox, calls, questions, approvals, .. } = workspace;
        let programs = ProgramRunner::from_workspace(workspace);
        Self { project, recorder, config, warnings, inbox, calls, questions, approvals, programs }
    }
}

pub struct Runtime {
    pack: Pack,
    manifest: Manifest,
    /// Of all the pack's files. An approval is for exactly these.
    fingerprint: String,
    continuation: Mutex<Option<Continuation>>,
}

impl Runtime {
    /// `None` if the pack has no `runtime.json`.
    pub fn load(pack: &Pack) -> Result<Option<Self>> {
        let manifest =
            read_manifest(pack).with_context(|| format!("the runtime.json of {} cannot be used", pack.name))?;
        Ok(manifest.map(|manifest| Self {
            pack: pack.clone(),
            manifest,
            fingerprint: pack.file.fingerprint(),
            continuation: Mutex::default(),
        }))
    }

    pub(super) fn name(&self) -> &str {
        &self.pack.name
    }

    pub(super) fn tools(&self) -> &[ToolDescription] {
        &self.manifest.tools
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
        Failure::new(ErrorCode::ApprovalRequired, message)
    }

    fn ask_for_approval(&self, context: PackContext<'_>, cancel: &CancellationToken) -> Result<()> {
        let question = Question {
            title: format!("Let the pack {} run its program?", self.name()),
            subject: self.describe(),
            reason: "It runs on the draft, as the agent's commands do. You are asked again if the pack changes."
                .to_owned(),
            allow: "approve".to_owned(),
            deny: "deny".to_owned(),
            ..Question::default()
        };
        match context.questions.ask(question, cancel) {
            answer if answer.allows() => self.approve(&context.config.get()),
            Answer::Unattended => bail!(self.needs_approval()),
            Answer::Withdrawn => bail!(Failure::not_run()),
            _ => bail!("The user did not approve this pack. Go on without it."),
        }
    }

    /// Starts the pack, after asking the user if it is not approved yet. Returns what it has to tell the model.
    pub(super) fn activate(&self, context: PackContext<'_>, call: u64, cancel: &CancellationToken) -> Result<String> {
        if !self.is_approved(&context.config.get()) {
            self.ask_for_approval(context, cancel)?;
        }
        let confinement = context.approvals.permit(Act::Trusted(&self.pack.path), cancel)?;
        let output = self.run(PackEvent::Activate, context, ProgramCall { call, confinement, cancel })?;
        ensure!(output.ok, "The pack {} did not start: {}", self.name(), output.text);
        Ok(output.text)
    }

    /// Tells the pack that the agent is done, as an entry of Logs. Returns whether it has given the agent more to do.
    pub(super) fn on_idle(&self, context: PackContext<'_>, cancel: &CancellationToken) -> bool {
        context.calls.record("pack", &format!("{}: idle", self.name()), |call| {
            let confinement = context.approvals.permit(Act::Trusted(&self.pack.path), cancel)?;
            self.run(PackEvent::Idle, context, ProgramCall { call, confinement, cancel })
        });
        let Some(Continuation { prompt, delay }) = self.continuation.lock().take() else { return false };
        let Some(saved) = self.saved_state(context.recorder) else { return false };
        let pack = self.pack.name.clone();
        let limit = self.manifest.max_continuations.min(MAX_CONTINUATIONS);
        if saved.continuations >= limit {
            context.warnings.warn_once(&format!("The pack {pack} has reached its max_continuations of {limit}."));
            return false;
        }
        cancel::sleep(delay, cancel);
        if cancel.is_cancelled() {
            return false;
        }
        context.inbox.tell(&format!("From the pack {pack}: {prompt}"));
        let state = PackState { continuations: saved.continuations + 1, ..saved };
        context.recorder.emit(Event::PackChanged { pack, state });
        true
    }

    fn saved_state(&self, recorder: &Recorder) -> Option<PackState> {
        recorder.read(|state| state.packs.get(self.name()).cloned())
    }

    /// Runs the program once, saves its state, and carries out its effects.
    pub(super) fn run(
        &self,
        event: PackEvent<'_>,
        context: PackContext<'_>,
        program_call: ProgramCall<'_>,
    ) -> Result<Output> {
        let name = self.name();
        ensure!(
            self.pack.file.fingerprint() == self.fingerprint,
            "The pack {name} has changed. Load it again with skill."
        );
        let saved = self.saved_state(context.recorder);
        let old_state = saved.clone().unwrap_or(PackState { state: json!({}), continuations: 0 });
        let request = self.request(event, &old_state, context);
        ensure!(request.to_string().len() <= MAX_MESSAGE_BYTES, "A message to a pack may hold 256 KiB. Send less.");

        let reply = context.programs.run(self.program(event), &request, program_call)?;
        let reply: Reply = serde_json::from_value(reply).context("Its answer does not fit the protocol")?;
        ensure!(reply.version == 1, "Its answer must have the version 1.");
        ensure!(
            reply.effects.len() <= MAX_EFFECTS,
            "Its answer has more than {MAX_EFFECTS} effects, so none is carried out."
        );
        let state = PackState { state: reply.state.unwrap_or(old_state.state), ..old_state };
        ensure!(
            state.state.to_string().len() <= MAX_STATE_BYTES,
            "Its state is over 64 KiB, so the earlier one is kept."
        );
        if saved.as_ref() != Some(&state) {
            context.recorder.emit(Event::PackChanged { pack: name.to_owned(), state });
        }
        for effect in reply.effects {
            self.carry_out(effect, context);
        }
        Ok(Output { ok: !reply.is_error, ..Output::new("", reply.content.unwrap_or_default()) })
    }

    fn request(&self, event: PackEvent<'_>, saved: &PackState, context: PackContext<'_>) -> Value {
        let (name, tool, input) = match event {
            PackEvent::Activate => ("activate", None, None),
            PackEvent::Idle => ("idle", None, None),
            PackEvent::Tool { tool, input } => ("tool", Some(&tool.name), Some(input)),
        };
        context.recorder.read(|state| {
            json!({
                "version": 1,
                "event": name,
                "pack": self.name(),
                "session_id": state.session,
                "cwd": context.project.root.to_string_lossy(),
                "state": saved.state,
                "context": {
                    "turn_id": format!("turn-{}", state.stats.turns),
                    "iteration": saved.continuations,
                    "history_messages": state.conversation.len(),
                    "compacted": !state.pinned.recap.is_empty(),
                },
                "tool": tool,
                "input": input,
            })
        })
    }

    fn program(&self, event: PackEvent<'_>) -> Program<'_> {
        let folder = self.pack.file.folder();
        let mut words = vec![folder.join(&self.manifest.command).to_string_lossy().into_owned()];
        words.extend(self.manifest.args.iter().cloned());
        let mut command =
            Command::program(words, self.manifest.timeout_seconds.map_or(DEFAULT_TIMEOUT, Duration::from));
        for name in ["GALLEY_PACK_DIR", "DEXT_PACK_DIR"] {
            command.extras.variables.push((name.to_owned(), folder.display().to_string()));
        }
        let changes = match event {
            PackEvent::Tool { tool, .. } => FileChanges::for_risk(tool.risk),
            PackEvent::Activate | PackEvent::Idle => FileChanges::Discarded,
        };
        Program { command, folder, changes, max_answer_bytes: MAX_MESSAGE_BYTES }
    }

    fn carry_out(&self, effect: Effect, context: PackContext<'_>) {
        match effect {
            Effect::Steer { text } => context.inbox.tell(&format!("From the pack {}: {text}", self.name())),
            Effect::View { title, markdown } => context.recorder.notice(Level::Info, format!("{title}\n{markdown}")),
            Effect::Continue { prompt, delay_ms } => {
                let delay = Duration::from_millis(delay_ms.unwrap_or(0)).min(MAX_DELAY);
                *self.continuation.lock() = Some(Continuation { prompt, delay });
            }
        }
    }
}

fn read_manifest(pack: &Pack) -> Result<Option<Manifest>> {
    let folder = pack.file.folder();
    let Some(text) = read_text(&folder.join("runtime.json"))? else { return Ok(None) };
    let manifest: Manifest = serde_json::from_str(&text)?;
    ensure!(manifest.version == 1, "its version is {}, and Galley knows 1", manifest.version);
    ensure!(manifest.tools.iter().all(|tool| !tool.name.trim().is_empty()), "one of its tools has no name");
    let is_inside = manifest.command.is_relative() && manifest.command.iter().all(|part| part != "..");
    ensure!(is_inside && folder.join(&manifest.command).is_file(), "its command must be a file inside the pack");
    Ok(Some(manifest))
}
