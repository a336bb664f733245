//! `write_file`: a new file, or all of an old one.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::text::{encode_file, from_editable, to_editable};
use crate::draft::Write;
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::repo::{Kind, Version, new_file_mode};
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{AgentFiles, FileEditor, FileEdits, Output};

/// The limit of the usual file systems.
const MAX_NAME_BYTES: usize = 255;

pub struct WriteFile;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    content: String,
}

impl Tool for WriteFile {
    type Needs<'a> = (&'a AgentFiles, &'a FileEditor);

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "write_file".into(),
            description: "Create a file, or replace all of it. To change part of a file, use edit.".into(),
            parameters: parameters(2, &[("path", "string", ""), ("content", "string", "The whole file")]),
        }
    }

    fn act<'a>(&self, _: &'a Value) -> Act<'a> {
        Act::ChangeDraft
    }

    fn run(&self, call: &Call<'_>, (files, editor): Self::Needs<'_>) -> Result<Output> {
        let Arguments { path, content } = call.parse()?;
        let layer = files.masked_layer()?.layer;
        let view = files.view(&layer);
        let path = files.resolve(view, &path)?;
        if let Some(file) = path.folders().find(|folder| view.kind(folder) == Some(Kind::File)) {
            bail!("{} is a file, so {path} cannot be inside it. Choose another path.", file.display());
        }
        if path.iter().any(|name| name.len() > MAX_NAME_BYTES) {
            bail!("That file name is too long. Choose a shorter one.");
        }
        let current = view.read(&path).with_context(|| format!("Cannot replace {path}"))?;
        let (old, mut report) = match editor.stale_version(&path) {
            // As a change to what the model read, its text is merged with the user's later save and does not undo it.
            Some(stale) => (
                stale,
                format!("Wrote {path}, merged with the user's newer edits. Read it before you change it again."),
            ),
            None if current.is_some() => (current, format!("Replaced {path}.")),
            None => (None, format!("Created {path}.")),
        };
        let new = match &old {
            Some(old) => match to_editable(&path, old) {
                Ok(editable) => from_editable(old, encode_file(editable.bytes(), &content)),
                // A binary file has no encoding or line endings to keep.
                Err(_) => Version::new(old.mode, content),
            },
            None => Version::new(new_file_mode(&view.project.root.join(&path)), content),
        };
        let mut unread = Vec::new();
        if old.as_ref().is_some_and(|old| editor.loses_unread_work(&path, old, &[new.bytes()])) {
            report += " You had not read it, and what it held is in no commit, so the change waits for the user.";
            unread.push(path.clone());
        }
        let writes = vec![Write { path, old, new: Some(new) }];
        editor.propose(FileEdits { writes, unread, report }, call.seq, call.cancel)
    }
}
