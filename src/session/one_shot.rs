//! A session without an actor, for a command or an MCP call that does one thing on its own thread.

use anyhow::Result;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::parts::SessionParts;
use super::setup::Setup;
use super::workflows::apply::{self, ApplyContext, ApplyOptions, ApplyOutcome, MessageStyle};
use super::workflows::checks::{self, AffectedTests, Checker, TestRun};
use super::workflows::{kind, recipes, tool_call, turn};
use crate::apply::Span;
use crate::apply::transaction::Applied;
use crate::checks::Framework;
use crate::checks::lint::Linted;
use crate::draft::{Draft, Write};
use crate::extensions::plugins::Plugin;
use crate::journal::{Scrubber, Sink};
use crate::model::ToolSpec;
use crate::repo::{Layer, RelPath};

/// Each method runs one workflow to its end. Dropping the session closes it.
pub struct OneShot {
    parts: SessionParts,
    cancel: CancellationToken,
}

impl OneShot {
    /// `cancel` stops whichever workflow is running.
    pub fn open(setup: Setup, sink: Sink, cancel: CancellationToken) -> Self {
        Self { parts: SessionParts::open(setup, sink), cancel }
    }

    fn with_context<T>(&self, work: impl FnOnce(ApplyContext<'_>) -> T) -> T {
        self.parts.with_apply_context(&self.cancel, work)
    }

    pub fn draft(&self) -> Draft {
        self.parts.workspace.draft.snapshot()
    }

    pub fn scrubber(&self) -> Scrubber {
        self.parts.workspace.secrets.scrubber()
    }

    /// Saves the session for `galley resume` if its draft has changes. Returns its id.
    pub fn save_if_unapplied(&self) -> Option<String> {
        if self.draft().is_empty() {
            return None;
        }
        Some(self.parts.workspace.recorder.persist())
    }

    /// One turn of the agent, whose changes stay in the draft in every mode.
    pub fn propose(&self, request: &str) -> Result<()> {
        turn::propose(self.parts.agent_context(), request, &self.cancel)
    }

    /// Fails if some of the draft's files are the work of git, such as of a switch, and not edits.
    pub fn ensure_only_edits(&self) -> Result<()> {
        apply::refuse_files_of_history(&self.parts.workspace)
    }

    pub fn last_answer(&self) -> String {
        turn::last_answer(&self.parts.workspace.recorder)
    }

    /// Returns the files that the recipe has brought into the draft.
    pub fn run_recipe(&self, id: &str) -> Result<Vec<RelPath>> {
        Ok(recipes::run(self.parts.agent_context(), id, &self.cancel)?.files)
    }

    pub fn apply(&self, options: &ApplyOptions<'_>) -> Result<ApplyOutcome> {
        self.with_context(|context| apply::apply(context, options))
    }

    pub fn finish_goal(&self, applied: Result<ApplyOutcome>) -> Result<ApplyOutcome> {
        kind::finish_goal(&self.parts.workspace, applied, &self.cancel)
    }

    pub fn ensure_revert_can_be_committed(&self, writes: &[Write]) -> Result<()> {
        apply::ensure_revert_can_be_committed(&self.parts.workspace, writes, &self.cancel)
    }

    pub fn commit_revert(&self, undone: &Applied, undo: &Applied) -> Result<String> {
        apply::commit_revert(&self.parts.workspace, undone, undo, &self.cancel)
    }

    pub fn describe_git_change(
        &self,
        shown_to_model: Option<Span<'_>>,
        writes: &[Write],
        style: &MessageStyle,
    ) -> Result<String> {
        self.with_context(|context| apply::describe_git_change(context, shown_to_model, writes, style))
    }

    pub fn test_all(&self) -> Result<Option<TestRun>> {
        self.parts.workspace.approvals.ensure_tests_allowed()?;
        checks::test_all(&self.parts.workspace, &self.cancel)
    }

    pub fn test_affected(&self, revision: Option<&str>, framework: Framework) -> Result<AffectedTests> {
        self.parts.workspace.approvals.ensure_tests_allowed()?;
        checks::test_affected(&self.parts.workspace, revision, framework, &self.cancel)
    }

    /// Runs the linters on the user's files.
    pub fn lint(&self) -> Result<Vec<Linted>> {
        Checker::new(&self.parts.workspace, &Layer::new(), &self.cancel).lint()
    }

    pub fn list_tools(&self) -> Vec<ToolSpec> {
        self.parts.toolbox.extensions().load(&self.parts.workspace, &self.cancel);
        tool_call::list(self.parts.toolbox.registry())
    }

    pub fn call_tool(&self, name: &str, arguments: &Value) -> Value {
        let tools = self.parts.toolbox.registry();
        if !tool_call::is_built_in(tools, name) {
            self.parts.toolbox.extensions().load(&self.parts.workspace, &self.cancel);
        }
        self.with_context(|context| tool_call::call(context, tools, name, arguments))
    }

    pub fn invoke_plugin(&self, plugin: Plugin, payload: &Value) -> Value {
        self.with_context(|context| tool_call::invoke_plugin(context, self.parts.toolbox.registry(), plugin, payload))
    }
}

impl Drop for OneShot {
    fn drop(&mut self) {
        self.parts.close();
    }
}
