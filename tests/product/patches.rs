//! `apply`, `review` and `undo`, none of which needs a model.

use std::process::Stdio;

use crate::machine::{Machine, numbered};

const PATCH: &str = "--- a/a\n+++ b/a\n@@ -2 +2 @@\n-line 2\n+first\n@@ -25 +25 @@\n-line 25\n+second\n";

fn project() -> Machine {
    let machine = Machine::with(&[("a", &numbered(30, &[]))]);
    std::fs::write(machine.outside("change.patch"), PATCH).unwrap();
    machine
}

#[test]
fn apply_checks_asks_and_commits_leaving_the_users_work_alone() {
    let machine = project().committed();
    machine.write("staged", "mine");
    machine.git(&["add", "staged"]);
    machine.pipe(PATCH, &["apply", "--check"]).ended(0, "The patch applies");
    machine.pipe(PATCH, &["apply", "-"]).ended(2, "Pass --yes");
    machine.pipe(PATCH, &["apply", "--yes", "--sandbox", "read-only"]).ended(1, "read-only");
    assert_eq!(machine.read("a"), numbered(30, &[]));
    machine.run(&["apply", "../change.patch", "--yes"]).ended(0, "Committed");
    assert_eq!(machine.git(&["show", "HEAD:a"]), numbered(30, &[(2, "first"), (25, "second")]));
    assert_eq!(machine.git(&["status", "--porcelain"]), "A  staged\n");
}

#[test]
fn uncommitted_work_in_a_patched_file_needs_force() {
    let machine = project().committed();
    machine.write("a", numbered(30, &[(14, "mine")]));
    machine.pipe(PATCH, &["apply", "--yes"]).ended(1, "--force");
    machine.pipe(PATCH, &["apply", "--yes", "--force"]).ended(0, "Committed");
    assert_eq!(machine.git(&["status", "--porcelain"]), "");
}

#[test]
fn one_bad_part_writes_nothing_and_is_named() {
    let machine = project().committed();
    for (bad, named) in [
        ("--- /dev/null\n+++ b/../out\n@@ -0,0 +1 @@\n+x\n", "../out"),
        ("--- /dev/null\n+++ b/.git/x\n@@ -0,0 +1 @@\n+x\n", ".git/x"),
        ("@@ -28 +28 @@\n-absent\n+x\n", "hunk 3"),
    ] {
        machine.pipe(format!("{PATCH}{bad}"), &["apply", "--yes"]).ended(1, named);
    }
    assert_eq!(machine.git(&["status", "--porcelain"]), "");
}

#[test]
fn undo_keeps_later_edits_needs_no_git_and_can_be_undone() {
    let machine = project();
    machine.pipe(PATCH, &["apply", "--yes"]).ended(0, "Applied");
    machine.write("a", numbered(30, &[(2, "first"), (14, "mine"), (25, "second")]));
    machine.run(&["undo", "--preview"]).ended(0, "-first\n+line 2\n");
    machine.run(&["undo"]).ended(0, "`galley undo 2` brings it back");
    assert_eq!(machine.read("a"), numbered(30, &[(14, "mine")]));
    machine.run(&["undo", "--list"]).ended(0, "(undone by 2)");
    machine.run(&["undo", "2"]).ended(0, "Undid");
    assert_eq!(machine.read("a"), numbered(30, &[(2, "first"), (14, "mine"), (25, "second")]));
}

#[test]
fn a_piped_patch_is_reviewed_with_the_keyboard_and_then_the_uncommitted_changes() {
    let machine = project().committed();
    let mut piped = machine.program("sh");
    piped.args(["-c", "cat ../change.patch | \"$0\" review -", env!("CARGO_BIN_EXE_galley")]);
    let mut terminal = crate::terminal::Terminal::start(&piped, (80, 24));
    terminal.wait_for("○ 2").keys("nyA").wait_for("Applied to a.").keys("q");
    assert_eq!((terminal.exit_code(), machine.read("a")), (0, numbered(30, &[(25, "second")])));
    machine.open(&["review"]).wait_for("in your tree").keys("nA").wait_for("Applied to a.");
    assert_eq!(machine.git(&["status", "--porcelain"]), "");
    assert!(machine.model.requests().is_empty());
}

#[test]
fn after_each_of_100_kills_during_an_apply_the_tree_is_all_old_or_all_new() {
    let names: Vec<String> = (0..400).map(|number| format!("d{}/f{number:03}", number / 100)).collect();
    let machine = Machine::with(&names.iter().map(|name| (name.as_str(), "0\n")).collect::<Vec<_>>());
    let mut random = fastrand::Rng::with_seed(7);
    let mut held = "0\n".to_owned();
    let mut between_renames = 0;
    let mut kills = 0;
    while kills < 100 {
        let new = format!("{}\n", random.u64(..));
        let patch: String =
            names.iter().map(|name| format!("--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{held}+{new}")).collect();
        std::fs::write(machine.outside("change.patch"), patch).unwrap();
        let mut child = machine.command(&["apply", "--yes", "../change.patch"]).stdout(Stdio::null()).spawn().unwrap();
        // Most kills come as a chosen file is replaced; the rest while the new contents are being laid out.
        let early = random.u8(..5) == 0;
        let file = machine.at(&names[random.usize(..250)]);
        let is_due = || match early {
            true => std::fs::read_dir(file.parent().unwrap()).unwrap().count() > 100,
            false => std::fs::read_to_string(&file).unwrap() == new,
        };
        while !is_due() && child.try_wait().unwrap().is_none() {}
        child.kill().unwrap();
        let count_new = || names.iter().filter(|name| machine.read(name) == new).count();
        if child.wait().unwrap().code().is_none() {
            kills += 1;
            between_renames += usize::from((1..400).contains(&count_new()));
        }

        machine.run(&["config"]).ended(0, "");
        held = if count_new() > 0 { new.clone() } else { held };
        assert!(names.iter().all(|name| machine.read(name) == held), "a mixed tree after kill {kills}");
        assert_eq!(
            (0..4).map(|folder| std::fs::read_dir(machine.at(&format!("d{folder}"))).unwrap().count()).sum::<usize>(),
            400
        );
    }
    println!("{between_renames} of the kills came between the first and the last rename");
    assert!(between_renames >= 50, "{between_renames}");
}
