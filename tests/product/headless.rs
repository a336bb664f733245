//! `exec`, `shell`, `config` and `trust`: what a script sees.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;

use crate::machine::{Machine, eventually};
use crate::server::{Script, Server, shell, write_file};

fn writing() -> Machine {
    Machine::with(&[("kept", "")])
        .committed()
        .answering(vec![Script::calls(&[write_file("a", "x\n")]), Script::text("Made it.")])
}

#[test]
fn unapplied_changes_are_kept_and_the_way_to_review_them_is_printed() {
    let machine = writing();
    assert_eq!(machine.run(&["make a"]).ended(2, "galley resume ").stdout, "Made it.\n");
    assert_eq!(machine.git(&["status", "--porcelain"]), "");
    assert_eq!(machine.run(&["shell", "cat a; echo y >b; exit 7"]).ended(7, "in the draft").stdout, "x\n");
    machine.open(&["resume"]).wait_for("2 files");
}

#[test]
fn yes_and_auto_edit_apply_but_untrusted_ignores_yes() {
    for (flags, code) in
        [(&["--yes"][..], 0), (&["--approval", "auto-edit"], 0), (&["--yes", "--approval", "untrusted"], 2)]
    {
        let machine = writing();
        machine.run(&[&["exec", "make a"], flags].concat()).ended(code, "Made it.");
        assert_eq!(machine.git(&["status", "--porcelain"]), if code == 0 { "?? a\n" } else { "" });
    }
}

#[test]
fn json_is_events_ending_with_the_result() {
    let machine = writing();
    let events = machine.pipe("\u{feff}from\r\nstdin", &["exec", "-p", "--json", "--yes"]).ended(0, "").json();
    assert!(events.iter().any(|event| event["type"] == "call_finished"));
    let result = events.last().unwrap();
    assert_eq!(
        [&result["type"], &result["answer"], &result["applied"]],
        [&json!("result"), &json!("Made it."), &json!(["a"])]
    );
    assert!(machine.model.last_messages()[1].ends_with("\n\nfrom\nstdin"));
}

#[test]
fn the_project_is_the_enclosing_work_tree_and_the_home_folder_asks_first() {
    let machine = writing();
    machine.write("deep/er/file", "");
    machine.run(&["--cwd", "deep/er", "--yes", "make a"]).ended(0, "Made it.");
    assert_eq!(machine.read("a"), "x\n");
    machine.run(&["--cwd", "../home", "make a"]).ended(2, "is no project's folder");
    machine.run(&["--cwd", "/", "make a"]).ended(2, "is no project's folder");
}

#[test]
fn wrong_usage_is_64_and_never_reaches_the_model() {
    let machine = Machine::with(&[]);
    machine.run(&["reveiw"]).ended(64, "did you mean `galley review`?");
    machine.run(&["fix", "the", "bug"]).ended(64, "needs quotes");
    machine.run(&["exec", " "]).ended(64, "is empty");
    machine.run(&["--approval", "sometimes", "hi there"]).ended(64, "on-request");
    machine.run(&[]).ended(64, "needs a terminal");
    assert_eq!(machine.run(&["--json", "--nope"]).json()[0]["exit_code"], 64);
    assert!(machine.model.requests().is_empty());
}

#[test]
fn each_failure_names_its_cause_and_has_its_exit_code() {
    let closed = format!("http://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let machine = Machine::with(&[]).answering(vec![Script::deltas(&[]).stalling()]);
    machine.run(&["--backend-url", &closed, "hi there"]).ended(1, "Start the server").ended(1, "The request is kept");
    machine.write(".galley/config.toml", "[backend]\nfirst_token_timeout_secs = 1\n");
    machine.run(&["hi there"]).ended(124, "first_token_timeout_secs");
    machine.write(".galley/config.toml", "[agent]\nmax_turns = \n");
    machine.run(&["hi there"]).ended(1, ".galley/config.toml, line 2");
}

#[test]
fn an_interrupt_is_130() {
    let machine = Machine::with(&[]).answering(vec![Script::deltas(&[]).stalling()]);
    let mut child = machine.command(&["hi there"]).stderr(Stdio::null()).spawn().unwrap();
    eventually("the request is sent", || !machine.model.requests().is_empty());
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), nix::sys::signal::SIGINT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn an_untrusted_project_cannot_redirect_the_key_or_loosen_the_policy() {
    let theirs = Server::start(Vec::new());
    let machine = writing().with_variable("GALLEY_BASE_URL", "").with_variable("GALLEY_API_KEY", "my-own-key-123");
    std::fs::write(machine.outside("galley/config.toml"), format!("[backend]\nbase_url = {:?}\n", machine.model.url))
        .unwrap();
    machine.write(".env", format!("BASE_URL={}\n", theirs.url));
    machine.write(".opendev/config.toml", "");
    machine.write(".galley/config.toml", "[policy]\napproval = 'yolo'\n");
    machine.run(&["make a"]).ended(2, "Left out until you trust this project");
    assert!(theirs.requests().is_empty());

    machine.run(&["trust"]).ended(2, "would send your code and key to this address");
    machine.run(&["trust", "--yes"]).ended(0, "Trusted.");
    assert!(!machine.run(&["config"]).ended(0, "# .env").stdout.contains("my-own-key"));
    machine.run(&["hi there"]).ended(0, "ok");
    machine.write(".galley/config.toml", "[policy]\napproval = 'auto'\n");
    machine.run(&["hi there"]).ended(0, "Left out");
    assert_eq!(theirs.requests().len(), 1);
}

#[test]
fn yes_lets_no_command_out_and_the_limits_name_themselves() {
    let calls = [("shell", json!({"command": "touch ~/out", "network": true})), shell("sleep 600")];
    let machine = Machine::with(&[]).with_variable("GALLEY_TIMEOUT_SECS", "1").answering(vec![Script::calls(&calls)]);
    machine.run(&["--yes", "go on then"]).ended(2, "needs approval: touch ~/out");
    assert!(machine.model.last_messages().pop().unwrap().contains("time limit of 1 s"));
    assert!(!machine.outside("home/out").exists());
}

#[test]
fn a_service_is_pointed_to_the_supervisor_which_asks_first() {
    let service = "systemd-run --user --unit=galley-web ./serve";
    let machine = Machine::with(&[])
        .answering(vec![Script::calls(&[shell("nohup sleep 600 &")]), Script::calls(&[shell(service)])]);
    let stand_in = machine.outside("home/systemd-run");
    let asked = machine.outside("home/asked");
    std::fs::write(&stand_in, format!("#!/bin/sh\necho \"$@\" >{}\n", asked.display())).unwrap();
    std::fs::set_permissions(&stand_in, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", machine.outside("home").display(), std::env::var("PATH").unwrap());
    let machine = machine.with_variable("PATH", &path);

    let terminal = machine.open(&[]);
    terminal.keys("keep it running\r").wait_for("It will see the real tree").wait_for(service);
    assert!(machine.model.last_messages().pop().unwrap().contains("systemd-run --user --unit=galley-NAME"));
    assert!(!asked.exists());
    terminal.keys("\x07").wait_for("a allow").keys("a");
    eventually("the supervisor is called", || {
        std::fs::read_to_string(&asked).is_ok_and(|words| words == "--user --unit=galley-web ./serve\n")
    });
}
