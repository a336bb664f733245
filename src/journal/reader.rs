//! Folds a journal on disk into state, from its latest summary where there is one.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::lines::{Lines, RawLine};
use super::{Entry, State, carried, line};
use crate::protocol::{Block, Event, Record};
use crate::repo::{Blob, Hash, Project, RelPath, Store, write_atomically};

pub(super) const EVENTS_PER_SUMMARY: u64 = 2_000;

/// Reads a line of another tool's journal as events, which all get the given number.
pub type Translate = fn(&[u8], u64) -> Option<Vec<Record>>;

/// What the lines up to some place add up to. Saved, it is a summary: a short cut that can always be made again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Fold {
    /// State's shape is not a stable format, so only the release that wrote a summary uses it.
    release: String,
    pub state: State,
    /// Where the last line starts and ends, and its hash.
    pub last_line: (u64, u64, Hash),
    pub lines: u64,
    /// How many lines could not be read, and the first one's number and fault.
    damaged: Option<(u64, u64, String)>,
    /// Where each content that the journal carries is.
    pub carried: BTreeMap<Hash, u64>,
    /// What is read from another tool's line is in memory only, so it cannot be summarised.
    translated: bool,
}

pub struct Reader {
    pub(super) lines: Lines,
    pub(super) fold: Fold,
    pub(super) translate: Translate,
    path: PathBuf,
    stores: [Store; 2],
    summary: PathBuf,
    /// The file ends in part of a line.
    torn: bool,
}

impl Reader {
    /// Starts at the top. Contents come from the journal itself, the project's store, or the one it was kept with.
    pub fn open(journal: &Path, project: &Project) -> Result<Self> {
        let lines = Lines::open(journal)?;
        let path = journal.canonicalize()?;
        let beside = Store::new(path.ancestors().nth(2).unwrap_or(&path).join("content"));
        Ok(Self {
            lines,
            fold: Fold::default(),
            translate: |_, _| None,
            stores: [project.store(), beside],
            summary: summary_path(project, &path),
            path: journal.to_owned(),
            torn: false,
        })
    }

    /// Opens the journal and reads all of it.
    pub fn at_end(journal: &Path, project: &Project) -> Result<Self> {
        let mut reader = Self::open(journal, project)?;
        reader.skip_to_summary(|_| true);
        reader.read_to_end()?;
        Ok(reader)
    }

    pub(super) fn skip_to_summary(&mut self, is_useful: impl Fn(&Fold) -> bool) {
        let summary = fs::read(&self.summary).ok().and_then(|bytes| serde_json::from_slice::<Fold>(&bytes).ok());
        if let Some(fold) = summary.filter(|fold| fold.release == env!("CARGO_PKG_VERSION") && is_useful(fold))
            && self.has_line(fold.last_line)
        {
            self.fold = fold;
        }
    }

    /// Whether the file still has this line in this place. Its chain then vouches for those before it.
    pub(super) fn has_line(&mut self, (start, end, hash): (u64, u64, Hash)) -> bool {
        end == 0
            || self
                .lines
                .seek(start)
                .is_ok_and(|lines| lines.next().is_ok_and(|line| line.is_some_and(|line| line.hash() == hash)))
    }

    pub(super) fn read_to_end(&mut self) -> Result<()> {
        let from = self.fold.lines;
        self.read_while(|_, _| true)?;
        if self.fold.lines - from >= EVENTS_PER_SUMMARY / 2 && !self.fold.translated {
            self.fold.release = env!("CARGO_PKG_VERSION").to_owned();
            let _ = write_atomically(&self.summary, &serde_json::to_vec(&self.fold)?);
        }
        Ok(())
    }

    pub(super) fn decode(&self, line: &RawLine, seq: u64) -> Result<(Vec<Record>, bool)> {
        match line::decode(line.text()) {
            Ok(record) => Ok((vec![record], false)),
            Err(cause) => (self.translate)(line.text(), seq).map(|records| (records, true)).ok_or(cause),
        }
    }

    /// Folds lines for as long as `wanted` says so, given each one's offset and events.
    pub fn read_while(&mut self, mut wanted: impl FnMut(u64, &[Record]) -> bool) -> Result<()> {
        self.lines.seek(self.fold.last_line.1)?.count = self.fold.lines;
        self.torn = false;
        let mut last = None;
        while let Some(line) = self.lines.next()? {
            match self.decode(&line, self.fold.state.seq.saturating_add(1)) {
                Err(_) if !line.is_ended() => {
                    self.torn = true;
                    break;
                }
                Err(_) if !wanted(line.start, &[]) => break,
                Err(cause) => self.fold.damaged.get_or_insert((0, self.lines.count, cause.to_string())).0 += 1,
                Ok((records, _)) if !wanted(line.start, &records) => break,
                Ok((records, translated)) => {
                    self.fold.translated |= translated;
                    for record in &records {
                        if let Event::Content { hash, .. } = record.event {
                            self.fold.carried.insert(hash, line.start);
                        }
                        self.fold.state.apply(record);
                    }
                }
            }
            self.fold.lines = self.lines.count;
            last = Some(line);
        }
        self.fold.last_line = last.map_or(self.fold.last_line, |line| (line.start, line.end(), line.hash()));
        Ok(())
    }

    pub fn load(&mut self, blob: &Blob) -> Result<()> {
        if let Some(offset) = self.fold.carried.get(&blob.hash()).filter(|_| !blob.is_loaded())
            && let Some(line) = self.lines.seek(*offset)?.next()?
            && let Event::Content { zlib, .. } = line::decode(line.text())?.event
        {
            return carried::unpack(&zlib, blob);
        }
        self.stores[1].load(blob).or_else(|_| self.stores[0].load(blob))
    }

    /// The state so far, with its contents loaded, and what could not be read.
    pub fn state(&mut self) -> (State, Vec<String>) {
        let mut state = State { journal: self.path.clone(), ..self.fold.state.clone() };
        let mut problems = Vec::from_iter(self.fold.damaged.as_ref().map(|(count, number, cause)| {
            format!("{count} of the journal's lines cannot be read, first line {number} ({cause}). All the rest is restored; check the draft.")
        }));
        for (path, cause) in state.draft.load(|blob| self.load(blob)) {
            problems.push(format!("The draft of {path} is lost: {cause:#}. Ask for that change again."));
        }
        let blocks = state.conversation.iter().flat_map(|message| &message.blocks).chain(&state.queue);
        for cause in blocks.filter_map(Block::image).filter_map(|image| self.load(image).err()) {
            problems.push(format!("An attached image is lost: {cause:#}. Attach it again if the model needs it."));
        }
        // Whoever draws the draft should find its hunks ready.
        state.draft.tally();
        (state, problems)
    }

    /// The draft's files whose contents are no longer to be had.
    pub fn lost_files(&mut self) -> Vec<(RelPath, anyhow::Error)> {
        self.fold.state.draft.clone().load(|blob| self.load(blob))
    }

    pub fn last_hash(&self) -> Hash {
        self.fold.last_line.2
    }

    pub fn is_torn(&self) -> bool {
        self.torn
    }

    /// Fails if there were lines and none of them was an event.
    pub fn require_events(&self) -> Result<()> {
        match &self.fold.damaged {
            Some((_, number, cause)) if self.fold.state.seq == 0 => {
                bail!(
                    "{} is not a journal that Galley can read: line {number} is no event ({cause})",
                    self.path.display()
                )
            }
            _ => Ok(()),
        }
    }
}

/// Where the summary of the journal with this canonical path is cached.
pub(super) fn summary_path(project: &Project, journal: &Path) -> PathBuf {
    project.summaries.join(Hash::of(journal.as_os_str().as_bytes()).to_string())
}

/// The state that a journal ends in, with its draft's contents loaded, and what could not be read.
pub fn read_state(journal: &Path, project: &Project) -> Result<(State, Vec<String>)> {
    Ok(Reader::at_end(journal, project)?.state())
}

/// A reader that has stopped just before event `seq`.
pub fn read_before(journal: &Path, project: &Project, seq: u64) -> Result<Reader> {
    let mut reader = Reader::open(journal, project)?;
    reader.skip_to_summary(|fold| fold.state.seq < seq);
    reader.read_while(|_, records| records.iter().all(|record| record.seq < seq))?;
    Ok(reader)
}

/// The entries just before `seq`, for a pane that is scrolled past what the state holds.
pub fn entries_before(journal: &Path, project: &Project, seq: u64) -> Result<Vec<Arc<Entry>>> {
    Ok(read_before(journal, project, seq)?.fold.state.entries.into())
}
