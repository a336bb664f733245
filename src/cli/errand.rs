//! A session for one command, used on the command's own thread, with its progress on stderr.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Context, console};
use crate::journal::SessionFile;
use crate::protocol::{Event, Record, Transient};
use crate::session::{Review, Setup, Shared};
use crate::tui::harmless;

pub struct Errand {
    pub session: Shared,
    pub cancel: CancellationToken,
}

/// How much of its commands' output an errand shows as it comes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shows {
    Steps,
    Output,
}

impl Context {
    /// Unless `--journal` is given, it leaves no session behind to hide the user's own from `galley resume`.
    pub(super) fn errand(&self, review: Review, shows: Shows) -> Result<Errand> {
        let setup = match self.flags.journal {
            Some(_) => self.setup(false)?,
            None => self.setup_with(SessionFile::on_request(&self.project), false),
        };
        let cancel = cancel_on_signals()?;
        let calls = Mutex::default();
        let session =
            Shared::open(Setup { review, ..setup }, Box::new(move |record| show(&record, &mut calls.lock(), shows)));
        Ok(Errand { session, cancel })
    }
}

impl Errand {
    /// Keeps the session if its draft has not been applied, and says how to open it.
    pub fn keep_draft(&self, context: &Context) {
        if !self.session.workspace.draft.snapshot().is_empty() {
            let resume = context.resume_command(&self.session.workspace.recorder.persist());
            console::tell(format!("The changes are kept, not applied. Review them with: {resume}"));
        }
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.session.close();
    }
}

pub fn cancel_on_signals() -> Result<CancellationToken> {
    let cancel = CancellationToken::new();
    let on_signal = cancel.clone();
    crate::tui::on_signals(move |_| on_signal.cancel())?;
    Ok(cancel)
}

/// Whoever can be asked for a yes.
pub fn person() -> Option<&'static dyn Fn(&str) -> bool> {
    (io::stdin().is_terminal() && io::stderr().is_terminal()).then_some(&console::confirm)
}

fn show(record: &Arc<Record>, calls: &mut BTreeMap<u64, String>, shows: Shows) {
    match &record.event {
        Event::CallStarted { tool, summary } => {
            drop(calls.insert(record.seq, format!("{tool} {}", summary.lines().next().unwrap_or_default())))
        }
        Event::Transient(Transient::Output { text, .. }) if shows == Shows::Output => {
            drop(write!(io::stderr(), "{}", harmless(text)))
        }
        Event::Transient(Transient::Retrying(text)) => console::tell(text),
        Event::CallFinished { call, result, .. } => {
            let line = format!(
                "{} {}  {}",
                if result.ok { "✓" } else { "✗" },
                calls.remove(call).unwrap_or_default(),
                result.summary
            );
            console::tell(line.trim_end());
        }
        Event::Applied { .. } => {}
        event => console::report([event]),
    }
}
