//! `galley eval`: what a person and a script see.

use serde_json::json;

use crate::machine::{Machine, eventually};
use crate::server::{Script, edit, shell};

fn solving_one_of_two() -> Machine {
    let usage = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":100,\"completion_tokens\":7}}\n\n";
    Machine::with(&[("mine", "")]).committed().answering(vec![
        Script::calls(&[("bash", json!({"cmd": "ls -A . ..; cat hidden_test.py"})), ("edit", json!({}))]),
        Script::calls(&[edit("util.py", "port < 1", "not 0 < port < 65536")]),
        Script::deltas(&[json!({"content": "Done."})]).then(usage).done(),
        Script::calls(&[shell("echo 'TIMEOUT_SECS = 61' >>settings.py")]),
    ])
}

#[test]
fn hidden_tests_decide_and_json_has_each_count() {
    let machine = solving_one_of_two();
    let ran =
        machine.run(&["eval", "port-range", "change-constant", "--json", "--yes"]).ended(0, "[1/2] port-range solved");
    let [result] = &ran.json()[..] else { panic!("{ran:?}") };
    let counts = ["turns", "input_tokens", "output_tokens", "malformed_calls", "mended_calls"];
    assert_eq!(counts.map(|name| result["tasks"][0][name].as_u64().unwrap()), [3, 100, 7, 1, 1]);
    assert_eq!(
        [&result["solved"], &result["failed"], &result["model"]["name"]],
        [&json!(1), &json!(1), &json!("scripted")]
    );
    assert!(result["tasks"][1]["diff"].as_str().unwrap().contains("+TIMEOUT_SECS = 61"));
    assert!(result["tasks"][1]["test_output"].as_str().unwrap().contains("AssertionError"));
    let seen = machine.model.requests().pop().unwrap().1 + &machine.model.requests()[1].1;
    assert!(seen.contains("No such file") && !seen.contains("PASSED"));
    assert_eq!(machine.git(&["status", "--porcelain", "--ignored"]), "");
    assert!(!machine.outside("galley/data/projects").exists());
}

#[test]
fn a_person_gets_a_table_and_the_failures() {
    let ran =
        solving_one_of_two().run(&["eval", "port-range", "change-constant", "-v"]).ended(0, "scripted solved 1 of 2.");
    let words = |line: usize| ran.stdout.lines().nth(line).unwrap().split_whitespace().take(3).collect::<Vec<_>>();
    assert_eq!([words(1), words(3)], [["port-range", "solved", "3"], ["total", "1/2", "5"]]);
    assert!(ran.stderr.contains("    +TIMEOUT_SECS = 61"));
}

#[test]
fn what_stops_a_run_says_why() {
    let machine = Machine::with(&[]);
    machine.run(&["eval", "llama3"]).ended(64, "use --model");
    machine.run(&["eval", "--list", "Rust"]).ended(0, "wrong-operator");
    let refusals = (0..3).map(|_| Script::status(401, "", "bad key")).collect();
    Machine::with(&[]).answering(refusals).run(&["eval", "python"]).ended(1, "no reply to 3 tasks in a row");

    let machine = Machine::with(&[]).with_variable("PATH", "/nonexistent");
    machine.run(&["eval", "port-range"]).ended(1, "");
    assert!(machine.model.requests().is_empty());
}

#[test]
fn a_task_ends_at_its_time_and_an_interrupt_keeps_the_scores_so_far() {
    let stalled = || Script::deltas(&[]).stalling();
    let machine = Machine::with(&[]).answering(vec![stalled()]);
    machine.run(&["eval", "port-range", "--task-secs", "1"]).ended(0, "--task-secs gives more time");

    let machine = Machine::with(&[]).answering(vec![Script::text("No."), stalled()]);
    let child = machine.command(&["eval", "python"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    eventually("the second task", || machine.model.requests().len() == 2);
    assert!(machine.program("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert!(String::from_utf8_lossy(&output.stdout).contains("solved 0 of 1."));
}
