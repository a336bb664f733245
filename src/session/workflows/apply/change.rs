//! A change on its way to the user's files: which lines it has, the commit planned for it, and what it must pass.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::committer::{Committer, PreCommitRun, held_by_hook};
use super::options::Review;
use super::staged_script::name_files;
use super::task_history::{self, HistoryStep};
use super::{ApplyContext, ApplyOptions, Approved, Checks, GitAction, Switch, hold};
use crate::agent;
use crate::apply::transaction::Applied;
use crate::apply::{CommitError, CommitPlan, RepoChange, Series, Uncommitted, name_paths, undo};
use crate::config::Approval;
use crate::draft::{Draft, Proposal, Write};
use crate::error::{ErrorCode, Failure};
use crate::protocol::{Answer, Level, Question};
use crate::repo::{Hash, Layer, RelPath};
use crate::session::workflows::checks::{Checker, TestFailures, TestRun, accepted_layer};
use crate::text::count;
use crate::workspace::{Changes, Workspace};

/// The approved lines at one moment.
#[derive(Default)]
pub(super) struct Selection {
    /// From each file's base to the approved lines.
    pub writes: Vec<Write>,
    /// What checks and hooks see over the user's tree.
    pub layer: Layer,
    /// The write is refused unless the draft's accepted lines still have this fingerprint.
    pub fingerprint: Option<Hash>,
    pub undone: Option<Applied>,
    /// For an undo, what it takes back in the repository.
    pub undone_in_git: Option<RepoChange>,
}

impl Selection {
    fn paths(&self) -> Vec<RelPath> {
        self.writes.iter().map(|write| write.path.clone()).collect()
    }
}

pub(super) struct Change<'a> {
    context: ApplyContext<'a>,
    workspace: &'a Workspace,
    options: &'a ApplyOptions<'a>,
    /// The files that a whole draft had before any check or hook added to it.
    own_files: BTreeSet<RelPath>,
    /// Files that a check or a hook added, and that are applied but not committed.
    applied_only: BTreeSet<RelPath>,
    plan: Option<CommitPlan>,
    history: HistoryStep,
}

impl<'a> Change<'a> {
    pub fn new(context: ApplyContext<'a>, options: &'a ApplyOptions<'a>) -> Self {
        Self {
            context,
            workspace: context.workspace,
            options,
            own_files: BTreeSet::new(),
            applied_only: BTreeSet::new(),
            plan: None,
            history: HistoryStep::Stays,
        }
    }

    /// `None` if git is left alone, or ignores every file of the change.
    pub fn plan(&self) -> Option<&CommitPlan> {
        self.plan.as_ref()
    }

    pub fn take_plan(&mut self) -> Option<CommitPlan> {
        self.plan.take()
    }

    pub fn history(&self) -> &HistoryStep {
        &self.history
    }

    pub fn committer(&self) -> Committer<'a> {
        Committer::new(self.workspace, Review::of(self.options.approved), self.context.cancel)
    }

    /// Only a whole draft takes in what checks and hooks rewrite. Reviewed lines are written as they were accepted.
    fn is_whole_draft(&self) -> bool {
        matches!(self.options.approved, Approved::WholeDraft { .. })
    }

    /// Brings the draft up to date with the user's saves, and decides what becomes of its history.
    pub fn begin(&mut self) -> Result<()> {
        match self.options.approved {
            Approved::InReview { .. } => self.workspace.draft.merge_saves()?,
            Approved::WholeDraft { .. } => {
                self.workspace.draft.merge_saves()?;
                hold::refuse_incomplete_draft(self.workspace)?;
                hold::refuse_added_secrets(self.workspace, &self.context.origin.series)?;
                self.own_files = self.draft().proposed_changes().into_iter().map(|write| write.path).collect();
            }
            Approved::ByMode | Approved::Undo(_) => {}
        }
        self.history = task_history::decide(self.context, self.options)?;
        Ok(())
    }

    fn draft(&self) -> Draft {
        self.workspace.draft.snapshot()
    }

    /// The approved lines as they are now. Fails if a whole draft needs an approval that no one can give.
    pub fn select(&self) -> Result<Selection> {
        let (draft, fingerprint) = match self.options.approved {
            Approved::InReview { accepted } => (self.draft(), accepted),
            Approved::WholeDraft { confirm, users_patch } => {
                let draft = self.accept_whole_draft(users_patch)?;
                if confirm.is_none() && !self.workspace.approvals.applies_hunks() {
                    bail!(self.unconfirmed());
                }
                let fingerprint = draft.accepted_fingerprint();
                (draft, fingerprint)
            }
            // A mode runs no check, so it chooses its lines at the moment of writing.
            Approved::ByMode => return Ok(Selection::default()),
            Approved::Undo(apply) => {
                let undo::Reversal { undone, writes, git } = undo::reversal(&self.workspace.project, apply)?;
                return Ok(Selection { writes, undone: Some(undone), undone_in_git: git, ..Selection::default() });
            }
        };
        let layer = if self.is_whole_draft() { draft.proposed() } else { accepted_layer(&draft) };
        Ok(Selection {
            writes: draft.accepted_changes(),
            layer,
            fingerprint: Some(fingerprint),
            ..Selection::default()
        })
    }

    /// A copy of the draft with every line accepted. Fails if one of them needs a person's review.
    fn accept_whole_draft(&self, users_patch: Option<Hash>) -> Result<Draft, Failure> {
        let mut draft = self.draft();
        draft.accept_unflagged(&agent::instruction_files(self.workspace));
        // The user vouches for their own patch, but not for what a check or a hook has added to it.
        let has_flagged_addition =
            draft.changes().any(|change| !self.own_files.contains(&change.path) && change.any(|status| status.pending));
        if users_patch.is_some() && !has_flagged_addition {
            draft.accept_all();
        }
        if has_flagged_addition || draft.accepted_changes().len() < draft.proposed_changes().len() {
            let advice = "A person must review a change to instructions or settings, or one that is flagged";
            return Err(self.approval_required(advice));
        }
        Ok(draft)
    }

    /// Asks the person at the terminal about a whole draft, unless the approval mode applies hunks.
    pub fn confirm(&self, selection: &Selection) -> Result<(), Failure> {
        let Approved::WholeDraft { confirm, .. } = self.options.approved else { return Ok(()) };
        if self.workspace.approvals.applies_hunks() {
            return Ok(());
        }
        let verb = if self.options.commit.action == GitAction::Commit { "Apply and commit" } else { "Apply" };
        let files = count(selection.writes.len(), "file", "files");
        let question = format!("{}\n{verb} these changes to {files}?", one_a_line(&selection.paths()));
        match confirm {
            Some(confirm) if confirm(&question) => Ok(()),
            _ => Err(self.unconfirmed()),
        }
    }

    fn unconfirmed(&self) -> Failure {
        let policy = self.workspace.config.get().settings.policy;
        self.approval_required(match policy.approvals.git.unwrap_or(policy.approval) {
            Approval::Untrusted => "The untrusted mode ignores --yes; use a terminal",
            _ => "Pass --yes, or review the change in the workbench",
        })
    }

    fn approval_required(&self, advice: &str) -> Failure {
        let files = count(self.draft().proposed_changes().len(), "file", "files");
        let message = format!("approval required to change {files}; nothing was written. {advice}");
        Failure::new(ErrorCode::ApprovalRequired, message)
    }

    /// Works out the commit of the change as it is now.
    pub fn plan_commit(&mut self) -> Result<()> {
        self.plan = match self.options.commit.action {
            GitAction::Nothing => None,
            GitAction::Stage | GitAction::Commit if self.is_whole_draft() => self.plan_whole_draft()?,
            GitAction::Stage | GitAction::Commit => self.plan_reviewed_lines()?,
        };
        Ok(())
    }

    /// No one is asked, so uncommitted work in the same files is an error unless it is to be included.
    fn plan_whole_draft(&self) -> Result<Option<CommitPlan>> {
        let mut writes = self.draft().proposed_changes();
        writes.retain(|write| !self.applied_only.contains(&write.path));
        let uncommitted =
            if self.options.commit.includes_uncommitted { Uncommitted::Include } else { Uncommitted::Refuse };
        let message = match self.committer().plan(&writes, uncommitted, &self.context.origin.series) {
            Ok(plan) => return Ok(Some(plan)),
            Err(CommitError::Ignored(paths)) => {
                super::committer::report_ignored(self.workspace, &paths);
                return Ok(None);
            }
            Err(CommitError::Uncommitted(paths)) => format!(
                "nothing was written: you have uncommitted work in {}. Pass --force to commit it too, or --no-commit",
                name_paths(&paths)
            ),
            Err(CommitError::Other(error)) if self.context.cancel.is_cancelled() => return Err(error),
            Err(CommitError::Other(error)) => {
                format!("nothing was written, since it could not be committed (--no-commit only applies): {error:#}")
            }
        };
        bail!(Failure::new(ErrorCode::GitCommitFailed, message))
    }

    /// The user's uncommitted lines are left out. Where that cannot be done, the user is asked.
    fn plan_reviewed_lines(&self) -> Result<Option<CommitPlan>> {
        let writes = self.select()?.writes;
        let no_series = Series::default();
        let series = &self.context.origin.series;
        let series = if series.amounts_to(&writes) { series } else { &no_series };
        // The user's lines can be left out of one commit, but not out of those that lead up to it.
        let uncommitted = if series.has_several_mails() { Uncommitted::Refuse } else { Uncommitted::LeaveOut };
        let committer = self.committer();
        let conclusion = task_history::conclusion(self.workspace)?;
        let plan = |uncommitted| match &conclusion {
            Some(conclusion) => committer.plan_conclusion(conclusion, self.history.change(), &writes, uncommitted),
            None => committer.plan(&writes, uncommitted, series),
        };
        let overlapping = match plan(uncommitted) {
            Err(CommitError::Uncommitted(paths)) => paths,
            plan => return Ok(Some(plan.map_err(CommitError::into_cause)?)),
        };
        match self.workspace.questions.ask(include_uncommitted_question(&overlapping), self.context.cancel) {
            Answer::Withdrawn | Answer::Unattended => bail!(Failure::cancelled()),
            Answer::Deny => Ok(None),
            Answer::Allow | Answer::AllowForSession | Answer::AllowForProject => {
                Ok(Some(plan(Uncommitted::Include).map_err(CommitError::into_cause)?))
            }
        }
    }

    /// Those of `writes` that the commit holds; all of them if there is no commit.
    pub fn committed_part(&self, writes: &[Write]) -> Vec<Write> {
        let mut writes = writes.to_vec();
        if let Some(plan) = self.plan.as_ref().filter(|_| self.is_whole_draft()) {
            writes.retain(|write| !self.applied_only.contains(&write.path) && !plan.ignored().contains(&write.path));
        }
        writes
    }

    /// Runs the commands in `[precommit]`, each on what the one before has left.
    pub fn run_precommit_checks(&mut self, switch: Switch) -> Result<()> {
        let ApplyContext { workspace, cancel, .. } = self.context;
        let config = workspace.config.get();
        let profile = config.settings.policy.profile;
        let selection = self.select()?;
        let checker = Checker::new(workspace, &selection.layer, cancel);
        if !switch.is_on(profile) {
            let may_skip = switch == Switch::Auto || config.settings.precommit.allow_bypass_profiles.contains(&profile);
            if !may_skip && !checker.precommit_checks(&selection.paths())?.is_empty() {
                let message = "this profile may not skip the pre-commit checks; \
                    `[precommit] allow_bypass_profiles` lists those that may";
                bail!(Failure::new(ErrorCode::ApprovalRequired, message));
            }
            return Ok(());
        }
        let checks = checker.precommit_checks(&selection.paths())?;
        if !self.is_whole_draft() {
            checker.run_precommit(&checks)?;
            return Ok(());
        }
        for check in checks {
            let layer = self.draft().proposed();
            let mut rewritten = Checker::new(workspace, &layer, cancel).run_precommit(&[check])?;
            // A file that a check creates is its report or its cache.
            rewritten.retain(|proposal| proposal.write.old.is_some());
            self.take_in(rewritten)?;
        }
        Ok(())
    }

    /// Runs git's pre-commit hook on a whole draft. For reviewed lines, `Committer::prepare` decides where it runs.
    pub fn run_pre_commit_hook(&mut self) -> Result<()> {
        if !self.is_whole_draft() || self.options.commit.action != GitAction::Commit {
            return Ok(());
        }
        // Many hooks fail when they have fixed a file, so such a hook gets a second run.
        for is_last_run in [false, true] {
            let Some(plan) = &self.plan else { break };
            let PreCommitRun { rewritten, staged, failure } =
                self.committer().run_pre_commit_on_stage(plan, &self.draft().proposed()).map_err(held_by_hook)?;
            let has_passed = failure.is_none();
            if let Some(failure) = failure
                && (is_last_run || rewritten.is_empty())
            {
                return Err(held_by_hook(failure));
            }
            // As with git, a new file is committed only if the hook has added it.
            for Proposal { write, .. } in &rewritten {
                if write.old.is_none() && !staged.contains(&write.path) {
                    self.applied_only.insert(write.path.clone());
                }
            }
            self.take_in(rewritten)?;
            if has_passed {
                break;
            }
        }
        Ok(())
    }

    /// Adds what a check or a hook rewrote to the draft. Another file joins the commit unless it has uncommitted work.
    fn take_in(&mut self, rewritten: Vec<Proposal>) -> Result<()> {
        if rewritten.is_empty() {
            return Ok(());
        }
        let text = format!("Rewritten by a check or a hook: {}.", name_files(&rewritten));
        self.workspace.draft.propose(Changes::Command(rewritten), &[])?;
        self.workspace.recorder.notice(Level::Info, text);
        if self.plan.is_none() {
            return Ok(());
        }
        let mut added = self.draft().proposed_changes();
        added.retain(|write| !self.own_files.contains(&write.path) && !self.applied_only.contains(&write.path));
        if !added.is_empty()
            && let Err(CommitError::Uncommitted(paths)) =
                self.committer().plan(&added, Uncommitted::Refuse, &Series::default())
        {
            self.applied_only.extend(paths);
        }
        self.plan_commit()
    }

    /// Runs the tests that the change can affect. Returns their result if that was all of them.
    pub fn run_tests(&self, selection: &Selection, checks: Checks) -> Result<Option<TestRun>> {
        let profile = self.workspace.config.get().settings.policy.profile;
        if [checks.precommit, checks.tests].contains(&Switch::Auto) && !Switch::Auto.is_on(profile) {
            let text = "The danger profile skips the pre-commit checks and the tests.";
            self.workspace.recorder.notice(Level::Warning, text);
        }
        if !checks.tests.is_on(profile) {
            return Ok(None);
        }
        let failures = if checks.allows_test_failures { TestFailures::Warn } else { TestFailures::Refuse };
        Checker::new(self.workspace, &selection.layer, self.context.cancel).test_change(&selection.paths(), failures)
    }
}

fn one_a_line(paths: &[RelPath]) -> String {
    paths.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

fn include_uncommitted_question(paths: &[RelPath]) -> Question {
    Question {
        title: "Commit your own lines too?".to_owned(),
        subject: one_a_line(paths),
        reason: "The accepted lines overlap work of yours that is not committed, so they cannot be committed alone."
            .to_owned(),
        allow: "include mine".to_owned(),
        deny: "apply only".to_owned(),
        ..Question::default()
    }
}
