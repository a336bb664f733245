//! Places an edit whose `old_string` is right but for its indentation or trailing space.

use std::collections::BTreeMap;
use std::ops::Range;

use bstr::ByteSlice;

use crate::text::without_bom;

/// More than one is ambiguous already, so a few are enough to name.
const MAX_MATCHES: usize = 8;

/// The runs of whole lines that equal `wanted` once each line is trimmed. A run leaves out its last line ending.
pub(super) fn find(bytes: &[u8], wanted: &str) -> Vec<Range<usize>> {
    let wanted: Vec<&str> = without_blank_ends(wanted).lines().map(str::trim_ascii).collect();
    if wanted.is_empty() {
        return Vec::new();
    }
    // The search runs on a copy of the file with each line trimmed, and a newline before the first.
    let mut trimmed = b"\n".to_vec();
    // For each line: the offset of the newline before it in `trimmed`, and its text's range in `bytes`.
    let mut starts = Vec::new();
    let mut ranges = Vec::new();
    let mut offset = bytes.len() - without_bom(bytes).len();
    for line in bytes[offset..].lines_with_terminator() {
        starts.push(trimmed.len() - 1);
        ranges.push(offset..offset + line.trim_end_with(|c| c == '\n' || c == '\r').len());
        trimmed.extend_from_slice(line.trim_ascii());
        trimmed.push(b'\n');
        offset += line.len();
    }

    let needle = format!("\n{}\n", wanted.join("\n"));
    let mut places = Vec::new();
    let mut from = 0;
    while places.len() < MAX_MATCHES
        && let Some(found) = trimmed[from..].find(&needle)
    {
        let start = from + found;
        let first = starts.partition_point(|line_start| *line_start < start);
        let last = first + wanted.len() - 1;
        places.push(ranges[first].start..ranges[last].end);
        from = start + 1;
    }
    places
}

/// `replacement`, indented as the file is. `found` is the text that `wanted` matched. `None` if that takes a guess.
pub(super) fn adjust(found: &str, wanted: &str, replacement: &str) -> Option<String> {
    let old: Vec<&str> = without_blank_ends(wanted).lines().collect();
    let new = lines_without_padding(replacement, wanted);
    // An edit of nothing but indentation, made from a wrong idea of it, could be relative or absolute.
    if new.iter().map(|line| line.trim_ascii()).eq(old.iter().map(|line| line.trim_ascii())) {
        return None;
    }

    // Each line as the model wrote it, and as the file has it.
    let pairs: Vec<(&str, &str)> = old.iter().copied().zip(found.lines()).collect();
    let indent_pairs: Vec<(&str, &str)> = pairs
        .iter()
        .filter(|(written, _)| !is_blank(written))
        .map(|(written, actual)| (indentation(written), indentation(actual)))
        .collect();
    let actual_indents: BTreeMap<&str, &str> = indent_pairs.iter().copied().collect();
    let actual_lines: BTreeMap<&str, &str> = pairs.iter().copied().collect();
    // Whether each of the model's indentations stands for just one of the file's.
    let is_consistent = indent_pairs.iter().all(|(written, actual)| actual_indents[written] == *actual);
    let has_same_shape =
        new.len() == pairs.len() && new.iter().zip(&old).all(|(new, old)| indentation(new) == indentation(old));

    let mut adjusted = Vec::new();
    for (number, line) in new.iter().enumerate() {
        let text = line.trim_ascii_start();
        adjusted.push(if is_blank(line) {
            String::new()
        } else if is_consistent && let Some(actual) = actual_lines.get(line) {
            // An unchanged line keeps the trailing space that the model did not see.
            (*actual).to_owned()
        } else if is_consistent {
            translate(indentation(line), &actual_indents)? + text
        } else if has_same_shape {
            let (_, actual) = pairs[number];
            format!("{}{text}", indentation(actual))
        } else {
            return None;
        });
    }
    Some(adjusted.join("\n"))
}

/// The lines of `replacement`, without as many blank lines at each end as `wanted` has there, since `find` left
/// those out of the match.
fn lines_without_padding<'a>(replacement: &'a str, wanted: &str) -> Vec<&'a str> {
    let blank_before = wanted.lines().take_while(|line| is_blank(line)).count();
    let blank_after = wanted.split('\n').count() - blank_before - without_blank_ends(wanted).lines().count();
    let mut lines: Vec<&str> = replacement.split('\n').collect();
    let leading = lines.iter().take(blank_before).take_while(|line| is_blank(line)).count();
    lines.drain(..leading);
    let trailing = lines.iter().rev().take(blank_after).take_while(|line| is_blank(line)).count();
    lines.truncate(lines.len() - trailing);
    lines
}

/// The file's indentation for one of the model's. `known` maps the model's to the file's for the matched lines.
/// Another is derived if one shift, or one scale, explains all of those.
fn translate(indent: &str, known: &BTreeMap<&str, &str>) -> Option<String> {
    if let Some(actual) = known.get(indent) {
        return Some((*actual).to_owned());
    }
    let (written, actual) = known.last_key_value()?;
    for rule in [shift, scale] {
        if known.iter().all(|(from, to)| rule(from, written, actual).as_deref() == Some(to)) {
            return rule(indent, written, actual);
        }
    }
    None
}

/// Adds to `indent`, or removes from it, the prefix by which `actual` differs from `written`.
fn shift(indent: &str, written: &str, actual: &str) -> Option<String> {
    if let Some(added) = actual.strip_suffix(written) {
        return Some(format!("{added}{indent}"));
    }
    let removed = written.strip_suffix(actual)?;
    indent.strip_prefix(removed).map(str::to_owned)
}

/// Scales `indent` as `written` scales to `actual`, such as from four spaces to a tab.
fn scale(indent: &str, written: &str, actual: &str) -> Option<String> {
    let written_unit = written.bytes().next()?;
    let actual_unit = actual.get(..1)?;
    let length = indent.len() * actual.len();
    if !indent.bytes().all(|byte| byte == written_unit) || !length.is_multiple_of(written.len()) {
        return None;
    }
    Some(actual_unit.repeat(length / written.len()))
}

fn is_blank(line: &str) -> bool {
    line.trim_ascii().is_empty()
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_ascii_start().len()]
}

/// Drops trailing space, and the blank lines at the start. The first line keeps its indentation.
fn without_blank_ends(text: &str) -> &str {
    let text = text.trim_ascii_end();
    &text[indentation(text).rfind('\n').map_or(0, |at| at + 1)..]
}
