//! A running session with a scripted model, driven as a front end drives it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::Value;

use super::server::{Script, Server};
use super::{Scratch, path};
use crate::draft::{Change, Decision};
use crate::error::{ErrorCode, Failure};
use crate::journal::{Item, SessionFile, State};
use crate::protocol::{Answer, Drawn, Event, Outcome, Question, Record, Reply, Request, RequestId, Transient};
use crate::session::{Session, Setup, Start, Update};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Live {
    // Declared first, so that it ends before its folder is removed.
    session: Session,
    updates: Receiver<Update>,
    pub state: State,
    /// The events and the replies that have been taken in so far.
    pub records: Vec<Arc<Record>>,
    /// Every update that has been taken in so far.
    pub seen: Vec<Update>,
    replies: BTreeMap<RequestId, Result<Reply, Failure>>,
    pub server: Server,
    pub scratch: Scratch,
}

impl Live {
    /// `settings` is the user's file, which may not have a `[backend]` section.
    pub fn start(scratch: Scratch, settings: &str, scripts: Vec<Script>) -> Self {
        Self::start_with(scratch, settings, scripts, |_| {})
    }

    pub fn start_with(scratch: Scratch, settings: &str, scripts: Vec<Script>, adjust: impl FnOnce(&mut Setup)) -> Self {
        let server = Server::start(scripts);
        let config = scratch
            .config(&format!("{settings}\n[backend]\nbase_url = {:?}\nmodel = \"scripted\"\nretries = 0", server.url));
        let project = scratch.project.clone();
        let session = SessionFile::new(&scratch.project);
        let mut setup = Setup {
            project,
            config,
            session,
            start: Start::default(),
            model: None,
            search: crate::model::Search::at(Vec::new()),
            yes: false,
            attended: true,
        };
        adjust(&mut setup);
        let (sender, updates) = mpsc::channel();
        let session = Session::start(setup, move |update| drop(sender.send(update)));
        Self {
            session,
            updates,
            state: State::default(),
            records: Vec::new(),
            seen: Vec::new(),
            replies: BTreeMap::new(),
            server,
            scratch,
        }
    }

    /// A session whose first turn has made these calls.
    pub fn after_calls(scratch: Scratch, settings: &str, calls: &[(&str, Value)]) -> Self {
        let mut live = Self::start(scratch, settings, vec![Script::calls(calls)]);
        assert_eq!(live.ask("do it"), Outcome::Done);
        live
    }

    /// Ends the session, and gives its project back.
    pub fn close(self) -> Scratch {
        drop(self.session);
        self.scratch
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn send(&self, request: Request) -> RequestId {
        self.session.send(request)
    }

    /// Sends a request, and takes in updates up to its reply.
    #[track_caller]
    pub fn request(&mut self, request: Request) -> Result<Reply, Failure> {
        let id = self.send(request);
        self.reply(id)
    }

    #[track_caller]
    pub fn reply(&mut self, id: RequestId) -> Result<Reply, Failure> {
        while !self.has_reply(id) {
            self.next_update();
        }
        self.replies[&id].clone()
    }

    pub fn has_reply(&self, id: RequestId) -> bool {
        self.replies.contains_key(&id)
    }

    /// Waits for one update, and takes it in.
    #[track_caller]
    pub fn next_update(&mut self) -> Update {
        let Ok(update) = self.updates.recv_timeout(PATIENCE) else {
            panic!("the update never came: {:#?}", self.state.entries)
        };
        match &update {
            Update::Event(record) => {
                self.state.apply(record);
                self.records.push(record.clone());
            }
            Update::Restored(state) => self.state = State::clone(state),
            Update::Reply { id, result } => assert!(self.replies.insert(*id, result.clone()).is_none()),
            Update::Busy(_) | Update::IndexChanged => {}
        }
        self.seen.push(update.clone());
        update
    }

    /// Takes in updates up to the next event that `wanted` makes something of.
    #[track_caller]
    pub fn next<T>(&mut self, wanted: impl Fn(&Event) -> Option<T>) -> T {
        loop {
            if let Update::Event(record) = self.next_update()
                && let Some(found) = wanted(&record.event)
            {
                return found;
            }
        }
    }

    #[track_caller]
    pub fn until(&mut self, holds: impl Fn(&State) -> bool) {
        while !holds(&self.state) {
            self.next_update();
        }
    }

    /// Waits for a notice, a hint or a refusal with these words.
    #[track_caller]
    pub fn told(&mut self, words: &str) {
        loop {
            let is_said = match self.next_update() {
                Update::Event(record) => match &record.event {
                    Event::Notice { text, .. } | Event::Transient(Transient::Hint(text)) => text.contains(words),
                    _ => false,
                },
                Update::Reply { result: Err(failure), .. } => {
                    failure.code == ErrorCode::NotNow && failure.message.contains(words)
                }
                _ => false,
            };
            if is_said {
                return;
            }
        }
    }

    #[track_caller]
    pub fn turn_end(&mut self) -> Outcome {
        self.next(|event| if let Event::TurnEnded { outcome } = event { Some(outcome.clone()) } else { None })
    }

    #[track_caller]
    pub fn ask(&mut self, text: &str) -> Outcome {
        self.send(Request::Send(text.to_owned()));
        self.turn_end()
    }

    /// Waits for a question, answers it, and gives it.
    #[track_caller]
    pub fn answer(&mut self, answer: Answer) -> Question {
        self.until(|state| !state.questions.is_empty());
        let (question, asked) = self.state.questions.first_key_value().map(|(id, asked)| (*id, asked.clone())).unwrap();
        self.send(Request::Answer { question, answer });
        self.until(|state| !state.questions.contains_key(&question));
        asked
    }

    /// What each finished call gave back, oldest first.
    pub fn results(&self) -> Vec<String> {
        let result = |item: &Item| {
            if let Item::Call(call) = item { call.result.as_ref().map(|result| result.text.to_string()) } else { None }
        };
        self.state.entries.iter().filter_map(|entry| result(&entry.item)).collect()
    }

    #[track_caller]
    pub fn change(&self, name: &str) -> Arc<Change> {
        self.state
            .draft
            .get(&path(name))
            .unwrap_or_else(|| panic!("{name} is not in the draft: {:#?}", self.results()))
            .clone()
    }

    pub fn proposed(&self, name: &str) -> Vec<u8> {
        self.change(name).proposed.as_ref().unwrap().bytes().to_vec()
    }

    pub fn drawn(&self, name: &str) -> Drawn {
        Drawn { path: path(name), revision: self.change(name).revision() }
    }

    pub fn decide(&mut self, name: &str, hunk: usize, decision: Decision) {
        let lines = self.change(name).pick([hunk], |_| true);
        self.send(Request::Decide { file: self.drawn(name), lines, decision, overrule: false });
        self.next(|event| matches!(event, Event::Decided { .. }).then_some(()));
    }

    /// Decides on the history's entry with this index.
    #[track_caller]
    pub fn decide_entry(&mut self, index: usize, decision: Decision) {
        let entries = vec![self.state.draft.history().drawn_entry(index).unwrap()];
        self.request(Request::DecideHistory { entries, decision }).unwrap();
    }

    fn drawn_files(&self) -> Vec<Drawn> {
        self.state
            .draft
            .changes()
            .map(|change| Drawn { path: change.path.clone(), revision: change.revision() })
            .collect()
    }

    /// As `Ctrl+A`.
    #[track_caller]
    pub fn accept_all(&mut self) {
        let history = Some(self.state.draft.history().revision());
        self.request(Request::AcceptPending { files: self.drawn_files(), history }).unwrap();
    }

    /// As `Ctrl+A` and then `A`, up to the reply.
    #[track_caller]
    pub fn land(&mut self) -> Result<Reply, Failure> {
        self.accept_all();
        let id = self.apply(None);
        self.reply(id)
    }

    /// Asks to apply the draft as it is now, and with a message to commit it.
    pub fn apply(&self, commit: Option<&str>) -> RequestId {
        let history = self.state.draft.history().revision();
        self.send(Request::Apply { files: self.drawn_files(), history, commit: commit.map(str::to_owned) })
    }

    #[track_caller]
    pub fn applied(&mut self) {
        self.next(|event| matches!(event, Event::Applied { .. }).then_some(()));
    }
}
