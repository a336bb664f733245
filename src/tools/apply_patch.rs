//! `apply_patch`: changes to several files at once, in any format that `galley apply` reads.

use anyhow::{Result, bail};
use serde::Deserialize;

use super::unread_work::loses_unread_work;
use super::*;
use crate::draft::{NoteKind, Proposal};
use crate::patch::Patch;

pub struct ApplyPatch;

#[derive(Deserialize)]
struct Arguments {
    patch: String,
}

impl Tool for ApplyPatch {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "apply_patch".into(),
            description: "Change, add or delete several files at once with a unified diff.".into(),
            parameters: parameters(1, &[("patch", "string", "")]),
        }
    }

    fn act<'a>(&self, _: &'a Value, _: &Workspace) -> Act<'a> {
        Act::ChangeDraft
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let arguments: Arguments = call.parse()?;
        let edited = arguments.patch.lines().filter_map(|line| {
            ["--- a/", "--- ", "*** Update File: "].into_iter().find_map(|header| line.strip_prefix(header))
        });
        dropped::take_before_editing(call.workspace, edited.map(str::trim));
        let mut layer = call.workspace.masked_layer()?.layer;
        let patch = Patch::from_argument(&arguments.patch)?;
        // A miss quotes the nearest text, so hidden files are taken out of the view first.
        for word in arguments.patch.split_whitespace().map(|word| word.trim_matches(['"', '`'])) {
            let suffixes = word.match_indices('/').map(|(at, _)| &word[at + 1..]).take(2).chain([word]);
            let hidden = suffixes.filter_map(|name| RelPath::new(name).ok()).filter(|path| call.workspace.closes(path));
            layer.extend(hidden.map(|path| (path, None)));
        }
        let writes = patch.writes(call.workspace.project.view(&layer))?;
        if let Some(write) = writes.iter().find(|write| call.workspace.closes(&write.path)) {
            bail!("{} is hidden from you by the user's settings. Leave it out of the patch.", write.path);
        }
        let names: Vec<String> = writes.iter().map(|write| write.path.to_string()).collect();
        let mut done = if names.is_empty() {
            "The patch changes nothing.".to_owned()
        } else {
            format!("Patched {}.", names.join(", "))
        };
        // The agent knows the lines that its patch quotes, and those of a moved file are not lost.
        let mut known: Vec<&[u8]> =
            arguments.patch.lines().filter_map(|line| line.strip_prefix('-')).map(str::as_bytes).collect();
        known.extend(writes.iter().filter_map(|write| write.new.as_ref()).map(|new| new.bytes()));
        let mut flags = Vec::new();
        for write in writes.iter().filter(|write| write.new.is_none()) {
            if write.old.as_ref().is_some_and(|old| loses_unread_work(call.workspace, &write.path, old, &known)) {
                done += &format!(
                    " You had not read {}, and what it held is in no commit, so its deletion waits for the user.",
                    write.path
                );
                flags.push((write.path.clone(), NoteKind::ReplacesUnread));
            }
        }
        let proposals = writes.into_iter().map(|write| Proposal { write, raced: false }).collect();
        let output = call.propose_flagged(proposals, &flags, done)?;
        Ok(Output { summary: format!("{} {}", count(names.len(), "file", "files"), output.summary), ..output })
    }
}
