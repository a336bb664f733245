//! Decides what becomes of each change that a command made: it is proposed, is a build product, or is named as dropped.

pub mod audit;
pub mod classify;
pub mod git_leftovers;
mod ignored_deletions;
mod ignored_writes;
mod moves;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::file_ops;
use crate::draft::{Dropped, DroppedKind, GitChanges, Moved, NoteKind, Proposal};
use crate::repo::{Layer, MAX_FILE_BYTES, Mode, Project, ReadError, RelPath, Version, View, quote_path};
use classify::{Class, Classifier, MAX_FOLDER_BYTES, MAX_LEVELS};

/// A command that changes more than this has unpacked or built something that should be ignored.
const MAX_CHANGED_FILES: usize = 20_000;
const MAX_CHANGED_BYTES: u64 = 512 << 20;

/// What the last command changed.
#[derive(Debug, Default)]
pub struct Collected {
    pub proposals: Vec<Proposal>,
    /// The topmost ignored paths that the stage holds. They warm the next build, and are not proposed.
    pub build_outputs: Vec<RelPath>,
    /// The proposals that a person has to decide on, and why.
    pub flags: Vec<(RelPath, NoteKind)>,
    /// What is neither proposed nor plainly a build product.
    pub dropped: Vec<Dropped>,
    /// Ignored paths that were named as dropped earlier, and whose change is gone from the stage now.
    pub withdrawn: Vec<RelPath>,
    /// The task's git changes as the command found them and as it left them, if those differ.
    pub git: Option<Moved<Arc<GitChanges>>>,
}

/// The source paths that a command wrote, or removed (`None`).
pub type ChangedPaths = BTreeMap<RelPath, Option<Metadata>>;

/// Turns changed paths into proposals with `compare`. A change to a path that was `hidden` from the command is dropped.
pub fn propose(
    changed: &ChangedPaths,
    hidden: &[RelPath],
    mut compare: impl FnMut(&RelPath, Option<&Metadata>) -> Result<Option<Proposal>, ReadError>,
) -> Collected {
    let mut collected = Collected::default();
    let bytes: u64 = changed.values().flatten().map(Metadata::len).filter(|size| *size <= MAX_FILE_BYTES).sum();
    if changed.len() > MAX_CHANGED_FILES || bytes > MAX_CHANGED_BYTES {
        let reason = format!(
            "the command changed {} files ({} MiB), over the limit of {MAX_CHANGED_FILES} files or {} MiB. Add generated folders to .gitignore first",
            changed.len(),
            bytes >> 20,
            MAX_CHANGED_BYTES >> 20,
        );
        let tops: BTreeSet<RelPath> =
            changed.keys().filter_map(|path| RelPath::new(path.iter().next()?).ok()).collect();
        collected.dropped.extend(tops.iter().map(|top| Dropped::new(top, DroppedKind::Source, &reason)));
        return collected;
    }
    for (path, metadata) in changed {
        if hidden.iter().any(|hidden| path.starts_with(hidden)) {
            if metadata.is_some() {
                let reason = "the sandbox hides that path, so the user has to change it";
                collected.dropped.push(Dropped::new(path, DroppedKind::Source, reason));
            }
            continue;
        }
        let looks_like_mask =
            |file: &Metadata| file.len() == 0 && hidden.iter().any(|hidden| hidden.file_name() == path.file_name());
        match compare(path, metadata.as_ref()) {
            // On the overlay a hidden file looks empty, and moving its folder copies it like that.
            Ok(Some(proposal)) if proposal.write.old.is_none() && metadata.as_ref().is_some_and(looks_like_mask) => {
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

/// `layer` with `proposals` over it.
pub fn layer_after(layer: &Layer, proposals: &[Proposal]) -> Layer {
    let mut after = layer.clone();
    after.extend(proposals.iter().map(|proposal| (proposal.write.path.clone(), proposal.write.new.clone())));
    after
}

/// For a check. What it writes over the user's ignored files is a report, and must not be proposed with its fixes.
pub fn discard_ignored_proposals(shown: View<'_>, files: &Path, collected: &mut Collected) {
    let mut classifier = Classifier::new(shown, files);
    collected.proposals.retain(|proposal| classifier.file(&proposal.write.path) != Class::UsersIgnored);
}

/// Removes a folder below `top` that lies too deep for a draft.
pub fn drop_deep_folder(top: &Path, path: &Path) -> io::Result<Dropped> {
    let removed_files = file_ops::remove_counting(&top.join(path))?;
    let start: PathBuf = path.iter().take(2).collect();
    Ok(Dropped::new(
        quote_path(start.as_os_str().as_encoded_bytes()),
        if removed_files > 0 { DroppedKind::Source } else { DroppedKind::Other },
        format!(
            "what lies there is over the limit of {MAX_LEVELS} nested folders, or {MAX_FOLDER_BYTES} bytes for a folder's path"
        ),
    ))
}

/// Removes a `.git` below `top`. It is named unless the user has one there, to which any git command may write.
pub fn drop_git_folder(project: &Project, top: &Path, path: &Path) -> io::Result<Option<Dropped>> {
    file_ops::remove(&top.join(path))?;
    let is_new = fs::symlink_metadata(project.root.join(path)).is_err();
    let name = quote_path(path.as_os_str().as_encoded_bytes());
    let reason = "a draft holds a repository's files, not its git folder";
    Ok(is_new.then(|| Dropped::new(name, DroppedKind::Other, reason)))
}

/// Reads a file even if the command made it unreadable.
pub fn read_written(path: &Path, metadata: &Metadata) -> Result<Option<Version>, ReadError> {
    if metadata.is_symlink() || metadata.mode() & 0o400 != 0 {
        return Version::read(path);
    }
    fs::set_permissions(path, Permissions::from_mode(0o400))?;
    Ok(Version::read(path)?.map(|version| Version { mode: Mode::File(metadata.mode() & 0o7777), ..version }))
}

/// The modification time for new content at `path`.
///
/// Python trusts its cached bytecode while the source has the same size and the same whole second. So for a Python
/// file this waits for a second that none of its earlier contents had.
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
