//! `edit`: replaces one exact piece of a file.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use serde::Deserialize;

use super::*;
use crate::draft::{Proposal, line_ending};
use crate::repo::MAX_FILE_BYTES;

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

    fn act<'a>(&self, _: &'a Value, _: &Workspace) -> Act<'a> {
        Act::ChangeDraft
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let arguments: Arguments = call.parse()?;
        dropped::take_before_editing(call.workspace, [arguments.path.as_str()]);
        let layer = call.workspace.masked_layer()?.layer;
        let view = call.workspace.project.view(&layer);
        let path = call.workspace.file(view, &arguments.path)?;
        let saved = view
            .read(&path)
            .with_context(|| format!("Cannot edit {path}"))?
            .ok_or_else(|| missing(view, &arguments.path))?;
        let old = text::editable(&path, &saved)?;
        let [wanted, replacement] =
            [&arguments.old_string, &arguments.new_string].map(|text| text.replace("\r\n", "\n"));
        if wanted.is_empty() {
            bail!(
                "old_string is empty. To add text, give the line before it as old_string and repeat that line in new_string."
            );
        } else if wanted == replacement {
            bail!("old_string and new_string are the same, so nothing changed. Put the changed text in new_string.");
        }
        let (places, replacement) = locate(old.bytes(), &wanted, replacement, arguments.replace_all);
        let line_of = |place: &Range<usize>| old.bytes()[..place.start].find_iter("\n").count() + 1;
        let done = match places.as_slice() {
            [] => bail!(
                "old_string was not found in {path}. {}",
                advice(&call.workspace.redact(&text::plain(old.bytes())), &wanted, &replacement)
            ),
            [place] if arguments.replace_all || !overlaps_itself(old.bytes(), place) => {
                format!("Edited {path} at line {}.", line_of(place))
            }
            _ if arguments.replace_all => format!("Edited {path} in {} places.", places.len()),
            _ => {
                let lines: Vec<String> = places.iter().take(8).map(|place| line_of(place).to_string()).collect();
                bail!(
                    "old_string matches more than once in {path} (line {}). Add the lines around it to make it unique, or set replace_all.",
                    lines.join(", ")
                )
            }
        };
        if (places.len() as u64).saturating_mul(replacement.len() as u64) > MAX_FILE_BYTES {
            bail!("That would make {path} too large. Make a smaller change.");
        }
        let usual_ending = line_ending(old.bytes());
        let mut bytes = Vec::new();
        let mut copied_to = 0;
        for place in places {
            let matched = &old.bytes()[place.clone()];
            bytes.extend_from_slice(&old.bytes()[copied_to..place.start]);
            bytes.extend(text::conform(
                matched,
                &replacement,
                if matched.contains(&b'\n') { line_ending(matched) } else { usual_ending },
            ));
            copied_to = place.end;
        }
        bytes.extend_from_slice(&old.bytes()[copied_to..]);
        let new = text::saved_like(&saved, bytes);
        call.propose(vec![Proposal::new(path, Some(saved), Some(new))], done)
    }
}

/// The places to replace, and with what. Text that is right but for its indentation counts only if it is unique.
fn locate(bytes: &[u8], wanted: &str, replacement: String, replace_all: bool) -> (Vec<Range<usize>>, String) {
    let exact = find(bytes, wanted);
    if !exact.is_empty() {
        return (exact, replacement);
    }
    match &indentation::find(bytes, wanted)[..] {
        [place] => match indentation::adjust(&text::plain(&bytes[place.clone()]), wanted, &replacement) {
            // Whole lines that are deleted take their last ending along.
            Some(nothing) if nothing.is_empty() && wanted.ends_with('\n') => {
                let ending = bytes[place.end..].find_byte(b'\n').map_or(0, |at| at + 1);
                (Vec::from_iter(Some(place.start..place.end + ending)), nothing)
            }
            Some(adjusted) => (vec![place.clone()], adjusted),
            None => (Vec::new(), replacement),
        },
        _ if replace_all => (Vec::new(), replacement),
        several => (several.to_vec(), replacement),
    }
}

/// Where `wanted` is in `bytes`, with its LF matching either ending.
fn find(bytes: &[u8], wanted: &str) -> Vec<Range<usize>> {
    // For each CRLF, where its LF is once the CRs are gone.
    let joints: Vec<usize> = bytes.find_iter("\r\n").enumerate().map(|(earlier, at)| at - earlier).collect();
    let exact = |at: usize| at + joints.partition_point(|&joint| joint < at);
    bytes.replace("\r\n", "\n").find_iter(wanted).map(|start| exact(start)..exact(start + wanted.len())).collect()
}

/// Whether the match could also start inside itself, as two equal lines do among three.
fn overlaps_itself(bytes: &[u8], place: &Range<usize>) -> bool {
    bytes[place.start + 1..].find(&bytes[place.clone()]).is_some_and(|offset| offset + 1 < place.len())
}

/// What to tell a model whose `old_string` missed.
fn advice(text: &str, wanted: &str, replacement: &str) -> String {
    if wanted.contains('\u{fffd}') {
        return "The file is not UTF-8; choose text without a \u{fffd} in it.".to_owned();
    } else if text.contains(wanted) {
        return "It includes a redacted secret; choose text beside that.".to_owned();
    }
    let lines: Vec<&str> = text.lines().collect();
    let wanted_lines: Vec<&str> = wanted.lines().take(40).collect();
    // Each line that the two share votes for the place where old_string would start.
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        for (offset, _) in wanted_lines.iter().enumerate().filter(|(_, wanted)| wanted.trim() == line.trim()) {
            *votes.entry(at.saturating_sub(offset)).or_default() += line.trim().len();
        }
    }
    let by_vote =
        votes.into_iter().max_by_key(|(start, weight)| (*weight, std::cmp::Reverse(*start))).map(|(start, _)| start);
    let by_likeness = || {
        let first = wanted_lines.iter().find(|line| !line.trim().is_empty())?.trim();
        let scores = lines.iter().take(20_000).map(|line| {
            if line.len().max(first.len()) > 500 { 0.0 } else { strsim::sorensen_dice(line.trim(), first) }
        });
        scores.enumerate().filter(|(_, score)| *score > 0.4).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
    };
    let made_already = if replacement.trim().len() > 10 && text.contains(replacement) {
        "The file has new_string already, so this edit may be done. "
    } else {
        ""
    };
    match by_vote.or_else(by_likeness) {
        Some(start) => {
            let nearest: Vec<&str> = lines.iter().skip(start).take(wanted_lines.len() + 1).copied().collect();
            format!(
                "{made_already}Copy it exactly, with its indentation. The nearest text, from line {}:\n{}",
                start + 1,
                nearest.join("\n")
            )
        }
        None => format!("{made_already}Read the file again and copy the text exactly."),
    }
}
