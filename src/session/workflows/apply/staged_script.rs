//! Runs a git hook or a filter on the stage.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use crate::apply::{Script, name_paths};
use crate::draft::Proposal;
use crate::error::{ErrorCode, Failure};
use crate::protocol::Level;
use crate::repo::{Ignores, Layer, RelPath};
use crate::session::workflows::checks::Checker;
use crate::stage::{Boundary, Command, Confinement, Exit, Lookups, StageRole};
use crate::workspace::{CommandRequest, CommandResult, Output, Workspace};

/// A file that the user opens may lead a script to further ones.
const MAX_RUNS: usize = 5;

pub(super) struct ScriptRun {
    /// An error if the script failed.
    pub stdout: Result<Vec<u8>>,
    /// The source files that the script changed, whether or not it failed.
    pub rewritten: Vec<Proposal>,
}

pub(super) fn run(
    workspace: &Workspace,
    script: &Script,
    layer: &Layer,
    cancel: &CancellationToken,
) -> Result<ScriptRun> {
    let command = command_for(workspace, script, layer, cancel)?;
    run_command(workspace, &script.name, command, layer, cancel)
}

/// As `run`, but a pass counts only if the script had every file that it would have had on the host.
///
/// A hook that reads its rules only if they exist passes where the home folder is closed. The user is then asked to
/// open those paths, and the script runs again. If they stay closed, the run has failed.
pub(super) fn run_faithfully(
    workspace: &Workspace,
    script: &Script,
    layer: &Layer,
    cancel: &CancellationToken,
) -> Result<ScriptRun> {
    let mut missed = Vec::new();
    for _ in 0..MAX_RUNS {
        let mut command = command_for(workspace, script, layer, cancel)?;
        let lookups = Arc::new(Lookups::default());
        command.extras.lookups = Some(lookups.clone());
        // A shell looks for this folder as it starts, and it is wherever the user was last.
        command.extras.variables.push(("OLDPWD".to_owned(), String::new()));
        command.extras.opened = workspace.closed_paths.opened();
        let run = run_command(workspace, &script.name, command.clone(), layer, cancel)?;
        if run.stdout.is_err() || command.confinement != Confinement::Confined {
            return Ok(run);
        }
        let boundary = Boundary::new(&workspace.project, &workspace.config.stage_options(), &command);
        missed = boundary.withheld_from(&lookups, &script.source);
        if missed.is_empty() {
            return Ok(run);
        }
        if workspace.closed_paths.ask_for(&missed, cancel).is_err() {
            break;
        }
    }
    Ok(ScriptRun { stdout: Err(went_without(script, &missed).into()), rewritten: Vec::new() })
}

fn went_without(script: &Script, paths: &[PathBuf]) -> Failure {
    let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    let message = format!(
        "the {} passed without {}, since your home folder and other private folders are closed to it. To open that, add `readable = {}` under \
         [sandbox] to your settings.",
        script.name,
        names.join(", "),
        toml::Value::from(names.clone())
    );
    Failure::new(ErrorCode::GitCommitFailed, message)
}

fn command_for(workspace: &Workspace, script: &Script, layer: &Layer, cancel: &CancellationToken) -> Result<Command> {
    let mut command = Checker::new(workspace, layer, cancel).command(&script.text)?;
    command.extras.input.clone_from(&script.input);
    command.extras.readable.extend(script.readable.iter().cloned());
    Ok(command)
}

/// Runs `command` as an entry of Logs, which shows its stderr.
fn run_command(
    workspace: &Workspace,
    name: &str,
    mut command: Command,
    layer: &Layer,
    cancel: &CancellationToken,
) -> Result<ScriptRun> {
    let (mut pipe, pipe_end) = io::pipe()?;
    command.extras.stdout = Some(Arc::new(pipe_end));
    let mut ended = None;
    let run_logged = |call: u64| -> Result<Output> {
        let request = CommandRequest { role: StageRole::Check, command, layer: Some(layer), call, cancel };
        let CommandResult { exit, output, proposals, .. } = workspace.commands.run(&request, &mut |_| {})?;
        ended = Some((exit, proposals));
        Ok(output)
    };
    let (result, stdout) = std::thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let mut stdout = Vec::new();
            pipe.read_to_end(&mut stdout).map(|_| stdout)
        });
        // The reader sees the pipe's end only once the command, which holds it, is dropped.
        let result = workspace.calls.record("git", name, run_logged);
        (result, reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    if cancel.is_cancelled() {
        bail!(Failure::cancelled());
    }
    let failure = |how: &str| Failure::new(ErrorCode::GitCommitFailed, format!("the {name} {how}:\n{}", result.text));
    let Some((exit, proposals)) = ended else { bail!(failure("cannot run")) };

    let mut ignores = Ignores::new(workspace.project.view(layer));
    let (ignored, rewritten): (Vec<Proposal>, Vec<Proposal>) =
        proposals.into_iter().partition(|proposal| ignores.is_ignored(&proposal.write.path, false));
    report_dropped(workspace, &ignored);
    let stdout = match exit {
        Exit::Code(0) => Ok(stdout?),
        _ => Err(failure("fails in the sandbox").into()),
    };
    Ok(ScriptRun { stdout, rewritten })
}

pub(super) fn report_dropped(workspace: &Workspace, proposals: &[Proposal]) {
    if !proposals.is_empty() {
        let text = format!("A git hook's changes to {} are dropped.", name_files(proposals));
        workspace.recorder.notice(Level::Warning, text);
    }
}

pub(super) fn name_files(proposals: &[Proposal]) -> String {
    let paths: Vec<RelPath> = proposals.iter().map(|proposal| proposal.write.path.clone()).collect();
    name_paths(&paths)
}
