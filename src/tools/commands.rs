//! Runs a command for the agent, the tests or the user: show a layer, run, collect.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use super::dropped::{describe_flags, record_dropped};
use super::workspace::HISTORY_PATIENCE;
use super::{Output, Workspace};
use crate::draft::{Dropped, DroppedKind, Proposal};
use crate::error::{ErrorCode, Failure};
use crate::policy::{Act, mentions_git};
use crate::protocol::{Event, Transient};
use crate::repo::{Layer, Project, RelPath, Version};
use crate::stage::{Collected, Command, Exit, Purpose, Stage, StageOptions};

const NAMED_PATHS: usize = 12;

/// One stage for each purpose, opened when first needed, with the settings that it was opened under.
#[derive(Default)]
pub(super) struct Stages {
    open: [Mutex<Option<(Stage, String)>>; 4],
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
    /// What it changed in the source, if it was shown a layer and all of that could be read. None of that has joined the draft.
    pub proposals: Vec<Proposal>,
}

fn unshared_sentence(notes: &[String]) -> String {
    format!("Only on the agent's stage, so neither applied nor used to test the accepted lines: {}.", notes.join("; "))
}

impl Workspace {
    pub fn stage_options(&self) -> StageOptions {
        let config = self.config();
        StageOptions { settings: config.settings.clone(), folders: config.inputs.folders.clone() }
    }

    /// `watch` sees the output as it comes, after redaction.
    pub fn run(&self, run: &Run<'_>, watch: &mut dyn FnMut(&[u8])) -> Result<Finished> {
        let mut command = run.command.clone();
        command.extras.opened = self.closed_paths.opened();
        let run = Run { command, ..*run };
        let mut finished = self.with_stage(run.purpose, |stage| self.run_on(stage, &run, watch))?;
        // The stage is free by now, so a waiting question holds up no other command.
        self.closed_paths.explain_failure(self, &run, &mut finished);
        Ok(finished)
    }

    fn with_stage<T>(&self, purpose: Purpose, work: impl FnOnce(&mut Stage) -> Result<T>) -> Result<T> {
        let mut slot = self.stages.open[purpose as usize].lock();
        let options = self.stage_options();
        let settings = serde_json::to_string(&(&options.settings.sandbox, &options.settings.secrets))?;
        let stage = match slot.take().filter(|(_, opened_under)| *opened_under == settings) {
            Some((stage, _)) => stage,
            None => {
                let session = self.recorder.read(|state| state.session.clone());
                Stage::open_for(&session, &self.project, purpose, &options)?
            }
        };
        let (stage, _) = slot.insert((stage, settings));
        let outcome = work(stage);
        if outcome.is_err() {
            // Its state is unknown now; opening it again puts it in order.
            *slot = None;
        }
        outcome
    }

    /// Runs a program that answers in JSON on stdout, of which it may print `max_bytes`. It may log there too: if the
    /// whole is not JSON, the last line that is counts.
    pub fn ask_program(&self, mut run: Run<'_>, max_bytes: usize) -> Result<Value> {
        let (pipe, end) = io::pipe()?;
        let cancel = run.cancel.child_token();
        run.command.extras.answer = Some(Arc::new(end));
        let (finished, printed) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let mut printed = Vec::new();
                if pipe.take(max_bytes as u64 + 1).read_to_end(&mut printed).is_ok_and(|length| length > max_bytes) {
                    cancel.cancel();
                }
                printed
            });
            // The reader sees the pipe's end only once the command, which holds it, is dropped.
            let finished = self.run(&Run { cancel: &cancel, ..run }, &mut |_| {});
            (finished, reader.join().unwrap_or_default())
        });
        ensure!(printed.len() <= max_bytes, "It was stopped at its output limit of {} KiB.", max_bytes >> 10);
        let Finished { exit, output, .. } = finished?;
        let printed = self.redact(&printed.to_str_lossy());
        let code = match exit {
            Exit::Code(0) => {
                let mut candidates = [printed.trim_start_matches('\u{feff}')].into_iter().chain(printed.lines().rev());
                match candidates.find_map(|text| serde_json::from_str(text).ok()) {
                    Some(answer) => return Ok(answer),
                    None => ErrorCode::ChildInvalidJson,
                }
            }
            Exit::TimedOut { .. } => ErrorCode::TimedOut,
            Exit::Cancelled => ErrorCode::Cancelled,
            _ => ErrorCode::Failed,
        };
        let cause =
            if exit.is_success() { "child_invalid_json: it printed no JSON".to_owned() } else { exit.to_string() };
        let log = output.text.replace(&format!("[{exit}]"), "");
        bail!(Failure {
            code,
            message: format!("{cause}\n{}", format!("{printed:.2000}\n{log}").trim()).trim_end().to_owned()
        })
    }

    fn run_on(&self, stage: &mut Stage, run: &Run<'_>, watch: &mut dyn FnMut(&[u8])) -> Result<Finished> {
        let _collecting = run.layer.is_none().then(|| self.stages.collecting.read());
        stage.set_builds(run.command.extras.builds);
        stage.set_exposure(self.real_secrets.exposure());
        match run.layer {
            Some(layer) => stage.show(layer)?,
            None => stage.show(&self.layer()?)?,
        }
        // Git can print any secret that was ever committed, so it waits until all are known.
        let runs_git = run.command.arguments.iter().any(|argument| mentions_git(argument));
        let gives_up = |taken: Duration| run.cancel.is_cancelled() || (!runs_git && taken > HISTORY_PATIENCE);
        self.project.credentials.search_history(&self.project, &gives_up);
        ensure!(!(runs_git && run.cancel.is_cancelled()), Failure::cancelled());
        if runs_git && let Some(warning) = self.project.credentials.history_failure() {
            self.warn_once(&warning);
        }
        // A confined command can only change the stage, so only an open one needs its start on the disk first.
        if run.command.reach == crate::stage::Reach::Open {
            self.recorder.sync().context("Not run: the journal cannot record its start")?;
        }
        let redactor = self.redactor();
        let mut redacting = redactor.stream();
        let mut capture = Capture::new(self.project.store(), self.result_budget());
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
        let mut collected = stage.collect().inspect_err(|error| self.drop_all(run, error))?;
        let exit = exit?;
        // Half of a move, or a file that was being written when the command was stopped, must not join a draft.
        let is_whole = matches!(exit, Exit::Code(0..128))
            && collected.dropped.iter().all(|dropped| dropped.kind != DroppedKind::Source);
        let proposals =
            if run.layer.is_some() && is_whole { std::mem::take(&mut collected.proposals) } else { Vec::new() };

        let (printed, whole) = capture.finish();
        let mut text = Vec::from_iter((!printed.trim().is_empty()).then(|| printed.trim_end().to_owned()));
        text.push(format!("[{exit}]"));
        if run.layer.is_none() {
            let facts = self.take_changes(collected, run).inspect_err(|error| self.drop_all(run, error))?;
            text.extend(facts.into_iter().map(|fact| format!("[{fact}]")));
        }
        if run.purpose == Purpose::Agent && run.layer.is_none() && stage.has_few_packages() {
            text.extend(self.note_unshared_packages(stage)?.map(|fact| format!("[{fact}]")));
        }
        if run.purpose == Purpose::Agent {
            self.real_secrets.tell(self, stage.stand_in_files());
        } else if run.purpose == Purpose::Check && matches!(exit, Exit::Code(1..)) {
            self.real_secrets.tell_of_failed_check(self, stage.stand_in_files());
        }
        let caveat = stage.caveat();
        text.extend(caveat.iter().map(|caveat| format!("[{caveat}]")));
        let summary = if exit.is_success() { String::new() } else { exit.to_string() };
        let exit_code = if let Exit::Code(code) = exit { Some(code) } else { None };
        Ok(Finished {
            exit,
            caveat,
            proposals,
            output: Output { ok: exit.is_success(), summary, text: text.join("\n"), whole, exit_code, code: None },
        })
    }

    /// Gives what the agent should know of them.
    fn take_changes(&self, collected: Collected, run: &Run<'_>) -> Result<Vec<String>> {
        let Collected { mut proposals, kept, flags, mut dropped, withdrawn, .. } = collected;
        // The command may have been Galley itself.
        proposals.retain(|Proposal { write, .. }| {
            !write.new.as_ref().is_some_and(|new| Project::is_own_rules(&write.path, new))
        });
        if run.purpose == Purpose::Agent {
            let paths = kept.iter().take(NAMED_PATHS).cloned().collect::<Vec<_>>();
            let count = kept.len();
            self.recorder.emit_from(|state| {
                (state.not_proposed != (paths.clone(), count)).then_some(Event::NotProposed { paths, count })
            });
            let clause = |refusal: anyhow::Error| refusal.to_string().trim_end_matches('.').to_owned();
            proposals.retain(|Proposal { write, .. }| {
                let Err(refusal) = self.refuse_placeholders(write) else { return true };
                dropped.push(Dropped::new(&write.path, DroppedKind::Source, clause(refusal)));
                false
            });
            if !proposals.is_empty()
                && let Err(refusal) = self.permit(Act::ChangeDraft, run.cancel)
            {
                let reason = clause(refusal);
                let refused = proposals.drain(..);
                dropped.extend(refused.map(|change| Dropped::new(change.write.path, DroppedKind::Other, &reason)));
            }
        }
        // Ahead of the proposals, so that after a crash no mode finds half of a change and applies it.
        let mut facts = record_dropped(&self.recorder, dropped, &withdrawn);
        if !proposals.is_empty() {
            let mut names: Vec<String> =
                proposals.iter().take(NAMED_PATHS).map(|Proposal { write, .. }| write.path.to_string()).collect();
            names
                .extend((proposals.len() > NAMED_PATHS).then(|| format!("and {} more", proposals.len() - NAMED_PATHS)));
            self.propose_flagged(proposals, true, &flags)?;
            facts.push(format!("changed in the draft: {}", names.join(", ")));
            facts.extend(describe_flags(&self.draft(), &flags));
            if run.purpose == Purpose::User {
                self.tell_agent(&format!(
                    "The user ran a command that changed {}. Read again before you edit there.",
                    names.join(", ")
                ));
            }
        }
        Ok(facts)
    }

    /// Records what the agent did to dependency folders that the user will not get. Gives a sentence if there is news.
    fn note_unshared_packages(&self, stage: &mut Stage) -> Result<Option<String>> {
        let notes = stage.unshared_packages(&self.draft().proposed())?;
        let notes: Vec<String> = notes.iter().map(|note| self.redact(note)).collect();
        let sentence = (!notes.is_empty()).then(|| unshared_sentence(&notes));
        let is_news = self
            .recorder
            .emit_from(|state| (state.unshared_packages != notes).then_some(Event::PackagesNotShared { notes }));
        Ok(sentence.filter(|_| is_news))
    }

    /// For the end of a turn: tells the user what the agent did to dependency folders that no apply will do.
    pub fn name_unshared_packages(&self) -> Result<()> {
        if let Some((stage, _)) = self.stages.open[Purpose::Agent as usize].lock().as_mut()
            && let Some(news) = self.note_unshared_packages(stage)?
        {
            self.tell_agent(&news);
        }
        let notes = self.recorder.read(|state| state.unshared_packages.clone());
        if !notes.is_empty() {
            self.warn_once(&unshared_sentence(&notes));
        }
        Ok(())
    }

    /// Records that none of a command's changes could be taken into the draft.
    fn drop_all(&self, run: &Run<'_>, cause: &anyhow::Error) {
        if run.layer.is_none() {
            record_dropped(&self.recorder, vec![Dropped::new(".", DroppedKind::Source, format!("{cause:#}"))], &[]);
        }
    }

    /// Puts what commands wrote at or below an ignored `path` in the draft. Gives the files.
    pub fn take_ignored(&self, path: &RelPath) -> Result<Vec<RelPath>> {
        let layer = self.layer()?;
        for purpose in [Purpose::Agent, Purpose::User] {
            let proposals = self.with_stage(purpose, |stage| stage.take_ignored(path, &layer))?;
            let files: Vec<RelPath> = proposals.iter().map(|proposal| proposal.write.path.clone()).collect();
            if !files.is_empty() {
                proposals.iter().try_for_each(|proposal| self.refuse_placeholders(&proposal.write))?;
                self.propose(proposals, false)?;
                record_dropped(&self.recorder, Vec::new(), std::slice::from_ref(path));
                return Ok(files);
            }
        }
        bail!("The stage has no ignored file that a command wrote at {path}. /take alone lists those that it has.")
    }

    /// Waits until no command's changes are outstanding, and keeps it so while the guard lives.
    pub fn between_commands(&self) -> RwLockWriteGuard<'_, ()> {
        self.stages.collecting.write()
    }

    pub fn is_running_command(&self) -> bool {
        self.stages.collecting.is_locked()
    }

    /// A file that a command wrote to an ignored path.
    pub fn read_kept(&self, purpose: Purpose, path: &RelPath) -> Result<Option<Version>, crate::repo::ReadError> {
        self.stages.open[purpose as usize].lock().as_ref().map_or(Ok(None), |(stage, _)| stage.read_kept(path))
    }
}
