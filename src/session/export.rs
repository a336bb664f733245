//! `/export`: the whole conversation as Markdown.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};

use super::Shared;
use crate::journal::{Entry, EventScrubber, Item, entries_before};
use crate::protocol::{Level, MAIN_AGENT};
use crate::repo::write_atomically;

impl Shared {
    /// Without a `file`, it goes among the user's data. One that is named is never overwritten.
    pub(super) fn export(&self, file: &str) -> Result<()> {
        let project = &self.workspace.project;
        let recorder = &self.workspace.recorder;
        let (session, title, journal, mut has_older, mut entries) = recorder.read(|state| {
            (
                state.session.clone(),
                state.title.clone(),
                state.journal.clone(),
                state.has_older_entries,
                Vec::from(state.entries.clone()),
            )
        });
        while let Some(first) = entries.first().map(|first| first.seq).filter(|_| has_older) {
            let mut older = entries_before(&journal, project, first)?;
            older.retain(|entry| entry.seq < first);
            has_older = !older.is_empty();
            entries.splice(..0, older);
        }
        let mut scrubber = EventScrubber::new(self.workspace.secrets.scrubber());
        let entries = scrubber.entries(entries);
        let parts = entries.iter().filter(|entry| &*entry.agent == MAIN_AGENT).map(|entry| as_markdown(entry));
        let text = scrubber.text(&format!("# {title}\n{}", String::from_iter(parts)));
        let home = self
            .workspace
            .config
            .get()
            .inputs
            .folders
            .home
            .clone()
            .zip(file.strip_prefix("~/"))
            .map(|(home, rest)| home.join(rest));
        let (path, written) = if file.is_empty() {
            let path = project.data.join(format!("exports/{session}.md"));
            (path.clone(), write_atomically(&path, text.as_bytes()))
        } else {
            let path = home.unwrap_or(project.root.join(&project.started_in).join(file));
            (path.clone(), File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())))
        };
        written.with_context(|| format!("cannot create {}; name another file", path.display()))?;
        recorder.notice(Level::Info, format!("Exported to {}", path.display()));
        Ok(())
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
