//! SEARCH/REPLACE blocks.

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use super::cursor::Cursor;
use super::file::{Body, FilePatch};
use super::hunk::{Format, Hunk, Role, excerpt};
use super::names::{Action, Names};
use crate::draft::{Lines, blocks_between};
use crate::repo::Blob;

/// The width of a marker such as `<<<<<<< SEARCH`.
fn marker(line: &[u8], sign: u8, word: &str) -> Option<usize> {
    let width = line.iter().take_while(|&&byte| byte == sign).count();
    ((5..=9).contains(&width) && line[width..].trim_ascii() == word.as_bytes()).then_some(width)
}

pub fn starts(line: &[u8]) -> bool {
    marker(line, b'<', "SEARCH").is_some()
}

pub fn ends(line: &[u8]) -> bool {
    marker(line, b'>', "REPLACE").is_some()
}

/// The part for a file whose first block is `hunk`. An empty SEARCH creates the file.
pub fn file(name: &[u8], hunk: Hunk) -> FilePatch {
    let action = if hunk.lines.is_empty() { Action::Create } else { Action::Edit };
    FilePatch::new(Names::one(name), action, Body::Hunks(vec![hunk]))
}

/// Reads a block and the name of its file. One without a name is for the same file as the block before.
pub fn read(cursor: &mut Cursor<'_>, earlier_name: Option<&[u8]>) -> Result<(Vec<u8>, Hunk)> {
    let line = cursor.line_number();
    let name = name_above(cursor.passed()).or(earlier_name).with_context(|| {
        format!("the block at line {line} of the patch names no file; put the path on the line above `<<<<<<< SEARCH`")
    })?;
    let block = || format!("{}: the block at line {line} of the patch", excerpt(name));
    let width = cursor.peek().and_then(|line| marker(line, b'<', "SEARCH"));
    cursor.advance(1);
    let rest = cursor.rest();
    let Some(length) = rest.iter().position(|line| ends(line) || starts(line)).filter(|&at| ends(rest[at])) else {
        bail!("{} has no end; close it with `>>>>>>> REPLACE`", block());
    };
    let mut dividers: Vec<usize> = (0..length).filter(|&at| marker(rest[at], b'=', "").is_some()).collect();
    if dividers.len() > 1 {
        // The others underline headings.
        dividers.retain(|&at| marker(rest[at], b'=', "") == width);
    }
    let [divider] = dividers[..] else {
        bail!("{} needs exactly one `=======` line; if the text has such lines too, use a unified diff", block());
    };
    let hunk = hunk_between(&rest[..divider], &rest[divider + 1..length]);
    cursor.advance(length + 1);
    Ok((name.to_vec(), hunk))
}

/// Lines that both sides have become context, so that the file keeps its own bytes for them.
fn hunk_between(search: &[&[u8]], replace: &[&[u8]]) -> Hunk {
    let [old, new] = [search, replace].map(|lines| Lines::new(Blob::new(lines.concat())));
    let mut hunk = Hunk::new(Format::SearchReplace);
    let mut push = |role, lines: &[&[u8]]| {
        for line in lines {
            hunk.push(role, line);
        }
    };
    let mut copied_to = 0;
    for block in blocks_between(&old, &new) {
        push(Role::Context, &search[copied_to..block.old.start]);
        copied_to = block.old.end;
        push(Role::Removed, &search[block.old]);
        push(Role::Added, &replace[block.new]);
    }
    push(Role::Context, &search[copied_to..]);
    hunk
}

/// The path on the last line of text above a block, inside or outside its fence.
fn name_above<'a>(lines: &[&'a [u8]]) -> Option<&'a [u8]> {
    let is_text = |line: &&[u8]| !line.is_empty() && !line.starts_with(b"```") && !line.starts_with(b"~~~");
    let line = lines.iter().rev().map(|line| line.trim_ascii()).find(is_text).filter(|line| !ends(line))?;
    let plain = |text: &'a [u8]| text.trim_with(|c| "#*`: ".contains(c));
    let has_extension = |name: &&[u8]| {
        let extension = name.rsplit_once_str(".").map(|(_, extension)| extension);
        extension.is_some_and(|extension| !extension.is_empty() && extension.iter().all(u8::is_ascii_alphanumeric))
    };
    let whole = plain(line);
    if !whole.contains(&b' ') {
        let is_a_word = matches!(line.last(), Some(b':' | b'.')) && whole.first().is_some_and(u8::is_ascii_uppercase);
        return Some(whole).filter(|name| !name.is_empty() && (!is_a_word || has_extension(name)));
    }
    let in_backticks = line.split_str("`").skip(1).step_by(2).filter(has_extension).last();
    let in_a_sentence = || whole.fields().last().map(plain).filter(|_| line.contains(&b':'));
    in_backticks.or_else(|| in_a_sentence().or(Some(whole)).filter(has_extension))
}
