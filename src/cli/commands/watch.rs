//! `galley watch` and `galley snapshot`: the panes on a journal, read-only.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::json;

use super::workbench;
use crate::cli::compat::devit_journal;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::status::Status;
use crate::draft::Draft;
use crate::journal::{Timeline, newest_session};
use crate::tui::{self, Format, KeySequence};

const PROJECT_JOURNAL: &str = ".galley/journal.jsonl";
const LARGEST_SIZE: (u16, u16) = (1_000, 500);

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct Source {
    /// A journal of Galley's or DevIt's; by default the project's newest
    #[arg(value_name = "JOURNAL")]
    pub file: Option<PathBuf>,
    /// Show this patch in the Diff pane; - is stdin
    #[arg(long, value_name = "PATCH")]
    pub diff: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Snapshot {
    #[command(flatten)]
    source: Source,
    /// Columns and rows
    #[arg(long, default_value = "120x40", value_parser = parse_size)]
    size: (u16, u16),
    /// Keys to press first, such as "2 j j" or "Tab,Down,Enter"
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    keys: KeySequence,
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
}

fn parse_size(text: &str) -> Result<(u16, u16), String> {
    let parse = |(columns, rows): (&str, &str)| columns.trim().parse().ok().zip(rows.trim().parse().ok());
    let size = text.split_once(['x', 'X', '×']).and_then(parse);
    size.filter(|(columns, rows)| (1..=LARGEST_SIZE.0).contains(columns) && (1..=LARGEST_SIZE.1).contains(rows))
        .ok_or_else(|| format!("give columns and rows such as 120x40, up to {}x{}", LARGEST_SIZE.0, LARGEST_SIZE.1))
}

/// The given journal, or else the one of this project that was last written to.
pub fn choose_journal(context: &Context, given: Option<PathBuf>) -> Result<PathBuf> {
    let project = context.project();
    let known = [PROJECT_JOURNAL, devit_journal::JOURNAL].map(|name| project.root.join(name));
    let journals = known.into_iter().chain(newest_session(project).map(|(_, journal)| journal));
    let last_written = |journal: &PathBuf| fs::metadata(journal).and_then(|found| found.modified()).ok();
    let newest = || journals.filter(|journal| journal.exists()).max_by_key(last_written);
    let chosen = given.or(context.flags().journal.clone()).or_else(newest);
    chosen.with_context(|| format!("{} has no journal yet; give the path of one", project.root.display()))
}

impl Source {
    /// A patch is shown without any journal unless one is named.
    fn open(self, context: &Context) -> Result<(Option<Timeline>, Option<Draft>)> {
        let patch = match &self.diff {
            Some(source) => Some(workbench::read_patch(context, source)?.sketch()?),
            None => None,
        };
        if patch.is_some() && self.file.is_none() && context.flags().journal.is_none() {
            return Ok((None, patch));
        }
        let journal = choose_journal(context, self.file)?;
        Ok((Some(Timeline::new(journal, context.project().clone(), devit_journal::translate)), patch))
    }
}

pub fn run(context: &Context, source: Source) -> Result<Output> {
    let (mut timeline, patch) = source.open(context)?;
    if context.is_headless() {
        return last_event(context, timeline);
    }
    if let Some(timeline) = &mut timeline {
        timeline.refresh()?;
    }
    workbench::require_terminal()
        .context("for output without a terminal, set GALLEY_HEADLESS=1 or use `galley snapshot`")?;
    let code = tui::watch(timeline, patch, context.project(), context.config())?;
    Ok(Output::silent(Status::passed_on(code)))
}

fn last_event(context: &Context, timeline: Option<Timeline>) -> Result<Output> {
    let timeline = timeline.context("a patch has no events to print; name a journal, or use `galley snapshot`")?;
    let mut event = timeline
        .last_event()?
        .context("the journal has no event that can be read; check the path, or wait for its first one")?;
    context.scrubber().json(&mut event);
    Ok(Output::json(event))
}

pub fn snapshot(context: &Context, Snapshot { source, size, keys, format }: Snapshot) -> Result<Output> {
    let (timeline, patch) = source.open(context)?;
    if let Some(timeline) = &timeline {
        timeline.require_file()?;
    }
    let screen = tui::snapshot(timeline, patch, context.project(), context.scrubber(), size, &keys, format)?;
    Ok(Output::result(Status::SUCCESS, "", json!({"screen": screen})).with_raw_text(screen.into_bytes()))
}
