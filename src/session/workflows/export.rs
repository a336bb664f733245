//! `/export`: the whole conversation as Markdown.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::journal::{Entry, EventScrubber, Item, entries_before};
use crate::protocol::{Level, MAIN_AGENT};
use crate::repo::write_atomically;
use crate::workspace::Workspace;

/// If `file` is empty, the export goes to Galley's data folder. A file that the user names is never overwritten.
pub fn export(workspace: &Workspace, file: &str) -> Result<()> {
    let recorder = &workspace.recorder;
    let mut scrubber = EventScrubber::new(workspace.secrets.scrubber());
    let mut text = format!("# {}\n", recorder.read(|state| state.title.clone()));
    for entry in scrubber.entries(all_entries(workspace)?) {
        if &*entry.agent == MAIN_AGENT {
            text += &as_markdown(&entry);
        }
    }
    let text = scrubber.text(&text);

    let path = destination(workspace, file);
    let written = if file.is_empty() {
        write_atomically(&path, text.as_bytes())
    } else {
        File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()))
    };
    written.with_context(|| format!("cannot create {}; name another file", path.display()))?;
    recorder.notice(Level::Info, format!("Exported to {}", path.display()));
    Ok(())
}

/// The state holds only the latest entries. The older ones are read from the journal.
fn all_entries(workspace: &Workspace) -> Result<Vec<Arc<Entry>>> {
    let recorder = &workspace.recorder;
    let journal = recorder.read(|state| state.journal.clone());
    let mut entries = recorder.read(|state| Vec::from(state.entries.clone()));
    let mut has_older = recorder.read(|state| state.has_older_entries);
    while has_older && let Some(first) = entries.first().map(|first| first.seq) {
        let mut older = entries_before(&journal, &workspace.project, first)?;
        older.retain(|entry| entry.seq < first);
        has_older = !older.is_empty();
        entries.splice(..0, older);
    }
    Ok(entries)
}

fn destination(workspace: &Workspace, file: &str) -> PathBuf {
    let project = &workspace.project;
    if file.is_empty() {
        return project.data.join(format!("exports/{}.md", workspace.recorder.read(|state| state.session.clone())));
    }
    match (file.strip_prefix("~/"), &workspace.config.get().inputs.folders.home) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => project.root.join(&project.started_in).join(file),
    }
}

fn as_markdown(entry: &Entry) -> String {
    let prefixed = |prefix: &str| entry.item.text().lines().map(|line| format!("{prefix}{line}\n")).collect::<String>();
    match &entry.item {
        Item::User(text) => format!("\n## You\n\n{}\n", text.trim()),
        Item::Assistant { text, .. } => format!("\n## Agent\n\n{}\n", text.trim()),
        Item::Call(_) => format!("\n{}", prefixed("    ")),
        Item::Notice(..) => format!("\n{}", prefixed("> ")),
    }
}
