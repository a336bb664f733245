//! `galley mcp`: the server, its grants, and a client for any server.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::errand::cancel_on_signals;
use super::{APPROVAL_REQUIRED, Context, FAILED, Stop, WRONG_USAGE, console};
use crate::config::{Profile, parse_choice, spelling};
use crate::extensions::mcp::{Connection, Endpoint};
use crate::journal::record_in_project;
use crate::mcp_server::grants::{self, Scope};
use crate::mcp_server::{self, Limits, Server};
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
        if let Some(rest) = words[at]
            .to_str()
            .and_then(|word| word.strip_prefix("--json"))
            .filter(|rest| rest.starts_with('=') || (rest.is_empty() && has_value))
        {
            words[at] = format!("--arguments{rest}").into();
        }
    }
}

pub fn run(context: &Context, command: Command) -> Result<u8> {
    let (name, scope) = match command {
        Command::Serve(arguments) => return serve(context, arguments),
        Command::Call(arguments) => return call(context, &arguments),
        Command::Grants => {
            let grants = grants::with_stored(&context.project, |grants| grants.clone())?;
            let lines: Vec<String> =
                grants.iter().map(|(name, scope)| format!("{name}  {}", spelling(scope))).collect();
            return console::finish(
                context.flags.json,
                &if lines.is_empty() { "There is no grant.".to_owned() } else { lines.join("\n") },
                json!({"grants": grants}),
            );
        }
        Command::Grant { name, scope } => (name, Some(scope)),
        Command::Revoke { name } => (name, None),
    };
    let name = (context.config.inputs.others.own_tool_name)(&name);
    ensure!(
        scope.is_none() || mcp_server::can_be_granted(&name),
        "there is no such tool to grant; name galley.tool_call, galley.tool_call:TOOL or plugin.invoke"
    );
    let earlier = grants::with_stored(&context.project, |grants| match scope {
        Some(scope) => grants.insert(name.clone(), scope),
        None => grants.remove(&name),
    })?;
    ensure!(scope.or(earlier).is_some(), "there is no grant for {name}; `galley mcp grants` lists them");
    record_in_project(
        &context.project,
        &context.config.inputs.folders.data,
        Event::Granted { name: name.clone(), scope: scope.map(spelling), by: Decider::User },
    )?;
    console::finish(
        context.flags.json,
        &format!("{} {name}.", if scope.is_some() { "Granted" } else { "Withdrew" }),
        json!({"name": name, "scope": scope}),
    )
}

fn serve(context: &Context, arguments: Serve) -> Result<u8> {
    context.warn_about_settings();
    let mut config = context.config.clone();
    config.settings.mcp.profile = arguments.profile.or(config.settings.mcp.profile);
    config.settings.secrets.scan |= arguments.secrets_scan;
    let mut server = Server::new(context.project.clone(), config, context.flags.yes, arguments.limits);
    server.audits = !arguments.no_audit;
    server.dump_folder = arguments.child_dump_dir;
    if arguments.policy_dump {
        console::print_json(&server.policy());
        return Ok(0);
    }
    context.confirm_folder()?;
    let closing = cancel_on_signals()?;
    let expired = CancellationToken::new();
    if let Some(secs) = arguments.max_runtime_secs {
        let tokens = [expired.clone(), closing.clone()];
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(secs));
            tokens.iter().for_each(CancellationToken::cancel);
        });
    }
    mcp_server::serve(server, &closing)?;
    if expired.is_cancelled() {
        console::tell("galley: the server has reached its max runtime (--max-runtime-secs), and stops");
        return Ok(APPROVAL_REQUIRED);
    }
    Ok(0)
}

impl Call {
    fn tool(&self) -> Result<Option<(String, Value)>> {
        let own = [
            (self.policy, "policy"),
            (self.health, "health"),
            (self.stats, "stats"),
            (self.stats_reset, "stats.reset"),
        ];
        let own =
            own.into_iter().find(|(is_asked, _)| *is_asked).map(|(_, name)| (format!("server.{name}"), json!({})));
        let text = match self.arguments.as_deref().unwrap_or("{}") {
            "@-" => console::read_text("arguments", Path::new("-"), MAX_ARGUMENT_BYTES)?,
            file if file.starts_with('@') => {
                console::read_text("arguments", Path::new(&file[1..]), MAX_ARGUMENT_BYTES)?
            }
            text => text.to_owned(),
        };
        let arguments = match serde_json::from_str::<serde_json::Map<_, _>>(&text) {
            Ok(arguments) => arguments.into(),
            Err(error) => bail!(Stop(WRONG_USAGE, format!("--json takes a JSON object: {error}"))),
        };
        let echo = self.echo.as_ref().map(|text| ("echo".to_owned(), json!({"text": text})));
        Ok(own.or(echo).or(self.call.clone().map(|name| (name, arguments))))
    }
}

fn call(context: &Context, call: &Call) -> Result<u8> {
    let tool = call.tool()?;
    let patience = Duration::from_secs(call.timeout_secs);
    let cancel = cancel_on_signals()?;
    let endpoint = match &call.url {
        Some(url) => Endpoint::Address { url: url.clone(), headers: Default::default() },
        None => Endpoint::Program {
            words: call.cmd.as_deref().and_then(shlex::split).context("--cmd has an unclosed quote")?,
            variables: context.config.inputs.variables.clone(),
            folder: PathBuf::from("."),
        },
    };
    let connection =
        Connection::open(&endpoint, Arc::default(), patience, &cancel).context("cannot reach the server")?;
    // Listed for a call too, since a tool's schema can ask for headers.
    let tools = connection.tools(patience, &cancel)?;
    let Some((name, arguments)) = tool else {
        console::print_json(
            &json!({"type": "handshake", "payload": {"ok": true, "server": connection.about(), "tools": tools}}),
        );
        return Ok(0);
    };
    let result =
        connection.call(&name, &arguments, patience, &cancel, &|progress| console::tell(progress.trim_end()))?;
    let failed = result["isError"] == true;
    let payload = result.get("structuredContent").unwrap_or(&result);
    console::print_json(&json!({"type": if failed { "tool.error" } else { "tool.result" }, "payload": payload}));
    Ok(if payload["error"]["approval_required"] == true { APPROVAL_REQUIRED } else { FAILED * u8::from(failed) })
}
