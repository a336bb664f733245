//! From the user's message to the end of the agent's turn.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{Job, Session, Shared};
use crate::agent::{self, Agent, saved_prompts};
use crate::journal::{Block, Decider, Event, Level, Outcome, Role, Transient};
use crate::model::{self, Model};
use crate::tools::{count, lock};

impl Session {
    pub(super) fn send(&mut self, text: &str) {
        let workspace = &self.shared.workspace;
        // A saved prompt that cannot be read goes as it was typed, so that the words are not lost.
        let saved = saved_prompts::expand(workspace, text).inspect_err(|error| self.shared.report(error));
        let text = saved.as_ref().ok().and_then(Option::as_deref).unwrap_or(text);
        if !text.trim().is_empty() {
            // Ahead of the text, which a running turn may take at once.
            self.shared
                .attachments(text)
                .into_iter()
                .for_each(|block| _ = workspace.recorder.emit(Event::Queued { block }));
            workspace.recorder.emit(Event::Queued { block: Block::Text { text: text.into() } });
            workspace.warn_if_carried("your message", text.as_bytes());
        }
        let (waiting, stopped_early, model_spoke_last) = workspace.recorder.read(|state| {
            let stopped_early = state.last_outcome.as_ref().is_some_and(|outcome| *outcome != Outcome::Done);
            let spoke_last = state
                .conversation
                .last()
                .is_some_and(|last| last.role == Role::Assistant && last.calls().next().is_none());
            (state.queued_messages().next().is_some(), stopped_early, spoke_last)
        });
        if !waiting && stopped_early && model_spoke_last {
            workspace.tell_agent("Go on from where you stopped.");
        }
        if waiting || stopped_early {
            self.start_turn();
        }
    }

    pub(super) fn start_turn(&mut self) {
        // A turn's last event is out a moment before its thread ends, and must not swallow the next request.
        if self.jobs.is_running(Job::Turn) && self.shared.workspace.recorder.read(|state| !state.turn_running) {
            self.jobs.reap(Job::Turn);
        }
        if self.jobs.is_running(Job::Turn) || self.jobs.is_running(Job::Compaction) {
            self.wants_turn = true;
            return;
        }
        self.shared.workspace.recorder.emit(Event::TurnStarted);
        let _ = self.start(Job::Turn, |shared, cancel| {
            let outcome =
                shared.take_turn(cancel).unwrap_or_else(|error| Outcome::Failed { error: format!("{error:#}") });
            let workspace = &shared.workspace;
            workspace.recorder.emit(Event::TurnEnded { outcome });
            // What cannot be cleaned up now costs only space, and the next turn tries again.
            let _ = super::tidy::now_and_then(
                &workspace.project,
                workspace.config().settings.storage.max_mb.get().saturating_mul(1 << 20),
            );
            Ok(())
        });
    }
}

impl Shared {
    fn take_turn(&self, cancel: &CancellationToken) -> Result<Outcome> {
        let workspace = &self.workspace;
        workspace.follow()?;
        workspace.recorder.emit(Transient::Activity("looking for a model".to_owned()));
        let model = self.model()?;
        let outcome = Agent { workspace, model: &*model, tools: &self.tools, cancel }.take_turn();
        if outcome == Outcome::Done && workspace.applies_hunks() && !workspace.draft().is_empty() {
            self.apply_by_policy()?;
        }
        Ok(outcome)
    }

    /// The auto-edit modes and `--yes`: accept everything, apply.
    fn apply_by_policy(&self) -> Result<()> {
        let workspace = &self.workspace;
        if workspace.recorder.read(|state| state.imported) {
            workspace.recorder.notice(
                Level::Warning,
                "Left for you to review: the draft has lines from a journal that was made elsewhere.",
            );
            return Ok(());
        }
        let _no_command = workspace.between_commands();
        workspace.follow()?;
        let instructions = agent::instruction_files(workspace);
        workspace.change_draft(|draft| {
            draft.accept_unflagged(&instructions);
            Ok(())
        })?;
        self.land(None, Decider::Policy)?;
        let waiting = workspace.draft().changes().len();
        if waiting > 0 {
            let text = format!(
                "Left for you to review: {} with a conflict, a secret, code or uncommitted lines at stake, or instructions or settings.",
                count(waiting, "file", "files")
            );
            workspace.recorder.notice(Level::Warning, text);
        }
        Ok(())
    }

    /// The model in use. While there is none, each call looks again, so a server started later is found.
    pub(super) fn model(&self) -> Result<Arc<dyn Model>> {
        let (mut known, recorder) = (lock(&self.model), &self.workspace.recorder);
        match known.clone().map_or_else(|| model::connect(&self.workspace.config(), &self.search), Ok) {
            Ok(model) => {
                let info = model.info();
                recorder.emit_from(|state| {
                    (state.model.as_ref() != Some(&info)).then_some(Event::ModelChosen { model: info })
                });
                Ok(known.insert(model).clone())
            }
            Err(error) => {
                let advice = format!("{error:#}");
                recorder.emit_from(|state| {
                    (state.model_advice.as_ref() != Some(&advice)).then_some(Event::ModelMissing { advice })
                });
                Err(error)
            }
        }
    }
}
