//! Where a session meets its extensions: the tools that it has, a turn with its hooks and packs, and the reviewer.

use std::fmt::Write as _;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::workflows::apply::patch_text;
use super::{Job, NotNow, Session, Shared};
use crate::agent::{Agent, Task};
use crate::config::ToolProfile;
use crate::extensions::packs::{self, Library};
use crate::extensions::{hooks, web};
use crate::model::{self, Model, Search};
use crate::protocol::{CallResult, Level, Outcome, Pack, ToolCall};
use crate::text::{count, decode_with_lf};
use crate::tools::{AnyTool, Moment, Registry};
use crate::workspace::failure_of;

/// A sub-agent talks to the session's `model`, or while there is none to what `search` finds.
pub fn all_tools(profile: ToolProfile, model: Arc<Mutex<Option<Arc<dyn Model>>>>, search: Search) -> Registry {
    let task = Task::new(move |config, cancel| {
        let known = model.lock().clone();
        known.map_or_else(|| model::connect(config, &search, cancel), Ok)
    });
    Registry::with(
        profile,
        vec![AnyTool::new(task), AnyTool::new(web::Fetch::default()), AnyTool::new(web::Search)],
        vec![hooks::observe],
    )
}

impl Session {
    pub(super) fn pack(&mut self, request: Pack) -> Result<()> {
        if let Pack::Run { name, task } = request {
            self.require_idle()?;
            self.shared.queue(&if task.is_empty() { format!("Follow the pack {name}.") } else { task });
            *self.shared.wanted_pack.lock() = Some(name);
            self.start_turn();
            return Ok(());
        }
        Ok(self.start_in_turn(Job::Listing, move |shared, _| {
            let config = shared.workspace.config.get();
            let project = &shared.workspace.project;
            match request {
                Pack::Inspect(name) => shared.show(&name, Library::find(&config).take(&name)?.describe(&config)?),
                Pack::Create { name, in_project } => {
                    let file = packs::create(&config, project, &name, in_project)?;
                    shared.workspace.recorder.notice(Level::Info, format!("Created {}.", file.display()));
                }
                Pack::List | Pack::Run { .. } => shared.show("Skills and packs", Library::find(&config).describe()),
            }
            Ok(())
        })?)
    }
}

impl Shared {
    pub(super) fn show_tools(&self, cancel: &CancellationToken) -> Result<()> {
        self.extensions.load(&self.workspace, cancel);
        self.show("Tools", self.tools.describe());
        Ok(())
    }

    /// The agent's turn, for as long as it or a pack has more to do.
    pub(super) fn run_agent(&self, agent: &Agent<'_>) -> Result<Outcome> {
        let workspace = &self.workspace;
        let cancel = agent.cancel;
        let message = &workspace.recorder.read(|state| state.queued_messages().collect::<Vec<_>>().join("\n"));
        let wanted = self.wanted_pack.lock().take();
        if let Some(name) = &wanted {
            self.extensions.request(Library::find(&workspace.config.get()).take(name)?.require_trust()?);
        }
        self.extensions.load(workspace, cancel);
        if let Some(name) = wanted {
            workspace.inbox.tell(&self.use_tool("skill", &json!({"name": name}), None, cancel)?.text);
        }
        self.tools.notify(workspace, Moment::BeforeAgent { message }, cancel);
        let mut outcome = crate::agent::take_turn(agent);
        while outcome == Outcome::Done && self.extensions.wants_more(workspace, cancel) {
            outcome = crate::agent::take_turn(agent);
        }
        self.tools.notify(workspace, Moment::AfterAgent { message, response: &self.last_answer() }, cancel);
        Ok(if cancel.is_cancelled() { Outcome::Cancelled } else { outcome })
    }

    /// Galley's own use of a tool. Logs shows `name`, if it is given.
    pub(super) fn use_tool(
        &self,
        tool: &str,
        arguments: &Value,
        name: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<CallResult> {
        let call = ToolCall { id: String::new(), name: tool.to_owned(), arguments: arguments.to_string() };
        let result = self.tools.call_directly(&self.workspace, &call, name, cancel);
        ensure!(result.ok, failure_of(&result, cancel));
        Ok(result)
    }

    pub(super) fn ask_reviewer(&self, cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.workspace;
        workspace.draft.merge_saves()?;
        let reviewed = workspace.draft.snapshot();
        let mut writes = reviewed.proposed_changes();
        writes.retain(|write| !workspace.secrets.is_private(&write.path));
        if writes.is_empty() {
            bail!(NotNow("There is no change to review."));
        }
        self.model(cancel)?;
        let mut prompt = "Review this change. Your tools see the files with it made.\n\n".to_owned();
        let mut room = 2 * workspace.calls.result_budget();
        for write in writes {
            let patch = with_line_numbers(&decode_with_lf(&patch_text(std::slice::from_ref(&write))));
            match room.checked_sub(patch.len()) {
                Some(left) => (room, prompt) = (left, prompt + &patch),
                None => prompt += &format!("{} is changed too, and too long to show here.\n", write.path),
            }
        }
        let arguments = json!({"agent": "code_reviewer", "prompt": prompt});
        let report = self.use_tool("task", &arguments, Some("code_reviewer: the draft"), cancel)?.text;
        let mut placed = 0;
        workspace.draft.update(|draft| {
            for earlier in reviewed.changes() {
                // A file that has changed meanwhile has other line numbers.
                if let Ok(change) = draft.as_drawn(&earlier.path, earlier.revision()).cloned() {
                    let findings = report.lines().filter_map(|line| finding_in(line, &change.path.to_string()));
                    draft.set_findings(&change, findings.take(50).inspect(|_| placed += 1));
                }
            }
            Ok(())
        })?;
        let findings = count(placed, "finding", "findings");
        workspace
            .recorder
            .notice(Level::Info, format!("code_reviewer has marked {findings} in Diff:\n{}", report.trim()));
        workspace.recorder.emit(crate::protocol::Transient::Hint(format!(
            "code_reviewer has marked {findings}; Chat has its report."
        )));
        Ok(())
    }
}

/// Models cannot count lines, so each one of the new side gets its number.
fn with_line_numbers(patch: &str) -> String {
    let mut numbered = String::new();
    let mut next = None::<usize>;
    for line in patch.lines() {
        if line.starts_with("@@") {
            next = line.split_once('+').and_then(|(_, rest)| rest.split([',', ' ']).next()?.parse().ok());
        }
        let number = next.filter(|_| line.starts_with([' ', '+']));
        next = number.map(|number| number + 1).or(next);
        let _ = writeln!(numbered, "{:>5} {line}", number.map(|number| number.to_string()).unwrap_or_default());
    }
    numbered
}

/// From `PATH:LINE: text`, with whatever Markdown a model puts around that.
fn finding_in(line: &str, path: &str) -> Option<(usize, String)> {
    let (before, rest) = line.split_once(&format!("{path}:"))?;
    let digits = rest.find(|c: char| !c.is_ascii_digit())?;
    let text = rest[digits..].trim_start_matches(|c: char| c.is_ascii_digit() || "-–".contains(c));
    let text = text.trim_start_matches(['*', '`', ':', ' ', '-', '–', '—']);
    let is_whole_path = !before.trim_end_matches("./").ends_with(|c: char| c.is_alphanumeric() || "/_-.".contains(c));
    Some((rest[..digits].parse().ok()?, text.chars().take(600).collect())).filter(|_| is_whole_path && !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn findings_are_read_through_markdown_and_only_for_their_own_file() {
        for line in ["a.py:12: 0 is missed", "1. **a.py:12-14** — 0 is missed", "- `./a.py:12`: 0 is missed"] {
            assert_eq!(finding_in(line, "a.py"), Some((12, "0 is missed".to_owned())), "{line}");
        }
        assert!(
            ["data.py:12: no", "src/a.py:12: no", "a.py: no"].iter().all(|line| finding_in(line, "a.py").is_none())
        );
        assert_eq!(
            with_line_numbers("+++ b\n@@ -1,2 +7,2 @@\n x\n-y\n+z\n"),
            "      +++ b\n      @@ -1,2 +7,2 @@\n    7  x\n      -y\n    8 +z\n"
        );
    }
}
