//! A patch as a draft to look at, made without the files that it is about.

use anyhow::{Result, ensure};

use super::file::{Body, FilePatch};
use super::hunk::Hunk;
use super::names::Action;
use crate::draft::{Change, Draft};
use crate::repo::{MAX_FILE_BYTES, Mode, Version};

/// Stands for each line that the patch does not give, so that the others keep their numbers.
const UNKNOWN_LINE: &[u8] = "⋯\n".as_bytes();

pub fn draft_of<'a>(files: impl Iterator<Item = &'a FilePatch>) -> Result<Draft> {
    let mut draft = Draft::default();
    let mut room = MAX_FILE_BYTES as usize / UNKNOWN_LINE.len();
    for file in files {
        let (old_path, path) = file.names.likeliest()?;
        let (old, new) = sides(file, &mut room)?;
        let version = |bytes, mode: Option<Mode>| Version::new(mode.unwrap_or(Mode::PLAIN), bytes);
        let old = (!matches!(file.action, Action::Create | Action::Copy)).then(|| version(old, file.old.mode));
        let new = (file.action != Action::Delete).then(|| version(new, file.new.mode.or(file.old.mode)));
        if let Some(change) = Change::between((old_path, old), (path, new)) {
            draft.insert(change);
        }
    }
    Ok(draft)
}

/// `room` is how many more lines may be made up.
fn sides(file: &FilePatch, room: &mut usize) -> Result<(Vec<u8>, Vec<u8>)> {
    let hunks: &[Hunk] = match &file.body {
        Body::Hunks(hunks) => hunks,
        Body::Binary { .. } => return Ok((b"\0old".to_vec(), b"\0new".to_vec())),
        Body::Unstated => &[],
    };
    let mut old = Vec::new();
    let mut new = Vec::new();
    let mut lines = 0;
    for hunk in hunks {
        let given = hunk.old_lines().count();
        let gap = match hunk.old_start {
            Some(start) => start.saturating_sub(usize::from(given > 0)).saturating_sub(lines),
            None => usize::from(lines > 0),
        };
        ensure!(gap <= *room, "{}: the patch's line numbers are past any real file; check it", file.names);
        *room -= gap;
        lines += gap + given;
        old.extend(UNKNOWN_LINE.repeat(gap).iter().chain(hunk.old_lines().flatten()));
        new.extend(UNKNOWN_LINE.repeat(gap).iter().chain(hunk.new_lines().flatten()));
    }
    Ok((old, new))
}
