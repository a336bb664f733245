//! The screen's copy of one session's state, and the older entries that have been read back for scrolling.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::draft::Draft;
use crate::journal::{Entry, State};
use crate::protocol::{Record, Request, RequestId};
use crate::session::{Session, Update};
use crate::tui::intent::Effect;
use crate::tui::render::look::Look;
use crate::tui::render::scene::Scene;

const SPINNER: [&str; 8] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧"];
pub const SPINNER_FRAME: Duration = Duration::from_millis(120);

pub struct SessionView {
    state: State,
    /// Entries from before those that `state` holds.
    older: Vec<Arc<Entry>>,
    /// False while older entries are on their way, and once the journal has no more.
    may_load_older: bool,
    /// The session has work that no event tells of, such as waiting for a lock.
    is_working: bool,
    /// The latest request for a commit message.
    commit_suggestion: Option<RequestId>,
    read_only: bool,
    /// Shown in place of a watched journal's draft.
    patch: Option<Draft>,
    opened: Instant,
}

impl SessionView {
    /// Of a running session, whose events are then applied to `state`.
    pub fn live(state: State) -> Self {
        Self {
            state,
            older: Vec::new(),
            may_load_older: true,
            is_working: false,
            commit_suggestion: None,
            read_only: false,
            patch: None,
            opened: Instant::now(),
        }
    }

    /// Of a journal or a patch that is only looked at.
    pub fn read_only(patch: Option<Draft>) -> Self {
        let mut view = Self { read_only: true, patch, ..Self::live(State::default()) };
        view.replace(State::default());
        view
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    #[cfg(test)]
    pub fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    pub fn into_state(self) -> State {
        self.state
    }

    pub fn scene<'a>(&'a self, look: &'a Look) -> Scene<'a> {
        let frame = self.opened.elapsed().as_millis() / SPINNER_FRAME.as_millis();
        let spinner = if self.read_only { "…" } else { SPINNER[frame as usize % SPINNER.len()] };
        let is_busy = !self.read_only && (self.is_working || self.state.is_busy());
        Scene { state: &self.state, older: &self.older, look, spinner, is_busy, read_only: self.read_only }
    }

    /// Sends a request, and remembers what it was if its reply alone will not tell.
    pub fn send(&mut self, request: Request, session: &Session) {
        let asks_for_commit_message = request == Request::SuggestCommitMessage;
        let id = session.send(request);
        if asks_for_commit_message {
            self.commit_suggestion = Some(id);
        }
    }

    pub fn is_commit_suggestion(&self, id: RequestId) -> bool {
        self.commit_suggestion == Some(id)
    }

    pub fn apply(&mut self, update: &Update) {
        match update {
            Update::Event(record) => self.apply_event(record),
            Update::Restored(state) => self.replace(State::clone(state)),
            Update::Busy(is_working) => self.is_working = *is_working,
            Update::Reply { .. } | Update::IndexChanged => {}
        }
    }

    fn apply_event(&mut self, record: &Record) {
        let oldest = self.state.entries.front().cloned();
        self.state.apply(record);
        // The state holds a bounded number of entries. One that it drops must not leave a gap after the older ones.
        if let Some(oldest) = oldest.filter(|_| !self.older.is_empty())
            && self.state.entries.front().is_some_and(|now| now.seq != oldest.seq)
        {
            self.older.push(oldest);
        }
    }

    /// Shows another session, or another moment of a watched one.
    pub fn replace(&mut self, state: State) {
        if state.seq != self.state.seq || state.session != self.state.session {
            self.drop_older();
        }
        self.state = state;
        if let Some(patch) = &self.patch {
            self.state.draft = patch.clone();
        }
    }

    fn first_seq(&self) -> Option<u64> {
        self.older.first().or(self.state.entries.front()).map(|entry| entry.seq)
    }

    /// How to load the entries before the first, unless there are none or they are on their way.
    pub fn request_older(&mut self) -> Option<Effect> {
        if !self.state.has_older_entries || !self.may_load_older {
            return None;
        }
        self.may_load_older = false;
        self.first_seq().map(Effect::LoadOlder)
    }

    pub fn add_older(&mut self, mut entries: Vec<Arc<Entry>>) {
        let first = self.first_seq().unwrap_or(0);
        entries.retain(|entry| entry.seq < first);
        self.may_load_older = !entries.is_empty();
        self.older.splice(..0, entries);
    }

    pub fn drop_older(&mut self) {
        self.older = Vec::new();
        self.may_load_older = true;
    }
}
