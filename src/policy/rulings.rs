//! The one table that says whether an act is allowed, asked about or refused.

use super::shell::{self, Effect, Findings, Risk};
use crate::config::{Approval, Approvals, ConfinementChoice, PolicySettings, Profile, SandboxMode, Settings, spelling};

#[derive(Clone, Debug)]
pub struct Policy {
    pub approval: Approval,
    pub approvals: Approvals,
    pub sandbox: SandboxMode,
    pub profile: Profile,
    /// `--yes`, which accepts hunks and has no say over commands.
    pub yes: bool,
    /// This machine can confine a command.
    pub can_confine: bool,
    pub no_sandbox: bool,
    /// `/ask`: talking and planning only.
    pub ask_only: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Act<'a> {
    Read,
    ChangeDraft,
    /// What a command did with git joins the draft.
    ChangeHistory,
    Command {
        line: &'a str,
        /// The model asks to run it unconfined, as for the network.
        leaves_sandbox: bool,
        /// This line already failed confined.
        failed_confined: bool,
    },
    /// A call of an MCP server's tool, which runs unconfined.
    McpTool {
        tool: &'a str,
        arguments: &'a serde_json::Value,
        only_reads: bool,
    },
    /// A call of a script tool or a pack's, which runs on the stage.
    Extension {
        tool: &'a str,
        arguments: &'a serde_json::Value,
        risk: ToolRisk,
    },
    /// A program that the user set up, and that the model cannot put to other uses: a hook or a plugin.
    Trusted(&'a str),
    /// A request that leaves the machine.
    Web {
        /// `None` is the search service of the settings.
        address: Option<&'a str>,
        what: &'a str,
    },
    /// The user runs the project's tests.
    Test,
    /// The user applies.
    Apply,
}

/// What an extension declares that one of its tools does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolRisk {
    Read,
    #[default]
    Write,
    Danger,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ruling {
    pub verdict: Verdict,
    /// The setting that decided, for the journal.
    pub rule: String,
    /// For the question or the refusal.
    pub reason: String,
    /// Whether the command is confined, if it runs.
    pub confined: bool,
    /// Set if the command pushes. No earlier answer covers that, since the same line sends other commits each time.
    pub push: Option<Push>,
}

/// What a command line that pushes can send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Push {
    ExistingCommits,
    /// The line also makes commits.
    NewCommitsToo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Ask,
    Refuse,
}

const ASK_ONLY: &str = "mode=ask";
const READ_ONLY: &str = "sandbox=read-only";
const LEAVE_ASK_ONLY: &str = "Describe the change instead, or have the user leave /ask.";
const LEAVE_READ_ONLY: &str = "Set policy.sandbox to workspace-write to allow it.";

impl Policy {
    /// The policy at the start of a run, on a machine that can confine commands.
    pub fn from_settings(settings: &Settings, yes: bool) -> Self {
        let PolicySettings { approval, approvals, sandbox, profile } = settings.policy;
        let no_sandbox = settings.sandbox.confinement == ConfinementChoice::None;
        Self { approval, approvals, sandbox, profile, yes, can_confine: true, no_sandbox, ask_only: false }
    }

    pub fn rule_on(&self, act: Act<'_>) -> Ruling {
        let own_mode = match act {
            Act::Command { .. } | Act::Extension { .. } => self.approvals.shell,
            Act::Test => self.approvals.test,
            Act::Read | Act::ChangeDraft | Act::ChangeHistory | Act::Apply => None,
            Act::McpTool { .. } | Act::Trusted(_) | Act::Web { .. } => None,
        };
        Self { approval: own_mode.unwrap_or(self.approval), ..self.clone() }.rule_in_mode(act)
    }

    fn rule_in_mode(&self, act: Act<'_>) -> Ruling {
        match act {
            Act::Command { line, leaves_sandbox, failed_confined } => {
                let tries_confined_first = self.approval == Approval::OnFailure && !failed_confined;
                let mut command = shell::examine(line);
                command.leaves_sandbox = leaves_sandbox && !tries_confined_first;
                self.rule_on_command(&command)
            }
            Act::McpTool { only_reads, .. } => self.rule_on_mcp_tool(only_reads),
            Act::Extension { risk, .. } => self.rule_on_extension(risk),
            Act::Web { .. } => self.rule_on_web(),
            Act::ChangeDraft | Act::ChangeHistory if self.ask_only => {
                refuse(ASK_ONLY, format!("The draft cannot change under /ask. {LEAVE_ASK_ONLY}"))
            }
            Act::ChangeHistory if self.sandbox == SandboxMode::ReadOnly => {
                refuse(READ_ONLY, format!("History cannot change in a read-only sandbox. {LEAVE_READ_ONLY}"))
            }
            Act::Test | Act::Apply if self.sandbox == SandboxMode::ReadOnly => {
                refuse(READ_ONLY, format!("Nothing is tested or applied in a read-only sandbox. {LEAVE_READ_ONLY}"))
            }
            Act::Test | Act::Trusted(_) if self.unconfined_by().is_none() && !self.can_confine => {
                self.cannot_confine("")
            }
            Act::Trusted(_) => Ruling { confined: self.confines(), ..allow("extension", "You set this up.") },
            Act::Test if self.approvals.test == Some(Approval::Untrusted) => Ruling {
                confined: self.confines(),
                ..self.ask("approvals.test=untrusted", "Each test run needs approval.")
            },
            Act::Test => Ruling { confined: self.confines(), ..allow("user", "You asked for the tests.") },
            Act::Apply => allow("user", "You asked to apply."),
            Act::Read => allow("read", "Reading changes nothing."),
            Act::ChangeDraft | Act::ChangeHistory => allow("draft", "Only the draft changes."),
        }
    }

    /// Whether hunks are applied without review.
    pub fn applies_hunks(&self) -> bool {
        let by_mode = match self.approvals.git.unwrap_or(self.approval) {
            Approval::Untrusted => false,
            Approval::OnRequest | Approval::OnFailure => self.yes,
            Approval::AutoEdit | Approval::Auto | Approval::Never | Approval::Yolo => true,
        };
        by_mode && self.sandbox != SandboxMode::ReadOnly && !self.ask_only
    }

    /// Whether ordinary commands run confined.
    pub fn confines(&self) -> bool {
        self.can_confine && self.unconfined_by().is_none()
    }

    /// The setting that turns confinement off, if one does.
    fn unconfined_by(&self) -> Option<&'static str> {
        let settings = [
            (self.approval == Approval::Yolo, "approval=yolo"),
            (self.sandbox == SandboxMode::DangerFullAccess, "sandbox=danger-full-access"),
            (self.no_sandbox, "no-sandbox"),
        ];
        settings.into_iter().find_map(|(is_set, rule)| is_set.then_some(rule))
    }

    fn approval_rule(&self) -> String {
        format!("approval={}", spelling(self.approval))
    }

    fn rule_on_command(&self, command: &Findings) -> Ruling {
        if self.ask_only && command.effect != Effect::Reads {
            return refuse(ASK_ONLY, format!("Only reading commands run under /ask. {LEAVE_ASK_ONLY}"));
        }
        if self.sandbox == SandboxMode::ReadOnly && command.effect == Effect::Anything {
            let limit =
                "A read-only sandbox runs only reading commands, cargo, npm, ctest, and git that changes nothing.";
            return refuse(READ_ONLY, format!("{limit} {LEAVE_READ_ONLY}"));
        }
        if command.pushes {
            self.rule_on_push(command)
        } else if self.confines() && !command.leaves_sandbox && !command.starts_service {
            Ruling { confined: true, ..self.rule_on_confined(command.risk) }
        } else {
            self.rule_on_unconfined(command)
        }
    }

    /// A push cannot work confined, and cannot be taken back.
    fn rule_on_push(&self, command: &Findings) -> Ruling {
        if self.approval == Approval::Yolo {
            return self.rule_on_unconfined(command);
        }
        let reason = "A push runs outside the sandbox, with your files and the network, and cannot be taken back.";
        let push = if command.makes_commits { Push::NewCommitsToo } else { Push::ExistingCommits };
        Ruling { push: Some(push), ..self.ask("git-push", &format!("{reason}{}", warning(command.risk))) }
    }

    fn rule_on_mcp_tool(&self, only_reads: bool) -> Ruling {
        let rule = self.approval_rule();
        match self.approval {
            Approval::Untrusted if only_reads => {
                self.ask(&rule, "Every call of another program needs approval under untrusted.")
            }
            _ if only_reads => allow("trusted-server", "A server that you trust says that this tool only reads."),
            _ if self.ask_only => {
                refuse(ASK_ONLY, format!("A tool that may write does not run under /ask. {LEAVE_ASK_ONLY}"))
            }
            _ if self.sandbox == SandboxMode::ReadOnly => refuse(
                READ_ONLY,
                format!("A tool that may write does not run in a read-only sandbox. {LEAVE_READ_ONLY}"),
            ),
            Approval::Auto | Approval::Yolo => allow(&rule, "The tool runs outside the sandbox."),
            _ => self.ask(
                &rule,
                "This tool works outside the draft. Its effect is real and at once, and you get no hunk to review.",
            ),
        }
    }

    fn rule_on_extension(&self, risk: ToolRisk) -> Ruling {
        let effect = if risk == ToolRisk::Read { Effect::Reads } else { Effect::Anything };
        let ruling = self.rule_on_command(&Findings { effect, ..Findings::default() });
        if risk == ToolRisk::Danger && ruling.verdict == Verdict::Allow && self.approval != Approval::Yolo {
            return Ruling {
                confined: ruling.confined,
                ..self.ask("risk=danger", "Its author marks it as dangerous.")
            };
        }
        ruling
    }

    fn rule_on_web(&self) -> Ruling {
        let rule = self.approval_rule();
        let leaves = "The request leaves this machine, with whatever is written in it.";
        match self.approval {
            Approval::Auto | Approval::Yolo => allow(&rule, leaves),
            _ => self.ask(&rule, &format!("{leaves} Allowing it for the session allows its whole host.")),
        }
    }

    fn rule_on_confined(&self, risk: Risk) -> Ruling {
        let warning = warning(risk);
        if self.approval == Approval::Untrusted {
            self.ask(&self.approval_rule(), &format!("Every command needs approval under untrusted.{warning}"))
        } else if self.profile == Profile::Safe && risk != Risk::Ordinary {
            self.ask("profile=safe", &format!("The safe profile stops this command even in the sandbox.{warning}"))
        } else {
            allow(&self.approval_rule(), "The command runs in the sandbox.")
        }
    }

    fn rule_on_unconfined(&self, command: &Findings) -> Ruling {
        let rule = self.approval_rule();
        let warning = warning(command.risk);
        let unconfined = "The command runs outside the sandbox.";
        let question = format!("The command would run outside the sandbox, with your files and the network.{warning}");
        match (self.approval, self.unconfined_by()) {
            (Approval::Yolo, _) => allow(&rule, unconfined),
            (Approval::Auto, _) if matches!(command.risk, Risk::Dangerous(_)) => {
                refuse(&rule, format!("{question} Find a safer way, or leave it to the user."))
            }
            _ if command.starts_service => {
                let service = "This starts a service outside the sandbox. It will see the real tree, not the draft, \
                               and outlives the command.";
                self.ask("systemd-run", &format!("{service}{warning}"))
            }
            (Approval::Untrusted, Some(_)) => self.ask(&rule, &question),
            (_, Some(setting)) if command.risk == Risk::Ordinary => allow(setting, unconfined),
            (_, Some(_)) => self.ask(&rule, &question),
            (Approval::Auto, None) if command.leaves_sandbox && command.risk == Risk::Ordinary => {
                allow(&rule, unconfined)
            }
            (_, None) if !self.can_confine => self.cannot_confine(&warning),
            (_, None) => self.ask(&rule, &question),
        }
    }

    fn cannot_confine(&self, warning: &str) -> Ruling {
        let rule = "sandbox_unavailable";
        if self.approval == Approval::Never {
            let next = "Pass --no-sandbox, or choose an approval mode that asks.";
            return refuse(rule, format!("{rule}: this machine cannot confine commands. {next}"));
        }
        self.ask(rule, &format!("This machine cannot confine commands, so this one would run unconfined.{warning}"))
    }

    /// A question, or a refusal in the mode that never asks.
    fn ask(&self, rule: &str, reason: &str) -> Ruling {
        if self.approval == Approval::Never {
            return refuse(
                rule,
                format!("{reason} Do without it, or have the user choose an approval mode that asks."),
            );
        }
        Ruling { verdict: Verdict::Ask, ..allow(rule, reason) }
    }
}

fn allow(rule: &str, reason: &str) -> Ruling {
    Ruling { verdict: Verdict::Allow, rule: rule.to_owned(), reason: reason.to_owned(), confined: false, push: None }
}

fn refuse(rule: &str, reason: String) -> Ruling {
    Ruling { verdict: Verdict::Refuse, rule: rule.to_owned(), reason, confined: false, push: None }
}

/// A sentence to append to a reason, or nothing.
fn warning(risk: Risk) -> String {
    match risk {
        Risk::Ordinary => String::new(),
        Risk::Unknown(why) => format!(" It cannot be checked: {why}."),
        Risk::Dangerous(why) => format!(" It is dangerous: it {why}."),
    }
}
