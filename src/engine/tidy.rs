//! Keeps the project's stored contents under their cap.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::draft::apply::Turn;
use crate::draft::undo;
use crate::journal::{Seat, cards};
use crate::repo::{Hash, Project};

/// How often the store is looked at, and how long anything is safe in it after its last use.
const PAUSE: Duration = Duration::from_secs(600);
const SUMMARY_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn now_and_then(project: &Project, cap: u64) -> Result<()> {
    let (stamp, now) = (project.data.join("tidied"), SystemTime::now());
    if fs::metadata(&stamp).and_then(|stamp| stamp.modified()).is_ok_and(|last| last > now - PAUSE && last <= now) {
        return Ok(());
    }
    File::create(stamp)?.set_modified(now)?;
    for summary in fs::read_dir(&project.summaries).into_iter().flatten().flatten() {
        if summary.metadata()?.modified()? < now - SUMMARY_LIFE {
            fs::remove_file(summary.path())?;
        }
    }
    trim(project, cap, now - PAUSE)
}

pub(super) fn trim(project: &Project, cap: u64, recent: SystemTime) -> Result<()> {
    // An interrupted apply needs contents that no finished one lists.
    if Turn::is_unfinished(project) { Ok(()) } else { project.store().trim(cap, recent, || needed(project)) }
}

/// Fails if any session cannot be read, since what it needs is then unknown.
fn needed(project: &Project) -> Result<BTreeSet<Hash>> {
    let writes = undo::history(project).into_iter().flat_map(|applied| applied.writes);
    let mut needed: BTreeSet<Hash> =
        writes.flat_map(|write| [write.old, write.new]).flatten().map(|version| version.content.hash()).collect();
    for seat in Seat::names(project).into_iter().map(Some).chain([None]) {
        for card in cards(&project.in_seat(seat)) {
            needed.extend(card?.needs);
        }
    }
    Ok(needed)
}
