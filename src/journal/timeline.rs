//! A journal that someone else may still be writing, and a place in it that can move. It takes no lock.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::describe::{describe, first_line};
use super::format;
use super::line_reader::{LineReader, RawLine};
use super::reader::{Fold, Reader, Translate};
use super::state::State;
use crate::draft::{Draft, Write};
use crate::protocol::{Event, Level, Record};
use crate::repo::Project;

/// How many events are listed on each side of the selected one.
const ROWS_AROUND: usize = 100;
/// Going back starts from the nearest of a few folds that were saved on the way forward.
const LINES_PER_SAVED_FOLD: u64 = 500;
const SAVED_FOLDS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    /// To the nearest event whose description has this text, in any letter case. If none has, the place stays.
    Find {
        text: String,
        forward: bool,
    },
    By(isize),
    ToStart,
    /// To the end, and from then on to each new event.
    ToEnd,
    ToggleFollow,
}

/// One event in the timeline's list.
pub struct Row {
    pub at: Timestamp,
    pub level: Option<Level>,
    pub label: String,
    /// `None` for a damaged line.
    pub(super) record: Option<Record>,
}

/// The journal as it stood at one event.
#[derive(Default)]
pub struct TimelineView {
    pub state: State,
    /// The events around the selected one, oldest first.
    pub rows: Vec<Row>,
    pub selected: usize,
    /// The selected event in full.
    pub detail: String,
    pub following: bool,
    pub problems: Vec<String>,
}

/// What tells that a file has changed or was replaced.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

pub struct Timeline {
    path: PathBuf,
    project: Project,
    translate: Translate,
    reader: Option<Reader>,
    seen: Option<FileVersion>,
    saved_folds: VecDeque<Fold>,
    following: bool,
}

impl Timeline {
    pub fn new(path: PathBuf, project: Project, translate: Translate) -> Self {
        Self { path, project, translate, reader: None, seen: None, saved_folds: VecDeque::new(), following: true }
    }

    /// Fails if the file cannot be read now. Otherwise a timeline waits for its file to appear.
    pub fn require_file(&self) -> Result<()> {
        LineReader::open(&self.path).map(drop)
    }

    /// Catches up with the file, and returns whether it had changed. A file that is gone stays as it was last seen.
    pub fn refresh(&mut self) -> Result<bool> {
        let Ok(file) = fs::metadata(&self.path) else { return Ok(false) };
        let now = FileVersion { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) };
        let earlier = self.seen.replace(now);
        if earlier == Some(now) {
            return Ok(false);
        }
        let is_same_file = earlier.is_some_and(|earlier| earlier.inode == now.inode);
        let has_only_grown =
            is_same_file && self.reader.as_mut().is_some_and(|reader| reader.has_line(reader.fold().last_line));
        let reader = match self.reader.take() {
            Some(reader) if has_only_grown => reader,
            _ => {
                self.saved_folds.clear();
                self.following = true;
                let mut reader = Reader::open(&self.path, &self.project)?.translating(self.translate);
                reader.skip_to_cached_fold(|_| true);
                reader
            }
        };
        let reader = self.reader.insert(reader);
        if self.following {
            reader.read_to_end()?;
        }
        reader.require_events()?;
        Ok(true)
    }

    pub fn go(&mut self, movement: Move) -> Result<()> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let here = reader.fold().last_line;
        // The offset of the line to stop at; `None` to follow the end.
        let target = match movement {
            Move::Find { text, forward: true } => Some(find_after(reader, &text)?.unwrap_or(here.start)),
            Move::Find { text, forward: false } => Some(find_before(reader, &text)?.unwrap_or(here.start)),
            Move::ToggleFollow if self.following => Some(here.start),
            Move::ToggleFollow | Move::ToEnd => None,
            Move::ToStart => Some(lines_after(reader, 0, 1)?.first().map_or(0, RawLine::start)),
            Move::By(steps @ ..0) => {
                let lines = lines_before(reader, here.start, steps.unsigned_abs())?;
                Some(lines.last().map_or(here.start, RawLine::start))
            }
            Move::By(steps) => {
                let steps = steps.unsigned_abs();
                lines_after(reader, here.end, steps)?.get(steps.saturating_sub(1)).map(RawLine::start)
            }
        };
        self.following = target.is_none();
        let Some(target) = target else {
            let reached = reader.fold().lines;
            reader.skip_to_cached_fold(|fold| fold.lines > reached);
            return reader.read_to_end();
        };
        if target < here.start {
            self.saved_folds.retain(|fold| fold.last_line.start <= target);
            reader.rewind_to(self.saved_folds.back().cloned().unwrap_or_default());
            if self.saved_folds.is_empty() {
                reader.skip_to_cached_fold(|fold| fold.last_line.start <= target);
            }
        }
        loop {
            let mut count = 0;
            reader.read_while(|start, _| {
                count += 1;
                start <= target && count <= LINES_PER_SAVED_FOLD
            })?;
            if count <= LINES_PER_SAVED_FOLD {
                return Ok(());
            }
            self.saved_folds.push_back(reader.fold().clone());
            self.saved_folds.drain(..self.saved_folds.len().saturating_sub(SAVED_FOLDS));
        }
    }

    pub fn view(&mut self) -> Result<TimelineView> {
        let Some(reader) = &mut self.reader else {
            let problems = vec![format!("Waiting for {} to appear.", self.path.display())];
            return Ok(TimelineView { following: true, problems, ..TimelineView::default() });
        };
        let (mut state, problems) = reader.state();
        if state.draft.is_empty() {
            state.draft = last_apply(reader, &state.last_writes);
        }
        let end = reader.fold().last_line.end;
        let mut lines = lines_before(reader, end, ROWS_AROUND + 1)?;
        let selected = lines.len().saturating_sub(1);
        let detail = lines.first().map(|line| detail(reader, line)).unwrap_or_default();
        lines.reverse();
        lines.extend(lines_after(reader, end, ROWS_AROUND)?);
        let rows = lines.iter().map(|line| row(reader, line)).collect();
        Ok(TimelineView { state, rows, selected, detail, following: self.following, problems })
    }

    /// The last whole event, as `exec --json` prints it or as another tool wrote it. Reads nothing before it.
    pub fn last_event(&self) -> Result<Option<Value>> {
        let mut lines = LineReader::open(&self.path)?;
        let mut end = lines.length()?;
        while let Some(raw) = lines.before(end)? {
            let mut json: Value = serde_json::from_slice(raw.text()).unwrap_or_default();
            if let Ok(record) = format::decode(raw.text()) {
                return Ok(Some(format::with_seq_and_time(json["event"].take(), &record)));
            }
            if (self.translate)(raw.text(), 0).is_some() {
                return Ok(Some(json));
            }
            end = raw.start();
        }
        Ok(None)
    }
}

/// With no draft to show, the Diff pane shows what was last applied.
fn last_apply(reader: &mut Reader, writes: &[Write]) -> Draft {
    let is_stored =
        |write: &&Write| write.old.iter().chain(&write.new).all(|version| reader.load(&version.content).is_ok());
    let mut draft = Draft::from_writes(writes.iter().filter(is_stored).cloned().collect());
    draft.accept_all();
    draft
}

/// An embedded blob is not listed, nor is a last line that is still being written.
fn is_listed(reader: &Reader, line: &RawLine) -> bool {
    !format::is_content(line.text()) && (line.is_ended() || reader.decode(line, 0).is_ok())
}

/// Up to `count` listed lines that start before `end`, nearest first.
fn lines_before(reader: &mut Reader, mut end: u64, count: usize) -> Result<Vec<RawLine>> {
    let mut found = Vec::new();
    while found.len() < count
        && let Some(line) = reader.lines().before(end)?
    {
        end = line.start();
        if is_listed(reader, &line) {
            found.push(line);
        }
    }
    Ok(found)
}

/// Up to `count` listed lines from `start` on.
fn lines_after(reader: &mut Reader, start: u64, count: usize) -> Result<Vec<RawLine>> {
    let mut found = Vec::new();
    reader.lines().seek(start)?;
    while found.len() < count
        && let Some(line) = reader.lines().next()?
    {
        if is_listed(reader, &line) {
            found.push(line);
        }
    }
    Ok(found)
}

/// The offset of the next line that mentions `text`.
fn find_after(reader: &mut Reader, text: &str) -> Result<Option<u64>> {
    let start = reader.fold().last_line.end;
    reader.lines().seek(start)?;
    while let Some(line) = reader.lines().next()? {
        if mentions(reader, &line, text) {
            return Ok(Some(line.start()));
        }
    }
    Ok(None)
}

/// The offset of the nearest earlier line that mentions `text`.
fn find_before(reader: &mut Reader, text: &str) -> Result<Option<u64>> {
    let mut end = reader.fold().last_line.start;
    while let Some(line) = reader.lines().before(end)? {
        if mentions(reader, &line, text) {
            return Ok(Some(line.start()));
        }
        end = line.start();
    }
    Ok(None)
}

fn mentions(reader: &Reader, line: &RawLine, text: &str) -> bool {
    first_record(reader, line)
        .is_some_and(|record| describe(&record.event).to_lowercase().contains(&text.to_lowercase()))
}

fn first_record(reader: &Reader, line: &RawLine) -> Option<Record> {
    reader.decode(line, 0).ok()?.records.into_iter().next()
}

fn row(reader: &Reader, line: &RawLine) -> Row {
    let Some(record) = first_record(reader, line) else {
        let label = "a damaged line".to_owned();
        return Row { at: Timestamp::UNIX_EPOCH, level: Some(Level::Error), label, record: None };
    };
    let level = match &record.event {
        Event::Notice { level, .. } => Some(*level),
        Event::CallFinished { result, .. } if !result.ok => Some(Level::Error),
        Event::Unknown { .. } => Some(Level::Warning),
        _ => None,
    };
    let label = first_line(&describe(&record.event)).unwrap_or_default();
    Row { at: record.at, level, label, record: Some(record) }
}

fn detail(reader: &Reader, line: &RawLine) -> String {
    let whole = match serde_json::from_slice::<Value>(line.text()) {
        Ok(json) => format!("{json:#}"),
        Err(_) => String::from_utf8_lossy(line.text()).into_owned(),
    };
    let description = first_record(reader, line).map(|record| describe(&record.event)).unwrap_or_default();
    format!("{description}\n\n{whole}").trim_start().to_owned()
}
