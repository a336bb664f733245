//! Folds a journal on disk into state, starting from its cached fold where there is one.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::line_reader::{LineReader, RawLine};
use super::state::{Entry, State};
use super::{embedded_blobs, format};
use crate::protocol::{Block, Event, Record};
use crate::repo::{Blob, Hash, Project, Store, write_atomically};

pub(super) const EVENTS_PER_CACHED_FOLD: u64 = 2_000;

/// Reads a line of another tool's journal as events, which all get the given number.
pub type Translate = fn(&[u8], u64) -> Option<Vec<Record>>;

/// What a journal's lines add up to, as far as `last_line`. It is cached on disk, and can always be made again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Fold {
    /// `State` is not a stable format, so only the release that cached a fold uses it.
    pub release: String,
    pub state: State,
    pub last_line: LinePosition,
    pub lines: u64,
    pub damage: Option<Damage>,
    /// The offset of each embedded blob's line.
    pub embedded_blobs: BTreeMap<Hash, u64>,
    /// The blobs of another tool's lines are in memory only, so such a fold cannot be cached.
    pub has_translated_lines: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct LinePosition {
    pub start: u64,
    pub end: u64,
    pub hash: Hash,
}

/// The lines that could not be read.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Damage {
    count: u64,
    first_line: u64,
    first_cause: String,
}

pub(super) struct Decoded {
    pub records: Vec<Record>,
    pub is_translated: bool,
}

pub struct Reader {
    lines: LineReader,
    fold: Fold,
    translate: Translate,
    path: PathBuf,
    project_store: Store,
    /// The store of the project that wrote the journal, if the journal is still in that project's data folder.
    neighbouring_store: Store,
    cached_fold: PathBuf,
    is_torn: bool,
}

impl Reader {
    /// Starts before the first line.
    pub fn open(journal: &Path, project: &Project) -> Result<Self> {
        let lines = LineReader::open(journal)?;
        let path = journal.canonicalize()?;
        Ok(Self {
            lines,
            fold: Fold::default(),
            translate: |_, _| None,
            path: journal.to_owned(),
            project_store: project.store(),
            neighbouring_store: Store::new(path.ancestors().nth(2).unwrap_or(&path).join("content")),
            cached_fold: cached_fold_path(project, &path),
            is_torn: false,
        })
    }

    /// Opens the journal and reads all of it.
    pub fn at_end(journal: &Path, project: &Project) -> Result<Self> {
        let mut reader = Self::open(journal, project)?;
        reader.skip_to_cached_fold(|_| true);
        reader.read_to_end()?;
        Ok(reader)
    }

    /// Also reads the lines of other tools that `translate` knows.
    pub(super) fn translating(self, translate: Translate) -> Self {
        Self { translate, ..self }
    }

    pub(super) fn fold(&self) -> &Fold {
        &self.fold
    }

    /// Goes back to a fold that this reader had earlier.
    pub(super) fn rewind_to(&mut self, fold: Fold) {
        self.fold = fold;
    }

    /// The file, for looking at lines without folding them.
    pub(super) fn lines(&mut self) -> &mut LineReader {
        &mut self.lines
    }

    pub(super) fn skip_to_cached_fold(&mut self, is_useful: impl Fn(&Fold) -> bool) {
        if let Ok(bytes) = fs::read(&self.cached_fold)
            && let Ok(fold) = serde_json::from_slice::<Fold>(&bytes)
            && fold.release == env!("CARGO_PKG_VERSION")
            && is_useful(&fold)
            && self.has_line(fold.last_line)
        {
            self.fold = fold;
        }
    }

    /// Whether the file still has this line in this place. The chain then vouches for the lines before it.
    pub(super) fn has_line(&mut self, position: LinePosition) -> bool {
        if position.end == 0 {
            return true;
        }
        let Ok(lines) = self.lines.seek(position.start) else { return false };
        matches!(lines.next(), Ok(Some(line)) if line.hash() == position.hash)
    }

    pub(super) fn read_to_end(&mut self) -> Result<()> {
        let from = self.fold.lines;
        self.read_while(|_, _| true)?;
        if self.fold.lines - from >= EVENTS_PER_CACHED_FOLD / 2 && !self.fold.has_translated_lines {
            self.fold.release = env!("CARGO_PKG_VERSION").to_owned();
            if let Err(error) = write_atomically(&self.cached_fold, &serde_json::to_vec(&self.fold)?) {
                tracing::warn!("cannot cache a journal's fold in {}: {error}", self.cached_fold.display());
            }
        }
        Ok(())
    }

    /// `seq` is the number for the events of another tool's line.
    pub(super) fn decode(&self, line: &RawLine, seq: u64) -> Result<Decoded> {
        match format::decode(line.text()) {
            Ok(record) => Ok(Decoded { records: vec![record], is_translated: false }),
            Err(cause) => {
                let records = (self.translate)(line.text(), seq).ok_or(cause)?;
                Ok(Decoded { records, is_translated: true })
            }
        }
    }

    /// Folds lines for as long as `wanted`, which is given each line's offset and events, returns true.
    pub fn read_while(&mut self, mut wanted: impl FnMut(u64, &[Record]) -> bool) -> Result<()> {
        self.lines.resume_at(self.fold.last_line.end, self.fold.lines)?;
        self.is_torn = false;
        let mut last = None;
        while let Some(line) = self.lines.next()? {
            let decoded = self.decode(&line, self.fold.state.seq.saturating_add(1));
            if decoded.is_err() && !line.is_ended() {
                self.is_torn = true;
                break;
            }
            if !wanted(line.start(), decoded.as_ref().map_or(&[], |decoded| &decoded.records)) {
                break;
            }
            match decoded {
                Ok(decoded) => self.fold_line(line.start(), &decoded),
                Err(cause) => {
                    let first = Damage { count: 0, first_line: self.lines.count(), first_cause: cause.to_string() };
                    self.fold.damage.get_or_insert(first).count += 1;
                }
            }
            self.fold.lines = self.lines.count();
            last = Some(line);
        }
        if let Some(line) = last {
            self.fold.last_line = LinePosition { start: line.start(), end: line.end(), hash: line.hash() };
        }
        Ok(())
    }

    fn fold_line(&mut self, offset: u64, line: &Decoded) {
        self.fold.has_translated_lines |= line.is_translated;
        for record in &line.records {
            if let Event::Content { hash, .. } = record.event {
                self.fold.embedded_blobs.insert(hash, offset);
            }
            self.fold.state.apply(record);
        }
    }

    /// Loads a blob from the journal itself, or else from a store.
    pub fn load(&mut self, blob: &Blob) -> Result<()> {
        if let Some(offset) = self.fold.embedded_blobs.get(&blob.hash()).filter(|_| !blob.is_loaded())
            && let Some(line) = self.lines.seek(*offset)?.next()?
            && let Event::Content { zlib, .. } = format::decode(line.text())?.event
        {
            return embedded_blobs::extract(&zlib, blob);
        }
        self.neighbouring_store.load(blob).or_else(|_| self.project_store.load(blob))
    }

    /// The state so far, with its blobs loaded, and a sentence for each thing that could not be read.
    pub fn state(&mut self) -> (State, Vec<String>) {
        let mut state = State { journal: self.path.clone(), ..self.fold.state.clone() };
        let mut problems = Vec::new();
        if let Some(Damage { count, first_line, first_cause }) = &self.fold.damage {
            problems.push(format!(
                "{count} of the journal's lines cannot be read, first line {first_line} ({first_cause}). All the rest is restored; check the draft."
            ));
        }
        for (path, cause) in state.draft.load(|blob| self.load(blob)) {
            problems.push(format!("The draft of {path} is lost: {cause:#}. Ask for that change again."));
        }
        let blocks = state.conversation.iter().flat_map(|message| &message.blocks).chain(&state.queue);
        for cause in blocks.filter_map(Block::image).filter_map(|image| self.load(image).err()) {
            problems.push(format!("An attached image is lost: {cause:#}. Attach it again if the model needs it."));
        }
        // Whoever draws the draft should find its hunks ready.
        for change in state.draft.changes().chain(state.draft.history().commits().flat_map(|commit| &commit.changes)) {
            change.diff();
        }
        (state, problems)
    }

    /// The draft's files whose blobs are gone.
    pub fn lost_files(&mut self) -> Vec<(String, anyhow::Error)> {
        self.fold.state.draft.clone().load(|blob| self.load(blob))
    }

    pub fn last_hash(&self) -> Hash {
        self.fold.last_line.hash
    }

    /// Whether the file ends in part of a line.
    pub fn is_torn(&self) -> bool {
        self.is_torn
    }

    /// Fails if there were lines and none of them was an event.
    pub fn require_events(&self) -> Result<()> {
        if let Some(Damage { first_line, first_cause, .. }) = &self.fold.damage
            && self.fold.state.seq == 0
        {
            let path = self.path.display();
            bail!("{path} is not a journal that Galley can read: line {first_line} is no event ({first_cause})");
        }
        Ok(())
    }
}

/// Where the fold of the journal with this canonical path is cached.
pub(super) fn cached_fold_path(project: &Project, journal: &Path) -> PathBuf {
    project.cached_folds.join(Hash::of(journal.as_os_str().as_bytes()).to_string())
}

/// The state that a journal ends in, with its draft's contents loaded, and what could not be read.
pub fn read_state(journal: &Path, project: &Project) -> Result<(State, Vec<String>)> {
    Ok(Reader::at_end(journal, project)?.state())
}

/// A reader that has stopped just before event `seq`.
pub fn read_before(journal: &Path, project: &Project, seq: u64) -> Result<Reader> {
    let mut reader = Reader::open(journal, project)?;
    reader.skip_to_cached_fold(|fold| fold.state.seq < seq);
    reader.read_while(|_, records| records.iter().all(|record| record.seq < seq))?;
    Ok(reader)
}

/// The entries just before `seq`, for a pane that is scrolled past what the state holds.
pub fn entries_before(journal: &Path, project: &Project, seq: u64) -> Result<Vec<Arc<Entry>>> {
    Ok(read_before(journal, project, seq)?.fold.state.entries.into())
}
