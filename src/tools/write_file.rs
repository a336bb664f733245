//! `write_file`: a new file, or all of an old one.

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::unread_work::loses_unread_work;
use super::*;
use crate::draft::{NoteKind, Proposal};
use crate::repo::{Version, new_file_mode};

pub struct WriteFile;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    content: String,
}

impl Tool for WriteFile {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "write_file".into(),
            description: "Create a file, or replace all of it. To change part of a file, use edit.".into(),
            parameters: parameters(2, &[("path", "string", ""), ("content", "string", "The whole file")]),
        }
    }

    fn act<'a>(&self, _: &'a Value, _: &Workspace) -> Act<'a> {
        Act::ChangeDraft
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let arguments: Arguments = call.parse()?;
        let layer = call.workspace.masked_layer()?.layer;
        let view = call.workspace.project.view(&layer);
        let path = call.workspace.file(view, &arguments.path)?;
        if let Some(file) = path.folders().find(|folder| view.kind(folder) == Some(Kind::File)) {
            bail!("{} is a file, so {path} cannot be inside it. Choose another path.", file.display());
        }
        if path.iter().any(|name| name.len() > 255) {
            bail!("That file name is too long. Choose a shorter one.");
        }
        let current = view.read(&path).with_context(|| format!("Cannot replace {path}"))?;
        // Measured against what the model read, its text is merged with a later save instead of undoing it.
        let stale = call.workspace.seen_before_a_save(&path);
        let mut done = match (&current, &stale) {
            (_, Some(_)) => {
                format!("Wrote {path}, merged with the user's newer edits. Read it before you change it again.")
            }
            (Some(_), None) => format!("Replaced {path}."),
            (None, None) => format!("Created {path}."),
        };
        let old = stale.unwrap_or(current);
        let new = match &old {
            Some(old) => match text::editable(&path, old) {
                Ok(text) => text::saved_like(old, text::rewrite(text.bytes(), &arguments.content)),
                Err(_) => Version::new(old.mode, arguments.content),
            },
            None => Version::new(new_file_mode(&view.project.root.join(&path)), arguments.content),
        };
        let mut flags = Vec::new();
        if old.as_ref().is_some_and(|old| loses_unread_work(call.workspace, &path, old, &[new.bytes()])) {
            done += " You had not read it, and what it held is in no commit, so the change waits for the user.";
            flags.push((path.clone(), NoteKind::ReplacesUnread));
        }
        call.propose_flagged(vec![Proposal::new(path, old, Some(new))], &flags, done)
    }
}
