//! Applying, committing and undoing, with their entries in the project's journal. Needs no session.

use std::path::PathBuf;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;

use crate::apply::transaction::{Applied, ApplyLock, Recovery};
use crate::apply::{CommitMessage, CommitPlan, CommitRecord, NewCommit, PendingCommit, Recovered, Swap, undo};
use crate::draft::Write;
use crate::journal::{Scrubber, record_in_project};
use crate::protocol::{Decider, Event, Level};
use crate::repo::Project;
use crate::repo::git::{Unreviewed, leave_recovery_ref};
use crate::text::count;

pub struct Landing<'a> {
    pub project: &'a Project,
    pub user_data: PathBuf,
    pub by: Decider,
    pub scrubber: Scrubber,
}

impl Landing<'_> {
    /// Writes all of `writes` or none. Gives the events that say what happened.
    pub fn apply(&self, title: &str, undoes: Option<u64>, writes: Vec<Write>) -> Result<(Applied, Vec<Event>)> {
        let turn = ApplyLock::take(self.project)?;
        // Another Galley may have died in its turn while this one waited.
        let mut events = self.recover_in(&turn)?;
        let title: String = self.scrubber.request(title).lines().next().unwrap_or_default().chars().take(100).collect();
        // The apply may change what git ignores.
        let mut private = self.scrubber.private_among(writes.iter().map(|write| &write.path));
        if self.by == Decider::Policy {
            mark_unreviewed(self.project, &turn, &writes)?;
        }
        let applied = turn.apply(&title, undoes, writes)?;
        events.extend(self.record(applied_event(&applied, self.by.clone())));
        private.extend(self.scrubber.private_among(applied.writes.iter().map(|write| &write.path)));
        // A mirror push sends every ref.
        let (replaced, left_out): (Vec<_>, Vec<_>) = (applied.writes.iter())
            .filter_map(|write| Some((&write.path, write.old.as_ref()?)))
            .partition(|(path, old)| !private.contains(*path) && !self.scrubber.has_secret(old));
        let mut message = title;
        if !left_out.is_empty() {
            message += "\n\nNot saved here, as ignored, hidden or holding a secret; `galley undo` restores them:";
            message.extend(left_out.iter().map(|(path, _)| format!("\n{path}")));
        }
        // A repository that cannot take the ref, such as a read-only one, still has `galley undo`.
        let _ = self
            .project
            .git
            .as_ref()
            .map(|git| leave_recovery_ref(git, (applied.id, applied.at, &message), replaced.into_iter()));
        Ok((applied, events))
    }

    /// Gives the last commit's id, and the events that say what happened.
    pub fn commit(
        &self,
        plan: &mut CommitPlan,
        messages: &[CommitMessage],
        apply: Option<u64>,
        swap: Swap,
    ) -> Result<(String, Vec<Event>)> {
        let turn = ApplyLock::take(self.project)?;
        let mut events = self.recover_in(&turn)?;
        let (made, _record) = plan.commit(self.project, &turn, messages, apply, swap)?;
        events.extend(self.record_commits(&turn, &made));
        Ok((made.tip().to_owned(), events))
    }

    fn record_commits(&self, turn: &ApplyLock<'_>, made: &PendingCommit) -> Vec<Event> {
        if let Some(id) = made.apply() {
            // Without this note, an undo only fails to offer a revert commit.
            let _ = turn.note_commit(id, made.tip());
        }
        let committed = |commit: &NewCommit| Event::Committed {
            apply: made.apply(),
            commit: commit.id.clone(),
            subject: commit.subject.clone(),
        };
        made.commits().iter().flat_map(|commit| self.record(committed(commit))).collect()
    }

    /// Finishes or reverses an apply or a commit that a crash interrupted. Costs two system calls if there is none.
    pub fn recover(&self) -> Result<Vec<Event>> {
        if ApplyLock::is_unfinished(self.project) || CommitRecord::any(self.project) {
            self.recover_in(&ApplyLock::take(self.project)?)
        } else {
            Ok(Vec::new())
        }
    }

    fn recover_in(&self, turn: &ApplyLock<'_>) -> Result<Vec<Event>> {
        let mut events = self.recover_apply(turn)?;
        for record in CommitRecord::interrupted(self.project, turn) {
            events.extend(self.recover_commit(turn, record));
        }
        Ok(events)
    }

    /// The files are in order whatever becomes of the commit, so a failure here stops nothing.
    fn recover_commit(&self, turn: &ApplyLock<'_>, mut record: CommitRecord) -> Vec<Event> {
        let warning = |text: String| vec![Event::notice(Level::Warning, text)];
        match PendingCommit::recover(self.project, &mut record) {
            Ok(None) => Vec::new(),
            Ok(Some(Recovered::Finished(made))) => {
                let mut events = warning(format!("An interrupted commit ({}) is now complete.", made.subject()));
                events.extend(self.record_commits(turn, &made));
                events
            }
            Ok(Some(Recovered::Abandoned(lost))) => {
                warning(format!("A commit ({}) was interrupted, and is not made; see `git status`.", lost.subject()))
            }
            Err(error) => {
                record.keep();
                warning(format!("An interrupted commit cannot be finished yet: {error:#}"))
            }
        }
    }

    fn recover_apply(&self, turn: &ApplyLock<'_>) -> Result<Vec<Event>> {
        Ok(match turn.recover()? {
            None => Vec::new(),
            Some(Recovery::Finished(applied)) => {
                let mut events = vec![Event::notice(
                    Level::Warning,
                    format!("An interrupted apply ({}) is now complete.", applied.title),
                )];
                events.extend(self.record(applied_event(&applied, Decider::Recovery)));
                events
            }
            Some(Recovery::Reversed { applied, left }) => {
                let mut text = format!(
                    "An apply ({}) was interrupted, so the files are back as they were before it.",
                    applied.title
                );
                if !left.is_empty() {
                    text += &format!(
                        " Changed since, and left alone: {}.",
                        left.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
                    );
                }
                self.record(Event::notice(Level::Warning, text))
            }
        })
    }

    /// The files are written by now, so a journal that fails is a warning.
    fn record(&self, event: Event) -> Vec<Event> {
        let mut public = event.clone();
        match &mut public {
            Event::Applied { title, writes, .. } => {
                *title = self.scrubber.request(title);
                // Contents are named by their hashes, and a short file can be guessed from its hash.
                let private = self.scrubber.private_among(writes.iter().map(|write| &write.path));
                for write in writes.iter_mut().filter(|write| private.contains(&write.path)) {
                    write.old = None;
                    write.new = None;
                }
            }
            Event::Committed { subject: text, .. } | Event::Notice { text, .. } => *text = self.scrubber.request(text),
            _ => {}
        }
        let failure = record_in_project(self.project, &self.user_data, public).err();
        [event]
            .into_iter()
            .chain(failure.map(|error| {
                Event::notice(Level::Warning, format!("Not recorded in the project's journal: {error:#}"))
            }))
            .collect()
    }
}

/// Call it before `writes` are applied without a person's review of their lines.
pub fn mark_unreviewed(project: &Project, _: &ApplyLock<'_>, writes: &[Write]) -> Result<()> {
    let files = writes.iter().map(|write| (&write.path, write.old.as_ref()));
    project.git.as_ref().map_or(Ok(()), |git| Unreviewed::of(git).add(files))
}

pub(super) fn applied_event(applied: &Applied, by: Decider) -> Event {
    Event::Applied {
        apply: applied.id,
        title: applied.title.clone(),
        by,
        undoes: applied.undoes,
        writes: applied.writes.clone(),
    }
}

/// An apply, and the writes that reverse it while keeping later edits.
pub fn reversal(project: &Project, id: Option<u64>) -> Result<(Applied, Vec<Write>)> {
    let (applied, draft) = undo::draft_for(project, id)?;
    if let Some(change) = draft.changes().find(|change| change.is_conflicted()) {
        bail!(
            "Nothing was undone: later edits to {} overlap apply {1}. Choose line by line with `galley undo --tui {1}`.",
            change.path,
            applied.id
        );
    }
    Ok((applied, draft.proposed_changes()))
}

pub fn undo_title(undone: &Applied) -> String {
    format!("undo: {}", undone.title)
}

pub fn revert_message(undone: &Applied) -> String {
    let reverted =
        undone.commit.as_ref().map(|commit| format!("\n\nThis reverts commit {commit}.")).unwrap_or_default();
    format!("revert: {}{reverted}", undone.title.chars().take(64).collect::<String>())
}

/// One line for each apply, newest first.
pub fn describe_history(project: &Project) -> String {
    let history = undo::history(project);
    let lines = history.iter().map(|applied| {
        let at = applied.at.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string();
        let mut line =
            format!("{:>3}  {at}  {:<9} {}", applied.id, count(applied.writes.len(), "file", "files"), applied.title);
        line.extend(applied.commit.as_ref().map(|commit| format!(" (commit {commit:.7})")));
        line.extend(undo::undone_by(&history, applied.id).map(|by| format!(" (undone by {by})")));
        line + "\n"
    });
    if history.is_empty() { "Nothing has been applied in this project yet.\n".to_owned() } else { lines.collect() }
}
