//! The whole draft on its way to a commit that no person reviews. Formatters and hooks may add to it.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::committer::{Committer, HookChanges, held_by_hook, paths_of};
use super::{Delivery, Series};
use crate::agent;
use crate::apply::{CommitError, CommitPlan, Mine, name_paths};
use crate::draft::{Draft, Proposal, Write};
use crate::error::{ErrorCode, Failure};
use crate::protocol::Level;
use crate::repo::RelPath;
use crate::workspace::{Changes, Workspace};

pub struct UnreviewedChange<'a> {
    workspace: &'a Workspace,
    committer: &'a Committer<'a>,
    how: &'a Delivery,
    series: &'a Series,
    /// The files that it had to begin with.
    own: BTreeSet<RelPath>,
    /// Files that joined it, and are applied but not committed.
    uncommitted: BTreeSet<RelPath>,
    plan: Option<CommitPlan>,
}

impl<'a> UnreviewedChange<'a> {
    pub fn new(workspace: &'a Workspace, committer: &'a Committer<'a>, how: &'a Delivery, series: &'a Series) -> Self {
        let own = workspace.draft.snapshot().proposed_changes().into_iter().map(|write| write.path).collect();
        Self { workspace, committer, how, series, own, uncommitted: BTreeSet::new(), plan: None }
    }

    /// `None` if it was not planned, or git ignores all of its files.
    pub fn into_plan(self) -> Option<CommitPlan> {
        self.plan
    }

    /// Those of `writes` that the commit holds; all of them if there is no commit.
    pub fn committed(&self, mut writes: Vec<Write>) -> Vec<Write> {
        if let Some(plan) = &self.plan {
            writes.retain(|write| !self.uncommitted.contains(&write.path) && !plan.ignored().contains(&write.path));
        }
        writes
    }

    /// The draft with every line accepted, or `None` if one of them needs a person.
    pub fn accepted(&self) -> Option<Draft> {
        let mut draft = self.workspace.draft.snapshot();
        draft.accept_unflagged(&agent::instruction_files(self.workspace));
        if self.how.users_patch.is_some() {
            if draft.changes().any(|change| !self.own.contains(&change.path) && change.any(|status| status.pending)) {
                return None;
            }
            draft.accept_all();
        }
        (draft.accepted_changes().len() >= draft.proposed_changes().len()).then_some(draft)
    }

    /// Works out the commit of the draft as it is now.
    pub fn plan(&mut self) -> Result<()> {
        let mut writes = self.workspace.draft.snapshot().proposed_changes();
        writes.retain(|write| !self.uncommitted.contains(&write.path));
        let mine = if self.how.force { Mine::Include } else { Mine::Refuse };
        let message = match self.committer.plan(&writes, mine, self.series) {
            Ok(plan) => {
                self.plan = Some(plan);
                return Ok(());
            }
            Err(CommitError::Ignored(paths)) => {
                self.committer.name_ignored(&paths);
                self.plan = None;
                return Ok(());
            }
            Err(CommitError::Uncommitted(paths)) => format!(
                "nothing was written: you have uncommitted work in {}. Pass --force to commit it too, or --no-commit",
                paths.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
            ),
            Err(CommitError::Other(error)) => {
                format!("nothing was written, since it could not be committed (--no-commit only applies): {error:#}")
            }
        };
        bail!(Failure { code: ErrorCode::GitCommitFailed, message })
    }

    /// Takes in what a check or a hook rewrote. Another file joins the commit unless it has uncommitted work.
    pub fn join(&mut self, rewritten: Vec<Proposal>) -> Result<()> {
        if rewritten.is_empty() {
            return Ok(());
        }
        let text = format!("Rewritten by a check or a hook: {}.", name_paths(&paths_of(&rewritten)));
        self.workspace.draft.propose(Changes::Command(rewritten), &[])?;
        self.workspace.recorder.notice(Level::Info, text);
        if self.plan.is_none() {
            return Ok(());
        }
        let mut others = self.workspace.draft.snapshot().proposed_changes();
        others.retain(|write| !self.own.contains(&write.path) && !self.uncommitted.contains(&write.path));
        if !others.is_empty()
            && let Err(CommitError::Uncommitted(paths)) = self.committer.plan(&others, Mine::Refuse, &Series::default())
        {
            self.uncommitted.extend(paths);
        }
        self.plan()
    }

    /// Many hooks fail when they have mended a file, so such a hook gets a second run.
    pub fn run_pre_commit_hook(&mut self) -> Result<()> {
        let mut is_last_run = false;
        while let Some(plan) = &self.plan {
            let layer = self.workspace.draft.snapshot().proposed();
            let HookChanges { proposals, staged, failure } =
                self.committer.pre_commit_on_stage(plan, &layer).map_err(held_by_hook)?;
            let has_failed = failure.is_some();
            if let Some(failure) = failure.filter(|_| is_last_run || proposals.is_empty()) {
                return Err(held_by_hook(failure));
            }
            // As with git, a new file is committed only if the hook has added it.
            let created = proposals.iter().filter(|proposal| proposal.write.old.is_none());
            self.uncommitted
                .extend(created.map(|proposal| proposal.write.path.clone()).filter(|path| !staged.contains(path)));
            self.join(proposals)?;
            if !has_failed {
                break;
            }
            is_last_run = true;
        }
        Ok(())
    }
}
