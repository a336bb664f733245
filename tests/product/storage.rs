//! What Galley stores for a project: it survives moves, kills and slow saves, keeps to its cap, and can be removed.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::machine::{Machine, Ran, eventually, numbered};
use crate::server::{Script, edit, write_file};

const PATCH: &str = "--- a/a.txt\n+++ b/a.txt\n@@ -1,3 +1,3 @@\n line 1\n-line 2\n+patched\n line 3\n";

/// A model that drafts two hunks in `a.txt`.
fn two_hunks() -> Machine {
    let calls = [edit("a.txt", "line 2\n", "first\nextra\n"), edit("a.txt", "line 25\n", "second\n")];
    Machine::with(&[("a.txt", &numbered(60, &[]))])
        .committed()
        .answering(vec![Script::calls(&calls), Script::text("All done.")])
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn data(machine: &Machine) -> PathBuf {
    entries(&machine.outside("galley/data/projects")).remove(0)
}

fn sessions(machine: &Machine) -> Vec<serde_json::Value> {
    machine.run(&["sessions", "--json"]).json()[0]["sessions"].as_array().unwrap().clone()
}

fn newest_journal(machine: &Machine) -> PathBuf {
    sessions(machine)[0]["journal"].as_str().unwrap().into()
}

fn keep_lines(journal: &Path, keep: impl Fn(&[&str]) -> usize) {
    let text = fs::read_to_string(journal).unwrap();
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    fs::write(journal, lines[..keep(&lines)].concat()).unwrap();
}

fn run_in(machine: &Machine, folder: &str, arguments: &[&str]) -> Ran {
    Ran::of(machine.command(arguments).current_dir(machine.outside(folder)), b"")
}

fn copy_project(machine: &Machine, to: &str) {
    assert!(machine.program("cp").arg("-a").arg(machine.at("")).arg(machine.outside(to)).status().unwrap().success());
}

#[test]
fn a_renamed_project_keeps_its_sessions_and_undo_and_a_copy_gets_none() {
    let machine = two_hunks();
    machine.run(&["exec", "--journal", "inside.jsonl", "change both"]).ended(2, "");
    machine.pipe(PATCH, &["apply", "--yes", "--no-commit", "-"]).ended(0, "");
    copy_project(&machine, "copy");
    run_in(&machine, "copy", &["sessions"]).ended(0, "no session here");

    fs::rename(machine.outside("project"), machine.outside("renamed")).unwrap();
    fs::create_dir(machine.outside("project")).unwrap();
    machine.run(&["undo"]).ended(1, "nothing to undo");
    run_in(&machine, "copy", &["sessions"]).ended(0, "no session here");
    run_in(&machine, "renamed", &["sessions"]).ended(0, "change both").ended(0, "have moved with it");
    run_in(&machine, "renamed", &["undo"]).ended(0, "Undid apply 1");
    machine.run(&["sessions"]).ended(0, "no session here");
}

#[test]
fn a_clone_that_is_moved_to_another_disk_keeps_its_sessions() {
    let machine = two_hunks();
    machine.run(&["exec", "change both"]).ended(2, "");
    // This is what `mv` does between file systems.
    copy_project(&machine, "moved");
    fs::remove_dir_all(machine.outside("project")).unwrap();
    run_in(&machine, "moved", &["sessions"]).ended(0, "change both");
}

#[test]
fn a_review_outlasts_a_save_that_first_empties_the_file() {
    let machine = two_hunks();
    machine.run(&["exec", "change both"]).ended(2, "");
    let terminal = machine.open(&["resume"]);
    terminal.wait_for("✓ 0  ✗ 0  ○ 2").keys("y").wait_for("✓ 1").keys("n").wait_for("✓ 1  ✗ 1  ○ 0");
    machine.write("a.txt", "");
    terminal.wait_for("Your save overlaps");
    machine.write("a.txt", numbered(60, &[(55, "mine")]));
    terminal.wait_for("✓ 1  ✗ 1  ○ 0").keys("A").wait_for("Applied to a.txt.");
    assert_eq!(machine.read("a.txt"), numbered(60, &[(2, "first\nextra"), (55, "mine")]));
}

#[test]
fn a_review_goes_on_after_a_kill_between_an_apply_and_its_record() {
    let machine = two_hunks();
    machine.run(&["exec", "change both"]).ended(2, "");
    let mut terminal = machine.open(&["resume"]);
    terminal.wait_for("✓ 0  ✗ 0  ○ 2").keys("y").wait_for("✓ 1").keys("A").wait_for("Applied to a.txt.");
    terminal.signal(libc::SIGKILL);
    terminal.exit_code();
    // The journal as a kill just after the last rename leaves it.
    let after_decision = |lines: &[&str]| lines.iter().rposition(|line| line.contains(r#""decided""#)).unwrap() + 1;
    keep_lines(&newest_journal(&machine), after_decision);

    let terminal = machine.open(&["resume"]);
    terminal.wait_for("Applied to a.txt.").wait_for("✓ 0  ✗ 0  ○ 1");
    assert!(!terminal.text().contains("overlaps"), "{}", terminal.text());
}

#[test]
fn a_line_over_the_limit_costs_a_session_only_that_line() {
    let machine = two_hunks();
    machine.run(&["exec", "change both"]).ended(2, "");
    let mut journal = fs::File::options().append(true).open(newest_journal(&machine)).unwrap();
    writeln!(journal, r#"{{"v":1,"text":"{}"}}"#, "x".repeat(64 << 20)).unwrap();
    assert_eq!(sessions(&machine)[0]["pending_hunks"], 2);
}

#[test]
fn saves_of_a_drafted_file_keep_to_the_cap() {
    let text = |round: usize| format!("old\n\n\n\n\n\n\n\n{round}\n{}\n", "filler ".repeat(20_000));
    let machine = Machine::with(&[("a.txt", &text(0))]).answering(vec![Script::calls(&[edit("a.txt", "old", "new")])]);
    fs::write(machine.outside("galley/config.toml"), "[storage]\nmax_mb = 1\n").unwrap();
    machine.run(&["exec", "change it"]).ended(2, "");
    let terminal = machine.open(&["resume"]);
    let journal = newest_journal(&machine);
    terminal.wait_for("○ 1");
    let merges = || fs::read_to_string(&journal).unwrap().matches("draft_changed").count();
    let stored = || -> u64 {
        let files = entries(&data(&machine).join("content"));
        files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    };
    for round in 1..=12 {
        let known = merges();
        machine.write("next", text(round));
        fs::rename(machine.at("next"), machine.at("a.txt")).unwrap();
        eventually("the save is merged", || merges() > known);
    }
    // Twelve saves store 3.4 MB. The last one may come after the last trim.
    assert!(stored() < 1_600_000, "{} bytes are stored", stored());
    terminal.keys("y").wait_for("✓ 1").keys("A").wait_for("Applied to a.txt.");
    assert_eq!(machine.read("a.txt"), text(12).replace("old", "new"));
}

#[test]
fn deleting_a_session_removes_what_only_it_needs() {
    let turn = |own| [Script::calls(&[write_file("shared", "both\n"), write_file("own", own)]), Script::text("ok")];
    let machine =
        Machine::with(&[]).answering(["of the first\n", "of the second\n"].into_iter().flat_map(turn).collect());
    machine.run(&["exec", "first"]).ended(2, "");
    let first = sessions(&machine)[0]["id"].as_str().unwrap().to_owned();
    machine.run(&["exec", "second"]).ended(2, "");

    let mut terminal = machine.open(&["resume", &first]);
    terminal.wait_for("○ 2");
    machine.run(&["sessions", "--delete", &first]).ended(1, "is open");
    terminal.signal(libc::SIGTERM);
    terminal.exit_code();
    machine.run(&["sessions", "--delete", "2"]).ended(1, "several sessions");
    machine.run(&["sessions", "--delete", ""]).ended(64, "--delete");
    machine.run(&["sessions", "--delete", &first]).ended(0, "Deleted");

    let mut stored: Vec<String> =
        entries(&data(&machine).join("content")).iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    stored.sort();
    assert_eq!(stored, ["both\n", "of the second\n"]);
    assert_eq!(sessions(&machine).len(), 1);
}

#[test]
fn verify_finds_the_end_of_a_journal_cut_off_even_after_more_is_written() {
    let machine = two_hunks();
    machine.run(&["exec", "change both"]).ended(2, "");
    let copy = machine.outside("copy.jsonl");
    fs::copy(newest_journal(&machine), &copy).unwrap();
    machine.run(&["journal", "verify", copy.to_str().unwrap()]).ended(0, "is whole");
    keep_lines(&copy, |lines| lines.len() - 1);
    machine.run(&["journal", "verify", copy.to_str().unwrap()]).ended(1, "is missing");
    run_in(&machine, "home", &["journal", "verify", copy.to_str().unwrap()]).ended(1, "is missing");

    machine.pipe(PATCH, &["apply", "--yes", "--no-commit", "-"]).ended(0, "");
    copy_project(&machine, "copy");
    machine.run(&["undo"]).ended(0, "");
    machine.run(&["journal", "verify"]).ended(0, "is whole");
    run_in(&machine, "copy", &["journal", "verify"]).ended(0, "is whole");
    keep_lines(&machine.at(".galley/journal.jsonl"), |lines| lines.len() - 1);
    machine.run(&["journal", "verify"]).ended(1, "is missing");
    machine.run(&["undo", "2"]).ended(0, "");
    machine.run(&["journal", "verify"]).ended(1, "is missing or replaced");
}

#[test]
fn verify_finds_a_removed_day_of_attestations() {
    let machine = two_hunks();
    machine.run(&["run", "--yes", "--goal", "change both"]).ended(0, "");
    machine.run(&["journal", "verify"]).ended(0, "attest.jsonl");
    fs::remove_dir_all(machine.at(".galley/attestations")).unwrap();
    let said = machine.run(&["journal", "verify"]).ended(1, "attest.jsonl was written on this machine").stderr;
    fs::remove_file(said.trim().rsplit_once("record, ").unwrap().1).unwrap();
    machine.run(&["journal", "verify"]).ended(0, "is whole");
}

#[test]
fn files_that_galley_writes_in_the_project_keep_their_mode_and_obey_the_umask() {
    let machine = two_hunks();
    machine.write("update_plan.yaml", "[]\n");
    fs::set_permissions(machine.at("update_plan.yaml"), fs::Permissions::from_mode(0o664)).unwrap();
    let machine = machine.committed();
    let mode = |name| fs::metadata(machine.at(name)).unwrap().permissions().mode() & 0o777;
    let script = r#"umask 027 && "$0" run --yes --goal go && "$0" context map"#;
    Ran::of(machine.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_galley")]), b"").ended(0, "");
    assert_eq!((mode("update_plan.yaml"), mode(".galley/index.json")), (0o664, 0o640));
}
