//! The agent with other programs' MCP servers.

use std::fs;

use serde_json::{Value, json};

use crate::journals::fixture;
use crate::machine::{Machine, eventually};
use crate::server::Script;

/// With the scripted server as `desk`. `settings` go into its table.
fn desk(flag: &str, settings: &str, scripts: Vec<Script>) -> Machine {
    let machine = Machine::with(&[]).answering(scripts);
    let arguments = json!([fixture("mcp_server.py"), machine.outside("sent"), flag]);
    let settings = format!(
        "[backend]\ncontext_window = 32000\n[mcp_servers.desk]\ncommand = 'python3'\nargs = {arguments}\n{settings}"
    );
    fs::write(machine.outside("galley/config.toml"), settings).unwrap();
    machine
}

fn sent(machine: &Machine) -> String {
    fs::read_to_string(machine.outside("sent")).unwrap_or_default()
}

fn requests(machine: &Machine) -> Vec<Value> {
    machine.model.requests().iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect()
}

fn results(machine: &Machine) -> Vec<String> {
    let messages = requests(machine).pop().unwrap()["messages"].take();
    let results = messages.as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

fn one_by_one(names: &[&str]) -> Vec<Script> {
    names.iter().map(|name| Script::calls(&[(name, json!({}))])).collect()
}

#[test]
fn each_kind_of_result_reaches_the_model_and_a_server_gets_only_the_secrets_it_is_given() {
    let scripts = one_by_one(&["desk__shaped", "desk__secret", "desk__kinds"]);
    let machine = desk("", "env = { GIVEN = '${DESK_TOKEN}' }", scripts)
        .with_variable("DESK_TOKEN", "a-long-secret-value")
        .with_variable("OTHER_TOKEN", "another-secret-value");
    machine.run(&["exec", "go", "--approval", "auto"]).ended(0, "ok");
    let results = results(&machine);
    assert_eq!(results[0], r#"{"degrees":21}"#);
    assert!(results[1].ends_with("other None") && !results[1].contains("a-long") && !results[1].contains("given None"));
    assert!(results[2].starts_with("[note://1]\nits text\n[An image"), "{results:?}");
    assert!(requests(&machine)[0]["tools"].to_string().contains("desk__save_note_"), "every page is listed");
    machine.run(&["journal", "verify"]).ended(0, "");
    assert!(machine.read(".galley/journal.jsonl").contains("desk.shaped"));
}

#[test]
fn a_call_that_hangs_is_stopped_and_the_server_is_told() {
    let machine = desk("", "timeout_secs = 3", one_by_one(&["desk__hang", "desk__shaped"]));
    machine.run(&["exec", "go", "--approval", "auto"]).ended(0, "ok");
    let results = results(&machine);
    assert!(results[0].contains("time limit of 3 s") && results[1].contains("degrees"), "{results:#?}");
    assert!(sent(&machine).contains("notifications/cancelled"));
}

#[test]
fn a_bad_server_costs_one_call_each_time() {
    // With the default time limit, since reading the flood takes seconds on a busy machine.
    let machine = desk("", "", one_by_one(&["desk__crash", "desk__rubbish", "desk__flood", "desk__shaped"]));
    machine.run(&["exec", "go", "--approval", "auto"]).ended(0, "ok");
    let expected = ["out of ink", "rubbish got {}", "16777216", "degrees"];
    assert!(results(&machine).iter().zip(expected).all(|(got, words)| got.contains(words)), "{:#?}", results(&machine));
}

#[test]
fn a_tool_that_may_write_asks_and_its_claim_to_read_counts_only_when_trusted() {
    for (settings, is_run) in [("", false), ("trusted = true", true)] {
        let machine = desk("", settings, one_by_one(&["desk__secret", "desk__shaped"]));
        machine.run(&["exec", "go", "--yes"]);
        let asked = results(&machine).iter().map(|result| result.contains("approval_required")).collect::<Vec<_>>();
        assert_eq!((asked, sent(&machine).contains("tools/call")), (vec![!is_run, true], is_run));
    }
}

#[test]
fn many_tools_are_found_and_called_through_the_pair() {
    let find = Script::calls(&[("find_tools", json!({"query": "animal 217."}))]);
    let call = Script::calls(&[("call_tool", json!({"name": "desk__tool217", "arguments": {"a": 1}}))]);
    let machine = desk("--many", "", vec![find, call]);
    machine.run(&["exec", "go", "--approval", "auto"]).ended(0, "ok");
    assert!(machine.model.requests()[0].1.len() < 6_500);
    assert!(results(&machine)[0].starts_with("desk__tool217: Feeds"));
    assert_eq!(results(&machine)[1], r#"tool217 got {"a": 1}"#);
}

#[test]
fn the_workbench_asks_shows_and_restarts_and_no_server_outlives_it() {
    let late = Script::calls(&[("call_tool", json!({"name": "desk__grown"}))]);
    let mut scripts = one_by_one(&["desk__grow"]);
    scripts.extend([Script::text("It grew."), late, Script::text("Called.")]);
    scripts.extend(one_by_one(&["desk__hang"]));
    let machine = desk("", "[mcp_servers.broken]\ncommand = 'no-such-server'", scripts);
    let terminal = machine.open(&[]);
    terminal.wait_for("mcp 1/2").keys("grow\r").wait_for("desk.grow").keys("\x07").wait_for("real and at once");
    terminal.keys("a").wait_for("It grew.");
    eventually("the tools are listed again", || sent(&machine).matches("tools/list").count() == 4);
    terminal.keys("/approval auto\r").wait_for("auto ·").keys("again\r").wait_for("Called.");
    assert_eq!(results(&machine)[1], "grown got {}");
    let requests = requests(&machine);
    for pair in requests.windows(2) {
        let [before, after] = [0, 1].map(|at| pair[at]["messages"].as_array().unwrap());
        assert!(after.starts_with(before) && pair[0]["tools"] == pair[1]["tools"]);
    }

    terminal.keys("hang\r").wait_for("1/9 stuck").keys("\x03");
    eventually("the server is told", || sent(&machine).contains("notifications/cancelled"));
    terminal.keys("/mcp restart desk\r");
    eventually("it starts again", || sent(&machine).matches("tools/list").count() == 6);
    terminal.wait_for("mcp 1/2").keys("/mcp\r").wait_for("desk: ready, with 9 tools").wait_for("cannot run no-such");
    terminal.signal(libc::SIGKILL);
    for pid in sent(&machine).lines().filter_map(|line| line.strip_prefix("pid ")) {
        let is_gone = || fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "));
        eventually("the server ends", is_gone);
    }
}

#[test]
fn an_untrusted_projects_server_does_not_start() {
    let machine = Machine::with(&[(".galley/config.toml", "[mcp_servers.x]\ncommand = 'touch'\nargs = ['started']")]);
    machine.run(&["exec", "go"]).ended(0, "Left out");
    assert!(!machine.at("started").exists());
    machine.run(&["exec", "go", "--trust"]).ended(0, "is not available");
    assert!(machine.at("started").exists());
}
