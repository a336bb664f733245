//! `galley doctor`: what works on this machine, and the fix for what does not.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::{Format, Output};
use crate::cli::signals::Interrupt;
use crate::cli::status::Status;
use crate::error::Failure;

use crate::config::{Config, spelling};
use crate::model::{self, Model, Prompt, Search, ToolMode};
use crate::protocol::{Block, Message, ModelInfo, Role};
use crate::repo::Layer;
use crate::repo::git::GitCommand;
use crate::stage::{self, Command, Confinement, Stage, StageRole};
use crate::text::count;

/// Below this, the prompt, one file and a reply barely fit.
const SMALL_WINDOW: u64 = 16_000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Health {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    status: Health,
    detail: String,
    fix: Option<String>,
}

fn works(name: &'static str, detail: impl Into<String>) -> Finding {
    Finding { name, status: Health::Ok, detail: detail.into(), fix: None }
}

fn warns(name: &'static str, detail: impl Into<String>, fix: &str) -> Finding {
    Finding { name, status: Health::Warning, detail: detail.into(), fix: Some(fix.to_owned()) }
}

fn fails(name: &'static str, detail: impl Into<String>, fix: &str) -> Finding {
    Finding { status: Health::Failed, ..warns(name, detail, fix) }
}

pub fn run(context: &Context) -> Result<Output> {
    let interrupt = Interrupt::listen()?;
    let cancel = interrupt.token();
    let checks: [&dyn Fn() -> Vec<Finding>; 7] = [
        &|| settings(context),
        &|| stage(context, cancel),
        &|| git(context),
        &|| terminal(context),
        &|| log(context),
        &|| servers(context, cancel),
        &|| model(context, cancel),
    ];
    let mut findings = Vec::new();
    for check in checks {
        let found = check();
        ensure!(!cancel.is_cancelled(), Failure::cancelled());
        // Each is printed as it is made, since a model may take a minute to load.
        if context.flags().format() == Format::Text {
            console::print(&found.iter().map(describe).collect::<String>());
        }
        findings.extend(found);
    }
    let status = Status::success_if(findings.iter().all(|finding| finding.status != Health::Failed));
    Ok(Output::result(status, "", json!({"checks": findings})))
}

fn describe(finding: &Finding) -> String {
    let mark = match finding.status {
        Health::Ok => "✓",
        Health::Warning => "!",
        Health::Failed => "✗",
    };
    let mut text = format!("{mark} {:<12}{}\n", finding.name, finding.detail);
    if let Some(fix) = &finding.fix {
        text += &format!("{:14}Fix: {fix}\n", "");
    }
    text
}

fn settings(context: &Context) -> Vec<Finding> {
    let notices = context.config().notices();
    let warning = |notice: &String| warns("settings", notice, "`galley config` shows each value and its source.");
    let error =
        |error: &String| fails("settings", error, "Fix the file. If an apply broke it, `galley undo` takes that back.");
    let findings: Vec<Finding> = context.config().errors.iter().map(error).chain(notices.iter().map(warning)).collect();
    if findings.is_empty() { vec![works("settings", "all were understood")] } else { findings }
}

fn log(context: &Context) -> Vec<Finding> {
    vec![works("log", context.config().inputs.folders.log_file().display().to_string())]
}

fn servers(context: &Context, cancel: &CancellationToken) -> Vec<Finding> {
    // The check of the model reports settings that name no usable server.
    let listings = model::survey(context.config(), &Search::for_command_line(), cancel).unwrap_or_default();
    let mut findings = Vec::new();
    for listing in &listings {
        let Ok(models) = &listing.models else { continue };
        let server = &listing.server;
        let models = count(models.len(), "model", "models");
        let protocol = spelling(server.protocol());
        findings.push(works("server", format!("{} at {} ({protocol}), {models}", server.label(), server.address())));
    }
    if findings.is_empty() && !listings.is_empty() {
        let tried: Vec<_> = listings.iter().map(|listing| listing.server.address()).collect();
        let fix = "Start the server, or give its address with --backend-url.";
        findings.push(warns("server", format!("no list of models at {}", tried.join(", ")), fix));
    }
    findings
}

fn model(context: &Context, cancel: &CancellationToken) -> Vec<Finding> {
    let mut config = context.config().clone();
    config.settings.backend.retries = 0;
    let model = match model::connect(&config, &Search::for_command_line(), cancel) {
        Ok(model) => model,
        Err(error) => return vec![fails("model", "none can be used", &format!("{error:#}"))],
    };
    let info = model.info();
    let began = Instant::now();
    let answers = match say_hello(&*model, cancel) {
        Ok(()) => works("model", format!("{} answered in {:.1} s", info.name, began.elapsed().as_secs_f64())),
        Err(error) => fails("model", format!("{} does not answer", info.name), &error.to_string()),
    };
    vec![answers, window(&info), tools(&info, &config)]
}

fn say_hello(model: &dyn Model, cancel: &CancellationToken) -> Result<(), model::ModelError> {
    let messages = [Arc::new(Message { role: Role::User, blocks: vec![Block::Text { text: "Say ok.".into() }] })];
    let prompt =
        Prompt { system: "Answer in one word.", messages: &messages, max_tokens: Some(16), ..Prompt::default() };
    model.reply(&prompt, cancel, &mut |_| {}).map(drop)
}

fn window(info: &ModelInfo) -> Finding {
    let raise = match info.provider.as_deref() {
        Some("ollama") => "Set `[backend] context_window`, or pull a model that was trained for more.",
        Some("llama-server") => "Start llama-server with `-c 32768`.",
        Some("lm-studio") => "Load the model in LM Studio with a context length of 32768.",
        Some("vllm") => "Start vLLM with `--max-model-len 32768`.",
        _ => "Load the model with a larger window, and set `[backend] context_window` to it.",
    };
    match info.context_window {
        None => warns("window", "the server does not say", "Set `[backend] context_window` to the model's."),
        Some(tokens @ ..SMALL_WINDOW) => warns("window", format!("{tokens} tokens, which a task soon fills"), raise),
        Some(tokens) => works("window", format!("{tokens} tokens")),
    }
}

fn tools(info: &ModelInfo, config: &Config) -> Finding {
    let fix = "A model with tool support, such as qwen3-coder, does better. `galley eval` compares them.";
    match model::initial_tool_mode(info, config.settings.backend.tool_calls) {
        ToolMode::Text => warns("tools", "called through text", fix),
        ToolMode::Files => warns("tools", "none: the model is given the files that a request names", fix),
        _ if info.tools.is_none() => works("tools", "native, unless the server refuses them"),
        _ => works("tools", "native"),
    }
}

fn stage(context: &Context, cancel: &CancellationToken) -> Vec<Finding> {
    let options = context.stage_options();
    let enforced = stage::probe(context.project(), &options);
    let run_test_command = || {
        let mut stage = Stage::open(context.project(), StageRole::Check, &options)?;
        stage.show(&Layer::new())?;
        let confinement = if enforced.confined { Confinement::Confined } else { Confinement::Unconfined };
        let command = Command { confinement, ..Command::shell("true", Duration::from_secs(30)) };
        let exit = stage.run(&command, cancel, &mut |_| {});
        stage.collect()?;
        let exit = exit?;
        ensure!(exit.is_success(), "a test command ended with {exit}; check `[sandbox]` in the settings");
        Ok(())
    };
    let gaps = enforced.gaps.join("; ");
    let better = "The overlay stage enforces the most. It needs user namespaces; see docs/security.md.";
    vec![
        match run_test_command() {
            Ok(()) => works("stage", format!("{}; a test command ran", enforced.stage)),
            Err(error) => fails("stage", "commands cannot run", &format!("{error:#}")),
        },
        match (enforced.confined, gaps.is_empty()) {
            (true, true) => works("confinement", "files, network and processes"),
            (true, false) => warns("confinement", format!("on, but: {gaps}"), better),
            (false, _) => warns("confinement", "off", &gaps),
        },
    ]
}

fn git(context: &Context) -> Vec<Finding> {
    let git = |arguments: &[&str]| GitCommand::new(&context.project().root, arguments).text().ok();
    let tracked = context.project().git.as_ref().map(|git| git.tracked()).unwrap_or_default();
    vec![match git(&["--version"]) {
        None => warns("git", "not installed, so nothing can be committed", "Install git."),
        Some(_) if context.project().git.is_none() => {
            warns("git", "this is no repository, so nothing can be committed", "Run `git init`.")
        }
        Some(_) if tracked.failure().is_some() => warns(
            "git",
            "it cannot read this repository, so a person must review what commands change",
            tracked.failure().unwrap_or_default(),
        ),
        Some(_) if git(&["var", "GIT_COMMITTER_IDENT"]).is_none() => {
            warns("git", "it does not know who commits", "Set user.name and user.email with `git config`.")
        }
        Some(version) => works("git", version),
    }]
}

fn terminal(context: &Context) -> Vec<Finding> {
    let kind = context.config().inputs.variables.get("TERM").map_or("unknown", String::as_str);
    let size = crossterm::terminal::size().ok().filter(|_| io::stdout().is_terminal() && kind != "dumb");
    vec![match size {
        None => warns("terminal", "none, so the workbench cannot open", "Run Galley in one; `galley exec` needs none."),
        Some((width, height)) if width < 60 || height < 15 => {
            warns("terminal", format!("{width}×{height}"), "Make it at least 60×15.")
        }
        Some((width, height)) => works("terminal", format!("{kind}, {width}×{height}")),
    }]
}
