//! Discards all that a task has done with git, together with the drafted files that are only a trace of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use crate::draft::{Draft, GitChanges, Obstacle};
use crate::error::Failure;
use crate::history::TaskObjects;
use crate::protocol::{Event, Level};
use crate::repo::git::Git;
use crate::repo::git::state::{logged_object, object_names_in};
use crate::repo::{Hash, RelPath};
use crate::text::{count, list_names};
use crate::workspace::Workspace;

const NAMED_FILES: usize = 12;

/// What would go, as the user is shown it.
pub struct Discard {
    changes: Arc<GitChanges>,
    commits: usize,
    /// The paths that have edits in a stash of the task's.
    stashed: BTreeSet<RelPath>,
    /// The drafted files that go, each with its revision.
    files: Vec<(RelPath, Hash)>,
}

impl Discard {
    pub fn plan(workspace: &Workspace) -> Result<Self> {
        let draft = workspace.draft.snapshot();
        let git = workspace.project.git.as_ref().filter(|_| !draft.history().is_empty());
        let git = git.ok_or_else(|| Failure::not_now("This task has no history to discard."))?;
        let (stashed, mut traces) = traces_of_work(git, &draft).context("cannot tell what would be discarded")?;
        traces.extend(draft.known_files().into_iter().cloned());
        let files =
            draft.changes().filter(|change| traces.contains(&change.path) || traces.contains(change.base_path()));
        Ok(Self {
            changes: draft.git_changes().clone(),
            commits: draft.history().commits().count(),
            stashed,
            files: files.map(|change| (change.path.clone(), change.revision())).collect(),
        })
    }

    /// A line for each kind of thing that goes.
    pub fn describe(&self) -> String {
        let mut lines = vec!["The task's branches, index and HEAD become yours again.".to_owned()];
        if self.commits > 0 {
            lines.push(format!("It loses {}.", count(self.commits, "commit", "commits")));
        }
        if !self.stashed.is_empty() {
            lines.push(format!("It loses its stashed edits to {}.", list_names(&self.stashed, NAMED_FILES)));
        }
        if !self.files.is_empty() {
            lines.push(format!("These leave the draft: {}.", self.file_names()));
        }
        lines.join("\n")
    }

    fn file_names(&self) -> String {
        list_names(self.files.iter().map(|(path, _)| path), NAMED_FILES)
    }

    /// Makes a checkpoint first. No command may be running.
    pub fn carry_out(&self, workspace: &Workspace) -> Result<()> {
        let checkpoint = workspace.draft.update(|draft| {
            let is_as_shown = *draft.git_changes() == self.changes
                && self.files.iter().all(|(path, revision)| draft.as_drawn(path, *revision).is_ok());
            ensure!(is_as_shown, "The task changed after you were asked, so nothing was discarded; look at it again");
            let name = "before the history was discarded".to_owned();
            let checkpoint = workspace.recorder.emit(Event::Checkpointed { name });
            draft.forget_history();
            for (path, _) in &self.files {
                draft.remove(path);
            }
            Ok(checkpoint)
        })?;
        let mut note =
            "The user discarded all that you did in git, with any stash or unfinished operation: your HEAD, \
                        branches and index are theirs again."
                .to_owned();
        if !self.files.is_empty() {
            note += &format!(" So are {}. Read again before you edit there.", self.file_names());
        }
        workspace.inbox.tell(&note);
        let text = format!("The task's history is discarded. /restore {checkpoint} draft brings it back.");
        workspace.recorder.notice(Level::Info, text);
        Ok(())
    }
}

/// The paths with stashed edits, and all paths that a stash or an unfinished operation has changed in the work tree.
fn traces_of_work(git: &Git, draft: &Draft) -> Result<(BTreeSet<RelPath>, BTreeSet<RelPath>)> {
    let obstacles = &draft.history().obstacles;
    if !obstacles.iter().any(Obstacle::holds_work) {
        return Ok(Default::default());
    }
    let changes = draft.git_changes();
    let objects = TaskObjects::new(git, changes)?;
    let between = |old: &str, new: &str| {
        paths_in(&objects.read(&["diff-tree", "-r", "--name-only", "--no-renames", "-z", old, new]).output()?)
    };

    let is_autostash = |path: &RelPath| path.ends_with("autostash") || path.ends_with("MERGE_AUTOSTASH");
    let autostashes = changes.files.iter().filter(|(path, _)| is_autostash(path)).flat_map(|(_, moved)| &moved.new);
    let autostashes = autostashes.flat_map(|content| object_names_in(content.bytes()));
    let mut stashed = BTreeSet::new();
    for stash in changes.stashed.iter().filter_map(|line| logged_object(line)).chain(autostashes) {
        stashed.extend(between(&format!("{stash}^1"), stash)?);
        // A third parent holds the untracked files.
        let untracked = format!("{stash}^3");
        if objects.read(&["rev-parse", "--quiet", "--verify", &untracked]).answer()?.is_some() {
            stashed.extend(paths_in(&objects.read(&["ls-tree", "-r", "--name-only", "-z", &untracked]).output()?)?);
        }
    }

    let mut traces = stashed.clone();
    if obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Unfinished(_))) {
        traces.extend(changes.index.keys().cloned());
        if let Some(head) = &changes.head
            && let (Some(old), Some(new)) = (&head.old.commit, &head.new.commit)
        {
            traces.extend(between(old, new)?);
        }
    }
    let unmerged = changes.index.iter().filter(|(_, moved)| moved.new.iter().any(|entry| entry.stage != 0));
    traces.extend(unmerged.map(|(path, _)| path.clone()));
    Ok((stashed, traces))
}

fn paths_in(listing: &[u8]) -> Result<Vec<RelPath>> {
    listing.split_str("\0").filter(|path| !path.is_empty()).map(|path| Ok(RelPath::from_bytes(path)?)).collect()
}
