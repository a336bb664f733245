//! The `*** Begin Patch` envelope. Each file's part stands alone, so the outer lines are not needed.

use anyhow::{Result, bail};
use bstr::ByteSlice;

use super::cursor::Cursor;
use super::file::{Body, FilePatch};
use super::hunk::{Format, Hunk, Role, excerpt, is_empty_line};
use super::names::{Action, Names};

const ADD: &str = "*** Add File:";
const DELETE: &str = "*** Delete File:";
const UPDATE: &str = "*** Update File:";
const END_OF_FILE: &str = "*** End of File";

pub fn starts(line: &[u8]) -> bool {
    [ADD, DELETE, UPDATE].iter().any(|marker| line.starts_with(marker.as_bytes()))
}

/// Reads one file's part.
pub fn read(cursor: &mut Cursor<'_>) -> Result<FilePatch> {
    if let Some(name) = cursor.take(DELETE) {
        body(cursor, name)?;
        return Ok(FilePatch::new(Names::one(name.trim_ascii()), Action::Delete, Body::Unstated));
    }
    if let Some(name) = cursor.take(ADD) {
        let names = Names::one(name.trim_ascii());
        let mut hunk = Hunk::new(Format::Envelope);
        for line in body(cursor, name)?.into_iter().skip_while(|line| line.starts_with(b"@@")) {
            match line.strip_prefix(b"+") {
                Some(text) => hunk.push(Role::Added, text),
                None if is_empty_line(line) => hunk.push(Role::Added, line),
                None if line.starts_with(b"\\ ") => hunk.push_signed(line),
                None if line.starts_with(END_OF_FILE.as_bytes()) => {}
                None => bail!("{names}: start every line of a new file with `+`, also `{}`", excerpt(line)),
            }
        }
        return Ok(FilePatch::new(names, Action::Create, Body::Hunks(vec![hunk])));
    }
    let name = cursor.take(UPDATE).unwrap_or_default().trim_ascii();
    let (names, action) = match cursor.take("*** Move to:").map(<[u8]>::trim_ascii) {
        Some(new) if new != name => (Names::Exact { old: name.to_vec(), new: new.to_vec() }, Action::Rename),
        _ => (Names::one(name), Action::Edit),
    };
    Ok(FilePatch::new(names, action, Body::Hunks(chunks(&body(cursor, name)?))))
}

/// The lines up to the next file or the envelope's end, without the empty ones at the end.
fn body<'a>(cursor: &mut Cursor<'a>, name: &[u8]) -> Result<Vec<&'a [u8]>> {
    let is_end =
        |line: &[u8]| starts(line) || line.starts_with(b"*** End Patch") || line.starts_with(b"*** Begin Patch");
    let length = cursor.rest().iter().position(|line| is_end(line));
    // Without counts, only the last line tells a whole patch from one that was cut off.
    let Some(length) = length else {
        bail!(
            "{}: the patch stops before `*** End Patch`, so it may be cut off; send all of it, ending with that line",
            excerpt(name.trim_ascii())
        );
    };
    let mut lines = cursor.rest()[..length].to_vec();
    cursor.advance(lines.len());
    while lines.pop_if(|line| is_empty_line(line)).is_some() {}
    Ok(lines)
}

fn chunks(lines: &[&[u8]]) -> Vec<Hunk> {
    let mut hunks = Vec::new();
    let mut hunk = Hunk::new(Format::Envelope);
    for (at, line) in lines.iter().enumerate() {
        if let Some(anchor) = line.strip_prefix(b"@@") {
            if !hunk.lines.is_empty() {
                hunks.push(std::mem::replace(&mut hunk, Hunk::new(Format::Envelope)));
            }
            hunk.anchors.extend(anchor_in(anchor));
        } else if line.starts_with(END_OF_FILE.as_bytes()) {
            hunk.at_end = true;
        } else if !(is_empty_line(line) && lines.get(at + 1).is_some_and(|next| next.starts_with(b"@@"))) {
            hunk.push_signed(line);
        }
    }
    if !hunk.lines.is_empty() {
        hunks.push(hunk);
    }
    hunks
}

/// Models also write a unified diff's `@@ -1,2 +1,3 @@ heading` here, or close the anchor with `@@`.
fn anchor_in(text: &[u8]) -> Option<Vec<u8>> {
    let anchor = match text.trim_ascii().split_once_str("@@") {
        Some(([] | [b'-' | b'.', ..], heading)) => heading,
        Some((anchor, b"")) => anchor,
        _ => text,
    };
    Some(anchor.trim_ascii().to_vec()).filter(|anchor| !anchor.is_empty())
}
