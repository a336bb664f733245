//! Runs a command for the agent, the tests or the user: show a layer, run, collect.

use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError, RwLock, RwLockWriteGuard};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use super::{Output, Workspace, lock};
use crate::draft::Proposal;
use crate::journal::{Event, Transient};
use crate::policy::Act;
use crate::repo::{Layer, Project, RelPath, Version};
use crate::stage::{Collected, Command, Exit, Purpose, Stage, StageOptions};

const NAMED_PATHS: usize = 12;

/// One stage for each purpose, opened when first needed, with the settings that it was opened under.
#[derive(Default)]
pub(super) struct Stages {
    open: [Mutex<Option<(Stage, String)>>; 3],
    /// Shared by commands whose changes are still to be collected.
    collecting: RwLock<()>,
}

pub struct Run<'a> {
    pub purpose: Purpose,
    pub command: Command,
    /// What to show. `None` is the whole draft, and then what the command changes joins the draft.
    pub layer: Option<&'a Layer>,
    /// The entry of Logs that the output goes to.
    pub call: u64,
    pub cancel: &'a CancellationToken,
}

pub struct Finished {
    pub exit: Exit,
    pub output: Output,
    /// Why the command may have run on other code than was shown.
    pub caveat: Option<String>,
}

impl Workspace {
    pub fn stage_options(&self) -> StageOptions {
        let config = self.config();
        StageOptions { settings: config.settings.clone(), folders: config.inputs.folders.clone() }
    }

    /// `watch` sees the output as it comes, after redaction.
    pub fn run(&self, run: &Run<'_>, watch: &mut dyn FnMut(&[u8])) -> Result<Finished> {
        let mut slot = lock(&self.stages.open[run.purpose as usize]);
        let options = self.stage_options();
        let settings = serde_json::to_string(&(&options.settings.sandbox, &options.settings.secrets))?;
        let stage = match slot.take().filter(|(_, opened_under)| *opened_under == settings) {
            Some((stage, _)) => stage,
            None => Stage::open(&self.project, run.purpose, &options)?,
        };
        let (stage, _) = slot.insert((stage, settings));
        let outcome = self.run_on(stage, run, watch);
        if outcome.is_err() {
            // Its state is unknown now; opening it again puts it in order.
            *slot = None;
        }
        outcome
    }

    fn run_on(&self, stage: &mut Stage, run: &Run<'_>, watch: &mut dyn FnMut(&[u8])) -> Result<Finished> {
        let _collecting = run.layer.is_none().then(|| self.stages.collecting.read());
        match run.layer {
            Some(layer) => stage.show(layer)?,
            None => stage.show(&self.layer()?)?,
        }
        // A confined command can only change the stage, so only an open one needs its start on the disk first.
        if run.command.reach == crate::stage::Reach::Open {
            self.recorder.sync().context("Not run: the journal cannot record its start")?;
        }
        let redactor = self.redactor();
        let (mut redacting, mut capture) =
            (redactor.stream(), Capture::new(self.project.store(), self.result_budget()));
        let mut take = |piece: Vec<u8>| {
            watch(&piece);
            if redactor.placeholder().is_some_and(|placeholder| piece.contains_str(placeholder)) {
                self.has_redacted.store(true, Ordering::Relaxed);
            }
            if let Some(text) = capture.push(&piece) {
                self.recorder.emit(Transient::Output { call: run.call, text });
            }
        };
        let exit = stage.run(&run.command, run.cancel, &mut |piece| take(redacting.push(piece)));
        take(redacting.finish());
        capture
            .unshown()
            .into_iter()
            .for_each(|text| _ = self.recorder.emit(Transient::Output { call: run.call, text }));
        let collected = stage.collect()?;
        let exit = exit?;

        let (printed, whole) = capture.finish();
        let mut text = Vec::from_iter((!printed.trim().is_empty()).then(|| printed.trim_end().to_owned()));
        text.push(format!("[{exit}]"));
        if run.layer.is_none() {
            text.extend(self.take_changes(collected, run)?.into_iter().map(|fact| format!("[{fact}]")));
        }
        let caveat = stage.caveat();
        text.extend(caveat.iter().map(|caveat| format!("[{caveat}]")));
        let summary = if exit.is_success() { String::new() } else { exit.to_string() };
        let exit_code = if let Exit::Code(code) = exit { Some(code) } else { None };
        Ok(Finished {
            exit,
            caveat,
            output: Output { ok: exit.is_success(), summary, text: text.join("\n"), whole, exit_code },
        })
    }

    /// Gives what the agent should know of them.
    fn take_changes(
        &self,
        Collected { mut proposals, kept, left_out: mut facts }: Collected,
        run: &Run<'_>,
    ) -> Result<Vec<String>> {
        // The command may have been Galley itself.
        proposals.retain(|Proposal { write, .. }| {
            !write.new.as_ref().is_some_and(|new| Project::is_own_rules(&write.path, new))
        });
        if run.purpose == Purpose::Agent {
            let (paths, count) = (kept.iter().take(NAMED_PATHS).cloned().collect::<Vec<_>>(), kept.len());
            self.recorder.emit_from(|state| {
                (state.not_proposed != (paths.clone(), count)).then_some(Event::NotProposed { paths, count })
            });
            proposals.retain(|proposal| {
                self.refuse_placeholders(&proposal.write).map_err(|refusal| facts.push(refusal.to_string())).is_ok()
            });
            if !proposals.is_empty()
                && let Err(refusal) = self.permit(Act::ChangeDraft, run.cancel)
            {
                facts.push(format!("Its changes to files were dropped. {refusal}"));
                return Ok(facts);
            }
        }
        if !proposals.is_empty() {
            let mut names: Vec<String> =
                proposals.iter().take(NAMED_PATHS).map(|Proposal { write, .. }| write.path.to_string()).collect();
            names
                .extend((proposals.len() > NAMED_PATHS).then(|| format!("and {} more", proposals.len() - NAMED_PATHS)));
            self.propose(proposals, true)?;
            facts.push(format!("changed in the draft: {}", names.join(", ")));
            if run.purpose == Purpose::User {
                self.tell_agent(&format!(
                    "The user ran a command that changed {}. Read again before you edit there.",
                    names.join(", ")
                ));
            }
        }
        Ok(facts)
    }

    /// Waits until no command's changes are outstanding, and keeps it so while the guard lives.
    pub fn between_commands(&self) -> RwLockWriteGuard<'_, ()> {
        self.stages.collecting.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_running_command(&self) -> bool {
        matches!(self.stages.collecting.try_write(), Err(std::sync::TryLockError::WouldBlock))
    }

    /// A file that a command wrote to an ignored path.
    pub fn read_kept(&self, purpose: Purpose, path: &RelPath) -> Result<Option<Version>, crate::repo::ReadError> {
        lock(&self.stages.open[purpose as usize]).as_ref().map_or(Ok(None), |(stage, _)| stage.read_kept(path))
    }
}
