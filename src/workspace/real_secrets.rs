//! Tells the model and the user of stand-ins, and asks whether a session's commands may have the real values.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::approvals::Approvals;
use super::draft_store::DraftStore;
use super::inbox::Inbox;
use super::questions::Questions;
use crate::cancel;
use crate::config::Approval;
use crate::error::{ErrorCode, Failure};
use crate::journal::Recorder;
use crate::policy::{STAND_IN_PREFIX, has_stand_in};
use crate::protocol::{Answer, Level, Question};
use crate::repo::RelPath;
use crate::repo::credentials::Exposure;
use crate::text::list_names;

const MAX_NAMED_FILES: usize = 8;
const DENIED: &str = "The user keeps the real secrets from commands. Go on without them.";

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
/// Beside a stand-in, these suggest that a program rejected it.
const REJECTION_WORDS: [&str; 5] = ["invalid", "denied", "fail", "error", "wrong"];

/// Shared by a session's agents.
#[derive(Default)]
pub(super) struct State {
    is_granted: AtomicBool,
    /// Locked while the question is open, so that it is asked once.
    is_denied: Mutex<bool>,
    has_told_user: AtomicBool,
    has_told_user_of_pass: AtomicBool,
    has_told_user_of_failure: AtomicBool,
}

pub struct RealSecrets {
    state: Arc<State>,
    recorder: Recorder,
    draft: Arc<DraftStore>,
    inbox: Arc<Inbox>,
    approvals: Arc<Approvals>,
    questions: Arc<Questions>,
}

impl RealSecrets {
    pub(super) fn new(
        state: &Arc<State>,
        recorder: &Recorder,
        draft: &Arc<DraftStore>,
        inbox: &Arc<Inbox>,
        approvals: &Arc<Approvals>,
        questions: &Arc<Questions>,
    ) -> Self {
        Self {
            state: state.clone(),
            recorder: recorder.clone(),
            draft: draft.clone(),
            inbox: inbox.clone(),
            approvals: approvals.clone(),
            questions: questions.clone(),
        }
    }

    fn is_granted(&self) -> bool {
        self.state.is_granted.load(Ordering::Relaxed)
    }

    /// What confined commands get of credential files.
    pub(super) fn exposure(&self) -> Exposure {
        if self.is_granted() { Exposure::Real } else { Exposure::StandIns }
    }

    /// Asks the user, unless they have answered already. An error tells the model why it has to do without.
    pub fn request(&self, cancel: &CancellationToken) -> Result<()> {
        let files = self.draft.masked_layer()?.files;
        self.request_for(&files, cancel)
    }

    /// Asks if a failed command's `output` points at a stand-in. Returns whether the user then granted the real values.
    pub fn request_after_failure(&self, output: &str, cancel: &CancellationToken) -> bool {
        if self.is_granted() || !self.approvals.may_ask() || !points_at_stand_in(output) {
            return false;
        }
        self.request(cancel).is_ok() && self.is_granted()
    }

    /// Asks if a person can answer. Whatever they say, the work goes on.
    pub fn offer(&self, cancel: &CancellationToken) {
        if self.approvals.may_ask()
            && let Err(error) = self.request(cancel)
        {
            tracing::debug!("the tests keep their stand-ins: {error}");
        }
    }

    /// What to show beside the result of tests that read stand-ins in `files`.
    pub fn caveat(&self, files: &[RelPath]) -> Option<String> {
        let is_settled = !self.approvals.may_ask() || self.state.is_denied.try_lock().is_some_and(|denied| *denied);
        let next_step = if is_settled { "" } else { ". Test again to be asked for the real ones" };
        let names = list_names(files, MAX_NAMED_FILES);
        (!files.is_empty()).then(|| format!("the tests read stand-ins for the secrets in {names}{next_step}"))
    }

    fn request_for(&self, files: &[RelPath], cancel: &CancellationToken) -> Result<()> {
        let mut is_denied = cancel::lock(&self.state.is_denied, cancel)?;
        if files.is_empty() || self.is_granted() {
            return Ok(());
        }
        if *is_denied || self.approvals.mode() == Approval::Never {
            bail!(DENIED);
        }
        let question = Question {
            title: "Give this task's commands the real secrets?".to_owned(),
            subject: list_names(files, MAX_NAMED_FILES),
            reason: "Commands and tests now get stand-ins for the secrets in these files. With the real ones, \
                     their output is still redacted."
                .to_owned(),
            allow: "allow".into(),
            deny: "deny".into(),
            ..Question::default()
        };
        match self.questions.ask(question, cancel) {
            Answer::Allow | Answer::AllowForSession | Answer::AllowForProject => {
                self.state.is_granted.store(true, Ordering::Relaxed);
                Ok(())
            }
            Answer::Deny => {
                *is_denied = true;
                bail!(DENIED)
            }
            Answer::Withdrawn => bail!(Failure::not_run()),
            Answer::Unattended => {
                let message = format!(
                    "approval_required: no one is here to allow the real secrets, so go on without them. {}",
                    setting_hint(files)
                );
                bail!(Failure::new(ErrorCode::ApprovalRequired, message))
            }
        }
    }

    /// Tells the model and the user, once each, that these files were shown with stand-ins.
    pub(super) fn report_stand_ins(&self, files: &[RelPath]) {
        if files.is_empty() {
            return;
        }
        let names = list_names(files, MAX_NAMED_FILES);
        self.inbox.tell_once(&format!(
            "Secret values in {names} are replaced by stand-ins ({STAND_IN_PREFIX}…). Leave a stand-in in its file, and the real value is kept. \
             If a command needs the real values, run it with real_secrets: true."
        ));
        if !self.state.has_told_user.swap(true, Ordering::Relaxed) {
            let text = format!(
                "The agent gets stand-ins for the secrets in {names}. You are asked if a command needs the real ones."
            );
            self.recorder.notice(Level::Info, text);
        }
    }

    /// Tells the user, once, that a check which passed read stand-ins in these files.
    pub(super) fn report_passed_check(&self, files: &[RelPath]) {
        if !files.is_empty() && !self.state.has_told_user_of_pass.swap(true, Ordering::Relaxed) {
            let names = list_names(files, MAX_NAMED_FILES);
            let hint = setting_hint(files);
            let text = format!("A check passed with stand-ins for the secrets in {names}, not the real values. {hint}");
            self.recorder.notice(Level::Info, text);
        }
    }

    /// Tells the user, once, that a check which failed read stand-ins in these files.
    pub(super) fn report_failed_check(&self, files: &[RelPath]) {
        if !files.is_empty() && !self.state.has_told_user_of_failure.swap(true, Ordering::Relaxed) {
            let names = list_names(files, MAX_NAMED_FILES);
            let text = format!("Checks run with stand-ins for the secrets in {names}. {}", setting_hint(files));
            self.recorder.notice(Level::Info, text);
        }
    }
}

/// Whether a failed command's output blames a credential. Merely printing a file with stand-ins does not.
fn points_at_stand_in(output: &str) -> bool {
    output.to_lowercase().lines().any(|line| {
        let has_any = |words: &[&str]| words.iter().any(|word| line.contains(word));
        has_any(&LOGIN_FAILURES) || (has_stand_in(line.as_bytes()) && has_any(&REJECTION_WORDS))
    })
}

fn setting_hint(files: &[RelPath]) -> String {
    let example = files.first().map(RelPath::to_string).unwrap_or_default();
    format!("The setting sandbox.readable = [{example:?}] gives commands a file's real values.")
}
