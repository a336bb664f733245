//! What the comment and edit keys ask for at the cursor, and which keys the bottom line offers there.

use super::cursor::Cursor;
use super::document::{Document, Section};
use super::file::File;
use super::summary::tests_fail;
use crate::draft::{Change, HistoryChange, NoteKind, Pick, entry_name, short_id};
use crate::journal::State;
use crate::protocol::Drawn;
use crate::tui::input::action::{Action, KeyHint, key_hints};
use crate::tui::intent::{Effect, Intent, Purpose};

pub fn drawn(file: &File) -> Drawn {
    Drawn { path: file.change.path.clone(), revision: file.revision() }
}

/// A comment that is there already is offered for editing.
pub fn comment(document: &Document, cursor: Cursor) -> Option<Intent> {
    let section = document.section(cursor.hunk.section)?;
    let history = document.history();
    let Some(file) = document.file(cursor.hunk.section) else {
        let Some(index) = section.entry() else { return Some(Intent::hint("Write to the agent about this in Chat.")) };
        let entry = &history.entries[index];
        return Some(Intent::OpenPrompt {
            title: format!("Comment on {}", entry_name(&entry.change)),
            text: entry.comment.clone().unwrap_or_default(),
            purpose: Purpose::CommentOnEntry { entry: history.drawn_entry(index)?, lines: None },
        });
    };
    let change = &file.change;
    let lines = cursor.picked(document);
    let text = comment_on(change, cursor.hunk.index, &lines).unwrap_or_default();
    let mut title = format!("Comment on {}", change.locate(&change.diff().hunks[cursor.hunk.index]));
    let purpose = match section {
        Section::CommitFile { entry, .. } => {
            title += &format!(" in {}", entry_name(&history.entries[entry].change));
            Purpose::CommentOnEntry { entry: history.drawn_entry(entry)?, lines: Some((change.path.clone(), lines)) }
        }
        _ => Purpose::Comment { file: drawn(file), lines },
    };
    Some(Intent::OpenPrompt { title, text, purpose })
}

fn comment_on(change: &Change, hunk: usize, lines: &Pick) -> Option<String> {
    let quoted = change.quote(lines);
    change.notes_on(hunk).find_map(|note| match &note.kind {
        NoteKind::Comment { text, quote } if *quote == quoted => Some(text.clone()),
        _ => None,
    })
}

/// Anywhere in a commit, it is the message that is edited.
pub fn edit(document: &Document, cursor: Cursor) -> Option<Intent> {
    let section = document.section(cursor.hunk.section)?;
    if let Some(entry) = section.entry()
        && let Some(commit) = document.commit(entry)
    {
        if commit.is_published {
            return Some(Intent::hint("This commit has been pushed, so its message cannot change."));
        }
        return Some(Intent::OpenPrompt {
            title: format!("Message of commit {}", short_id(&commit.id)),
            text: commit.message.trim_end().to_owned(),
            purpose: Purpose::Reword(document.history().drawn_entry(entry)?),
        });
    }
    let nothing = || Some(Intent::hint("There are no lines to edit here."));
    let Some(file) = document.file(cursor.hunk.section).filter(|_| section.entry().is_none()) else { return nothing() };
    let diff = file.change.diff();
    let hunk = &diff.hunks[cursor.hunk.index];
    if file.change.in_tree {
        Some(Intent::hint("This change is in your file already. Edit it there, and the review follows."))
    } else if hunk.is_header() || file.is_folded {
        nothing()
    } else {
        let text = diff.new.span(hunk.new.clone()).to_vec();
        Some(Effect::EditHunk { file: drawn(file), hunk: cursor.hunk.index, text }.into())
    }
}

pub fn hints(document: &Document, cursor: Cursor, state: &State) -> Vec<KeyHint> {
    use Action::*;
    let Some(section) = document.section(cursor.hunk.section) else {
        return key_hints(&[ShowChat, ShowRecipes, NextPane, Zoom, Quit]);
    };
    let check = if tests_fail(state) { Blame } else { Test };
    let Some(entry) = section.entry() else {
        return match section {
            Section::Obstacles => {
                [vec![(SendReview, "ask the agent"), (Reject, "discard")], key_hints(&[NextHunk, Apply])].concat()
            }
            _ if cursor.selection.is_some() => {
                key_hints(&[Accept, Reject, Down, Up, MarkRange, Comment, TakeBack, Back])
            }
            _ if cursor.is_on_conflict(document) => {
                [vec![(Reject, "keep yours")], key_hints(&[Overrule, Edit, Comment, NextHunk, Apply])].concat()
            }
            _ => {
                let first = [Accept, Reject, Apply, check, SelectLines, Comment, Edit, SendReview, Commit];
                [key_hints(&first), key_hints(&[TakeBack, AskReviewer, ListFiles, Search, SideBySide])].concat()
            }
        };
    };
    if cursor.selection.is_some() {
        return key_hints(&[Comment, Down, Up, MarkRange, Copy, Back]);
    }
    let mut hints = key_hints(&[Accept, Reject, Apply]);
    match document.history().entries[entry].change {
        HistoryChange::Commit(_) => hints.push((Edit, "message")),
        HistoryChange::KnownFiles(_) => hints.push((Fold, "show files")),
        _ if document.with_its_commits(entry).len() > 1 => hints.push((AcceptFile, "with commits")),
        _ => {}
    }
    hints.extend(key_hints(&[Comment, SendReview, AcceptPending, check, TakeBack, ListFiles, Search]));
    hints
}
