//! The latest decisions, for taking back.

use super::cursor::Cursor;
use super::document::{Document, HunkIndex};
use super::requests::drawn;
use crate::draft::{Decision, DrawnEntry, Pick};
use crate::protocol::{Drawn, Request};

/// How many decisions can be taken back in a row.
const REMEMBERED_DECISIONS: usize = 100;

/// What one key has decided on.
#[derive(Clone, PartialEq)]
pub enum Decided {
    Lines(Drawn, Pick),
    /// `moved_to` is where the decision left the cursor.
    Entries {
        entries: Vec<DrawnEntry>,
        moved_to: HunkIndex,
    },
}

impl Decided {
    pub fn take_back(self) -> Request {
        let decision = Decision::Pending;
        match self {
            Self::Lines(file, lines) => Request::Decide { file, lines, decision, overrule: false },
            Self::Entries { entries, .. } => Request::DecideHistory { entries, decision },
        }
    }

    /// Where it starts; `None` if that has changed since.
    fn place(&self, document: &Document) -> Option<HunkIndex> {
        match self {
            Self::Lines(drawn, lines) => {
                let section = document.section_of(&drawn.path).filter(|at| document.hidden_under(*at).is_none())?;
                let file = document.file(section).filter(|file| file.revision() == drawn.revision)?;
                Some(document.clamped(section, file.change.hunks_in(lines).first().copied().unwrap_or(0)))
            }
            Self::Entries { entries, .. } => {
                let is_current = entries.iter().all(|entry| document.history().as_drawn(*entry).is_ok());
                let first = entries.first().filter(|_| is_current)?;
                Some(HunkIndex::first_of(document.entry(first.index).sections.start))
            }
        }
    }
}

#[derive(Default)]
pub struct DecisionStack(Vec<Decided>);

impl DecisionStack {
    pub fn push(&mut self, decided: Decided) {
        if self.0.len() == REMEMBERED_DECISIONS {
            self.0.remove(0);
        }
        self.0.push(decided);
    }

    /// The decision to take back, and where it is. Deciding moves the cursor on, so where nothing is decided it is
    /// the last decision that is meant.
    pub fn pop(&mut self, document: &Document, cursor: Cursor) -> Option<(Decided, HunkIndex)> {
        if let Some(here) = self.decision_at(document, cursor) {
            self.0.retain(|earlier| *earlier != here);
            return Some((here, cursor.hunk));
        }
        std::iter::from_fn(|| self.0.pop()).find_map(|decided| decided.place(document).map(|place| (decided, place)))
    }

    fn decision_at(&self, document: &Document, cursor: Cursor) -> Option<Decided> {
        let entry = document.section(cursor.hunk.section)?.entry();
        // Accepting the last commit accepts the file that the cursor then moves to.
        if let Some(Decided::Entries { entries, moved_to }) = self.0.last()
            && (*moved_to == cursor.hunk || entries.iter().any(|drawn| Some(drawn.index) == entry))
        {
            return None;
        }
        if let Some(entry) = entry {
            let status = document.entry(entry).status;
            let entries = vec![document.history().drawn_entry(entry)?];
            return (status.accepted || status.rejected).then_some(Decided::Entries { entries, moved_to: cursor.hunk });
        }
        let file = document.file(cursor.hunk.section)?;
        let lines = cursor.picked(document);
        let is_decided = file.change.decisions.in_pick(&lines).any(|line| line != Decision::Pending);
        let here = Decided::Lines(drawn(file), lines);
        // The last decision may not have been drawn yet.
        (is_decided || self.0.last() == Some(&here)).then_some(here)
    }
}
