//! The user's review: deciding, commenting, sending it back, applying and undoing.

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::checks::Trial;
use super::committer::{Committer, Lines};
use super::delivery::Delivered;
use super::landing::{self, Landing};
use super::wording::{Wording, patch_text};
use super::{Job, NotNow, Series, Session, Shared};
use crate::apply::transaction::Applied;
use crate::apply::{CommitError, CommitMessage, Mine, undo};
use crate::draft::{Decision, Pick, Write};
use crate::journal::Item;
use crate::patch;
use crate::policy::Act;
use crate::protocol::{Answer, Block, Decider, Drawn, Event, Level, Question, Transient, Undo};
use crate::repo::{Hash, Layer};
use crate::workspace::Changes;

const NOTHING_ACCEPTED: NotNow = NotNow("Nothing is accepted yet.");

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

    /// What the work at hand is called: the patch's subject, or the first request since the last apply.
    pub(super) fn title(&self) -> Option<String> {
        self.subject.lock().clone().or_else(|| {
            self.workspace.recorder.read(|state| {
                let requests =
                    |after: u64| {
                        state.entries.iter().filter(move |entry| entry.seq > after).filter_map(|entry| {
                            if let Item::User(text) = &entry.item { Some(text.clone()) } else { None }
                        })
                    };
                requests(state.last_applied).next().or_else(|| requests(0).next_back())
            })
        })
    }

    pub(super) fn suggest_commit_message(&self, cancel: &CancellationToken) -> Result<()> {
        let accepted = self.workspace.draft.snapshot().accepted_changes();
        let refusal = match &self.workspace.project.git {
            None => {
                Some(NotNow("This folder is not a git repository, so there is nothing to commit to. Apply instead."))
            }
            Some(_) => accepted.is_empty().then_some(NOTHING_ACCEPTED),
        };
        let message = refusal.is_none().then(|| self.message_for(&accepted, &Wording::default(), cancel));
        self.workspace.recorder.emit(Transient::CommitMessage(message));
        refusal.map_or(Ok(()), |refusal| bail!(refusal))
    }

    pub(super) fn landing(&self, by: Decider) -> Landing<'_> {
        Landing {
            project: &self.workspace.project,
            user_data: self.workspace.config.get().inputs.folders.data.clone(),
            by,
            scrubber: self.workspace.secrets.scrubber(),
        }
    }

    /// Writes the accepted lines, if they are still those that `expected` names, and ends the round of review.
    pub(super) fn land(&self, expected: Option<Hash>, by: Decider) -> Result<Option<Applied>> {
        let workspace = &self.workspace;
        let title = self.title().unwrap_or_else(|| "review".to_owned());
        let (landed, report) = workspace.draft.update(|draft| {
            if expected.is_some_and(|expected| expected != draft.accepted_fingerprint()) {
                bail!("The accepted lines changed before they could be written, so nothing was. Look at them again.");
            }
            let writes = draft.writes();
            // The decisions that this rests on must not be lost while the files are kept.
            let _ = workspace.recorder.sync();
            let landed = (!writes.is_empty())
                .then(|| self.landing(by.clone()).apply(&title, self.undoes.lock().take(), writes))
                .transpose()?;
            let written = landed.iter().flat_map(|(applied, _)| &applied.writes);
            for change in
                written.filter_map(|write| draft.get(&write.path)).filter(|change| change.is_hard_linked()).take(5)
            {
                let text = format!("{} had another hard link, which keeps the old content.", change.path);
                workspace.recorder.notice(Level::Warning, text);
            }
            let report = draft.review_report(true).filter(|_| by == Decider::User);
            self.record_review(draft, by == Decider::User, None);
            draft.settle(true);
            Ok((landed, report))
        })?;
        report.iter().for_each(|report| workspace.inbox.tell(report));
        let Some((applied, events)) = landed else { return Ok(None) };
        workspace.seen.note_applied(&applied.writes);
        events.into_iter().for_each(|event| _ = workspace.recorder.emit(event));
        Ok(Some(applied))
    }

    fn apply_now(&self, expected: Hash, message: Option<&str>, cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.workspace;
        workspace.draft.merge_saves()?;
        let accepted = workspace.draft.snapshot().accepted_changes();
        let suggested = message.is_some_and(str::is_empty);
        let suggested = suggested.then(|| self.message_for(&accepted, &Wording::default(), cancel));
        let committer = Committer::new(self, Lines::Reviewed, cancel);
        let mut ready = None;
        let patch = message.map(|_| Hash::of(patch_text(&accepted)));
        if let Some((message, patch)) = suggested.as_deref().or(message).zip(patch) {
            let layer: Layer = accepted.iter().map(|write| (write.path.clone(), write.new.clone())).collect();
            let checks = self.precommit_checks(&layer.keys().cloned().collect::<Vec<_>>(), &layer)?;
            let layer = super::checking::accepted_layer(&workspace.draft.snapshot());
            self.run_precommit(&checks, Trial { layer: &layer, cancel })?;
            let no_series = Series::default();
            let is_series = self.series.is(&accepted);
            let series = if is_series { &self.series } else { &no_series };
            // The user's lines can be left out of one commit, but not of those that lead up to it.
            let mine = if series.earlier().is_empty() { Mine::Merge } else { Mine::Refuse };
            let plan = match committer.plan(&accepted, mine, series) {
                Err(CommitError::Uncommitted(paths)) => match workspace.questions.ask(include_mine(&paths), cancel) {
                    Answer::Withdrawn | Answer::Unattended => return Ok(()),
                    answer if answer.allows() => Some(committer.plan(&accepted, Mine::Include, series)?),
                    _ => None,
                },
                plan => Some(plan?),
            };
            let mut messages = series.messages();
            let author = match messages.pop() {
                Some(last) => last.author,
                // A part of a series is still its author's, while the draft holds nothing else.
                None => {
                    self.series.sole_author().filter(|_| self.series.is(&workspace.draft.snapshot().proposed_changes()))
                }
            };
            messages.push(CommitMessage { text: message.to_owned(), author });
            if workspace.config.get().settings.provenance.footer {
                for message in &mut messages {
                    message.add_trailer(&self.attestation_trailer(patch));
                }
            }
            ready = plan.map(|plan| committer.ready_reviewed(plan, messages, &layer)).transpose()?;
        }
        let no_command = workspace.commands.pause(cancel)?;
        workspace.draft.merge_saves()?;
        let applied = self.land(Some(expected), Decider::User)?;
        drop(no_command);
        let Some(applied) = applied else {
            workspace.recorder.notice(Level::Info, "Done; no file had to change.");
            return ready.map_or(Ok(()), |ready| Ok(committer.commit(ready, None).map(drop)?));
        };
        if let Some((ready, patch)) = ready.zip(patch) {
            let commit = committer.commit(ready, Some(applied.id))?;
            self.record_provenance(patch, Some(&commit), true);
            return self.conclude_goal(Ok(Delivered::of(commit)), cancel).map(drop);
        }
        Ok(())
    }

    /// Reverses an apply. Gives it, and what that wrote.
    fn reverse(&self, id: Option<u64>) -> Result<(Applied, Applied)> {
        let workspace = &self.workspace;
        workspace.approvals.permit(Act::Apply, &CancellationToken::new())?;
        let (undone, writes) = landing::reversal(&workspace.project, id)?;
        let (applied, events) =
            self.landing(Decider::User).apply(&landing::undo_title(&undone), Some(undone.id), writes)?;
        events.into_iter().for_each(|event| _ = workspace.recorder.emit(event));
        let names: Vec<String> = applied.writes.iter().take(20).map(|write| write.path.to_string()).collect();
        workspace.inbox.tell(&format!(
            "The user undid earlier changes to {}. Read again before you edit there.",
            names.join(", ")
        ));
        let _ = workspace.draft.merge_saves();
        Ok((undone, applied))
    }
}

fn include_mine(paths: &[crate::repo::RelPath]) -> Question {
    Question {
        title: "Commit your own lines too?".to_owned(),
        subject: paths.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        reason: "The accepted lines overlap work of yours that is not committed, so they cannot be committed alone."
            .to_owned(),
        allow: "include mine".to_owned(),
        deny: "apply only".to_owned(),
        ..Question::default()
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
            self.shared.record_review(draft, true, Some(crate::repo::Hash::of(&text)));
            workspace.recorder.emit(Event::Queued { block: Block::Text { text: text.into() } });
            draft.settle(false);
            Ok(())
        })?;
        self.start_turn();
        Ok(())
    }

    pub(super) fn apply(&mut self, files: &[Drawn], message: Option<String>) -> Result<()> {
        let workspace = &self.shared.workspace;
        workspace.approvals.permit(Act::Apply, &CancellationToken::new())?;
        let draft = workspace.draft.snapshot();
        let decided: Vec<_> =
            draft.changes().filter(|change| change.any(|status| status.accepted || status.rejected)).collect();
        if decided.is_empty() {
            bail!(NOTHING_ACCEPTED);
        }
        let drawn: std::collections::BTreeMap<_, _> = files.iter().map(|file| (&file.path, file.revision)).collect();
        for change in decided {
            draft.as_drawn(&change.path, drawn.get(&change.path).copied().unwrap_or_default())?;
        }

        let expected: Hash = draft.accepted_fingerprint();
        let writes: Vec<Write> = draft.writes();
        if workspace.commands.is_running() {
            workspace.recorder.emit(Transient::Hint("Applying once the running command has ended.".to_owned()));
        } else if message.is_none() {
            // Done in turn, so that the keys that follow act on the draft as this leaves it.
            self.shared.apply_now(expected, None, &CancellationToken::new())?;
            self.offer_install(&writes);
            if self.shared.goal.lock().is_some() {
                self.start_in_turn(Job::Check, |shared, cancel| {
                    shared.conclude_goal(Ok(Delivered::default()), cancel).map(drop)
                })?;
            }
            return Ok(());
        }
        Ok(self.start(Job::Apply, move |shared, cancel| {
            shared.apply_now(expected, message.as_deref(), cancel)?;
            shared.offer_install(&writes, cancel)
        })?)
    }

    pub(super) fn undo(&mut self, undo: Undo) -> Result<()> {
        let workspace = &self.shared.workspace;
        let (title, text) = match undo {
            Undo::List => ("Applies".to_owned(), landing::describe_history(&workspace.project)),
            Undo::Preview(id) => {
                let (applied, draft) = undo::draft_for(&workspace.project, id)?;
                (
                    format!("/undo {} would make this change", applied.id),
                    String::from_utf8_lossy(&patch::print(&draft)).into_owned(),
                )
            }
            Undo::Reverse(id) => {
                let (undone, applied) = self.shared.reverse(id)?;
                self.offer_revert_commit(&undone, applied);
                return Ok(());
            }
        };
        workspace.recorder.emit(Transient::Page { title, text });
        Ok(())
    }
}
