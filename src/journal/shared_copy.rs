//! The file that `--journal` names: a copy of the session's journal that is fit to be passed on.
//!
//! It has the same events under the same numbers, scrubbed, and carries the contents that they name.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::writer::{Writer, open_for_appending};
use super::{EventScrubber, Reader, Scrubber, SigningKey, State, carried};
use crate::protocol::{Event, Record};
use crate::repo::{Hash, Project, RelPath};

pub(super) struct SharedCopy {
    path: PathBuf,
    scrubber: EventScrubber,
    carried: BTreeSet<Hash>,
    withheld: BTreeSet<RelPath>,
    writer: Option<Writer>,
    /// Scrubbed records that the file does not have yet.
    unwritten: VecDeque<Record>,
}

/// An event as the copy will have it, and what must be recorded before it.
pub(super) struct Prepared {
    pub before: Vec<Event>,
    pub event: Event,
}

impl SharedCopy {
    /// `state` and `carried` are what the session's own journal holds so far.
    pub fn new(path: PathBuf, project: &Project, state: &State, carried: BTreeSet<Hash>) -> Self {
        let mut scrubber = EventScrubber::new(Scrubber::without_settings(project));
        for entry in &state.entries {
            scrubber.learn(entry);
        }
        Self { path, scrubber, carried, withheld: BTreeSet::new(), writer: None, unwritten: VecDeque::new() }
    }

    pub fn set_scrubber(&mut self, scrubber: Scrubber) {
        self.scrubber.set_scrubber(scrubber);
    }

    /// Scrubs a record that is about to be emitted. Nothing comes before a call's start, whose number so holds.
    pub fn prepare(&mut self, record: &Record) -> Prepared {
        let event = self.scrub(record).event;
        let fresh = event.blobs().into_iter().filter(|blob| self.carried.insert(blob.hash()));
        let mut before: Vec<Event> = fresh.flat_map(carried::pack).collect();
        if let (Event::DraftChanged { delta: whole }, Event::DraftChanged { delta }) = (&record.event, &event) {
            let left_out = delta.dropped.iter().skip(whole.dropped.len());
            let fresh: Vec<&RelPath> = left_out.filter(|path| self.withheld.insert((*path).clone())).collect();
            if !fresh.is_empty() {
                let journal = self.path.display();
                let names = super::describe::few_paths(fresh.into_iter());
                let text = format!("{journal} leaves out the change to {names}: it is ignored, hidden or secret.");
                before.push(Event::notice(crate::protocol::Level::Warning, text));
            }
        }
        Prepared { before, event }
    }

    fn scrub(&mut self, record: &Record) -> Record {
        let mut record = self.scrubber.record(record);
        // A journal is known by its first line, so the copy must differ there from the session's own.
        if let Event::SessionStarted { version, .. } = &mut record.event {
            version.push_str("+scrubbed");
        }
        record
    }

    pub fn push(&mut self, record: Record) {
        self.unwritten.push_back(record);
    }

    /// Writes what waits. `journal` is the session's own, which has all of that already.
    pub fn write(&mut self, journal: &Path, project: &Project, user_data: &Path) -> Result<()> {
        if self.writer.is_none() {
            let file =
                open_for_appending(&self.path).with_context(|| format!("cannot open {}", self.path.display()))?;
            let writer = Writer::new(file, SigningKey::load(user_data)?, project, None)?;
            self.catch_up(writer.last_seq, journal, project)?;
            self.writer = Some(writer);
        }
        let Some(writer) = &mut self.writer else { return Ok(()) };
        while let Some(record) = self.unwritten.front() {
            if record.seq > writer.last_seq {
                writer.append(record).with_context(|| format!("cannot add to {}", self.path.display()))?;
            }
            self.unwritten.pop_front();
        }
        Ok(())
    }

    /// Queues the events that a crash kept from the copy, which ends at `last_seq`.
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
        for record in records {
            record.event.blobs().into_iter().for_each(|blob| drop(reader.load(blob)));
            scrubbed.push_back(self.scrub(&record));
        }
        scrubbed.append(&mut self.unwritten);
        self.unwritten = scrubbed;
        Ok(())
    }

    pub fn sync(&self) -> std::io::Result<()> {
        self.writer.as_ref().map_or(Ok(()), |writer| writer.file.sync_data())
    }
}
