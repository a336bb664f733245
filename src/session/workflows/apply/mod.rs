//! The one way from a session to the user's files and repository. Keys, commands, auto modes and MCP all call `apply`.

mod change;
mod committer;
mod hold;
mod hook_lock;
mod log;
mod message;
mod model_message;
mod options;
mod provenance;
mod review_round;
mod staged_script;
mod task_history;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use crate::apply::transaction::Applied;
use crate::apply::undo::revert_message;
use crate::apply::{CommitError, CommitMessage, CommitPlan, Series, Uncommitted, write_message_file};
use crate::draft::{Draft, Write};
use crate::error::{ErrorCode, Failure};
use crate::policy::Act;
use crate::protocol::Drawn;
use crate::repo::{Hash, Layer};
use crate::session::workflows::checks::{TestRun, refuse_outdated_pass};
use crate::workspace::Workspace;
use change::{Change, Selection};
use committer::{Committer, PreparedCommit};
pub use hold::refuse_incomplete_draft;
pub use log::recover;
pub use message::{describe_git_change, patch_text};
use options::Review;
pub use options::{
    ApplyContext, ApplyOptions, ApplyOutcome, Approved, Checks, CommitOptions, Confirm, GitAction, MessageStyle,
    Origin, Switch,
};
pub use review_round::{finish_interrupted_review, record_review};
pub use task_history::refuse_files_of_history;

/// Checks the approved lines, writes them all or not at all, and commits them.
///
/// Until the first file is written, an error or a cancel leaves the user's files and repository as they were.
pub fn apply(context: ApplyContext<'_>, options: &ApplyOptions<'_>) -> Result<ApplyOutcome> {
    write_files(context, options)?.finish(context.workspace, context.cancel)
}

/// The first half of `apply`, for a caller that must know of the write even if the commit then fails.
pub fn write_files(context: ApplyContext<'_>, options: &ApplyOptions<'_>) -> Result<Written> {
    let mut change = Change::new(context, options);
    let ready = prepare(context, options, &mut change).map_err(explain_cancel)?;
    let applied = write::write(context, options.approved, &ready.selection, change.history(), ready.message.as_deref())
        .map_err(explain_cancel)?;
    let outcome = ApplyOutcome {
        applied,
        undone: ready.selection.undone,
        message: ready.message,
        full_test_run: ready.full_test_run,
        ..ApplyOutcome::default()
    };
    Ok(Written { outcome, git: ready.git, patch: ready.patch, options: options.commit.clone() })
}

/// An apply whose files are written, and whose commit and provenance are still to come.
#[must_use]
pub struct Written {
    outcome: ApplyOutcome,
    git: GitStep,
    patch: Option<Hash>,
    options: CommitOptions,
}

impl Written {
    pub fn writes(&self) -> &[Write] {
        self.outcome.writes()
    }

    /// The second half of `apply`. Whatever fails here, the files stay written.
    pub fn finish(self, workspace: &Workspace, cancel: &CancellationToken) -> Result<ApplyOutcome> {
        let Self { mut outcome, git, patch, options } = self;
        if let Some(message) = outcome.message.as_ref().filter(|_| options.saves_message) {
            outcome.message_file = Some(write_message_file(&workspace.project, message)?);
        }
        let apply_id = outcome.applied.as_ref().map(|applied| applied.id);
        let committed = match git {
            GitStep::Nothing => Ok(None),
            GitStep::Stage(plan) => plan.stage().map(|()| None),
            GitStep::Commit(commit) => committer::commit(workspace, *commit, apply_id, cancel).map(Some),
        };
        if let Some(patch) = patch {
            let commit = committed.as_ref().ok().and_then(Option::as_deref);
            provenance::record(workspace, patch, commit, &options);
        }
        outcome.commit = committed?;
        tracing::info!(apply = apply_id, files = outcome.writes().len(), commit = outcome.commit, "applied");
        Ok(outcome)
    }
}

/// An apply that has passed everything that can refuse it.
struct Ready {
    selection: Selection,
    git: GitStep,
    message: Option<String>,
    /// The hash that names the change in its provenance. `None` records no provenance.
    patch: Option<Hash>,
    full_test_run: Option<TestRun>,
}

/// What follows the write.
enum GitStep {
    Nothing,
    Stage(Box<CommitPlan>),
    Commit(Box<PreparedCommit>),
}

/// Every step before the write.
fn prepare(context: ApplyContext<'_>, options: &ApplyOptions<'_>, change: &mut Change<'_>) -> Result<Ready> {
    context.workspace.approvals.permit(Act::Apply, context.cancel)?;
    if matches!(options.approved, Approved::InReview { .. }) {
        refuse_outdated_pass(context.workspace)?;
    }
    change.begin()?;
    change.plan_commit()?;
    if let Some(checks) = options.checks {
        change.run_precommit_checks(checks.precommit)?;
    }
    change.run_pre_commit_hook()?;

    // Checks and hooks have now rewritten all that they will.
    let selection = change.select()?;
    let full_test_run = match options.checks {
        Some(checks) => change.run_tests(&selection, checks)?,
        None => None,
    };
    change.confirm(&selection)?;

    let patch = match options.approved {
        Approved::WholeDraft { users_patch: Some(patch), .. } => patch,
        Approved::WholeDraft { .. } => Hash::of(patch_text(&selection.writes)),
        _ if change.plan().is_some() => Hash::of(patch_text(&selection.writes)),
        _ => return Ok(Ready { selection, git: GitStep::Nothing, message: None, patch: None, full_test_run }),
    };
    let committed = change.committed_part(&selection.writes);
    let mut messages = match change.plan().and_then(|plan| Some((plan.git(), plan.conclusion()?))) {
        Some((git, conclusion)) => {
            let text = options.commit.message.clone().map_or_else(|| conclusion.message(git), Ok)?;
            vec![CommitMessage { text, author: conclusion.author(git)? }]
        }
        None => message::for_commits(context, options, &committed, change.plan()),
    };
    provenance::add_trailers(context.workspace, &mut messages, patch, &options.commit)?;
    let message = messages.last().map(|message| message.text.clone());
    let git = match (change.take_plan(), options.commit.action) {
        (Some(plan), GitAction::Commit) => {
            GitStep::Commit(Box::new(change.committer().prepare(plan, messages, &selection.layer)?))
        }
        (Some(plan), GitAction::Stage) => GitStep::Stage(Box::new(plan)),
        (None, _) | (_, GitAction::Nothing) => GitStep::Nothing,
    };
    Ok(Ready { selection, git, message, patch: Some(patch), full_test_run })
}

fn explain_cancel(error: anyhow::Error) -> anyhow::Error {
    match ErrorCode::of(&error) {
        ErrorCode::Cancelled => Failure::new(ErrorCode::Cancelled, "Cancelled; nothing was written.").into(),
        _ => error,
    }
}

fn nothing_accepted() -> Failure {
    Failure::not_now("Nothing is accepted yet.")
}

/// The fingerprint of the accepted lines, if every decided file and entry is still as the screen drew it.
pub fn accepted_as_drawn(draft: &Draft, files: &[Drawn], history: Hash) -> Result<Hash> {
    let revisions: BTreeMap<_, _> = files.iter().map(|file| (&file.path, file.revision)).collect();
    let mut decided =
        draft.changes().filter(|change| change.any(|status| status.accepted || status.rejected)).peekable();
    let entries = draft.history().status();
    if entries.accepted || entries.rejected {
        draft.history().require_revision(history)?;
    } else if decided.peek().is_none() {
        bail!(nothing_accepted());
    }
    for change in decided {
        draft.as_drawn(&change.path, revisions.get(&change.path).copied().unwrap_or_default())?;
    }
    Ok(draft.accepted_fingerprint())
}

/// As `accepted_as_drawn`. The commit that concludes a merge needs no accepted line, since it takes the index.
pub fn accepted_for_commit(workspace: &Workspace, files: &[Drawn], history: Hash) -> Result<Hash> {
    let draft = workspace.draft.snapshot();
    if draft.is_empty() && task_history::conclusion(workspace)?.is_some() {
        return Ok(draft.accepted_fingerprint());
    }
    accepted_as_drawn(&draft, files, history)
}

/// The message that a commit of the accepted lines gets if the user types none.
pub fn suggest_commit_message(context: ApplyContext<'_>) -> Result<String> {
    if context.workspace.project.git.is_none() {
        let message = "This folder is not a git repository, so there is nothing to commit to. Apply instead.";
        bail!(Failure::not_now(message));
    }
    task_history::refuse_commit_before_landing(context.workspace.draft.snapshot().history())?;
    if let Some(message) = conclusion_message(context.workspace)? {
        return Ok(message);
    }
    let accepted = context.workspace.draft.snapshot().accepted_changes();
    if accepted.is_empty() {
        bail!(nothing_accepted());
    }
    Ok(message::suggest_for_review(context, &accepted))
}

/// The message that git has prepared, if a commit would conclude the user's merge, cherry-pick or revert.
fn conclusion_message(workspace: &Workspace) -> Result<Option<String>> {
    let found = workspace.project.git.as_deref().zip(task_history::conclusion(workspace)?);
    found.map(|(git, conclusion)| conclusion.message(git)).transpose()
}

/// Fails if the `writes` of an undo could not be committed. Call it before the undo, so that a refusal changes nothing.
pub fn ensure_revert_can_be_committed(
    workspace: &Workspace,
    writes: &[Write],
    cancel: &CancellationToken,
) -> Result<()> {
    // The undo may bring back lines that no person has reviewed, so filters must not run them unconfined.
    Committer::new(workspace, Review::Unreviewed, cancel)
        .plan(writes, Uncommitted::LeaveOut, &Series::default())
        .map_err(CommitError::into_cause)?;
    Ok(())
}

/// Commits `undo`, which has reversed `undone` in the user's files. Returns the commit's id.
///
/// This is a step of its own, since where hooks may run depends on the tree that the undo leaves.
pub fn commit_revert(
    workspace: &Workspace,
    undone: &Applied,
    undo: &Applied,
    cancel: &CancellationToken,
) -> Result<String> {
    const NOT_COMMITTED: &str = "the files are written, but not committed";
    let committer = Committer::new(workspace, Review::Reviewed, cancel);
    let plan = committer.plan(&undo.writes, Uncommitted::LeaveOut, &Series::default());
    let plan = plan.map_err(CommitError::into_cause).context(NOT_COMMITTED)?;
    let messages = vec![CommitMessage::by_user(revert_message(undone))];
    let prepared = committer.prepare(plan, messages, &Layer::new()).context(NOT_COMMITTED)?;
    committer::commit(workspace, prepared, Some(undo.id), cancel)
}
