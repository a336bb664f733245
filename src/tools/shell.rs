//! `shell`: a command on the stage.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;

use super::*;
use crate::policy::paths_read_from_git;
use crate::stage::{Command, Exit, Purpose, Reach};

const USUAL_TIMEOUT_SECS: u64 = 120;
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

/// How programs report the overlay's refusal to rename a folder.
const CROSS_DEVICE: [&str; 2] = ["cross-device link", "EXDEV"];

pub struct Shell;

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout_secs: Option<u64>,
    #[serde(default)]
    real_secrets: bool,
}

impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "shell".into(),
            description: "Run a bash command in the project's root, on the draft. File changes join the draft. No input, no network, and nothing keeps running after it ends.".into(),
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

    fn act<'a>(&self, arguments: &'a Value, workspace: &Workspace) -> Act<'a> {
        let line = arguments["command"].as_str().unwrap_or_default();
        Act::Command {
            line,
            leaves_sandbox: arguments["network"] == true,
            failed_confined: workspace.gate.has_failed(line),
        }
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let Arguments { command: line, timeout_secs, real_secrets } = call.parse()?;
        if call.confined {
            refuse_hidden_history(call.workspace, &line)?;
            if real_secrets {
                let files = call.workspace.masked_layer()?.files;
                call.workspace.real_secrets.request(call.workspace, &files, call.cancel)?;
            }
        }
        let timeout = Duration::from_secs(
            timeout_secs.filter(|secs| *secs > 0).unwrap_or(USUAL_TIMEOUT_SECS).min(MAX_TIMEOUT_SECS),
        );
        let mut command = Command { reach: Reach::of(call.confined), ..Command::shell(&line, timeout) };
        command.extras.readable.extend(call.workspace.skill_folders.lock().iter().cloned());
        let run = Run { purpose: Purpose::Agent, command, layer: None, call: call.seq, cancel: call.cancel };
        let commands::Finished { exit, mut output, .. } = call.workspace.run(&run, &mut |_| {})?;
        if call.confined && !output.ok {
            call.workspace.gate.note_failure(&line);
            if call.workspace.real_secrets.offer(call.workspace, &output.text, call.cancel) {
                output.text += "\n[The user has given commands the real secrets. Run it again.]";
            }
        }
        let words: Vec<&str> = line.split(|c: char| c.is_whitespace() || ";&|()".contains(c)).collect();
        let has_word = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        if matches!(exit, Exit::TimedOut { .. })
            || has_word(&["nohup", "setsid", "disown"])
            || line.trim_end().ends_with('&')
        {
            output.text += "\n[Everything that it started has ended. Start a server and test it in one command, or raise timeout_secs. \
                If the user wants a service kept running, use: systemd-run --user --unit=galley-NAME COMMAND]";
        } else if call.confined && !output.ok && OFFLINE.iter().any(|sign| output.text.contains(sign)) {
            output.text += "\n[The network is off. If you need it, run the same command with network: true.]";
        } else if !output.ok && CROSS_DEVICE.iter().any(|sign| output.text.contains(sign)) {
            output.text +=
                "\n[Here a folder of the user's cannot be renamed in place, as `git mv` does. Use plain `mv`.]";
        } else if output.ok
            && has_word(&["git"])
            && has_word(&["add", "commit", "stash", "checkout", "switch", "reset", "merge", "rebase", "tag", "init"])
        {
            output.text += "\n[What git wrote to .git is not kept; only changes to files are.]";
        }
        Ok(output)
    }
}

/// The sandbox covers a hidden file, but not its copies among git's objects.
fn refuse_hidden_history(workspace: &Workspace, line: &str) -> Result<()> {
    match paths_read_from_git(line).into_iter().find(|path| path.is_relative() && workspace.closes(path)) {
        Some(path) => {
            bail!("Not run: {} is hidden from you by the user's settings, in git's history too.", path.display())
        }
        None => Ok(()),
    }
}
