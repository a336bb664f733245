//! Accounts for what a command changed: each change is proposed, or is named as dropped.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::approvals::Approvals;
use super::draft_store::{Changes, DraftStore};
use super::dropped::record_dropped;
use super::inbox::Inbox;
use super::secrets::Secrets;
use super::warnings::Warnings;
use crate::draft::{Draft, Dropped, DroppedKind, History, NoteKind, Obstacle, Proposal, short_id, why_flagged};
use crate::journal::Recorder;
use crate::policy::Act;
use crate::protocol::Event;
use crate::repo::{Project, RelPath};
use crate::stage::{Collected, Stage, StageRole};
use crate::text::list_names;

const MAX_NAMED_PATHS: usize = 12;

pub(super) struct CommandChanges {
    recorder: Recorder,
    secrets: Arc<Secrets>,
    draft: Arc<DraftStore>,
    inbox: Arc<Inbox>,
    warnings: Arc<Warnings>,
    approvals: Arc<Approvals>,
}

impl CommandChanges {
    pub fn new(
        recorder: &Recorder,
        secrets: &Arc<Secrets>,
        draft: &Arc<DraftStore>,
        inbox: &Arc<Inbox>,
        warnings: &Arc<Warnings>,
        approvals: &Arc<Approvals>,
    ) -> Self {
        Self {
            recorder: recorder.clone(),
            secrets: secrets.clone(),
            draft: draft.clone(),
            inbox: inbox.clone(),
            warnings: warnings.clone(),
            approvals: approvals.clone(),
        }
    }

    /// Takes a command's changes into the draft. Returns remarks about them for the command's output.
    pub fn propose(&self, collected: Collected, role: StageRole, cancel: &CancellationToken) -> Result<Vec<String>> {
        let Collected { mut proposals, build_outputs, flags, mut dropped, withdrawn, mut git } = collected;
        // If the command was Galley itself, it may have written the ignore rules for its own folder.
        proposals.retain(|Proposal { write, .. }| {
            !write.new.as_ref().is_some_and(|new| Project::is_own_rules(&write.path, new))
        });
        if role == StageRole::Agent {
            self.record_build_products(&build_outputs);
            proposals = self.screen(proposals, &mut dropped, cancel);
            let moves_history = git.as_ref().is_some_and(|git| !git.new.has_same_history(&git.old));
            if moves_history && let Err(refusal) = self.approvals.permit(Act::ChangeHistory, cancel) {
                dropped.push(Dropped::new(".git", DroppedKind::Other, clause(&refusal)));
                git = None;
            }
        }
        // Recorded ahead of the proposals, so that after a crash no mode finds half of a change and applies it.
        let mut remarks = record_dropped(&self.recorder, dropped, &withdrawn);
        if proposals.is_empty() && git.is_none() {
            return Ok(remarks);
        }
        let names = list_names(proposals.iter().map(|proposal| &proposal.write.path), MAX_NAMED_PATHS);
        let moves_history = git.as_ref().is_some_and(|git| !git.new.has_same_history(&git.old));
        let changes_files = !proposals.is_empty();
        if let Err(error) = self.draft.propose(Changes::of_command(proposals, git), &flags) {
            self.drop_all(&error);
            return Err(error);
        }
        if moves_history {
            remarks.extend(describe_history_flags(self.draft.snapshot().history()));
            if role == StageRole::User {
                self.inbox
                    .tell("The user ran a command that changed git's history or branch. Look before you use git.");
            }
        }
        if !changes_files {
            return Ok(remarks);
        }
        remarks.push(format!("changed in the draft: {names}"));
        remarks.extend(describe_flags(&self.draft.snapshot(), &flags));
        if role == StageRole::User {
            self.inbox.tell(&format!("The user ran a command that changed {names}. Read again before you edit there."));
        }
        Ok(remarks)
    }

    /// Returns the proposals that the agent may make, and adds the others to `dropped`.
    fn screen(
        &self,
        proposals: Vec<Proposal>,
        dropped: &mut Vec<Dropped>,
        cancel: &CancellationToken,
    ) -> Vec<Proposal> {
        let mut allowed = Vec::new();
        for proposal in proposals {
            match self.secrets.refuse_placeholders(&proposal.write) {
                Ok(()) => allowed.push(proposal),
                Err(refusal) => dropped.push(Dropped::new(&proposal.write.path, DroppedKind::Source, clause(&refusal))),
            }
        }
        if !allowed.is_empty()
            && let Err(refusal) = self.approvals.permit(Act::ChangeDraft, cancel)
        {
            let reason = clause(&refusal);
            for proposal in allowed.drain(..) {
                dropped.push(Dropped::new(proposal.write.path, DroppedKind::Other, &reason));
            }
        }
        allowed
    }

    fn record_build_products(&self, products: &[RelPath]) {
        let paths: Vec<RelPath> = products.iter().take(MAX_NAMED_PATHS).cloned().collect();
        let count = products.len();
        self.recorder.emit_from(|state| {
            (state.not_proposed != (paths.clone(), count)).then_some(Event::NotProposed { paths, count })
        });
    }

    /// Records that none of a command's changes could be taken into the draft.
    pub fn drop_all(&self, cause: &anyhow::Error) {
        record_dropped(&self.recorder, vec![Dropped::new(".", DroppedKind::Source, format!("{cause:#}"))], &[]);
    }

    /// Takes in the files at or below an ignored `path`, which were named as dropped when a command wrote them.
    pub fn propose_ignored(&self, path: &RelPath, proposals: Vec<Proposal>) -> Result<()> {
        for proposal in &proposals {
            self.secrets.refuse_placeholders(&proposal.write)?;
        }
        self.draft.propose(Changes::Edits(proposals), &[])?;
        record_dropped(&self.recorder, Vec::new(), std::slice::from_ref(path));
        Ok(())
    }

    /// Records what the agent did to dependency folders that the user will not get. Describes it if it has changed.
    pub fn record_unshared_packages(&self, stage: &mut Stage) -> Result<Option<String>> {
        let notes = stage.unshared_packages(&self.draft.snapshot().proposed())?;
        let notes: Vec<String> = notes.iter().map(|note| self.secrets.redact(note)).collect();
        let description = describe_unshared_packages(&notes);
        let has_changed = self
            .recorder
            .emit_from(|state| (state.unshared_packages != notes).then_some(Event::PackagesNotShared { notes }));
        Ok(if has_changed { description } else { None })
    }

    /// Gives the agent the `update` from `record_unshared_packages`, and warns the user of all that is recorded.
    pub fn report_unshared_packages(&self, update: Option<String>) {
        if let Some(update) = update {
            self.inbox.tell(&update);
        }
        if let Some(warning) = self.recorder.read(|state| describe_unshared_packages(&state.unshared_packages)) {
            self.warnings.warn_once(&warning);
        }
    }
}

fn clause(refusal: &anyhow::Error) -> String {
    refusal.to_string().trim_end_matches('.').to_owned()
}

/// Describes what holds the task's commits back, and that git itself does not show. The agent may be able to fix it.
fn describe_history_flags(history: &History) -> Vec<String> {
    let mut remarks = Vec::new();
    for obstacle in &history.obstacles {
        if !matches!(obstacle, Obstacle::Unfinished(_) | Obstacle::Stash(_) | Obstacle::Unmerged(_)) {
            remarks.push(format!("The commits cannot reach the project: {obstacle}."));
        }
    }
    for commit in history.commits() {
        if let Some(why) = why_flagged(commit) {
            remarks.push(format!("Commit {} waits for the user, since {why}.", short_id(&commit.id)));
        }
    }
    remarks.truncate(MAX_NAMED_PATHS);
    remarks
}

fn describe_unshared_packages(notes: &[String]) -> Option<String> {
    if notes.is_empty() {
        return None;
    }
    let notes = notes.join("; ");
    Some(format!("Only on the agent's stage, so neither applied nor used to test the accepted lines: {notes}."))
}

/// Describes the flags that the draft still has, since the agent may be able to fix their cause before its turn ends.
fn describe_flags(draft: &Draft, flags: &[(RelPath, NoteKind)]) -> Vec<String> {
    let is_in_draft = |(path, kind): &&(RelPath, NoteKind)| {
        // The flag of a file that was renamed is on its new name.
        let change = draft.get(path).or_else(|| draft.changes().find(|change| change.base_path() == path));
        change.is_some_and(|change| change.notes.iter().any(|note| note.kind == *kind))
    };
    let describe = |(path, kind): &(RelPath, NoteKind)| match kind {
        NoteKind::MovedAway { to } => {
            format!("The deletion of {path} waits for the user: its content went to {to}, which is not in the draft.")
        }
        NoteKind::CutShort => format!("{path} may be cut short: the command was stopped, or the disk was full."),
        NoteKind::FromStandIns { source } => format!(
            "{path} waits for the user: it may be made from the stand-ins in {source}. If it needs the real secrets, \
             run the command again with real_secrets: true."
        ),
        _ => format!("The change to {path} waits for the user, since git ignores that file."),
    };
    flags.iter().filter(is_in_draft).take(MAX_NAMED_PATHS).map(describe).collect()
}
