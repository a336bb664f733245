//! Clean-up: deletes a session, and trims the store of blobs once it is over its cap.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::catalog::SessionInfo;
use super::reader::cached_fold_path;
use super::recorded_ends::path_of_record;
use super::seats::seat_names;
use super::session_file::{cached_info_path, find, journals, link_to_copy};
use crate::apply::transaction::{Applied, ApplyLock};
use crate::apply::undo;
use crate::repo::{Blob, Hash, Project};

/// A store that stays over its cap is trimmed again after this long, or once it has grown by a tenth of the cap.
const PAUSE: Duration = Duration::from_secs(600);
const CACHED_FOLD_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
const HASH_DIGITS: usize = 64;

/// Trims the store to `cap` bytes, but removes no blob that is needed. Under the cap, it costs one listing of a folder.
pub fn trim_when_due(project: &Project, cap: u64) -> Result<()> {
    // Holds the store's size after the last trim.
    let stamp = project.data.join("tidied");
    let age = fs::metadata(&stamp).and_then(|stamp| stamp.modified()).ok().and_then(|last| last.elapsed().ok());
    let is_recent = age.is_some_and(|age| age < PAUSE);
    let trimmed_size: u64 = fs::read_to_string(&stamp).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    let size = project.store().size();
    if is_recent && size <= cap.max(trimmed_size.saturating_add(cap / 10)) {
        return Ok(());
    }
    if size > cap {
        trim(project, cap)?;
    }
    fs::write(stamp, project.store().size().to_string())?;
    for cached in fs::read_dir(&project.cached_folds).into_iter().flatten().flatten() {
        if cached.metadata()?.modified()?.elapsed().is_ok_and(|age| age > CACHED_FOLD_LIFE) {
            fs::remove_file(cached.path())?;
        }
    }
    Ok(())
}

/// Removes what was used longest ago until a fifth of `cap` is free.
fn trim(project: &Project, cap: u64) -> Result<()> {
    let Some(began) = begin(project)? else { return Ok(()) };
    let mut needed = needed_for_undo(project);
    for (seat, id, journal) in all_sessions(project) {
        match SessionInfo::read(&seat, id, &journal) {
            Ok(info) => needed.extend(info.needed_blobs),
            Err(_) => needed.extend(hashes_in(&journal)?),
        }
    }
    Ok(project.store().trim(cap / 5 * 4, began, |hash| !needed.contains(&hash))?)
}

/// Removes the session whose id starts with `wanted`, and the blobs that only it names. Returns its id.
///
/// A file that was named with `--journal` is the user's, so it stays and is only no longer listed.
pub fn delete_session(project: &Project, wanted: &str) -> Result<String> {
    let (id, path) = find(project, Some(wanted))?;
    let journal = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    if matches!(journal.try_lock(), Err(TryLockError::WouldBlock)) {
        bail!("session {id} is open in a Galley; close that one first");
    }
    let blobs = hashes_in(&path)?;
    // The two caches hold parts of the conversation.
    let mut files =
        vec![cached_fold_path(project, &path.canonicalize()?), cached_info_path(&path), link_to_copy(&path)];
    if !path.is_symlink() {
        files.extend(path_of_record(project, &path));
    }
    files.push(path);
    for file in files {
        match fs::remove_file(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed.with_context(|| format!("cannot remove {}", file.display()))?,
        }
    }
    remove_unshared(project, blobs)?;
    Ok(id)
}

/// Removes those of `hashes` that no session and no listed undo names.
fn remove_unshared(project: &Project, mut hashes: BTreeSet<Hash>) -> Result<()> {
    let Some(began) = begin(project)? else { return Ok(()) };
    hashes = &hashes - &needed_for_undo(project);
    for (_, _, journal) in all_sessions(project) {
        hashes = &hashes - &hashes_in(&journal)?;
    }
    Ok(project.store().trim(0, began, |hash| hashes.contains(&hash))?)
}

/// Waits for writers, and returns a time: a blob stored before it is already named by whatever needs it.
/// Returns `None` while an apply is interrupted, since that needs blobs which no finished apply lists.
fn begin(project: &Project) -> Result<Option<SystemTime>> {
    let _no_apply = ApplyLock::take(project, &CancellationToken::new())?;
    if ApplyLock::is_unfinished(project) {
        return Ok(None);
    }
    Ok(Some(project.store().wait_for_writers()?))
}

fn needed_for_undo(project: &Project) -> BTreeSet<Hash> {
    undo::history(project).iter().flat_map(Applied::blobs).map(Blob::hash).collect()
}

/// The sessions of every seat: the project in that seat, the id and the journal.
fn all_sessions(project: &Project) -> Vec<(Project, String, PathBuf)> {
    let mut found = Vec::new();
    for seat in seat_names(project).into_iter().map(Some).chain([None]) {
        let seat = project.in_seat(seat);
        found.extend(journals(&seat).into_iter().map(|(id, journal)| (seat.clone(), id, journal)));
    }
    found
}

/// Every string in the file that is a hash. This works on a journal that cannot be read as one.
fn hashes_in(journal: &Path) -> Result<BTreeSet<Hash>> {
    let mut file = BufReader::new(File::open(journal).with_context(|| format!("cannot read {}", journal.display()))?);
    let mut hashes = BTreeSet::new();
    let mut piece = Vec::new();
    while (&mut file).take(HASH_DIGITS as u64 + 1).read_until(b'"', &mut piece)? > 0 {
        match piece.strip_suffix(b"\"") {
            Some(text) => hashes.extend(Hash::from_hex(text)),
            None => {
                file.skip_until(b'"')?;
            }
        }
        piece.clear();
    }
    Ok(hashes)
}
