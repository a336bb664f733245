//! Journals from the outside: CI's one file, `watch`, `snapshot`, `journal verify`, sessions and seats.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::machine::{Machine, Ran, numbered};
use crate::server::{Script, edit, write_file};

pub fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A machine that has run `exec --journal`, and that file.
fn ci_run() -> (Machine, String) {
    let calls = [edit("a.txt", "line 2\n", "second\n"), write_file("new.txt", "<fresh> & \x1b[31mred\n")];
    let machine = Machine::with(&[("a.txt", &numbered(30, &[]))])
        .committed()
        .with_variable("GALLEY_JOURNAL_KEY", "the key of CI");
    let machine = machine.answering(vec![Script::calls(&calls), Script::text("Both are made.")]);
    let journal = machine.outside("out/ci.jsonl").display().to_string();
    machine.run(&["exec", "--journal", &journal, "change them"]).ended(2, &format!("galley resume {journal}"));
    (machine, journal)
}

#[test]
fn what_ci_proposed_is_reviewed_merged_and_applied_in_another_clone() {
    let (ci, journal) = ci_run();
    assert_eq!(fs::read_dir(ci.outside("out")).unwrap().count(), 1);
    assert_eq!(fs::metadata(&journal).unwrap().permissions().mode() & 0o777, 0o600);
    fs::remove_dir_all(ci.outside("galley")).unwrap();

    let clone = Machine::with(&[("a.txt", &numbered(30, &[(20, "moved on")]))]).committed();
    clone.run(&["journal", "verify", &journal]).ended(0, "Signatures were not checked");
    Ran::of(clone.command(&["journal", "verify", &journal]).env("GALLEY_JOURNAL_KEY", "the key of CI"), b"")
        .ended(0, "match");
    Ran::of(clone.command(&["journal", "verify", &journal]).env("GALLEY_JOURNAL_KEY", "wrong"), b"")
        .ended(1, "line 1 ");
    let terminal = clone.open(&["resume", &journal]);
    terminal.wait_for("Both are made.").wait_for("✓ 0  ✗ 0  ○ 2").keys("ynA").wait_for("Applied to a.txt.");
    assert_eq!(clone.read("a.txt"), numbered(30, &[(2, "second"), (20, "moved on")]));
    assert!(clone.model.requests().is_empty());
    clone.run(&["journal", "verify"]).ended(0, "The signatures of 1 line match");
}

#[test]
fn a_snapshot_has_the_same_bytes_anywhere_and_keeps_text_as_text() {
    let (ci, journal) = ci_run();
    let elsewhere = Machine::with(&[])
        .with_variable("TZ", "Asia/Kolkata")
        .with_variable("NO_COLOR", "1")
        .with_variable("LC_ALL", "tr_TR");
    fs::copy(&journal, elsewhere.at("renamed")).unwrap();
    for format in ["text", "ansi", "svg"] {
        let draw = |machine: &Machine, journal| {
            machine.run(&["snapshot", journal, "--format", format, "--size", "160x30"]).ended(0, "").stdout
        };
        let drawn = draw(&ci, journal.as_str());
        assert_eq!(drawn, draw(&elsewhere, "renamed"));
        assert!(!drawn.contains("\x1b[31m") && drawn.contains("<fresh>") == (format != "svg"), "{drawn}");
    }
    let after = |keys| ci.run(&["snapshot", &journal, "--keys", keys]).stdout;
    assert!(after("").contains("Both are made.") && after("").contains("new.txt"));
    assert!(after("4z").contains("change them") && !after("g4z").contains("change them"));
    assert_eq!(after("kk,<F>"), after(""));
    assert_eq!(after("2 y A"), after("2"), "nothing can be decided");
    ci.run(&["snapshot", "missing"]).ended(1, "cannot read the journal missing");
    ci.run(&["snapshot", "a.txt"]).ended(1, "not a journal");
    ci.run(&["snapshot", "--size", "0x9"]).ended(64, "120x40");
}

#[test]
fn a_patch_is_drawn_without_the_files_that_it_is_about() {
    let patch = "--- a/x.py\n+++ b/x.py\n@@ -400,2 +400,2 @@\n keep\n-old\n+new\n";
    let drawn = Machine::with(&[]).pipe(patch, &["snapshot", "--diff", "-"]).ended(0, "x.py").stdout;
    assert!(drawn.lines().any(|row| row.contains("401") && row.contains("+ new")), "{drawn}");
}

#[test]
fn watch_follows_a_run_from_before_its_journal_exists_and_goes_back_in_time() {
    let machine =
        Machine::with(&[]).answering(vec![Script::calls(&[write_file("a", "first text\n")]), Script::text("Made it.")]);
    let journal = machine.outside("run.jsonl").display().to_string();
    let mut terminal = machine.open(&["--open-log", &journal]);
    terminal.wait_for("Waiting for");
    machine.run(&["exec", "--journal", &journal, "make it"]).ended(2, "");
    terminal
        .wait_for("turn done")
        .wait_for("+ first text")
        .keys("g")
        .wait_for("event 1 · paused")
        .wait_without("+ first text");
    machine.run(&["exec", "--journal", &journal, "once more"]).ended(2, "");
    terminal.keys("F").wait_for("following").wait_for("› once more").keys("q");
    assert_eq!(terminal.exit_code(), 0);
    let last = Ran::of(machine.command(&["watch"]).env("GALLEY_HEADLESS", "1"), b"").json();
    assert_eq!((last.len(), &last[0]["type"]), (1, &"turn_ended".into()));
}

#[test]
fn devits_journal_and_log_open_and_its_signatures_are_checked() {
    let machine = Machine::with(&[]);
    machine.run(&["snapshot", &fixture("devit/devit-log.jsonl")]).ended(0, "+ pear,45").ended(0, "cat prices.csv");
    let lines = fs::read_to_string(fixture("devit/devit-journal.jsonl")).unwrap();
    machine.write(".devit/journal.jsonl", &lines);
    machine.run(&["snapshot", "--size", "200x30"]).ended(0, "09:00:02 • server.approve scope=once");
    assert_eq!(machine.run(&["watch", "--json"]).json()[0]["action"], "sbom_gen");
    machine.run(&["journal", "verify"]).ended(0, "Signatures were not checked");
    machine.write(".devit/hmac.key", "sample-key-for-tests-0123456789!");
    machine
        .run(&["journal", "verify"])
        .ended(0, "The signatures of 5 lines match. Unsigned, and so not checked: 1 line.");
    for (old, new, named) in [("171e6e", "000000", "line 1 "), ("37", "38", "line 5 ")] {
        machine.write(
            ".devit/journal.jsonl",
            lines.replace(&format!(":\"{old}"), &format!(":\"{new}")).replace(&format!(":{old},"), &format!(":{new},")),
        );
        machine.run(&["journal", "verify"]).ended(1, named);
    }
}

#[test]
fn a_seat_has_its_own_sessions() {
    let machine = Machine::with(&[]);
    machine.run(&["seat", "set", "Docs", "--label", "Writer"]).ended(0, "Writer");
    machine.run(&["seat", "set", "docs", "--summary", "Owns the manual"]).ended(0, "Writer");
    machine.run(&["--seat", "docs", "exec", "seated work"]).ended(0, "ok");
    assert!(machine.model.last_messages().concat().contains("Owns the manual"));
    machine.run(&["resume"]).ended(1, "no session to resume");
    machine.run(&["exec", "plain work"]).ended(0, "ok");
    assert_eq!(machine.run(&["sessions", "--json"]).json()[0]["sessions"].as_array().unwrap().len(), 1);
    machine.run(&["seat", "show", "docs"]).ended(0, "seated work");
    machine.run(&["seat", "list"]).ended(0, "1 session");
    machine.open(&["resume", "--seat", "docs"]).wait_for("› seated work").wait_for("@docs");
    machine.run(&["seat", "set", "../x"]).ended(64, "a seat's name");
}

/// `tests/fixtures/format-1` is never rewritten. It has a session with an apply, a commit, decisions, a comment and
/// restores, with its stored content, and the same session as a file that stands alone.
#[test]
fn a_journal_of_format_1_opens_whole() {
    let machine = Machine::with(&[("notes.txt", &numbered(30, &[(2, "applied")]))]);
    machine.run(&["exec", "makes the project's folder"]).ended(0, "ok");
    let data = fs::read_dir(machine.outside("galley/data/projects")).unwrap().next().unwrap().unwrap().path();
    let copied =
        machine.program("cp").arg("-R").arg(Path::new(&fixture("format-1")).join("project/.")).arg(&data).status();
    assert!(copied.unwrap().success());
    let journal = fixture("format-1/project/sessions/kept.jsonl");
    let alone = fixture("format-1/alone.jsonl");
    for journal in [&journal, &alone] {
        machine.run(&["journal", "verify", journal, "--key-file", &fixture("format-1/signing.key")]).ended(0, "match");
        let drawn = machine.run(&["snapshot", journal, "--size", "200x150"]).ended(0, "+ drafted").stdout;
        assert!(!drawn.contains("unknown") && !drawn.contains("lost") && !drawn.contains("damaged"), "{drawn}");
    }
    let terminal = machine.open(&["resume", "kept"]);
    for words in ["✓ 1  ✗ 1  ○ 1", "a comment", "half-typed", "Edit the notes", "All done."] {
        terminal.wait_for(words);
    }
    terminal.keys("\x15/restore named\r").wait_for("(named)");
    machine.run(&["undo"]).ended(0, "Undid apply 1");
    assert_eq!(machine.read("notes.txt"), numbered(30, &[]));
}

#[test]
fn no_number_in_a_journal_can_crash_its_reader() {
    let machine = Machine::with(&[]);
    let lines = fs::read_to_string(fixture("format-1/alone.jsonl")).unwrap();
    let numbers: Vec<_> = regex::Regex::new(r"[:\[,](\d+)[,\]}]")
        .unwrap()
        .captures_iter(&lines)
        .map(|found| found.get(1).unwrap().range())
        .collect();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..25 {
        let mut changed = lines.clone();
        for number in numbers.iter().rev().filter(|number| !lines[..number.start].ends_with("\"v\":")) {
            if random.u8(..5) == 0 {
                changed.replace_range(number.clone(), ["0", "7", "99999", "18446744073709551615"][random.usize(..4)]);
            }
        }
        machine.write("changed", &changed);
        machine.run(&["snapshot", "changed", "--keys", "kkkkkk2jjs1"]).ended(0, "Diff");
        machine.run(&["journal", "verify", "changed"]).ended(1, "line");
        machine.run(&["resume", "changed"]).ended(64, "needs a terminal");
    }
}
