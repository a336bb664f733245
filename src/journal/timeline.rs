//! A journal that someone else may still be writing, and a place in it that can move. It takes no lock.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::lines::{Lines, RawLine};
use super::reader::Fold;
use super::{Reader, State, Translate, line};
use crate::draft::{Draft, Write};
use crate::protocol::{Event, Level, Record};
use crate::repo::Project;

/// How many events are described on each side of the selected one.
const WINDOW: usize = 100;
/// Going back starts from the nearest of a few folds that were kept on the way forward.
const LINES_PER_MARK: u64 = 500;
const MARKS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    /// To the nearest event whose words have this text, in any letter case. Without one, the place stays.
    Find {
        text: String,
        forward: bool,
    },
    By(isize),
    ToStart,
    /// And stay there as the journal grows.
    ToEnd,
    ToggleFollow,
}

pub struct Moment {
    pub at: Timestamp,
    pub level: Option<Level>,
    pub label: String,
    /// `None` for a damaged line.
    pub(super) record: Option<Record>,
}

/// The journal as it stood at one event.
#[derive(Default)]
pub struct View {
    pub state: State,
    /// The events around the selected one, oldest first.
    pub moments: Vec<Moment>,
    pub selected: usize,
    /// All of the selected event.
    pub detail: String,
    pub following: bool,
    pub problems: Vec<String>,
}

pub struct Timeline {
    path: PathBuf,
    project: Project,
    translate: Translate,
    reader: Option<Reader>,
    /// The file's identity, size and time when it was last looked at.
    seen: Option<(u64, u64, i64, i64)>,
    marks: VecDeque<Fold>,
    following: bool,
}

impl Timeline {
    pub fn new(path: PathBuf, project: Project, translate: Translate) -> Self {
        Self { path, project, translate, reader: None, seen: None, marks: VecDeque::new(), following: true }
    }

    /// Fails where a watcher would wait for the file.
    pub fn require_file(&mut self) -> Result<()> {
        Lines::open(&self.path).map(drop)
    }

    /// Catches up with the file, and says whether it had changed. One that is gone stays as it was last seen.
    pub fn refresh(&mut self) -> Result<bool> {
        let Ok(file) = fs::metadata(&self.path) else { return Ok(false) };
        let now = (file.ino(), file.len(), file.mtime(), file.mtime_nsec());
        let earlier = self.seen.replace(now);
        if earlier == Some(now) {
            return Ok(false);
        }
        let is_same_file = earlier.is_some_and(|earlier| earlier.0 == now.0);
        let kept = self
            .reader
            .take()
            .and_then(|mut reader| (is_same_file && reader.has_line(reader.fold.last_line)).then_some(reader));
        let reader = match kept {
            Some(reader) => self.reader.insert(reader),
            None => {
                self.marks = VecDeque::new();
                self.following = true;
                let reader = self.reader.insert(Reader::open(&self.path, &self.project)?);
                reader.translate = self.translate;
                reader.skip_to_summary(|_| true);
                reader
            }
        };
        if self.following {
            reader.read_to_end()?;
        }
        reader.require_events()?;
        Ok(true)
    }

    pub fn go(&mut self, movement: Move) -> Result<()> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let here = reader.fold.last_line;
        let target = match movement {
            Move::Find { text, forward } => Some(find(reader, &text.to_lowercase(), forward)?.unwrap_or(here.0)),
            Move::ToggleFollow if self.following => Some(here.0),
            Move::ToggleFollow | Move::ToEnd => None,
            Move::ToStart => Some(after(reader, 0, 1)?.first().map_or(0, |line| line.start)),
            Move::By(steps @ ..0) => {
                Some(before(reader, here.0, steps.unsigned_abs())?.last().map_or(here.0, |line| line.start))
            }
            Move::By(steps) => after(reader, here.1, steps.unsigned_abs())?
                .get(steps.unsigned_abs().saturating_sub(1))
                .map(|line| line.start),
        };
        self.following = target.is_none();
        let Some(target) = target else {
            let reached = reader.fold.lines;
            reader.skip_to_summary(|fold| fold.lines > reached);
            return reader.read_to_end();
        };
        if target < here.0 {
            self.marks.retain(|mark| mark.last_line.0 <= target);
            reader.fold = self.marks.back().cloned().unwrap_or_default();
            if self.marks.is_empty() {
                reader.skip_to_summary(|fold| fold.last_line.0 <= target);
            }
        }
        loop {
            let mut count = 0;
            reader.read_while(|start, _| {
                count += 1;
                start <= target && count <= LINES_PER_MARK
            })?;
            if count <= LINES_PER_MARK {
                return Ok(());
            }
            self.marks.push_back(reader.fold.clone());
            self.marks.drain(..self.marks.len().saturating_sub(MARKS));
        }
    }

    pub fn view(&mut self) -> Result<View> {
        let Some(reader) = &mut self.reader else {
            let problems = vec![format!("Waiting for {} to appear.", self.path.display())];
            return Ok(View { following: true, problems, ..View::default() });
        };
        let (mut state, problems) = reader.state();
        if state.draft.is_empty() {
            state.draft = last_apply(reader, &state.last_writes);
        }
        let end = reader.fold.last_line.1;
        let mut lines = before(reader, end, WINDOW + 1)?;
        let selected = lines.len().saturating_sub(1);
        let detail = lines.first().map(|line| detail(reader, line));
        lines.reverse();
        lines.extend(after(reader, end, WINDOW)?);
        let moments = lines.iter().map(|line| moment(reader, line)).collect();
        Ok(View { state, moments, selected, detail: detail.unwrap_or_default(), following: self.following, problems })
    }

    /// The last whole event, as `exec --json` prints it or as another tool wrote it. Reads nothing before it.
    pub fn last_event(&self) -> Result<Option<serde_json::Value>> {
        let mut lines = Lines::open(&self.path)?;
        let mut end = lines.length()?;
        while let Some(raw) = lines.before(end)? {
            let mut json: serde_json::Value = serde_json::from_slice(raw.text()).unwrap_or_default();
            if let Ok(record) = line::decode(raw.text()) {
                let mut event = json["event"].take();
                event.as_object_mut().into_iter().for_each(|fields| record.add_place(fields));
                return Ok(Some(event));
            } else if (self.translate)(raw.text(), 0).is_some() {
                return Ok(Some(json));
            }
            end = raw.start;
        }
        Ok(None)
    }
}

/// With no draft to show, the Diff pane shows what was last applied.
fn last_apply(reader: &mut Reader, writes: &[Write]) -> Draft {
    let is_stored =
        |write: &&Write| write.old.iter().chain(&write.new).all(|version| reader.load(&version.content).is_ok());
    let mut draft = Draft::of(writes.iter().filter(is_stored).cloned().collect(), false);
    draft.accept_all();
    draft
}

/// Carried contents are no events to a reader, and half a line may yet become one.
fn is_shown(reader: &Reader, line: &RawLine) -> bool {
    !line::is_content(line.text()) && (line.is_ended() || reader.decode(line, 0).is_ok())
}

/// Up to `count` lines that start before `end`, nearest first.
fn before(reader: &mut Reader, mut end: u64, count: usize) -> Result<Vec<RawLine>> {
    let mut found = Vec::new();
    while found.len() < count
        && let Some(line) = reader.lines.before(end)?
    {
        end = line.start;
        found.extend(is_shown(reader, &line).then_some(line));
    }
    Ok(found)
}

fn after(reader: &mut Reader, start: u64, count: usize) -> Result<Vec<RawLine>> {
    let mut found = Vec::new();
    reader.lines.seek(start)?;
    while found.len() < count
        && let Some(line) = reader.lines.next()?
    {
        found.extend(is_shown(reader, &line).then_some(line));
    }
    Ok(found)
}

fn find(reader: &mut Reader, text: &str, forward: bool) -> Result<Option<u64>> {
    let (mut end, start, _) = reader.fold.last_line;
    reader.lines.seek(start)?;
    while let Some(line) = if forward { reader.lines.next()? } else { reader.lines.before(end)? } {
        end = line.start;
        if first_record(reader, &line).is_some_and(|record| record.event.describe().to_lowercase().contains(text)) {
            return Ok(Some(line.start));
        }
    }
    Ok(None)
}

fn first_record(reader: &Reader, line: &RawLine) -> Option<Record> {
    reader.decode(line, 0).ok()?.0.into_iter().next()
}

fn moment(reader: &Reader, line: &RawLine) -> Moment {
    let Some(record) = first_record(reader, line) else {
        return Moment {
            at: Timestamp::UNIX_EPOCH,
            level: Some(Level::Error),
            label: "a damaged line".to_owned(),
            record: None,
        };
    };
    let level = match &record.event {
        Event::Notice { level, .. } => Some(*level),
        Event::CallFinished { result, .. } if !result.ok => Some(Level::Error),
        Event::Unknown { .. } => Some(Level::Warning),
        _ => None,
    };
    let label = super::first_line(&record.event.describe()).unwrap_or_default();
    Moment { at: record.at, level, label, record: Some(record) }
}

fn detail(reader: &Reader, line: &RawLine) -> String {
    let json = serde_json::from_slice::<serde_json::Value>(line.text());
    let whole = json.map_or_else(|_| String::from_utf8_lossy(line.text()).into_owned(), |json| format!("{json:#}"));
    let words = first_record(reader, line).map(|record| record.event.describe()).unwrap_or_default();
    format!("{words}\n\n{whole}").trim_start().to_owned()
}
