//! `apply_patch`: changes to several files at once, in any format that `galley apply` reads.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

use crate::draft::Write;
use crate::model::ToolSpec;
use crate::patch::Patch;
use crate::policy::Act;
use crate::repo::{RelPath, Version};
use crate::text::{count, list_names};
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{AgentFiles, FileEditor, FileEdits, Output};

/// What comes before the name of a file that a patch changes.
const FILE_HEADERS: [&str; 3] = ["--- a/", "--- ", "*** Update File: "];

pub struct ApplyPatch;

#[derive(Deserialize)]
struct Arguments {
    patch: String,
}

impl Tool for ApplyPatch {
    type Needs<'a> = (&'a AgentFiles, &'a FileEditor);

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "apply_patch".into(),
            description: "Change, add or delete several files at once with a unified diff.".into(),
            parameters: parameters(1, &[("patch", "string", "")]),
        }
    }

    fn act<'a>(&self, _: &'a Value) -> Act<'a> {
        Act::ChangeDraft
    }

    fn run(&self, call: &Call<'_>, (files, editor): Self::Needs<'_>) -> Result<Output> {
        let Arguments { patch: text } = call.parse()?;
        editor.take_ignored_files(text.lines().filter_map(name_in_header), call.cancel);
        let mut layer = files.masked_layer()?.layer;
        let patch = Patch::from_argument(&text)?;
        // The error for a hunk that does not fit quotes the file, so hidden files are taken out of the view first.
        for path in possible_paths(&text) {
            if files.secrets().is_hidden(&path) {
                layer.insert(path, None);
            }
        }
        let writes = patch.writes(files.view(&layer))?;
        if let Some(write) = writes.iter().find(|write| files.secrets().is_hidden(&write.path)) {
            bail!("{} is hidden from you by the user's settings. Leave it out of the patch.", write.path);
        }

        let mut report = if writes.is_empty() {
            "The patch changes nothing.".to_owned()
        } else {
            format!("Patched {}.", list_names(writes.iter().map(|write| &write.path), writes.len()))
        };
        let unread = unread_deletions(editor, &text, &writes);
        for path in &unread {
            report += &format!(
                " You had not read {path}, and what it held is in no commit, so its deletion waits for the user."
            );
        }
        let file_count = count(writes.len(), "file", "files");
        let output = editor.propose(FileEdits { writes, unread, report }, call.seq, call.cancel)?;
        Ok(Output { summary: format!("{file_count} {}", output.summary), ..output })
    }
}

fn name_in_header(line: &str) -> Option<&str> {
    FILE_HEADERS.into_iter().find_map(|header| line.strip_prefix(header)).map(str::trim)
}

/// Every word of the patch as a path, also without one or two leading folders such as `a/`.
fn possible_paths(patch: &str) -> Vec<RelPath> {
    let mut paths = Vec::new();
    for word in patch.split_whitespace().map(|word| word.trim_matches(['"', '`'])) {
        let shortened = word.match_indices('/').take(2).map(|(slash, _)| &word[slash + 1..]);
        paths.extend(shortened.chain([word]).filter_map(|name| RelPath::new(name).ok()));
    }
    paths
}

/// The deleted files that hold uncommitted lines which the agent has not seen.
fn unread_deletions(editor: &FileEditor, patch: &str, writes: &[Write]) -> Vec<RelPath> {
    // The agent knows the lines that its patch quotes, and those of a moved file are not lost.
    let mut known: Vec<&[u8]> = patch.lines().filter_map(|line| line.strip_prefix('-')).map(str::as_bytes).collect();
    known.extend(writes.iter().filter_map(|write| write.new.as_ref()).map(Version::bytes));
    let mut unread = Vec::new();
    for write in writes {
        if let (Some(old), None) = (&write.old, &write.new)
            && editor.loses_unread_work(&write.path, old, &known)
        {
            unread.push(write.path.clone());
        }
    }
    unread
}
