//! The one way in which anything happens in a session: an event is written, folded, and then shown.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Weak};
use std::thread;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use super::reader::EVENTS_PER_SUMMARY;
use super::shared_copy::{Prepared, SharedCopy};
use super::writer::Writer;
use super::{Reader, Scrubber, SessionFile, SigningKey, State};
use crate::protocol::{Event, Level, MAIN_AGENT, Record, Transient};
use crate::repo::Project;

const TORN: &str = "The journal ended in part of a line, as after a crash or a full disk. That part is dropped; all before it is restored.";

/// Takes each event to a front end. It must not block.
pub type Sink = Box<dyn Fn(Arc<Record>) + Send>;

/// Clones share one journal.
#[derive(Clone)]
pub struct Recorder {
    agent: Arc<str>,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    state: State,
    /// The same events as each sub-agent folds them, for as long as it has a recorder.
    sub_agents: BTreeMap<String, (Weak<str>, State)>,
    sink: Sink,
    project: Project,
    user_data: PathBuf,
    session: SessionFile,
    writer: Option<Writing>,
    /// Events from before the first piece of work, or that the disk refused. They are written when it can be done.
    unwritten: VecDeque<Arc<Record>>,
    has_work: bool,
    copy: Option<SharedCopy>,
}

struct Writing {
    writer: Writer,
    sync: SyncSender<()>,
    /// Reading the journal to its end leaves a summary, if the last one is far enough back.
    summarise: SyncSender<()>,
}

impl Recorder {
    /// Starts a new session, or restores the one in `session`.
    pub fn open(project: &Project, user_data: PathBuf, session: SessionFile, sink: Sink) -> Self {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let id = session.id.clone();
        let journal = session.path.clone();
        let restored = session.exists().then(|| Reader::at_end(&journal, project));
        let copy = session.shared_copy.clone().map(|path| match &restored {
            Some(Ok(Reader { fold, .. })) => {
                SharedCopy::new(path, project, &fold.state, fold.carried.keys().copied().collect())
            }
            _ => SharedCopy::new(path, project, &State::default(), Default::default()),
        });
        let shared = Shared {
            state: State { journal: journal.clone(), ..State::default() },
            sub_agents: BTreeMap::new(),
            sink,
            project: project.clone(),
            user_data,
            has_work: session.exists() || copy.is_some(),
            copy,
            session,
            writer: None,
            unwritten: VecDeque::new(),
        };
        let recorder = Self { agent: MAIN_AGENT.into(), shared: Arc::new(Mutex::new(shared)) };
        let (state, problems) = match restored {
            None => {
                recorder.emit(Event::SessionStarted { id, version });
                return recorder;
            }
            Some(Ok(mut reader)) => {
                let (state, problems) = reader.state();
                (state, problems.into_iter().chain(reader.is_torn().then(|| TORN.to_owned())).collect())
            }
            Some(Err(error)) => (State::default(), vec![format!("{error:#}")]),
        };
        recorder.emit(Transient::Restored(Box::new(State { session: id, journal, ..state })));
        recorder.emit(Event::SessionResumed { version });
        problems.into_iter().for_each(|problem| recorder.notice(Level::Warning, problem));
        recorder
    }

    /// Its events carry this name, and the state that it reads has that agent's conversation.
    pub fn for_sub_agent(&self, name: &str) -> Self {
        let agent: Arc<str> = name.into();
        let mut shared = self.lock();
        let state = shared.state.for_sub_agent(name);
        shared.sub_agents.insert(name.to_owned(), (Arc::downgrade(&agent), state));
        Self { agent, shared: self.shared.clone() }
    }

    /// `None` unless this is a sub-agent's.
    pub fn of_parent(&self) -> Option<Self> {
        (&*self.agent != MAIN_AGENT).then(|| Self { agent: MAIN_AGENT.into(), shared: self.shared.clone() })
    }

    /// Says what the `--journal` file, if there is one, must leave out from now on.
    pub fn set_scrubber(&self, scrubber: Scrubber) {
        if let Some(copy) = &mut self.lock().copy {
            copy.set_scrubber(scrubber);
        }
    }

    /// Writes a session that would otherwise pass, and gives its id.
    pub fn keep(&self) -> String {
        self.lock().has_work = true;
        if let Err(error) = self.sync() {
            self.notice(Level::Error, format!("This session cannot be saved: {error:#}"));
        }
        self.read(|state| state.session.clone())
    }

    /// Records an event of another journal, with its own time and agent.
    pub fn copy(&self, record: &Record, event: Event) -> u64 {
        self.lock().emit_at(record.at, &record.agent, event)
    }

    /// Gives the event's number. A lasting event is in the file, and so outlives this process, before anyone sees it.
    pub fn emit(&self, event: impl Into<Event>) -> u64 {
        self.lock().emit(&self.agent, event.into())
    }

    /// Emits what `decide` makes of the state, with no other event in between.
    pub fn emit_from(&self, decide: impl FnOnce(&State) -> Option<Event>) -> bool {
        let mut shared = self.lock();
        decide(shared.state_of(&self.agent)).map(|event| shared.emit(&self.agent, event)).is_some()
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.emit(Event::notice(level, text));
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(self.lock().state_of(&self.agent))
    }

    /// Returns once all events so far would survive a power cut. Otherwise that follows a moment after each.
    pub fn sync(&self) -> Result<()> {
        let mut shared = self.lock();
        shared.write()?;
        shared.copy.iter().try_for_each(SharedCopy::sync)?;
        let file = shared.writer.as_ref().map(|writing| writing.writer.file.try_clone());
        drop(shared);
        Ok(file.map_or(Ok(()), |file| file?.sync_data())?)
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock()
    }
}

impl Shared {
    fn state_of(&self, agent: &str) -> &State {
        self.sub_agents.get(agent).map_or(&self.state, |(_, state)| state)
    }
    fn emit(&mut self, agent: &Arc<str>, event: Event) -> u64 {
        self.emit_at(Timestamp::now(), agent, event)
    }

    fn emit_at(&mut self, at: Timestamp, agent: &Arc<str>, event: Event) -> u64 {
        let lasting = !matches!(event, Event::Transient(_));
        let mut scrubbed = None;
        if let Some(copy) = self.copy.as_mut().filter(|_| lasting) {
            let seq = self.state.seq.saturating_add(1);
            let Prepared { before, event } =
                copy.prepare(&Record { seq, at, agent: Arc::from(&**agent), event: event.clone() });
            for earlier in before {
                self.emit_at(at, agent, earlier);
            }
            scrubbed = Some(event);
        }
        // A copy of the name, since the original counts the agent's recorders.
        let record = Arc::new(Record {
            seq: self.state.seq.saturating_add(lasting.into()),
            at,
            agent: Arc::from(&**agent),
            event,
        });
        if let Some((copy, event)) = self.copy.as_mut().zip(scrubbed) {
            copy.push(Record { seq: record.seq, at, agent: record.agent.clone(), event });
        }
        let written = lasting.then(|| {
            self.has_work |= record.event.is_work() && !self.session.is_passing;
            self.unwritten.push_back(record.clone());
            self.write()
        });
        self.state.apply(&record);
        self.sub_agents.retain(|_, (recorders, _)| recorders.strong_count() > 0);
        self.sub_agents.values_mut().for_each(|(_, state)| state.apply(&record));
        if !matches!(record.event, Event::Content { .. }) {
            (self.sink)(record.clone());
        }
        match written {
            Some(Err(error)) if !self.state.unsaved => {
                self.emit(agent, Transient::Unsaved(true).into());
                let text = format!(
                    "This session is not being saved: {error:#}. Free some space or mend that, and Galley catches up by itself."
                );
                self.emit(agent, Event::notice(Level::Error, text));
            }
            Some(Ok(())) if self.state.unsaved => _ = self.emit(agent, Transient::Unsaved(false).into()),
            _ => {}
        }
        record.seq
    }

    fn write(&mut self) -> Result<()> {
        if self.has_work && self.writer.is_none() {
            let writer = Writer::new(
                self.session.lock(&self.project)?,
                SigningKey::load(&self.user_data)?,
                &self.project,
                None,
            )?;
            // A file of its own, since the lock must not outlive the session by a thread's last sync.
            let file = File::open(&self.session.path)?;
            let journal = self.session.path.clone();
            let project = self.project.clone();
            self.writer = Some(Writing {
                writer,
                sync: in_background(move || drop(file.sync_data())),
                summarise: in_background(move || drop(Reader::at_end(&journal, &project))),
            });
        }
        let Some(Writing { writer, sync, summarise }) = &mut self.writer else { return Ok(()) };
        while let Some(record) = self.unwritten.front() {
            let _unremoved = self.project.store().save_and_hold(record.event.blobs())?;
            writer.append(record)?;
            if record.seq.is_multiple_of(EVENTS_PER_SUMMARY) {
                let _ = summarise.try_send(());
            }
            self.unwritten.pop_front();
        }
        let _ = sync.try_send(());
        self.copy.iter_mut().try_for_each(|copy| copy.write(&self.session.path, &self.project, &self.user_data))
    }
}

/// Runs `work` after each request. One that is already waiting covers the next too.
fn in_background(work: impl Fn() + Send + 'static) -> SyncSender<()> {
    let (requests, waiting) = mpsc::sync_channel(1);
    thread::spawn(move || waiting.iter().for_each(|()| work()));
    requests
}
