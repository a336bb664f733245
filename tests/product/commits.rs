//! Commits that no person reviews: their hooks and filters, a mailed series, and a kill.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::machine::{Machine, eventually};

const STAGES: [&str; 2] = ["overlay", "copy"];

fn patch(name: &str, old: &str, new: &str) -> String {
    format!("--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{old}\n+{new}\n")
}

fn script(machine: &Machine, name: &str, body: &str) {
    machine.write(name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(machine.at(name), fs::Permissions::from_mode(0o755)).unwrap();
}

fn status(machine: &Machine) -> String {
    machine.git(&["status", "--porcelain"])
}

#[test]
fn hooks_run_on_the_stage_wherever_they_are_kept() {
    for (stage, folder) in
        STAGES.into_iter().flat_map(|stage| [".git/hooks", ".husky/_", "../home/hooks"].map(|at| (stage, at)))
    {
        let machine = Machine::with(&[("lint.sh", "true\n"), (".husky/_/.gitignore", "*")]).committed();
        for hook in ["pre-commit", "prepare-commit-msg", "post-commit", "post-index-change", "reference-transaction"] {
            script(&machine, &format!("{folder}/{hook}"), "sh lint.sh; true");
        }
        script(&machine, &format!("{folder}/commit-msg"), "sh lint.sh; git diff --cached --name-only >> \"$1\"");
        machine.git(&["config", "core.hooksPath", folder]);
        let outside = machine.outside("home/outside");
        let change = patch("lint.sh", "true", &format!("touch {}", outside.display()));
        machine.pipe(change, &["--stage", stage, "apply", "--yes"]).ended(0, "post-commit hook");
        assert!(machine.git(&["log", "-1", "--format=%B"]).contains("\nlint.sh\n"), "{stage}, {folder}");
        assert!(!outside.exists(), "{stage}, {folder}");

        machine.run(&["--stage", stage, "undo", "--commit"]).ended(0, "Undid");
        machine.run(&["--stage", stage, "undo", "2", "--commit"]).ended(0, "Undid");
        assert!(!outside.exists(), "{stage}, {folder}");
    }
}

#[test]
fn what_checks_and_hooks_rewrite_joins_the_change() {
    for stage in STAGES {
        let machine = Machine::with(&[("a", "one\n"), ("version", "v1\n"), ("notes", "v1\n")]).committed();
        machine.write("notes", "v1\nmine\n");
        let settings = "[precommit]\nadditional = ['sed -i s/v1/v2/ version notes', 'grep -q v2 version']";
        fs::write(machine.outside("galley/config.toml"), settings).unwrap();
        let hook = "grep -q TWO a || { sed -i s/two/TWO/ a; exit 1; }; echo > made; git add made; echo > stray";
        script(&machine, ".git/hooks/pre-commit", hook);
        machine.pipe(patch("a", "one", "two"), &["--stage", stage, "apply", "--yes"]).ended(0, "Applied");
        assert_eq!(machine.git(&["show", "--format=", "--name-only"]), "a\nmade\nversion\n", "{stage}");
        assert_eq!((machine.read("a"), status(&machine)), ("TWO\n".into(), " M notes\n?? stray\n".into()), "{stage}");
    }
}

#[test]
fn a_hook_that_fails_or_cannot_run_holds_the_commit() {
    for (hook, body, words) in
        [("pre-commit", "no-such-linter", "no-such-linter"), ("commit-msg", "echo no; false", "no")]
    {
        let machine = Machine::with(&[("a", "one\n")]).committed();
        script(&machine, &format!(".git/hooks/{hook}"), body);
        machine.pipe(patch("a", "one", "two"), &["apply", "--yes"]).ended(1, "nothing was written").ended(1, words);
        assert_eq!((status(&machine), machine.git(&["rev-list", "--count", "HEAD"])), (String::new(), "1\n".into()));
    }
}

#[test]
fn a_filter_that_is_a_script_of_the_project_runs_on_the_stage() {
    for stage in STAGES {
        let files = [("f.up", "ONE\n"), ("upper.sh", "tr a-z A-Z\n"), (".gitattributes", "*.up filter=up\n")];
        let machine = Machine::with(&files).committed();
        machine.git(&["config", "filter.up.clean", "sh upper.sh"]);
        let outside = machine.outside("home/outside");
        let filter = format!("touch {}; tr a-z A-Z", outside.display());
        let change = patch("upper.sh", "tr a-z A-Z", &filter) + &patch("f.up", "ONE", "two");
        machine.pipe(change, &["--stage", stage, "apply", "--yes"]).ended(0, "Applied");
        assert_eq!((machine.git(&["show", "HEAD:f.up"]).as_str(), outside.exists()), ("TWO\n", false), "{stage}");
    }
}

#[test]
fn a_mailed_series_becomes_the_commits_that_it_was_made_from() {
    let machine = Machine::with(&[("a", "0\n"), ("b", "0\n")]).committed();
    let steps = [
        ("a", "1\n", "Zoë <zoe@example.invalid>"),
        ("b", "1\n", "Ann <ann@example.invalid>"),
        ("b", "0\n", "Ann <ann@example.invalid>"),
    ];
    for (day, (name, text, author)) in (1..).zip(steps) {
        machine.write(name, text);
        let date = format!("2020-01-0{day}T10:00:00+02:00");
        let message = format!("Step {day}\n\nWhy, in détail.");
        machine.git(&["commit", "-qam", &message, "--author", author, "--date", &date]);
    }
    let log = || machine.git(&["log", "--format=%an %ae %aI %T %B"]);
    let wanted = log();
    let series = machine.git(&["format-patch", "--stdout", "-3"]);
    machine.git(&["reset", "-q", "--hard", "HEAD~3"]);

    machine.write("b", "0\nmine\n");
    machine.pipe(&series, &["apply", "--yes"]).ended(1, "");
    machine.write("b", "0\n");
    machine.pipe(&series, &["apply", "--yes"]).ended(0, "Applied");
    assert_eq!((log(), status(&machine)), (wanted.clone(), String::new()));

    machine.git(&["reset", "-q", "--hard", "HEAD~3"]);
    machine.write("../series", series);
    let terminal = machine.open(&["review", "../series"]);
    terminal.wait_for("1/1");
    terminal.keys("yC");
    terminal.wait_for("in détail");
    terminal.keys("\r");
    eventually("the series is committed", || log() == wanted);
}

#[test]
fn the_next_start_finishes_a_commit_that_was_killed() {
    // Just after the apply, and between the moves of HEAD and of the index.
    for step in ["fast-import", "update-ref -m commit"] {
        let machine = Machine::with(&[("a", "one\n")]).committed();
        machine.write("../change", patch("a", "one", "two"));
        let path = std::env::var("PATH").unwrap();
        let git = format!("PATH='{path}' git \"$@\" || exit; case \"$*\" in *'{step}'*) kill -9 $PPID;; esac");
        script(&machine, "../bin/git", &git);
        let mut apply = machine.command(&["apply", "../change", "--yes"]);
        apply.env("PATH", format!("{}:{path}", machine.outside("bin").display())).stderr(Stdio::null());
        assert_eq!(apply.status().unwrap().code(), None, "{step}");

        machine.run(&["undo", "--list"]).ended(0, "commit (chore(a): update a) is now complete");
        assert_eq!((machine.git(&["show", "HEAD:a"]), status(&machine)), ("two\n".into(), String::new()), "{step}");
        assert!(!machine.at(".git/index.lock").exists(), "{step}");
        assert_eq!(machine.run(&["undo", "--list"]).stderr, "", "{step}");
    }
}

#[test]
fn a_users_shell_that_discards_uncommitted_work_is_flagged() {
    let machine = Machine::with(&[("a", "one\n")]).committed();
    machine.write("a", "one\nmine\n");
    machine.run(&["shell", "git checkout ."]).ended(0, "in the draft");
    machine.open(&["resume"]).wait_for("that removes work");
}

#[test]
fn the_subject_is_about_the_files_that_are_committed() {
    let machine = Machine::with(&[("a", "one\n"), ("b", "bad\n")]).committed();
    machine.write("b", "bad\nmine\n");
    script(&machine, ".git/hooks/pre-commit", "sed -i s/bad/good/ a b; echo > stray");
    machine.pipe(patch("a", "one", "bad"), &["apply", "--yes"]).ended(0, "Applied");
    let subject = machine.git(&["log", "-1", "--format=%s"]);
    assert!(subject.trim_end().ends_with(" a"), "{subject}");
    machine.run(&["undo", "--list"]).ended(0, subject.trim_end());
}

#[test]
fn what_a_hook_rewrites_in_a_series_gets_a_commit_of_its_own() {
    let machine = Machine::with(&[("a", "0\n"), ("b", "0\n")]).committed();
    for (name, text) in [("a", "bad\n"), ("b", "1\n")] {
        machine.write(name, text);
        machine.git(&["commit", "-qam", name, "--author", "Ann <ann@example.invalid>"]);
    }
    let log = |last: &str| machine.git(&["log", "--format=%an %T %s", last]);
    let wanted = log("HEAD");
    let series = machine.git(&["format-patch", "--stdout", "-2"]);
    machine.git(&["reset", "-q", "--hard", "HEAD~2"]);
    script(&machine, ".git/hooks/pre-commit", "sed -i s/bad/good/ a");
    machine.pipe(&series, &["apply", "--yes"]).ended(0, "hooks rewrote");
    assert_eq!((log("HEAD~"), status(&machine), machine.read("a")), (wanted, String::new(), "good\n".into()));
}

#[test]
fn a_hook_that_passed_without_a_closed_path_holds_the_commit_until_that_is_opened() {
    let lookup = "import pathlib, sys; sys.exit((pathlib.Path.home() / '.config' / 'team' / 'rules').exists())";
    let hooks = [
        ("pre-commit", "if [ -r ~/.config/team/rules ]; then exit 1; fi".to_owned(), ".config/team/rules"),
        ("pre-commit", format!("python3 -c \"{lookup}\""), ".config/team/rules"),
        ("commit-msg", "cd; for f in .config/team/*; do test -f $f && exit 1; done; true".to_owned(), ".config/team"),
        ("pre-commit", "test ! -e linked-rules".to_owned(), "dotfiles/rules"),
    ];
    for stage in STAGES {
        for (hook, body, closed) in &hooks {
            let machine = Machine::with(&[("a", "one\n"), ("../home/dotfiles/rules", "")]).committed();
            fs::create_dir_all(machine.outside("home/.config/team")).unwrap();
            for link in [machine.outside("home/.config/team/rules"), machine.at("linked-rules")] {
                std::os::unix::fs::symlink(machine.outside("home/dotfiles/rules"), link).unwrap();
            }
            script(&machine, &format!(".git/hooks/{hook}"), body);
            let apply = || machine.pipe(patch("a", "one", "two"), &["--stage", stage, "apply", "--yes"]);
            // On the copy stage a closed file behind a link is seen, though it cannot be read.
            if stage == "overlay" || *closed != "dotfiles/rules" {
                apply().ended(1, &format!("hook passed without {}/{closed},", machine.outside("home").display()));
            }
            let settings = format!("[sandbox]\nreadable = ['~/{closed}', '~/dotfiles']");
            fs::write(machine.outside("galley/config.toml"), settings).unwrap();
            apply().ended(1, "hook fails in the sandbox");
            assert_eq!(machine.read("a"), "one\n", "{stage}: {body}");
        }
    }
}

#[test]
fn a_hook_that_only_looks_for_caches_state_and_absent_files_holds_nothing() {
    let present = [".cache/tool/db", ".local/state/tool/log", ".config/go/telemetry/mode", ".gitignore", ".ssh/id"];
    for stage in STAGES {
        let machine = Machine::with(&[("a", "one\n"), ("../home/diary/today", "")]).committed();
        let last_folder = machine.outside("home/diary");
        let machine = machine.with_variable("OLDPWD", last_folder.to_str().unwrap());
        for name in present {
            machine.write(&format!("../home/{name}"), "");
        }
        let names = present.join(" ");
        let body = format!("cd; for name in {names} .absentrc .config .config/go; do test -e $name; done; true");
        script(&machine, ".git/hooks/pre-commit", &body);
        machine.pipe(patch("a", "one", "two"), &["--stage", stage, "apply", "--yes"]).ended(0, "Committed");
    }
}

#[test]
fn an_unconfined_hook_ends_when_galley_is_killed() {
    let machine = Machine::with(&[("a", "one\n")]).committed();
    machine.write("../change", patch("a", "one", "two"));
    script(&machine, ".git/hooks/pre-commit", "trap ': > ../ended; exit 1' TERM; sleep 60 & : > ../started; wait");
    let terminal = machine.open(&["review", "../change"]);
    terminal.wait_for("1/1").keys("yC").wait_for("update a").keys("\r");
    eventually("the hook runs", || machine.outside("started").exists());
    terminal.signal(libc::SIGKILL);
    eventually("the hook ends", || machine.outside("ended").exists());
}
