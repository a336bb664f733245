//! What the rows of a hunk are, before any is laid out.

use std::ops::Range;

use bstr::ByteSlice;

use crate::draft::{Block, Change, Diff, Note, NoteKind};

const LOCK_FILES: [&str; 6] =
    ["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "go.sum", "packages.lock.json", "Package.resolved"];
const GENERATED_ENDINGS: [&str; 9] =
    [".lock", ".lockfile", ".min.js", ".min.css", ".js.map", ".css.map", ".pb.go", "_pb2.py", ".g.dart"];

#[derive(Clone, Copy, Default)]
pub struct Format {
    pub side_by_side: bool,
    /// Unchanged lines to show around each hunk, beyond its own.
    pub extra_context: usize,
}

/// Lines are indexes into the old and the new side.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Row {
    /// The heading of an entry of the history.
    Entry,
    /// A line under such a heading, or of an obstacle.
    Text(Text),
    /// Between the history and the files.
    Divider,
    /// The file's name.
    File,
    /// The hunk's heading.
    Hunk,
    /// Stands for all the hunks of a folded file.
    Folded,
    /// The warning on a file that steers the agent.
    Protected,
    /// An index into the change's notes.
    Note(usize),
    Same {
        old: usize,
        new: usize,
    },
    /// A removed line, an added one, or side by side both.
    Changed {
        old: Option<usize>,
        new: Option<usize>,
        /// In one column, the line on the other side that this one is compared with.
        counterpart: Option<usize>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    /// Says what the tone does, for a screen without colours.
    pub marker: &'static str,
    pub words: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Faint,
    Warning,
    Obstacle,
    Comment,
    Gained,
    Lost,
}

impl Row {
    pub fn changed_lines(&self) -> Option<Block> {
        let Self::Changed { old, new, .. } = *self else { return None };
        let range = |line: Option<usize>| line.map_or(0..0, |line| line..line + 1);
        Some(Block { old: range(old), new: range(new) })
    }

    fn new_line(&self) -> Option<usize> {
        match *self {
            Self::Same { new, .. } => Some(new),
            Self::Changed { new, .. } => new,
            _ => None,
        }
    }
}

/// Lock files, generated files and those that the commits above show, unless one has a note or steers the agent.
pub fn starts_folded(change: &Change, is_committed: bool) -> bool {
    let name = change.path.file_name().unwrap_or_default().to_string_lossy();
    // Only the user's own file can say that it is generated; the agent could write that anywhere.
    let start = change.base.as_ref().map_or(&[][..], |version| &version.bytes()[..version.bytes().len().min(400)]);
    let says_so =
        start.contains_str("@generated") || (start.contains_str("DO NOT EDIT") && start.contains_str("enerated"));
    let is_generated =
        LOCK_FILES.contains(&&*name) || GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending)) || says_so;
    (is_generated || is_committed) && change.notes.is_empty() && !change.is_protected()
}

/// The rows of a folded file: its name, a summary, and all of its notes.
pub fn folded_rows(change: &Change) -> Vec<Row> {
    let mut rows = file_heading(change);
    rows.push(Row::Folded);
    rows.extend(note_indexes(change, |note| !is_remark(note)).map(Row::Note));
    rows.extend(note_indexes(change, is_remark).map(Row::Note));
    rows
}

/// The rows of hunk `index`: its heading, its warnings, its lines, and the remarks on them.
pub fn hunk_rows(change: &Change, index: usize, format: Format) -> Vec<Row> {
    let mut rows = if index == 0 { file_heading(change) } else { Vec::new() };
    rows.push(Row::Hunk);
    rows.extend(note_indexes(change, |note| !is_remark(note) && change.hunks_of(note).contains(&index)).map(Row::Note));
    rows.extend(line_rows(change.diff(), index, format));
    for note in note_indexes(change, |note| is_remark(note) && change.hunks_of(note).start == index) {
        // A finding follows the line that it is about, and a comment follows the hunk.
        let its_line = match change.notes[note].kind {
            NoteKind::Finding { line, .. } => {
                rows.iter().position(|row| row.new_line().is_some_and(|new| new + 1 == line))
            }
            _ => None,
        };
        rows.insert(its_line.map_or(rows.len(), |at| at + 1), Row::Note(note));
    }
    rows
}

fn file_heading(change: &Change) -> Vec<Row> {
    if change.is_protected() && !change.in_tree { vec![Row::File, Row::Protected] } else { vec![Row::File] }
}

/// Whether the user or a reviewer wrote it. The other notes are Galley's warnings.
fn is_remark(note: &Note) -> bool {
    matches!(note.kind, NoteKind::Comment { .. } | NoteKind::Finding { .. })
}

/// The indexes of the notes that `is_wanted` takes. Neighbours that say the same count once.
fn note_indexes(change: &Change, is_wanted: impl Fn(&Note) -> bool) -> impl Iterator<Item = usize> {
    let mut indexes: Vec<usize> = (0..change.notes.len()).filter(|index| is_wanted(&change.notes[*index])).collect();
    indexes.dedup_by_key(|index| &change.notes[*index].kind);
    indexes.into_iter()
}

fn line_rows(diff: &Diff, index: usize, format: Format) -> Vec<Row> {
    let Some(hunk) = diff.hunks.get(index).filter(|hunk| !hunk.is_header()) else { return Vec::new() };
    // Wider context stops half-way to the next hunk, so that no line is shown twice.
    let room_above = match diff.hunks[..index].last() {
        Some(previous) if !previous.is_header() => (hunk.old.start - previous.old.end) / 2,
        _ => hunk.old.start,
    };
    let room_below = match diff.hunks.get(index + 1) {
        Some(next) => (next.old.start - hunk.old.end).div_ceil(2),
        None => diff.old.len() - hunk.old.end,
    };
    let above = room_above.min(format.extra_context);
    let below = room_below.min(format.extra_context);

    let mut rows = Vec::new();
    let mut old = hunk.old.start - above;
    let mut new = hunk.new.start - above;
    for block in diff.blocks_of(hunk) {
        rows.extend(unchanged_rows(old..block.old.start, new));
        rows.extend(changed_rows(block, format));
        old = block.old.end;
        new = block.new.end;
    }
    rows.extend(unchanged_rows(old..hunk.old.end + below, new));
    rows
}

fn unchanged_rows(old: Range<usize>, first_new: usize) -> impl Iterator<Item = Row> {
    old.zip(first_new..).map(|(old, new)| Row::Same { old, new })
}

fn changed_rows(block: &Block, format: Format) -> Vec<Row> {
    let removed = |at: usize| block.old.clone().nth(at);
    let added = |at: usize| block.new.clone().nth(at);
    if format.side_by_side {
        let count = block.old.len().max(block.new.len());
        return (0..count).map(|at| Row::Changed { old: removed(at), new: added(at), counterpart: None }).collect();
    }
    let old_rows = (0..block.old.len()).map(|at| Row::Changed { old: removed(at), new: None, counterpart: added(at) });
    let new_rows = (0..block.new.len()).map(|at| Row::Changed { old: None, new: added(at), counterpart: removed(at) });
    old_rows.chain(new_rows).collect()
}
