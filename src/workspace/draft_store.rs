//! The only code that changes a session's draft. The draft itself is in the journal's state.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use parking_lot::Mutex;

use super::inbox::Inbox;
use super::secrets::Secrets;
use super::warnings::Warnings;
use crate::checks::selection_fingerprint;
use crate::draft::{
    Draft, DraftDelta, GitChanges, HistoryChange, Moved, NoteKind, Proposal, UnfinishedSaves, edit_hunk,
    flag_additions, flag_conflict_markers, flag_files, flag_lost_work, flag_stand_ins, note_hazards,
};
use crate::error::{ErrorCode, Failure};
use crate::history::{Guards, describe, settle_resolved_conflicts};
use crate::journal::Recorder;
use crate::protocol::{Event, Level};
use crate::repo::credentials::Masked;
use crate::repo::git::state::RepoState;
use crate::repo::git::{Git, GitFileStamp};
use crate::repo::{Hash, Layer, Project, RelPath};

const MAX_CONFLICT_WARNINGS: usize = 5;

/// New content for the draft, by where it comes from.
pub enum Changes<'a> {
    /// From a file tool, a patch that an MCP caller sent, or `/take`.
    Edits(Vec<Proposal>),
    /// From a command or a hook. These are also checked for throwing away uncommitted work, as `git checkout .` does.
    Command(Vec<Proposal>),
    /// From a command that also used git: the task's git changes as it found them and as it left them.
    CommandWithGit(Vec<Proposal>, Moved<Arc<GitChanges>>),
    /// From another journal, which may have the redaction placeholder where a secret was.
    Imported(Vec<Proposal>),
    /// The patch, uncommitted work or undo that a session opens with.
    Review(Draft),
    /// The user's own text for a hunk of the file, at the revision that they saw.
    HunkEdit { path: &'a RelPath, revision: Hash, hunk: usize, text: &'a [u8] },
}

impl Changes<'_> {
    pub fn of_command(proposals: Vec<Proposal>, git: Option<Moved<Arc<GitChanges>>>) -> Self {
        match git {
            Some(git) => Self::CommandWithGit(proposals, git),
            None => Self::Command(proposals),
        }
    }
}

/// Shared by a session's agents.
#[derive(Default)]
pub(super) struct State {
    /// Held from reading the draft until its change is recorded, so that no change is made to a stale copy.
    write_lock: Mutex<()>,
    saves: Mutex<UnfinishedSaves>,
    /// The user's repository and index when the history was last described.
    described_for: Mutex<Option<(Arc<RepoState>, Option<GitFileStamp>)>>,
}

pub struct DraftStore {
    state: Arc<State>,
    project: Project,
    recorder: Recorder,
    secrets: Arc<Secrets>,
    inbox: Arc<Inbox>,
    warnings: Arc<Warnings>,
}

impl DraftStore {
    pub(super) fn new(
        state: &Arc<State>,
        project: &Project,
        recorder: &Recorder,
        secrets: &Arc<Secrets>,
        inbox: &Arc<Inbox>,
        warnings: &Arc<Warnings>,
    ) -> Self {
        Self {
            state: state.clone(),
            project: project.clone(),
            recorder: recorder.clone(),
            secrets: secrets.clone(),
            inbox: inbox.clone(),
            warnings: warnings.clone(),
        }
    }

    /// A cheap copy of the draft as it is now.
    pub fn snapshot(&self) -> Draft {
        self.recorder.read(|state| state.draft.clone())
    }

    /// The whole proposal, with the user's saves merged in.
    pub fn layer(&self) -> Result<Layer> {
        self.merge_saves()?;
        Ok(self.snapshot().proposed())
    }

    /// As `layer`, with stand-ins for secrets.
    pub(super) fn masked_layer(&self) -> Result<Masked> {
        Ok(self.secrets.mask(&self.layer()?))
    }

    /// The one way for new content to enter the draft. It flags what a person has to decide on.
    ///
    /// `flags` are for whole files, where the caller knows something that the content does not show.
    pub fn propose(&self, changes: Changes<'_>, flags: &[(RelPath, NoteKind)]) -> Result<()> {
        let is_from_command = matches!(changes, Changes::Command(_) | Changes::CommandWithGit(..));
        let is_from_agent = is_from_command || matches!(changes, Changes::Edits(_));
        let is_hunk_edit = matches!(changes, Changes::HunkEdit { .. });
        let redactor = self.secrets.redactor();
        let placeholder = redactor.placeholder().filter(|_| matches!(changes, Changes::Imported(_)));
        let is_secret =
            |added: &[u8]| redactor.has_secret(added) || placeholder.is_some_and(|text| added.contains_str(text));

        let with_stand_ins = self.update(|draft| {
            let earlier = draft.clone();
            let git_changes = match &changes {
                Changes::CommandWithGit(_, moved) => merge_git_changes(draft.git_changes(), moved)?,
                _ => None,
            };
            self.add(draft, changes)?;
            if let Some(git_changes) = &git_changes {
                self.describe_history(draft, git_changes);
                if let Some(git) = &self.project.git
                    && let Err(error) = settle_resolved_conflicts(git, draft, &earlier)
                {
                    tracing::warn!("the conflicts stay for the user to settle: {error:#}");
                }
            }
            flag_files(draft, &earlier, flags);
            if is_from_command
                && let Some(git) = &self.project.git
                && let Err(error) = flag_lost_work(draft, &earlier, git)
            {
                self.warnings.warn_once(&format!("{error:#}"));
            }
            // Editing a hunk is how a person settles its flags, so its lines are not flagged again.
            if is_hunk_edit {
                note_hazards(draft, &earlier, &self.project);
                return Ok(Vec::new());
            }
            flag_additions(draft, &earlier, is_secret);
            if is_from_agent {
                flag_conflict_markers(draft, &earlier);
            }
            note_hazards(draft, &earlier, &self.project);
            Ok(flag_stand_ins(draft, &earlier, &self.project.credentials))
        })?;
        if is_from_agent && let Some(path) = with_stand_ins.first() {
            self.inbox.tell(&format!(
                "{path} now holds a stand-in, not the secret: one maps back only in the file that it came from. Take it out, or ask the user to put the real value there."
            ));
        }
        Ok(())
    }

    fn add(&self, draft: &mut Draft, changes: Changes<'_>) -> Result<()> {
        match changes {
            Changes::Edits(proposals)
            | Changes::Command(proposals)
            | Changes::CommandWithGit(proposals, _)
            | Changes::Imported(proposals) => draft.propose(&self.project, proposals),
            Changes::Review(review) => {
                ensure!(draft.is_empty(), "This session has a draft already. Open the review in a new session.");
                *draft = review;
                Ok(())
            }
            Changes::HunkEdit { path, revision, hunk, text } => {
                let change = draft.as_drawn(path, revision)?.clone();
                edit_hunk(draft, &change, hunk, text)
            }
        }
    }

    /// Goes back to an earlier draft of this session, with its flags, and merges the saves made since.
    pub fn restore(&self, earlier: Draft) -> Result<()> {
        self.update(|draft| {
            *draft = earlier;
            draft.merge_saves(&self.project);
            self.describe_history(draft, &draft.git_changes().clone());
            Ok(())
        })
    }

    /// Replaces the task's git changes with what `change` makes of them, and works out their review again.
    pub fn change_history(&self, change: impl FnOnce(&GitChanges) -> Result<GitChanges>) -> Result<()> {
        self.update(|draft| {
            let changed = Arc::new(change(draft.git_changes())?);
            self.describe_history(draft, &changed);
            Ok(())
        })
    }

    /// Gives `draft` these git changes, and their review against the user's repository as it is now.
    fn describe_history(&self, draft: &mut Draft, changes: &Arc<GitChanges>) {
        let Some(git) = self.project.git.as_ref().filter(|_| !changes.is_empty()) else {
            return draft.forget_history();
        };
        *self.state.described_for.lock() = users_repository(git);
        let redactor = self.secrets.redactor();
        let guards = Guards {
            project: &self.project,
            is_secret: &|text| redactor.has_secret(text),
            is_hidden: &|path| self.secrets.is_hidden(path),
        };
        let (changes, history) = describe(git, changes, draft, guards);
        let earlier = draft.history();
        let is_same = changes == *draft.git_changes()
            && history.revision() == earlier.revision()
            && history.obstacles == earlier.obstacles
            && history.committed_files == earlier.committed_files;
        if !is_same {
            draft.set_history(changes, history);
        }
    }

    /// Describes the history again if the user's repository has moved, or a file that it accounts for has changed.
    fn follow_users_repository(&self, draft: &mut Draft) {
        let Some(git) = self.project.git.as_ref().filter(|_| !draft.git_changes().is_empty()) else { return };
        let has_moved = *self.state.described_for.lock() != users_repository(git);
        let is_outdated = |(path, revision): (&RelPath, &Hash)| draft.as_drawn(path, *revision).is_err();
        let has_outdated_file = draft.history().entries.iter().any(|entry| match &entry.change {
            HistoryChange::KnownFiles(files) => files.iter().any(is_outdated),
            _ => false,
        });
        if has_moved || has_outdated_file {
            self.describe_history(draft, &draft.git_changes().clone());
        }
    }

    /// Changes decisions or notes, and records the difference. If `change` fails, the draft stays as it was.
    /// New content goes through `propose`.
    pub fn update<T>(&self, change: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        let _writing = self.state.write_lock.lock();
        let earlier = self.snapshot();
        let mut draft = earlier.clone();
        let outcome = change(&mut draft)?;
        let delta = draft.delta_from(&earlier);
        if !delta.is_empty() {
            self.prepare(&delta);
            self.recorder.emit(Event::DraftChanged { delta });
            self.compare_with_tested(None);
        }
        Ok(outcome)
    }

    /// Computes the diffs and stores the contents. Both are slow for a large change, and would otherwise happen
    /// while the journal is locked.
    fn prepare(&self, delta: &DraftDelta) {
        let commits = delta.history.iter().flat_map(|history| history.commits());
        for change in delta.files.iter().chain(commits.flat_map(|commit| &commit.changes)) {
            change.diff();
        }
        if let Err(error) = self.project.prepare_data().and_then(|()| self.project.store().save(delta.blobs())) {
            // The journal tries again, and tells the user if it fails too.
            tracing::warn!("cannot store the draft's contents: {error:#}");
        }
    }

    /// Records events made from the draft as it is, such as decisions.
    pub fn record(&self, make_events: impl FnOnce(&Draft) -> Result<Vec<Event>>) -> Result<()> {
        let _writing = self.state.write_lock.lock();
        // The snapshot is dropped first, or the journal would have to copy each change that an event touches.
        let events = make_events(&self.snapshot())?;
        for event in events {
            self.recorder.emit(event);
        }
        self.compare_with_tested(None);
        Ok(())
    }

    /// Marks the last test result stale, or fresh again. `tree` is the tree's fingerprint, if it was just taken.
    pub fn update_test_freshness(&self, tree: Option<Hash>) {
        let _writing = self.state.write_lock.lock();
        self.compare_with_tested(tree);
    }

    /// The caller holds the write lock, so the draft can be hashed without keeping the journal locked.
    fn compare_with_tested(&self, tree: Option<Hash>) {
        if self.recorder.read(|state| state.tests.is_none()) {
            return;
        }
        let selection = selection_fingerprint(&self.snapshot());
        self.recorder.emit_from(|state| {
            let tests = state.tests.as_ref()?;
            let selection_changed = selection != tests.result.selection;
            let tree_changed = tree.map_or(tests.tree_changed, |tree| tree != tests.result.tree);
            let differs = selection_changed != tests.selection_changed || tree_changed != tests.tree_changed;
            differs.then_some(Event::TestsOutdated { selection: selection_changed, tree: tree_changed })
        });
    }

    /// Records which branch the user is on, and parks the draft while that is not the one that it was made on.
    pub fn check_branch(&self) {
        let Some(git) = &self.project.git else { return };
        // A landing that switches branches records that under this lock.
        let _writing = self.state.write_lock.lock();
        let branch = git.branch();
        self.recorder.emit_from(|state| {
            let made_on = state.parked.clone().or(state.branch.clone());
            let parked = made_on.filter(|made_on| *made_on != branch && !state.draft.is_empty());
            let differs = state.branch.as_ref() != Some(&branch) || state.parked != parked;
            differs.then_some(Event::BranchSeen { branch, parked })
        });
    }

    /// Merges the user's saves into the draft. Fails while the draft is parked.
    pub fn merge_saves(&self) -> Result<()> {
        self.check_branch();
        if self.project.git.is_some()
            && let Some((made_on, current)) = self.recorder.read(|state| state.parked.clone().zip(state.branch.clone()))
        {
            bail!(
                "The draft is parked: it was made on {made_on}, and the project is now on {current}. Go back, or agree to move the draft."
            );
        }
        let (saved, new_conflicts) = self.update(|draft| {
            let old_conflicts = conflicted_paths(draft);
            let saved = self.state.saves.lock().merge_saves(draft, &self.project);
            self.follow_users_repository(draft);
            let mut conflicts = conflicted_paths(draft);
            conflicts.retain(|path| !old_conflicts.contains(path));
            Ok((saved, conflicts))
        })?;
        for path in new_conflicts.iter().take(MAX_CONFLICT_WARNINGS) {
            let text = format!("Your save overlaps the draft in {path}. Your file is untouched; choose in Diff.");
            self.recorder.notice(Level::Warning, text);
        }
        self.inbox.tell_of_saves(&saved);
        Ok(())
    }
}

fn users_repository(git: &Git) -> Option<(Arc<RepoState>, Option<GitFileStamp>)> {
    Some((git.state().ok()?, GitFileStamp::of(&git.folder().join("index"))))
}

/// What a command has made of the task's git changes, which are `current` by now. `None` leaves them as they are.
fn merge_git_changes(current: &GitChanges, command: &Moved<Arc<GitChanges>>) -> Result<Option<Arc<GitChanges>>> {
    if current.has_same_history(&command.old) {
        return Ok(Some(command.new.clone()));
    }
    let message = "the task's history changed while this command ran, so the command is undone. Run it again";
    ensure!(command.new.has_same_history(&command.old), Failure::new(ErrorCode::DraftChanged, message));
    Ok(None)
}

fn conflicted_paths(draft: &Draft) -> Vec<RelPath> {
    draft.changes().filter(|change| change.is_conflicted()).map(|change| change.path.clone()).collect()
}
