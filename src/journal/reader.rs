//! Folds a journal on disk into state, from its latest summary where there is one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Block, Entry, State, line};
use crate::repo::{Hash, Store};

/// The state after one line of the journal. It is only a short cut: without it, reading starts at the top.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary<S> {
    /// State's shape is not a stable format, so only the release that wrote a summary uses it.
    pub release: String,
    pub line: (u64, Hash),
    pub state: S,
}

pub(super) fn summary_path(journal: &Path) -> PathBuf {
    journal.with_extension("summary")
}

/// The state that a journal ends in, with its draft's contents loaded, and what could not be read.
pub fn read_state(journal: &Path, store: &Store) -> Result<(State, Vec<String>)> {
    let mut lines = open(journal)?;
    let summarised = skip_to_summary(journal, &mut lines);
    if summarised.is_none() {
        lines.rewind()?;
    }
    let mut state = summarised.unwrap_or_default();
    let mut problems = fold(&mut state, lines, u64::MAX)?;
    for (path, cause) in state.draft.load(store) {
        problems.push(format!("The draft of {path} is lost: {cause:#}. Ask for that change again."));
    }
    let blocks = state.conversation.iter().flat_map(|message| &message.blocks).chain(&state.queue);
    for cause in blocks.filter_map(Block::image).filter_map(|image| store.load(image).err()) {
        problems.push(format!("An attached image is lost: {cause:#}. Attach it again if the model needs it."));
    }
    // Whoever draws the draft should find its hunks ready.
    state.draft.tally();
    Ok((state, problems))
}

/// The entries just before `seq`, for a pane that is scrolled past what the state holds.
pub fn entries_before(journal: &Path, seq: u64) -> Result<Vec<Arc<Entry>>> {
    let mut state = State::default();
    fold(&mut state, open(journal)?, seq)?;
    Ok(state.entries.into())
}

fn open(journal: &Path) -> Result<BufReader<File>> {
    Ok(BufReader::new(File::open(journal).with_context(|| format!("cannot read {}", journal.display()))?))
}

fn skip_to_summary(journal: &Path, lines: &mut BufReader<File>) -> Option<State> {
    let summary: Summary<State> = serde_json::from_slice(&fs::read(summary_path(journal)).ok()?).ok()?;
    let mut line = Vec::new();
    lines.seek(SeekFrom::Start(summary.line.0)).ok()?;
    lines.read_until(b'\n', &mut line).ok()?;
    (summary.release == env!("CARGO_PKG_VERSION") && Hash::of(line.trim_ascii()) == summary.line.1)
        .then_some(summary.state)
}

fn fold(state: &mut State, mut lines: BufReader<File>, until: u64) -> Result<Vec<String>> {
    let (mut line, mut damaged) = (Vec::new(), Vec::new());
    while lines.read_until(b'\n', &mut line)? > 0 {
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        match line::decode(text) {
            Ok(record) if record.seq >= until => break,
            Ok(record) => state.apply(&record),
            // A last line without an ending is still being written, or was torn before anyone saw it.
            Err(_) if text.is_empty() || !line.ends_with(b"\n") => {}
            Err(cause) => damaged.push((state.seq, cause)),
        }
        line.clear();
    }
    let describe = |(seq, cause): &(u64, anyhow::Error)| {
        format!(
            "{} of the journal's lines cannot be read, the first after event {seq} ({cause}). All the rest is restored; check the draft.",
            damaged.len()
        )
    };
    Ok(damaged.first().map(describe).into_iter().collect())
}
