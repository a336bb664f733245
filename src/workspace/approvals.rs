//! Puts the policy's rulings into effect, and asks the user where a ruling says to.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::config::SharedConfig;
use super::push::describe_push;
use super::questions::Questions;
use super::secrets::Secrets;
use crate::config::{Approval, Net};
use crate::error::{ErrorCode, Failure};
use crate::journal::Recorder;
use crate::policy::{Act, Host, Policy, Ruling, Verdict};
use crate::protocol::{Answer, Decider, Event, Guards, Question};
use crate::repo::{Hash, Project};
use crate::stage::{self, Confinement, Enforcement};

const MAX_RECORDED_SUBJECT_CHARS: usize = 200;

/// What can change during a session.
struct Modes {
    approval: Approval,
    /// `/ask`.
    is_ask_only: bool,
    /// What the sandbox was last found to enforce, so that a change of mode is announced without probing it again.
    enforcement: Option<Enforcement>,
}

/// Something that the user allowed for the rest of the session.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Grant {
    scope: Hash,
    is_confined: bool,
}

/// Shared by a session's agents.
pub(super) struct State {
    /// `--yes`.
    yes: bool,
    /// The lock is only ever held to record one event.
    modes: Mutex<Modes>,
    grants: Mutex<BTreeSet<Grant>>,
}

impl State {
    pub(super) fn new(approval: Approval, yes: bool) -> Self {
        let modes = Modes { approval, is_ask_only: false, enforcement: None };
        Self { yes, modes: Mutex::new(modes), grants: Mutex::default() }
    }
}

pub struct Approvals {
    state: Arc<State>,
    project: Project,
    recorder: Recorder,
    config: Arc<SharedConfig>,
    secrets: Arc<Secrets>,
    questions: Arc<Questions>,
}

impl Approvals {
    pub(super) fn new(
        state: &Arc<State>,
        project: &Project,
        recorder: &Recorder,
        config: &Arc<SharedConfig>,
        secrets: &Arc<Secrets>,
        questions: &Arc<Questions>,
    ) -> Self {
        Self {
            state: state.clone(),
            project: project.clone(),
            recorder: recorder.clone(),
            config: config.clone(),
            secrets: secrets.clone(),
            questions: questions.clone(),
        }
    }

    pub fn is_ask_only(&self) -> bool {
        self.state.modes.lock().is_ask_only
    }

    pub fn mode(&self) -> Approval {
        self.state.modes.lock().approval
    }

    /// Never waits.
    pub fn set_mode(&self, approval: Approval) {
        let mut modes = self.state.modes.lock();
        modes.approval = approval;
        self.record_guards(&modes);
    }

    /// Switches `/ask` on or off, and returns whether it is now on. Never waits.
    pub fn toggle_ask_only(&self) -> bool {
        let mut modes = self.state.modes.lock();
        modes.is_ask_only = !modes.is_ask_only;
        self.record_guards(&modes);
        modes.is_ask_only
    }

    /// Probes the sandbox, which can be slow, and records what is in force.
    pub fn announce_guards(&self) {
        let enforcement = self.probe();
        let mut modes = self.state.modes.lock();
        modes.enforcement = Some(enforcement);
        self.record_guards(&modes);
    }

    /// Records nothing before the first probe, which will announce the modes as they are by then.
    fn record_guards(&self, modes: &Modes) {
        let Some(enforcement) = modes.enforcement.clone() else { return };
        let policy = Policy { can_confine: enforcement.confined, ..self.policy_in(modes) };
        let confined = policy.confines() && enforcement.confined;
        let guards = Guards {
            approval: policy.approval,
            sandbox: policy.sandbox,
            ask_only: policy.ask_only,
            stage: enforcement.stage,
            confined,
            network: !confined || self.config.get().settings.sandbox.net == Net::Full,
            gaps: enforcement.gaps,
        };
        self.recorder
            .emit_from(|state| (state.guards.as_ref() != Some(&guards)).then_some(Event::GuardsSet { guards }));
    }

    fn probe(&self) -> Enforcement {
        stage::probe(&self.project, &self.config.stage_options())
    }

    /// Assumes that commands can be confined.
    fn policy(&self) -> Policy {
        self.policy_in(&self.state.modes.lock())
    }

    fn policy_in(&self, modes: &Modes) -> Policy {
        let from_settings = Policy::from_settings(&self.config.get().settings, self.state.yes);
        Policy { approval: modes.approval, ask_only: modes.is_ask_only, ..from_settings }
    }

    /// Whether the mode, or `--yes`, applies unflagged hunks without a person.
    pub fn applies_hunks(&self) -> bool {
        self.policy().applies_hunks()
    }

    /// Whether the agent's commands may change the task's history.
    pub fn allows_history_changes(&self) -> bool {
        self.policy().rule_on(Act::ChangeHistory).verdict == Verdict::Allow
    }

    /// Whether to ask a question that the work could go on without.
    pub(super) fn may_ask(&self) -> bool {
        self.questions.is_attended() && !self.state.yes && self.mode() != Approval::Never
    }

    /// Fails early, before work that only leads up to a test run that would be refused.
    pub fn ensure_tests_allowed(&self) -> Result<()> {
        let ruling = self.policy().rule_on(Act::Test);
        if ruling.verdict == Verdict::Refuse {
            bail!(ruling.reason);
        }
        Ok(())
    }

    /// Lets an act go ahead, after asking if need be. Returns how a program that it starts is to run.
    pub fn permit(&self, act: Act<'_>, cancel: &CancellationToken) -> Result<Confinement> {
        let subject = subject_of(act);
        // Acts that start nothing are frequent, so they are journaled only when refused, and need no probe.
        let starts_something = subject.is_some();
        let can_confine = !starts_something || self.probe().confined;
        let ruling = Policy { can_confine, ..self.policy() }.rule_on(act);
        let shown = subject.as_ref().map(|subject| self.secrets.redact(subject)).unwrap_or_default();
        let subject = subject.unwrap_or_default();
        let grant = Grant { scope: grant_scope(act, &subject)?, is_confined: ruling.confined };

        let (by, answer) = match ruling.verdict {
            Verdict::Allow => (Decider::Policy, Answer::Allow),
            Verdict::Refuse => (Decider::Policy, Answer::Deny),
            Verdict::Ask if self.state.grants.lock().contains(&grant) => (Decider::SessionGrant, Answer::Allow),
            Verdict::Ask => match self.questions.ask(self.question_about(act, &shown, &ruling), cancel) {
                answer @ (Answer::Unattended | Answer::Withdrawn) => (Decider::Policy, answer),
                answer => (Decider::User, answer),
            },
        };
        if starts_something || !answer.allows() {
            self.recorder.emit(Event::Ruled {
                allowed: answer.allows(),
                by: by.clone(),
                rule: ruling.rule.clone(),
                subject: shown.chars().take(MAX_RECORDED_SUBJECT_CHARS).collect(),
                content: Hash::of(&subject),
                confined: ruling.confined,
            });
        }
        match answer {
            Answer::Allow => {}
            Answer::AllowForSession | Answer::AllowForProject if ruling.push.is_some() => {}
            Answer::AllowForSession | Answer::AllowForProject => {
                self.state.grants.lock().insert(grant);
            }
            Answer::Deny if by == Decider::User => {
                bail!("The user denied this. Do not try it another way; go on without it, or ask them.")
            }
            Answer::Deny => bail!(refusal(&ruling)),
            Answer::Withdrawn => bail!(Failure::not_run()),
            Answer::Unattended => {
                let message =
                    format!("approval_required: no one is here to allow this, so go on without it. {}", ruling.reason);
                bail!(Failure::new(ErrorCode::ApprovalRequired, message))
            }
        }
        Ok(if ruling.confined { Confinement::Confined } else { Confinement::Unconfined })
    }

    fn question_about(&self, act: Act<'_>, subject: &str, ruling: &Ruling) -> Question {
        let mut question = question(act, subject, ruling);
        if let Some(push) = ruling.push {
            let draft = self.recorder.read(|state| state.draft.clone());
            question.reason = format!("{} {}", describe_push(push, &draft, &self.project), question.reason);
        }
        let runs_on_stage = matches!(act, Act::Command { .. } | Act::Test | Act::Trusted(_) | Act::Extension { .. });
        if runs_on_stage && !ruling.confined && self.probe().is_copy() {
            question.reason += " On the copy stage without user namespaces, a script that knows the project's real path can change your files there.";
        }
        question
    }
}

/// What would run or be reached. `None` for an act that starts no program and makes no request.
fn subject_of(act: Act<'_>) -> Option<String> {
    match act {
        Act::Command { line, .. } => Some(line.to_owned()),
        Act::Trusted(name) | Act::Web { what: name, .. } => Some(name.to_owned()),
        Act::McpTool { tool, arguments, .. } | Act::Extension { tool, arguments, .. } => {
            Some(format!("{tool} {arguments}"))
        }
        Act::Test => Some("the project's tests".to_owned()),
        Act::Read | Act::ChangeDraft | Act::ChangeHistory | Act::Apply => None,
    }
}

/// What "allow for the session" covers: the exact command, a whole host, or a whole tool, since a tool's arguments
/// are seldom the same twice.
fn grant_scope(act: Act<'_>, subject: &str) -> Result<Hash> {
    Ok(match act {
        Act::McpTool { tool, .. } | Act::Extension { tool, .. } => Hash::of_parts(["tool", tool]),
        Act::Web { address: None, .. } => Hash::of_parts(["search"]),
        Act::Web { address: Some(address), .. } => {
            let host = Url::parse(address).ok().as_ref().and_then(Host::of);
            let host = host.context("That is no address. Give one that starts with https://")?;
            Hash::of_parts(["host", &host.to_string()])
        }
        _ => Hash::of(subject),
    })
}

fn question(act: Act<'_>, subject: &str, ruling: &Ruling) -> Question {
    let title = match act {
        Act::Web { .. } => "Reach the web?",
        _ if ruling.push.is_some() => "Push?",
        _ if ruling.confined => "Run this command?",
        _ => "Run this outside the sandbox?",
    };
    Question {
        title: title.to_owned(),
        subject: subject.to_owned(),
        reason: ruling.reason.clone(),
        allow: "allow".into(),
        deny: "deny".into(),
        can_allow_for_session: ruling.push.is_none(),
        ..Question::default()
    }
}

fn refusal(ruling: &Ruling) -> Failure {
    // The rule for a machine that cannot confine commands is named after its error code.
    let lacks_sandbox = ruling.rule == ErrorCode::SandboxUnavailable.name();
    let code = if lacks_sandbox { ErrorCode::SandboxUnavailable } else { ErrorCode::Failed };
    Failure::new(code, format!("Refused: {}", ruling.reason))
}
