//! The project's own journals, which every Galley in the project shares.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::scrub::{Scrubber, WITHHELD};
use super::signing::SigningKey;
use super::writer::{Writer, open_for_appending};
use crate::protocol::{CallResult, Event, MAIN_AGENT, Record};
use crate::repo::Project;

const JOURNAL: &str = "journal.jsonl";
const MAX_LOGGED_BYTES: usize = 2_000;

/// Appends an event to one of the project's own journals, and returns its number.
pub fn record_in(project: &Project, name: &str, user_data: &Path, event: Event) -> Result<u64> {
    let path = project.own_file(name)?;
    let append = || -> Result<u64> {
        let file = open_for_appending(&path)?;
        file.lock()?;
        let mut writer =
            Writer::new(file, SigningKey::load(user_data)?, project, Some(Path::new(project.own_folder).join(name)))?;
        let seq = writer.last_seq().saturating_add(1);
        let is_call = matches!(event, Event::CallStarted { .. } | Event::CallFinished { .. });
        writer.append(&Record { seq, at: Timestamp::now(), agent: MAIN_AGENT.into(), event })?;
        // A call changes only a draft, so its lines can wait for the sync of the apply that may follow.
        if !is_call {
            writer.file().sync_data()?;
        }
        Ok(seq)
    };
    append().with_context(|| format!("cannot add to {}", path.display()))
}

pub fn record_in_project(project: &Project, user_data: &Path, event: Event) -> Result<u64> {
    record_in(project, JOURNAL, user_data, event)
}

/// Runs `work`, a tool call by or to another program, and records its start and its result in the project's journal.
/// If the start cannot be recorded, `work` does not run.
pub fn audit_call(
    project: &Project,
    user_data: &Path,
    tool: &str,
    arguments: &serde_json::Value,
    scrubber: &Scrubber,
    work: impl FnOnce() -> serde_json::Value,
) -> Result<serde_json::Value> {
    let for_log = |mut value: serde_json::Value| {
        scrubber.json(&mut value);
        let text = scrubber.text(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        text[..text.floor_char_boundary(MAX_LOGGED_BYTES)].to_owned()
    };
    let private_file = scrubber.private_file_in(arguments);
    let is_private = private_file.is_some() || scrubber.names_private_file(&arguments.to_string());
    let logged = private_file.map_or_else(|| arguments.clone(), |path| serde_json::json!({"path": path}));
    let began = std::time::Instant::now();
    let call = record_in_project(
        project,
        user_data,
        Event::CallStarted { tool: for_log(tool.into()), summary: for_log(logged) },
    )?;
    let answer = work();
    let summary = answer["error"].as_object().and_then(|error| error.keys().next().cloned()).unwrap_or_default();
    let text = if is_private { WITHHELD.into() } else { for_log(answer.clone()).into() };
    let millis = began.elapsed().as_millis() as u64;
    let result = CallResult { ok: answer["ok"] != false, summary, text, millis, ..CallResult::default() };
    // The work is done, so its answer is returned even if it cannot be recorded.
    if let Err(error) = record_in_project(project, user_data, Event::CallFinished { call, id: None, result }) {
        tracing::warn!("cannot record a call's result: {error:#}");
    }
    Ok(answer)
}
