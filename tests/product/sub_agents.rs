//! The `task` tool, and the reviewer in Diff.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::extensions::{heard, trust, unapplied, with_example};
use crate::machine::{Machine, eventually, numbered};
use crate::server::{Script, Server, edit, shell, write_file};

fn task(agent: &str, prompt: &str) -> (&'static str, Value) {
    ("task", json!({"agent": agent, "prompt": prompt}))
}

#[test]
fn a_child_has_its_own_conversation_and_only_its_listed_tools() {
    let audit = || Script::calls(&[task("security_auditor", "audit a.py")]);
    let attempts =
        Script::calls(&[("read_file", json!({"path": "a.py"})), shell("touch b"), task("code_reviewer", "x")]);
    let machine = with_example(".galley/agents").answering(vec![
        audit(),
        Script::text("No."),
        audit(),
        attempts,
        Script::text("It is safe."),
    ]);
    machine.write("a.py", "the file's text\n");
    machine.write(".opendev/agents/security_auditor.md", machine.read(".galley/agents/security_auditor.md"));
    std::fs::remove_dir_all(machine.at(".galley/agents")).unwrap();
    machine.write(".opendev/agents/broken.md", "---\nmax_turns: many\n---\nGo.");
    machine.run(&["exec", "a private request"]).ended(0, "There is no agent called security_auditor");
    trust(&machine);
    let ran = machine.run(&["exec", "a private request"]).ended(0, "broken.md is left out: its max_turns");
    assert_eq!(ran.stdout, "ok\n");

    let child: Value = serde_json::from_str(&machine.model.requests()[4].1).unwrap();
    let tools: Vec<&Value> = child["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]).collect();
    assert_eq!(json!(tools), json!(["read_file", "grep", "glob"]));
    let child = child["messages"].to_string();
    assert!(
        child.contains("You audit code") && child.contains("the file's text") && !child.contains("a private request")
    );
    assert_eq!(child.matches("There is no tool called").count(), 2);
    assert!(heard(&machine).ends_with("It is safe.") && !heard(&machine).contains("the file's text"));
}

#[test]
fn a_child_is_under_its_parents_policy_and_its_own_turn_limit() {
    let steps = [
        Script::calls(&[task("fixer", "fix")]),
        Script::calls(&[write_file("a", "x\n")]),
        Script::calls(&[shell("touch b")]),
    ];
    let machine =
        Machine::with(&[("../galley/agents/fixer.md", "---\nmax_turns: 2\n---\nFix it.")]).answering(steps.into());
    assert_eq!(unapplied(&machine, &["exec", "go", "--approval", "untrusted"]), json!(["a"]));
    assert!(heard(&machine).contains("at its limit of 2 steps"));
}

#[test]
fn readers_run_side_by_side_and_cancelling_reaches_them() {
    let waiting = Arc::new(Mutex::new(0));
    let counted = waiting.clone();
    let mut machine = Machine::with(&[]);
    machine.model = Server::responding(move |_, body| {
        if body.contains("You investigate") {
            *counted.lock().unwrap() += 1;
            return Script::deltas(&[]).stalling();
        }
        Script::calls(&[task("codebase_investigator", "one"), task("codebase_investigator", "two")])
    });
    let terminal = machine.open(&[]);
    terminal.keys("go\r");
    eventually("both ask at once", || *waiting.lock().unwrap() == 2);
    terminal.keys("\x03").wait_for("Cancelled. The draft is kept.");
}

#[test]
fn the_reviewers_findings_stand_under_their_lines() {
    let report = Script::deltas(&[json!({"content": "- a.txt:25: this should be plural"})]);
    let report =
        report.then("data: {\"choices\":[],\"usage\":{\"prompt_tokens\":777,\"completion_tokens\":7}}\n\n").done();
    let scripts = vec![
        Script::calls(&[edit("a.txt", "line 2\n", "first\n"), edit("a.txt", "line 25\n", "second\n")]),
        Script::text("Edited."),
        Script::calls(&[("grep", json!({"pattern": "needle"}))]),
        report,
    ];
    let machine = Machine::with(&[("a.txt", &numbered(30, &[]))]).answering(scripts);
    let terminal = machine.open(&[]);
    terminal
        .keys("go\r")
        .wait_for("Edited.")
        .keys("\t\t")
        .wait_for("y accept")
        .keys("r")
        .wait_for("⚑ line 25: this should be plural");
    let rows: Vec<String> = terminal.text().lines().map(str::to_owned).collect();
    assert!(rows.windows(2).any(|pair| pair[0].contains("+ second") && pair[1].contains('⚑')), "{}", terminal.text());
    assert!(heard(&machine).contains("   25 +second"));
    terminal.wait_without("│ ▸ grep").keys("4\x0f").wait_for("│ ▸ grep").keys("/stats\r").wait_for("777");
}
