//! Lays out the rows of the draft that are on the screen, and no others.

use bstr::ByteSlice;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::line::{Code, Side};
use super::rows::Row;
use super::summary::{file_row, status_mark};
use super::{DiffPane, Position};
use crate::draft::{Change, Decision, Hunk, NoteKind, describe_odd_bits};
use crate::tui::Look;
use crate::tui::text::{clip, paragraph, width_of};

/// A line is drawn in at most this many rows, and says so if it goes on. Only minified files come near.
pub(super) const MAX_PARTS: usize = 400;

impl DiffPane {
    pub fn draw(&mut self, look: &Look, width: u16, height: u16, focused: bool) -> Vec<Line<'static>> {
        if self.size != (width, height) {
            self.top.part = 0;
            self.reveal = self.reveal.or(Some(self.selection.map(|selection| selection.row)));
        }
        self.size = (width, height);
        if self.files.is_empty() {
            return Vec::new();
        }
        self.settle_scroll(look);
        let height = usize::from(height);
        let mut lines = Vec::new();
        let mut next = Some(self.top);
        if self.rows(self.top.spot).get(self.top.row) != Some(&Row::File) {
            lines.push(file_row(&self.files[self.top.spot.file], look, width.into(), false));
        }
        while let Some(at) = next.filter(|_| lines.len() < height) {
            let room = height - lines.len();
            let parts = self.lay_out(at, at.part + room + 1, look, true);
            next = if parts.len() > at.part + room {
                Some(Position { part: at.part + room, ..at })
            } else {
                self.next_row(at)
            };
            let is_heading = matches!(self.rows(at.spot).get(at.row), Some(Row::File | Row::Protected));
            let is_here =
                at.spot == self.cursor && self.selection.is_none_or(|selection| selection.rows().contains(&at.row));
            lines.extend(parts.into_iter().skip(at.part).take(room).map(|mut line| {
                let bar = if self.selection.is_some() { "▶" } else { "▌" };
                if !is_heading {
                    line.spans.insert(
                        0,
                        Span::styled(
                            if is_here { bar } else { " " },
                            if focused { look.theme.focus } else { look.theme.border },
                        ),
                    );
                }
                line
            }));
        }
        self.bottom = next;
        lines
    }

    /// The screen rows of one row, up to `limit`. Colours are only ordered for a row that will be `shown`.
    pub(super) fn lay_out(&self, at: Position, limit: usize, look: &Look, shown: bool) -> Vec<Line<'static>> {
        let file = &self.files[at.spot.file];
        let theme = &look.theme;
        let change = &*file.change;
        let width = self.size.0.saturating_sub(1);
        let note = |marker: &'static str, text: &str, style: Style| {
            paragraph(Span::styled(marker, style), text, style, width, theme.invisible)
        };
        let Some(row) = self.rows(at.spot).get(at.row).copied() else { return Vec::new() };
        let code = Code { change, look, search: self.search.as_ref(), shown, limit: limit.min(MAX_PARTS) };
        match row {
            Row::File => vec![file_row(file, look, self.size.0.into(), false)],
            Row::Protected => note(
                "! ",
                "Instructions or settings, which steer the agent. No mode applies them unasked.",
                theme.warning,
            ),
            Row::Folded => {
                let mark = status_mark(file.tally.as_status(), theme);
                let hunks = crate::text::count(change.diff().hunks.len(), "hunk", "hunks");
                vec![
                    [
                        vec![mark],
                        clip(
                            &format!(" {hunks}, folded; Enter opens"),
                            theme.faint,
                            usize::from(width).saturating_sub(2),
                        ),
                    ]
                    .concat()
                    .into(),
                ]
            }
            Row::Hunk => self.hunk_heading(change, at, look, width),
            Row::Note(index) => match &change.notes[index].kind {
                NoteKind::Conflict => note(
                    "! ",
                    "Conflict: the − lines are your own edit, made after the draft's + lines.",
                    theme.warning,
                ),
                NoteKind::RemovesUncommitted => {
                    note("! ", "A command's change that removes work which is in no commit.", theme.warning)
                }
                NoteKind::GitUnreadable => {
                    note("! ", "Git cannot be read, so this may remove work which is in no commit.", theme.warning)
                }
                NoteKind::ReplacesUnread => {
                    note("! ", "The agent did not read this file, and its lines are in no commit.", theme.warning)
                }
                NoteKind::Ignored => note("! ", "A command changed this file, which git ignores.", theme.warning),
                NoteKind::MovedAway { to } => {
                    note("! ", &format!("The content went to {to}, which is not in the draft."), theme.warning)
                }
                NoteKind::CutShort => note(
                    "! ",
                    "This file may be cut short: the command was stopped, or the disk was full.",
                    theme.warning,
                ),
                NoteKind::Elided => {
                    note("! ", "A comment here stands in for code, which would be deleted.", theme.warning)
                }
                NoteKind::Secret => note("! ", "This adds what looks like a secret.", theme.warning),
                NoteKind::StandIn => {
                    note("! ", "This would write a stand-in, not the secret that it stands for.", theme.warning)
                }
                NoteKind::FromStandIns { source } => note(
                    "! ",
                    &format!("This may be made from the stand-ins in {source}, not its secrets."),
                    theme.warning,
                ),
                NoteKind::RemovesSecret => note("! ", "This removes a secret that is in no commit.", theme.warning),
                NoteKind::MixedEncoding { cause } => {
                    note("! ", &format!("Two encodings in one file: {cause}."), theme.warning)
                }
                NoteKind::OddMode { bits } => {
                    note("! ", &format!("Its mode would be {bits:o}: {}.", describe_odd_bits(*bits)), theme.warning)
                }
                NoteKind::HardLink => {
                    note("! ", "This file has another hard link, which will keep the old content.", theme.warning)
                }
                NoteKind::Edited => note("✎ ", "Edited by you.", theme.faint),
                NoteKind::Finding { line, text } => note("  ⚑ ", &format!("line {line}: {text}"), theme.warning),
                NoteKind::Comment { text, .. } => note("  ↳ ", text, theme.comment),
            },
            Row::Same { old, new } if self.side_by_side => {
                code.side_by_side(Some(Side::same(old)), Some(Side::same(new)), width)
            }
            Row::Same { old, new } => code.unified(Some(old), Some(new), None, None, width),
            Row::Changed { old, new, twin } => {
                let hunk = &change.diff().hunks[at.spot.hunk];
                let mixed = self.is_mixed(change, hunk, at);
                let mark = |decision: Decision| (mixed || decision == Decision::Rejected).then_some((decision, mixed));
                let old_mark = old.and_then(|line| mark(change.decisions.old.get(line)));
                let new_mark = new.and_then(|line| mark(change.decisions.new.get(line)));
                match self.side_by_side {
                    true => code.side_by_side(
                        old.map(|line| Side::changed(line, new, old_mark)),
                        new.map(|line| Side::changed(line, old, new_mark)),
                        width,
                    ),
                    false => code.unified(old, new, twin, old_mark.or(new_mark), width),
                }
            }
        }
    }

    /// Lines carry marks of their own where the hunk's one would not tell the whole story.
    fn is_mixed(&self, change: &Change, hunk: &Hunk, at: Position) -> bool {
        let mut known = self.mixed_cache.borrow_mut();
        let is_mixed = *known.entry(at.spot).or_insert_with(|| {
            let status = change.status(hunk);
            [status.pending, status.accepted, status.rejected].iter().filter(|occurs| **occurs).count() > 1
        });
        is_mixed || (self.selection.is_some() && at.spot == self.cursor)
    }

    fn hunk_heading(&self, change: &Change, at: Position, look: &Look, width: u16) -> Vec<Line<'static>> {
        let theme = &look.theme;
        let hunk = &change.diff().hunks[at.spot.hunk];
        let count = |files: &[super::File]| files.iter().map(|file| file.change.diff().hunks.len()).sum::<usize>();
        let number = format!(" {}/{} ", count(&self.files[..at.spot.file]) + at.spot.hunk + 1, count(&self.files));
        let style = if at.spot == self.cursor { theme.focus.patch(theme.selected) } else { theme.faint };
        let lead = vec![status_mark(change.status(hunk), theme), " ".into(), Span::styled(number, style), " ".into()];
        if hunk.is_header() {
            let mut rows = paragraph(
                " ".repeat(width_of(&lead)).into(),
                &change.header_facts().join("; "),
                theme.warning,
                width,
                theme.invisible,
            );
            if let Some(first) = rows.first_mut() {
                let indent = first.spans[0].content[width_of(&lead)..].to_owned();
                first.spans[0].content = indent.into();
                first.spans.splice(..0, lead);
            }
            return rows;
        }
        let room = usize::from(width).saturating_sub(width_of(&lead));
        vec![[lead, clip(&enclosing_line(change, hunk), theme.faint, room)].concat().into()]
    }
}

/// The nearest line above the change that is indented less than it: the function or class that it is in.
fn enclosing_line(change: &Change, hunk: &Hunk) -> String {
    let diff = change.diff();
    let Some(block) = diff.blocks_of(hunk).first() else { return String::new() };
    let indent = |line: &[u8]| line.iter().take(200).position(|byte| !byte.is_ascii_whitespace());
    let first = if block.new.is_empty() { diff.old.line(block.old.start) } else { diff.new.line(block.new.start) };
    let depth = indent(first).unwrap_or(1);
    let above = (block.new.start.saturating_sub(300)..block.new.start).rev().map(|line| diff.new.line(line));
    let opens = |line: &&[u8]| indent(line).is_some_and(|at| at < depth && at <= 4 && line[at].is_ascii_alphabetic());
    above
        .into_iter()
        .find(opens)
        .map(|line| line[..line.len().min(200)].trim().to_str_lossy().into_owned())
        .unwrap_or_default()
}
