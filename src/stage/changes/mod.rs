//! The rules for changes that both back ends follow: which become proposals, and what time a file gets.

pub mod audit;
pub mod classify;
pub mod git_leftovers;
mod ignored_writes;
mod moves;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::draft::{Dropped, DroppedKind, Proposal};
use crate::repo::{MAX_FILE_BYTES, Mode, Project, ReadError, RelPath, Version, quote_path};
use crate::stage::{Collected, folder};
use classify::{MAX_FOLDER_BYTES, MAX_LEVELS};

/// A command that changes more than this has unpacked or built something that should be ignored.
const MAX_CHANGED_FILES: usize = 20_000;
const MAX_CHANGED_BYTES: u64 = 512 << 20;

/// The source paths that a command wrote, or removed (`None`).
pub type Outcomes = BTreeMap<RelPath, Option<Metadata>>;

/// Turns outcomes into proposals with `compare`. What was `hidden` from the command is not its to change.
pub fn propose(
    outcomes: &Outcomes,
    hidden: &[RelPath],
    mut compare: impl FnMut(&RelPath, Option<&Metadata>) -> Result<Option<Proposal>, ReadError>,
) -> Collected {
    let mut collected = Collected::default();
    let bytes: u64 = outcomes.values().flatten().map(Metadata::len).filter(|size| *size <= MAX_FILE_BYTES).sum();
    if outcomes.len() > MAX_CHANGED_FILES || bytes > MAX_CHANGED_BYTES {
        let reason = format!(
            "the command changed {} files ({} MiB), over the limit of {MAX_CHANGED_FILES} files or {} MiB. Add generated folders to .gitignore first",
            outcomes.len(),
            bytes >> 20,
            MAX_CHANGED_BYTES >> 20,
        );
        let tops: BTreeSet<RelPath> =
            outcomes.keys().filter_map(|path| RelPath::new(path.iter().next()?).ok()).collect();
        collected.dropped.extend(tops.iter().map(|top| Dropped::new(top, DroppedKind::Source, &reason)));
        return collected;
    }
    for (path, metadata) in outcomes {
        if hidden.iter().any(|hidden| path.starts_with(hidden)) {
            if metadata.is_some() {
                let reason = "the sandbox hides that path, so the user has to change it";
                collected.dropped.push(Dropped::new(path, DroppedKind::Source, reason));
            }
            continue;
        }
        let is_mask =
            |file: &Metadata| file.len() == 0 && hidden.iter().any(|hidden| hidden.file_name() == path.file_name());
        match compare(path, metadata.as_ref()) {
            // On the overlay a hidden file looks empty, and moving its folder copies it like that.
            Ok(Some(proposal)) if proposal.write.old.is_none() && metadata.as_ref().is_some_and(is_mask) => {
                let reason = "it is a copy of a file that the sandbox hides, so the user has to move that";
                collected.dropped.push(Dropped::new(path, DroppedKind::Source, reason));
            }
            Ok(proposal) => collected.proposals.extend(proposal),
            Err(error) => {
                let reason = format!("{error}. If it is a build product, have git ignore it");
                collected.dropped.push(Dropped::new(path, DroppedKind::Source, reason));
            }
        }
    }
    collected
}

/// Removes a folder below `top` that lies too deep for a draft.
pub fn drop_deep_folder(top: &Path, path: &Path) -> io::Result<Dropped> {
    let removed_files = folder::remove_counting(&top.join(path))?;
    let start: PathBuf = path.iter().take(2).collect();
    Ok(Dropped::new(
        quote_path(start.as_os_str().as_encoded_bytes()),
        if removed_files > 0 { DroppedKind::Source } else { DroppedKind::Other },
        format!(
            "what lies there is over the limit of {MAX_LEVELS} nested folders, or {MAX_FOLDER_BYTES} bytes for a folder's path"
        ),
    ))
}

/// Removes a `.git` below `top`. It is named unless it is the user's, to which any git command may write.
pub fn drop_git_folder(project: &Project, top: &Path, path: &Path) -> io::Result<Option<Dropped>> {
    folder::remove(&top.join(path))?;
    let is_new = fs::symlink_metadata(project.root.join(path)).is_err();
    let name = quote_path(path.as_os_str().as_encoded_bytes());
    Ok(is_new.then(|| Dropped::new(name, DroppedKind::Other, "a draft holds a repository's files, not its git folder")))
}

/// Reads a file even if the command made it unreadable.
pub fn read_written(path: &Path, metadata: &Metadata) -> Result<Option<Version>, ReadError> {
    if metadata.is_symlink() || metadata.mode() & 0o400 != 0 {
        return Version::read(path);
    }
    fs::set_permissions(path, Permissions::from_mode(0o400))?;
    Ok(Version::read(path)?.map(|version| Version { mode: Mode::File(metadata.mode() & 0o7777), ..version }))
}

/// Python trusts its cached bytecode while the source has the same size and the same whole second, so
/// a Python file's new time waits for a second that none of its earlier contents had.
pub fn new_time(project: &Project, path: &RelPath, last_shown: Option<SystemTime>) -> SystemTime {
    let since_epoch = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    if path.extension().is_some_and(|extension| extension == "py") {
        let now = since_epoch(SystemTime::now());
        let saved = fs::metadata(project.root.join(path)).and_then(|original| original.modified()).ok();
        if [last_shown, saved].into_iter().flatten().any(|earlier| since_epoch(earlier).as_secs() == now.as_secs()) {
            std::thread::sleep(Duration::from_secs(now.as_secs() + 1) - now);
        }
    }
    SystemTime::now()
}
