//! From the user's message to the end of the agent's turn.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::workflows::apply::{self, ApplyOptions};
use super::workflows::checks;
use super::{Job, Session, Shared};
use crate::agent::{Agent, saved_prompts};
use crate::error::Failure;
use crate::model::{self, Model};
use crate::patch::Patch;
use crate::protocol::{Block, Event, Outcome, Role, ToolCall, Transient};
use crate::tools::Moment;

const SERVER_PATIENCE: Duration = Duration::from_secs(2);

impl Session {
    pub(super) fn send(&mut self, text: &str) {
        let workspace = &self.shared.workspace;
        // A saved prompt that cannot be read goes as it was typed, so that the words are not lost.
        let saved = saved_prompts::expand(workspace, text).inspect_err(|error| self.shared.report(error));
        let text = saved.as_ref().ok().and_then(Option::as_deref).unwrap_or(text);
        if !text.trim().is_empty() {
            self.shared.queue(text);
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
            workspace.inbox.tell("Go on from where you stopped.");
        }
        if waiting || stopped_early {
            self.start_turn();
        }
    }

    pub(super) fn start_turn(&mut self) {
        // A turn's last event is out a moment before its thread ends, and must not swallow the next request.
        // A goal's turn goes on to run the checks, though, and waiting for those would hold up every request.
        let is_over = self.shared.workspace.recorder.read(|state| {
            let may_be_checking = self.shared.runs_checks && state.last_outcome == Some(Outcome::Done);
            !(state.turn_running || may_be_checking)
        });
        if self.jobs.is_running(Job::Turn) && is_over {
            self.jobs.reap(Job::Turn);
        }
        if [Job::Turn, Job::Compaction, Job::Recipe].into_iter().any(|job| self.jobs.is_running(job)) {
            self.wants_turn = true;
            return;
        }
        self.shared.workspace.recorder.emit(Event::TurnStarted);
        let _ = self.start(Job::Turn, |shared, cancel| {
            let workspace = &shared.workspace;
            let has_goal = shared.goal.lock().is_some();
            if shared.finish_turn(has_goal, cancel) == Outcome::Done
                && has_goal
                && shared.runs_checks
                && !workspace.draft.snapshot().is_empty()
            {
                checks::check_proposal(workspace, cancel)?;
            }
            // What cannot be cleaned up now costs only space, and the next turn tries again.
            let _ =
                crate::journal::trim_when_due(&workspace.project, workspace.config.get().settings.storage.max_bytes());
            Ok(())
        });
    }
}

impl Shared {
    /// A whole turn on the caller's thread, whose changes stay in the draft in every mode.
    pub fn propose(&self, request: &str, cancel: &CancellationToken) -> Result<()> {
        self.queue(request);
        self.workspace.recorder.emit(Event::TurnStarted);
        let outcome = self.finish_turn(true, cancel);
        outcome.failure().map_or(Ok(()), |failure| Err(failure.into()))
    }

    pub(super) fn queue(&self, text: &str) {
        let recorder = &self.workspace.recorder;
        // Ahead of the text, which a running turn may take at once.
        self.attachments(text).into_iter().for_each(|block| _ = recorder.emit(Event::Queued { block }));
        recorder.emit(Event::Queued { block: Block::Text { text: text.into() } });
    }

    pub fn last_answer(&self) -> String {
        let reply = self
            .workspace
            .recorder
            .read(|state| state.conversation.iter().rfind(|message| message.role == Role::Assistant).cloned());
        reply.map(|reply| reply.text()).unwrap_or_default()
    }

    fn finish_turn(&self, only_proposes: bool, cancel: &CancellationToken) -> Outcome {
        let outcome = self.take_turn(only_proposes, cancel).unwrap_or_else(|error| Failure::from(&error).into());
        outcome.problem().iter().for_each(|problem| self.tools.notify(&self.workspace, Moment::Error(problem), cancel));
        self.workspace.recorder.emit(Event::TurnEnded { outcome: outcome.clone() });
        outcome
    }

    /// Some models answer a goal with a diff, whatever tools they have.
    fn take_patch_from_answer(&self, cancel: &CancellationToken) -> Result<()> {
        let answer = self.last_answer();
        if Patch::read(answer.as_bytes()).is_ok() {
            let call = ToolCall {
                id: String::new(),
                name: "apply_patch".to_owned(),
                arguments: json!({"patch": answer}).to_string(),
            };
            let result = self.tools.call_directly(&self.workspace, &call, None, cancel);
            ensure!(result.ok, "The model answered with a patch that does not apply: {}", result.text);
        }
        Ok(())
    }

    fn take_turn(&self, only_proposes: bool, cancel: &CancellationToken) -> Result<Outcome> {
        let workspace = &self.workspace;
        workspace.draft.merge_saves()?;
        workspace.recorder.emit(Transient::Activity("looking for a model".to_owned()));
        self.servers.start(&workspace.config.get());
        let model = self.model(cancel)?;
        // A server that is later than this is reached through `find_tools`. A script would rather wait.
        if workspace.recorder.read(|state| state.conversation.is_empty()) {
            self.servers.wait(if self.attended { SERVER_PATIENCE } else { Duration::MAX }, cancel);
        }
        let before = workspace.draft.snapshot();
        let outcome =
            self.run_agent(&Agent { workspace, model: &*model, tools: &self.tools, persona: None, cancel })?;
        workspace.commands.report_unshared_packages()?;
        let draft = workspace.draft.snapshot();
        match (
            &outcome,
            only_proposes,
            if only_proposes { draft.delta_from(&before).files.is_empty() } else { draft.is_empty() },
        ) {
            (Outcome::Done, true, true) => self.take_patch_from_answer(cancel)?,
            (Outcome::Done, false, false) if workspace.approvals.applies_hunks() => {
                self.with_apply_context(cancel, |context| apply::apply(context, &ApplyOptions::auto()))?;
            }
            _ => {}
        }
        Ok(outcome)
    }

    /// The model in use. While there is none, each call looks again, so a server started later is found.
    pub(super) fn model(&self, cancel: &CancellationToken) -> Result<Arc<dyn Model>> {
        let known = self.model.lock().clone();
        let recorder = &self.workspace.recorder;
        match known.map_or_else(|| model::connect(&self.workspace.config.get(), &self.search, cancel), Ok) {
            Ok(found) => {
                // The user may have chosen another model during the search.
                let model = self.model.lock().get_or_insert(found).clone();
                let info = model.info();
                recorder.emit_from(|state| {
                    (state.model.as_ref() != Some(&info)).then_some(Event::ModelChosen { model: info })
                });
                Ok(model)
            }
            Err(error) if cancel.is_cancelled() => Err(error),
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
