//! Tells the model and the user of stand-ins, and asks whether a task's commands may have the real values.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Workspace;
use crate::config::Approval;
use crate::error::{ErrorCode, Failure};
use crate::policy::{STAND_IN_PREFIX, has_stand_in};
use crate::protocol::{Answer, Level, Question};
use crate::repo::RelPath;
use crate::repo::credentials::Exposure;

const NAMED_FILES: usize = 8;

/// How programs report a wrong password or key, in lowercase.
const LOGIN_FAILURES: [&str; 9] = [
    "password authentication failed",
    "access denied for user",
    "wrongpass",
    "invalid keystore format",
    "unrecognized keystore format",
    "derinputstream",
    "invalid api key",
    "incorrect api key",
    "messageencryptor::invalidmessage",
];

/// One session's answer, which its sub-agents share.
#[derive(Default)]
pub(super) struct RealSecrets {
    /// Held while the question is open, so that it is asked once.
    asking: Mutex<()>,
    is_granted: AtomicBool,
    is_denied: AtomicBool,
    is_user_told: AtomicBool,
    is_user_told_of_check: AtomicBool,
}

impl RealSecrets {
    /// What confined commands get.
    pub fn exposure(&self) -> Exposure {
        if self.is_granted.load(Ordering::Relaxed) { Exposure::Real } else { Exposure::StandIns }
    }

    /// Asks if a failed command's `output` points at a stand-in. Returns whether that got the real values.
    pub fn offer(&self, workspace: &Workspace, output: &str, cancel: &CancellationToken) -> bool {
        if self.exposure() == Exposure::Real || !workspace.can_ask() || !seems_to_need_them(output) {
            return false;
        }
        let files = workspace.masked_layer().map(|masked| masked.files).unwrap_or_default();
        !files.is_empty() && self.request(workspace, &files, cancel).is_ok()
    }

    /// Says once to each of the model and the user that these files were shown with stand-ins.
    pub fn tell(&self, workspace: &Workspace, files: &[RelPath]) {
        if files.is_empty() {
            return;
        }
        workspace.tell_agent_once(&format!(
            "Secret values in {} are replaced by stand-ins ({STAND_IN_PREFIX}…). Leave a stand-in in its file, and the real value is kept. \
             If a command needs the real values, run it with real_secrets: true.",
            names(files)
        ));
        if !self.is_user_told.swap(true, Ordering::Relaxed) {
            let text = format!(
                "The agent gets stand-ins for the secrets in {}. You are asked if a command needs the real ones.",
                names(files)
            );
            workspace.recorder.notice(Level::Info, text);
        }
    }

    /// Tells the user, once, that a check which failed had stand-ins in these files.
    pub fn tell_of_failed_check(&self, workspace: &Workspace, files: &[RelPath]) {
        if !files.is_empty() && !self.is_user_told_of_check.swap(true, Ordering::Relaxed) {
            let text = format!("Checks run with stand-ins for the secrets in {}. {}", names(files), how_to_open(files));
            workspace.recorder.notice(Level::Info, text);
        }
    }

    /// Asks the user, unless they have answered already. An error says to the model why not.
    pub fn request(&self, workspace: &Workspace, files: &[RelPath], cancel: &CancellationToken) -> Result<()> {
        const DENIED: &str = "The user keeps the real secrets from commands. Go on without them.";
        let _asking = self.asking.lock();
        if files.is_empty() || self.is_granted.load(Ordering::Relaxed) {
            return Ok(());
        }
        let approval = workspace.recorder.read(|state| state.guards.as_ref().map(|guards| guards.approval));
        if self.is_denied.load(Ordering::Relaxed) || approval == Some(Approval::Never) {
            bail!(DENIED);
        }
        let question = Question {
            title: "Give this task's commands the real secrets?".to_owned(),
            subject: names(files),
            reason: "Commands and tests now get stand-ins for the secrets in these files. With the real ones, \
                     their output is still redacted."
                .to_owned(),
            allow: "allow".into(),
            deny: "deny".into(),
            ..Question::default()
        };
        match workspace.ask(question, cancel) {
            answer if answer.allows() => self.is_granted.store(true, Ordering::Relaxed),
            Answer::Withdrawn => bail!("Not run: the user cancelled."),
            Answer::Unattended => {
                let message = format!(
                    "approval_required: no one is here to allow the real secrets, so go on without them. {}",
                    how_to_open(files)
                );
                bail!(Failure { code: ErrorCode::ApprovalRequired, message })
            }
            _ => {
                self.is_denied.store(true, Ordering::Relaxed);
                bail!(DENIED)
            }
        }
        Ok(())
    }
}

/// Whether a failed command's output points at a stand-in. A file that was only printed does not.
fn seems_to_need_them(output: &str) -> bool {
    output.to_lowercase().lines().any(|line| {
        let is_rejection = || ["invalid", "denied", "fail", "error", "wrong"].iter().any(|word| line.contains(word));
        LOGIN_FAILURES.iter().any(|sign| line.contains(sign)) || (has_stand_in(line.as_bytes()) && is_rejection())
    })
}

fn how_to_open(files: &[RelPath]) -> String {
    let example = files.first().map(RelPath::to_string).unwrap_or_default();
    format!("The setting sandbox.readable = [{example:?}] gives commands a file's real values.")
}

fn names(files: &[RelPath]) -> String {
    let mut names: Vec<String> = files.iter().take(NAMED_FILES).map(RelPath::to_string).collect();
    if files.len() > NAMED_FILES {
        names.push(format!("and {} more", files.len() - NAMED_FILES));
    }
    names.join(", ")
}
