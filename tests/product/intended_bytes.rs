//! Only what was meant is written: no second encoding, no wider access, no half a recipe, and no paste as keys.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Stdio;

use rustix::fs::{XattrFlags, getxattr, setxattr};
use serde_json::json;

use crate::machine::{Machine, Ran, say_not_run};
use crate::server::{Script, edit, shell, write_file};

const STAGES: [&str; 2] = ["auto", "copy"];
const ACL: &str = "system.posix_acl_access";
const CHANGE: &str = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n";

fn calling(machine: Machine, calls: &[(&str, serde_json::Value)]) -> Machine {
    machine.answering(vec![Script::calls(calls), Script::text("Done.")])
}

fn mode(machine: &Machine, name: &str) -> u32 {
    fs::metadata(machine.at(name)).unwrap().mode() & 0o7777
}

fn attribute(machine: &Machine, file: &str, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    let length = getxattr(machine.at(file), name, &mut value[..]).ok()?;
    Some(value[..length].to_vec())
}

/// The owner and this user may read and write. The file's group and all others may do nothing.
fn acl() -> Vec<u8> {
    let user = nix::unistd::getuid().as_raw();
    let entries: [(u16, u16, u32); 5] = [(1, 6, !0), (2, 6, user), (4, 0, !0), (16, 6, !0), (32, 0, !0)];
    let entries =
        entries.map(|(tag, bits, id)| [&tag.to_le_bytes()[..], &bits.to_le_bytes(), &id.to_le_bytes()].concat());
    [2u32.to_le_bytes().to_vec(), entries.concat()].concat()
}

#[test]
fn an_acl_and_other_attributes_outlast_an_edit_a_rename_and_an_undone_deletion() {
    let machine = Machine::with(&[("f", "a\n"), ("d/f", "a\n")]);
    let set = |file: &str, name: &str, value: &[u8]| setxattr(machine.at(file), name, value, XattrFlags::empty());
    if set("f", ACL, &acl()).and_then(|()| set("f", "user.origin", b"here")).is_err() {
        return say_not_run("the temporary folder has no ACLs or extended attributes");
    }
    let rename = "diff --git a/f b/g\nrename from f\nrename to g\n";
    machine.pipe(CHANGE, &["apply", "--yes"]).ended(0, "Applied");
    machine.pipe(rename, &["apply", "--yes"]).ended(0, "Applied");
    machine.pipe("--- a/g\n+++ /dev/null\n", &["apply", "--yes"]).ended(0, "Applied");
    machine.run(&["undo"]).ended(0, "Undid");
    assert_eq!(attribute(&machine, "g", ACL), Some(acl()));
    assert_eq!(attribute(&machine, "g", "user.origin").as_deref(), Some(&b"here"[..]));

    set("d", "system.posix_acl_default", &acl()).unwrap();
    let patch = CHANGE.replace("/f", "/d/f") + "--- /dev/null\n+++ b/d/new\n@@ -0,0 +1 @@\n+x\n";
    machine.pipe(patch, &["apply", "--yes"]).ended(0, "Applied");
    assert_eq!((attribute(&machine, "d/f", ACL), attribute(&machine, "d/new", ACL)), (None, Some(acl())));
}

#[test]
fn new_files_obey_the_umask() {
    for (stage, umask, expected) in [("auto", "077", 0o600), ("copy", "002", 0o664)] {
        let patch = ("apply_patch", json!({"patch": "--- /dev/null\n+++ b/patched\n@@ -0,0 +1 @@\n+x\n"}));
        let machine = calling(Machine::with(&[]), &[write_file("written", "x\n"), patch, shell("echo x > made")]);
        let line = format!("umask {umask}; exec \"$0\" --stage {stage} --yes exec go");
        Ran::of(machine.program("sh").args(["-c", &line, env!("CARGO_BIN_EXE_galley")]), b"").ended(0, "Done.");
        assert_eq!(["written", "patched", "made"].map(|name| mode(&machine, name)), [expected; 3], "{stage}");
    }
}

#[test]
fn an_odd_mode_and_a_second_encoding_wait_for_a_person_and_are_shown() {
    for stage in STAGES {
        let machine = calling(Machine::with(&[]), &[shell("echo thé >> latin; echo x > s; chmod 777 s")]);
        fs::set_permissions(machine.at("."), fs::Permissions::from_mode(0o755)).unwrap();
        machine.write("latin", b"caf\xe9\n");
        machine.run(&["--stage", stage, "--yes", "exec", "go"]).ended(2, "kept, not applied");
        assert!(!machine.at("s").exists() && fs::read(machine.at("latin")).unwrap() == b"caf\xe9\n");
        machine.open(&["resume"]).wait_for("Two encodings in one file").wait_for("777: writable by everyone");
    }
}

#[test]
fn a_second_hard_link_is_said_in_the_review_and_when_applying() {
    let machine = Machine::with(&[("f", "a\n")]);
    fs::hard_link(machine.at("f"), machine.outside("twin")).unwrap();
    fs::write(machine.outside("change.patch"), CHANGE).unwrap();
    machine.open(&["review", "../change.patch"]).wait_for("another hard link");
    machine.pipe(CHANGE, &["apply", "--yes"]).ended(0, "f had another hard link");
}

#[test]
fn the_file_tools_keep_each_file_in_its_one_encoding() {
    let utf16 =
        |text: &str| -> Vec<u8> { format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect() };
    let calls =
        [("read_file", json!({"path": "wide"})), edit("wide", "80", "80\nthé"), edit("latin", "width", "largeur é")];
    let machine = calling(Machine::with(&[]), &calls);
    machine.write("wide", utf16("port=80\r\n"));
    machine.write("latin", b"caf\xe9\nwidth\n");
    machine.write("AGENTS.md", utf16("Be brief.\r\n"));
    let settings = machine.outside("galley/config.toml");
    fs::write(&settings, utf16(&fs::read_to_string(&settings).unwrap_or_default())).unwrap();
    machine.run(&["--yes", "exec", "go"]).ended(0, "Done.");
    let told = machine.model.last_messages().concat();
    assert!(["Be brief.", "port=80", "two encodings"].iter().all(|words| told.contains(words)), "{told}");
    assert_eq!(fs::read(machine.at("wide")).unwrap(), utf16("port=80\r\nthé\r\n"));
    assert_eq!(fs::read(machine.at("latin")).unwrap(), b"caf\xe9\nwidth\n");
}

#[test]
fn a_recipe_stops_at_the_first_failure_and_at_a_key_that_it_does_not_know() {
    let machine = Machine::with(&[("a.txt", "a\n"), ("build/old.txt", "")]);
    fs::create_dir(machine.outside("galley/recipes")).unwrap();
    let run = |stage: &str, recipe: &str| {
        fs::write(machine.outside("galley/recipes/tidy.yaml"), recipe).unwrap();
        machine.run(&["--stage", stage, "recipe", "run", "tidy", "--yes"])
    };
    for stage in STAGES {
        run(stage, "steps: [{kind: shell, run: \"cd biuld\\nrm *.txt\"}]").ended(1, "step 1 of tidy failed");
        run(stage, "steps: [{kind: shell, run: 'nonesuch | sort > a.txt'}]").ended(1, "step 1 of tidy failed");
    }
    run("auto", "steps: [{kind: shell, cwd: build, run: 'rm *.txt'}]").ended(1, "cwd");
    run("auto", "cwd: build\nsteps: [{kind: shell, run: 'rm *.txt'}]").ended(1, "cwd");
    run("auto", "steps: [{kind: shell, args: [build], run: 'rm *.txt'}]").ended(1, "takes only `run`");
    run("auto", "version: 2\nsteps: [{kind: shell, run: \"cd build\\nrm *.txt\"}]").ended(0, "Applied");
    assert!(machine.read("a.txt") == "a\n" && !machine.at("build/old.txt").exists());
}

#[test]
fn output_that_cannot_be_written_fails_the_command() {
    if !std::path::Path::new("/dev/full").exists() {
        return say_not_run("there is no /dev/full");
    }
    let machine = calling(Machine::with(&[]), &[write_file("f", "a\n")]);
    let commands: [&[&str]; 5] =
        [&["suggest", "--goal", "go"], &["config"], &["recipe", "list"], &["man"], &["--help"]];
    for arguments in commands {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let output = machine.command(arguments).stdout(full).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains("output is incomplete"), "{arguments:?}: {said}");
    }
}

#[test]
fn with_cwd_every_path_starts_there() {
    let machine = Machine::with(&[("f", "a\n"), ("d/f", "a\n"), ("d/change.patch", CHANGE)]).committed();
    machine.run(&["--cwd", "d", "--journal", "run.jsonl", "apply", "change.patch", "--yes"]).ended(0, "Applied");
    assert_eq!((&*machine.read("f"), &*machine.read("d/f")), ("a\n", "b\n"));
    assert!(machine.at("d/run.jsonl").exists());
}

#[test]
fn a_save_during_the_tests_leaves_a_conflict_that_nobody_has_accepted() {
    let machine = calling(Machine::with(&[("f", "a\n")]).committed(), &[edit("f", "a", "b")]);
    // The tests run unconfined, so that they can wait for the save.
    let started = machine.outside("started");
    let saved = machine.outside("saved");
    let tests = format!("touch {}; until [ -e {} ]; do sleep 0.02; done", started.display(), saved.display());
    let settings = machine.outside("galley/config.toml");
    let known = fs::read_to_string(&settings).unwrap_or_default();
    fs::write(&settings, format!("{known}\n[test]\ncommand = '{tests}'\n")).unwrap();
    let mut run =
        machine.command(&["--no-sandbox", "run", "--yes", "--goal", "go"]).stderr(Stdio::null()).spawn().unwrap();
    crate::machine::eventually("the tests start", || started.exists());
    machine.write("f", "mine\n");
    fs::write(saved, "").unwrap();
    assert!(!run.wait().unwrap().success());
    machine.open(&["resume"]).wait_for("Conflict").wait_for("✓ 0");
    assert_eq!(machine.read("f"), "mine\n");
}

#[test]
fn a_paste_without_brackets_neither_decides_nor_sends() {
    let machine = Machine::with(&[("f", "a\n")]).answering(vec![Script::text("Read.")]);
    fs::write(machine.outside("change.patch"), CHANGE).unwrap();
    let terminal = machine.open(&["review", "../change.patch"]);
    terminal.wait_for("○ 1").burst("yA").wait_for("› yA").keys("\x15").burst("YAML\r").wait_for("› YAML");
    terminal.burst("one fish\rtwo fish\r").wait_for("two fish").burst("red fish\r").wait_for("red fish");
    assert!(machine.model.requests().is_empty() && machine.read("f") == "a\n");
    terminal.keys("\r").wait_for("Read.");
    assert!(machine.model.last_messages().concat().contains("YAML\none fish\ntwo fish\nred fish"));
}

#[test]
fn a_script_marks_its_burst_as_keys_with_ctrl_t() {
    let machine = Machine::with(&[("f", "a\n")]).answering(vec![Script::text("Read.")]);
    fs::write(machine.outside("change.patch"), CHANGE).unwrap();
    let terminal = machine.open(&["review", "../change.patch"]);
    terminal.wait_for("○ 1").burst("yA\x14").wait_for("Applied to f.");
    terminal.burst("4fix it\r\x14").wait_for("Read.");
}
