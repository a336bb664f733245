//! Records where each journal ends, in the user's data folder. A chain alone cannot show that its last lines are gone.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::line_reader::LineReader;
use crate::repo::{Hash, Project, create_private_dir};

const FOLDER: &str = "journal-ends";

/// A line that was once a journal's last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub seq: u64,
    pub line: Hash,
}

/// One journal's record. Its file is named by the hash of the journal's first line, so a copy is recognised too.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    /// For one of the project's own journals, its path from the root.
    path: Option<PathBuf>,
    /// The present end comes last. Any others are ends that the journal had lost when it was continued.
    ends: Vec<End>,
}

/// Keeps one journal's record up to date.
pub(super) struct EndWriter {
    project: Project,
    stored: Stored,
    /// `None` until the journal has a first line.
    file: Option<File>,
}

impl EndWriter {
    /// `start` is the hash of the journal's first line, if it has one, and `end` is its last line.
    pub fn new(project: &Project, path: Option<PathBuf>, start: Option<Hash>, end: End) -> Self {
        let mut ends = start.and_then(|start| read(&record_path(project, start))).unwrap_or_default().ends;
        // A crash can leave the record a line behind the journal. Only a record that is ahead shows a loss.
        if ends.last().is_some_and(|known| known.seq < end.seq || *known == end) {
            ends.pop();
        }
        ends.push(end);
        let file = start.and_then(|start| create(project, start));
        Self { project: project.clone(), stored: Stored { path, ends }, file }
    }

    pub fn advance(&mut self, end: End) -> io::Result<()> {
        if self.stored.ends.pop() == Some(End::default()) {
            self.file = create(&self.project, end.line);
        }
        self.stored.ends.push(end);
        let Some(file) = &self.file else { return Ok(()) };
        let bytes = serde_json::to_vec(&self.stored)?;
        file.write_all_at(&bytes, 0)
    }
}

fn record_path(project: &Project, start: Hash) -> PathBuf {
    project.data.join(FOLDER).join(start.to_string())
}

/// A journal is written even if its end cannot be recorded.
fn create(project: &Project, start: Hash) -> Option<File> {
    let open = || {
        project.prepare_data()?;
        create_private_dir(&project.data.join(FOLDER))?;
        File::options().write(true).create(true).truncate(false).open(record_path(project, start))
    };
    open().inspect_err(|error| tracing::warn!("cannot record where a journal ends: {error}")).ok()
}

/// A record is written over in place, so what follows its first value is left from a longer one.
fn read(record: &Path) -> Option<Stored> {
    let bytes = fs::read(record).ok()?;
    serde_json::Deserializer::from_slice(&bytes).into_iter().next()?.ok()
}

fn start_of(journal: &Path) -> Result<Option<Hash>> {
    Ok(LineReader::open(journal)?.next()?.map(|line| line.hash()))
}

/// The lines that `journal` must hold, if it was written on this machine.
pub fn recorded_ends(project: &Project, journal: &Path) -> Result<Vec<End>> {
    let Some(start) = start_of(journal)? else { return Ok(Vec::new()) };
    if let Some(stored) = read(&record_path(project, start)) {
        return Ok(stored.ends);
    }
    // A copy of a project starts with the original's own journals and then goes its own way, so only the sessions
    // of other projects count.
    let projects = project.data.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let mut records = projects.filter_map(|other| read(&other.path().join(FOLDER).join(start.to_string())));
    Ok(records.find(|stored| stored.path.is_none()).unwrap_or_default().ends)
}

/// One of the project's own journals that has been removed or replaced.
pub struct LostJournal {
    pub path: PathBuf,
    /// Deleting this file accepts the loss.
    pub record: PathBuf,
}

pub fn lost_journals(project: &Project) -> Vec<LostJournal> {
    let mut lost = Vec::new();
    for entry in fs::read_dir(project.data.join(FOLDER)).into_iter().flatten().flatten() {
        let record = entry.path();
        let Some(path) = read(&record).and_then(|stored| stored.path) else { continue };
        let path = project.root.join(path);
        let start = start_of(&path).ok().flatten();
        if start.is_none_or(|start| record_path(project, start) != record) {
            lost.push(LostJournal { path, record });
        }
    }
    lost.sort_by(|one, other| one.path.cmp(&other.path));
    lost
}

/// Where the end of `journal` is recorded. `None` if it has no readable first line.
pub(super) fn path_of_record(project: &Project, journal: &Path) -> Option<PathBuf> {
    let start = start_of(journal).ok()??;
    Some(record_path(project, start))
}
