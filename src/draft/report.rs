//! A review in words, for the agent.

use std::fmt::Write as _;

use bstr::ByteSlice;

use super::{Change, Decision, Draft, Hunk, NoteKind, Pick};
use crate::repo::{Mode, Version};

/// A review has to fit a small window, so quotes are cut. The user's own comments never are.
const QUOTED_LINES: usize = 12;
const QUOTED_LINE_CHARS: usize = 160;
const QUOTED_HUNKS: usize = 30;
const NAMED_HUNKS: usize = 40;

impl Draft {
    /// What the user accepted, rejected, edited and why. `None` if they did nothing.
    pub fn review_report(&self, applied: bool) -> Option<String> {
        let (mut accepted, mut details) = (Vec::new(), String::new());
        let (mut quoted, mut unquoted, mut pending) = (0, 0, 0);
        for change in self.changes() {
            for (index, hunk) in change.diff().hunks.iter().enumerate() {
                let (status, place) = (change.status(hunk), change.locate(hunk));
                let quote = |decision| change.quote(&change.pick([index], |line| line == decision));
                pending += usize::from(status.pending);
                if change.notes_on(index).any(|note| note.kind == NoteKind::Edited) && status.accepted {
                    let _ = write!(
                        details,
                        "\nEdited by the user, {place}; keep their text:\n{}",
                        quote(Decision::Accepted)
                    );
                } else if status.accepted {
                    accepted.push(place.clone());
                }
                let mut rejected = String::new();
                if status.rejected && quoted < QUOTED_HUNKS {
                    rejected = quote(Decision::Rejected);
                    quoted += 1;
                    let _ = write!(details, "\nRejected, {place}:\n{rejected}");
                } else {
                    unquoted += usize::from(status.rejected);
                }
                for note in change.notes_on(index).filter(|note| change.hunks_of(note).start == index) {
                    let _ = match &note.kind {
                        NoteKind::Comment { text, quote } if *quote == rejected => {
                            writeln!(details, "The user says: {text}")
                        }
                        NoteKind::Comment { text, quote } => {
                            writeln!(details, "\nOn {place}:\n{quote}The user says: {text}")
                        }
                        _ => Ok(()),
                    };
                }
            }
        }
        if accepted.is_empty() && details.is_empty() {
            return None;
        }
        let mut report = String::from("The user reviewed your changes.\n");
        if !accepted.is_empty() {
            let more = accepted.len().saturating_sub(NAMED_HUNKS);
            accepted.truncate(NAMED_HUNKS);
            accepted.extend((more > 0).then(|| format!("{more} more")));
            let verb = if applied { "Accepted and written to their files" } else { "Accepted" };
            let _ = writeln!(report, "{verb}: {}.", accepted.join(", "));
        }
        report += &details;
        if unquoted > 0 {
            let _ = writeln!(report, "\nRejected: {unquoted} more hunks.");
        }
        if quoted > 0 {
            let still_there = !applied && self.changes().any(|change| change.in_tree);
            report += if still_there {
                "\nThe rejected changes are still in the files."
            } else {
                "\nRejected changes are undone."
            };
            report += " Do not make them again unless asked. Read a file again before you edit it.\n";
        }
        if pending > 0 {
            let _ = writeln!(report, "Hunks not yet decided, still in place: {pending}.");
        }
        Some(report)
    }
}

impl Change {
    /// `path:line` of a hunk's first change.
    pub fn locate(&self, hunk: &Hunk) -> String {
        match self.diff().blocks_of(hunk).first() {
            Some(block) => format!("{}:{}", self.path, block.new.start + 1),
            None => self.path.to_string(),
        }
    }

    /// What the header hunk stands for, one fact an entry.
    pub fn header_facts(&self) -> Vec<String> {
        let describe = |version: &Version| match (version.mode, version.bytes().len()) {
            (Mode::Link, _) => format!("link to {}", version.bytes().to_str_lossy()),
            (_, 0) => "empty file".to_owned(),
            (_, size) => format!("{} file, {size} bytes", if version.is_text() { "text" } else { "binary" }),
        };
        let mut facts = Vec::from_iter(self.from.as_ref().map(|from| format!("renamed from {from}")));
        match (&self.base, &self.proposed) {
            (None, Some(new)) => facts.push(format!("new {}", describe(new))),
            (Some(old), None) => facts.push(format!("deleted {}", describe(old))),
            (Some(old), Some(new)) => {
                let changes_kind = (old.mode == Mode::Link) != (new.mode == Mode::Link);
                if changes_kind || (self.is_opaque() && old.content != new.content) {
                    facts.push(format!("{} → {}", describe(old), describe(new)));
                }
                if let (Mode::File(old_bits), Mode::File(new_bits)) = (old.mode, new.mode)
                    && old_bits != new_bits
                {
                    let meaning = match (old.mode.is_executable(), new.mode.is_executable()) {
                        (false, true) => " (now executable)",
                        (true, false) => " (no longer executable)",
                        _ => "",
                    };
                    facts.push(format!("mode {old_bits:o} → {new_bits:o}{meaning}"));
                }
            }
            (None, None) => {}
        }
        facts
    }

    /// The picked lines as `-` and `+` lines, cut if there are many.
    pub fn quote(&self, pick: &Pick) -> String {
        let diff = self.diff();
        let mut quote = if pick.header { self.header_facts().join("; ") + "\n" } else { String::new() };
        for (sign, lines, ranges) in [('-', &diff.old, &pick.old), ('+', &diff.new, &pick.new)] {
            for line in ranges.iter().cloned().flatten().take(QUOTED_LINES) {
                quote.push(sign);
                quote
                    .extend(lines.line(line).trim_end_with(|c| c == '\n' || c == '\r').chars().take(QUOTED_LINE_CHARS));
                quote.push('\n');
            }
            let count: usize = ranges.iter().map(ExactSizeIterator::len).sum();
            if count > QUOTED_LINES {
                let _ = writeln!(quote, "{sign}[{} more lines]", count - QUOTED_LINES);
            }
        }
        quote
    }
}
