//! What a session does. Each workflow is a function that names what it needs, and blocks until it is done.

pub mod apply;
mod attachments;
pub mod checkpoints;
pub mod checks;
pub mod compaction;
pub mod completion;
pub mod export;
pub mod goal;
pub mod history;
pub mod history_review;
pub mod ignored_files;
pub mod import;
mod import_history;
pub mod inspect;
pub mod kind;
pub mod models;
pub mod modes;
pub mod offers;
pub mod packs;
pub mod recipes;
pub mod review;
pub mod reviewer;
pub mod sessions;
pub mod shell;
mod staging;
pub mod startup;
pub mod tool_call;
pub mod turn;
mod unfinished_git;
pub mod user_command;
pub mod watch;

use crate::error::ErrorCode;
use crate::protocol::Level;
use crate::workspace::Workspace;

/// Puts an error in Chat and the journal, unless it is only a refusal for now, or the user's own cancel.
pub fn report_error(workspace: &Workspace, error: &anyhow::Error) {
    if !matches!(ErrorCode::of(error), ErrorCode::NotNow | ErrorCode::Cancelled) {
        workspace.recorder.notice(Level::Error, workspace.secrets.redact(&format!("{error:#}")));
    }
}
