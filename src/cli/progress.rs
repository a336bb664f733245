//! A session's events as lines of progress on stderr.

use std::collections::BTreeMap;

use super::console;
use crate::journal::describe_apply_or_commit;
use crate::protocol::{Event, Record, Transient};

/// How much a one-shot command shows of the programs that it runs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Detail {
    /// A line for each, when it ends.
    #[default]
    Steps,
    /// Their output too, as it comes.
    Output,
}

#[derive(Default)]
pub struct Progress {
    detail: Detail,
    /// The label of each call that has started and not finished.
    open_calls: BTreeMap<u64, String>,
}

impl Progress {
    pub fn new(detail: Detail) -> Self {
        Self { detail, open_calls: BTreeMap::new() }
    }

    pub fn show(&mut self, record: &Record) {
        match &record.event {
            Event::CallStarted { tool, summary } => {
                self.open_calls.insert(record.seq, format!("{tool} {}", summary.lines().next().unwrap_or_default()));
            }
            Event::CallFinished { call, result, .. } => {
                if let Some(label) = self.open_calls.remove(call) {
                    let mark = if result.ok { "✓" } else { "✗" };
                    console::tell(format!("{mark} {label}  {}", result.summary).trim_end());
                }
            }
            Event::Transient(Transient::Output { text, .. }) if self.detail == Detail::Output => {
                console::write_err(text);
            }
            Event::Transient(Transient::Retrying(text)) => console::tell(text),
            event => report(event),
        }
    }
}

/// Shows a notice, an apply or a commit.
pub fn report(event: &Event) {
    if let Event::Notice { text, .. } = event {
        console::tell(text);
    } else if let Some(sentence) = describe_apply_or_commit(event) {
        console::tell(sentence);
    }
}
