//! The one way in which anything happens in a session: an event is written, folded into the state, and then shown.
//!
//! One lock orders all events, and every message and answer takes it. So slow work stays outside that lock: blobs are
//! stored and compressed before it is taken, and files are synced after it is released. The exception is
//! the signing key, which the user's very first session creates and syncs under the lock.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Weak};
use std::thread;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::reader::{EVENTS_PER_CACHED_FOLD, Reader};
use super::scrub::Scrubber;
use super::session_file::SessionFile;
use super::shared_copy::{Scrubbed, SharedCopy};
use super::signing::SigningKey;
use super::state::State;
use super::writer::Writer;
use crate::protocol::{Event, Level, MAIN_AGENT, Record, Transient};
use crate::repo::Project;

const TORN: &str = "The journal ended in part of a line, as after a crash or a full disk. That part is dropped; all before it is restored.";

/// Takes each event to a front end. It is called under the recorder's lock, so it must not block.
pub type Sink = Box<dyn Fn(Arc<Record>) + Send>;

/// Clones share one journal.
#[derive(Clone)]
pub struct Recorder {
    agent: Arc<str>,
    project: Arc<Project>,
    journal: Arc<Mutex<Journal>>,
}

struct Journal {
    state: State,
    sub_agents: BTreeMap<String, SubAgent>,
    sink: Sink,
    project: Arc<Project>,
    user_data: PathBuf,
    session: SessionFile,
    /// Whether the session is to be on disk. One that was only opened and closed leaves no file.
    is_persistent: bool,
    file: Option<OpenFile>,
    /// Events from before the session was persistent, or that the disk refused.
    unwritten: VecDeque<Unwritten>,
    shared_copy: Option<SharedCopy>,
}

/// The same events, folded with one sub-agent's conversation in place of the main agent's.
struct SubAgent {
    /// Alive for as long as the sub-agent has a recorder.
    recorders: Weak<str>,
    state: State,
}

struct OpenFile {
    writer: Writer,
    syncer: Arc<Syncer>,
    background_sync: BackgroundTask,
    cache_fold: BackgroundTask,
}

struct Unwritten {
    record: Arc<Record>,
    /// Whether its blobs are in the store, and safe from clean-up for now.
    has_stored_blobs: bool,
}

/// An event, with the slow work that was done for it before the lock was taken.
struct Prepared {
    event: Event,
    has_stored_blobs: bool,
    scrubbed: Option<Scrubbed>,
}

impl From<Event> for Prepared {
    fn from(event: Event) -> Self {
        Self { event, has_stored_blobs: false, scrubbed: None }
    }
}

impl Recorder {
    /// Starts a new session, or restores the one in `session`, which reads its journal.
    pub fn open(project: &Project, user_data: PathBuf, session: SessionFile, sink: Sink) -> Self {
        Self::resume(project, user_data, session, sink, |_| {})
    }

    /// As `open`. If the session has a journal, `on_restored` gets its state before `sink` gets any event.
    pub fn resume(
        project: &Project,
        user_data: PathBuf,
        session: SessionFile,
        sink: Sink,
        on_restored: impl FnOnce(&State),
    ) -> Self {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let id = session.id().to_owned();
        let path = session.path().to_owned();
        let restored = if session.exists() { Some(Reader::at_end(&path, project)) } else { None };
        let earlier = restored.as_ref().and_then(|reader| reader.as_ref().ok()).map(Reader::fold);
        let shared_copy = session.shared_copy().map(|copy| SharedCopy::new(copy.to_owned(), project, earlier));
        let project = Arc::new(project.clone());
        let journal = Journal {
            state: State { journal: path.clone(), ..State::default() },
            sub_agents: BTreeMap::new(),
            sink,
            project: project.clone(),
            user_data,
            is_persistent: session.exists() || shared_copy.is_some(),
            session,
            file: None,
            unwritten: VecDeque::new(),
            shared_copy,
        };
        let recorder = Self { agent: MAIN_AGENT.into(), project, journal: Arc::new(Mutex::new(journal)) };
        let (state, problems) = match restored {
            None => {
                recorder.emit(Event::SessionStarted { id, version });
                return recorder;
            }
            Some(Ok(mut reader)) => {
                let (state, mut problems) = reader.state();
                if reader.is_torn() {
                    problems.push(TORN.to_owned());
                }
                (state, problems)
            }
            Some(Err(error)) => (State::default(), vec![format!("{error:#}")]),
        };
        let state = State { session: id, journal: path, ..state };
        on_restored(&state);
        recorder.journal.lock().state = state;
        recorder.emit(Event::SessionResumed { version });
        for problem in problems {
            recorder.notice(Level::Warning, problem);
        }
        recorder
    }

    /// A recorder whose events carry this name, and whose state has that agent's conversation.
    pub fn for_sub_agent(&self, name: &str) -> Self {
        let agent: Arc<str> = name.into();
        let mut journal = self.journal.lock();
        let sub_agent = SubAgent { recorders: Arc::downgrade(&agent), state: journal.state.for_sub_agent(name) };
        journal.sub_agents.insert(name.to_owned(), sub_agent);
        Self { agent, ..self.clone() }
    }

    /// The main agent's recorder, if this is a sub-agent's.
    pub fn of_parent(&self) -> Option<Self> {
        (&*self.agent != MAIN_AGENT).then(|| Self { agent: MAIN_AGENT.into(), ..self.clone() })
    }

    /// Sets what the `--journal` file, if there is one, must leave out from now on.
    pub fn set_scrubber(&self, scrubber: Scrubber) {
        if let Some(copy) = &mut self.journal.lock().shared_copy {
            copy.set_scrubber(scrubber);
        }
    }

    /// Writes the session to disk even if it would otherwise leave no file, and returns its id.
    pub fn persist(&self) -> String {
        self.journal.lock().is_persistent = true;
        if let Err(error) = self.sync() {
            self.notice(Level::Error, format!("This session cannot be saved: {error:#}"));
        }
        self.read(|state| state.session.clone())
    }

    /// Records `event` with the time and the agent of `original`, which is from another journal.
    pub fn import(&self, original: &Record, event: Event) -> u64 {
        self.record(Some(original.at), &original.agent, event)
    }

    /// Records an event and returns its number. Unless it is transient, it is in the file before anyone sees it.
    pub fn emit(&self, event: impl Into<Event>) -> u64 {
        self.record(None, &self.agent, event.into())
    }

    /// Records the event that `decide` makes of the state, with no other event in between. Returns whether it made one.
    ///
    /// `decide` runs under the lock, so it must be quick. Use `emit` for an event with blobs.
    pub fn emit_from(&self, decide: impl FnOnce(&State) -> Option<Event>) -> bool {
        let mut journal = self.journal.lock();
        let Some(event) = decide(journal.state_of(&self.agent)) else { return false };
        journal.record(Timestamp::now(), &self.agent, event.into());
        true
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.emit(Event::notice(level, text));
    }

    /// `look` runs under the lock, so it must be quick.
    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(self.journal.lock().state_of(&self.agent))
    }

    /// Returns once all events so far would survive a power cut. Without this, each does so a moment after `emit`.
    pub fn sync(&self) -> Result<()> {
        let mut journal = self.journal.lock();
        journal.write()?;
        let Some(file) = &journal.file else { return Ok(()) };
        let syncer = file.syncer.clone();
        let copy = journal.shared_copy.as_ref().and_then(SharedCopy::file).map(File::try_clone).transpose()?;
        drop(journal);

        syncer.sync()?;
        if let Some(copy) = copy {
            copy.sync_data()?;
        }
        Ok(())
    }

    fn record(&self, at: Option<Timestamp>, agent: &str, event: Event) -> u64 {
        let mut prepared = Prepared::from(event);
        let blobs = prepared.event.blobs();
        let mut store_lock = None;
        if !blobs.is_empty() {
            let (will_write, scrub_ahead) = {
                let journal = self.journal.lock();
                (
                    journal.is_persistent_after(&prepared.event),
                    journal.shared_copy.as_ref().map(SharedCopy::scrub_ahead),
                )
            };
            if will_write {
                // After a failure, writing the event tries again and reports the error.
                store_lock = self.project.store().save_and_hold(blobs).unwrap_or_default();
            }
            prepared.has_stored_blobs = store_lock.is_some();
            prepared.scrubbed = scrub_ahead.map(|scrub| scrub(&prepared.event));
        }
        let seq = self.journal.lock().record(at.unwrap_or_else(Timestamp::now), agent, prepared);
        drop(store_lock);
        seq
    }
}

impl Journal {
    fn state_of(&self, agent: &str) -> &State {
        self.sub_agents.get(agent).map_or(&self.state, |sub_agent| &sub_agent.state)
    }

    fn is_persistent_after(&self, event: &Event) -> bool {
        self.is_persistent || (event.is_work() && !self.session.is_saved_only_on_request())
    }

    fn record(&mut self, at: Timestamp, agent: &str, prepared: Prepared) -> u64 {
        let Prepared { event, has_stored_blobs, scrubbed } = prepared;
        // A new `Arc`, since the count of the original tells whether a sub-agent still has a recorder.
        let mut record = Record { seq: self.state.seq, at, agent: Arc::from(agent), event };
        if matches!(record.event, Event::Transient(_)) {
            self.publish(Arc::new(record));
            return self.state.seq;
        }

        record.seq = self.state.seq.saturating_add(1);
        if let Some(copy) = &mut self.shared_copy {
            let Scrubbed { event, preceding, .. } = copy.scrub(&record, scrubbed);
            for earlier in preceding {
                self.record(at, agent, earlier.into());
            }
            record.seq = self.state.seq.saturating_add(1);
            if let Some(copy) = &mut self.shared_copy {
                copy.push(Record { seq: record.seq, at, agent: record.agent.clone(), event });
            }
        }
        let seq = record.seq;
        let record = Arc::new(record);
        self.is_persistent = self.is_persistent_after(&record.event);
        self.unwritten.push_back(Unwritten { record: record.clone(), has_stored_blobs });
        let written = self.write();
        if let Some(refused) = self.unwritten.back_mut() {
            // Its blobs are about to lose their protection from clean-up.
            refused.has_stored_blobs = false;
        }
        self.publish(record);
        self.report_write(agent, written);
        seq
    }

    /// Folds a record into every state, and shows it.
    fn publish(&mut self, record: Arc<Record>) {
        self.state.apply(&record);
        self.sub_agents.retain(|_, sub_agent| sub_agent.recorders.strong_count() > 0);
        for sub_agent in self.sub_agents.values_mut() {
            sub_agent.state.apply(&record);
        }
        if !matches!(record.event, Event::Content { .. }) {
            (self.sink)(record);
        }
    }

    /// Tells the user when the disk starts to refuse the journal, and when it stops.
    fn report_write(&mut self, agent: &str, written: Result<()>) {
        if written.is_err() == self.state.unsaved {
            return;
        }
        let now = Timestamp::now();
        self.record(now, agent, Event::from(Transient::Unsaved(written.is_err())).into());
        if let Err(error) = written {
            tracing::error!("cannot write the journal: {error:#}");
            let text = format!(
                "This session is not being saved: {error:#}. Free some space or fix that, and Galley catches up by itself."
            );
            self.record(now, agent, Event::notice(Level::Error, text).into());
        }
    }

    /// Appends the unwritten events to the file, if the session is persistent.
    fn write(&mut self) -> Result<()> {
        if self.is_persistent && self.file.is_none() {
            self.file = Some(self.open_file()?);
        }
        let Some(file) = &mut self.file else { return Ok(()) };
        while let Some(Unwritten { record, has_stored_blobs }) = self.unwritten.front() {
            let blobs = if *has_stored_blobs { Vec::new() } else { record.event.blobs() };
            let _store_lock = self.project.store().save_and_hold(blobs)?;
            file.writer.append(record)?;
            if record.seq.is_multiple_of(EVENTS_PER_CACHED_FOLD) {
                file.cache_fold.request();
            }
            self.unwritten.pop_front();
        }
        file.background_sync.request();
        match &mut self.shared_copy {
            Some(copy) => copy.write(self.session.path(), &self.project, &self.user_data),
            None => Ok(()),
        }
    }

    fn open_file(&mut self) -> Result<OpenFile> {
        let locked = self.session.lock(&self.project)?;
        let writer = Writer::new(locked, SigningKey::load(&self.user_data)?, &self.project, None)?;
        let path = self.session.path().to_owned();
        let project = self.project.clone();
        let syncer = Arc::new(Syncer {
            file: File::open(&path)?,
            folder: project.sessions(),
            is_folder_synced: AtomicBool::new(false),
        });
        Ok(OpenFile {
            writer,
            syncer: syncer.clone(),
            background_sync: BackgroundTask::start("sync the journal", move || Ok(syncer.sync()?)),
            // Reading a journal to its end caches its fold, if the cached one is far enough back.
            cache_fold: BackgroundTask::start("cache the journal's fold", move || {
                Reader::at_end(&path, &project).map(drop)
            }),
        })
    }
}

/// Makes a journal survive a power cut, without the recorder's lock.
struct Syncer {
    /// A second descriptor, so that a sync that is still running does not keep the session's file locked.
    file: File,
    folder: PathBuf,
    is_folder_synced: AtomicBool,
}

impl Syncer {
    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        if !self.is_folder_synced.load(Ordering::Acquire) {
            File::open(&self.folder)?.sync_all()?;
            self.is_folder_synced.store(true, Ordering::Release);
        }
        Ok(())
    }
}

/// A thread that runs one task on request, and ends when this is dropped.
struct BackgroundTask(SyncSender<()>);

impl BackgroundTask {
    fn start(purpose: &'static str, task: impl Fn() -> Result<()> + Send + 'static) -> Self {
        let (sender, requests) = mpsc::sync_channel(1);
        thread::spawn(move || {
            for () in requests {
                if let Err(error) = task() {
                    tracing::warn!("cannot {purpose}: {error:#}");
                }
            }
        });
        Self(sender)
    }

    fn request(&self) {
        // If the channel is full, the request that waits there covers this one too.
        let _ = self.0.try_send(());
    }
}
