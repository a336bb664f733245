//! Reports on the session and the project: `/context`, `/config`, `/undo list` and the like.

use anyhow::Result;

use crate::agent;
use crate::apply::transaction::Applied;
use crate::apply::undo;
use crate::config::Config;
use crate::extensions::mcp::Servers;
use crate::journal::Recorder;
use crate::patch;
use crate::protocol::{ApplySummary, Reply, SettingsReport, Transient};
use crate::repo::Project;
use crate::tools::Registry;
use crate::workspace::Workspace;

pub fn context(workspace: &Workspace, tools: &Registry) -> Reply {
    agent::measure_prompt(workspace, tools, agent::system_prompt());
    Reply::Context(Box::new(agent::context_usage(workspace)))
}

pub fn settings(config: &Config) -> SettingsReport {
    let untrusted = if config.trust.is_granted() { Vec::new() } else { config.trust.requests().to_vec() };
    SettingsReport { entries: config.entries(), untrusted }
}

pub fn applies(history: &[Applied]) -> Vec<ApplySummary> {
    let summaries = history.iter().map(|applied| ApplySummary {
        id: applied.id,
        at: applied.at,
        title: applied.title.clone(),
        files: applied.writes.len(),
        commit: applied.commit.clone(),
        git: applied.git.as_ref().map(|change| change.summary()),
        undone_by: undo::undone_by(history, applied.id),
    });
    summaries.collect()
}

pub fn preview_undo(project: &Project, apply: Option<u64>) -> Result<Reply> {
    let (applied, draft) = undo::draft_for(project, apply)?;
    let in_git = undo::describe_reversal_in_git(project, applied.id).map(|text| format!("{text}\n\n"));
    Ok(Reply::UndoPreview {
        apply: applied.id,
        patch: [in_git.unwrap_or_default().into_bytes(), patch::print(&draft)].concat(),
    })
}

pub fn restart_server(servers: &Servers, recorder: &Recorder, name: &str) -> Result<()> {
    servers.restart(name)?;
    recorder.emit(Transient::Hint(format!("{name} is starting again.")));
    Ok(())
}
