//! Opens, switches and closes the session behind a handle. Only jobs call it, never the actor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use parking_lot::Mutex;

use super::parts::SessionParts;
use super::setup::Setup;
use super::update::{Listener, Update};
use super::workflows::modes::{self, Modes};
use super::workflows::watch::{self, Indexing};
use crate::error::{ErrorCode, Failure, catch_panic};
use crate::journal::{SessionFile, Sink};
use crate::protocol::{Event, Level, MAIN_AGENT, Record};
use crate::repo::Watcher;

/// What the actor has to start jobs for, though no request asked.
pub enum Signal {
    /// An attended session has opened.
    Opened {
        is_new: bool,
    },
    TreeChanged,
}

pub struct Lifecycle {
    listener: Listener,
    signal: Arc<dyn Fn(Signal) + Send + Sync>,
    current: Mutex<Option<OpenSession>>,
}

struct OpenSession {
    parts: Arc<SessionParts>,
    watcher: Option<Watcher>,
    /// Cleared on closing, so that the events of an abandoned job are not taken for the next session's.
    is_heard: Arc<AtomicBool>,
}

impl Lifecycle {
    pub fn new(listener: Listener, signal: impl Fn(Signal) + Send + Sync + 'static) -> Self {
        Self { listener, signal: Arc::new(signal), current: Mutex::default() }
    }

    pub fn parts(&self) -> Result<Arc<SessionParts>, Failure> {
        let parts = self.current.lock().as_ref().map(|open| open.parts.clone());
        parts.ok_or_else(|| Failure::new(ErrorCode::NotNow, "The session did not open. Quit, and run `galley doctor`."))
    }

    /// `previous` holds the modes of the session that the user switches from.
    pub fn open(&self, setup: Setup, previous: Option<Modes>) -> Result<()> {
        let opened = catch_panic(|| Ok(self.open_parts(setup, previous)));
        if let Err(error) = &opened {
            // There is no journal to put this in.
            let event = Event::notice(Level::Error, format!("{error:#}"));
            let record = Record { seq: 0, at: jiff::Timestamp::now(), agent: MAIN_AGENT.into(), event };
            (self.listener)(Update::Event(Arc::new(record)));
        }
        *self.current.lock() = Some(opened?);
        Ok(())
    }

    fn open_parts(&self, setup: Setup, previous: Option<Modes>) -> OpenSession {
        let is_new = !setup.session.exists();
        let is_review = !setup.start.draft.is_empty();
        let attended = setup.attended;
        let is_heard = Arc::new(AtomicBool::new(true));
        let parts = SessionParts::resume(setup, self.sink(is_heard.clone()), |state| {
            (self.listener)(Update::Restored(Box::new(state.clone())));
        });
        if let Some(previous) = previous {
            modes::carry_over(&parts.workspace, previous);
        }
        let mut watcher = None;
        if attended {
            let signal = self.signal.clone();
            let listener = self.listener.clone();
            // A review needs neither the index nor the MCP servers. Its first turn starts them.
            watcher = Some(watch::start(
                &parts.workspace,
                if is_review { Indexing::WhenNeeded } else { Indexing::Now },
                move || signal(Signal::TreeChanged),
                move || listener(Update::IndexChanged),
            ));
            if !is_review {
                parts.toolbox.servers().start(&parts.workspace.config.get());
            }
            (self.signal)(Signal::Opened { is_new });
        }
        OpenSession { parts: Arc::new(parts), watcher, is_heard }
    }

    fn sink(&self, is_heard: Arc<AtomicBool>) -> Sink {
        let listener = self.listener.clone();
        Box::new(move |record| {
            if is_heard.load(Ordering::Relaxed) {
                listener(Update::Event(record));
            }
        })
    }

    /// Closes the current session, and opens `next` with the same settings and modes.
    pub fn switch(&self, next: SessionFile) -> Result<()> {
        let parts = self.parts()?;
        let setup = parts.setup_for(next);
        let modes = Modes::of(&parts.workspace);
        // The last reference holds the journal's lock.
        drop(parts);
        self.close();
        self.open(setup, Some(modes))
    }

    pub fn close(&self) {
        let Some(open) = self.current.lock().take() else { return };
        drop(open.watcher);
        open.parts.close();
        open.is_heard.store(false, Ordering::Relaxed);
    }
}
