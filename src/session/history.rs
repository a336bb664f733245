//! What the user has typed in this project, in any session: one JSON string a line.

use std::fs::{self, File};
use std::io::Write;

use anyhow::Result;

use super::Shared;
use crate::protocol::Transient;
use crate::repo::write_atomically;

const FILE: &str = "history.jsonl";
const KEPT_LINES: usize = 500;
const MAX_LINE_BYTES: usize = 16 << 10;

impl Shared {
    pub(super) fn remember_typed(&self, line: &str) -> Result<()> {
        let project = &self.workspace.project;
        if line.len() <= MAX_LINE_BYTES && self.workspace.secrets.redact(line) == line {
            project.prepare_data()?;
            let mut file = File::options().create(true).append(true).open(project.data.join(FILE))?;
            file.write_all(format!("{}\n", serde_json::to_string(line)?).as_bytes())?;
        }
        Ok(())
    }

    pub(super) fn show_history(&self) {
        let path = self.workspace.project.data.join(FILE);
        let text = fs::read_to_string(&path).unwrap_or_default();
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let kept = &lines[lines.len().saturating_sub(KEPT_LINES)..];
        if lines.len() > 2 * KEPT_LINES {
            let _ = write_atomically(&path, kept.concat().as_bytes());
        }
        self.workspace
            .recorder
            .emit(Transient::History(kept.iter().flat_map(|line| serde_json::from_str(line)).collect()));
    }
}
