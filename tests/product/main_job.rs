//! Asking, reviewing and applying in a real terminal.

use crate::machine::{Machine, numbered};
use crate::server::{Script, edit, shell, write_file};

#[test]
fn two_of_three_hunks_are_accepted_and_exactly_those_are_written() {
    let before = numbered(30, &[]);
    let machine = Machine::with(&[("a.txt", &before), ("b.txt", "old\r\nrest\r\n")]).committed().answering(vec![
        Script::calls(&[edit("a.txt", "line 2\n", "second\n"), edit("a.txt", "line 25\n", "late\n")]),
        Script::calls(&[shell("sed -i s/old/new/ b.txt; grep -c -e second -e late a.txt")]),
        Script::text("All **three** are made."),
    ]);
    let mut terminal = machine.open(&[]);
    terminal.keys("change them\r").wait_for("All three are made.").wait_for("○ 3");
    assert!(
        machine.model.last_messages().last().unwrap().starts_with("2\n[exit code 0]"),
        "the command sees the draft"
    );
    assert_eq!(machine.git(&["status", "--porcelain"]), "");

    terminal
        .keys("\t\t")
        .wait_for("y accept")
        .keys("yny")
        .wait_for("✓ 2  ✗ 1  ○ 0")
        .keys("A")
        .wait_for("Applied to a.txt, b.txt.");
    assert_eq!(machine.read("a.txt"), numbered(30, &[(2, "second")]));
    assert_eq!(machine.read("b.txt"), "new\r\nrest\r\n");
    assert_eq!(machine.git(&["status", "--porcelain"]), " M a.txt\n M b.txt\n");
    terminal.keys("q");
    assert_eq!(terminal.exit_code(), 0);
    terminal.assert_restored();
}

#[test]
fn the_demo_goes_from_the_bug_to_tested_and_applied_lines() {
    let machine = Machine::with(&[]);
    let terminal = machine.open(&["--demo"]);
    terminal.wait_for("replayed model").keys("\r").wait_for("Or reject the fix").wait_for("Enter send");
    terminal.keys("\t\tnnyt").wait_for("accepted lines: 1 failed").keys("B").wait_for("→ ");
    terminal.keys("gyt").wait_for("✓ accepted lines").keys("A").wait_for("Applied to cart.py, test_shop.py.");
    assert!(machine.model.requests().is_empty());
}

#[test]
fn after_a_kill_resume_has_the_draft_and_its_decisions() {
    let machine = Machine::with(&[]).answering(vec![Script::calls(&[write_file("a", "1\n"), write_file("b", "2\n")])]);
    let mut terminal = machine.open(&[]);
    terminal.keys("go\r").wait_for("○ 2").keys("\t\ty").wait_for("✓ 1").signal(libc::SIGKILL);
    terminal.exit_code();
    machine.open(&["resume"]).wait_for("✓ 1  ✗ 0  ○ 1").keys("A").wait_for("Applied to a.");
    assert_eq!((machine.read("a").as_str(), machine.at("b").exists()), ("1\n", false));
}

#[test]
fn the_editors_text_is_what_is_accepted() {
    let machine = Machine::with(&[("a", "old\r\nrest\r\n")]).with_variable("VISUAL", "sed -i s/agent/mine/");
    let machine = machine.answering(vec![Script::calls(&[edit("a", "old", "agent")])]);
    machine
        .open(&[])
        .keys("go\r")
        .wait_for("○ 1")
        .keys("\t\t")
        .wait_for("y accept")
        .keys("e")
        .wait_for("Edited by you")
        .keys("A")
        .wait_for("Applied");
    assert_eq!(machine.read("a"), "mine\r\nrest\r\n");
}

#[test]
fn it_survives_any_size_and_gives_the_terminal_back_on_a_signal() {
    let machine = Machine::with(&[]);
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGINT] {
        let mut terminal = machine.open(&[]);
        terminal
            .resize((29, 7))
            .wait_for("more room")
            .resize((60, 15))
            .keys("\x1b[200~one\rtwo\x1b[201~")
            .wait_for("two");
        terminal.signal(signal);
        assert_eq!(terminal.exit_code(), 128 + signal as u32);
        terminal.assert_restored();
    }
    assert!(machine.model.requests().is_empty(), "a paste sends nothing");
}

#[test]
fn a_path_in_the_home_folder_takes_one_question_and_is_remembered() {
    let read = || Script::calls(&[shell("cat ~/data/prices")]);
    let machine =
        Machine::with(&[("../home/data/prices", "42 euros")]).answering(vec![read(), Script::text("First."), read()]);
    let mut terminal = machine.open(&[]);
    terminal.keys("go\r").wait_for("Let commands read this?").wait_for("home/data/prices");
    terminal.keys("\x07").wait_for("remember for this project").keys("\x13").wait_for("First.");
    assert!(!machine.model.last_messages().concat().contains("42 euros"), "the command ran again by itself");
    terminal.signal(libc::SIGTERM);
    terminal.exit_code();

    machine.run(&["exec", "again"]);
    assert!(machine.model.last_messages().concat().contains("42 euros"));
}

#[test]
fn two_commits_on_a_new_branch_are_reviewed_reworded_and_landed() {
    let machine = Machine::with(&[("a", "a\n"), ("b", "b\n")]).committed().answering(vec![
        Script::calls(&[shell("git switch -qc fix"), edit("a", "a", "one"), shell("git commit -qam 'Change a'")]),
        Script::calls(&[edit("b", "b", "two"), shell("git commit -qam 'Change b'")]),
        Script::text("Both are committed."),
    ]);
    let mut terminal = machine.open(&[]);
    terminal.keys("commit them\r").wait_for("Both are committed.").keys("\t\t").wait_for("new, with 2 commits");
    terminal.keys("y").wait_for("✓ 1 ").keys("e").wait_for("Message of commit");
    terminal.keys(" first\n\nBecause.\r").wait_without("Message of commit").wait_for("Change a first");
    assert_eq!(machine.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main\n");

    terminal.keys("yyy").wait_for("✓ 6  ✗ 0  ○ 0").keys("A").wait_for("In git:").keys("q");
    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(machine.git(&["log", "-2", "--format=%B"]), "Change b\n\nChange a first\n\nBecause.\n\n");
    assert_eq!(machine.git(&["status", "--porcelain", "--branch"]), "## fix\n");
}
