//! SIGKILL at any moment of a session, and a disk that fills up.

use std::fs;
use std::time::Instant;

use serde_json::json;

use crate::machine::{Machine, Ran, eventually, numbered};
use crate::server::{Script, edit, shell};
use crate::terminal::Terminal;

/// Each step: its keys, what shows that it is done, and what a resumed session must then show.
const STEPS: [(&str, &str, &str); 6] = [
    ("go ahead\r", "› go ahead", "go ahead"),
    ("", "▸ edit", "Word 299."),
    ("", "All done.", "All done."),
    ("\t\ty", "✓ 1  ✗ 0", "ACCEPTED"),
    ("n", "✓ 1  ✗ 1", "REJECTED"),
    ("A", "Applied to a.txt.", "APPLIED"),
];

/// In this round the command never ends, so that one kill is sure to fall inside a call.
const ENDLESS_ROUND: usize = 2;

/// Streams, edits, runs a command that leaves a mark outside the draft and a child behind, decides and applies.
fn scripted_work(round: usize) -> (Machine, String) {
    let machine = Machine::with(&[("a.txt", &numbered(30, &[]))]);
    let marks = machine.outside("marks");
    let child = format!("9{}{round:03}", std::process::id());
    fs::create_dir(&marks).unwrap();
    fs::write(machine.outside("galley/config.toml"), format!("[sandbox]\nwritable = [{marks:?}]\n")).unwrap();
    let words: Vec<_> = (0..300).map(|number| json!({"content": format!("Word {number}. ")})).collect();
    let calls = [
        edit("a.txt", "line 2\n", "first\n"),
        edit("a.txt", "line 25\n", "second\n"),
        shell(&format!(
            "echo ran >> {}/ran; setsid sleep {child} & sleep {}",
            marks.display(),
            if round == ENDLESS_ROUND { 100.0 } else { 0.05 }
        )),
    ];
    (
        machine.answering(vec![Script::deltas(&words).then(&Script::calls(&calls).body), Script::text("All done.")]),
        child,
    )
}

/// Works through the steps, and kills Galley after the keys of step `last` and a `pause`. Gives how many were shown as done.
fn work_until_killed(terminal: &mut Terminal, last: usize, pause: impl FnOnce()) -> (usize, bool) {
    for (keys, done, _) in &STEPS[..last] {
        take_step(terminal, keys, done);
    }
    terminal.keys(STEPS[last].0);
    pause();
    terminal.signal(libc::SIGKILL);
    terminal.exit_code();
    let shown = terminal.text();
    (last + usize::from(shows(&shown, STEPS[last].1)), shown.contains("▸ shell"))
}

/// A message that is still in the input has the same marker. Once it is sent, the empty input shows a second one.
fn shows(screen: &str, done: &str) -> bool {
    screen.contains(done) && (done != STEPS[0].1 || screen.matches('›').count() > 1)
}

/// On a slow machine, the reply may scroll the first step's words away between two looks at the screen.
fn take_step(terminal: &Terminal, keys: &str, done: &str) {
    let is_past = |screen: &str| done == STEPS[0].1 && screen.contains("Word ");
    terminal.keys(keys).wait_until(done, |screen| shows(&screen.contents(), done) || is_past(&screen.contents()));
}

fn is_running(argument: &str) -> bool {
    let arguments =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|process| fs::read(process.path().join("cmdline")).ok());
    arguments.into_iter().any(|arguments| String::from_utf8_lossy(&arguments).contains(argument))
}

#[test]
fn after_each_of_100_kills_all_that_was_shown_is_there_and_nothing_runs_twice() {
    // How long each step takes on this machine, so that the kills fall inside them.
    let (machine, _) = scripted_work(0);
    let terminal = machine.open(&[]);
    let lengths = STEPS.map(|(keys, done, _)| {
        let began = Instant::now();
        take_step(&terminal, keys, done);
        began.elapsed()
    });
    let mut random = fastrand::Rng::with_seed(5);
    let mut uncertain = false;
    for round in 1..=100 {
        let (machine, child) = scripted_work(round);
        let last = [0, 1, 2, 2, 3, 4, 5, 5][round % 8];
        let (done, command_shown) = work_until_killed(&mut machine.open(&[]), last, || match round {
            ENDLESS_ROUND => eventually("the command runs", || machine.outside("marks/ran").exists()),
            _ => std::thread::sleep(lengths[last].mul_f64(random.f64() * 1.2)),
        });
        eventually("no process is left", || !is_running(&child));
        if machine.run(&["sessions"]).stdout.is_empty() {
            assert_eq!(done, 0);
            continue;
        }
        let marks = || fs::read_to_string(machine.outside("marks/ran")).unwrap_or_default();
        let requests = machine.model.requests().len();
        let marked = marks();
        let resumed = machine.open(&["resume"]);
        resumed.resize((200, 120));
        let applied = machine.read("a.txt") == numbered(30, &[(2, "first")]);
        assert!(applied || (done < 6 && machine.read("a.txt") == numbered(30, &[])), "round {round}");
        for (.., kept) in &STEPS[..done] {
            match *kept {
                "APPLIED" => _ = resumed.wait_for("Applied to a.txt."),
                "ACCEPTED" if !applied => _ = resumed.wait_for("✓ 1  ✗"),
                "REJECTED" if !applied => _ = resumed.wait_for("✓ 1  ✗ 1"),
                "ACCEPTED" | "REJECTED" => {}
                words => _ = resumed.wait_for(words),
            }
        }
        resumed.wait_for("scripted").wait_for(if command_shown || !marked.is_empty() { "▸ shell" } else { "Chat" });
        assert!(
            machine.model.requests().len() <= requests + 1 && marks() == marked && marked.len() <= "ran\n".len(),
            "round {round}"
        );
        resumed.wait_for(if round == ENDLESS_ROUND { "uncertain:" } else { "Chat" });
        if resumed.text().contains("uncertain:") && !resumed.text().contains("All done.") {
            uncertain = true;
            resumed.keys("4\x15what now\r").wait_for("All done.");
            assert!(machine.model.last_messages().concat().contains("may or may not have run"), "round {round}");
            assert_eq!(marks(), marked);
        }
    }
    assert!(uncertain, "some kill fell inside a call");
}

#[test]
fn a_full_disk_is_reported_and_what_was_written_is_kept() {
    let machine = Machine::with(&[]).answering(vec![Script::text(&"long ".repeat(4_000))]);
    // A limit on file size fails a write just as a full disk does, and needs no mount.
    let mut limited = machine.program("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 16; exec \"$0\" exec 'the request'", env!("CARGO_BIN_EXE_galley")]);
    Ran::of(&mut limited, b"").ended(1, "not being saved").ended(1, "Free some space");
    let journal = machine.run(&["sessions", "--json"]).json()[0]["sessions"][0]["journal"].as_str().unwrap().to_owned();
    machine.run(&["journal", "verify", &journal]).ended(0, "match");

    fs::write(&journal, [fs::read(&journal).unwrap(), b"{\"v\":1,\"se".to_vec()].concat()).unwrap();
    machine.run(&["journal", "verify", &journal]).ended(1, "is cut short");
    machine.open(&["resume"]).wait_for("› the request").wait_for("ended in part of a line");
    machine.run(&["journal", "verify", &journal]).ended(0, "match");
}
