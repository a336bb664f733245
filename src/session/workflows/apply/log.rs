//! Applies and commits, each with its entry in the project's journal, and their recovery after a crash.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::options::Review;
use crate::apply::transaction::{Applied, ApplyLock, Recovery};
use crate::apply::{CommitMessage, CommitPlan, CommitRecord, NewCommit, PendingCommit, Recovered, RefHook, RepoChange};
use crate::draft::Write;
use crate::journal::{Scrubber, record_in_project};
use crate::protocol::{Decider, Event, Level};
use crate::repo::git::{Unreviewed, leave_recovery_ref};
use crate::repo::{Project, RelPath};
use crate::workspace::Workspace;

const MAX_TITLE_CHARS: usize = 100;

/// Finishes or reverses an apply or a commit that a crash interrupted. Returns the events that say what happened.
///
/// It needs no settings, since the apply may have been writing them. With nothing to do, it costs two system calls.
pub fn recover(project: &Project, user_data: &Path) -> Result<Vec<Event>> {
    if !ApplyLock::is_unfinished(project) && !CommitRecord::any(project) {
        return Ok(Vec::new());
    }
    let log = ApplyLog { project, user_data: user_data.to_owned(), scrubber: Scrubber::without_settings(project) };
    log.recover(&ApplyLock::take(project, &CancellationToken::new())?)
}

pub(super) struct NewApply<'a> {
    pub title: &'a str,
    pub by: Decider,
    pub review: Review,
    pub undoes: Option<u64>,
    pub writes: Vec<Write>,
    pub git: Option<RepoChange>,
}

/// Each method returns the events that say what happened, for the session's own journal.
pub(super) struct ApplyLog<'a> {
    project: &'a Project,
    user_data: PathBuf,
    scrubber: Scrubber,
}

impl<'a> ApplyLog<'a> {
    pub fn of(workspace: &'a Workspace) -> Self {
        Self {
            project: &workspace.project,
            user_data: workspace.config.get().inputs.folders.data.clone(),
            scrubber: workspace.secrets.scrubber(),
        }
    }

    /// Writes all of the files, with the change of the repository, or none.
    pub fn apply(&self, lock: &ApplyLock<'_>, apply: NewApply<'_>) -> Result<(Applied, Vec<Event>)> {
        let NewApply { title, by, review, undoes, writes, git } = apply;
        // Another Galley may have died with the lock while this one waited for it.
        let mut events = self.recover(lock)?;
        let title = self.scrubber.request(title);
        let title: String = title.lines().next().unwrap_or_default().chars().take(MAX_TITLE_CHARS).collect();
        // The apply may change what git ignores, so this is asked both before and after.
        let mut private = self.private_among(&writes);
        if review == Review::Unreviewed
            && let Some(git) = &self.project.git
        {
            Unreviewed::of(git).add(writes.iter().map(|write| (&write.path, write.old.as_ref())))?;
        }
        let applied = lock.apply_with_git(&title, undoes, writes, git)?;
        events.extend(self.record_apply(&applied, by));
        private.extend(self.private_among(&applied.writes));
        self.save_replaced_files(&applied, &private);
        Ok((applied, events))
    }

    fn record_apply(&self, applied: &Applied, by: Decider) -> Vec<Event> {
        applied_events(applied, by).into_iter().flat_map(|event| self.record(event)).collect()
    }

    fn private_among(&self, writes: &[Write]) -> BTreeSet<RelPath> {
        self.scrubber.private_among(writes.iter().map(|write| &write.path))
    }

    /// Keeps the old contents under `refs/galley/`. A mirror push sends every ref, so private files are left out.
    fn save_replaced_files(&self, applied: &Applied, private: &BTreeSet<RelPath>) {
        let Some(git) = self.project.git.as_ref().filter(|_| !applied.writes.is_empty()) else { return };
        let replaced = applied.writes.iter().filter_map(|write| Some((&write.path, write.old.as_ref()?)));
        let (saved, left_out): (Vec<_>, Vec<_>) =
            replaced.partition(|(path, old)| !private.contains(*path) && !self.scrubber.has_secret(old));
        let mut message = applied.title.clone();
        if !left_out.is_empty() {
            message += "\n\nNot saved here, as ignored, hidden or holding a secret; `galley undo` restores them:";
            message.extend(left_out.iter().map(|(path, _)| format!("\n{path}")));
        }
        // A repository that cannot take the ref, such as a read-only one, still has `galley undo`.
        if let Err(error) = leave_recovery_ref(git, (applied.id, applied.at, &message), saved.into_iter()) {
            tracing::warn!("apply {} has no recovery ref: {error:#}", applied.id);
        }
    }

    /// Returns the last commit's id.
    pub fn commit(
        &self,
        lock: &ApplyLock<'_>,
        plan: &mut CommitPlan,
        messages: &[CommitMessage],
        apply: Option<u64>,
        ref_hook: RefHook,
    ) -> Result<(String, Vec<Event>)> {
        let mut events = self.recover(lock)?;
        if let Some(change) = plan.conclude(messages)? {
            let NewCommit { id, subject } = change.commits.last().cloned().context("git made no commit")?;
            let conclusion = NewApply {
                title: &subject,
                by: Decider::User,
                review: Review::Reviewed,
                undoes: None,
                writes: Vec::new(),
                git: Some(change),
            };
            events.extend(self.apply(lock, conclusion)?.1);
            return Ok((id, events));
        }
        // The record lasts until the commit is in the project's journal.
        let (made, _record) = plan.commit(self.project, lock, messages, apply, ref_hook)?;
        events.extend(self.record_commits(lock, &made));
        Ok((made.tip().to_owned(), events))
    }

    fn record_commits(&self, lock: &ApplyLock<'_>, made: &PendingCommit) -> Vec<Event> {
        if let Some(apply) = made.apply()
            && let Err(error) = lock.note_commit(apply, made.tip())
        {
            tracing::warn!("an undo of apply {apply} will not offer a revert commit: {error:#}");
        }
        let mut events = Vec::new();
        for commit in made.commits() {
            let subject = commit.subject.clone();
            events.extend(self.record(Event::Committed { apply: made.apply(), commit: commit.id.clone(), subject }));
        }
        events
    }

    fn recover(&self, lock: &ApplyLock<'_>) -> Result<Vec<Event>> {
        let mut events = self.recover_apply(lock)?;
        for record in CommitRecord::interrupted(self.project, lock) {
            events.extend(self.recover_commit(lock, record));
        }
        Ok(events)
    }

    fn recover_apply(&self, lock: &ApplyLock<'_>) -> Result<Vec<Event>> {
        match lock.recover()? {
            None => Ok(Vec::new()),
            Some(Recovery::Finished(applied)) => {
                let mut events = vec![warning(format!("An interrupted apply ({}) is now complete.", applied.title))];
                events.extend(self.record_apply(&applied, Decider::Recovery));
                Ok(events)
            }
            Some(Recovery::Reversed { applied, left }) => {
                let title = applied.title;
                let mut text =
                    format!("An apply ({title}) was interrupted, so the files are back as they were before it.");
                if !left.is_empty() {
                    let names: Vec<String> = left.iter().map(ToString::to_string).collect();
                    text += &format!(" Changed since, and left alone: {}.", names.join(", "));
                }
                Ok(self.record(warning(text)))
            }
        }
    }

    /// The files are in order whatever becomes of the commit, so a failure here is only a warning.
    fn recover_commit(&self, lock: &ApplyLock<'_>, mut record: CommitRecord) -> Vec<Event> {
        match PendingCommit::recover(self.project, &mut record) {
            Ok(None) => Vec::new(),
            Ok(Some(Recovered::Finished(made))) => {
                let mut events = vec![warning(format!("An interrupted commit ({}) is now complete.", made.subject()))];
                events.extend(self.record_commits(lock, &made));
                events
            }
            Ok(Some(Recovered::Abandoned(lost))) => {
                let subject = lost.subject();
                vec![warning(format!("A commit ({subject}) was interrupted, and is not made; see `git status`."))]
            }
            Err(error) => {
                record.keep();
                vec![warning(format!("An interrupted commit cannot be finished yet: {error:#}"))]
            }
        }
    }

    /// Adds `event` to the project's journal. The files are written by now, so a failure is only a warning.
    fn record(&self, event: Event) -> Vec<Event> {
        match record_in_project(self.project, &self.user_data, self.without_secrets(event.clone())) {
            Ok(_) => vec![event],
            Err(error) => vec![event, warning(format!("Not recorded in the project's journal: {error:#}"))],
        }
    }

    fn without_secrets(&self, mut event: Event) -> Event {
        match &mut event {
            Event::Applied { title, writes, .. } => {
                *title = self.scrubber.request(title);
                // Contents are named by their hashes, and a short file can be guessed from its hash.
                let private = self.private_among(writes);
                for write in writes.iter_mut().filter(|write| private.contains(&write.path)) {
                    write.old = None;
                    write.new = None;
                }
            }
            Event::Committed { subject: text, .. } | Event::Notice { text, .. } => *text = self.scrubber.request(text),
            _ => {}
        }
        event
    }
}

/// Adds the events that `ApplyLog` returns to the session's journal.
pub(super) fn emit_all(workspace: &Workspace, events: Vec<Event>) {
    for event in events {
        workspace.recorder.emit(event);
    }
}

fn warning(text: String) -> Event {
    Event::notice(Level::Warning, text)
}

/// The apply, and each commit that it has landed.
pub(super) fn applied_events(applied: &Applied, by: Decider) -> Vec<Event> {
    let mut events = vec![Event::Applied {
        apply: applied.id,
        title: applied.title.clone(),
        by,
        undoes: applied.undoes,
        writes: applied.writes.clone(),
        git: applied.git.as_ref().map(RepoChange::summary),
    }];
    for NewCommit { id, subject } in applied.git.iter().flat_map(|change| &change.commits) {
        events.push(Event::Committed { apply: Some(applied.id), commit: id.clone(), subject: subject.clone() });
    }
    events
}
