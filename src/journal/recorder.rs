//! The one way in which anything happens in a session: an event is written, folded, and then shown.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::Result;
use jiff::Timestamp;

use super::reader::{Summary, summary_path};
use super::writer::Writer;
use super::{Event, Level, MAIN_AGENT, Record, SessionFile, SigningKey, State, Transient, read_state};
use crate::repo::Project;

const EVENTS_PER_SUMMARY: u64 = 2_000;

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
    sink: Sink,
    project: Project,
    user_data: PathBuf,
    session: SessionFile,
    writer: Option<(Writer, SyncSender<()>)>,
    /// Events from before the first piece of work, or that the disk refused. They are written when it can be done.
    unwritten: VecDeque<Arc<Record>>,
    has_work: bool,
    failing: bool,
}

impl Recorder {
    /// Starts a new session, or restores the one in `session`.
    pub fn open(project: &Project, user_data: PathBuf, session: SessionFile, sink: Sink) -> Self {
        let (version, id) = (env!("CARGO_PKG_VERSION").to_owned(), session.id.clone());
        let restored = session.exists().then(|| read_state(&session.path, &project.store()));
        let shared = Shared {
            state: State::default(),
            sink,
            project: project.clone(),
            user_data,
            has_work: session.exists(),
            session,
            writer: None,
            unwritten: VecDeque::new(),
            failing: false,
        };
        let recorder = Self { agent: MAIN_AGENT.into(), shared: Arc::new(Mutex::new(shared)) };
        let Some(restored) = restored else {
            recorder.emit(Event::SessionStarted { id, version });
            return recorder;
        };
        let (state, problems) = restored.unwrap_or_else(|error| (State::default(), vec![format!("{error:#}")]));
        recorder.emit(Transient::Restored(Box::new(State { session: id, ..state })));
        recorder.emit(Event::SessionResumed { version });
        problems.into_iter().for_each(|problem| recorder.notice(Level::Warning, problem));
        recorder
    }

    /// Gives the event's number. A lasting event is in the file, and so outlives this process, before anyone sees it.
    pub fn emit(&self, event: impl Into<Event>) -> u64 {
        self.lock().emit(&self.agent, event.into())
    }

    /// Emits what `decide` makes of the state, with no other event in between.
    pub fn emit_from(&self, decide: impl FnOnce(&State) -> Option<Event>) -> bool {
        let mut shared = self.lock();
        decide(&shared.state).map(|event| shared.emit(&self.agent, event)).is_some()
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.emit(Event::notice(level, text));
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.lock().state)
    }

    /// Returns once all events so far would survive a power cut. Otherwise that follows a moment after each.
    pub fn sync(&self) {
        let file = self.lock().writer.as_ref().and_then(|(writer, _)| writer.file.try_clone().ok());
        let _ = file.map(|file| file.sync_data());
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shared {
    fn emit(&mut self, agent: &Arc<str>, event: Event) -> u64 {
        let lasting = !matches!(event, Event::Transient(_));
        let record = Arc::new(Record {
            seq: self.state.seq.saturating_add(lasting.into()),
            at: Timestamp::now(),
            agent: agent.clone(),
            event,
        });
        let mut failure = None;
        if lasting {
            self.has_work |= record.event.is_work();
            self.unwritten.push_back(record.clone());
            failure = self.write().err();
        }
        self.state.apply(&record);
        (self.sink)(record.clone());
        match failure {
            Some(error) if !self.failing => {
                self.failing = true;
                let text = format!(
                    "This session is not being saved: {error:#}. Free some space or mend that, and Galley catches up by itself."
                );
                self.emit(agent, Event::notice(Level::Error, text));
            }
            None if lasting => {
                self.failing = false;
                if record.seq.is_multiple_of(EVENTS_PER_SUMMARY) {
                    let _ = self.summarise();
                }
            }
            _ => {}
        }
        record.seq
    }

    fn write(&mut self) -> Result<()> {
        if self.has_work && self.writer.is_none() {
            let writer = Writer::new(self.session.lock(&self.project)?, SigningKey::load(&self.user_data)?)?;
            let syncs = sync_in_background(writer.file.try_clone()?);
            self.writer = Some((writer, syncs));
        }
        let Some((writer, syncs)) = &mut self.writer else { return Ok(()) };
        while let Some(record) = self.unwritten.front() {
            self.project.store().save(record.event.blobs())?;
            writer.append(record)?;
            self.unwritten.pop_front();
        }
        // A sync that is already waiting covers these lines too.
        let _ = syncs.try_send(());
        Ok(())
    }

    fn summarise(&self) -> Result<()> {
        let Some((writer, _)) = &self.writer else { return Ok(()) };
        let summary =
            Summary { release: env!("CARGO_PKG_VERSION").to_owned(), line: writer.last_line, state: &self.state };
        let partial = self.session.path.with_extension("partial");
        fs::write(&partial, serde_json::to_vec(&summary)?)?;
        Ok(fs::rename(partial, summary_path(&self.session.path))?)
    }
}

fn sync_in_background(file: File) -> SyncSender<()> {
    let (requests, waiting) = mpsc::sync_channel(1);
    thread::spawn(move || waiting.iter().for_each(|()| drop(file.sync_data())));
    requests
}
