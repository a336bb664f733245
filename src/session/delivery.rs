//! The whole draft, without a screen: checks, approval, apply, commit. And the same for a goal, with all the tests.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::checks::Trial;
use super::committer::{Committer, Lines};
use super::landing::mark_unreviewed;
use super::test_run::TestRun;
use super::unreviewed_change::UnreviewedChange;
use super::wording::{Wording, patch_text};
use crate::apply::transaction::ApplyLock;
use crate::apply::{self, CommitMessage};
use crate::checks::junit::{Verdict, tally};
use crate::checks::{self, Framework, Goal};
use crate::config::{Approval, Profile};
use crate::error::{ErrorCode, Failure};
use crate::policy::Act;
use crate::protocol::{Decider, Level, Step, StepStatus, Transient};
use crate::repo::{Hash, RelPath};
use crate::reports::Stamps;
use crate::text::count;

const SHOWN_GOALS: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    /// On, except under the `danger` profile.
    #[default]
    Auto,
    On,
    Off,
}

#[derive(Clone, Debug, Default)]
pub struct Delivery {
    pub precommit: Switch,
    pub tests: Switch,
    pub allows_test_failures: bool,
    pub commit: Switch,
    /// Writes the message to git's file for it, and makes no commit.
    pub only_words_commit: bool,
    /// Where there is no commit, the files are staged.
    pub stages: bool,
    /// Uncommitted work in the same files is committed too.
    pub force: bool,
    pub wording: Wording,
    pub signs_off: bool,
    pub omits_footer: bool,
    pub omits_attestation: bool,
    /// The hash of the patch as the user gave it. Their own patch is not held back for being flagged, as an agent's is.
    pub users_patch: Option<Hash>,
}

#[derive(Default)]
pub struct Delivered {
    pub files: Vec<RelPath>,
    pub apply: Option<u64>,
    pub commit: Option<String>,
    pub message: String,
    pub message_file: Option<PathBuf>,
    /// The run of all the tests, if the change called for that.
    whole_test_run: Option<TestRun>,
}

impl Delivered {
    pub(super) fn of(commit: String) -> Self {
        Self { commit: Some(commit), ..Self::default() }
    }
}

impl Shared {
    /// `confirm` asks a person, if there is one.
    pub fn deliver(
        &self,
        how: &Delivery,
        confirm: Option<&dyn Fn(&str) -> bool>,
        cancel: &CancellationToken,
    ) -> Result<Delivered> {
        let workspace = &self.workspace;
        let project = &self.workspace.project;
        let config = self.workspace.config.get();
        let is_on = |switch| {
            switch == Switch::On || (switch == Switch::Auto && config.settings.policy.profile != Profile::Danger)
        };
        workspace.approvals.permit(Act::Apply, cancel)?;
        workspace.draft.merge_saves()?;
        if let Some(reason) = super::dropped::reason_to_hold(workspace) {
            bail!(Failure { code: ErrorCode::ApprovalRequired, message: format!("nothing was written: {reason}") });
        }
        let commits = is_on(how.commit) && (project.git.is_some() || how.commit == Switch::On);
        let committer = Committer::new(self, Lines::Unreviewed, cancel);
        let mut change = UnreviewedChange::new(workspace, &committer, how, &self.series);
        if commits || how.stages {
            change.plan()?;
        }
        let needs_a_person = !workspace.approvals.applies_hunks();
        let approved = |change: &UnreviewedChange<'_>| match change.accepted() {
            Some(draft) if confirm.is_some() || !needs_a_person => Ok(draft),
            accepted => Err(self.unapproved(workspace.draft.snapshot().proposed_changes().len(), accepted.is_none())),
        };
        let proposed = approved(&change)?.proposed();

        let checks = || self.precommit_checks(&Vec::from_iter(proposed.keys().cloned()), &proposed);
        let bypasses = config.settings.precommit.allow_bypass_profiles.contains(&config.settings.policy.profile);
        if is_on(how.precommit) {
            for check in checks()? {
                let layer = workspace.draft.snapshot().proposed();
                let mut rewritten = self.run_precommit(&[check], Trial { layer: &layer, cancel })?;
                // A file that a check creates is its report or its cache.
                rewritten.retain(|proposal| proposal.write.old.is_some());
                change.join(rewritten)?;
            }
        } else if how.precommit == Switch::Off && !bypasses && !checks()?.is_empty() {
            let message = "this profile may not skip the pre-commit checks; `[precommit] allow_bypass_profiles` lists those that may".to_owned();
            bail!(Failure { code: ErrorCode::ApprovalRequired, message });
        }
        let makes_commit = commits && !how.only_words_commit;
        if makes_commit {
            change.run_pre_commit_hook()?;
        }
        let draft = approved(&change)?;
        let committed = change.committed(draft.proposed_changes());
        let writes = draft.proposed_changes();
        let layer = draft.proposed();
        let plan = change.into_plan();
        let files: Vec<RelPath> = writes.iter().map(|write| write.path.clone()).collect();
        let trial = Trial { layer: &layer, cancel };
        if [how.precommit, how.tests].into_iter().any(|switch| switch == Switch::Auto && !is_on(switch)) {
            workspace.recorder.notice(Level::Warning, "The danger profile skips the pre-commit checks and the tests.");
        }
        let whole_test_run =
            if is_on(how.tests) { self.test_change(&files, how.allows_test_failures, trial)? } else { None };

        let names = files.iter().map(RelPath::to_string).collect::<Vec<_>>().join("\n");
        let question = format!(
            "{names}\nApply{} these changes to {}?",
            if commits { " and commit" } else { "" },
            count(files.len(), "file", "files")
        );
        if needs_a_person && !confirm.is_some_and(|confirm| confirm(&question)) {
            bail!(self.unapproved(files.len(), false));
        }
        let patch = how.users_patch.unwrap_or_else(|| Hash::of(patch_text(&writes)));
        let mut trailers = Vec::from_iter(
            (config.settings.provenance.footer && !how.omits_footer).then(|| self.attestation_trailer(patch)),
        );
        trailers.extend((how.signs_off && commits).then(|| apply::sign_off(project)).transpose()?);
        let mut messages = self.series.messages();
        if messages.is_empty() {
            messages.push(CommitMessage::own(self.message_for(&committed, &how.wording, cancel)));
        } else if plan.as_ref().is_some_and(|plan| plan.commits() > messages.len()) {
            let wording = Wording { kind: Some("chore".to_owned()), ..Wording::default() };
            let text = self.commit_message(Some("take in what checks and hooks rewrote"), &committed, &wording);
            messages.push(CommitMessage::own(text));
        }
        for message in &mut messages {
            for trailer in &trailers {
                message.add_trailer(trailer);
            }
        }
        let message = messages.last().map(|message| message.text.clone()).unwrap_or_default();
        let (ready, to_stage) = match plan {
            Some(plan) if makes_commit => (Some(committer.ready_on_stage(plan, messages, &layer)?), None),
            plan => (None, plan.filter(|_| how.stages)),
        };
        if cancel.is_cancelled() {
            bail!(Failure::cancelled());
        }

        // A save during the checks has made them stale, and `land` refuses it.
        let expected = draft.accepted_fingerprint();
        workspace.draft.merge_saves()?;
        workspace.draft.update(|draft| {
            draft.accept_all();
            Ok(())
        })?;
        if needs_a_person {
            // The person has seen only the names of the files.
            mark_unreviewed(project, &ApplyLock::take(project)?, &writes)?;
        }
        let apply = self
            .land(Some(expected), if needs_a_person { Decider::User } else { Decider::Policy })?
            .map(|applied| applied.id);
        let message_file = commits.then(|| apply::write_message_file(project, &message)).transpose()?;
        let commit = ready.map(|ready| committer.commit(ready, apply)).transpose();
        self.record_provenance(patch, commit.as_ref().ok().and_then(Option::as_deref), !how.omits_attestation);
        let commit = commit?;
        if let Some(plan) = to_stage {
            plan.stage()?;
        }
        Ok(Delivered { files, apply, commit, message, message_file, whole_test_run })
    }

    fn unapproved(&self, files: usize, is_flagged: bool) -> Failure {
        let policy = self.workspace.config.get().settings.policy;
        let way = match policy.approvals.git.unwrap_or(policy.approval) {
            _ if is_flagged => "A person must review a change to instructions or settings, or one that is flagged",
            Approval::Untrusted => "The untrusted mode ignores --yes; use a terminal",
            _ => "Pass --yes, or review the change in the workbench",
        };
        let message =
            format!("approval required to change {}; nothing was written. {way}", count(files, "file", "files"));
        Failure { code: ErrorCode::ApprovalRequired, message }
    }

    /// Runs the tests that the change can affect. Gives the run if that was all of them.
    fn test_change(&self, files: &[RelPath], allows_failures: bool, trial: Trial<'_>) -> Result<Option<TestRun>> {
        let view = self.workspace.project.view(trial.layer);
        let recorder = &self.workspace.recorder;
        let mut is_last_run = false;
        let (run, is_everything) = loop {
            let Some(selection) = self.select_tests(files, Framework::Auto, trial)? else { return Ok(None) };
            let Some(plan) = &selection.plan else { return Ok(None) };
            let stamps = Stamps::take(view);
            let run = self.run_tests(plan, trial)?;
            let Some(saved) = stamps.a_change(view).filter(|_| !run.has_failed()) else {
                break (run, selection.is_everything);
            };
            if is_last_run {
                let text = format!("{saved} changed while the tests ran, so their result is stale. Run `galley test`.");
                recorder.notice(Level::Warning, text);
                break (run, false);
            }
            recorder.notice(Level::Info, format!("{saved} changed while the tests ran, so they run again."));
            is_last_run = true;
        };
        self.write_junit(&run, trial.layer)?;
        match run.require_success() {
            Err(failure) if allows_failures => {
                self.workspace.recorder.notice(Level::Warning, format!("Going on, though {failure}"))
            }
            Err(failure) => bail!(Failure {
                message: format!(
                    "nothing was written, since {failure}\n--allow-test-failures applies it all the same."
                ),
                ..failure
            }),
            Ok(()) => {}
        }
        Ok(is_everything.then_some(run))
    }

    /// For a review with live logs: the checks on all that is proposed, which only inform.
    pub(super) fn check_proposal(&self, cancel: &CancellationToken) -> Result<()> {
        let layer = self.workspace.draft.snapshot().proposed();
        let trial = Trial { layer: &layer, cancel };
        let files = layer.keys().cloned().collect::<Vec<_>>();
        let mut checks = self.precommit_checks(&files, &layer)?;
        checks.iter_mut().for_each(|check| check.is_required = false);
        self.run_precommit(&checks, trial)?;
        let plan = self.select_tests(&files, Framework::Auto, trial)?.and_then(|selection| selection.plan);
        plan.iter().try_for_each(|plan| self.run_tests(plan, trial).map(drop))
    }

    /// Ends the session's goal: runs all the tests on what was `delivered`, and records the outcome either way.
    pub fn conclude_goal(&self, delivered: Result<Delivered>, cancel: &CancellationToken) -> Result<Delivered> {
        let Some(step) = self.goal.lock().take() else { return delivered };
        let mut goal = Goal { step: self.workspace.secrets.scrubber().request(&step), ..Goal::default() };
        let outcome = delivered.and_then(|mut delivered| {
            goal.commit = delivered.commit.as_ref().map(|commit| format!("{commit:.7}"));
            let run =
                delivered.whole_test_run.take().map_or_else(|| self.test_everything(cancel), |run| Ok(Some(run)))?;
            goal.notes = Some(run.as_ref().map_or("No tests were found.".to_owned(), |run| {
                let all = count(run.cases.len(), "test", "tests");
                let failed = count(tally(&run.cases, Verdict::Failed), "failure", "failures");
                format!("JUnit: {all}, {failed}\n{}", run.tail)
            }));
            run.iter().try_for_each(TestRun::require_success)?;
            Ok(delivered)
        });
        goal.status = if outcome.is_ok() { "done" } else { "failed" }.to_owned();
        goal.notes =
            goal.notes.or(outcome.as_ref().err().map(|error| self.workspace.secrets.redact(&format!("{error:#}"))));
        checks::record_goal(&self.workspace.project, &goal).unwrap_or_else(|error| self.report(&error));
        self.show_goals();
        outcome
    }

    pub(super) fn show_goals(&self) {
        let goals = checks::goals(&self.workspace.project).unwrap_or_default();
        let step = |goal: &Goal| {
            let status = [("done", StepStatus::Done), ("failed", StepStatus::Failed)]
                .into_iter()
                .find(|(word, _)| goal.status == *word);
            Step {
                text: goal.step.chars().take(500).collect(),
                status: status.map_or(StepStatus::Pending, |(_, status)| status),
            }
        };
        self.workspace
            .recorder
            .emit(Transient::Goals(goals[goals.len().saturating_sub(SHOWN_GOALS)..].iter().map(step).collect()));
    }
}
