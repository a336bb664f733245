//! Takes what the user changed in `galley shell` into a session's draft.
//!
//! The shell is another process, and a session has one writer. So the shell leaves its changes in a file, and whichever
//! process has the session takes them in.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::draft::{Dropped, GitChanges, Moved, NoteKind, Proposal, Write};
use crate::journal::{Recorder, SessionFile, Sink};
use crate::protocol::Level;
use crate::repo::{Blob, Project, RelPath, create_private_dir, write_atomically};
use crate::stage::Collected;
use crate::workspace::{Changes, Options, Workspace, record_dropped};

/// What one `galley shell` changed. Its contents are in the project's store.
#[derive(Serialize, Deserialize)]
struct ShellChanges {
    /// Each with `Proposal::raced`.
    writes: Vec<(Write, bool)>,
    flags: Vec<(RelPath, NoteKind)>,
    dropped: Vec<Dropped>,
    withdrawn: Vec<RelPath>,
    git: Option<Moved<Arc<GitChanges>>>,
}

impl ShellChanges {
    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let versions = self.writes.iter().flat_map(|(write, _)| write.old.iter().chain(&write.new));
        versions.map(|version| &version.content).chain(self.git.iter().flat_map(|git| git.new.blobs()))
    }
}

fn folder_for(project: &Project, session: &str) -> PathBuf {
    project.data.join("from-shell").join(session)
}

/// Leaves a shell's changes for the process that has `session`, or that opens it next.
pub fn hand_over(project: &Project, session: &str, collected: Collected) -> Result<()> {
    let Collected { proposals, flags, dropped, withdrawn, git, .. } = collected;
    let writes = proposals.into_iter().map(|proposal| (proposal.write, proposal.raced)).collect();
    let changes = ShellChanges { writes, flags, dropped, withdrawn, git };
    let folder = folder_for(project, session);
    let write = || -> Result<()> {
        project.prepare_data()?;
        project.store().save(changes.blobs())?;
        create_private_dir(&folder)?;
        let name = format!("{}-{}.json", Timestamp::now().as_nanosecond(), std::process::id());
        Ok(write_atomically(&folder.join(name), &serde_json::to_vec(&changes)?)?)
    };
    write().with_context(|| format!("cannot keep the shell's changes in {}; free some space", folder.display()))
}

/// Has a workbench look at the project now, as after a save. Without this it would do so at the next one.
pub fn wake_workbench(project: &Project) {
    let touched = File::open(&project.root).and_then(|root| root.set_modified(root.metadata()?.modified()?));
    if let Err(error) = touched {
        tracing::debug!("the workbench takes in the shell's changes at the next save: {error}");
    }
}

/// Opens the session only to take in what was handed over, so nothing else is added to its journal.
pub fn add_to_draft(project: &Project, config: &Config, session: SessionFile, sink: Sink) -> Result<()> {
    let recorder = Recorder::open(project, config.inputs.folders.data.clone(), session, sink);
    let workspace = Workspace::new(project.clone(), config.clone(), recorder, Options::default());
    // The shell saw the draft with the user's saves merged in, even a parked one.
    workspace.draft.restore(workspace.draft.snapshot())?;
    take_in_changes(&workspace).map(drop)
}

/// Proposes what shells have handed over to this session, oldest first. Returns whether there was any.
pub fn take_in_changes(workspace: &Workspace) -> Result<bool> {
    let folder = folder_for(&workspace.project, &workspace.recorder.read(|state| state.session.clone()));
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> =
        entries.filter(|file| file.extension().is_some_and(|ending| ending == "json")).collect();
    files.sort();
    for file in &files {
        take_in(workspace, file)
            .with_context(|| format!("cannot take in what `galley shell` left in {}", file.display()))?;
        workspace.recorder.sync()?;
        fs::remove_file(file)?;
    }
    Ok(!files.is_empty())
}

fn take_in(workspace: &Workspace, file: &Path) -> Result<()> {
    let changes: ShellChanges = serde_json::from_slice(&fs::read(file)?)?;
    let store = workspace.project.store();
    for blob in changes.blobs() {
        store.load(blob)?;
    }
    let ShellChanges { writes, flags, dropped, withdrawn, mut git } = changes;
    record_dropped(&workspace.recorder, dropped, &withdrawn);
    // A shell may have been open for hours, so its work cannot simply be done again, as a command's can.
    let current = workspace.draft.snapshot().git_changes().clone();
    if let Some(Moved { old, new }) = &mut git
        && !current.has_same_history(old)
        && !new.has_same_history(old)
    {
        let (both, branch) = current.with_side_branch(new);
        if let Some(branch) = branch {
            let text = format!(
                "The task's history changed while your shell was open, so its commits are on the branch {branch}."
            );
            workspace.recorder.notice(Level::Warning, text);
        }
        *new = Arc::new(both);
        *old = current;
    }
    let proposals = writes.into_iter().map(|(write, raced)| Proposal { write, raced }).collect();
    workspace.draft.propose(Changes::of_command(proposals, git), &flags)?;
    workspace.inbox.tell("The user changed the draft in a shell of their own. Read again before you edit or use git.");
    Ok(())
}
