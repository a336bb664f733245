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
    Draft, DraftDelta, NoteKind, Proposal, UnfinishedSaves, flag_additions, flag_files, flag_lost_work, flag_stand_ins,
    note_hazards,
};
use crate::journal::Recorder;
use crate::protocol::{Event, Level};
use crate::repo::credentials::Masked;
use crate::repo::{Hash, Layer, Project, RelPath};

const MAX_CONFLICT_WARNINGS: usize = 5;

/// New content for the draft, by where it comes from.
pub enum Changes<'a> {
    /// From a file tool, a patch that an MCP caller sent, or `/take`.
    Edits(Vec<Proposal>),
    /// From a command or a hook. These are also checked for throwing away uncommitted work, as `git checkout .` does.
    Command(Vec<Proposal>),
    /// From another journal, which may have the redaction placeholder where a secret was.
    Imported(Vec<Proposal>),
    /// The patch, uncommitted work or undo that a session opens with.
    Review(Draft),
    /// The user's own text for a hunk of the file, at the revision that they saw.
    HunkEdit { path: &'a RelPath, revision: Hash, hunk: usize, text: &'a [u8] },
}

/// Shared by a session's agents.
#[derive(Default)]
pub(super) struct State {
    /// Held from reading the draft until its change is recorded, so that no change is made to a stale copy.
    write_lock: Mutex<()>,
    saves: Mutex<UnfinishedSaves>,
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
        let is_from_command = matches!(changes, Changes::Command(_));
        let is_from_agent = matches!(changes, Changes::Edits(_) | Changes::Command(_));
        let is_hunk_edit = matches!(changes, Changes::HunkEdit { .. });
        let redactor = self.secrets.redactor();
        let placeholder = redactor.placeholder().filter(|_| matches!(changes, Changes::Imported(_)));
        let is_secret =
            |added: &[u8]| redactor.has_secret(added) || placeholder.is_some_and(|text| added.contains_str(text));

        let with_stand_ins = self.update(|draft| {
            let earlier = draft.clone();
            self.add(draft, changes)?;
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
            Changes::Edits(proposals) | Changes::Command(proposals) | Changes::Imported(proposals) => {
                draft.propose(&self.project, proposals)
            }
            Changes::Review(review) => {
                ensure!(draft.is_empty(), "This session has a draft already. Open the review in a new session.");
                *draft = review;
                Ok(())
            }
            Changes::HunkEdit { path, revision, hunk, text } => {
                let change = draft.as_drawn(path, revision)?.clone();
                draft.edit_hunk(&change, hunk, text)
            }
        }
    }

    /// Goes back to an earlier draft of this session, with its flags, and merges the saves made since.
    pub fn restore(&self, earlier: Draft) -> Result<()> {
        self.update(|draft| {
            *draft = earlier;
            draft.merge_saves(&self.project);
            Ok(())
        })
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

fn conflicted_paths(draft: &Draft) -> Vec<RelPath> {
    draft.changes().filter(|change| change.is_conflicted()).map(|change| change.path.clone()).collect()
}
