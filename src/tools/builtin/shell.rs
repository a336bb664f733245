//! `shell`: a command on the stage.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::model::ToolSpec;
use crate::policy::{Act, paths_read_from_git};
use crate::repo::Hash;
use crate::stage::{Command, Confinement, Exit, StageRole};
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{ClosedPaths, CommandRequest, CommandResult, CommandRunner, Output, RealSecrets, Secrets};

const DEFAULT_TIMEOUT_SECS: u64 = 120;
const MAX_TIMEOUT_SECS: u64 = 3_600;

/// How programs report that the network is off.
const OFFLINE: [&str; 9] = [
    "Network is unreachable",
    "Could not resolve host",
    "name resolution",
    "EAI_AGAIN",
    "ENETUNREACH",
    "ENOTFOUND",
    "offline mode",
    "--offline",
    "getaddrinfo",
];

/// How programs report a rename from one mount to another.
const CROSS_DEVICE: [&str; 2] = ["cross-device link", "EXDEV"];

const BACKGROUND_PROGRAMS: [&str; 3] = ["nohup", "setsid", "disown"];

#[derive(Default)]
pub struct Shell {
    /// The lines that have failed in the sandbox in this session. The mode `on-failure` lets only those leave it.
    failed_confined: Mutex<BTreeSet<Hash>>,
}

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout_secs: Option<u64>,
    #[serde(default)]
    real_secrets: bool,
}

impl Tool for Shell {
    type Needs<'a> = (&'a CommandRunner, &'a Secrets, &'a RealSecrets, &'a ClosedPaths);

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "shell".into(),
            description: "Run a bash command in the project's root, on the draft. File and git changes join the draft. No input, no network, and nothing keeps running after it ends.".into(),
            parameters: parameters(
                1,
                &[
                    ("command", "string", ""),
                    ("timeout_secs", "integer", "Default 120"),
                    ("network", "boolean", "Ask the user to run it outside the sandbox, such as to install a package"),
                    ("real_secrets", "boolean", ""),
                ],
            ),
        }
    }

    fn act<'a>(&self, arguments: &'a Value) -> Act<'a> {
        let line = arguments["command"].as_str().unwrap_or_default();
        Act::Command {
            line,
            leaves_sandbox: arguments["network"] == true,
            failed_confined: self.failed_confined.lock().contains(&Hash::of(line)),
        }
    }

    fn run(&self, call: &Call<'_>, (commands, secrets, real_secrets, closed_paths): Self::Needs<'_>) -> Result<Output> {
        let arguments: Arguments = call.parse()?;
        let line = &arguments.command;
        let is_confined = call.confinement == Confinement::Confined;
        if is_confined {
            refuse_hidden_history(secrets, line)?;
            if arguments.real_secrets {
                real_secrets.request(call.cancel)?;
            }
        }
        let secs = arguments.timeout_secs.filter(|secs| *secs > 0).unwrap_or(DEFAULT_TIMEOUT_SECS);
        let mut command = Command::shell(line, Duration::from_secs(secs.min(MAX_TIMEOUT_SECS)));
        command.confinement = call.confinement;
        command.extras.readable.extend(closed_paths.skill_folders());
        let request =
            CommandRequest { role: StageRole::Agent, command, layer: None, call: call.seq, cancel: call.cancel };
        let CommandResult { exit, printed, mut output, .. } = commands.run(&request, &mut |_| {})?;

        if is_confined && !exit.is_success() {
            self.failed_confined.lock().insert(Hash::of(line));
            if real_secrets.request_after_failure(&printed, call.cancel) {
                output.text += "\n[The user has given commands the real secrets. Run it again.]";
            }
        }
        if let Some(hint) = hint(line, call.confinement, exit, &printed) {
            output.text += &format!("\n[{hint}]");
        }
        Ok(output)
    }
}

/// Explains a way in which the stage differs from a plain shell, if the command seems to have run into one.
fn hint(line: &str, confinement: Confinement, exit: Exit, printed: &str) -> Option<&'static str> {
    let words: Vec<&str> = line.split(|c: char| c.is_whitespace() || ";&|()".contains(c)).collect();
    let has_word = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    let failed_with = |signs: &[&str]| !exit.is_success() && signs.iter().any(|sign| printed.contains(sign));
    if matches!(exit, Exit::TimedOut { .. }) || has_word(&BACKGROUND_PROGRAMS) || line.trim_end().ends_with('&') {
        Some(
            "Everything that it started has ended. Start a server and test it in one command, or raise timeout_secs. \
             If the user wants a service kept running, use: systemd-run --user --unit=galley-NAME COMMAND",
        )
    } else if confinement == Confinement::Confined && failed_with(&OFFLINE) {
        Some("The network is off. If you need it, run the same command with network: true.")
    } else if failed_with(&CROSS_DEVICE) {
        Some("/tmp and hidden paths are on other mounts than the project, so a rename cannot move them. Use `mv`.")
    } else {
        None
    }
}

/// The sandbox covers a hidden file, but not its copies among git's objects.
fn refuse_hidden_history(secrets: &Secrets, line: &str) -> Result<()> {
    for path in paths_read_from_git(line) {
        if path.is_relative() && secrets.is_hidden(&path) {
            bail!("Not run: {} is hidden from you by the user's settings, in git's history too.", path.display());
        }
    }
    Ok(())
}
