//! A history's entries in words, for the screen and the agent alike.

use super::{Commit, HistoryChange, Obstacle, Progress, RefChange, RefChangeKind, short_id};
use crate::repo::git::state::{Head, short_name};
use crate::text::count;

/// What the entry is about: `branch main`, `commit 1a2b3c4`.
pub fn entry_name(change: &HistoryChange) -> String {
    match change {
        HistoryChange::Ref(RefChange { name, .. }) if name == "HEAD" => "detached HEAD".to_owned(),
        HistoryChange::Ref(RefChange { name, .. }) if is_tag(name) => format!("tag {}", short_name(name)),
        HistoryChange::Ref(RefChange { name, .. }) => format!("branch {}", short_name(name)),
        HistoryChange::Commit(commit) => format!("commit {}", short_id(&commit.id)),
        HistoryChange::Switch { .. } => "HEAD".to_owned(),
        HistoryChange::Resolution { operation, .. } => operation.to_string(),
        HistoryChange::KnownFiles(files) => count(files.len(), "file", "files"),
    }
}

/// What happens to it, in a few words. Of a commit, its subject.
pub fn entry_summary(change: &HistoryChange) -> String {
    match change {
        HistoryChange::Ref(change) => ref_summary(change),
        HistoryChange::Commit(commit) => commit.subject().to_owned(),
        HistoryChange::Switch { from, to } => format!("switches from {} to {}", head_name(from), head_name(to)),
        HistoryChange::Resolution { progress: Progress::Concluded, .. } => "concluded".to_owned(),
        HistoryChange::Resolution { progress: Progress::Aborted, .. } => "aborted".to_owned(),
        HistoryChange::Resolution { progress: Progress::StillUnderWay, resolved, .. } => {
            format!("{} resolved; still under way", count(resolved.len(), "file", "files"))
        }
        HistoryChange::KnownFiles(_) => "changed by commits that the repository already has".to_owned(),
    }
}

fn ref_summary(change: &RefChange) -> String {
    let commits = |number: usize| count(number, "commit", "commits");
    let tip = short_id(change.commit.as_deref().or(change.old.as_deref()).unwrap_or_default());
    match change.kind {
        RefChangeKind::Created if is_tag(&change.name) || change.after.count == 0 => format!("new, at {tip}"),
        RefChangeKind::Created => format!("new, with {}", commits(change.after.count)),
        RefChangeKind::Advanced => format!("gains {}", commits(change.after.count)),
        RefChangeKind::Rewound => format!("rewound to {tip}; loses {}", commits(change.before.count)),
        RefChangeKind::Rewritten if is_tag(&change.name) => format!("moved to {tip}"),
        RefChangeKind::Rewritten => {
            format!("rewritten: {} in place of {}", commits(change.after.count), change.before.count)
        }
        RefChangeKind::Deleted => format!("deleted; was at {tip}"),
    }
}

fn head_name(head: &Head) -> String {
    match (&head.branch, &head.commit) {
        (Some(branch), _) => short_name(branch).to_owned(),
        (None, commit) => format!("{} (detached)", short_id(commit.as_deref().unwrap_or_default())),
    }
}

fn is_tag(name: &str) -> bool {
    name.starts_with("refs/tags/")
}

/// `1a2b3c4 (Fix the rounding)`.
pub fn commit_reference(commit: &Commit) -> String {
    format!("{} ({})", short_id(&commit.id), commit.subject())
}

/// The commit that a rebase onto would clear this obstacle.
pub fn rebase_target(obstacle: &Obstacle) -> Option<&str> {
    match obstacle {
        Obstacle::Stale { name, commit } if !is_tag(name) => commit.as_deref(),
        _ => None,
    }
}

/// The obstacle, and how the agent can clear it.
pub fn advice_for_agent(obstacle: &Obstacle) -> String {
    let advice = match (obstacle, rebase_target(obstacle)) {
        (_, Some(commit)) => format!(
            "It is now at {commit}, so rebase your commits onto that. The user's new lines may already show in your \
             work tree as uncommitted changes: do not commit or undo those. First `git add` any untracked file that \
             the user's new commits added, then run `git rebase --autostash {commit}`. If you had rewritten the user's \
             own commits, cherry-pick their new ones onto your work instead."
        ),
        (Obstacle::Unfinished(operation), _) => format!("Finish the {operation}, or abort it."),
        (Obstacle::Stash(_), _) => "Pop it, or drop it if nothing in it is wanted.".to_owned(),
        (Obstacle::Unmerged(_), _) => "Resolve it, and `git add` the result.".to_owned(),
        (Obstacle::Stale { name, .. }, _) if name == "HEAD" => "Ask the user how to go on.".to_owned(),
        (Obstacle::Stale { .. } | Obstacle::CheckedOutElsewhere { .. }, _) => {
            "Put it back where it was, and use a new name for your work.".to_owned()
        }
        (Obstacle::Submodule { .. }, _) => {
            "Take that submodule out of the commit. Only the user can commit in a submodule, or add one.".to_owned()
        }
        (Obstacle::StandIn { .. }, _) => "Take that file out of the commit.".to_owned(),
        (Obstacle::HiddenFile(_) | Obstacle::Unreadable(_), _) => {
            "Undo what you did with git, and say what the user should run.".to_owned()
        }
    };
    format!("Your work in git cannot land: {obstacle}. {advice}")
}
