//! `/approval` and `/ask`: what the agent may do unasked. Resuming a session never loosens either by itself.

use anyhow::Result;

use crate::config::{Approval, spelling};
use crate::protocol::{Choice, Event, Level, Request};
use crate::workspace::Workspace;

const ASK_ONLY_NOTE: &str = "For now, only read, explain and plan. Changes to files will be refused.";

/// The modes that a session hands to the one that the user switches to.
#[derive(Clone, Copy)]
pub struct Modes {
    /// The mode in force, if the user chose one with `/approval`.
    approval: Option<Approval>,
    ask_only: bool,
}

impl Modes {
    pub fn of(workspace: &Workspace) -> Self {
        let approval = is_approval_chosen(workspace).then(|| workspace.approvals.mode());
        Self { approval, ask_only: workspace.approvals.is_ask_only() }
    }
}

pub fn list_approvals() -> Vec<Choice<Approval>> {
    use Approval::*;
    let modes = [Untrusted, OnRequest, OnFailure, AutoEdit, Auto, Never, Yolo];
    modes.map(|mode| Choice { item: mode, request: Request::SetApproval(mode) }).into()
}

pub fn set_approval(workspace: &Workspace, approval: Approval) -> Result<()> {
    choose(workspace, approval);
    workspace.approvals.announce_guards();
    workspace.recorder.notice(Level::Info, format!("Approval is now {}.", spelling(approval)));
    Ok(())
}

pub fn toggle_ask_only(workspace: &Workspace) -> Result<()> {
    let is_on = workspace.approvals.toggle_ask_only();
    workspace.approvals.announce_guards();
    if is_on {
        let text = "Talking and planning only: the agent cannot change the draft. /ask switches back.";
        workspace.recorder.notice(Level::Info, text);
        workspace.inbox.tell(ASK_ONLY_NOTE);
    } else {
        workspace.recorder.notice(Level::Info, "The agent can change the draft again.");
        workspace.inbox.tell("You may change files again.");
    }
    Ok(())
}

/// Puts the journal's modes back in force where they are stricter than the settings. `--approval` overrides that.
pub fn restore(workspace: &Workspace) {
    let approvals = &workspace.approvals;
    let has_flag = workspace.config.get().inputs.flags.iter().any(|(_, setting, _)| *setting == "policy.approval");
    if let Some(chosen) = workspace.recorder.read(|state| state.chosen_approval)
        && !has_flag
    {
        approvals.set_mode(chosen.min(approvals.mode()));
    }
    if workspace.recorder.read(|state| state.guards.as_ref().is_some_and(|guards| guards.ask_only)) {
        approvals.toggle_ask_only();
    }
}

/// After `/resume`: of the modes that the user chose in the two sessions, the stricter ones hold.
pub fn carry_over(workspace: &Workspace, previous: Modes) {
    let own = workspace.recorder.read(|state| state.chosen_approval);
    match (previous.approval, own) {
        (Some(previous), Some(own)) => choose(workspace, previous.min(own)),
        (Some(previous), None) => choose(workspace, previous),
        (None, Some(own)) => workspace.approvals.set_mode(own.min(workspace.approvals.mode())),
        (None, None) => {}
    }
    if previous.ask_only && !workspace.approvals.is_ask_only() {
        workspace.approvals.toggle_ask_only();
        workspace.inbox.tell(ASK_ONLY_NOTE);
    }
}

/// After the settings have changed: their mode holds, unless the user has chosen one.
pub fn follow_settings(workspace: &Workspace) {
    if !is_approval_chosen(workspace) {
        workspace.approvals.set_mode(workspace.config.get().settings.policy.approval);
    }
    workspace.approvals.announce_guards();
}

fn is_approval_chosen(workspace: &Workspace) -> bool {
    workspace.recorder.read(|state| state.chosen_approval.is_some())
}

fn choose(workspace: &Workspace, approval: Approval) {
    workspace.recorder.emit(Event::ApprovalSet { approval });
    workspace.approvals.set_mode(approval);
}
