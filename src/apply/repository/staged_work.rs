//! Carries what the user has staged over a change of the index, so that no line which only the index holds is lost.

use std::collections::HashMap;

use anyhow::Result;
use bstr::ByteSlice;

use super::trees::object_name;
use crate::draft::{Moved, ObjectKind, merge};
use crate::history::TaskObjects;
use crate::repo::git::state::{IndexEntry, is_object_name};
use crate::repo::{Blob, MAX_FILE_BYTES, Mode, Version};

/// What the index is to hold for one path.
pub(super) struct Carried {
    pub entries: Vec<IndexEntry>,
    /// The content that `entries` name, if git does not have it yet.
    pub content: Option<Blob>,
    /// Whether the user's staged lines stand in place of some of the change's.
    pub overlaps: bool,
}

/// Makes `change` in an entry that the user has made `staged` instead.
///
/// `file` is the user's file, if the same apply rewrites it. A staged line that it takes out of the file was shown in
/// the draft, and goes from the index too.
pub(super) fn carry_over(
    objects: &TaskObjects<'_>,
    change: Moved<&[IndexEntry]>,
    staged: &[IndexEntry],
    file: Option<&Moved<Option<Version>>>,
) -> Result<Carried> {
    let sides = [change.old, staged, change.new];
    let Some([base, mine, theirs]) = load(objects, sides)? else {
        return Ok(Carried { entries: staged.to_vec(), content: None, overlaps: true });
    };
    let edits = Edits::between(base.as_ref(), mine.as_ref());
    let mut rewritten = Vec::new();
    if let Some(Moved { old, new }) = file {
        let lost_before = edits.missing_from(old.as_ref());
        rewritten = edits.missing_from(new.as_ref());
        rewritten.retain(|line| lost_before.binary_search(line).is_err());
    }
    let loses_no_line = |version: &Option<Version>| {
        edits.missing_from(version.as_ref()).iter().all(|line| rewritten.binary_search(line).is_ok())
    };
    let mode = |version: &Option<Version>| version.as_ref().map(|version| version.mode);
    let loses_mode = base.is_some() && mine.is_some() && mode(&mine) != mode(&base) && mode(&mine) != mode(&theirs);
    if !edits.is_empty() && !loses_mode && loses_no_line(&theirs) {
        return Ok(Carried { entries: change.new.to_vec(), content: None, overlaps: false });
    }
    let mut merged = merge(base.as_ref(), mine.as_ref(), theirs.as_ref());
    let overlaps = !merged.conflicts.is_empty() && !loses_no_line(&merged.version);
    if overlaps {
        merged = merge(base.as_ref(), theirs.as_ref(), mine.as_ref());
    }
    let Some(Version { mode, content }) = merged.version else {
        return Ok(Carried { entries: Vec::new(), content: None, overlaps });
    };
    let mut known = sides.into_iter().flatten().map(|entry| &entry.object).peekable();
    let object = object_name(ObjectKind::Blob, content.bytes(), known.peek().map_or(0, |object| object.len()));
    let content = known.all(|known| *known != object).then_some(content);
    let mode = match mode {
        Mode::Link => "120000",
        mode if mode.is_executable() => "100755",
        _ => "100644",
    };
    Ok(Carried { entries: vec![IndexEntry { stage: 0, mode: mode.to_owned(), object }], content, overlaps })
}

/// `None` if a side cannot be merged: a conflict, a submodule, or a file that is too large or that git lacks.
fn load(objects: &TaskObjects<'_>, sides: [&[IndexEntry]; 3]) -> Result<Option<[Option<Version>; 3]>> {
    let entries = || sides.into_iter().flatten();
    if entries().any(|entry| entry.stage > 0 || !is_object_name(&entry.object)) {
        return Ok(None);
    }
    let mut sizes = objects.sizes(entries().map(|entry| entry.object.as_str()))?;
    sizes.retain(|_, size| *size <= MAX_FILE_BYTES);
    let stored = objects.load(sizes.keys().map(String::as_str))?;
    let mut versions = [None, None, None];
    for (version, side) in versions.iter_mut().zip(sides) {
        let Some(entry) = side.first() else { continue };
        let (Ok(mode), Some(object)) = (Mode::try_from(entry.mode.clone()), stored.get(&entry.object)) else {
            return Ok(None);
        };
        *version = Some(Version { mode, content: object.content.clone() });
    }
    Ok(Some(versions))
}

/// The lines that one version has more or less often than its base. Where they stand does not count, since two diffs may
/// place the same new line differently.
struct Edits<'a> {
    /// Sorted. Each line, with how often the base and the version have it.
    lines: Vec<(&'a [u8], Moved<usize>)>,
}

impl<'a> Edits<'a> {
    fn between(base: Option<&'a Version>, version: Option<&'a Version>) -> Self {
        let mut counts: HashMap<&[u8], Moved<usize>> = HashMap::new();
        for line in lines_of(base) {
            counts.entry(line).or_default().old += 1;
        }
        for line in lines_of(version) {
            counts.entry(line).or_default().new += 1;
        }
        let mut lines: Vec<_> = counts.into_iter().filter(|(_, count)| count.old != count.new).collect();
        // Any other edit changes how often a blank line or a `}` occurs, so those count only if nothing else does.
        let is_telling = |line: &[u8]| line.trim().iter().any(|byte| !byte.is_ascii_punctuation());
        if lines.iter().any(|(line, _)| is_telling(line)) {
            lines.retain(|(line, _)| is_telling(line));
        }
        lines.sort_unstable_by_key(|(line, _)| *line);
        Self { lines }
    }

    fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The added lines that `other` lacks, and the removed ones that it still has. Sorted.
    fn missing_from(&self, other: Option<&Version>) -> Vec<&'a [u8]> {
        let mut counts: HashMap<&[u8], usize> = HashMap::new();
        for line in lines_of(other) {
            *counts.entry(line).or_default() += 1;
        }
        let is_missing = |(line, Moved { old, new }): &&(&'a [u8], Moved<usize>)| {
            let found = counts.get(*line).unwrap_or(&0);
            if new > old { found < new } else { found >= old }
        };
        self.lines.iter().filter(is_missing).map(|(line, _)| *line).collect()
    }
}

/// Without their endings, which git may convert. What is not text is one line.
fn lines_of(version: Option<&Version>) -> Vec<&[u8]> {
    match version {
        Some(version) if version.is_text() => version.bytes().lines().collect(),
        Some(version) => vec![version.bytes()],
        None => Vec::new(),
    }
}
