//! The user's review: deciding, commenting, sending it back, applying and undoing.

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::workflows::apply::{self, ApplyOptions, ApplyOutcome};
use super::workflows::goal;
use super::{Job, NotNow, Session, Shared};
use crate::apply::undo;
use crate::draft::{Decision, Pick};
use crate::patch;
use crate::protocol::{Block, Decider, Drawn, Event, Transient, Undo};
use crate::workspace::Changes;

impl Shared {
    pub(super) fn decide(&self, file: &Drawn, mut lines: Pick, decision: Decision, overrule: bool) -> Result<()> {
        let mut held_back = false;
        self.workspace.draft.record(|draft| {
            let change = draft.as_drawn(&file.path, file.revision)?;
            if decision == Decision::Accepted && !overrule && change.is_conflicted() {
                let (conflicts, others): (Vec<usize>, Vec<usize>) =
                    change.hunks_in(&lines).into_iter().partition(|hunk| change.has_conflict(*hunk));
                held_back = !conflicts.is_empty();
                if held_back {
                    lines = change.pick(others, |_| true);
                }
            }
            Ok(vec![Event::Decided { path: file.path.clone(), revision: file.revision, lines, decision }])
        })?;
        if held_back {
            bail!(NotNow(
                "A conflict cannot be accepted until you choose: keep your lines, take the draft's, or edit."
            ));
        }
        Ok(())
    }

    pub(super) fn accept_pending(&self, files: &[Drawn]) -> Result<()> {
        self.workspace.draft.record(|draft| {
            let mut events = Vec::new();
            for Drawn { path, revision } in files.iter().cloned() {
                let change = draft.as_drawn(&path, revision)?;
                let hunks = (0..change.diff().hunks.len()).filter(|hunk| !change.has_conflict(*hunk));
                let lines = change.pick(hunks, |line| line == Decision::Pending);
                if !lines.is_empty() {
                    events.push(Event::Decided { path, revision, lines, decision: Decision::Accepted });
                }
            }
            Ok(events)
        })
    }

    pub(super) fn comment(&self, file: &Drawn, lines: &Pick, text: &str) -> Result<()> {
        let outcome = self.workspace.draft.update(|draft| {
            let change = draft.as_drawn(&file.path, file.revision)?.clone();
            draft.comment(&change, lines, text.trim());
            Ok(())
        });
        outcome.or_else(|error| bail!("{error}. Your comment was: {text}"))
    }

    pub(super) fn edit_hunk(&self, file: &Drawn, hunk: usize, text: &[u8]) -> Result<()> {
        let edit = Changes::HunkEdit { path: &file.path, revision: file.revision, hunk, text };
        let outcome = self.workspace.draft.propose(edit, &[]);
        outcome.or_else(|error| {
            let store = self.workspace.project.store();
            let edit = crate::repo::Blob::new(text);
            store.save([&edit])?;
            bail!("{error}. Your text is kept in {}", store.path(edit.hash()).display())
        })
    }

    pub(super) fn suggest_commit_message(&self, cancel: &CancellationToken) -> Result<()> {
        let message = self.with_apply_context(cancel, apply::suggest_commit_message);
        self.workspace.recorder.emit(Transient::CommitMessage(message.as_ref().ok().cloned()));
        message.map(drop)
    }

    fn apply(&self, options: &ApplyOptions<'_>, cancel: &CancellationToken) -> Result<ApplyOutcome> {
        self.with_apply_context(cancel, |context| apply::apply(context, options))
    }

    fn finish_goal(&self, outcome: ApplyOutcome, cancel: &CancellationToken) -> Result<()> {
        let Some(goal) = self.goal.lock().take() else { return Ok(()) };
        goal::finish(&self.workspace, &goal, Ok(outcome), cancel).map(drop)
    }
}

impl Session {
    pub(super) fn send_review(&mut self) -> Result<()> {
        let workspace = &self.shared.workspace;
        workspace.draft.merge_saves()?;
        workspace.draft.update(|draft| {
            let report = draft
                .review_report(false)
                .ok_or(NotNow("There is nothing to send yet. Accept, reject or comment first."))?;
            let failing = workspace.recorder.read(|state| {
                let tests = state
                    .tests
                    .as_ref()
                    .filter(|tests| !tests.result.passed && !tests.selection_changed && !tests.tree_changed)?;
                Some(format!(
                    "\nWith only the accepted lines, the tests fail: {} {}\n",
                    tests.result.summary,
                    tests.result.failing.join(", ")
                ))
            });
            // Queued before the comments leave the draft, so that a crash in between loses neither.
            let text =
                workspace.secrets.redact(&format!("{report}{}\nAct on this review.", failing.unwrap_or_default()));
            apply::record_review(workspace, draft, Decider::User, Some(crate::repo::Hash::of(&text)));
            workspace.recorder.emit(Event::Queued { block: Block::Text { text: text.into() } });
            draft.settle(false);
            Ok(())
        })?;
        self.start_turn();
        Ok(())
    }

    pub(super) fn apply(&mut self, files: &[Drawn], message: Option<String>) -> Result<()> {
        let workspace = &self.shared.workspace;
        let accepted = apply::accepted_as_drawn(&workspace.draft.snapshot(), files)?;
        if message.is_none() && !workspace.commands.is_running() {
            // Done in turn, so that the keys that follow act on the draft as this leaves it.
            let outcome = self.shared.apply(&ApplyOptions::reviewed(accepted, None), &CancellationToken::new())?;
            self.offer_install(outcome.writes());
            if self.shared.goal.lock().is_some() && outcome.applied.is_some() {
                self.start_in_turn(Job::Check, |shared, cancel| shared.finish_goal(outcome, cancel))?;
            }
            return Ok(());
        }
        Ok(self.start(Job::Apply, move |shared, cancel| {
            let outcome = shared.apply(&ApplyOptions::reviewed(accepted, message), cancel)?;
            shared.finish_goal(outcome.clone(), cancel)?;
            shared.offer_install(outcome.writes(), cancel)
        })?)
    }

    pub(super) fn undo(&mut self, undo: Undo) -> Result<()> {
        let workspace = &self.shared.workspace;
        let (title, text) = match undo {
            Undo::List => ("Applies".to_owned(), undo::describe_history(&undo::history(&workspace.project))),
            Undo::Preview(id) => {
                let (applied, draft) = undo::draft_for(&workspace.project, id)?;
                (
                    format!("/undo {} would make this change", applied.id),
                    String::from_utf8_lossy(&patch::print(&draft)).into_owned(),
                )
            }
            Undo::Reverse(id) => {
                let outcome = self.shared.apply(&ApplyOptions::undo(id), &CancellationToken::new())?;
                if let (Some(undone), Some(applied)) = (outcome.undone, outcome.applied) {
                    self.offer_revert_commit(&undone, applied);
                }
                return Ok(());
            }
        };
        workspace.recorder.emit(Transient::Page { title, text });
        Ok(())
    }
}
