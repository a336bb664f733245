//! A task's history without a screen, and SIGKILL while it lands.

use std::fs;
use std::path::Path;
use std::time::Instant;

use serde_json::json;

use crate::machine::{Machine, Ran, eventually};
use crate::server::{Script, shell};
use crate::terminal::Terminal;

/// A repository with two commits, whose agent will run `line`.
fn machine(line: &str) -> Machine {
    let machine = Machine::with(&[("a", "1\n"), ("b", "1\n")]).committed();
    machine.write("a", "2\n");
    machine.git(&["commit", "-qam", "second"]);
    machine.answering(vec![Script::calls(&[shell(line)]), Script::text("Done.")])
}

#[test]
fn exec_names_the_commits_that_landed_and_the_refs_that_wait() {
    let landed = machine("echo 3 > a && git commit -qam third");
    let result = landed.run(&["exec", "--yes", "--json", "commit it"]).ended(0, "").json().pop().unwrap();
    assert_eq!(result["commits"], json!([landed.git(&["rev-parse", "HEAD"]).trim()]));
    assert_eq!(result["unapplied_refs"], json!([]));
    landed.run(&["undo", "--list"]).ended(0, "moved main from");
    landed.run(&["undo", "--commit"]).ended(1, "Leave out --commit");
    landed.run(&["undo"]).ended(0, "In git: moved main from");
    assert_eq!(landed.git(&["log", "-1", "--format=%s"]) + &landed.git(&["status", "--porcelain"]), "second\n");

    let held = machine("git commit -q --amend -m reworded");
    let ran = held.run(&["exec", "--yes", "--json", "reword it"]).ended(2, "Changes to main are kept");
    assert!(ran.stderr.contains("main would be rewritten"), "{}", ran.stderr);
    let result = ran.json().pop().unwrap();
    assert_eq!((&result["commits"], &result["unapplied_refs"]), (&json!([]), &json!(["refs/heads/main"])));
}

#[test]
fn exec_says_why_a_history_waits_though_no_mode_tried_to_land_it() {
    let flagged = machine("echo rule > AGENTS.md && git add -A && git commit -qm rule");
    flagged.run(&["exec", "--json", "commit it"]).ended(2, "it changes AGENTS.md");
    machine("git tag v1").run(&["exec", "tag it"]).ended(2, "applies nothing without a review");
}

#[test]
fn run_takes_only_edits() {
    let committing = machine("git switch -qc topic && echo 3 > a && git commit -qam theirs");
    committing.run(&["run", "--yes", "--no-commit", "--goal", "change it"]).ended(0, "with git is dropped");
    assert_eq!(committing.git(&["status", "--porcelain", "--branch", "-uno"]), "## main\n M a\n");

    for command in ["run", "suggest"] {
        let switching = machine("git switch -q --detach HEAD~");
        switching.run(&[command, "--yes", "--goal", "go back"]).ended(2, "takes only edits");
        assert_eq!(switching.read("a"), "2\n");
    }
}

fn sh(machine: &Machine, line: &str) -> String {
    Ran::of(machine.program("sh").args(["-ec", line]), b"").ended(0, "").stdout
}

fn repository(machine: &Machine) -> String {
    sh(machine, "git show-ref --heads --tags; git ls-files --stage; git status --porcelain --branch; cat a b")
}

/// Kills Galley, and with `kills_children` the git that it is running too, as a power cut would.
/// Returns the ids of its children.
fn kill(terminal: &mut Terminal, kills_children: bool) -> Vec<i32> {
    terminal.signal(libc::SIGSTOP);
    let threads = fs::read_dir(format!("/proc/{}/task", terminal.pid())).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children: Vec<i32> = lists.split_whitespace().map(|id| id.parse().unwrap()).collect();
    for child in children.iter().filter(|_| kills_children) {
        // Galley is stopped and reaps no child, so each id is still its child's.
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(*child), nix::sys::signal::SIGKILL);
    }
    terminal.signal(libc::SIGKILL);
    terminal.exit_code();
    children
}

fn has_ended(process: i32) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).map_or(true, |status| status.contains(") Z "))
}

fn locks(git_folder: &Path) -> Vec<String> {
    let files = ignore::WalkBuilder::new(git_folder).standard_filters(false).build().flatten();
    let names = files.map(|file| file.path().display().to_string());
    // Each recovery ref has a name of its own, so its lock is in nothing's way.
    names.filter(|name| name.ends_with(".lock") && !name.contains("refs/galley/")).collect()
}

#[test]
fn each_of_100_kills_while_history_lands_leaves_the_old_repository_or_the_new() {
    let machine = machine("git switch -qc topic && echo 3 | tee a > b && git commit -qam third && git tag v1");
    machine.run(&["exec", "commit it on a branch"]).ended(2, "are kept");
    let mut accepting = machine.open(&["resume"]);
    accepting.wait_for("third").keys("\x01").wait_for("○ 0");
    kill(&mut accepting, false);
    // The project's own folder stays, since Galley knows a project by it.
    sh(&machine, "mkdir ../kept; cp -a . ../kept/project; cp -a ../galley/data ../kept/data");
    let restore = "rm -rf a b .galley .git/* ../galley/data; cp -a ../kept/project/. .; cp -a ../kept/data ../galley";
    let old = repository(&machine);
    let open = || {
        let terminal = machine.open(&["resume"]);
        terminal.wait_for("○ 0");
        terminal
    };

    let mut terminal = open();
    terminal.keys("A");
    let began = Instant::now();
    terminal.wait_for("In git:");
    let length = began.elapsed();
    kill(&mut terminal, false);
    let new = repository(&machine);

    let mut random = fastrand::Rng::with_seed(16);
    let mut interrupted = 0;
    for round in 1..=100 {
        sh(&machine, restore);
        let mut terminal = open();
        terminal.keys("A");
        std::thread::sleep(length.mul_f64(random.f64()));
        let children = kill(&mut terminal, round % 2 == 0);
        interrupted += usize::from(machine.run(&["undo", "--list"]).ended(0, "").stderr.contains("interrupted"));
        eventually("its git has ended", || children.iter().copied().all(has_ended));
        let found = repository(&machine);
        assert!(found == old || found == new, "round {round}: {found}");
        assert_eq!(locks(&machine.at(".git")), [""; 0], "round {round}");
        if round % 5 == 0 {
            let mut resumed = machine.open(&["resume"]);
            if found == old {
                resumed.wait_for("○ 0").keys("A");
            }
            resumed.wait_for("In git:").wait_without("parked");
            kill(&mut resumed, false);
            assert_eq!(repository(&machine), new, "round {round}");
            machine.git(&["fsck", "--strict"]);
        }
    }
    assert!(interrupted > 0, "some kill fell inside the transaction");
}
