//! The file that `--journal` names: a copy of the session's journal that is fit to be passed on.
//!
//! It has the same events under the same numbers, scrubbed, and embeds the blobs that they name.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::describe::NAMED_PATHS;
use super::embedded_blobs::embed;
use super::reader::{Fold, Reader};
use super::scrub::Scrubber;
use super::scrub_events::EventScrubber;
use super::signing::SigningKey;
use super::writer::{Writer, open_for_appending};
use crate::protocol::{Event, Level, Record};
use crate::repo::{Hash, Project, RelPath};
use crate::text::list_names;

pub(super) struct SharedCopy {
    path: PathBuf,
    scrubber: EventScrubber,
    embedded: BTreeSet<Hash>,
    /// The paths whose changes are left out, of which the user has been told.
    withheld: BTreeSet<RelPath>,
    /// Why the task's history is left out, if it is.
    history_withheld: Option<String>,
    writer: Option<Writer>,
    /// Scrubbed records that the file does not have yet.
    unwritten: VecDeque<Record>,
}

/// An event as the copy will have it.
pub(super) struct Scrubbed {
    pub event: Event,
    /// What must be recorded before it: its blobs, and a warning of what was left out.
    pub preceding: Vec<Event>,
    /// Why the history is left out, if the event changes one that is.
    pub history_withheld: Option<String>,
}

impl SharedCopy {
    /// `earlier` is what the session's own journal holds so far.
    pub fn new(path: PathBuf, project: &Project, earlier: Option<&Fold>) -> Self {
        let mut scrubber = EventScrubber::new(Scrubber::without_settings(project));
        let mut embedded = BTreeSet::new();
        if let Some(fold) = earlier {
            embedded.extend(fold.embedded_blobs.keys());
            scrubber.learn_draft(&fold.state.draft);
            for entry in &fold.state.entries {
                scrubber.learn(entry);
            }
        }
        Self {
            path,
            scrubber,
            embedded,
            withheld: BTreeSet::new(),
            history_withheld: None,
            writer: None,
            unwritten: VecDeque::new(),
        }
    }

    pub fn set_scrubber(&mut self, scrubber: Scrubber) {
        self.scrubber.set_scrubber(scrubber);
    }

    /// Returns a function that does the slow part of `scrub` without this copy, and so without the recorder's lock.
    /// It is for events with blobs, which need nothing that the scrubber learns from them.
    pub fn scrub_ahead(&self) -> impl FnOnce(&Event) -> Scrubbed + use<> {
        let scrubber = self.scrubber.clone();
        let embedded = self.embedded.clone();
        move |event| with_blobs(scrubber.event_with_reason(event), &embedded)
    }

    /// Scrubs a record that is about to be emitted. `ahead` is what `scrub_ahead` made of it.
    ///
    /// Nothing precedes a `CallStarted`, so the number under which the scrubber notes the call stays right.
    pub fn scrub(&mut self, record: &Record, ahead: Option<Scrubbed>) -> Scrubbed {
        self.scrubber.take_note(record);
        let mut scrubbed =
            ahead.unwrap_or_else(|| with_blobs(self.scrubber.event_with_reason(&record.event), &self.embedded));
        mark_as_copy(&mut scrubbed.event);
        scrubbed.preceding.retain(|event| match event {
            Event::Content { hash, .. } => self.embedded.insert(*hash),
            _ => true,
        });
        if let (Event::DraftChanged { delta: whole }, Event::DraftChanged { delta }) = (&record.event, &scrubbed.event)
        {
            let left_out = delta.dropped.iter().skip(whole.dropped.len());
            let untold: Vec<&RelPath> = left_out.filter(|path| self.withheld.insert((*path).clone())).collect();
            if !untold.is_empty() {
                let journal = self.path.display();
                let names = list_names(untold, NAMED_PATHS);
                let text = format!("{journal} leaves out the change to {names}: it is ignored, hidden or secret.");
                scrubbed.preceding.push(Event::notice(Level::Warning, text));
            }
            if delta.git.is_some() && scrubbed.history_withheld != self.history_withheld {
                self.history_withheld.clone_from(&scrubbed.history_withheld);
                if let Some(reason) = &self.history_withheld {
                    let text = format!("{} leaves out the task's git history, since {reason}.", self.path.display());
                    scrubbed.preceding.push(Event::notice(Level::Warning, text));
                }
            }
        }
        scrubbed
    }

    pub fn push(&mut self, record: Record) {
        self.unwritten.push_back(record);
    }

    /// Appends the unwritten records. `journal` is the session's own, which has all of them already.
    pub fn write(&mut self, journal: &Path, project: &Project, user_data: &Path) -> Result<()> {
        if self.writer.is_none() {
            let file =
                open_for_appending(&self.path).with_context(|| format!("cannot open {}", self.path.display()))?;
            let writer = Writer::new(file, SigningKey::load(user_data)?, project, None)?;
            self.catch_up(writer.last_seq(), journal, project)?;
            self.writer = Some(writer);
        }
        let Some(writer) = &mut self.writer else { return Ok(()) };
        while let Some(record) = self.unwritten.front() {
            if record.seq > writer.last_seq() {
                writer.append(record).with_context(|| format!("cannot add to {}", self.path.display()))?;
            }
            self.unwritten.pop_front();
        }
        Ok(())
    }

    /// Queues the events after `last_seq` that reached the session's own journal, but not the copy, before a crash.
    fn catch_up(&mut self, last_seq: u64, journal: &Path, project: &Project) -> Result<()> {
        let missing = last_seq.saturating_add(1)..self.unwritten.front().map_or(0, |record| record.seq);
        if missing.is_empty() {
            return Ok(());
        }
        let mut records = Vec::new();
        let mut reader = Reader::open(journal, project)?;
        reader.read_while(|_, read| {
            records.extend(read.iter().filter(|record| missing.contains(&record.seq)).cloned());
            true
        })?;
        let mut scrubbed = VecDeque::new();
        // These records are older than what the copy's own scrubber has seen.
        let mut scrubber = self.scrubber.clone();
        for record in records {
            for blob in record.event.blobs() {
                if let Err(error) = reader.load(blob) {
                    tracing::warn!("a blob of event {} is lost to the shared copy: {error:#}", record.seq);
                }
            }
            let mut record = scrubber.record(&record);
            mark_as_copy(&mut record.event);
            scrubbed.push_back(record);
        }
        scrubbed.append(&mut self.unwritten);
        self.unwritten = scrubbed;
        Ok(())
    }

    /// `None` before the first write.
    pub fn file(&self) -> Option<&File> {
        self.writer.as_ref().map(Writer::file)
    }
}

/// A journal is known by its first line, so the copy must differ there from the session's own.
fn mark_as_copy(event: &mut Event) {
    if let Event::SessionStarted { version, .. } = event {
        version.push_str("+scrubbed");
    }
}

/// Puts a `Content` event before a scrubbed `event` for each of its blobs that is not `embedded` yet.
fn with_blobs((event, history_withheld): (Event, Option<String>), embedded: &BTreeSet<Hash>) -> Scrubbed {
    let mut seen = BTreeSet::new();
    let mut preceding = Vec::new();
    for blob in event.blobs() {
        if !embedded.contains(&blob.hash()) && seen.insert(blob.hash()) {
            match embed(blob) {
                Ok(content) => preceding.push(content),
                Err(error) => tracing::warn!("cannot embed a blob in the shared copy: {error}"),
            }
        }
    }
    Scrubbed { event, preceding, history_withheld }
}
