//! How a draft's lines and its history depend on each other.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::new_objects::points_to;
use super::trees::differences;
use crate::draft::{Decision, Draft, HistoryChange, Obstacle, merge};
use crate::history::TaskObjects;
use crate::repo::git::BlockedFilters;
use crate::repo::git::state::{IndexEntry, is_object_name};
use crate::repo::{Layer, Mode, Project, RelPath, Version};
use crate::text::list_names;

/// The first drafted file with a line that `landed` holds and that is not accepted.
///
/// `landed` has the files as git would hold them afterwards. Lines on top of those may be decided in any way.
pub(super) fn first_unaccepted(
    project: &Project,
    objects: &TaskObjects<'_>,
    draft: &Draft,
    landed: &BTreeMap<RelPath, Vec<IndexEntry>>,
) -> Result<Option<RelPath>> {
    let accepted = draft.layer_with(|_, _, decision| decision == Decision::Accepted);
    let proposed = draft.proposed();
    for (path, entries) in landed.iter().filter(|(path, _)| accepted.get(*path) != proposed.get(*path)) {
        let on_disk = project.read(path)?;
        let [accepted, proposed] =
            [&accepted, &proposed].map(|layer| layer.get(path).unwrap_or(&on_disk).clone().map(with_gits_mode));
        let committed = match &entries[..] {
            [] => None,
            [entry] if entry.mode != "160000" && is_object_name(&entry.object) => {
                Some(checked_out(objects, path, entry, accepted.as_ref())?)
            }
            _ => continue,
        };
        // Taking the unaccepted lines out of the committed file must leave it as it is.
        if merge(proposed.as_ref(), committed.as_ref(), accepted.as_ref()).version != committed {
            return Ok(Some(path.clone()));
        }
    }
    Ok(None)
}

/// Whether `entries` are just what the user's file at `path` holds once the `accepted` lines are applied.
pub(super) fn is_as_applied(
    project: &Project,
    objects: &TaskObjects<'_>,
    accepted: &Layer,
    path: &RelPath,
    entries: &[IndexEntry],
) -> Result<bool> {
    let applied = || accepted.get(path).cloned().map_or_else(|| project.read(path), Ok);
    match entries {
        [] => Ok(applied()?.is_none()),
        // A submodule's commit is no file of the draft's.
        [entry] if entry.stage == 0 && entry.mode == "160000" => Ok(true),
        [entry] if entry.stage == 0 && is_object_name(&entry.object) => {
            let Some(applied) = applied()? else { return Ok(false) };
            Ok(checked_out(objects, path, entry, Some(&applied))?.content == applied.content)
        }
        _ => Ok(false),
    }
}

/// Of a file's permissions, git records only whether it is executable.
fn with_gits_mode(version: Version) -> Version {
    match version.mode {
        Mode::Link => version,
        mode => Version { mode: Mode::PLAIN.with_executable(mode.is_executable()), ..version },
    }
}

/// A stored file with the line endings of the work tree. No filter runs, so Git LFS's pointer is compared by its hash.
fn checked_out(
    objects: &TaskObjects<'_>,
    path: &RelPath,
    entry: &IndexEntry,
    accepted: Option<&Version>,
) -> Result<Version> {
    let mode = Mode::try_from(entry.mode.clone()).unwrap_or(Mode::PLAIN);
    let command = match mode {
        Mode::Link => objects.read(&["cat-file", "blob"]),
        Mode::File(_) => objects.read(&["cat-file", "--filters", "--path"]).arg(path.as_os_str()),
    };
    let bytes = BlockedFilters::all(objects.git())?.turn_off(command).arg(&entry.object).output()?;
    Ok(match accepted.filter(|accepted| points_to(&bytes, &accepted.content)) {
        Some(accepted) => Version { mode, content: accepted.content.clone() },
        None => Version::new(mode, bytes),
    })
}

/// Why the drafted files at `paths` are more than edits, as a clause. They then make sense only with the history.
pub fn files_of_history(project: &Project, draft: &Draft, paths: &BTreeSet<RelPath>) -> Result<Option<String>> {
    let history = draft.history();
    let Some(git) = project.git.as_deref().filter(|_| !paths.is_empty() && !history.is_empty()) else {
        return Ok(None);
    };
    let shapes_the_files = |obstacle: &&Obstacle| {
        use Obstacle::*;
        matches!(obstacle, Unfinished(_) | Stash(_) | Unmerged(_) | Unreadable(_))
    };
    if let Some(obstacle) = history.obstacles.iter().find(shapes_the_files) {
        return Ok(Some(obstacle.to_string()));
    }
    let mut explained = BTreeSet::new();
    for entry in &history.entries {
        if let HistoryChange::KnownFiles(files) = &entry.change {
            explained.extend(files.keys().cloned());
        }
    }
    if let Some(head) = &draft.git_changes().head {
        let mut bases = bases_of(draft, head.new.commit.as_deref());
        bases.retain(|base| Some(*base) != head.old.commit.as_deref());
        if !bases.is_empty() {
            let objects = TaskObjects::new(git, draft.git_changes())?;
            for base in bases {
                explained.extend(differences(&objects, head.old.commit.as_deref(), Some(base))?.into_keys());
            }
        }
    }
    let names = list_names(explained.intersection(paths), 5);
    Ok((!names.is_empty()).then(|| format!("a switch, merge or rebase in the task changed {names}")))
}

/// The commits that the task's own commits, up to `tip`, are built on.
fn bases_of<'a>(draft: &'a Draft, tip: Option<&'a str>) -> BTreeSet<&'a str> {
    let own = draft.history().commits().filter(|commit| !commit.is_published);
    let mut parents: BTreeMap<&str, &[String]> = own.map(|commit| (commit.id.as_str(), &commit.parents[..])).collect();
    let own: BTreeSet<&str> = parents.keys().copied().collect();
    let mut bases = BTreeSet::new();
    let mut pending = Vec::from_iter(tip);
    while let Some(commit) = pending.pop() {
        pending.extend(parents.remove(commit).unwrap_or_default().iter().map(String::as_str));
        if !own.contains(commit) {
            bases.insert(commit);
        }
    }
    bases
}
