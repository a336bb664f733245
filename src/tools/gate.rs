//! Puts the policy's rulings into effect, and asks the user where it says to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Workspace;
use crate::config::{Approval, Net};
use crate::error::{ErrorCode, Failure};
use crate::policy::{Act, Host, Policy, Verdict};
use crate::protocol::{Answer, CallResult, Decider, Event, Guards, Question};
use crate::repo::Hash;
use crate::stage;

/// Why a call failed.
pub fn failure_of(result: &CallResult, cancel: &CancellationToken) -> Failure {
    let code = if cancel.is_cancelled() { ErrorCode::Cancelled } else { result.code.unwrap_or(ErrorCode::Failed) };
    Failure::new(code, &*result.text)
}

pub(super) struct Gate {
    /// The approval mode, and whether `/ask` is on. Both can change during a session.
    mode: Mutex<(Approval, bool)>,
    yes: bool,
    attended: bool,
    waiting: Mutex<BTreeMap<u64, Sender<Answer>>>,
    /// What the user allowed for the session: that exact command, confined or not.
    granted: Mutex<BTreeSet<(Hash, bool)>>,
    failed_confined: Mutex<BTreeSet<Hash>>,
}

impl Gate {
    pub fn new(approval: Approval, yes: bool, attended: bool) -> Self {
        Self {
            mode: Mutex::new((approval, false)),
            yes,
            attended,
            waiting: Mutex::default(),
            granted: Mutex::default(),
            failed_confined: Mutex::default(),
        }
    }

    pub fn note_failure(&self, line: &str) {
        self.failed_confined.lock().insert(Hash::of(line));
    }

    pub fn has_failed(&self, line: &str) -> bool {
        self.failed_confined.lock().contains(&Hash::of(line))
    }
}

impl Workspace {
    /// `probe` finds out whether commands can be confined here, which only acts that run one need to know.
    fn policy(&self, probe: bool) -> Policy {
        let (approval, ask_only) = *self.gate.mode.lock();
        let can_confine = !probe || stage::probe(&self.project, &self.stage_options()).confined;
        Policy { approval, ask_only, can_confine, ..Policy::from_settings(&self.config().settings, self.gate.yes) }
    }

    pub fn applies_hunks(&self) -> bool {
        self.policy(false).applies_hunks()
    }

    /// Before any work that would only lead up to a test run.
    pub fn refuse_unless_allowed_to_test(&self) -> Result<()> {
        match self.policy(false).rule_on(Act::Test) {
            ruling if ruling.verdict == Verdict::Refuse => bail!("{}", ruling.reason),
            _ => Ok(()),
        }
    }

    pub fn set_approval(&self, approval: Approval) {
        self.gate.mode.lock().0 = approval;
        self.announce_guards();
    }

    /// Switches `/ask` on or off, and gives its new state.
    pub fn toggle_ask_only(&self) -> bool {
        let mut mode = self.gate.mode.lock();
        mode.1 = !mode.1;
        let ask_only = mode.1;
        drop(mode);
        self.announce_guards();
        ask_only
    }

    pub fn announce_guards(&self) {
        let policy = self.policy(true);
        let enforced = stage::probe(&self.project, &self.stage_options());
        let confined = policy.confines() && enforced.confined;
        let network = !confined || self.config().settings.sandbox.net == Net::Full;
        let guards = Guards {
            approval: policy.approval,
            sandbox: policy.sandbox,
            ask_only: policy.ask_only,
            stage: enforced.stage,
            confined,
            network,
            gaps: enforced.gaps,
        };
        self.recorder
            .emit_from(|state| (state.guards.as_ref() != Some(&guards)).then_some(Event::GuardsSet { guards }));
    }

    /// Lets an act go ahead, after asking if need be, and says whether a command runs confined.
    pub fn permit(&self, act: Act<'_>, cancel: &CancellationToken) -> Result<bool> {
        let call;
        let (subject, runs) = match act {
            Act::Command { line, .. } => (line, true),
            Act::Trusted(name) | Act::Web { what: name, .. } => (name, true),
            Act::Outside { tool, arguments, .. } | Act::Extension { tool, arguments, .. } => {
                call = format!("{tool} {arguments}");
                (call.as_str(), true)
            }
            Act::Test => ("the project's tests", true),
            Act::Read | Act::ChangeDraft | Act::Apply => ("", false),
        };
        let ruling = self.policy(runs).rule_on(act);
        // A tool's arguments are never the same twice, so it is allowed for the session as a whole.
        let allowed = match act {
            Act::Outside { tool, .. } | Act::Extension { tool, .. } => Hash::of_parts(["tool", tool]),
            Act::Web { address: None, .. } => Hash::of_parts(["search"]),
            Act::Web { address: Some(address), .. } => {
                let host = address.parse().ok().as_ref().and_then(Host::of);
                let host = host.context("That is no address. Give one that starts with https://")?;
                Hash::of_parts(["host", &host.to_string()])
            }
            _ => Hash::of(subject),
        };
        let grant = (allowed, ruling.confined);
        let shown = self.redact(subject);
        let (by, answer) = match ruling.verdict {
            Verdict::Allow => (Decider::Policy, Answer::Allow),
            Verdict::Refuse => (Decider::Policy, Answer::Deny),
            Verdict::Ask if self.gate.granted.lock().contains(&grant) => (Decider::SessionGrant, Answer::Allow),
            Verdict::Ask => {
                let title = match (act, ruling.confined) {
                    (Act::Web { .. }, _) => "Reach the web?",
                    (_, true) => "Run this command?",
                    (_, false) => "Run this outside the sandbox?",
                };
                let question = Question {
                    title: title.to_owned(),
                    subject: shown.clone(),
                    reason: ruling.reason.clone(),
                    allow: "allow".into(),
                    deny: "deny".into(),
                    lasting: true,
                    ..Question::default()
                };
                match self.ask(question, cancel) {
                    answer @ (Answer::Unattended | Answer::Withdrawn) => (Decider::Policy, answer),
                    answer => (Decider::User, answer),
                }
            }
        };
        if runs || !answer.allows() {
            self.recorder.emit(Event::Ruled {
                allowed: answer.allows(),
                by: by.clone(),
                rule: ruling.rule,
                subject: shown.chars().take(200).collect(),
                content: Hash::of(subject),
                confined: ruling.confined,
            });
        }
        match answer {
            Answer::Allow => {}
            Answer::AllowForSession | Answer::AllowForProject => drop(self.gate.granted.lock().insert(grant)),
            Answer::Deny if by == Decider::User => {
                bail!("The user denied this. Do not try it another way; go on without it, or ask them.")
            }
            Answer::Deny => bail!("Refused: {}", ruling.reason),
            Answer::Withdrawn => bail!("Not run: the user cancelled."),
            Answer::Unattended => {
                let message =
                    format!("approval_required: no one is here to allow this, so go on without it. {}", ruling.reason);
                bail!(Failure { code: ErrorCode::ApprovalRequired, message })
            }
        }
        Ok(ruling.confined)
    }

    /// Whether a question that work can go on without is worth putting.
    pub(super) fn can_ask(&self) -> bool {
        self.gate.attended && !self.gate.yes && self.gate.mode.lock().0 != Approval::Never
    }

    /// Queues a question and waits for its answer.
    pub fn ask(&self, question: Question, cancel: &CancellationToken) -> Answer {
        let (sender, answers) = mpsc::channel();
        let mut waiting = self.gate.waiting.lock();
        let question = self.recorder.emit(Event::Asked { question });
        waiting.insert(question, sender);
        drop(waiting);
        let answer = loop {
            if !self.gate.attended {
                break Answer::Unattended;
            }
            match answers.recv_timeout(Duration::from_millis(50)) {
                Ok(answer) => break answer,
                Err(_) if cancel.is_cancelled() => break Answer::Withdrawn,
                Err(_) => {}
            }
        };
        self.gate.waiting.lock().remove(&question);
        self.recorder.emit(Event::Answered { question, answer });
        answer
    }

    pub fn answer(&self, question: u64, answer: Answer) {
        if let Some(asker) = self.gate.waiting.lock().remove(&question) {
            let _ = asker.send(answer);
        }
    }
}
