//! Tells the agent, before its turn ends, of git work that it has left half done.

use std::collections::{BTreeSet, HashSet};
use std::mem::{Discriminant, discriminant};

use anyhow::Result;

use crate::draft::{
    Change, Draft, HistoryChange, NoteKind, Obstacle, Progress, advice_for_agent, has_conflict_markers,
};
use crate::protocol::Level;
use crate::repo::RelPath;
use crate::repo::git::Git;
use crate::repo::git::state::{parse_index_entries, short_name};
use crate::text::list_names;
use crate::workspace::Workspace;

const MAX_NAMED_FILES: usize = 10;
const CLOSING: &str = "If the user wants it left so, leave it. Then answer the user again.";

#[derive(Clone, Debug, PartialEq, Eq)]
enum Unfinished {
    Obstacle(Obstacle),
    ConflictMarkers(Vec<RelPath>),
    /// HEAD was on this branch.
    DetachedFrom(String),
    /// The user's own conflicts that are fixed in the files, and still unmerged in the index.
    NotAdded(Vec<RelPath>),
}

/// Serves one turn, in which the agent hears of each kind of state once.
pub(super) struct Reminders {
    /// The draft when the turn began.
    before: Draft,
    told: HashSet<(Discriminant<Unfinished>, Option<Discriminant<Obstacle>>)>,
}

impl Reminders {
    pub fn new(before: Draft) -> Self {
        Self { before, told: HashSet::new() }
    }

    /// Queues a note for each state that the agent has to hear of. Returns whether there is one.
    pub fn remind(&mut self, workspace: &Workspace) -> bool {
        if !workspace.approvals.allows_history_changes() {
            return false;
        }
        let draft = workspace.draft.snapshot();
        let conflicts = users_conflicts(workspace, &draft);
        let earlier = find(&self.before, &conflicts);
        let mut has_reminded = false;
        for state in find(&draft, &conflicts) {
            let note = format!("{} {CLOSING}", state.advice());
            let is_known = earlier.contains(&state) && workspace.inbox.has_told(&note);
            if !is_known && self.told.insert(state.kind()) {
                workspace.recorder.notice(Level::Info, format!("The agent is told that {}.", state.clause()));
                workspace.inbox.tell(&note);
                has_reminded = true;
            }
        }
        has_reminded
    }
}

impl Unfinished {
    fn kind(&self) -> (Discriminant<Self>, Option<Discriminant<Obstacle>>) {
        (discriminant(self), if let Self::Obstacle(obstacle) = self { Some(discriminant(obstacle)) } else { None })
    }

    fn clause(&self) -> String {
        let names = |paths: &[RelPath]| list_names(paths, MAX_NAMED_FILES);
        match self {
            Self::Obstacle(obstacle) => obstacle.to_string(),
            Self::ConflictMarkers(paths) => format!("conflict markers are left in {}", names(paths)),
            Self::DetachedFrom(branch) => format!("HEAD is detached, and was on {}", short_name(branch)),
            Self::NotAdded(paths) => format!("git still has {} as unmerged", names(paths)),
        }
    }

    fn advice(&self) -> String {
        let way_out = match self {
            Self::Obstacle(obstacle) => return advice_for_agent(obstacle),
            Self::ConflictMarkers(_) => "Resolve each conflict, and remove its markers.",
            Self::DetachedFrom(_) => "Go back with `git switch`, after putting any new commits on a branch.",
            Self::NotAdded(_) => "Mark what is resolved with `git add`, or with `git rm` if it is deleted.",
        };
        format!("Your work is not finished: {}. {way_out}", self.clause())
    }
}

/// `conflicts` are the paths that are unmerged in the user's own index.
fn find(draft: &Draft, conflicts: &BTreeSet<RelPath>) -> Vec<Unfinished> {
    let history = draft.history();
    let is_half_done =
        |obstacle: &&Obstacle| matches!(obstacle, Obstacle::Unfinished(_) | Obstacle::Stash(_) | Obstacle::Unmerged(_));
    let mut states: Vec<_> = history.obstacles.iter().filter(is_half_done).cloned().map(Unfinished::Obstacle).collect();

    // The markers of the user's own conflicts are not flagged, since the agent did not add them.
    let has_markers = |change: &Change| {
        change.notes.iter().any(|note| note.kind == NoteKind::ConflictMarkers)
            || (conflicts.contains(&change.path) && change.proposed.iter().any(|new| has_conflict_markers(new.bytes())))
    };
    let (marked, clean): (Vec<_>, Vec<_>) = draft.changes().partition(|change| has_markers(change));
    let marked: Vec<RelPath> = marked.into_iter().map(|change| change.path.clone()).collect();
    if !marked.is_empty() {
        states.push(Unfinished::ConflictMarkers(marked));
    }
    states.extend(detached_from(draft).map(Unfinished::DetachedFrom));
    let fixed = clean.into_iter().map(|change| &change.path).filter(|path| conflicts.contains(*path));
    let not_added: Vec<RelPath> = fixed.filter(|path| is_still_unmerged(draft, path)).cloned().collect();
    if !not_added.is_empty() {
        states.push(Unfinished::NotAdded(not_added));
    }
    states
}

/// The branch that the task has left for a detached HEAD. A rebase or a bisect that is under way does not count.
fn detached_from(draft: &Draft) -> Option<String> {
    let history = draft.history();
    let mut changes = history.entries.iter().map(|entry| &entry.change);
    let is_under_way = history.obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Unfinished(_)))
        || changes.any(|change| matches!(change, HistoryChange::Resolution { progress: Progress::StillUnderWay, .. }));
    let head = draft.git_changes().head.as_ref().filter(|head| head.new.branch.is_none() && !is_under_way)?;
    head.old.branch.clone()
}

/// For a path that is unmerged in the user's index: whether it is in the task's too.
fn is_still_unmerged(draft: &Draft, path: &RelPath) -> bool {
    let git_changes = draft.git_changes();
    match git_changes.index.get(path) {
        Some(entries) => entries.new.iter().any(|entry| entry.stage > 0),
        // A task that has moved HEAD has an index of its own.
        None => git_changes.head.is_none(),
    }
}

fn users_conflicts(workspace: &Workspace, draft: &Draft) -> BTreeSet<RelPath> {
    let Some(git) = workspace.project.git.as_ref().filter(|_| draft.changes().len() > 0) else {
        return BTreeSet::new();
    };
    unmerged_paths(git).unwrap_or_else(|error| {
        tracing::warn!("the user's conflicts cannot be listed: {error:#}");
        BTreeSet::new()
    })
}

fn unmerged_paths(git: &Git) -> Result<BTreeSet<RelPath>> {
    // Reading a large index is slow, so it is not done after every turn.
    if git.state()?.operation().is_none() {
        return Ok(BTreeSet::new());
    }
    Ok(parse_index_entries(&git.read(&["ls-files", "--unmerged", "-z"]).output()?).into_keys().collect())
}
