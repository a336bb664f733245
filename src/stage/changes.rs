//! The rules for changes that both back ends follow: which become proposals, and what time a file gets.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::Collected;
use crate::draft::Proposal;
use crate::repo::{MAX_FILE_BYTES, Mode, Project, ReadError, RelPath, Version};

/// A command that changes more than this has unpacked or built something that should be ignored.
const MAX_CHANGED_FILES: usize = 20_000;
const MAX_CHANGED_BYTES: u64 = 512 << 20;

/// The source paths that a command wrote, or removed (`None`).
pub(super) type Outcomes = BTreeMap<RelPath, Option<Metadata>>;

/// Turns outcomes into proposals with `compare`. What was `hidden` from the command is not its to change.
pub(super) fn propose(
    outcomes: &Outcomes,
    hidden: &[RelPath],
    mut compare: impl FnMut(&RelPath, Option<&Metadata>) -> Result<Option<Proposal>, ReadError>,
) -> Collected {
    let mut collected = Collected::default();
    let bytes: u64 = outcomes.values().flatten().map(Metadata::len).filter(|size| *size <= MAX_FILE_BYTES).sum();
    if outcomes.len() > MAX_CHANGED_FILES || bytes > MAX_CHANGED_BYTES {
        collected.left_out.push(format!(
            "The command changed {} files ({} MiB), over the limit of {MAX_CHANGED_FILES} files or {} MiB, so none of its changes was kept. Add generated folders to .gitignore first.",
            outcomes.len(), bytes >> 20, MAX_CHANGED_BYTES >> 20,
        ));
        return collected;
    }
    for (path, metadata) in outcomes {
        if hidden.iter().any(|hidden| path.starts_with(hidden)) {
            collected.left_out.extend(metadata.as_ref().map(|_| {
                format!("The change to {path} was dropped: the sandbox hides that file. Ask the user to change it.")
            }));
            continue;
        }
        match compare(path, metadata.as_ref()) {
            Ok(proposal) => collected.proposals.extend(proposal),
            Err(error) => collected.left_out.push(format!(
                "The change to {path} was dropped: {error}. Have git ignore it to keep it on the stage."
            )),
        }
    }
    collected
}

/// Reads a file even if the command made it unreadable.
pub(super) fn read_written(path: &Path, metadata: &Metadata) -> Result<Option<Version>, ReadError> {
    if metadata.is_symlink() || metadata.mode() & 0o400 != 0 {
        return Version::read(path);
    }
    fs::set_permissions(path, Permissions::from_mode(0o400))?;
    Ok(Version::read(path)?.map(|version| Version { mode: Mode::File(metadata.mode() & 0o7777), ..version }))
}

/// Python trusts its cached bytecode while the source has the same size and the same whole second, so
/// a Python file's new time waits for a second that none of its earlier contents had.
pub(super) fn new_time(project: &Project, path: &RelPath, last_shown: Option<SystemTime>) -> SystemTime {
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
