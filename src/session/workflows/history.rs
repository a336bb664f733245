//! What the user types: the half-typed message, and the project's history of sent lines, one JSON string a line.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};

use crate::protocol::Event;
use crate::repo::{Project, write_atomically};
use crate::workspace::Workspace;

const FILE: &str = "history.jsonl";
const MAX_LINES: usize = 500;
const MAX_LINE_BYTES: usize = 16 << 10;

pub fn save_input(workspace: &Workspace, text: String) -> Result<()> {
    // `/login` may have a key after it.
    if !text.to_lowercase().starts_with("/login") {
        workspace.recorder.emit_from(|state| (state.input != text).then_some(Event::InputSaved { text }));
    }
    Ok(())
}

/// Leaves out a line that is very long or holds a secret.
pub fn add(workspace: &Workspace, line: &str) -> Result<()> {
    if line.len() <= MAX_LINE_BYTES
        && workspace.secrets.redact(line) == line
        && let Err(error) = append(&workspace.project, line)
    {
        // The message itself is in the journal, which tells the user if the disk fails.
        tracing::warn!("a line was not added to the history: {error:#}");
    }
    Ok(())
}

fn append(project: &Project, line: &str) -> Result<()> {
    project.prepare_data()?;
    let mut file = File::options().create(true).append(true).open(project.data.join(FILE))?;
    Ok(file.write_all(format!("{}\n", serde_json::to_string(line)?).as_bytes())?)
}

/// Returns the latest lines, oldest first. Shortens the file once it has twice as many.
pub fn list(project: &Project) -> Result<Vec<String>> {
    let path = project.data.join(FILE);
    let bytes = match fs::read(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        read => read.with_context(|| format!("cannot read the input's history, {}", path.display()))?,
    };
    let lines: Vec<&[u8]> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    let latest = &lines[lines.len().saturating_sub(MAX_LINES)..];
    if lines.len() > 2 * MAX_LINES
        && let Err(error) = write_atomically(&path, &latest.concat())
    {
        tracing::warn!("the history was not shortened: {error}");
    }
    // A line that a crash cut short is skipped.
    Ok(latest.iter().filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
