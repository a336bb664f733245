//! Runs a command for the agent, a check or the user: shows it a layer, captures its output, and collects its changes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use parking_lot::RwLockWriteGuard;
use tokio_util::sync::CancellationToken;

use super::call_log::{CallLog, Output};
use super::capture::Capture;
use super::closed_paths::ClosedPaths;
use super::command_changes::CommandChanges;
use super::draft_store::DraftStore;
use super::real_secrets::RealSecrets;
use super::secrets::{HISTORY_SEARCH_WAIT, Secrets};
use super::stages::Stages;
use super::warnings::Warnings;
use crate::draft::{DroppedKind, Proposal, derived_from_stand_ins};
use crate::error::{ErrorCode, Failure};
use crate::journal::Recorder;
use crate::policy::{asks_git_to_sign, mentions_git};
use crate::protocol::Transient;
use crate::repo::{Hash, Layer, Project, RelPath, Version};
use crate::stage::{Command, Confinement, Exit, Stage, StageRole};

const CANNOT_SIGN: &str = "Git cannot sign in the sandbox, and the user's settings are not at fault. Leave out the option to \
    sign: Galley signs commits and tags when the history lands, if commit.gpgSign or tag.gpgSign says so.";

pub struct CommandRequest<'a> {
    pub role: StageRole,
    pub command: Command,
    /// What the command sees over the user's tree. `None` is the whole draft, which its changes then join.
    pub layer: Option<&'a Layer>,
    /// The entry of Logs that the output goes to.
    pub call: u64,
    pub cancel: &'a CancellationToken,
}

pub struct CommandResult {
    pub exit: Exit,
    /// `printed`, the exit and `remarks`, put together for the model and Logs.
    pub output: Output,
    /// What the command itself printed, redacted and cut to size.
    pub printed: String,
    /// What Galley has to add, such as which files changed.
    pub remarks: Vec<String>,
    /// Why the command may give another result in the user's tree.
    pub caveat: Option<String>,
    /// For a check: the credential files that it opened, and in which it got stand-ins.
    pub stand_ins: Vec<RelPath>,
    /// For a command that was given a layer: its changes to the source, if they are complete. They are not in the draft.
    pub proposals: Vec<Proposal>,
}

/// A command's output as the model reads it: what it printed, then how it ended and each remark in brackets.
pub fn output_text(printed: &str, ending: &str, remarks: &[String]) -> String {
    let mut text = if printed.is_empty() { format!("[{ending}]") } else { format!("{printed}\n[{ending}]") };
    for remark in remarks {
        text += &format!("\n[{remark}]");
    }
    text
}

/// The code of a command that Galley stopped. An exit code is the command's own business, and has none.
fn error_code(exit: Exit) -> Option<ErrorCode> {
    match exit {
        Exit::TimedOut { .. } => Some(ErrorCode::TimedOut),
        Exit::Cancelled => Some(ErrorCode::Cancelled),
        _ => None,
    }
}

pub(super) struct Parts {
    pub project: Project,
    pub recorder: Recorder,
    pub stages: Arc<Stages>,
    pub secrets: Arc<Secrets>,
    pub warnings: Arc<Warnings>,
    pub calls: Arc<CallLog>,
    pub draft: Arc<DraftStore>,
    pub real_secrets: Arc<RealSecrets>,
    pub closed_paths: Arc<ClosedPaths>,
    pub changes: CommandChanges,
}

pub struct CommandRunner {
    parts: Parts,
}

/// A command that has ended, before its changes are collected.
struct Ended {
    exit: Result<Exit>,
    printed: String,
    /// The whole output in the store, if `printed` is cut.
    whole: Option<Hash>,
}

impl CommandRunner {
    pub(super) fn new(parts: Parts) -> Self {
        Self { parts }
    }

    /// `watch` sees the output as it comes, after redaction.
    pub fn run(&self, request: &CommandRequest<'_>, watch: &mut dyn FnMut(&[u8])) -> Result<CommandResult> {
        let Parts { stages, closed_paths, .. } = &self.parts;
        let mut command = request.command.clone();
        command.extras.opened = closed_paths.opened();
        let request = CommandRequest { command, ..*request };
        let mut result = stages.with(request.role, request.cancel, |stage| self.run_on(stage, &request, watch))?;

        // The stage is free by now, so an open question holds up no other command.
        let CommandRequest { command, role, cancel, .. } = &request;
        if let Some(remark) = closed_paths.ask_after_command(command, *role, result.exit, &result.output.text, cancel) {
            result.remarks.push(remark);
            result.output.text = output_text(&result.printed, &result.exit.to_string(), &result.remarks);
        }
        Ok(result)
    }

    fn run_on(
        &self,
        stage: &mut Stage,
        request: &CommandRequest<'_>,
        watch: &mut dyn FnMut(&[u8]),
    ) -> Result<CommandResult> {
        let Parts { stages, real_secrets, changes, .. } = &self.parts;
        let joins_draft = request.layer.is_none();
        let _no_pause = if joins_draft { Some(stages.delay_pause(request.cancel)?) } else { None };
        self.prepare(stage, request)?;
        let Ended { exit, printed, whole } = self.execute(stage, request, watch);
        let stand_ins = stage.take_opened_stand_ins();
        let collected = stage.collect();
        if joins_draft && let Err(error) = &collected {
            changes.drop_all(error);
        }
        let mut collected = collected?;
        let exit = exit?;

        let mut remarks = Vec::new();
        let mut proposals = Vec::new();
        if joins_draft {
            let line = request.command.arguments.last().map_or("", String::as_str);
            collected.flags.extend(derived_from_stand_ins(line, stage.stand_in_files(), &collected.proposals));
            remarks = changes.propose(collected, request.role, request.cancel)?;
            if !exit.is_success() && request.command.confinement == Confinement::Confined && asks_git_to_sign(line) {
                remarks.push(CANNOT_SIGN.to_owned());
            }
            if request.role == StageRole::Agent && stage.has_few_packages() {
                remarks.extend(changes.record_unshared_packages(stage)?);
            }
        } else {
            // Half of a move, or a file that was being written when the command was stopped, must not be used.
            let ran_to_end = matches!(exit, Exit::Code(0..=128));
            if ran_to_end && collected.dropped.iter().all(|dropped| dropped.kind != DroppedKind::Source) {
                proposals = collected.proposals;
            }
        }
        match (request.role, exit) {
            (StageRole::Agent, _) => real_secrets.report_stand_ins(stage.stand_in_files()),
            (StageRole::Check, Exit::Code(0)) => real_secrets.report_passed_check(&stand_ins),
            (StageRole::Check, Exit::Code(1..)) => real_secrets.report_failed_check(&stand_ins),
            _ => {}
        }
        let caveat = stage.caveat();
        if let Some(caveat) = &caveat {
            self.parts.warnings.warn_once(&format!("Note that {caveat}."));
            remarks.push(caveat.clone());
        }
        let output = Output {
            ok: exit.is_success(),
            summary: if exit.is_success() { String::new() } else { exit.to_string() },
            text: output_text(&printed, &exit.to_string(), &remarks),
            whole,
            exit_code: if let Exit::Code(code) = exit { Some(code) } else { None },
            printed: Some(printed.as_str().into()),
            code: error_code(exit),
            is_partial: whole.is_some(),
            footer: None,
        };
        Ok(CommandResult { exit, output, printed, remarks, caveat, stand_ins, proposals })
    }

    /// Everything that has to be in place before the command starts.
    fn prepare(&self, stage: &mut Stage, request: &CommandRequest<'_>) -> Result<()> {
        let Parts { project, recorder, warnings, draft, real_secrets, .. } = &self.parts;
        let CommandRequest { command, cancel, .. } = request;
        stage.set_builds(command.extras.builds);
        stage.set_exposure(real_secrets.exposure());
        match request.layer {
            Some(layer) => {
                stage.show(layer)?;
                stage.show_git(&Arc::default());
            }
            None => {
                draft.merge_saves()?;
                let draft = draft.snapshot();
                stage.show(&draft.proposed())?;
                stage.show_git(draft.git_changes());
            }
        }
        // Git can print any secret that was ever committed, so it waits until all of those are known.
        let runs_git = command.arguments.iter().any(|argument| mentions_git(argument));
        let gives_up = |elapsed: Duration| cancel.is_cancelled() || (!runs_git && elapsed > HISTORY_SEARCH_WAIT);
        project.credentials.search_history(project, &gives_up);
        if runs_git {
            ensure!(!cancel.is_cancelled(), Failure::cancelled());
            if let Some(warning) = project.credentials.history_failure() {
                warnings.warn_once(&warning);
            }
        }
        // A confined command can only change the stage. Any other must leave a record even if the machine crashes.
        if command.confinement == Confinement::Unconfined {
            recorder.sync().context("Not run: the journal cannot record its start")?;
        }
        Ok(())
    }

    /// Runs the command, and passes its redacted output to `watch` and the screen.
    fn execute(&self, stage: &mut Stage, request: &CommandRequest<'_>, watch: &mut dyn FnMut(&[u8])) -> Ended {
        let Parts { project, recorder, secrets, calls, .. } = &self.parts;
        let show = |text: Option<String>| {
            if let Some(text) = text {
                recorder.emit(Transient::Output { call: request.call, text });
            }
        };
        let redactor = secrets.redactor();
        let mut stream = redactor.stream();
        let mut capture = Capture::new(project.store(), calls.result_budget());
        let mut on_redacted = |chunk: Vec<u8>| {
            watch(&chunk);
            if redactor.placeholder().is_some_and(|placeholder| chunk.contains_str(placeholder)) {
                secrets.note_redaction();
            }
            show(capture.push(&chunk));
        };
        let exit = stage.run(&request.command, request.cancel, &mut |chunk| on_redacted(stream.push(chunk)));
        on_redacted(stream.finish());
        show(capture.take_unshown());
        let (printed, whole) = capture.finish();
        Ended { exit, printed: printed.trim_end().to_owned(), whole }
    }

    /// For the end of a turn: reports what the agent did to dependency folders that no apply will do.
    pub fn report_unshared_packages(&self, cancel: &CancellationToken) -> Result<()> {
        let Parts { stages, changes, .. } = &self.parts;
        let update = stages.if_open(StageRole::Agent, cancel, |stage| changes.record_unshared_packages(stage))?;
        changes.report_unshared_packages(update.transpose()?.flatten());
        Ok(())
    }

    /// Proposes what commands wrote at or below an ignored `path`. Returns those files.
    pub fn take_ignored(&self, path: &RelPath, cancel: &CancellationToken) -> Result<Vec<RelPath>> {
        let Parts { stages, draft, changes, .. } = &self.parts;
        let layer = draft.layer()?;
        for role in [StageRole::Agent, StageRole::User] {
            let proposals = stages.with(role, cancel, |stage| stage.take_ignored(path, &layer))?;
            let files: Vec<RelPath> = proposals.iter().map(|proposal| proposal.write.path.clone()).collect();
            if !files.is_empty() {
                changes.propose_ignored(path, proposals)?;
                return Ok(files);
            }
        }
        bail!("The stage has no ignored file that a command wrote at {path}. /take alone lists those that it has.")
    }

    /// A file that a command wrote to an ignored path.
    pub fn read_ignored(&self, role: StageRole, path: &RelPath, cancel: &CancellationToken) -> Result<Option<Version>> {
        self.parts.stages.read_ignored(role, path, cancel)
    }

    /// Waits until no running command can change the draft, and lets none start while the guard lives.
    pub fn pause(&self, cancel: &CancellationToken) -> Result<RwLockWriteGuard<'_, ()>> {
        let paused = self.parts.stages.pause(cancel)?;
        ensure!(!cancel.is_cancelled(), Failure::cancelled());
        Ok(paused)
    }

    /// Whether `pause` would have to wait.
    pub fn is_running(&self) -> bool {
        self.parts.stages.is_busy()
    }
}
