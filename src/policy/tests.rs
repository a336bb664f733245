use std::path::Path;

use super::rulings::Ruling;
use super::*;
use crate::config::Approval::{self, *};
use crate::config::{Profile, SandboxMode};

const MODES: [Approval; 7] = [Untrusted, OnRequest, OnFailure, AutoEdit, Auto, Never, Yolo];
const BASE: Policy = Policy {
    approvals: crate::config::Approvals { git: None, shell: None, test: None },
    approval: OnRequest,
    sandbox: SandboxMode::WorkspaceWrite,
    profile: Profile::Std,
    yes: false,
    can_confine: true,
    no_sandbox: false,
    ask_only: false,
};
const SERVICE: &str = "systemd-run --user --unit=galley-web npm start";

fn run(line: &str) -> Act<'_> {
    Act::Command { line, leaves_sandbox: false, failed_confined: false }
}

fn leave(line: &str, failed_confined: bool) -> Act<'_> {
    Act::Command { line, leaves_sandbox: true, failed_confined }
}

/// A letter for each mode: allowed `c`onfined or `u`nconfined, asked to run `C`onfined or `U`nconfined, or refused.
fn row(policy: &Policy, act: Act<'_>) -> String {
    let letter = |approval| match (Policy { approval, ..policy.clone() }).rule_on(act) {
        Ruling { verdict: Verdict::Allow, confined: true, .. } => 'c',
        Ruling { verdict: Verdict::Allow, .. } => 'u',
        Ruling { verdict: Verdict::Ask, confined: true, .. } => 'C',
        Ruling { verdict: Verdict::Ask, .. } => 'U',
        Ruling { verdict: Verdict::Refuse, .. } => '-',
    };
    MODES.into_iter().map(letter).collect()
}

#[test]
fn the_whole_table() {
    let policies = [
        BASE,
        Policy { sandbox: SandboxMode::DangerFullAccess, ..BASE },
        Policy { no_sandbox: true, ..BASE },
        Policy { can_confine: false, ..BASE },
        Policy { profile: Profile::Safe, ..BASE },
        Policy { sandbox: SandboxMode::ReadOnly, ..BASE },
        Policy { ask_only: true, ..BASE },
    ];
    let mcp_tool = |only_reads| Act::McpTool { tool: "desk.save", arguments: &serde_json::Value::Null, only_reads };
    let extension = |risk| Act::Extension { tool: "greet", arguments: &serde_json::Value::Null, risk };
    let table = [
        (mcp_tool(false), "UUUUu-u UUUUu-u UUUUu-u UUUUu-u UUUUu-u ------- -------"),
        (mcp_tool(true), "Uuuuuuu Uuuuuuu Uuuuuuu Uuuuuuu Uuuuuuu Uuuuuuu Uuuuuuu"),
        (extension(ToolRisk::Read), "Ccccccu Uuuuuuu Uuuuuuu UUUUU-u Ccccccu Ccccccu Ccccccu"),
        (extension(ToolRisk::Write), "Ccccccu Uuuuuuu Uuuuuuu UUUUU-u Ccccccu ------- -------"),
        (extension(ToolRisk::Danger), "CCCCC-u UUUUU-u UUUUU-u UUUUU-u CCCCC-u ------- -------"),
        (Act::Trusted("fmt"), "ccccccu uuuuuuu uuuuuuu UUUUU-u ccccccu ccccccu ccccccu"),
        (Act::Web { address: None, what: "b" }, "UUUUu-u UUUUu-u UUUUu-u UUUUu-u UUUUu-u UUUUu-u UUUUu-u"),
        (Act::Read, "uuuuuuu uuuuuuu uuuuuuu uuuuuuu uuuuuuu uuuuuuu uuuuuuu"),
        (Act::ChangeDraft, "uuuuuuu uuuuuuu uuuuuuu uuuuuuu uuuuuuu uuuuuuu -------"),
        (Act::ChangeHistory, "uuuuuuu uuuuuuu uuuuuuu uuuuuuu uuuuuuu ------- -------"),
        (Act::Apply, "uuuuuuu uuuuuuu uuuuuuu uuuuuuu uuuuuuu ------- uuuuuuu"),
        (Act::Test, "ccccccu uuuuuuu uuuuuuu UUUUU-u ccccccu ------- ccccccu"),
        (run("ls"), "Ccccccu Uuuuuuu Uuuuuuu UUUUU-u Ccccccu Ccccccu Ccccccu"),
        (run("cargo test"), "Ccccccu Uuuuuuu Uuuuuuu UUUUU-u Ccccccu Ccccccu -------"),
        (run("make"), "Ccccccu Uuuuuuu Uuuuuuu UUUUU-u Ccccccu ------- -------"),
        (run("git reset --hard @~"), "Ccccccu Uuuuuuu Uuuuuuu UUUUU-u Ccccccu ------- -------"),
        (run("git push"), "UUUUU-u UUUUU-u UUUUU-u UUUUU-u UUUUU-u ------- -------"),
        (leave("git push --force-with-lease", false), "UUUUU-u UUUUU-u UUUUU-u UUUUU-u UUUUU-u ------- -------"),
        (run("$tool"), "Ccccccu UUUUU-u UUUUU-u UUUUU-u CCCCC-u ------- -------"),
        (run("rm -r ~"), "Ccccccu UUUU--u UUUU--u UUUU--u CCCCC-u ------- -------"),
        (run(SERVICE), "UUUUU-u UUUUU-u UUUUU-u UUUUU-u UUUUU-u ------- -------"),
        (leave("make", false), "UUcUu-u Uuuuuuu Uuuuuuu UUUUu-u UUcUu-u ------- -------"),
        (leave("make", true), "UUUUu-u Uuuuuuu Uuuuuuu UUUUu-u UUUUu-u ------- -------"),
        (leave("$tool", true), "UUUUU-u UUUUU-u UUUUU-u UUUUU-u UUUUU-u ------- -------"),
        (leave("rm -r ~", true), "UUUU--u UUUU--u UUUU--u UUUU--u UUUU--u ------- -------"),
    ];
    for (act, rows) in table {
        for (policy, expected) in policies.iter().zip(rows.split(' ')) {
            assert_eq!(row(policy, act), expected, "{act:?} under {policy:?}");
            assert_eq!(row(&Policy { yes: true, ..policy.clone() }, act), expected, "--yes changed {act:?}");
        }
        assert_eq!(row(&Policy { profile: Profile::Danger, ..BASE }, act), row(&BASE, act));
    }
}

#[test]
fn who_applies_hunks() {
    let applying =
        |policy: Policy| MODES.map(|approval| u8::from(Policy { approval, ..policy.clone() }.applies_hunks()));
    assert_eq!(applying(BASE), [0, 0, 0, 1, 1, 1, 1]);
    assert_eq!(applying(Policy { yes: true, ..BASE }), [0, 1, 1, 1, 1, 1, 1]);
    assert_eq!(applying(Policy { yes: true, ask_only: true, ..BASE }), [0; 7]);
    assert_eq!(applying(Policy { yes: true, sandbox: SandboxMode::ReadOnly, ..BASE }), [0; 7]);
}

#[test]
fn rulings_explain_themselves() {
    assert_eq!(BASE.rule_on(run("ls")).rule, "approval=on-request");
    assert!(BASE.rule_on(run(SERVICE)).reason.contains("real tree, not the draft"));
    let unavailable = Policy { approval: Never, can_confine: false, ..BASE };
    assert!(unavailable.rule_on(run("ls")).reason.starts_with("sandbox_unavailable"));
}

#[test]
fn protected_paths() {
    for path in "AGENTS.md a/b/claude.MD .galley/x ./.env devit.toml .claude/commands/x.md .Dext/x".split(' ') {
        assert!(is_protected(Path::new(path)), "{path}");
    }
    for path in "README.md a/.env .env.example a/devit.toml .claude/notes.md .galleys/x".split(' ') {
        assert!(!is_protected(Path::new(path)), "{path}");
    }
}
