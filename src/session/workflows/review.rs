//! The user's review: deciding, commenting, editing a hunk, and then sending or applying the result.

use anyhow::{Context, Result, anyhow, ensure};

use super::apply::{ApplyContext, ApplyOptions, ApplyOutcome, record_review, write_files};
use super::kind;
use super::offers::offer_install;
use crate::draft::{Decision, Pick, ReviewEnd, end_review, review_report};
use crate::error::{ErrorCode, Failure};
use crate::journal::State;
use crate::protocol::{Block, Decider, Drawn, Event, Transient};
use crate::repo::{Blob, Hash};
use crate::session::offers::Offers;
use crate::workspace::{Changes, DraftStore, Workspace};

/// What accepting does to a hunk that conflicts with the user's own lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conflicts {
    Refuse,
    /// The user has chosen the draft's side.
    Overrule,
}

/// If some of the lines are refused as conflicts, the others are decided all the same.
pub fn decide(
    store: &DraftStore,
    file: &Drawn,
    mut lines: Pick,
    decision: Decision,
    conflicts: Conflicts,
) -> Result<()> {
    let mut has_refused = false;
    store.record(|draft| {
        let change = draft.as_drawn(&file.path, file.revision)?;
        if decision == Decision::Accepted && conflicts == Conflicts::Refuse && change.is_conflicted() {
            let (conflicted, clean): (Vec<usize>, Vec<usize>) =
                change.hunks_in(&lines).into_iter().partition(|hunk| change.has_conflict(*hunk));
            if !conflicted.is_empty() {
                has_refused = true;
                lines = change.pick(clean, |_| true);
            }
        }
        Ok(vec![Event::Decided { path: file.path.clone(), revision: file.revision, lines, decision }])
    })?;
    let refusal = "A conflict cannot be accepted until you choose: keep your lines, take the draft's, or edit.";
    ensure!(!has_refused, Failure::not_now(refusal));
    Ok(())
}

/// Accepts nothing if one of the files, or the history, is no longer as it was drawn.
pub fn accept_pending(store: &DraftStore, files: &[Drawn], history: Option<Hash>) -> Result<()> {
    store.record(|draft| {
        let mut events = Vec::new();
        let mut draft = draft.clone();
        if let Some(revision) = history {
            draft.history().require_revision(revision)?;
            let entries = draft.history().drawn_entries(|decision| decision == Decision::Pending);
            if !entries.is_empty() {
                let decided = draft.history_decision(entries, Decision::Accepted);
                draft.decide_history(&decided);
                events.push(Event::HistoryDecided { decided });
            }
        }
        for file in files {
            let change = draft.as_drawn(&file.path, file.revision)?;
            let clean = (0..change.diff().hunks.len()).filter(|hunk| !change.has_conflict(*hunk));
            let lines = change.pick(clean, |line| line == Decision::Pending);
            if !lines.is_empty() {
                let decision = Decision::Accepted;
                events.push(Event::Decided { path: file.path.clone(), revision: file.revision, lines, decision });
            }
        }
        Ok(events)
    })
}

/// A failure quotes the comment, so that its words are not lost.
pub fn comment(store: &DraftStore, file: &Drawn, lines: &Pick, text: &str) -> Result<()> {
    let commented = store.update(|draft| {
        let change = draft.as_drawn(&file.path, file.revision)?.clone();
        draft.comment(&change, lines, text.trim());
        Ok(())
    });
    commented.map_err(|error| anyhow!("{error}. Your comment was: {text}"))
}

/// After a failure the text is in a file, which the error names.
pub fn edit_hunk(workspace: &Workspace, file: &Drawn, hunk: usize, text: &[u8]) -> Result<()> {
    let edit = Changes::HunkEdit { path: &file.path, revision: file.revision, hunk, text };
    let Err(error) = workspace.draft.propose(edit, &[]) else { return Ok(()) };
    let store = workspace.project.store();
    let blob = Blob::new(text);
    store.save([&blob]).with_context(|| format!("{error}. Your text could not be saved either"))?;
    Err(anyhow!("{error}. Your text is kept in {}", store.path(blob.hash()).display()))
}

/// Queues the decisions and comments as a message for the agent, and starts a new round of review.
pub fn send(workspace: &Workspace) -> Result<()> {
    workspace.draft.merge_saves()?;
    workspace.draft.update(|draft| {
        let report = review_report(draft, ReviewEnd::Sent)
            .ok_or_else(|| Failure::not_now("There is nothing to send yet. Accept, reject or comment first."))?;
        let failing_tests = workspace.recorder.read(describe_failing_tests).unwrap_or_default();
        let text = workspace.secrets.redact(&format!("{report}{failing_tests}\nAct on this review."));
        // Queued before the comments leave the draft, so that a crash in between loses neither.
        record_review(workspace, draft, Decider::User, Some(Hash::of(&text)));
        workspace.recorder.emit(Event::Queued { block: Block::Text { text: text.into() } });
        end_review(draft, ReviewEnd::Sent);
        Ok(())
    })
}

/// `A` and `C`. Returns the outcome if it was a goal's, which `kind::finish_goal` must now test.
pub fn apply(context: ApplyContext<'_>, offers: &Offers, options: &ApplyOptions<'_>) -> Result<Option<ApplyOutcome>> {
    let ApplyContext { workspace, cancel, .. } = context;
    let written = match offers.without_rebase_offer(&workspace.questions, || write_files(context, options)) {
        Err(error) if ErrorCode::of(&error) == ErrorCode::Cancelled => {
            workspace.recorder.emit(Transient::Hint(error.to_string()));
            return Err(error);
        }
        written => written?,
    };
    if written.writes().is_empty() {
        return written.finish(workspace, cancel).map(|_| None);
    }
    kind::finish_undo(&workspace.recorder);
    let writes = written.writes().to_vec();
    let finished = written.finish(workspace, cancel);
    offer_install(workspace, offers, &writes);
    match finished {
        Ok(outcome) => Ok(kind::goal(&workspace.recorder).map(|_| outcome)),
        Err(error) => kind::finish_goal(workspace, Err(error), cancel).map(|_| None),
    }
}

/// `None` unless the last test run failed and is still fresh.
fn describe_failing_tests(state: &State) -> Option<String> {
    let tests = state.tests.as_ref()?;
    if tests.result.passed || tests.result.no_tests || tests.selection_changed || tests.tree_changed {
        return None;
    }
    let names = tests.result.failing.join(", ");
    Some(format!("\nWith only the accepted lines, the tests fail: {} {names}\n", tests.result.summary))
}
