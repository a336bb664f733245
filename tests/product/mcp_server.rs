//! `galley mcp serve` and `galley mcp call`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::machine::{Machine, Ran};

/// A client of the handshake era, written from the specification.
pub struct Client {
    pub server: Child,
    answers: Lines<BufReader<ChildStdout>>,
    sent: u64,
}

impl Client {
    pub fn of(machine: &Machine, flags: &[&str]) -> Self {
        let mut command = machine.command(&[&["mcp", "serve"], flags].concat());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Self { answers: BufReader::new(server.stdout.take().unwrap()).lines(), server, sent: 0 };
        let about = json!({"name": "test", "version": "1"});
        client.ask("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about}));
        assert_eq!(client.next()["result"]["serverInfo"]["name"], "galley");
        client.write(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
        client
    }

    pub fn write(&mut self, line: &str) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn ask(&mut self, method: &str, params: Value) {
        self.sent += 1;
        self.write(&json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}).to_string());
    }

    /// The next answer to a request. All of stdout must be protocol.
    pub fn next(&mut self) -> Value {
        let messages = self.answers.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages
            .inspect(|message| assert_eq!(message["jsonrpc"], "2.0"))
            .find(|message| message["id"].is_u64())
            .unwrap()
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        self.next()["result"]["structuredContent"].take()
    }

    fn shell(&mut self, line: &str) -> Value {
        self.call("galley.tool_call", json!({"name": "shell_exec", "args": {"cmd": line}}))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        self.server.wait().unwrap();
    }
}

#[track_caller]
fn refused(answer: Value, name: &str, words: &str) {
    assert!(answer["error"][name] == true && answer.to_string().contains(words), "{answer}");
}

fn with_settings(settings: &str) -> Machine {
    let machine = Machine::with(&[("a.txt", "old\n")]).committed();
    fs::write(machine.outside("galley/config.toml"), settings).unwrap();
    machine
}

#[test]
fn a_caller_cannot_approve_itself_and_grants_hold_as_their_scope_says() {
    let machine = with_settings("");
    let mut client = Client::of(&machine, &[]);
    refused(client.shell("true"), "approval_required", "galley mcp grant galley.tool_call:shell_exec");
    refused(client.call("server.approve", json!({"name": "galley.tool_call"})), "approval_required", "itself");

    machine.run(&["mcp", "grant", "galley.tool_call", "--scope", "once"]).ended(0, "Granted");
    machine.run(&["mcp", "grant", "galley.tool_call:shell_exec", "--scope", "once"]).ended(0, "Granted");
    assert_eq!(client.shell("cat a.txt")["result"]["output"], "old\n");
    assert_eq!(machine.run(&["mcp", "grants"]).stdout, "galley.tool_call  once\n", "the inner one is used first");
    assert_eq!([client.shell("true")["ok"] == true, client.shell("true")["ok"] == true], [true, false]);

    let mut operator = Client::of(&machine, &["--yes"]);
    operator.call("server.approve", json!({"name": "galley.tool_call:read_file", "scope": "session"}));
    operator.call("server.approve", json!({"name": "galley.tool_call:shell_exec", "scope": "always"}));
    drop(operator);
    assert_eq!([client.shell("true")["ok"] == true, client.shell("true")["ok"] == true], [true, true]);
    refused(client.call("galley.tool_call", json!({"name": "read_file"})), "approval_required", "");
    machine.run(&["mcp", "revoke", "galley.tool_call:shell_exec"]).ended(0, "Withdrew");
    refused(client.shell("true"), "approval_required", "");
    machine.run(&["mcp", "grant", "galley.tool_cal"]).ended(1, "no such tool");
    assert_eq!(machine.read(".galley/journal.jsonl").matches(r#""type":"granted""#).count(), 5);
    machine.run(&["journal", "verify"]).ended(0, "");
}

#[test]
fn profiles_and_settings_give_each_tool_its_policy() {
    let policy = |settings, flags: &[&str]| {
        let policy =
            with_settings(settings).run(&[&["mcp", "serve", "--policy-dump"], flags].concat()).json().remove(0);
        let tools: BTreeMap<String, String> = serde_json::from_value(policy["tools"].clone()).unwrap();
        format!(
            "{} {} {} {}",
            policy["profile"], tools["galley.tool_call"], tools["plugin.invoke"], tools["server.stats"]
        )
    };
    assert_eq!(policy("", &[]), r#""none" on_request on_request never"#);
    assert_eq!(policy("[mcp]\nprofile = 'std'", &[]), r#""std" on_failure on_request never"#);
    assert_eq!(policy("[mcp]\nprofile = 'std'", &["--profile", "danger"]), r#""danger" never on_failure never"#);
    let overridden = "[mcp.approvals]\n'devit.tool_call' = 'never'\n'server.stats' = 'on-request'";
    assert_eq!(policy(overridden, &["--profile", "safe"]), r#""safe" never on_request never"#);
}

#[test]
fn a_command_is_confined_and_a_patch_is_applied_and_committed() {
    let machine = with_settings("[secrets]\nenv_allow = ['COLOUR']");
    let mut client = Client::of(&machine, &["--yes", "--child-dump-dir", machine.outside("dump").to_str().unwrap()]);
    client.shell(&format!("echo x >{}", machine.outside("home/escaped").display()));
    assert!(!machine.outside("home/escaped").exists());
    let with = |name: &str| json!({"name": "shell_exec", "args": {"cmd": "echo $COLOUR", "env": {name: "red"}}});
    assert_eq!(client.call("galley.tool_call", with("COLOUR"))["result"]["output"], "red\n");
    refused(client.call("galley.tool_call", with("PATH")), "secrets_env_denied", "PATH");
    refused(client.call("galley.tool_call", json!({"name": "server.approve"})), "server_tool_proxy_denied", "");
    let patch =
        json!({"name": "fs_patch_apply", "args": {"patch": "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n"}});
    assert_eq!(client.call("galley.tool_call", patch)["committed"], true);
    assert_eq!(machine.git(&["show", "HEAD:a.txt"]), "new\n");
    assert_eq!(client.call("server.stats", json!({}))["stats"]["per_tool"]["galley.tool_call"]["calls"], 5);
    assert_eq!(fs::read_dir(machine.outside("dump")).unwrap().count(), 6);
    machine.run(&["snapshot", ".galley/journal.jsonl"]).ended(0, "galley.tool_call");
}

#[test]
fn each_limit_says_that_it_was_hit() {
    let machine = with_settings("");
    let flags = ["--yes", "--no-audit", "--max-calls-per-min", "2", "--max-json-kb", "1", "--timeout-secs", "1"];
    let mut client = Client::of(&machine, &flags);
    refused(client.call("echo", json!({"text": "x".repeat(2_000)})), "payload_too_large", "--max-json-kb");
    client.write("not JSON");
    refused(client.call("echo", json!({"text": 1})), "invalid_arguments", "text");
    assert_eq!(client.call("echo", json!({"text": "hi"}))["text"], "hi");
    refused(client.call("echo", json!({"text": "hi"})), "rate_limited", "--max-calls-per-min");
    refused(client.shell("sleep 100"), "timed_out", "--timeout-secs");
    assert!(!machine.at(".galley/journal.jsonl").exists());
    assert_eq!(Client::of(&machine, &["--max-runtime-secs", "2"]).ended_by_itself(), Some(2));
}

impl Client {
    fn ended_by_itself(&mut self) -> Option<i32> {
        // Waiting would close its input.
        let _input = self.server.stdin.take();
        self.server.wait().unwrap().code()
    }
}

#[test]
fn devits_documented_lines_work_through_the_links() {
    let machine = with_settings("");
    machine.run(&["links", machine.outside("bin").to_str().unwrap()]).ended(0, "");
    let line = |line: &str| {
        let line = format!("PATH={}:$PATH; {line}", machine.outside("bin").display());
        Ran::of(machine.program("sh").args(["-c", &line]), b"")
    };
    let stats = line("devit-mcp --cmd 'devit-mcpd --yes --devit-bin x' --stats").json();
    assert_eq!(stats[0]["payload"]["stats"]["totals"], json!({"calls": 0, "ok": 0, "errors": 0}));
    line("devit-mcp --cmd devit-mcpd --handshake-only").ended(0, "devit.tool_list");
    let call = r#"--call devit.tool_call --json '{"name": "shell_exec", "args": {"cmd": "echo hi"}}'"#;
    line(&format!("devit-mcp --cmd devit-mcpd {call}")).ended(2, "approval_required");
    line(&format!("devit-mcp --cmd 'devit-mcpd --yes' {call}")).ended(0, r#""hi\n""#);
    line(&format!("devit-mcp --cmd 'devit-mcpd --yes --approval untrusted' {call}")).ended(2, "approval_required");
    line(&format!("devit mcp grant devit.tool_call && devit-mcp --cmd devit-mcpd {call}")).ended(0, r#""hi\n""#);
    line(r#"echo '{"text": "piped"}' | devit-mcp --cmd devit-mcpd --call echo --json @-"#).ended(0, "piped");
    line("devit-mcp --cmd 'echo rubbish' --health").ended(1, "child_invalid_json");
}
