//! `galley doctor`: what works on this machine, and the fix for what does not.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Context, FAILED, console};
use crate::config::{Config, spelling};
use crate::model::{self, Model, Prompt, Search};
use crate::protocol::{Block, Message, ModelInfo, Role};
use crate::repo::Layer;
use crate::repo::git::GitCommand;
use crate::stage::{self, Command, Purpose, Reach, Stage, StageOptions};
use crate::text::count;

/// Below this, the prompt, one file and a reply barely fit.
const SMALL_WINDOW: u64 = 16_000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    status: Status,
    detail: String,
    fix: Option<String>,
}

fn works(name: &'static str, detail: impl Into<String>) -> Finding {
    Finding { name, status: Status::Ok, detail: detail.into(), fix: None }
}

fn limps(name: &'static str, detail: impl Into<String>, fix: &str) -> Finding {
    Finding { name, status: Status::Warning, detail: detail.into(), fix: Some(fix.to_owned()) }
}

fn fails(name: &'static str, detail: impl Into<String>, fix: &str) -> Finding {
    Finding { status: Status::Failed, ..limps(name, detail, fix) }
}

pub fn run(context: &Context) -> Result<u8> {
    let checks: [fn(&Context) -> Vec<Finding>; 6] = [settings, stage, git, terminal, servers, model];
    let mut findings = Vec::new();
    // Each is printed as it is made, since a model may take a minute to load.
    for finding in checks.into_iter().flat_map(|check| check(context)) {
        if !context.flags.json {
            let mark = ["✓", "!", "✗"][finding.status as usize];
            let fix = finding.fix.as_ref().map(|fix| format!("{:14}Fix: {fix}\n", "")).unwrap_or_default();
            console::print(&format!("{mark} {:<12}{}\n{fix}", finding.name, finding.detail));
        }
        findings.push(finding);
    }
    let code = if findings.iter().any(|finding| finding.status == Status::Failed) { FAILED } else { 0 };
    if context.flags.json {
        console::print_json(&json!({"type": "result", "ok": code == 0, "exit_code": code, "checks": findings}));
    }
    Ok(code)
}

fn settings(context: &Context) -> Vec<Finding> {
    let notices = context.config.notices();
    let warning = |notice: &String| limps("settings", notice, "`galley config` shows each value and its source.");
    let error = |error: &String| {
        fails("settings", error, "Mend the file. If an apply broke it, `galley undo` takes that back.")
    };
    let findings: Vec<Finding> = context.config.errors.iter().map(error).chain(notices.iter().map(warning)).collect();
    if findings.is_empty() { vec![works("settings", "all were understood")] } else { findings }
}

fn servers(context: &Context) -> Vec<Finding> {
    let servers =
        model::survey(&context.config, &Search::for_command_line(), &CancellationToken::new()).unwrap_or_default();
    let found = servers.iter().filter_map(|listing| {
        let server = &listing.server;
        let models = count(listing.models.as_ref().ok()?.len(), "model", "models");
        Some(works(
            "server",
            format!("{} at {} ({}), {models}", server.label(), server.address(), spelling(server.protocol())),
        ))
    });
    let found: Vec<_> = found.collect();
    let tried: Vec<_> = servers.iter().map(|listing| listing.server.address()).collect();
    if found.is_empty() && !tried.is_empty() {
        let fix = "Start the server, or give its address with --backend-url.";
        return vec![limps("server", format!("no list of models at {}", tried.join(", ")), fix)];
    }
    found
}

fn model(context: &Context) -> Vec<Finding> {
    let mut config = context.config.clone();
    config.settings.backend.retries = 0;
    let model = match model::connect(&config, &Search::for_command_line(), &CancellationToken::new()) {
        Ok(model) => model,
        Err(error) => return vec![fails("model", "none can be used", &format!("{error:#}"))],
    };
    let info = model.info();
    let began = Instant::now();
    let answers = match say_hello(&*model) {
        Ok(()) => works("model", format!("{} answered in {:.1} s", info.name, began.elapsed().as_secs_f64())),
        Err(error) => fails("model", format!("{} does not answer", info.name), &error.to_string()),
    };
    vec![answers, window(&info), tools(&info, &config)]
}

fn say_hello(model: &dyn Model) -> Result<(), model::ModelError> {
    let messages = [Arc::new(Message { role: Role::User, blocks: vec![Block::Text { text: "Say ok.".into() }] })];
    let prompt =
        Prompt { system: "Answer in one word.", messages: &messages, max_tokens: Some(16), ..Prompt::default() };
    model.reply(&prompt, &CancellationToken::new(), &mut |_| {}).map(drop)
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
        None => limps("window", "the server does not say", "Set `[backend] context_window` to the model's."),
        Some(tokens @ ..SMALL_WINDOW) => limps("window", format!("{tokens} tokens, which a task soon fills"), raise),
        Some(tokens) => works("window", format!("{tokens} tokens")),
    }
}

fn tools(info: &ModelInfo, config: &Config) -> Finding {
    let fix = "A model with tool support, such as qwen3-coder, does better. `galley eval` compares them.";
    match model::initial_tool_mode(info, config.settings.backend.tool_calls) {
        model::ToolMode::Text => limps("tools", "called through text", fix),
        model::ToolMode::Files => limps("tools", "none: the model is given the files that a request names", fix),
        _ if info.tools.is_none() => works("tools", "native, unless the server refuses them"),
        _ => works("tools", "native"),
    }
}

fn stage(context: &Context) -> Vec<Finding> {
    let options =
        StageOptions { settings: context.config.settings.clone(), folders: context.config.inputs.folders.clone() };
    let enforced = stage::probe(&context.project, &options);
    let try_it = || {
        let mut stage = Stage::open(&context.project, Purpose::Check, &options)?;
        stage.show(&Layer::new())?;
        let reach = if enforced.confined { Reach::Confined } else { Reach::Open };
        let command = Command { reach, ..Command::shell("true", Duration::from_secs(30)) };
        let exit = stage.run(&command, &CancellationToken::new(), &mut |_| {});
        stage.collect()?;
        let exit = exit?;
        ensure!(exit.is_success(), "a trial command ended with {exit}; check `[sandbox]` in the settings");
        Ok(())
    };
    let gaps = enforced.gaps.join("; ");
    let better = "The overlay stage enforces the most. It needs user namespaces; see docs/security.md.";
    vec![
        match try_it() {
            Ok(()) => works("stage", format!("{}; a trial command ran", enforced.stage)),
            Err(error) => fails("stage", "commands cannot run", &format!("{error:#}")),
        },
        match (enforced.confined, gaps.is_empty()) {
            (true, true) => works("confinement", "files, network and processes"),
            (true, false) => limps("confinement", format!("on, but: {gaps}"), better),
            (false, _) => limps("confinement", "off", &gaps),
        },
    ]
}

fn git(context: &Context) -> Vec<Finding> {
    let git = |arguments: &[&str]| GitCommand::new(&context.project.root, arguments).text().ok();
    let tracked = context.project.git.as_ref().map(|git| git.tracked()).unwrap_or_default();
    vec![match git(&["--version"]) {
        None => limps("git", "not installed, so nothing can be committed", "Install git."),
        Some(_) if context.project.git.is_none() => {
            limps("git", "this is no repository, so nothing can be committed", "Run `git init`.")
        }
        Some(_) if tracked.failure().is_some() => limps(
            "git",
            "it cannot read this repository, so a person must review what commands change",
            tracked.failure().unwrap_or_default(),
        ),
        Some(_) if git(&["var", "GIT_COMMITTER_IDENT"]).is_none() => {
            limps("git", "it does not know who commits", "Set user.name and user.email with `git config`.")
        }
        Some(version) => works("git", version),
    }]
}

fn terminal(context: &Context) -> Vec<Finding> {
    let kind = context.config.inputs.variables.get("TERM").map_or("unknown", String::as_str);
    let size = crossterm::terminal::size().ok().filter(|_| io::stdout().is_terminal() && kind != "dumb");
    vec![match size {
        None => limps("terminal", "none, so the workbench cannot open", "Run Galley in one; `galley exec` needs none."),
        Some((width, height)) if width < 60 || height < 15 => {
            limps("terminal", format!("{width}×{height}"), "Make it at least 60×15.")
        }
        Some((width, height)) => works("terminal", format!("{kind}, {width}×{height}")),
    }]
}
