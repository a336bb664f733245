//! The lines that the user has sent, and walking back through them.

use std::collections::HashSet;

use super::action::Direction;
use crate::journal::{Item, State};

#[derive(Default)]
pub struct History {
    /// Oldest first.
    sent: Vec<String>,
    recall: Option<Recall>,
}

/// The input shows an earlier line.
struct Recall {
    /// 1 is the latest line.
    steps_back: usize,
    /// What had been typed before, which comes back after the latest line.
    unsent: String,
}

impl History {
    /// Adds the lines of earlier sessions.
    pub fn prepend(&mut self, lines: &[String]) {
        self.sent.splice(..0, lines.iter().cloned());
    }

    pub fn push(&mut self, line: String) {
        self.sent.push(line);
    }

    pub fn is_recalling(&self) -> bool {
        self.recall.is_some()
    }

    pub fn stop_recalling(&mut self) {
        self.recall = None;
    }

    /// The latest first, and each once. A session from another machine has messages that were not typed here.
    pub fn lines<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a String> {
        let messages = state.entries.iter().filter_map(|entry| match &entry.item {
            Item::User(text) => Some(text),
            _ => None,
        });
        let mut seen = HashSet::new();
        messages.chain(&self.sent).rev().filter(move |text| seen.insert(*text))
    }

    /// The line to show in place of `typed`; `None` at either end.
    pub fn step(&mut self, direction: Direction, typed: String, state: &State) -> Option<String> {
        let now = self.recall.as_ref().map_or(0, |recall| recall.steps_back);
        let steps_back = match direction {
            Direction::Backward => now + 1,
            Direction::Forward => now.checked_sub(1)?,
        };
        if steps_back == 0 {
            return self.recall.take().map(|recall| recall.unsent);
        }
        let line = self.lines(state).nth(steps_back - 1)?.clone();
        let unsent = self.recall.take().map_or(typed, |recall| recall.unsent);
        self.recall = Some(Recall { steps_back, unsent });
        Some(line)
    }
}
