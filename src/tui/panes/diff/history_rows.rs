//! The rows of the history's obstacles and entries, before any is laid out.

use std::collections::HashSet;

use super::notes::{PROTECTED, describe};
use super::rows::{Row, Text, Tone};
use crate::draft::{
    Commit, CommitFlag, CommitLine, History, HistoryChange, NoteKind, Obstacle, Progress, RefChange, RefChangeKind,
    entry_name, rebase_target, short_id, shown_subject,
};
use crate::repo::git::state::short_name;
use crate::text::{count, list_names};

/// How many of a commit's flags on files are repeated under its heading, and how many paths or ids a row names.
const LISTED_FLAGS: usize = 5;
const NAMED: usize = 10;
/// A longer message would push the commit's diff out of reach.
const SHOWN_MESSAGE_LINES: usize = 40;
const REWRITES: &str = "This rewrites history that you have.";

pub fn obstacle_rows(obstacles: &[Obstacle]) -> Vec<Row> {
    let mut rows = Vec::new();
    for obstacle in obstacles {
        rows.push(text("! ", format!("The history cannot land: {obstacle}."), Tone::Obstacle));
        rows.push(text("  ", remedy(obstacle), Tone::Plain));
    }
    if rows.is_empty() {
        rows.push(text("", "", Tone::Plain));
    }
    rows
}

fn remedy(obstacle: &Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Unfinished(_) => "Send the review to have the agent finish or abort it. Reject this to discard it.",
        Obstacle::Stash(_) => "Send the review to have the agent pop it. Reject this to discard it.",
        Obstacle::Unmerged(_) => "Send the review to have the agent resolve it. Reject this to discard it.",
        _ if rebase_target(obstacle).is_some() => {
            "Send the review to have the agent rebase. Reject this to discard the history and keep the files."
        }
        Obstacle::CheckedOutElsewhere { .. } => {
            "Switch that work tree to another branch, or send the review to have the agent use a new one."
        }
        Obstacle::StandIn { .. } => "Send the review to have the agent take that file out of the commit.",
        Obstacle::Stale { .. }
        | Obstacle::Switched(_)
        | Obstacle::Submodule { .. }
        | Obstacle::HiddenFile(_)
        | Obstacle::Unreadable(_) => {
            "Send the review to tell the agent. Reject this to discard the history and keep the files."
        }
    }
}

/// A folded entry still shows its warnings and its comment.
pub fn entry_rows(history: &History, index: usize, is_folded: bool) -> Vec<Row> {
    let entry = &history.entries[index];
    let mut rows = vec![Row::Entry];
    rows.extend(warnings(&entry.change).into_iter().map(|warning| text("! ", warning, Tone::Warning)));
    match &entry.change {
        HistoryChange::Ref(change) => rows.extend(ref_rows(change, history)),
        HistoryChange::Commit(commit) if !is_folded => rows.extend(commit_rows(commit)),
        HistoryChange::Resolution { resolved, .. } if !resolved.is_empty() => {
            rows.push(fact(format!("Resolved: {}", list_names(resolved, NAMED))));
        }
        HistoryChange::KnownFiles(files) if is_folded => {
            rows.push(fact(format!("{}; Enter opens", list_names(files.keys(), 3))));
        }
        _ => {}
    }
    rows.extend(entry.comment.as_ref().map(|comment| text("  ↳ ", comment, Tone::Comment)));
    rows
}

/// Why only a person may accept it.
fn warnings(change: &HistoryChange) -> Vec<String> {
    match change {
        HistoryChange::Commit(commit) => commit_warnings(commit),
        _ if !change.needs_a_person() => Vec::new(),
        HistoryChange::Ref(RefChange { has_secret: true, kind, .. }) => {
            let rewrite = (!kind.only_adds()).then_some(REWRITES);
            rewrite
                .into_iter()
                .chain(["Its name or its message has what looks like a secret."])
                .map(Into::into)
                .collect()
        }
        HistoryChange::Ref(RefChange { kind: RefChangeKind::Deleted, .. }) => {
            vec![format!("This deletes your {}.", entry_name(change))]
        }
        HistoryChange::Ref(RefChange {
            renamed_from: Some(from),
            kind: RefChangeKind::Renamed | RefChangeKind::Advanced,
            ..
        }) => {
            vec![format!("This renames your branch {}.", short_name(from))]
        }
        HistoryChange::Ref(_) => vec![REWRITES.into()],
        HistoryChange::Resolution { operation, progress: Progress::Aborted, .. } => {
            vec![format!("This aborts your {operation}, and drops what you have resolved in it.")]
        }
        HistoryChange::Switch { .. } => vec!["This leaves you on no branch.".into()],
        HistoryChange::Resolution { .. } | HistoryChange::KnownFiles(_) => Vec::new(),
    }
}

fn commit_warnings(commit: &Commit) -> Vec<String> {
    let of_flag = |flag: &CommitFlag| match flag {
        CommitFlag::SecretInMessage => "Its message has what looks like a secret.",
        CommitFlag::SkippedHooks => "It was made with your git hooks turned off.",
        CommitFlag::OtherAuthor => "Its author is not that of the commit which it replaces.",
        CommitFlag::RejectedLines => "It still holds lines that you rejected.",
    };
    let mut warnings: Vec<String> = commit.flags.iter().map(|flag| of_flag(flag).to_owned()).collect();
    let mut of_files = Vec::new();
    for change in &commit.changes {
        if change.is_protected() {
            of_files.push(format!("{}: {PROTECTED}", change.path));
        }
        for note in change.notes.iter().filter(|note| note.kind.needs_a_person()) {
            let lasts = if note.kind == NoteKind::Secret { " Removing it later leaves it in the history." } else { "" };
            of_files.push(format!("{}: {}{lasts}", change.path, describe(&note.kind)));
        }
    }
    of_files.dedup();
    let more = of_files.len().saturating_sub(LISTED_FLAGS);
    warnings.extend(of_files.into_iter().take(LISTED_FLAGS));
    if more > 0 {
        warnings.push(format!("{} in its files.", count(more, "more flag", "more flags")));
    }
    warnings
}

fn ref_rows(change: &RefChange, history: &History) -> Vec<Row> {
    let mut rows = message_rows("  ", Tone::Plain, change.annotation.as_deref().unwrap_or_default().trim_end().lines());
    let new: HashSet<&str> = history.commits().map(|commit| commit.id.as_str()).collect();
    let is_new = |line: &CommitLine| new.contains(line.id.as_str());
    let gained = |line: &CommitLine| {
        if is_new(line) {
            text("  + ", commit_line(line), Tone::Gained)
        } else {
            text("  + ", format!("{}  (you have it)", commit_line(line)), Tone::Faint)
        }
    };
    let RefChange { before, after, existing, .. } = change;
    if change.kind.only_adds() {
        // A new commit has an entry of its own.
        if !after.listed.iter().all(is_new) {
            rows.extend(list_rows("Gains", after.listed.iter().map(gained), after.count));
        }
        return rows;
    }
    let dropped = history.dropped_commits.get(&change.name).map_or(&[][..], Vec::as_slice);
    for line in dropped.iter().take(NAMED) {
        rows.push(text("! ", format!("It drops {}", commit_line(line)), Tone::Warning));
    }
    if dropped.len() > NAMED {
        rows.push(text("! ", format!("It drops {} more.", dropped.len() - NAMED), Tone::Warning));
    }
    let lost = before.listed.iter().map(|line| text("  − ", commit_line(line), Tone::Lost));
    rows.extend(list_rows("Before", lost, before.count));
    if *existing > 0 && *existing < after.count {
        let own = after.listed.iter().filter(|line| is_new(line));
        rows.extend(list_rows("After", own.map(gained), after.count - existing));
        rows.push(text("    ", format!("on {} that you have", count(*existing, "commit", "commits")), Tone::Faint));
    } else {
        rows.extend(list_rows("After", after.listed.iter().map(gained), after.count));
    }
    rows
}

fn commit_line(line: &CommitLine) -> String {
    format!("{} {}", short_id(&line.id), shown_subject(&line.subject))
}

/// `listed` are the first of `total` commits.
fn list_rows(label: &str, listed: impl Iterator<Item = Row>, total: usize) -> Vec<Row> {
    if total == 0 {
        return Vec::new();
    }
    let mut rows: Vec<Row> = listed.collect();
    let unlisted = total.saturating_sub(rows.len());
    if unlisted > 0 {
        rows.push(text("    ", format!("and {unlisted} older"), Tone::Faint));
    }
    rows.insert(0, fact(label));
    rows
}

fn commit_rows(commit: &Commit) -> Vec<Row> {
    let mut facts = vec![commit.author.clone()];
    if !commit.changes.is_empty() {
        let added: usize = commit.changes.iter().map(|change| change.diff().added).sum();
        let removed: usize = commit.changes.iter().map(|change| change.diff().removed).sum();
        facts.push(format!("{} +{added} −{removed}", count(commit.changes.len(), "file", "files")));
    }
    if commit.is_published {
        facts.push("already pushed".to_owned());
    }
    let mut rows = vec![fact(facts.join(" · "))];
    let body = commit.message.split_once('\n').map_or("", |(_, body)| body.trim_start_matches(['\r', '\n']));
    rows.extend(message_rows("  ", Tone::Plain, body.trim_end().lines()));
    rows.extend(relation(commit).map(fact));
    match commit.replaces.as_slice() {
        [old] if old.message.trim_end() != commit.message.trim_end() => {
            rows.push(fact("Its message was:"));
            let lines = old.message.trim_end().lines().filter(|line| !line.trim().is_empty());
            rows.extend(message_rows("  − ", Tone::Lost, lines));
        }
        [] | [_] => {}
        squashed => rows.extend(squashed.iter().map(|old| {
            let subject = shown_subject(&old.message);
            text("  − ", format!("{} {subject}", short_id(&old.id)), Tone::Lost)
        })),
    }
    rows
}

/// What the commit's diff is taken against, unless that is simply its parent.
fn relation(commit: &Commit) -> Option<String> {
    let is_same = commit.changes.is_empty();
    let parents = || list_names(commit.parents.iter().map(|parent| short_id(parent)), NAMED);
    Some(match commit.replaces.as_slice() {
        [old] if is_same => format!("Same changes as {}.", short_id(&old.id)),
        [old] => format!("Replaces {}. Only what differs from it is shown.", short_id(&old.id)),
        [] if commit.parents.len() > 1 && is_same => format!("Merges {}, with nothing changed by hand.", parents()),
        [] if commit.parents.len() > 1 => format!("Merges {}. Only its resolution is shown.", parents()),
        [] if is_same => "It changes no file.".to_owned(),
        [] => return None,
        squashed if is_same => format!("Squashes {} commits, with the same changes:", squashed.len()),
        squashed => format!("Squashes {} commits. Only what differs from them is shown.", squashed.len()),
    })
}

fn message_rows<'a>(marker: &'static str, tone: Tone, mut lines: impl Iterator<Item = &'a str>) -> Vec<Row> {
    let mut rows: Vec<Row> = lines.by_ref().take(SHOWN_MESSAGE_LINES).map(|line| text(marker, line, tone)).collect();
    let more = lines.count();
    if more > 0 {
        rows.push(text("  ", format!("… the message has {}", count(more, "more line", "more lines")), Tone::Warning));
    }
    rows
}

fn fact(words: impl Into<String>) -> Row {
    text("  ", words, Tone::Faint)
}

fn text(marker: &'static str, words: impl Into<String>, tone: Tone) -> Row {
    Row::Text(Text { marker, words: words.into(), tone })
}
