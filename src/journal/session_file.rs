//! Where a project's sessions are stored, and who may write to one.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::format;
use super::line_reader::LineReader;
use super::signing::SigningKey;
use super::verify::{Signatures, verify};
use super::writer::{Writer, open_for_appending};
use crate::protocol::Event;
use crate::repo::{Project, create_private_dir};

const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// A session's journal. A new one is not on disk until there is work to save.
#[derive(Debug)]
pub struct SessionFile {
    id: String,
    path: PathBuf,
    /// The file that `--journal` named. A link beside the journal leads to it.
    shared_copy: Option<PathBuf>,
    is_saved_only_on_request: bool,
    /// It has events from an earlier run.
    resumed: bool,
    locked: Option<File>,
}

impl SessionFile {
    pub fn new(project: &Project) -> Self {
        let id = format!("{}-{:04x}", Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..));
        Self {
            path: path_of(project, &id),
            id,
            shared_copy: None,
            is_saved_only_on_request: false,
            resumed: false,
            locked: None,
        }
    }

    /// A session that is written only once `Recorder::persist` asks for that.
    pub fn on_request(project: &Project) -> Self {
        Self { is_saved_only_on_request: true, ..Self::new(project) }
    }

    /// A session that is not listed until it is renamed to `path_of` its id.
    pub fn unlisted(project: &Project, id: &str) -> Self {
        let path = path_of(project, id).with_extension(format!("{}.partial", std::process::id()));
        Self { id: id.to_owned(), path, ..Self::new(project) }
    }

    /// Starts a session with a shared copy in `path`, or goes on with the one that this project left there.
    pub fn at(project: &Project, user_data: &Path, path: &Path) -> Result<Self> {
        if fs::metadata(path).is_ok_and(|found| found.len() > 0 || !found.is_file()) {
            return match own_session(project, user_data, path)? {
                Some(id) => Self::reopen(project, user_data, Some(&id)),
                None => bail!(
                    "{} exists, and is not a journal that was made here. Give --journal a new name; `galley resume FILE` opens a journal from elsewhere",
                    path.display()
                ),
            };
        }
        let copy = std::path::absolute(path)?;
        if let Some(folder) = copy.parent() {
            fs::create_dir_all(folder).with_context(|| format!("cannot open {}", copy.display()))?;
        }
        open_for_appending(&copy).with_context(|| format!("cannot open {}", copy.display()))?;
        let mut session = Self::new(project);
        session.lock(project)?;
        // An earlier session may still link to a deleted file of this name.
        let links = journals(project).into_iter().flat_map(|(_, journal)| [link_to_copy(&journal), journal]);
        for link in links.filter(|link| link.is_symlink() && is_same_file(link, path)) {
            fs::remove_file(link)?;
        }
        symlink(&copy, link_to_copy(&session.path)).context("cannot list the session")?;
        session.shared_copy = Some(copy);
        Ok(session)
    }

    /// Takes over the session whose id starts with `wanted`, or the newest.
    pub fn reopen(project: &Project, user_data: &Path, wanted: Option<&str>) -> Result<Self> {
        let (id, path) = find(project, wanted)?;
        let is_intact = |file: &Path| own_session(project, user_data, file).is_ok_and(|own| own.as_ref() == Some(&id));
        // A session that is listed by a link has no journal but that file, which becomes its shared copy.
        if let Ok(file) = fs::read_link(&path) {
            if !is_intact(&file) {
                bail!(
                    "{0} has changed since session {id} wrote it; `galley resume {0}` opens it for review",
                    file.display()
                );
            }
            if let Err(error) = symlink(&file, link_to_copy(&path)) {
                tracing::warn!("cannot link session {id} to its shared copy: {error}");
            }
            copy_in(project, user_data, &file, &path).context("cannot save the session")?;
        }
        let shared_copy = fs::read_link(link_to_copy(&path)).ok().filter(|file| is_intact(file));
        let mut session = Self { id, path, shared_copy, is_saved_only_on_request: false, resumed: true, locked: None };
        session.lock(project)?;
        Ok(session)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn shared_copy(&self) -> Option<&Path> {
        self.shared_copy.as_deref()
    }

    pub(super) fn is_saved_only_on_request(&self) -> bool {
        self.is_saved_only_on_request
    }

    pub fn exists(&self) -> bool {
        self.resumed
    }

    /// Opens or creates the file, and locks it. The lock ends with the process, however that ends.
    pub(super) fn lock(&mut self, project: &Project) -> Result<File> {
        if let Some(file) = &self.locked {
            return Ok(file.try_clone()?);
        }
        let file = project
            .prepare_data()
            .and_then(|()| create_private_dir(&project.sessions()))
            .and_then(|()| open_for_appending(&self.path));
        let file = file.with_context(|| format!("cannot open {}", self.path.display()))?;
        // A child that a killed Galley had just forked holds the lock for a moment longer.
        let began = Instant::now();
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && began.elapsed() < LOCK_PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
        }
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "session {} is open in another Galley; close that one, follow it with `galley watch`, or run `galley` for a new session",
                self.id
            ),
            other => other.context("cannot lock the session")?,
        }
        Ok(self.locked.insert(file).try_clone()?)
    }
}

/// The id and journal of the session whose id starts with `wanted`, or of the newest.
pub(super) fn find(project: &Project, wanted: Option<&str>) -> Result<(String, PathBuf)> {
    let mut found = journals(project);
    found.retain(|(id, _)| id.starts_with(wanted.unwrap_or_default()));
    let owner = project.seat.as_ref().map_or(project.root.display().to_string(), |seat| format!("the seat {seat}"));
    match (wanted, found.len()) {
        (None, 0) => bail!("{owner} has no session to resume; run `galley` to start one"),
        (Some(id), 0) => {
            bail!("{owner} has no session called {id}, and there is no such file; `galley sessions` lists them")
        }
        (Some(id), 2..) => bail!("several sessions start with {id}; give more of the id"),
        _ => Ok(found.swap_remove(0)),
    }
}

/// Makes `journal` a file of its own with the events of `shared`.
fn copy_in(project: &Project, user_data: &Path, shared: &Path, journal: &Path) -> Result<()> {
    let partial = tempfile::NamedTempFile::new_in(project.sessions())?;
    let mut writer = Writer::new(open_for_appending(partial.path())?, SigningKey::load(user_data)?, project, None)?;
    let mut lines = LineReader::open(shared)?;
    while let Some(raw) = lines.next()?.filter(|raw| raw.is_ended()) {
        let mut record = format::decode(raw.text())?;
        // A journal is known by its first line, so the two must differ there.
        if let Event::SessionStarted { version, .. } = &mut record.event {
            version.push_str("+own");
        }
        writer.append(&record)?;
    }
    writer.file().sync_data()?;
    partial.persist(journal)?;
    Ok(())
}

/// The file in which the catalog caches what it shows of a session.
pub(super) fn cached_info_path(journal: &Path) -> PathBuf {
    journal.with_extension("card")
}

pub(super) fn link_to_copy(journal: &Path) -> PathBuf {
    journal.with_extension("shared")
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// The id under which `journal` is listed in this project, whatever it holds now.
pub fn listed_as(project: &Project, journal: &Path) -> Option<String> {
    let is_it = |listed: &Path| is_same_file(listed, journal) || is_same_file(&link_to_copy(listed), journal);
    journals(project).into_iter().find(|(_, listed)| is_it(listed)).map(|(id, _)| id)
}

/// The id of this project's session in `journal`. A file outside Galley's own folder may have been replaced, so it
/// counts only if it still starts as that session and every whole line is signed by this user.
pub fn own_session(project: &Project, user_data: &Path, journal: &Path) -> Result<Option<String>> {
    let Some(id) = listed_as(project, journal) else { return Ok(None) };
    let own = path_of(project, &id);
    if !own.is_symlink() && is_same_file(&own, journal) {
        return Ok(Some(id));
    }
    let first = LineReader::open(journal)?.next()?.and_then(|line| format::decode(line.text()).ok());
    let is_same =
        first.is_some_and(|first| matches!(first.event, Event::SessionStarted { id: written, .. } if written == id));
    let checked = verify(journal, &[SigningKey::load(user_data)?], Signatures::Required, |_, _| None)?;
    Ok((is_same && checked.fault.is_none_or(|fault| fault.is_torn)).then_some(id))
}

/// The id and journal of the session that was last worked in.
pub fn newest_session(project: &Project) -> Option<(String, PathBuf)> {
    journals(project).into_iter().next()
}

pub fn path_of(project: &Project, id: &str) -> PathBuf {
    project.sessions().join(format!("{id}.jsonl"))
}

/// The id and journal of each session, newest first.
pub(super) fn journals(project: &Project) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(project.sessions()).into_iter().flatten().flatten();
    let mut sessions: Vec<_> = entries
        .filter_map(|entry| {
            let id = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
            Some((fs::metadata(entry.path()).ok()?.modified().ok()?, id, entry.path()))
        })
        .collect();
    sessions.sort();
    sessions.into_iter().rev().map(|(_, id, path)| (id, path)).collect()
}
