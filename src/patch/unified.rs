//! The hunks of a unified diff. Their counts are often wrong, so a hunk's end is found from its lines.

use bstr::ByteSlice;

use super::cursor::Cursor;
use super::hunk::{Format, Hunk, Role, is_empty_line, split_ending};
use super::label::{Label, is_name_pair};
use super::{blocks, envelope};

/// Lines that no hunk runs past.
const BOUNDARIES: [&str; 8] = ["@@", "diff -", "```", "~~~", "Index: ", "Only in ", "Binary files ", "Submodule "];

/// How many lines a hunk's header says that its old and new sides have.
type Counts = (usize, usize);

/// Reads the hunks that follow a file's header.
pub fn read_hunks(cursor: &mut Cursor<'_>) -> Vec<Hunk> {
    let mut hunks = Vec::new();
    // Models leave out the first `@@`.
    let mut is_first = cursor.passed().last().is_some_and(|line| line.starts_with(b"+++ "));
    loop {
        let gap = cursor.rest().iter().take_while(|line| is_empty_line(line)).count();
        if cursor.rest().get(gap).is_some_and(|line| line.starts_with(b"@@")) {
            cursor.advance(gap);
        }
        let (mut hunk, counts) = match cursor.take("@@") {
            Some(header) => read_header(header),
            None if is_first => (Hunk::new(Format::Unified), None),
            None => return hunks,
        };
        is_first = false;
        hunk.counts = counts;
        let length = hunk_length(cursor.above_next_mail(), counts, cursor.is_in_mail());
        for line in &cursor.rest()[..length] {
            hunk.push_signed(line);
        }
        cursor.advance(length);
        // A hunk of which only the header is left stays, since it shows that the patch was cut.
        if !hunk.lines.is_empty() || hunk.is_short() {
            hunks.push(hunk);
        }
    }
}

/// Reads what follows the first `@@`: `-1,2 +1,3 @@ heading`, or any less than that.
fn read_header(header: &[u8]) -> (Hunk, Option<Counts>) {
    let (ranges, heading) = header.split_once_str("@@").unwrap_or((header, b""));
    let range = |sign: &[u8]| {
        let text = ranges.fields().find_map(|field| field.strip_prefix(sign))?.to_str().ok()?;
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.parse::<u32>().ok()? as usize, count.parse::<usize>().ok()))
    };
    let old = range(b"-");
    let new = range(b"+");
    let mut hunk = Hunk::new(Format::Unified);
    hunk.old_start = old.map(|(start, _)| start);
    hunk.new_start = new.map(|(start, _)| start);
    if old.is_none() {
        let is_placeholder = matches!(ranges.trim_ascii(), [] | [b'.' | b'-', ..]);
        let anchor = if is_placeholder { heading } else { ranges }.trim_ascii();
        if !anchor.is_empty() {
            hunk.anchors.push(anchor.to_vec());
        }
    }
    (hunk, old.and_then(|(_, count)| count).zip(new.and_then(|(_, count)| count)))
}

/// How many of `lines` belong to the hunk whose header they follow.
fn hunk_length(lines: &[&[u8]], counts: Option<Counts>, in_mail: bool) -> usize {
    let counted = counts.and_then(|counts| counted_length(lines, counts));
    let has_no_context = counted.is_some_and(|length| !lines[..length].iter().any(|line| line.starts_with(b" ")));
    let ends_here = |&at: &usize| {
        let rest = &lines[at..];
        // `--- x` and `+++ y` also spell the removal of `-- x` and the addition of `++ y`. Where a hunk has
        // context, such a pair is never right above the next `@@`.
        let is_counted = counted.is_some_and(|length| at + 1 < length);
        let above_a_hunk = rest.get(2).is_some_and(|line| line.starts_with(b"@@"));
        if is_name_pair(rest) {
            return if is_counted { above_a_hunk && !has_no_context } else { above_a_hunk || names_one_file(rest) };
        }
        BOUNDARIES.iter().any(|start| rest[0].starts_with(start.as_bytes()))
            || is_signature(rest, in_mail)
            || (in_mail && counted == Some(at) && rest.len() > 1 && split_ending(rest[0]).0 == b"-- ")
            || envelope::starts(rest[0])
            || blocks::starts(rest[0])
    };
    let body = &lines[..(0..lines.len()).find(ends_here).unwrap_or(lines.len())];
    let last_change = body.iter().rposition(|line| is_change(line));
    let last_sure_change = body.iter().rposition(|line| is_change(line) && !is_bullet(line));
    let only_prose_from = |at: usize| {
        let opens_a_list = is_empty_line(body[at]) || body[at].trim_ascii_end().ends_with(b":");
        let follows_a_gap = at > 0 && is_empty_line(body[at - 1]);
        let last = if opens_a_list || follows_a_gap { last_sure_change } else { last_change };
        last.is_none_or(|last| last < at)
    };
    if let Some(length) = counted.filter(|&length| length <= body.len()) {
        let next_text = body[length..].iter().position(|line| !line.trim_ascii().is_empty());
        let is_whole = match next_text {
            None => true,
            Some(0) => !has_sign(body[length]) && only_prose_from(length),
            Some(gap) => (is_empty_line(body[length]) && !has_sign(body[length + gap])) || only_prose_from(length),
        };
        if is_whole {
            return length;
        }
    }
    let prose = (0..body.len()).find(|&at| !has_sign(body[at]) && !is_empty_line(body[at]) && only_prose_from(at));
    body[..prose.unwrap_or(body.len())].iter().rposition(|line| !is_empty_line(line)).map_or(0, |last| last + 1)
}

/// The number of lines that have exactly these counts, if there is one.
fn counted_length(lines: &[&[u8]], (mut old, mut new): Counts) -> Option<usize> {
    let mut length = 0;
    while (old, new) != (0, 0) {
        let line = lines.get(length)?;
        let role = match line.first() {
            Some(b'-') => Some(Role::Removed),
            Some(b'+') => Some(Role::Added),
            Some(b'\\') => None,
            _ if line.starts_with(b" ") || is_empty_line(line) => Some(Role::Context),
            _ => return None,
        };
        old = old.checked_sub(usize::from(matches!(role, Some(Role::Removed | Role::Context))))?;
        new = new.checked_sub(usize::from(matches!(role, Some(Role::Added | Role::Context))))?;
        length += 1;
    }
    Some(length + usize::from(lines.get(length).is_some_and(|line| line.starts_with(b"\\ "))))
}

fn has_sign(line: &[u8]) -> bool {
    matches!(line, [b' ' | b'+' | b'-', ..] | [b'\\', b' ', ..])
}

pub fn is_change(line: &[u8]) -> bool {
    matches!(line, [b'+' | b'-', ..])
}

/// Whether it could as well be an item of a Markdown list, or a rule.
pub fn is_bullet(line: &[u8]) -> bool {
    matches!(line, [b'-', b' ', first, ..] if first.is_ascii_alphanumeric() || b"`*".contains(first))
        || line.trim_ascii_end() == b"---"
}

fn names_one_file(pair: &[&[u8]]) -> bool {
    let [old, new] = [pair[0], pair[1]].map(|line| Label::new(&split_ending(line).0[4..]));
    old.is_no_file() || new.is_no_file() || (old.name.starts_with(b"a/") && new.name.starts_with(b"b/"))
}

/// `-- ` opens a mail's signature, but it is also the removal of the line `- `.
pub fn is_signature(lines: &[&[u8]], in_mail: bool) -> bool {
    let [dashes, text, ..] = lines else { return false };
    let is_version = text.first().is_some_and(u8::is_ascii_digit);
    let is_free_text =
        !has_sign(text) && !is_empty_line(text) && !text.starts_with(b"@@") && !text.starts_with(b"diff -");
    match split_ending(dashes).0 {
        b"-- " => is_version || (in_mail && is_free_text),
        b"--" => in_mail && is_version,
        _ => false,
    }
}
