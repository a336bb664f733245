//! Makes a session's commits, and decides where the user's git hooks and filters run for them.
//!
//! A hook or a filter may run any script of the project. So it runs unconfined only if a person has reviewed both the
//! commit and everything else that Galley has written to the tree. Otherwise it runs on the stage.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail};
use tokio_util::sync::CancellationToken;

use super::hook_lock::HookLock;
use super::log::{ApplyLog, emit_all};
use super::options::Review;
use super::staged_script::{self, ScriptRun, name_files, report_dropped};
use crate::apply::transaction::ApplyLock;
use crate::apply::{
    CommitError, CommitMessage, CommitPlan, Conclusion, Filters, Hook, Hooks, RefHook, RepoChange, Script, Series,
    Uncommitted, name_paths, plan_commit, plan_conclusion,
};
use crate::draft::{Proposal, Write};
use crate::error::{ErrorCode, Failure};
use crate::protocol::{Event, Level, Question};
use crate::repo::git::Unreviewed;
use crate::repo::{Layer, RelPath};
use crate::workspace::{Changes, Output, Workspace};

const MAX_LOG_BYTES: usize = 1 << 20;

/// A commit that waits only for its files to be written.
pub(super) struct PreparedCommit {
    plan: CommitPlan,
    messages: Vec<CommitMessage>,
    hooks: Hooks,
    place: HookPlace,
    /// Held while hooks are to run on the host.
    _hook_lock: Option<HookLock>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum HookPlace {
    /// Unconfined. Every hook is still to run, after the apply.
    Host,
    /// Confined. The hooks that come before the commit have passed.
    Stage,
}

/// What the pre-commit hook did on the stage.
#[derive(Default)]
pub(super) struct PreCommitRun {
    pub rewritten: Vec<Proposal>,
    /// The files that the hook gave to `git add`.
    pub staged: BTreeSet<RelPath>,
    pub failure: Option<anyhow::Error>,
}

pub(super) struct Committer<'a> {
    workspace: &'a Workspace,
    cancel: &'a CancellationToken,
    review: Review,
}

impl<'a> Committer<'a> {
    pub fn new(workspace: &'a Workspace, review: Review, cancel: &'a CancellationToken) -> Self {
        Self { workspace, cancel, review }
    }

    fn may_run_unconfined(&self) -> bool {
        self.review == Review::Reviewed && self.workspace.project.git.as_ref().is_some_and(|git| git.is_reviewed())
    }

    fn run_on_stage(&self, script: &Script, layer: &Layer) -> Result<ScriptRun> {
        staged_script::run_faithfully(self.workspace, script, layer, self.cancel)
    }

    /// Plans the commit of `writes`. With a `series`, that is the last of its commits.
    pub fn plan(&self, writes: &[Write], uncommitted: Uncommitted, series: &Series) -> Result<CommitPlan, CommitError> {
        self.with_filters(writes, |filters| {
            let all_writes = series.with_restored_files(writes);
            let mut plan = plan_commit(&self.workspace.project, &all_writes, uncommitted, filters, self.cancel)?;
            for files in series.commits_before(writes) {
                plan.add_earlier(files, filters)?;
            }
            Ok(plan)
        })
    }

    /// Plans the commit that concludes the user's operation. `resolution` is what the apply does to the index.
    pub fn plan_conclusion(
        &self,
        conclusion: &Conclusion,
        resolution: Option<&RepoChange>,
        writes: &[Write],
        uncommitted: Uncommitted,
    ) -> Result<CommitPlan, CommitError> {
        self.with_filters(writes, |filters| {
            plan_conclusion(
                &self.workspace.project,
                (conclusion, resolution),
                writes,
                uncommitted,
                filters,
                self.cancel,
            )
        })
    }

    fn with_filters<T>(&self, writes: &[Write], work: impl FnOnce(Filters<'_>) -> T) -> T {
        let layer: Layer = writes.iter().map(|write| (write.path.clone(), write.new.clone())).collect();
        let on_stage = |script: &Script| self.run_on_stage(script, &layer)?.stdout;
        work(if self.may_run_unconfined() { Filters::OnHost } else { Filters::OnStage(&on_stage) })
    }

    /// With no such hook, nothing runs.
    pub fn run_pre_commit_on_stage(&self, plan: &CommitPlan, layer: &Layer) -> Result<PreCommitRun> {
        let hooks = Hooks::find(plan.git())?;
        if !hooks.has(Hook::PreCommit, layer) {
            return Ok(PreCommitRun::default());
        }
        let script = hooks.script(Hook::PreCommit, &plan.tree()?, "")?;
        let ScriptRun { stdout, rewritten } = self.run_on_stage(&script, layer)?;
        Ok(match stdout {
            Ok(index) => {
                PreCommitRun { rewritten, staged: plan.staged_by_hook(&index)?.into_keys().collect(), failure: None }
            }
            Err(failure) => PreCommitRun { rewritten, staged: BTreeSet::new(), failure: Some(failure) },
        })
    }

    /// Returns the messages as the hooks leave them.
    fn run_message_hooks_on_stage(&self, commit: &PreparedCommit, layer: &Layer) -> Result<Vec<CommitMessage>> {
        let mut messages = commit.messages.clone();
        for hook in Hook::ON_MESSAGE.into_iter().filter(|hook| commit.hooks.has(*hook, layer)) {
            let tree = commit.plan.tree()?;
            for message in &mut messages {
                let run = self.run_on_stage(&commit.hooks.script(hook, &tree, &message.text)?, layer)?;
                report_dropped(self.workspace, &run.rewritten);
                message.text = String::from_utf8_lossy(&run.stdout?).into_owned();
            }
        }
        Ok(messages)
    }

    /// Does all that can be done of a commit before `layer` is written to the user's files.
    ///
    /// For unreviewed lines, the caller has run the pre-commit hook already, since what it rewrites joins them.
    pub fn prepare(&self, plan: CommitPlan, messages: Vec<CommitMessage>, layer: &Layer) -> Result<PreparedCommit> {
        let hooks = Hooks::find(plan.git())?;
        let hook_lock = match self.review {
            Review::Reviewed => Some(HookLock::for_hooks(&self.workspace.project, self.cancel)?),
            Review::Unreviewed => None,
        };
        let mut commit = PreparedCommit { plan, messages, hooks, place: HookPlace::Stage, _hook_lock: None };
        if self.review == Review::Unreviewed {
            commit.messages = self.run_message_hooks_on_stage(&commit, layer).map_err(held_by_hook)?;
        } else if self.may_run_unconfined() {
            commit.place = HookPlace::Host;
        } else {
            self.try_hooks_on_stage(&mut commit, layer)?;
        }
        commit._hook_lock = hook_lock.filter(|_| commit.place == HookPlace::Host);
        // The commit's objects can be made now, unless a hook has still to see them.
        if commit.place == HookPlace::Stage || !commit.hooks.has_any_before_commit(layer) {
            let prepared = commit.plan.prepare(&self.workspace.project, &commit.messages, layer);
            prepared.context("cannot commit").map_err(|error| commit_failure(&error))?;
        }
        Ok(commit)
    }

    /// For reviewed lines in a tree that also holds unreviewed ones. If the stage will not do, the user is asked.
    fn try_hooks_on_stage(&self, commit: &mut PreparedCommit, layer: &Layer) -> Result<()> {
        let PreCommitRun { rewritten, failure, .. } = self.run_pre_commit_on_stage(&commit.plan, layer)?;
        let checked = match failure {
            Some(failure) => Err(failure),
            None if rewritten.is_empty() => self.run_message_hooks_on_stage(commit, layer),
            None => {
                Err(anyhow!("the pre-commit hook changed {}; review that, and commit again", name_files(&rewritten)))
            }
        };
        let obstacle = match checked {
            Ok(messages) => {
                commit.messages = messages;
                return Ok(());
            }
            Err(_) if self.cancel.is_cancelled() => bail!(Failure::cancelled()),
            Err(obstacle) => obstacle,
        };
        let unreviewed = Unreviewed::of(commit.plan.git());
        if self.workspace.questions.ask(run_unconfined_question(&unreviewed.paths()?), self.cancel).allows() {
            unreviewed.clear()?;
            commit.place = HookPlace::Host;
            return Ok(());
        }
        self.workspace.draft.propose(Changes::Command(rewritten), &[])?;
        Err(obstacle.context("not committed"))
    }
}

/// Makes the commit, once its files are written. Returns the last commit's id.
///
/// Hooks may take long and print much, so a commit is an entry of Logs.
pub(super) fn commit(
    workspace: &Workspace,
    mut commit: PreparedCommit,
    apply: Option<u64>,
    cancel: &CancellationToken,
) -> Result<String> {
    let subject = commit.messages.last().map_or("", CommitMessage::subject).to_owned();
    let mut made = None;
    let result = workspace.calls.record("commit", &subject, |_| {
        let mut printed = Vec::new();
        let mut log = |piece: &[u8]| printed.extend(piece.iter().take(MAX_LOG_BYTES.saturating_sub(printed.len())));
        let published = publish(workspace, &mut commit, apply, cancel, &mut log);
        made =
            Some(published.context("the files are applied but not committed; fix the cause and commit them with git")?);
        // As with git, the commit stands whatever this hook says.
        if commit.place == HookPlace::Host
            && let Some(script) = post_commit_script(&commit.hooks)?
            && let Err(error) = script.run_on_host(commit.plan.git().root(), cancel, &mut log)
        {
            tracing::info!(code = ErrorCode::of(&error).name(), "the post-commit hook failed");
        }
        Ok(Output::new("", String::from_utf8_lossy(&printed)))
    });
    let Some((id, events)) = made else {
        if cancel.is_cancelled() {
            // To the caller, `Cancelled` means that nothing was written.
            bail!(Failure::new(ErrorCode::GitCommitFailed, "Cancelled. The files are applied but not committed."));
        }
        bail!(Failure::new(ErrorCode::GitCommitFailed, &*result.text));
    };
    emit_all(workspace, events);
    report_ignored(workspace, commit.plan.ignored());
    if commit.place == HookPlace::Stage
        && let Err(error) = run_post_commit_on_stage(workspace, &commit.hooks, cancel)
    {
        workspace.recorder.notice(Level::Warning, format!("Committed, though {error:#}"));
    }
    Ok(id)
}

/// Runs the hooks that are still to run, then moves the branch.
fn publish(
    workspace: &Workspace,
    commit: &mut PreparedCommit,
    apply: Option<u64>,
    cancel: &CancellationToken,
    log: &mut dyn FnMut(&[u8]),
) -> Result<(String, Vec<Event>)> {
    let ref_hook = match commit.place {
        HookPlace::Host => {
            commit.plan.run_hooks_on_host(&commit.hooks, &mut commit.messages, log)?;
            RefHook::Run
        }
        HookPlace::Stage => RefHook::Skip,
    };
    let apply_log = ApplyLog::of(workspace);
    let lock = ApplyLock::take(&workspace.project, cancel)?;
    apply_log.commit(&lock, &mut commit.plan, &commit.messages, apply, ref_hook)
}

fn post_commit_script(hooks: &Hooks) -> Result<Option<Script>> {
    if hooks.has(Hook::PostCommit, &Layer::new()) { hooks.script(Hook::PostCommit, "", "").map(Some) } else { Ok(None) }
}

fn run_post_commit_on_stage(workspace: &Workspace, hooks: &Hooks, cancel: &CancellationToken) -> Result<()> {
    if let Some(script) = post_commit_script(hooks)? {
        let run = staged_script::run(workspace, &script, &Layer::new(), cancel)?;
        report_dropped(workspace, &run.rewritten);
        run.stdout?;
    }
    Ok(())
}

pub(super) fn report_ignored(workspace: &Workspace, ignored: &[RelPath]) {
    if !ignored.is_empty() {
        let text = format!("Not committed, because git ignores it: {}.", name_paths(ignored));
        workspace.recorder.notice(Level::Info, text);
    }
}

/// A cancel keeps its own code.
fn commit_failure(error: &anyhow::Error) -> Failure {
    match Failure::from(error) {
        cancelled if cancelled.code == ErrorCode::Cancelled => cancelled,
        failure => Failure { code: ErrorCode::GitCommitFailed, ..failure },
    }
}

/// Adds the ways forward to the failure of a hook on the stage.
pub(super) fn held_by_hook(error: anyhow::Error) -> anyhow::Error {
    if ErrorCode::of(&error) != ErrorCode::GitCommitFailed {
        return error;
    }
    let advice = "Hooks run in the sandbox unless you review the lines, as with --tui. --no-commit only applies.";
    Failure::new(ErrorCode::GitCommitFailed, format!("nothing was written: {error:#}\n{advice}")).into()
}

fn run_unconfined_question(unreviewed: &[RelPath]) -> Question {
    Question {
        title: "Run your git hooks outside the sandbox?".to_owned(),
        subject: name_paths(unreviewed),
        reason:
            "A hook failed, lacked a file or changed files in the sandbox. It ran there because it could run these \
            files, which were applied without a review."
                .to_owned(),
        allow: "run outside".to_owned(),
        deny: "do not commit".to_owned(),
        ..Question::default()
    }
}
