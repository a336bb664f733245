//! `galley mcp`: the server, its grants, and a client for any server.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::signals::Interrupt;
use crate::cli::status::{Status, wrong_usage};
use crate::config::{Profile, parse_choice, spelling};
use crate::error::ErrorCode;
use crate::extensions::mcp::{Connection, Endpoint};
use crate::journal::record_in_project;
use crate::mcp_server::grants::{self, Scope};
use crate::mcp_server::{self, Limits, Options, Server};
use crate::protocol::{Decider, Event};

const MAX_ARGUMENT_BYTES: usize = 16 << 20;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Serve Galley's tools on stdin and stdout
    Serve(Serve),
    /// Call any MCP server, and print {type, payload}
    Call(Call),
    /// Let callers of this project's server use a tool, such as galley.tool_call:shell_exec
    Grant {
        name: String,
        #[arg(long, value_enum, default_value = "always", ignore_case = true)]
        scope: Scope,
    },
    /// List the grants that last
    Grants,
    /// Withdraw one
    Revoke { name: String },
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Serve {
    /// safe, std or danger
    #[arg(long, value_parser = parse_choice::<Profile>)]
    profile: Option<Profile>,
    /// Print the policy, and exit
    #[arg(long)]
    policy_dump: bool,
    /// Keep calls and grants out of the project's journal
    #[arg(long)]
    no_audit: bool,
    /// Redact secrets even if the settings say not to
    #[arg(long)]
    secrets_scan: bool,
    #[command(flatten)]
    limits: Limits,
    /// Keep each call's answer and events here, as child_*.stdout.log and child_*.stderr.log
    #[arg(long, value_name = "DIR")]
    child_dump_dir: Option<PathBuf>,
    /// Stop after this long, with exit code 2
    #[arg(long, value_name = "N")]
    max_runtime_secs: Option<u64>,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Call {
    /// The command that starts the server
    #[arg(long, value_name = "COMMAND", required_unless_present = "url", conflicts_with = "url")]
    cmd: Option<String>,
    /// Or its address
    #[arg(long)]
    url: Option<String>,
    /// Only connect, and list its tools
    #[arg(long, group = "what")]
    handshake_only: bool,
    #[arg(long, group = "what", value_name = "TEXT")]
    echo: Option<String>,
    #[arg(long, group = "what")]
    policy: bool,
    #[arg(long, group = "what")]
    health: bool,
    #[arg(long, group = "what")]
    stats: bool,
    #[arg(long, group = "what")]
    stats_reset: bool,
    /// Call this tool, with the arguments in --json JSON, --json @FILE or --json @-
    #[arg(long, group = "what", value_name = "NAME")]
    call: Option<String>,
    #[arg(long, hide = true, requires = "call", allow_hyphen_values = true)]
    arguments: Option<String>,
    /// The most time for the start, and for the call
    #[arg(long, value_name = "N", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=31_000_000))]
    timeout_secs: u64,
}

/// Only in `mcp call` does `--json` take a value, so there it is read under another name.
pub fn rename_json_flag(words: &mut [OsString]) {
    let Some(start) = words.windows(2).position(|pair| pair == ["mcp", "call"]) else { return };
    for at in start..words.len() {
        let has_value = words.get(at + 1).is_some_and(|next| !next.to_string_lossy().starts_with("--"));
        let Some(rest) = words[at].to_str().and_then(|word| word.strip_prefix("--json")) else { continue };
        if rest.starts_with('=') || (rest.is_empty() && has_value) {
            words[at] = format!("--arguments{rest}").into();
        }
    }
}

pub fn run(context: &Context, command: Command) -> Result<Output> {
    match command {
        Command::Serve(arguments) => serve(context, arguments),
        Command::Call(arguments) => call(context, &arguments),
        Command::Grant { name, scope } => grant(context, &name, scope),
        Command::Grants => list_grants(context),
        Command::Revoke { name } => revoke(context, &name),
    }
}

fn list_grants(context: &Context) -> Result<Output> {
    let grants = grants::with_stored(context.project(), |grants| grants.clone())?;
    let lines: Vec<String> = grants.iter().map(|(name, scope)| format!("{name}  {}", spelling(scope))).collect();
    let text = if lines.is_empty() { "There is no grant.".to_owned() } else { lines.join("\n") };
    Ok(Output::success(&text, json!({"grants": grants})))
}

fn grant(context: &Context, name: &str, scope: Scope) -> Result<Output> {
    let name = (context.config().inputs.compat.own_tool_name)(name);
    ensure!(
        mcp_server::can_be_granted(&name),
        "there is no such tool to grant; name galley.tool_call, galley.tool_call:TOOL or plugin.invoke"
    );
    grants::with_stored(context.project(), |grants| grants.insert(name.clone(), scope))?;
    record_grant(context, &name, Some(scope))?;
    Ok(Output::success(&format!("Granted {name}."), json!({"name": name, "scope": scope})))
}

fn revoke(context: &Context, name: &str) -> Result<Output> {
    let name = (context.config().inputs.compat.own_tool_name)(name);
    let removed = grants::with_stored(context.project(), |grants| grants.remove(&name))?;
    ensure!(removed.is_some(), "there is no grant for {name}; `galley mcp grants` lists them");
    record_grant(context, &name, None)?;
    Ok(Output::success(&format!("Withdrew {name}."), json!({"name": name, "scope": null})))
}

fn record_grant(context: &Context, name: &str, scope: Option<Scope>) -> Result<()> {
    let event = Event::Granted { name: name.to_owned(), scope: scope.map(spelling), by: Decider::User };
    record_in_project(context.project(), context.user_data(), event)?;
    Ok(())
}

fn serve(context: &Context, arguments: Serve) -> Result<Output> {
    context.warn_about_settings();
    let mut config = context.config().clone();
    config.settings.mcp.profile = arguments.profile.or(config.settings.mcp.profile);
    config.settings.secrets.scan |= arguments.secrets_scan;
    let options = Options {
        limits: arguments.limits,
        yes: context.flags().yes,
        audits: !arguments.no_audit,
        dump_folder: arguments.child_dump_dir,
    };
    let server = Server::new(context.project().clone(), config, options);
    if arguments.policy_dump {
        return Ok(Output::json(server.describe_policy()));
    }
    context.confirm_folder()?;
    let closing = Interrupt::listen()?.token().clone();
    let expired = CancellationToken::new();
    if let Some(secs) = arguments.max_runtime_secs {
        let expired = expired.clone();
        let closing = closing.clone();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(secs));
            expired.cancel();
            closing.cancel();
        });
    }
    mcp_server::serve(server, &closing)?;
    if expired.is_cancelled() {
        let problem = "the server has reached its max runtime (--max-runtime-secs), and stops";
        return Ok(Output::silent(Status::RUNTIME_OVER).with_problem(problem));
    }
    Ok(Output::silent(Status::SUCCESS))
}

impl Call {
    /// The tool to call, with its arguments. `None` is only the handshake.
    fn tool(&self) -> Result<Option<(String, Value)>> {
        let server_tools = [
            (self.policy, "server.policy"),
            (self.health, "server.health"),
            (self.stats, "server.stats"),
            (self.stats_reset, "server.stats.reset"),
        ];
        if let Some((_, name)) = server_tools.into_iter().find(|(is_asked_for, _)| *is_asked_for) {
            return Ok(Some((name.to_owned(), json!({}))));
        }
        if let Some(text) = &self.echo {
            return Ok(Some(("echo".to_owned(), json!({"text": text}))));
        }
        let Some(name) = &self.call else { return Ok(None) };
        let given = self.arguments.as_deref().unwrap_or("{}");
        let text = match given.strip_prefix('@') {
            Some(file) => console::read_text("arguments", Path::new(file), MAX_ARGUMENT_BYTES)?,
            None => given.to_owned(),
        };
        match serde_json::from_str::<serde_json::Map<_, _>>(&text) {
            Ok(arguments) => Ok(Some((name.clone(), arguments.into()))),
            Err(error) => bail!(wrong_usage(format!("--json takes a JSON object: {error}"))),
        }
    }
}

fn call(context: &Context, call: &Call) -> Result<Output> {
    let tool = call.tool()?;
    let timeout = Duration::from_secs(call.timeout_secs);
    let cancel = Interrupt::listen()?.token().clone();
    let endpoint = match &call.url {
        Some(url) => Endpoint::Address { url: url.clone(), headers: Default::default() },
        None => Endpoint::Program {
            words: call.cmd.as_deref().and_then(shlex::split).context("--cmd has an unclosed quote")?,
            variables: context.config().inputs.variables.clone(),
            folder: PathBuf::from("."),
        },
    };
    let connection =
        Connection::open(&endpoint, Arc::default(), timeout, &cancel).context("cannot reach the server")?;
    // Listed for a call too, since a tool's schema can ask for headers.
    let tools = connection.tools(timeout, &cancel)?;
    let Some((name, arguments)) = tool else {
        let payload = json!({"ok": true, "server": connection.server_info(), "tools": tools});
        return Ok(Output::json(json!({"type": "handshake", "payload": payload})));
    };
    let result =
        connection.call(&name, &arguments, timeout, &cancel, &|progress| console::tell(progress.trim_end()))?;
    let has_failed = result["isError"] == true;
    let payload = result.get("structuredContent").unwrap_or(&result);
    let status = if payload["error"][ErrorCode::ApprovalRequired.name()] == true {
        Status::of(ErrorCode::ApprovalRequired)
    } else {
        Status::success_if(!has_failed)
    };
    let kind = if has_failed { "tool.error" } else { "tool.result" };
    Ok(Output::json(json!({"type": kind, "payload": payload})).with_status(status))
}
