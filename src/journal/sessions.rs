//! Where a project's sessions are kept.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::writer::open_for_appending;
use crate::repo::{Project, create_private_dir};

/// A session's journal. A new one is not on disk until there is work to keep.
#[derive(Debug)]
pub struct SessionFile {
    pub id: String,
    pub path: PathBuf,
    locked: Option<File>,
}

impl SessionFile {
    pub fn new(project: &Project) -> Self {
        let id = format!("{}-{:04x}", Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..));
        Self { path: folder(project).join(format!("{id}.jsonl")), id, locked: None }
    }

    /// Takes over the session whose id starts with `wanted`, or the newest.
    pub fn reopen(project: &Project, wanted: Option<&str>) -> Result<Self> {
        let mut found = list(project);
        found.retain(|(id, _)| id.starts_with(wanted.unwrap_or_default()));
        let (id, path) = match (wanted, found.len()) {
            (None, 0) => bail!("{} has no session to resume; run `galley` to start one", project.root.display()),
            (Some(id), 0) => bail!("no session of this project is called {id}; `galley resume` alone opens the newest"),
            (Some(id), 2..) => bail!("several sessions start with {id}; give more of the id"),
            _ => found.swap_remove(0),
        };
        let mut session = Self { id, path, locked: None };
        session.lock(project)?;
        Ok(session)
    }

    pub fn exists(&self) -> bool {
        self.locked.is_some()
    }

    /// The file, created if need be. The lock goes with the process, however that ends.
    pub(super) fn lock(&mut self, project: &Project) -> Result<File> {
        if let Some(file) = &self.locked {
            return Ok(file.try_clone()?);
        }
        let file = project
            .prepare_data()
            .and_then(|()| create_private_dir(&folder(project)))
            .and_then(|()| open_for_appending(&self.path));
        let file = file.with_context(|| format!("cannot open {}", self.path.display()))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "session {} is open in another Galley; close that one, or run `galley` for a new session",
                self.id
            ),
            other => other.context("cannot lock the session")?,
        }
        File::open(folder(project))?.sync_all()?;
        Ok(self.locked.insert(file).try_clone()?)
    }
}

/// The id and journal of the session that was last worked in.
pub fn newest_session(project: &Project) -> Option<(String, PathBuf)> {
    list(project).into_iter().next()
}

fn folder(project: &Project) -> PathBuf {
    project.data.join("sessions")
}

/// Newest first.
fn list(project: &Project) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder(project)).into_iter().flatten().flatten();
    let mut sessions: Vec<_> = entries
        .filter_map(|entry| {
            let id = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
            Some((entry.metadata().ok()?.modified().ok()?, id, entry.path()))
        })
        .collect();
    sessions.sort();
    sessions.into_iter().rev().map(|(_, id, path)| (id, path)).collect()
}
