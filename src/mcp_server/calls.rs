//! What each of the server's tools does, and who may call it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::grants::{self, Grants, Scope};
use super::limits::{Limits, Recent};
use crate::config::{Approval, Asking, Config, Profile, spelling};
use crate::error::{ErrorCode, Failure};
use crate::extensions::plugins::Plugin;
use crate::journal::{SessionFile, audit_call, record_in_project};
use crate::model::Search;
use crate::protocol::{Decider, Event};
use crate::repo::Project;
use crate::session::{Review, Setup, Shared, failure};
use crate::stage::{self, StageOptions};
use crate::tools::parameters;
use crate::workspace::SecretFilter;

const TOOL_CALL: &str = "galley.tool_call";
const PLUGIN_INVOKE: &str = "plugin.invoke";
const MAX_GRANTS: usize = 1_000;

type Parameters = &'static [(&'static str, &'static str, &'static str)];

/// Each tool, what it does, and its parameters, of which the first is required.
const TOOLS: [(&str, &str, Parameters); 9] = [
    ("galley.tool_list", "List the tools that galley.tool_call takes.", &[]),
    (
        TOOL_CALL,
        "Read, edit, run a confined command, or check, apply and commit a patch.",
        &[("name", "string", ""), ("args", "object", "")],
    ),
    (PLUGIN_INVOKE, "Run a WASM plugin.", &[("id", "string", ""), ("payload", "object", "")]),
    ("echo", "Give the text back.", &[("text", "string", "")]),
    ("server.policy", "Show the profile, each tool's policy, and the limits.", &[]),
    ("server.health", "Show the uptime, and what the server depends on.", &[]),
    ("server.stats", "Count the calls so far.", &[]),
    ("server.stats.reset", "Start counting again.", &[]),
    (
        "server.approve",
        "Grant a tool, if the operator allows that.",
        &[("name", "string", ""), ("scope", "string", "once, session or always")],
    ),
];

#[derive(Clone, Copy, Default, Serialize)]
struct Count {
    calls: u64,
    ok: u64,
    errors: u64,
}

pub struct Server {
    pub limits: Limits,
    pub audits: bool,
    pub dump_folder: Option<PathBuf>,
    /// The operator's `--yes`.
    yes: bool,
    /// The user has chosen the approval mode that ignores it.
    is_strict: bool,
    project: Project,
    guard: SecretFilter,
    started: Instant,
    recent: Mutex<Recent>,
    counts: Mutex<BTreeMap<&'static str, Count>>,
    grants: Mutex<Grants>,
}

fn text_in<'a>(arguments: &'a Value, name: &str) -> Result<&'a str, Failure> {
    arguments[name]
        .as_str()
        .ok_or_else(|| Failure::new(ErrorCode::InvalidArguments, format!("`{name}` must be a string")))
}

/// A whole tool, or after a colon one inside it.
pub fn can_be_granted(name: &str) -> bool {
    name.len() <= 200 && TOOLS.iter().any(|(known, ..)| name.split(':').next() == Some(known))
}

impl Server {
    pub fn new(project: Project, mut config: Config, yes: bool, limits: Limits) -> Self {
        let is_chosen =
            config.entries().iter().any(|entry| entry.key == "policy.approval" && entry.source != "default");
        let approval = &mut config.settings.policy.approval;
        let is_strict = is_chosen && *approval == Approval::Untrusted;
        // The server does the asking, so a call that it lets through is not asked about again.
        *approval = Approval::OnRequest.max(*approval);
        let (recent, counts, grants) = Default::default();
        Self {
            limits,
            audits: true,
            dump_folder: None,
            yes,
            is_strict,
            project,
            guard: SecretFilter::new(config),
            started: Instant::now(),
            recent,
            counts,
            grants,
        }
    }

    fn shown(&self, tool: &str) -> String {
        tool.replacen("galley.", self.guard.config().inputs.others.tool_prefix, 1)
    }

    fn known(&self, name: &str) -> Option<&'static str> {
        let name = (self.guard.config().inputs.others.own_tool_name)(name);
        TOOLS.iter().map(|(known, ..)| *known).find(|known| *known == name)
    }

    pub(super) fn tools(&self) -> Vec<Value> {
        let tool = |(name, description, list): (&str, &str, Parameters)| json!({"name": self.shown(name), "description": self.shown(description), "inputSchema": parameters(1, list)});
        TOOLS.map(tool).into()
    }

    pub(super) fn does_work(&self, name: &str) -> bool {
        self.known(name).is_some_and(|tool| [TOOL_CALL, PLUGIN_INVOKE].contains(&tool))
    }

    /// For a tool, or one inside it.
    fn asking(&self, names: &[&str]) -> Asking {
        let config = self.guard.config();
        let tool = names.last().copied().unwrap_or_default();
        let set = |name: &&str| {
            config
                .settings
                .mcp
                .approvals
                .iter()
                .find(|(key, _)| (config.inputs.others.own_tool_name)(key) == *name)
                .map(|(_, asking)| *asking)
        };
        names.iter().find_map(set).filter(|_| !tool.starts_with("server.")).unwrap_or(
            match (tool, config.settings.mcp.profile) {
                (TOOL_CALL | PLUGIN_INVOKE, _) if self.is_strict => Asking::Untrusted,
                (TOOL_CALL, Some(Profile::Std)) | (PLUGIN_INVOKE, Some(Profile::Danger)) => Asking::OnFailure,
                (TOOL_CALL, Some(Profile::Danger)) => Asking::Never,
                (TOOL_CALL | PLUGIN_INVOKE, _) => Asking::OnRequest,
                _ => Asking::Never,
            },
        )
    }

    pub fn policy(&self) -> Value {
        let settings = &self.guard.config().settings.mcp;
        let inner = settings
            .approvals
            .iter()
            .filter(|(name, _)| name.contains(':'))
            .map(|(name, asking)| (name.clone(), *asking));
        let tools: BTreeMap<String, Asking> =
            TOOLS.iter().map(|(name, ..)| (self.shown(name), self.asking(&[name]))).chain(inner).collect();
        let audit = json!({"enabled": self.audits, "path": self.project.own_path("journal.jsonl").to_string_lossy()});
        json!({"profile": settings.profile.map_or("none".to_owned(), spelling), "tools": tools, "limits": self.limits, "audit": audit})
    }

    /// The checks that take no time.
    pub(super) fn admit(&self, name: &str, arguments: &Value) -> Result<(), Failure> {
        let tool = self
            .known(name)
            .ok_or_else(|| Failure::new(ErrorCode::UnknownTool, "there is no such tool; tools/list has them"))?;
        if arguments.to_string().len() > self.limits.max_json_kb.saturating_mul(1_024) {
            return Err(Failure::new(
                ErrorCode::PayloadTooLarge,
                format!("the arguments are over {} KiB (--max-json-kb); send less", self.limits.max_json_kb),
            ));
        }
        if tool.starts_with("server.") { Ok(()) } else { self.recent.lock().admit(tool, &self.limits, Instant::now()) }
    }

    /// Answers, counts and records a call, also one that `admit` has `refused`.
    pub(super) fn call(
        &self,
        name: &str,
        arguments: &Value,
        refused: Option<Failure>,
        cancel: &CancellationToken,
    ) -> Value {
        let tool = self.known(name).unwrap_or("unknown");
        let began = Instant::now();
        let work = || {
            let answer = refused.map_or_else(|| self.answer(tool, arguments, cancel), |refusal| Err(refusal.into()));
            let mut answer = answer.unwrap_or_else(|error| failure(&error));
            if answer["ok"] != true && began.elapsed().as_secs() >= self.limits.timeout_secs {
                let message = format!("the call was stopped after {} s (--timeout-secs)", self.limits.timeout_secs);
                answer = failure(&Failure::new(ErrorCode::TimedOut, message).into());
            }
            answer
        };
        let place = (&self.project, &*self.guard.config().inputs.folders.data);
        let answer = if self.audits {
            audit_call(place, (name, arguments), &self.guard.scrubber(&self.project), work)
                .unwrap_or_else(|error| failure(&error))
        } else {
            work()
        };
        if tool != "server.stats.reset" {
            let mut counts = self.counts.lock();
            let is_ok = answer["ok"] == true;
            let count = counts.entry(tool).or_default();
            *count = Count {
                calls: count.calls + 1,
                ok: count.ok + u64::from(is_ok),
                errors: count.errors + u64::from(!is_ok),
            };
        }
        answer
    }

    fn answer(&self, tool: &'static str, arguments: &Value, cancel: &CancellationToken) -> Result<Value> {
        let inner = (tool == TOOL_CALL).then(|| text_in(arguments, "name")).transpose()?;
        ensure!(
            !inner.is_some_and(|inner| inner.starts_with("server.")),
            Failure::new(ErrorCode::ServerToolProxyDenied, "call the server's own tools directly")
        );
        let inner_name = inner.map(|inner| format!("{tool}:{inner}"));
        let names: Vec<&str> = inner_name.as_deref().into_iter().chain([tool]).collect();
        let asking = self.asking(&names);
        let is_approved =
            || Ok::<_, anyhow::Error>((self.yes && asking != Asking::Untrusted) || self.spend_grant(&names)?);
        let message = format!(
            "approval required: a person can run `galley mcp grant {}`, or start the server with --yes",
            self.shown(names[0])
        );
        ensure!(
            matches!(asking, Asking::Never | Asking::OnFailure) || is_approved()?,
            Failure::new(ErrorCode::ApprovalRequired, &message)
        );

        let mut answer = match (tool, inner) {
            (_, Some(inner)) => self.call_inner(inner, &arguments["args"], cancel)?,
            ("galley.tool_list", _) => {
                json!({"ok": true, "tools": self.session(Config::clone(self.guard.config()), Box::new(drop)).outside_tools(cancel)})
            }
            (PLUGIN_INVOKE, _) => {
                let plugin = Plugin::with_id(self.guard.config(), text_in(arguments, "id")?)?;
                let payload = arguments.get("payload").cloned().unwrap_or(json!({}));
                self.in_session(Config::clone(self.guard.config()), |session| {
                    session.invoke_plugin(plugin, &payload, cancel)
                })
            }
            ("echo", _) => json!({"ok": true, "text": self.guard.user_redactor().redact(text_in(arguments, "text")?)}),
            ("server.policy", _) => json!({"ok": true, "policy": self.policy()}),
            ("server.health", _) => json!({"ok": true, "health": self.health()}),
            ("server.approve", _) => self.approve(arguments)?,
            _ => json!({"ok": true, "stats": self.stats(tool == "server.stats.reset")}),
        };
        if asking == Asking::OnFailure && answer["ok"] != true && !is_approved()? {
            answer["error"][ErrorCode::ApprovalRequired.name()] = true.into();
            answer["error"]["phase"] = "post".into();
        }
        Ok(answer)
    }

    /// The inner tool's grant is used first.
    fn spend_grant(&self, names: &[&str]) -> Result<bool> {
        grants::with_stored(&self.project, |stored| {
            names.iter().any(|name| grants::spend(&mut self.grants.lock(), name) || grants::spend(stored, name))
        })
    }

    fn approve(&self, arguments: &Value) -> Result<Value> {
        let name = (self.guard.config().inputs.others.own_tool_name)(text_in(arguments, "name")?);
        let scope = Scope::deserialize(arguments.get("scope").unwrap_or(&"once".into()))
            .map_err(|_| Failure::new(ErrorCode::InvalidArguments, "`scope` is once, session or always"))?;
        ensure!(can_be_granted(&name), Failure::new(ErrorCode::UnknownTool, "there is no such tool to grant"));
        let asking = self.asking(&[&name, name.split(':').next().unwrap_or_default()]);
        let message =
            format!("a caller cannot approve itself; a person can run `galley mcp grant {}`", self.shown(&name));
        ensure!(self.yes && asking != Asking::Untrusted, Failure::new(ErrorCode::ApprovalRequired, message));
        let add = |grants: &mut Grants| (grants.len() < MAX_GRANTS).then(|| grants.insert(name.clone(), scope));
        if scope == Scope::Always { grants::with_stored(&self.project, add)? } else { add(&mut self.grants.lock()) }
            .context("there are too many grants")?;
        if self.audits {
            let event = Event::Granted { name: name.clone(), scope: Some(spelling(scope)), by: Decider::Policy };
            record_in_project(&self.project, &self.guard.config().inputs.folders.data, event)?;
        }
        Ok(json!({"ok": true, "name": self.shown(&name), "scope": scope}))
    }

    /// One for each call. A call that has come this far is approved, so its changes are accepted.
    fn session(&self, config: Config, sink: crate::journal::Sink) -> Shared {
        let project = self.project.clone();
        let session = SessionFile::on_request(&self.project);
        Shared::open(
            Setup {
                project,
                config,
                session,
                review: Review::default(),
                model: None,
                search: Search::for_command_line(),
                yes: true,
                attended: false,
            },
            sink,
        )
    }

    fn call_inner(&self, name: &str, arguments: &Value, cancel: &CancellationToken) -> Result<Value> {
        let mut config = Config::clone(self.guard.config());
        let arguments = if arguments.is_null() { &json!({}) } else { arguments };
        for (variable, value) in arguments["env"].as_object().into_iter().flatten() {
            let message = format!("the variable {variable} is not in `[secrets] env_allow`");
            ensure!(
                config.settings.secrets.env_allow.contains(variable),
                Failure::new(ErrorCode::SecretsEnvDenied, message)
            );
            config
                .settings
                .sandbox
                .env
                .push(format!("{variable}={}", value.as_str().map_or(value.to_string(), str::to_owned)));
        }
        Ok(self.in_session(config, |session| session.call_from_outside(name, arguments, cancel)))
    }

    fn in_session(&self, config: Config, work: impl FnOnce(&Shared) -> Value) -> Value {
        let log = Arc::new(Mutex::new(String::new()));
        let scrubber = || Mutex::new(crate::journal::EventScrubber::new(self.guard.scrubber(&self.project)));
        let dump = self.dump_folder.as_ref().map(|_| (log.clone(), scrubber()));
        let keep = move |record: Arc<crate::protocol::Record>| {
            if let Some((log, scrubber)) = &dump
                && let Some(event) = crate::journal::record_json(&scrubber.lock().record(&record))
            {
                *log.lock() += &format!("{event}\n");
            }
        };
        let session = self.session(config, Box::new(keep));
        let answer = work(&session);
        session.close();
        if let Some(folder) = &self.dump_folder {
            let stem = folder.join(format!("child_{}", jiff::Timestamp::now().as_nanosecond()));
            let files = [("stdout.log", format!("{answer}\n")), ("stderr.log", log.lock().clone())];
            // A dump is for debugging, and must not cost the answer.
            files.iter().for_each(|(kind, text)| {
                drop(crate::repo::write_atomically(&stem.with_extension(kind), text.as_bytes()))
            });
        }
        answer
    }

    fn health(&self) -> Value {
        let options = StageOptions {
            settings: self.guard.config().settings.clone(),
            folders: self.guard.config().inputs.folders.clone(),
        };
        let has_git = crate::repo::git::GitCommand::new(&self.project.root, &["--version"]).output().is_ok();
        let dependencies = json!({"git": has_git, "sandbox": stage::probe(&self.project, &options)});
        json!({"version": env!("CARGO_PKG_VERSION"), "uptime_secs": self.started.elapsed().as_secs(), "dependencies": dependencies})
    }

    fn stats(&self, resets: bool) -> Value {
        let mut counts = self.counts.lock();
        if resets {
            counts.clear();
        }
        let sum = |part: fn(&Count) -> u64| counts.values().map(part).sum();
        let totals =
            Count { calls: sum(|count| count.calls), ok: sum(|count| count.ok), errors: sum(|count| count.errors) };
        json!({"totals": totals, "per_tool": counts.iter().map(|(tool, count)| (self.shown(tool), *count)).collect::<BTreeMap<_, _>>()})
    }
}
