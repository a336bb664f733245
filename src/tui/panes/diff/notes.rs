//! The warnings, findings and comments that are shown with a hunk.

use ratatui::text::{Line, Span};

use crate::draft::{NoteKind, describe_odd_bits};
use crate::tui::render::text::paragraph;
use crate::tui::render::theme::Theme;

pub const PROTECTED: &str = "Instructions or settings, which steer the agent. No mode applies them unasked.";

pub fn note_rows(note: &NoteKind, theme: &Theme, width: u16) -> Vec<Line<'static>> {
    let (marker, style) = match note {
        NoteKind::Edited => ("✎ ", theme.faint),
        NoteKind::Finding { .. } => ("  ⚑ ", theme.warning),
        NoteKind::Comment { .. } => ("  ↳ ", theme.comment),
        _ => ("! ", theme.warning),
    };
    paragraph(Span::styled(marker, style), &describe(note), style, width, theme.invisible)
}

pub fn describe(note: &NoteKind) -> String {
    match note {
        NoteKind::Conflict => "Conflict: the − lines are your own edit, made after the draft's + lines.".into(),
        NoteKind::RemovesUncommitted => "A command's change that removes work which is in no commit.".into(),
        NoteKind::GitUnreadable => "Git cannot be read, so this may remove work which is in no commit.".into(),
        NoteKind::ReplacesUnread => "The agent did not read this file, and its lines are in no commit.".into(),
        NoteKind::Ignored => "A command changed this file, which git ignores.".into(),
        NoteKind::MovedAway { to } => format!("The content went to {to}, which is not in the draft."),
        NoteKind::CutShort => "This file may be cut short: the command was stopped, or the disk was full.".into(),
        NoteKind::ConflictMarkers => "These lines hold the markers of a conflict that is not resolved.".into(),
        NoteKind::Elided => "A comment here stands in for code, which would be deleted.".into(),
        NoteKind::Secret => "This adds what looks like a secret.".into(),
        NoteKind::StandIn => "This would write a stand-in, not the secret that it stands for.".into(),
        NoteKind::FromStandIns { source } => {
            format!("This may be made from the stand-ins in {source}, not its secrets.")
        }
        NoteKind::RemovesSecret => "This removes a secret that is in no commit.".into(),
        NoteKind::MixedEncoding { cause } => format!("Two encodings in one file: {cause}."),
        NoteKind::OddMode { bits } => format!("Its mode would be {bits:o}: {}.", describe_odd_bits(*bits)),
        NoteKind::HardLink => "This file has another hard link, which will keep the old content.".into(),
        NoteKind::Edited => "Edited by you.".into(),
        NoteKind::Finding { line, text } => format!("line {line}: {text}"),
        NoteKind::Comment { text, .. } => text.clone(),
    }
}
