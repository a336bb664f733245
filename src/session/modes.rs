//! Switching, in mid-session, what the agent may do unasked.

use super::Shared;
use crate::config::{Approval, spelling};
use crate::protocol::{Choice, Level, Transient};

const APPROVALS: [(Approval, &str); 7] = [
    (Approval::Untrusted, "every command asks"),
    (Approval::OnRequest, "asks to leave the sandbox"),
    (Approval::OnFailure, "the same, after a confined try"),
    (Approval::AutoEdit, "applies hunks; asks to leave"),
    (Approval::Auto, "applies hunks; leaves unasked"),
    (Approval::Never, "applies hunks; never leaves"),
    (Approval::Yolo, "applies hunks; no sandbox"),
];

impl Shared {
    pub(super) fn list_approvals(&self) {
        let choice = |(approval, detail): (Approval, &str)| Choice {
            label: spelling(approval),
            detail: detail.to_owned(),
            command: format!("/approval {}", spelling(approval)),
        };
        let choices = APPROVALS.map(choice).into();
        self.workspace.recorder.emit(Transient::Choices { title: "Approval".to_owned(), choices });
    }

    pub(super) fn set_approval(&self, approval: Approval) {
        self.workspace.approvals.set_mode(approval);
        self.workspace.recorder.notice(Level::Info, format!("Approval is now {}.", spelling(approval)));
    }

    pub(super) fn toggle_ask_only(&self) {
        let (to_user, to_agent) = match self.workspace.approvals.toggle_ask_only() {
            true => (
                "Talking and planning only: the agent cannot change the draft. /ask switches back.",
                "For now, only read, explain and plan. Changes to files will be refused.",
            ),
            false => ("The agent can change the draft again.", "You may change files again."),
        };
        self.workspace.recorder.notice(Level::Info, to_user);
        self.workspace.inbox.tell(to_agent);
    }
}
