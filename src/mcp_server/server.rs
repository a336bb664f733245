//! Admits, answers, counts and records the calls of the server's tools.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::catalog::{ServerTool, as_listed, can_be_granted, own_name};
use super::grants::Scope;
use super::limits::{Limits, RateLimiter};
use super::permissions::Permissions;
use super::session::{self, Dump};
use crate::config::{Config, GrantMode, spelling};
use crate::error::{ErrorCode, Failure};
use crate::extensions::plugins::Plugin;
use crate::journal::{audit_call, record_in_project};
use crate::protocol::{Decider, Event};
use crate::repo::Project;
use crate::repo::git::GitCommand;
use crate::session::OneShot;
use crate::session::workflows::tool_call::{error_answer, error_code};
use crate::stage::{self, StageOptions};
use crate::workspace::SecretFilter;

pub struct Options {
    pub limits: Limits,
    /// The operator's `--yes`.
    pub yes: bool,
    /// Whether calls and grants go into the project's journal.
    pub audits: bool,
    /// Where each call's answer and events are saved.
    pub dump_folder: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Count {
    calls: u64,
    ok: u64,
    errors: u64,
}

pub struct Server {
    project: Project,
    config: Config,
    options: Options,
    secrets: SecretFilter,
    permissions: Permissions,
    started: Instant,
    rate_limiter: Mutex<RateLimiter>,
    /// By tool.
    counts: Mutex<BTreeMap<&'static str, Count>>,
}

impl Server {
    pub fn new(project: Project, config: Config, options: Options) -> Self {
        Self {
            secrets: SecretFilter::new(config.clone()),
            permissions: Permissions::new(project.clone(), config.clone(), options.yes),
            started: Instant::now(),
            rate_limiter: Mutex::default(),
            counts: Mutex::default(),
            project,
            config,
            options,
        }
    }

    fn tool(&self, listed_name: &str) -> Option<ServerTool> {
        ServerTool::named(&own_name(&self.config, listed_name))
    }

    pub(super) fn list_tools(&self) -> Vec<Value> {
        let describe = |tool: ServerTool| {
            json!({
                "name": as_listed(&self.config, tool.name()),
                "description": as_listed(&self.config, tool.description()),
                "inputSchema": tool.schema(),
            })
        };
        ServerTool::ALL.map(describe).into()
    }

    pub(super) fn call_timeout(&self) -> Duration {
        Duration::from_secs(self.options.limits.timeout_secs)
    }

    pub fn describe_policy(&self) -> Value {
        let settings = &self.config.settings.mcp;
        let mut tools = BTreeMap::new();
        for tool in ServerTool::ALL {
            tools.insert(as_listed(&self.config, tool.name()), self.permissions.grant_mode(tool, tool.name()));
        }
        let inner_tools = settings.approvals.iter().filter(|(name, _)| name.contains(':'));
        tools.extend(inner_tools.map(|(name, grant_mode)| (name.clone(), *grant_mode)));
        json!({
            "profile": settings.profile.map_or("none".to_owned(), spelling),
            "tools": tools,
            "limits": self.options.limits,
            "audit": {"enabled": self.options.audits, "path": self.project.own_path("journal.jsonl").to_string_lossy()},
        })
    }

    /// The checks that take no time. Returns the tool that `name` means.
    pub(super) fn admit(&self, name: &str, arguments: &Value) -> Result<ServerTool, Failure> {
        let limits = &self.options.limits;
        let Some(tool) = self.tool(name) else {
            return Err(Failure::new(ErrorCode::UnknownTool, "there is no such tool; tools/list has them"));
        };
        if arguments.to_string().len() > limits.max_json_kb.saturating_mul(1_024) {
            let message = format!("the arguments are over {} KiB (--max-json-kb); send less", limits.max_json_kb);
            return Err(Failure::new(ErrorCode::PayloadTooLarge, message));
        }
        if !tool.is_about_the_server() {
            self.rate_limiter.lock().admit(tool.name(), limits, Instant::now())?;
        }
        Ok(tool)
    }

    /// `admitted` is what `admit` returned. A call that it refused is counted and recorded too.
    pub(super) fn call(
        &self,
        name: &str,
        arguments: &Value,
        admitted: Result<ServerTool, Failure>,
        cancel: &CancellationToken,
    ) -> Value {
        let began = Instant::now();
        let work = || {
            let answer = admitted.map_err(Into::into).and_then(|tool| self.answer_if_approved(tool, arguments, cancel));
            let answer = answer.unwrap_or_else(|error| error_answer(&error));
            if error_code(&answer).is_none() || began.elapsed() < self.call_timeout() {
                return answer;
            }
            let message = format!("the call was stopped after {} s (--timeout-secs)", self.options.limits.timeout_secs);
            error_answer(&Failure::new(ErrorCode::TimedOut, message).into())
        };
        let answer = if self.options.audits {
            let user_data = &self.config.inputs.folders.data;
            let audited =
                audit_call(&self.project, user_data, name, arguments, &self.secrets.scrubber(&self.project), work);
            audited.unwrap_or_else(|error| error_answer(&error))
        } else {
            work()
        };
        self.count(self.tool(name), &answer);
        answer
    }

    fn count(&self, tool: Option<ServerTool>, answer: &Value) {
        let name = tool.map_or("unknown", ServerTool::name);
        let code = error_code(answer);
        tracing::debug!(tool = name, ?code, "answered an MCP call");
        if tool == Some(ServerTool::StatsReset) {
            return;
        }
        let mut counts = self.counts.lock();
        let count = counts.entry(name).or_default();
        count.calls += 1;
        match code {
            None => count.ok += 1,
            Some(_) => count.errors += 1,
        }
    }

    fn answer_if_approved(&self, tool: ServerTool, arguments: &Value, cancel: &CancellationToken) -> Result<Value> {
        let mut name = tool.name().to_owned();
        if tool == ServerTool::ToolCall {
            let inner = text_in(arguments, "name")?;
            if inner.starts_with("server.") {
                bail!(Failure::new(ErrorCode::ServerToolProxyDenied, "call the server's own tools directly"));
            }
            name += &format!(":{inner}");
        }
        let grant_mode = self.permissions.grant_mode(tool, &name);
        let asks_first = !matches!(grant_mode, GrantMode::Never | GrantMode::OnFailure);
        if asks_first && !self.permissions.take_approval(tool, &name)? {
            let message = format!(
                "approval required: a person can run `galley mcp grant {}`, or start the server with --yes",
                as_listed(&self.config, &name)
            );
            bail!(Failure::new(ErrorCode::ApprovalRequired, message));
        }
        let mut answer = self.answer(tool, arguments, cancel)?;
        let asks_now = grant_mode == GrantMode::OnFailure && error_code(&answer).is_some();
        if asks_now && !self.permissions.take_approval(tool, &name)? {
            answer["error"][ErrorCode::ApprovalRequired.name()] = true.into();
            answer["error"]["phase"] = "post".into();
        }
        Ok(answer)
    }

    fn answer(&self, tool: ServerTool, arguments: &Value, cancel: &CancellationToken) -> Result<Value> {
        Ok(match tool {
            ServerTool::ToolCall => self.call_inner_tool(text_in(arguments, "name")?, &arguments["args"], cancel)?,
            ServerTool::ToolList => {
                let session = session::open(&self.project, self.config.clone(), Box::new(drop), cancel);
                json!({"ok": true, "tools": session.list_tools()})
            }
            ServerTool::PluginInvoke => {
                let plugin = Plugin::with_id(&self.config, text_in(arguments, "id")?)?;
                let payload = arguments.get("payload").cloned().unwrap_or(json!({}));
                self.in_session(self.config.clone(), cancel, |session| session.invoke_plugin(plugin, &payload))
            }
            ServerTool::Echo => {
                json!({"ok": true, "text": self.secrets.user_redactor().redact(text_in(arguments, "text")?)})
            }
            ServerTool::Policy => json!({"ok": true, "policy": self.describe_policy()}),
            ServerTool::Health => json!({"ok": true, "health": self.health()}),
            ServerTool::Stats => json!({"ok": true, "stats": self.stats()}),
            ServerTool::StatsReset => {
                self.counts.lock().clear();
                json!({"ok": true, "stats": self.stats()})
            }
            ServerTool::Approve => self.approve(arguments)?,
        })
    }

    fn approve(&self, arguments: &Value) -> Result<Value> {
        let name = own_name(&self.config, text_in(arguments, "name")?);
        let scope = Scope::deserialize(arguments.get("scope").unwrap_or(&"once".into()))
            .map_err(|_| Failure::new(ErrorCode::InvalidArguments, "`scope` is once, session or always"))?;
        let Some(tool) = ServerTool::of_grant(&name).filter(|_| can_be_granted(&name)) else {
            bail!(Failure::new(ErrorCode::UnknownTool, "there is no such tool to grant"));
        };
        self.permissions.grant(tool, &name, scope)?;
        if self.options.audits {
            let event = Event::Granted { name: name.clone(), scope: Some(spelling(scope)), by: Decider::Policy };
            record_in_project(&self.project, &self.config.inputs.folders.data, event)?;
        }
        Ok(json!({"ok": true, "name": as_listed(&self.config, &name), "scope": scope}))
    }

    fn call_inner_tool(&self, name: &str, arguments: &Value, cancel: &CancellationToken) -> Result<Value> {
        let mut config = self.config.clone();
        let arguments = if arguments.is_null() { &json!({}) } else { arguments };
        for (variable, value) in arguments["env"].as_object().into_iter().flatten() {
            let message = format!("the variable {variable} is not in `[secrets] env_allow`");
            let is_allowed = config.settings.secrets.env_allow.contains(variable);
            ensure!(is_allowed, Failure::new(ErrorCode::SecretsEnvDenied, message));
            let value = value.as_str().map_or(value.to_string(), str::to_owned);
            config.settings.sandbox.env.push(format!("{variable}={value}"));
        }
        Ok(self.in_session(config, cancel, |session| session.call_tool(name, arguments)))
    }

    fn in_session(&self, config: Config, cancel: &CancellationToken, work: impl FnOnce(&OneShot) -> Value) -> Value {
        let Some(folder) = &self.options.dump_folder else {
            return work(&session::open(&self.project, config, Box::new(drop), cancel));
        };
        let dump = Dump::default();
        let answer =
            work(&session::open(&self.project, config, dump.sink(self.secrets.scrubber(&self.project)), cancel));
        dump.save(folder, &answer);
        answer
    }

    fn health(&self) -> Value {
        let options =
            StageOptions { settings: self.config.settings.clone(), folders: self.config.inputs.folders.clone() };
        let has_git = GitCommand::new(&self.project.root, &["--version"]).output().is_ok();
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "uptime_secs": self.started.elapsed().as_secs(),
            "dependencies": {"git": has_git, "sandbox": stage::probe(&self.project, &options)},
        })
    }

    fn stats(&self) -> Value {
        let mut totals = Count::default();
        let mut per_tool = BTreeMap::new();
        for (tool, count) in self.counts.lock().iter() {
            totals.calls += count.calls;
            totals.ok += count.ok;
            totals.errors += count.errors;
            per_tool.insert(as_listed(&self.config, tool), *count);
        }
        json!({"totals": totals, "per_tool": per_tool})
    }
}

fn text_in<'a>(arguments: &'a Value, name: &str) -> Result<&'a str, Failure> {
    let not_a_string = || Failure::new(ErrorCode::InvalidArguments, format!("`{name}` must be a string"));
    arguments[name].as_str().ok_or_else(not_a_string)
}
