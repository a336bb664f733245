//! Places an edit whose `old_string` is right but for its indentation or trailing space.

use std::collections::BTreeMap;
use std::ops::Range;

use bstr::ByteSlice;

use super::text::BOM;

/// The first few runs of whole lines that equal `wanted` once each line is trimmed, without their last ending.
pub(super) fn find(bytes: &[u8], wanted: &str) -> Vec<Range<usize>> {
    let wanted: Vec<&str> = without_blank_ends(wanted).lines().map(str::trim_ascii).collect();
    if wanted.is_empty() {
        return Vec::new();
    }
    // The file with each line trimmed, and for each line its start there and its place in the file.
    let mut trimmed = b"\n".to_vec();
    let mut lines = Vec::new();
    let mut at = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
    for line in bytes[at..].lines_with_terminator() {
        lines.push((trimmed.len() - 1, at..at + line.trim_end_with(|c| c == '\n' || c == '\r').len()));
        trimmed.extend(line.trim_ascii().iter().chain(b"\n"));
        at += line.len();
    }
    let needle = format!("\n{}\n", wanted.join("\n"));
    let mut places = Vec::new();
    let mut from = 0;
    while places.len() < 8
        && let Some(start) = trimmed[from..].find(&needle).map(|offset| from + offset)
    {
        let first = lines.partition_point(|(line_start, _)| *line_start < start);
        places.push(lines[first].1.start..lines[first + wanted.len() - 1].1.end);
        from = start + 1;
    }
    places
}

/// `replacement`, indented as the file is, where `found` is what `wanted` matched. `None` if that takes a guess.
pub(super) fn adjust(found: &str, wanted: &str, replacement: &str) -> Option<String> {
    let core = without_blank_ends(wanted);
    let blank_before = wanted.lines().take_while(|line| line.trim_ascii().is_empty()).count();
    let blank_after = wanted.split('\n').count() - blank_before - core.lines().count();
    let mut new: Vec<&str> = replacement.split('\n').collect();
    new.drain(..new.iter().take(blank_before).take_while(|line| line.trim_ascii().is_empty()).count());
    new.truncate(
        new.len() - new.iter().rev().take(blank_after).take_while(|line| line.trim_ascii().is_empty()).count(),
    );

    let pairs: Vec<(&str, &str)> = core.lines().zip(found.lines()).collect();
    let levels = || {
        pairs
            .iter()
            .filter(|(wanted, _)| !wanted.trim_ascii().is_empty())
            .map(|(a, b)| (indentation(a), indentation(b)))
    };
    let known: BTreeMap<&str, &str> = levels().collect();
    let is_consistent = levels().all(|(wanted, found)| known[wanted] == found);
    let keeps_its_shape =
        new.len() == pairs.len() && new.iter().zip(&pairs).all(|(new, (old, _))| indentation(new) == indentation(old));
    // An edit of nothing but indentation, from a wrong picture of it, could mean either of two things.
    if new.iter().map(|line| line.trim_ascii()).eq(core.lines().map(str::trim_ascii)) {
        return None;
    }
    let unchanged: BTreeMap<&str, &str> = pairs.iter().copied().collect();
    let adjusted = new.iter().enumerate().map(|(at, line)| {
        let level = match is_consistent {
            _ if line.trim_ascii().is_empty() => return Some(String::new()),
            // With the trailing space that the model did not see.
            true if unchanged.contains_key(line) => return Some(unchanged[line].to_owned()),
            true => translate(indentation(line), &known)?,
            false if keeps_its_shape => indentation(pairs[at].1).to_owned(),
            false => return None,
        };
        Some(level + line.trim_ascii_start())
    });
    Some(adjusted.collect::<Option<Vec<_>>>()?.join("\n"))
}

/// The file's indentation for one of the model's, if `known` has it, or shows one shift or one scale.
fn translate(level: &str, known: &BTreeMap<&str, &str>) -> Option<String> {
    let (wanted, found) = known.last_key_value()?;
    let shifted = |level: &str| match found.strip_suffix(wanted) {
        Some(more) => Some(format!("{more}{level}")),
        None => level.strip_prefix(wanted.strip_suffix(found)?).map(str::to_owned),
    };
    let scaled = |level: &str| {
        let is_alike = !wanted.is_empty() && level.bytes().all(|byte| wanted.as_bytes()[0] == byte);
        let unit = found.get(..1).filter(|_| is_alike && (level.len() * found.len()).is_multiple_of(wanted.len()))?;
        Some(unit.repeat(level.len() * found.len() / wanted.len()))
    };
    let rules = [&shifted as &dyn Fn(&str) -> Option<String>, &scaled];
    let fitting =
        || rules.into_iter().find(|rule| known.iter().all(|(wanted, found)| rule(wanted).as_deref() == Some(found)));
    known.get(level).map(|found| (*found).to_owned()).or_else(|| fitting()?(level))
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_ascii_start().len()]
}

fn without_blank_ends(text: &str) -> &str {
    let text = text.trim_ascii_end();
    &text[indentation(text).rfind('\n').map_or(0, |at| at + 1)..]
}
