//! Decides what becomes of a task's history in an apply: it lands with the files, it stays, or it holds them back.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::staged_script::name_files;
use super::{ApplyContext, ApplyOptions, Approved, GitAction, Switch, hold};
use crate::agent;
use crate::apply::transaction::Applied;
use crate::apply::{Conclusion, Landing, RepoChange, files_of_history, landing_id, undo};
use crate::draft::{
    Decision, Draft, History, HistoryChange, Progress, Proposal, Write, entry_name, short_id, unflag_committed_work,
    why_a_person_is_needed,
};
use crate::error::{ErrorCode, Failure};
use crate::protocol::{Answer, Event, Level, Question};
use crate::repo::git::state::short_name;
use crate::repo::{Hash, RelPath};
use crate::session::workflows::checks::{Checker, accepted_layer};
use crate::text::list_names;
use crate::workspace::{Changes, Workspace};

const MAX_NAMED_COMMITS: usize = 10;

/// What an apply does besides writing files.
pub(super) enum HistoryStep {
    /// Any history stays proposed.
    Stays,
    /// Its objects are stored. It lands only if the draft still has this `landing_id` and these `accepted` lines.
    Lands { change: Box<RepoChange>, accepted: Hash },
    /// The draft is the undo of an apply, whose change of the repository is taken back too.
    Reverses(Box<RepoChange>),
    /// A command that takes only the files drops it.
    Dropped,
    /// A mode applies nothing, and gives the user this warning.
    Holds(String),
}

impl HistoryStep {
    pub fn change(&self) -> Option<&RepoChange> {
        match self {
            Self::Lands { change, .. } | Self::Reverses(change) => Some(change),
            Self::Stays | Self::Dropped | Self::Holds(_) => None,
        }
    }

    /// Whether `draft` is still the one that this landing was worked out from.
    pub fn fits(&self, draft: &Draft) -> bool {
        let Self::Lands { change, accepted } = self else { return true };
        change.landed == Some(landing_id(draft)) && *accepted == draft.accepted_fingerprint()
    }
}

/// May ask, run checks and sign. It moves no ref, and writes no file of the user's.
pub(super) fn decide(context: ApplyContext<'_>, options: &ApplyOptions<'_>) -> Result<HistoryStep> {
    let workspace = context.workspace;
    match options.approved {
        Approved::InReview { accepted } => under_review(context, accepted, options.commit.action),
        Approved::ByMode if workspace.draft.snapshot().history().is_empty() => Ok(HistoryStep::Stays),
        Approved::ByMode => by_mode(context),
        Approved::WholeDraft { .. } => refuse_files_of_history(workspace).map(|()| HistoryStep::Dropped),
        Approved::Undo(_) => Ok(HistoryStep::Stays),
    }
}

/// For a command that takes only a draft's files. Fails if some of them are not edits, but the work of git.
pub fn refuse_files_of_history(workspace: &Workspace) -> Result<()> {
    let draft = workspace.draft.snapshot();
    let Some(reason) = files_of_history(&workspace.project, &draft, &paths_of(draft.proposed_changes()))? else {
        return Ok(());
    };
    let message = format!(
        "nothing was written: {reason}, and this command takes only edits. \
         Use the workbench or `galley exec` for work with git"
    );
    bail!(Failure::new(ErrorCode::ApprovalRequired, message))
}

fn paths_of(writes: Vec<Write>) -> BTreeSet<RelPath> {
    writes.into_iter().map(|write| write.path).collect()
}

fn under_review(context: ApplyContext<'_>, accepted: Hash, action: GitAction) -> Result<HistoryStep> {
    let workspace = context.workspace;
    let draft = workspace.draft.snapshot();
    let history = draft.history();
    if history.is_empty() {
        return if action == GitAction::Nothing { with_undo(context) } else { Ok(HistoryStep::Stays) };
    }
    if draft.accepted_fingerprint() != accepted {
        bail!(draft_changed());
    }
    let paths = paths_of(draft.writes());
    let of_history = || files_of_history(&workspace.project, &draft, &paths);
    let reason = if history.is_accepted() {
        if action != GitAction::Nothing {
            refuse_commit_before_landing(history)?;
        }
        let error = match prepare_reviewed_landing(context, &draft) {
            Ok(step) => return Ok(step),
            Err(error) if ErrorCode::of(&error) == ErrorCode::Cancelled => return Err(error),
            Err(error) => error,
        };
        let text = format!("The history cannot land: {error:#}.");
        if paths.is_empty() {
            bail!(Failure::new(
                ErrorCode::GitCommitFailed,
                format!("{text} Send the review to have the agent fix that.")
            ));
        }
        match of_history()?.filter(|reason| !text.contains(reason)) {
            Some(reason) => format!("{text} Without it the files look like your own edits, though {reason}."),
            None => text,
        }
    } else if paths.is_empty() && history.status().accepted && !history.status().rejected {
        bail!(Failure::not_now("History lands only as a whole. Accept the rest of it, or send the review."));
    } else if let Some(reason) = of_history()? {
        format!("The history is not accepted. Without it the files look like your own edits, though {reason}.")
    } else if history.status().accepted && !paths.is_empty() {
        format!("History lands only as a whole, and {}. What you accepted of it would not land.", why_it_stays(history))
    } else {
        return Ok(HistoryStep::Stays);
    };
    let question = Question {
        title: "Apply the files alone?".to_owned(),
        subject: list_names(&paths, 5),
        reason,
        allow: "files alone".to_owned(),
        deny: "apply nothing".to_owned(),
        ..Question::default()
    };
    if !workspace.questions.ask(question, context.cancel).allows() {
        bail!(Failure::cancelled());
    }
    Ok(HistoryStep::Stays)
}

/// Tells the user, after files were applied without it, that the history has not landed.
pub(super) fn say_that_it_stays(workspace: &Workspace, history: &History) {
    if !history.is_empty() && !history.is_rejected() {
        let text = format!("Only the files are applied. The history has not landed: {}.", why_it_stays(history));
        workspace.recorder.notice(Level::Warning, text);
    }
}

fn why_it_stays(history: &History) -> String {
    let first = |decision| history.entries.iter().find(|entry| entry.decision == decision);
    if let Some(obstacle) = history.obstacles.first() {
        obstacle.to_string()
    } else if let Some(entry) = first(Decision::Rejected) {
        format!("you have rejected {}", entry_name(&entry.change))
    } else if let Some(entry) = first(Decision::Pending) {
        format!("you have not accepted {}", entry_name(&entry.change))
    } else {
        "you chose the files alone".to_owned()
    }
}

/// A commit of other lines goes on top of an accepted history. Only resolved conflicts land with the commit.
pub(super) fn refuse_commit_before_landing(history: &History) -> Result<()> {
    let mut changes = history.entries.iter().map(|entry| &entry.change);
    let only_resolves =
        changes.all(|change| matches!(change, HistoryChange::Resolution { progress: Progress::StillUnderWay, .. }));
    ensure!(
        !history.is_accepted() || only_resolves,
        Failure::not_now("Apply the accepted history first, with A. Then commit any other lines.")
    );
    Ok(())
}

/// An undo that is reviewed shows only lines. If its apply changed the repository too, the user is asked about that.
fn with_undo(context: ApplyContext<'_>) -> Result<HistoryStep> {
    let ApplyContext { workspace, cancel, .. } = context;
    let Some(id) = undone_apply(context) else { return Ok(HistoryStep::Stays) };
    let (reason, reversal) = match undo::reversal_in_git(&workspace.project, id) {
        Ok(None) => return Ok(HistoryStep::Stays),
        Ok(Some(reversal)) => (format!("Apply {id} changed your repository as well as your files."), reversal),
        Err(error) => {
            workspace.recorder.notice(Level::Warning, format!("Only the files are undone, since {error:#}."));
            return Ok(HistoryStep::Stays);
        }
    };
    let question = Question {
        title: "Undo the change in git too?".to_owned(),
        subject: format!("Afterwards: {}", reversal.summary()),
        reason,
        allow: "undo both".to_owned(),
        deny: "files only".to_owned(),
        ..Question::default()
    };
    match workspace.questions.ask(question, cancel) {
        Answer::Withdrawn | Answer::Unattended => bail!(Failure::cancelled()),
        Answer::Deny => Ok(HistoryStep::Stays),
        _ => Ok(HistoryStep::Reverses(Box::new(reversal))),
    }
}

/// The apply that the draft reverses. Only a session's first apply is that undo.
pub(super) fn undone_apply(context: ApplyContext<'_>) -> Option<u64> {
    context.origin.undoes.filter(|_| context.workspace.recorder.read(|state| state.last_applied == 0))
}

fn by_mode(context: ApplyContext<'_>) -> Result<HistoryStep> {
    let workspace = context.workspace;
    workspace.draft.merge_saves()?;
    if let Some(warning) = hold::reason_for_mode_to_hold(workspace) {
        return Ok(HistoryStep::Holds(warning));
    }
    let draft = workspace.draft.snapshot();
    if draft.history().is_empty() {
        return Ok(HistoryStep::Stays);
    }
    match prepare_landing_by_mode(context, &draft) {
        Err(error) if ErrorCode::of(&error) != ErrorCode::Cancelled => {
            Ok(HistoryStep::Holds(format!("Nothing was applied: {error:#}. The history waits for your review.")))
        }
        step => step,
    }
}

/// `draft` with all accepted that a mode may accept.
pub(super) fn accepted_by_mode(workspace: &Workspace, mut draft: Draft) -> Draft {
    accept_by_mode(&mut draft, &agent::instruction_files(workspace));
    draft
}

/// A mode lands a draft's history, or applies nothing. `instructions` are files that it leaves.
pub(super) fn accept_by_mode(draft: &mut Draft, instructions: &[RelPath]) {
    unflag_committed_work(draft);
    draft.accept_unflagged(instructions);
    draft.accept_history();
}

/// Reviewed lines land as they were accepted, whatever a check rewrites.
fn prepare_reviewed_landing(context: ApplyContext<'_>, draft: &Draft) -> Result<HistoryStep> {
    let landing = plan_landing(context.workspace, draft)?;
    run_precommit_checks(context, &landing, draft)?;
    store_objects(context, landing, draft)
}

/// What a check rewrites joins the draft, as uncommitted lines on top of the commits.
fn prepare_landing_by_mode(context: ApplyContext<'_>, draft: &Draft) -> Result<HistoryStep> {
    let workspace = context.workspace;
    if let Some(reason) = why_a_person_is_needed(draft.history()) {
        bail!(reason);
    }
    let decided = accepted_by_mode(workspace, draft.clone());
    let landing = plan_landing_by_mode(workspace, &decided)?;
    let rewritten = run_precommit_checks(context, &landing, &decided)?;
    if rewritten.is_empty() {
        return store_objects(context, landing, &decided);
    }
    let text = format!("Rewritten by a check, and not committed: {}.", name_files(&rewritten));
    workspace.draft.propose(Changes::Command(rewritten), &[])?;
    workspace.recorder.notice(Level::Info, text);
    let decided = accepted_by_mode(workspace, workspace.draft.snapshot());
    ensure!(landing_id(&decided) == landing_id(draft), "the history changed while it was checked");
    store_objects(context, plan_landing_by_mode(workspace, &decided)?, &decided)
}

/// A file that the task's git work has changed goes with the history, or the user would get half of that work.
fn plan_landing_by_mode<'a>(workspace: &'a Workspace, draft: &'a Draft) -> Result<Landing<'a>> {
    let landing = plan_landing(workspace, draft)?;
    let changed = landing.changed_files();
    let mut left = draft.changes().filter(|change| change.any(|status| status.pending));
    if let Some(change) = left.find(|change| changed.contains(&change.path) || changed.contains(change.base_path())) {
        bail!("the task changed {} with git, and a person must review that file", change.path);
    }
    Ok(landing)
}

/// An error is a clause that says what is in the way.
fn plan_landing<'a>(workspace: &'a Workspace, draft: &'a Draft) -> Result<Landing<'a>> {
    let landing = Landing::plan(&workspace.project, draft)?;
    if let Some(path) = landing.first_unaccepted()? {
        let is_flagged = draft.get(&path).is_some_and(|change| change.is_flagged() || change.is_protected());
        bail!(
            "it has lines of {path} that are {}",
            if is_flagged { "flagged, and not accepted" } else { "not accepted" }
        );
    }
    Ok(landing)
}

fn store_objects(context: ApplyContext<'_>, landing: Landing<'_>, draft: &Draft) -> Result<HistoryStep> {
    let change = Box::new(landing.store_objects(context.cancel)?);
    Ok(HistoryStep::Lands { change, accepted: draft.accepted_fingerprint() })
}

/// Runs the commands in `[precommit]`, and returns what they rewrote. Git's hooks have run in the task's `git commit`.
///
/// They also run on each other branch that gains commits. What they rewrite there has no file to go to.
fn run_precommit_checks(context: ApplyContext<'_>, landing: &Landing<'_>, draft: &Draft) -> Result<Vec<Proposal>> {
    let ApplyContext { workspace, cancel, .. } = context;
    let own = draft.history().commits().filter(|commit| !commit.is_published);
    let paths: BTreeSet<RelPath> = own.flat_map(|commit| &commit.changes).map(|change| change.path.clone()).collect();
    if paths.is_empty() || !Switch::Auto.is_on(workspace.config.get().settings.policy.profile) {
        return Ok(Vec::new());
    }
    let layer = accepted_layer(draft);
    let checker = Checker::new(workspace, &layer, cancel);
    let paths = Vec::from_iter(paths);
    let checks = checker.precommit_checks(&paths)?;
    let mut rewritten = checker.run_precommit(&checks)?;
    for (name, files) in landing.other_tips()? {
        let mut layer = layer.clone();
        layer.extend(files);
        let checker = Checker::new(workspace, &layer, cancel);
        checker
            .run_precommit(&checker.precommit_checks(&paths)?)
            .with_context(|| format!("on {}", short_name(name)))?;
    }
    // A file that a check creates is its report or its cache.
    rewritten.retain(|proposal| proposal.write.old.is_some());
    Ok(rewritten)
}

pub(super) fn draft_changed() -> Failure {
    let message = "The accepted lines changed before they could be written, so nothing was. Look at them again.";
    Failure::new(ErrorCode::DraftChanged, message)
}

/// The operation that a commit of reviewed lines would conclude.
pub(super) fn conclusion(workspace: &Workspace) -> Result<Option<Conclusion>> {
    workspace.project.git.as_deref().map_or(Ok(None), Conclusion::find)
}

/// Brings the session up to date with the landing of `draft`'s history. The caller holds the draft's lock, so that no
/// one sees the new branch first and parks the draft.
pub(super) fn note_landing(workspace: &Workspace, draft: &mut Draft) {
    draft.forget_history();
    if let Some(git) = &workspace.project.git {
        let branch = git.branch();
        workspace.recorder.emit_from(|state| {
            let is_news = state.branch.as_ref() != Some(&branch) || state.parked.is_some();
            is_news.then_some(Event::BranchSeen { branch, parked: None })
        });
    }
}

/// What the agent is told of an apply that changed the repository. Signing changes ids, so it gets the new ones.
pub(super) fn report_for_agent(applied: &Applied) -> Option<String> {
    let change = applied.git.as_ref()?;
    let mut text = match change.landed {
        Some(_) => format!("Your work with git is now in the user's repository: {}.", change.summary()),
        None => format!("In the user's repository, Galley has {}.", change.summary()),
    };
    if !change.commits.is_empty() {
        let commits =
            change.commits.iter().rev().map(|commit| format!("{} {:?}", short_id(&commit.id), commit.subject));
        text += &format!(" The commits are {}.", list_names(commits, MAX_NAMED_COMMITS));
    }
    Some(text)
}
