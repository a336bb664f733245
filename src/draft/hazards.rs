//! Notes the effects of applying a file that its diff does not show: mixed encodings, odd modes and broken hard links.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{Change, Draft, MixedEncoding, Note, NoteKind};
use crate::repo::{Mode, Project, new_file_mode};

const WORLD_WRITABLE: u32 = 0o002;

/// The permission bits that source files do not have, and what each is called.
const ODD_BITS: [(u32, &str); 4] =
    [(0o4000, "setuid"), (0o2000, "setgid"), (0o1000, "sticky"), (WORLD_WRITABLE, "writable by everyone")];

/// Checks the files of `draft` that have changed since `earlier`.
pub fn note_hazards(draft: &mut Draft, earlier: &Draft, project: &Project) {
    for change in draft.delta_from(earlier).files.iter().filter(|change| !change.in_tree) {
        let mut noted = Change::clone(change);
        noted.notes.retain(|note| {
            !matches!(note.kind, NoteKind::MixedEncoding { .. } | NoteKind::OddMode { .. } | NoteKind::HardLink)
        });
        for note in
            [mixed_encoding(change), odd_mode(change, project), hard_link(change, project)].into_iter().flatten()
        {
            noted.add_note(note);
        }
        if noted.notes != change.notes {
            draft.insert(noted);
        }
    }
}

/// Such as "setuid, writable by everyone".
pub fn describe_odd_bits(bits: u32) -> String {
    let names: Vec<&str> = ODD_BITS.iter().filter(|(bit, _)| bits & bit != 0).map(|(_, name)| *name).collect();
    names.join(", ")
}

fn mixed_encoding(change: &Change) -> Option<Note> {
    let cause = MixedEncoding::between(change.base.as_ref()?, change.proposed.as_ref()?)?;
    let diff = change.diff();
    let block = diff.blocks.iter().find(|block| !diff.new.span(block.new.clone()).is_ascii());
    Some(Note { place: block.map(|block| block.old.clone()), kind: NoteKind::MixedEncoding { cause } })
}

fn odd_mode(change: &Change, project: &Project) -> Option<Note> {
    let bits_of = |mode| match mode {
        Mode::File(bits) => bits,
        Mode::Link => 0,
    };
    let bits = bits_of(change.proposed.as_ref()?.mode);
    let had = change.base.as_ref().map_or(0, |base| bits_of(base.mode));
    let gained = ODD_BITS.iter().fold(0, |odd, (bit, _)| odd | bit) & bits & !had;
    // By the user's umask, or on a disk without permissions, every file may be writable by everyone.
    let is_usual = || {
        let root = fs::metadata(&project.root).map_or(0, |root| root.mode());
        (root | bits_of(new_file_mode(&project.root.join(&change.path)))) & WORLD_WRITABLE != 0
    };
    let is_odd = gained != 0 && !(gained == WORLD_WRITABLE && is_usual());
    is_odd.then_some(Note { place: None, kind: NoteKind::OddMode { bits } })
}

/// An apply puts a new file in the old one's place, so the old one's other names keep the old content.
fn hard_link(change: &Change, project: &Project) -> Option<Note> {
    change.base.as_ref().and(change.proposed.as_ref())?;
    let file = fs::symlink_metadata(project.root.join(change.base_path())).ok()?;
    (file.is_file() && file.nlink() > 1).then_some(Note { place: None, kind: NoteKind::HardLink })
}
