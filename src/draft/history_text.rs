//! A history's entries in words, for the screen and the agent alike.

use super::{
    BranchSwitch, Commit, CommitFlag, Decision, History, HistoryChange, NoteKind, Obstacle, Progress, RefChange,
    RefChangeKind, short_id,
};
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
        HistoryChange::Ref(change @ RefChange { renamed_from: Some(from), kind, .. })
            if *kind != RefChangeKind::Renamed =>
        {
            format!("renamed from {}; {}", short_name(from), ref_summary(change))
        }
        HistoryChange::Ref(change) => ref_summary(change),
        HistoryChange::Commit(commit) => shown_subject(&commit.message).to_owned(),
        HistoryChange::Switch { from, to } => format!("switches from {} to {}", head_name(from), head_name(to)),
        HistoryChange::Resolution { progress: Progress::Concluded, .. } => "concluded".to_owned(),
        HistoryChange::Resolution { progress: Progress::Aborted, .. } => "aborted".to_owned(),
        HistoryChange::Resolution { progress: Progress::StillUnderWay, resolved, .. } => {
            format!("{} resolved; still under way", count(resolved.len(), "file", "files"))
        }
        HistoryChange::KnownFiles(_) => "changed by commits that the repository already has".to_owned(),
    }
}

/// A message's first line that is not blank.
pub fn shown_subject(message: &str) -> &str {
    message.lines().find(|line| !line.trim().is_empty()).unwrap_or("(no message)")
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
        RefChangeKind::Rewritten if change.existing > 0 && change.existing < change.after.count => {
            let own = commits(change.after.count - change.existing);
            format!("rewritten: {own} in place of {}, on a new base", change.before.count)
        }
        RefChangeKind::Rewritten => {
            format!("rewritten: {} in place of {}", commits(change.after.count), change.before.count)
        }
        RefChangeKind::Deleted => format!("deleted; was at {tip}"),
        RefChangeKind::Renamed => {
            format!("renamed from {}", short_name(change.renamed_from.as_deref().unwrap_or_default()))
        }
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
    format!("{} ({})", short_id(&commit.id), shown_subject(&commit.message))
}

/// Why no mode may land `history`, as a clause.
pub fn why_a_person_is_needed(history: &History) -> Option<String> {
    if let Some(entry) = history.entries.iter().find(|entry| entry.decision == Decision::Rejected) {
        return Some(format!("you have rejected {}", entry_name(&entry.change)));
    }
    if !history.needs_a_person() {
        return None;
    }
    if let Some(obstacle) = history.obstacles.first() {
        return Some(obstacle.to_string());
    }
    Some(match &history.entries.iter().find(|entry| entry.change.needs_a_person())?.change {
        HistoryChange::Ref(change) if change.has_secret => {
            "the name or the message of a tag or a branch has what looks like a secret".to_owned()
        }
        HistoryChange::Ref(RefChange { name, renamed_from: Some(from), .. }) => {
            format!("{} would be renamed to {}", short_name(from), short_name(name))
        }
        HistoryChange::Ref(change) => {
            let how = match change.kind {
                RefChangeKind::Deleted => "deleted",
                RefChangeKind::Rewound => "rewound",
                _ => "rewritten",
            };
            format!("{} would be {how}", short_name(&change.name))
        }
        HistoryChange::Commit(commit) => {
            format!("commit {} is flagged, since {}", short_id(&commit.id), why_flagged(commit)?)
        }
        HistoryChange::Switch { .. } => "HEAD would be detached".to_owned(),
        HistoryChange::Resolution { operation, .. } => format!("your {operation} would be aborted"),
        change @ HistoryChange::KnownFiles(_) => format!("{} needs a review", entry_name(change)),
    })
}

/// The first of a commit's flags, as a clause.
pub fn why_flagged(commit: &Commit) -> Option<String> {
    let of_lines = commit.notes().find_map(|(path, kind)| match kind {
        NoteKind::Secret => Some(format!("it adds a secret to {path}")),
        NoteKind::Ignored => Some(format!("it adds {path}, which git ignores")),
        NoteKind::ConflictMarkers => Some(format!("it adds conflict markers to {path}")),
        _ => None,
    });
    let of_commit = commit.flags.first().map(|flag| match flag {
        CommitFlag::SecretInMessage => "its message has a secret",
        CommitFlag::SkippedHooks => "it skipped the hooks",
        CommitFlag::RejectedLines => "it holds rejected lines",
        CommitFlag::OtherAuthor => "it has another author than the commit that it replaces",
    });
    let protected = commit.changes.iter().find(|change| change.is_protected());
    let noted = commit.notes().find(|(_, kind)| kind.needs_a_person());
    of_lines
        .or(of_commit.map(str::to_owned))
        .or_else(|| Some(format!("it changes {}, which holds instructions or settings", protected?.path)))
        .or_else(|| Some(format!("it has a flagged change to {}", noted?.0)))
}

/// The commit that a rebase onto would clear this obstacle.
pub fn rebase_target(obstacle: &Obstacle) -> Option<&str> {
    match obstacle {
        Obstacle::Stale { name, commit } if !is_tag(name) => commit.as_deref(),
        Obstacle::Switched(switch) => switch.to.commit.as_deref(),
        _ => None,
    }
}

/// The obstacle, and how the agent can clear it.
pub fn advice_for_agent(obstacle: &Obstacle) -> String {
    let advice = match (obstacle, rebase_target(obstacle)) {
        (Obstacle::Switched(switch), Some(commit)) => match &switch.not_checked_out {
            // The task's HEAD is its own only once a command ends with HEAD elsewhere, so this takes two.
            Some(tip) => format!(
                "Your files lack your commits on that branch. Run `git reset -q {commit}` as a command of its own, and \
                 then run `git reset --keep {tip}`."
            ),
            None => {
                let steps = rebase_steps(&commands_for_switch(switch, commit));
                format!("Move your own commits there, and no others. {steps}")
            }
        },
        (_, Some(commit)) => format!(
            "It is now at {commit}, so rebase your commits onto that. {} If you had rewritten the user's own commits, \
             cherry-pick their new ones onto your work instead.",
            rebase_steps(&format!("git rebase --autostash {commit}"))
        ),
        (Obstacle::Unfinished(operation), _) => format!("Finish the {operation}, or abort it."),
        (Obstacle::Stash(_), _) => "Pop it, or drop it if nothing in it is wanted.".to_owned(),
        (Obstacle::Unmerged(_), _) => "Resolve it, and `git add` the result.".to_owned(),
        (Obstacle::Stale { name, .. }, _) if name == "HEAD" => "Ask the user how to go on.".to_owned(),
        (Obstacle::Stale { .. } | Obstacle::Switched(_) | Obstacle::CheckedOutElsewhere { .. }, _) => {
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

/// The task's work tree has the user's saves merged in, and has the task's side alone where the two overlap.
fn rebase_steps(commands: &str) -> String {
    format!(
        "The user's lines may already show in your work tree as uncommitted changes: do not commit or undo those. \
         Where they overlap yours, your files have only your side. First `git add` any untracked file that the user's \
         commit has, then run `{commands}`. If git stops at a conflict, keep what both sides changed, `git add` the \
         file, and run `git rebase --continue`."
    )
}

/// Only the last command changes files, so a conflict leaves nothing else to do. It is a rebase since cherry-pick has no
/// autostash, and a `git stash pop` after a stash of nothing would pop the user's own entry.
fn commands_for_switch(switch: &BranchSwitch, onto: &str) -> String {
    let word = |branch: &str| shlex::try_quote(short_name(branch)).unwrap_or_default().into_owned();
    let mut commands = Vec::new();
    match &switch.to.branch {
        _ if switch.keeps_branch => {}
        Some(branch) => commands.push(format!("git switch -C {}", word(branch))),
        None => commands.push("git switch --detach".to_owned()),
    }
    match &switch.put_back {
        Some((branch, Some(commit))) => commands.push(format!("git branch -f {} {commit}", word(branch))),
        Some((branch, None)) => commands.push(format!("git branch -D {}", word(branch))),
        None => {}
    }
    commands.push(format!("git rebase --autostash --onto {onto} {}", switch.base.as_deref().unwrap_or("--root")));
    commands.join(" && ")
}
