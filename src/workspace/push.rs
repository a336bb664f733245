//! What a person should know of the task's commits before they allow a push.

use crate::apply::Hooks;
use crate::draft::{
    Commit, CommitFlag, Decision, Draft, History, HistoryChange, NoteKind, ObjectKind, Obstacle, short_id,
};
use crate::policy::Push;
use crate::repo::Project;
use crate::text::{count, list_names};

const MAX_NAMED_COMMITS: usize = 3;

/// A few sentences, the most pressing first.
pub(super) fn describe_push(push: Push, draft: &Draft, project: &Project) -> String {
    let history = draft.history();
    let mut sentences = Vec::from_iter(describe_flags(history));
    sentences.push(describe_review(draft));
    if push == Push::NewCommitsToo {
        sentences.push("This line also makes commits, which would go unreviewed.".to_owned());
    }
    if let Some(git) = &project.git {
        if !git.is_reviewed() {
            sentences.push("Your project holds lines that were applied without a review.".to_owned());
        }
        let has_unaccepted_lines = draft.changes().any(|change| change.any(|status| status.pending || status.rejected));
        if has_unaccepted_lines && Hooks::find(git).is_ok_and(|hooks| hooks.has_pre_push()) {
            sentences.push("Your pre-push hook may run lines of the draft that you have not accepted.".to_owned());
        }
        let may_send_tasks_commits = push == Push::NewCommitsToo || history.commits().next().is_some();
        if may_send_tasks_commits && git.signs_commits().unwrap_or(false) {
            sentences.push("The task's commits are signed only when they land, so they would go unsigned.".to_owned());
        }
    }
    sentences.join(" ")
}

fn describe_review(draft: &Draft) -> String {
    let history = draft.history();
    let commits = history.entries.iter().filter(|entry| matches!(entry.change, HistoryChange::Commit(_)));
    let decisions: Vec<Decision> = commits.map(|entry| entry.decision).collect();
    if history.obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Unreadable(_))) {
        return "The task's commits cannot be listed, and are not reviewed.".to_owned();
    }
    if decisions.is_empty() {
        let has_others = draft.git_changes().objects.values().any(|object| object.kind == ObjectKind::Commit);
        return if has_others {
            "The task proposes no commit, but holds stashed, fetched or dropped ones that are not reviewed.".to_owned()
        } else {
            "The task has no commits, so only those of your own repository can go.".to_owned()
        };
    }
    let kinds =
        [(Decision::Pending, "not reviewed"), (Decision::Rejected, "rejected"), (Decision::Accepted, "accepted")];
    let mut counts = Vec::new();
    for (kind, words) in kinds {
        let number = decisions.iter().filter(|decision| **decision == kind).count();
        if number > 0 {
            counts.push(format!("{number} {words}"));
        }
    }
    format!("The task has {}: {}.", count(decisions.len(), "commit", "commits"), counts.join(", "))
}

/// A commit is named by its id alone, since its subject may be the secret.
fn describe_flags(history: &History) -> Option<String> {
    let (with_secret, others): (Vec<_>, Vec<_>) =
        history.commits().filter(|commit| commit.is_flagged()).partition(|commit| has_secret(commit));
    let mut sentences = Vec::new();
    for (commits, heading) in [(with_secret, "Flagged for a secret"), (others, "Flagged in Diff")] {
        if !commits.is_empty() {
            let ids = list_names(commits.iter().map(|commit| short_id(&commit.id)), MAX_NAMED_COMMITS);
            sentences.push(format!("{heading}: {ids}."));
        }
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn has_secret(commit: &Commit) -> bool {
    commit.flags.contains(&CommitFlag::SecretInMessage) || commit.notes().any(|(_, kind)| *kind == NoteKind::Secret)
}
