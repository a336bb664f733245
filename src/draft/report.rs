//! A review in words, for the agent.

use std::fmt::{self, Write as _};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Change, Decision, Draft, Hunk, NoteKind, Pick};
use crate::repo::{Mode, RelPath, Version};

/// A review has to fit a small window, so quotes are cut. The user's own comments never are.
const QUOTED_LINES: usize = 12;
const QUOTED_LINE_CHARS: usize = 160;
const QUOTED_HUNKS: usize = 30;
const NAMED_HUNKS: usize = 40;

/// Something that the user said of some lines, which holds after the lines have left the draft.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    pub kind: RemarkKind,
    pub path: RelPath,
    /// `path:line`, as it was then.
    pub place: String,
    pub quote: String,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemarkKind {
    Rejected,
    Edited,
    Comment,
}

impl fmt::Display for Remark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place, quote, .. } = self;
        match self.kind {
            RemarkKind::Rejected => write!(formatter, "Rejected, {place}:\n{quote}")?,
            RemarkKind::Edited => write!(formatter, "Edited by the user, {place}; keep their text:\n{quote}")?,
            RemarkKind::Comment => write!(formatter, "On {place}:\n{quote}")?,
        }
        self.comment.iter().try_for_each(|comment| writeln!(formatter, "The user says: {comment}"))
    }
}

impl Draft {
    /// What the user rejected, edited and commented on in this round.
    pub fn remarks(&self) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for change in self.changes() {
            for (index, hunk) in change.diff().hunks.iter().enumerate() {
                let remark = |kind, quote, comment| Remark {
                    kind,
                    path: change.path.clone(),
                    place: change.locate(hunk),
                    quote,
                    comment,
                };
                if change.is_edited(index) {
                    remarks.push(remark(RemarkKind::Edited, change.quote_decided(index, Decision::Accepted), None));
                }
                let rejected = change.status(hunk).rejected.then(|| {
                    remarks.push(remark(RemarkKind::Rejected, change.quote_decided(index, Decision::Rejected), None));
                    remarks.len() - 1
                });
                for note in change.notes_on(index).filter(|note| change.hunks_of(note).start == index) {
                    let NoteKind::Comment { text, quote } = &note.kind else { continue };
                    match rejected.filter(|at| remarks[*at].quote == *quote && remarks[*at].comment.is_none()) {
                        Some(at) => remarks[at].comment = Some(text.clone()),
                        None => remarks.push(remark(RemarkKind::Comment, quote.clone(), Some(text.clone()))),
                    }
                }
            }
        }
        remarks
    }

    /// Whether the very lines that `remark` rejected are accepted now.
    pub fn overrules(&self, remark: &Remark) -> bool {
        self.get(&remark.path).filter(|_| remark.kind == RemarkKind::Rejected).is_some_and(|change| {
            (0..change.diff().hunks.len()).any(|hunk| change.quote_decided(hunk, Decision::Accepted) == remark.quote)
        })
    }

    /// What the user accepted, rejected, edited and why. `None` if they did nothing.
    pub fn review_report(&self, applied: bool) -> Option<String> {
        let mut accepted = Vec::new();
        let mut details = String::new();
        let mut quoted = 0;
        let mut unquoted = 0;
        let mut pending = 0;
        for change in self.changes() {
            for (index, hunk) in change.diff().hunks.iter().enumerate() {
                let status = change.status(hunk);
                pending += usize::from(status.pending);
                accepted.extend((status.accepted && !change.is_edited(index)).then(|| change.locate(hunk)));
            }
        }
        for remark in self.remarks() {
            let is_rejection = remark.kind == RemarkKind::Rejected;
            if is_rejection && quoted >= QUOTED_HUNKS && remark.comment.is_none() {
                unquoted += 1;
            } else {
                quoted += usize::from(is_rejection);
                let _ = write!(details, "\n{remark}");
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
    fn is_edited(&self, hunk: usize) -> bool {
        self.notes_on(hunk).any(|note| note.kind == NoteKind::Edited) && self.status(&self.diff().hunks[hunk]).accepted
    }

    fn quote_decided(&self, hunk: usize, decision: Decision) -> String {
        self.quote(&self.pick([hunk], |line| line == decision))
    }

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
