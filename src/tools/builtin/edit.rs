//! `edit`: replaces one exact piece of a file.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::Value;

use super::indentation;
use super::text::{encode_like, from_editable, to_editable};
use crate::draft::{Write, line_ending};
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::repo::MAX_FILE_BYTES;
use crate::text::decode_with_lf;
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{AgentFiles, FileEditor, FileEdits, Output, not_found};

const MAX_NAMED_MATCHES: usize = 8;
/// Bounds on the search for the text nearest to an `old_string` that is not in the file.
const MAX_COMPARED_LINES: usize = 40;
const MAX_SCORED_LINES: usize = 20_000;
const MAX_SCORED_LINE_BYTES: usize = 500;
const MIN_SIMILARITY: f64 = 0.4;
/// A shorter `new_string` could be in the file by chance.
const MIN_DISTINCT_BYTES: usize = 11;

pub struct Edit;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

impl Tool for Edit {
    type Needs<'a> = (&'a AgentFiles, &'a FileEditor);

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "edit".into(),
            description: "Replace old_string with new_string in a file.".into(),
            parameters: parameters(
                3,
                &[
                    ("path", "string", ""),
                    ("old_string", "string", "Text copied exactly from the file, with enough lines to be unique"),
                    ("new_string", "string", ""),
                    ("replace_all", "boolean", "Replace every match"),
                ],
            ),
        }
    }

    fn act<'a>(&self, _: &'a Value) -> Act<'a> {
        Act::ChangeDraft
    }

    fn run(&self, call: &Call<'_>, (files, editor): Self::Needs<'_>) -> Result<Output> {
        let Arguments { path: name, old_string, new_string, replace_all } = call.parse()?;
        editor.take_ignored_files([name.as_str()], call.cancel);
        let layer = files.masked_layer()?.layer;
        let view = files.view(&layer);
        let path = files.resolve(view, &name)?;
        let old = view.read(&path).with_context(|| format!("Cannot edit {path}"))?;
        let old = old.ok_or_else(|| not_found(view, &name))?;
        let editable = to_editable(&path, &old)?;
        let bytes = editable.bytes();

        let wanted = old_string.replace("\r\n", "\n");
        let replacement = new_string.replace("\r\n", "\n");
        if wanted.is_empty() {
            bail!(
                "old_string is empty. To add text, give the line before it as old_string and repeat that line in new_string."
            );
        }
        if wanted == replacement {
            bail!("old_string and new_string are the same, so nothing changed. Put the changed text in new_string.");
        }
        let Matches { places, replacement, is_exact } = find_matches(bytes, &wanted, replacement);
        // Text that is right but for its indentation counts only where it is unique.
        if places.is_empty() || (replace_all && !is_exact && places.len() > 1) {
            let shown = files.secrets().redact(&decode_with_lf(bytes));
            bail!("old_string was not found in {path}. {}", advice(&shown, &wanted, &replacement));
        }
        let line_of = |place: &Range<usize>| bytes[..place.start].find_iter("\n").count() + 1;
        let report = match places.as_slice() {
            [place] if replace_all || !overlaps_itself(bytes, place) => {
                format!("Edited {path} at line {}.", line_of(place))
            }
            _ if replace_all => format!("Edited {path} in {} places.", places.len()),
            _ => {
                let lines: Vec<String> =
                    places.iter().take(MAX_NAMED_MATCHES).map(|place| line_of(place).to_string()).collect();
                bail!(
                    "old_string matches more than once in {path} (line {}). Add the lines around it to make it unique, or set replace_all.",
                    lines.join(", ")
                )
            }
        };
        if (places.len() as u64).saturating_mul(replacement.len() as u64) > MAX_FILE_BYTES {
            bail!("That would make {path} too large. Make a smaller change.");
        }
        let new = from_editable(&old, replace(bytes, &places, &replacement));
        let writes = vec![Write { path, old: Some(old), new: Some(new) }];
        editor.propose(FileEdits { writes, unread: Vec::new(), report }, call.seq, call.cancel)
    }
}

struct Matches {
    places: Vec<Range<usize>>,
    /// `new_string`, indented to fit if there is one place and it is not exact.
    replacement: String,
    /// False if the places differ from `old_string` in indentation or trailing space.
    is_exact: bool,
}

fn find_matches(bytes: &[u8], wanted: &str, mut replacement: String) -> Matches {
    let exact = find_exact(bytes, wanted);
    if !exact.is_empty() {
        return Matches { places: exact, replacement, is_exact: true };
    }
    let mut places = indentation::find(bytes, wanted);
    if let [place] = &mut places[..] {
        match indentation::adjust(&decode_with_lf(&bytes[place.clone()]), wanted, &replacement) {
            Some(adjusted) => {
                // When whole lines are deleted, the last one's line ending goes too.
                if adjusted.is_empty() && wanted.ends_with('\n') {
                    place.end += bytes[place.end..].find_byte(b'\n').map_or(0, |newline| newline + 1);
                }
                replacement = adjusted;
            }
            None => places.clear(),
        }
    }
    Matches { places, replacement, is_exact: false }
}

/// Where `wanted` is in `bytes`. An LF in it matches either line ending.
fn find_exact(bytes: &[u8], wanted: &str) -> Vec<Range<usize>> {
    let with_lf = bytes.replace("\r\n", "\n");
    // The offsets in `with_lf` at which a CR was removed.
    let removed: Vec<usize> = bytes.find_iter("\r\n").enumerate().map(|(earlier, at)| at - earlier).collect();
    let in_bytes = |offset: usize| offset + removed.partition_point(|&at| at < offset);
    with_lf.find_iter(wanted).map(|start| in_bytes(start)..in_bytes(start + wanted.len())).collect()
}

/// Whether the match could also start inside itself, as two equal lines do among three.
fn overlaps_itself(bytes: &[u8], place: &Range<usize>) -> bool {
    bytes[place.start + 1..].find(&bytes[place.clone()]).is_some_and(|offset| offset + 1 < place.len())
}

fn replace(bytes: &[u8], places: &[Range<usize>], replacement: &str) -> Vec<u8> {
    let usual_ending = line_ending(bytes);
    let mut edited = Vec::new();
    let mut copied_to = 0;
    for place in places {
        let matched = &bytes[place.clone()];
        let ending = if matched.contains(&b'\n') { line_ending(matched) } else { usual_ending };
        edited.extend_from_slice(&bytes[copied_to..place.start]);
        edited.extend(encode_like(matched, replacement, ending));
        copied_to = place.end;
    }
    edited.extend_from_slice(&bytes[copied_to..]);
    edited
}

/// What to tell a model whose `old_string` is not in the file. `text` is the file as the model sees it.
fn advice(text: &str, wanted: &str, replacement: &str) -> String {
    if wanted.contains('\u{fffd}') {
        return "The file is not UTF-8; choose text without a \u{fffd} in it.".to_owned();
    }
    if text.contains(wanted) {
        return "It includes a redacted secret; choose text beside that.".to_owned();
    }
    let may_be_done = if replacement.trim().len() >= MIN_DISTINCT_BYTES && text.contains(replacement) {
        "The file has new_string already, so this edit may be done. "
    } else {
        ""
    };
    let lines: Vec<&str> = text.lines().collect();
    let wanted: Vec<&str> = wanted.lines().take(MAX_COMPARED_LINES).collect();
    let Some(start) = start_by_shared_lines(&lines, &wanted).or_else(|| start_by_similarity(&lines, &wanted)) else {
        return format!("{may_be_done}Read the file again and copy the text exactly.");
    };
    let nearest: Vec<&str> = lines.iter().skip(start).take(wanted.len() + 1).copied().collect();
    format!(
        "{may_be_done}Copy it exactly, with its indentation. The nearest text, from line {}:\n{}",
        start + 1,
        nearest.join("\n")
    )
}

/// Each line that both have votes, with its length, for the line of the file at which `wanted` would start.
fn start_by_shared_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (number, line) in lines.iter().map(|line| line.trim()).enumerate() {
        for (offset, wanted_line) in wanted.iter().enumerate() {
            if !line.is_empty() && wanted_line.trim() == line {
                *votes.entry(number.saturating_sub(offset)).or_default() += line.len();
            }
        }
    }
    votes.into_iter().max_by_key(|&(start, weight)| (weight, Reverse(start))).map(|(start, _)| start)
}

/// The line of the file that is most like the first of `wanted`.
fn start_by_similarity(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let first = wanted.iter().map(|line| line.trim()).find(|line| !line.is_empty())?;
    let similarity = |line: &&str| {
        if line.len().max(first.len()) > MAX_SCORED_LINE_BYTES {
            0.0
        } else {
            strsim::sorensen_dice(line.trim(), first)
        }
    };
    let scores = lines.iter().take(MAX_SCORED_LINES).map(similarity).enumerate();
    let best = scores.filter(|(_, score)| *score > MIN_SIMILARITY).max_by(|(_, a), (_, b)| a.total_cmp(b));
    best.map(|(number, _)| number)
}
