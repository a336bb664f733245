//! Every suite that a change concerns runs, and a run of nothing is no pass.

use crate::machine::{Machine, Ran, eventually};
use crate::server::{Script, edit};

const TEST: &str = "import unittest, cart\nclass T(unittest.TestCase):\n    def test_tax(self): assert cart.TAX\n";

fn patch(path: &str, old: &str, new: &str) -> String {
    format!("--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{new}\n")
}

#[test]
fn each_package_that_a_patch_touches_is_tested_and_galley_test_runs_them_all() {
    let machine = Machine::with(&[
        ("api/cart.py", "TAX = 1\n"),
        ("api/tests/test_cart.py", TEST),
        ("web/Makefile", "test:\n\t@grep -q good page\n"),
        ("web/page", "good\n"),
    ])
    .committed();
    machine.run(&["test"]).ended(0, "1 passed (pytest or unittest in api); passed (make -k test in web)");
    machine.pipe(patch("api/cart.py", "TAX = 1", "TAX = 0"), &["apply", "--yes"]).ended(1, "the tests fail: 1 failed");
    machine.pipe(patch("web/page", "good", "bad"), &["apply", "--yes", "--allow-test-failures"]).ended(0, "Going on");
    machine.pipe(patch("api/cart.py", "TAX = 1", "TAX = 2"), &["apply", "--yes"]).ended(0, "Committed");
    machine.run(&["test"]).ended(1, "(make -k test in web); 1 passed");
    Ran::of(machine.command(&["test"]).current_dir(machine.at("api")), b"").ended(0, "1 passed");
}

#[test]
fn test_files_of_which_none_ran_stop_a_patch_but_having_no_tests_does_not() {
    let raise = patch("cart.py", "TAX = 1", "TAX = 2");
    let with = |file: (&str, &str)| Machine::with(&[("cart.py", "TAX = 1\n"), file]).committed();
    let skipped = TEST.replace("class T", "@unittest.skip('later')\nclass T");
    with(("test_cart.py", &skipped)).pipe(&raise, &["apply", "--yes"]).ended(1, "no test ran, though test_cart.py");
    with(("spec/cart_spec.rb", "")).pipe(&raise, &["apply", "--yes"]).ended(1, "no command runs spec/cart_spec.rb");
    let untested = with(("Makefile", "test:\n\t@echo 'test result: ok. 0 passed; 0 failed'\n"));
    untested.pipe(&raise, &["apply", "--yes"]).ended(0, "Committed");
    untested.run(&["test"]).ended(1, "no test ran");
}

#[test]
fn gradles_results_are_read_from_its_reports() {
    let report = r#"<testsuite name="Cart">\n<testcase classname="Cart" name="adds"/>\n<system-out>1 < 2</system-out>\n</testsuite>"#;
    let wrapper = format!(
        "#!/bin/sh\ntest -f skip && exit\nmkdir -p build/test-results/test\nprintf '{report}' > build/test-results/test/TEST-Cart.xml\n"
    );
    let machine = Machine::with(&[("build.gradle", ""), ("gradlew", &wrapper), ("src/test/java/CartTest.java", "")]);
    assert!(machine.program("chmod").args(["+x", "gradlew"]).status().unwrap().success());
    machine.run(&["test"]).ended(0, "1 passed");
    machine.write("skip", "");
    machine.run(&["test"]).ended(1, "no test ran, though src/test/java/CartTest.java");
}

#[test]
fn the_gate_takes_a_report_only_for_the_files_that_it_is_from() {
    let machine = Machine::with(&[("cart.py", "TAX = 1\n"), ("test_cart.py", TEST)]).committed();
    machine.pipe(patch("cart.py", "TAX = 1", "TAX = 2"), &["apply", "--yes"]).ended(0, "Committed");
    machine.run(&["quality", "gate"]).ended(0, "passes");
    machine.write("cart.py", "TAX = 0\n");
    machine.run(&["quality", "gate"]).ended(1, "junit.xml is out of date");
    let report = "\u{feff}<?xml version=\"1.0\" encoding=\"UTF-16\"?><testsuite><testcase name=\"é\"><failure/></testcase></testsuite>";
    machine.write("other.xml", report.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    machine.run(&["quality", "gate", "--junit", "other.xml"]).ended(1, "failed: é");
}

#[test]
fn a_failed_test_is_no_pass_whatever_the_script_makes_of_its_status() {
    let makefile = "test:\n\tpython3 -m unittest 2>&1 | cat\n";
    let machine =
        Machine::with(&[("cart.py", "TAX = 1\n"), ("test_cart.py", TEST), ("Makefile", makefile)]).committed();
    machine.pipe(patch("cart.py", "TAX = 1", "TAX = 0"), &["apply", "--yes"]).ended(1, "1 failed, though the command");
    machine.write("cart.py", "TAX = 0\n");
    machine.run(&["test"]).ended(1, "1 failed");
    machine.run(&["quality", "gate"]).ended(1, "failed: ");

    let noisy = TEST.replace("assert cart.TAX", "print('\\n--- FAIL: TestInner (0.00s)')");
    Machine::with(&[("cart.py", ""), ("test_cart.py", &noisy)]).run(&["test"]).ended(0, "1 passed");
}

#[test]
fn a_script_that_runs_failed_tests_again_passes_if_they_then_do() {
    let flaky = "import os, unittest\nclass T(unittest.TestCase):\n    def test_tax(self):\n        \
        again = os.path.exists('seen'); open('seen', 'w').close(); assert again\n";
    let with = |recipe: &str| {
        let makefile = format!("test:\n\t{recipe}\n");
        Machine::with(&[("test_cart.py", flaky), ("Makefile", &makefile)]).run(&["test"])
    };
    with("python3 -m unittest || python3 -m unittest").ended(0, "1 passed");
    with("for try in 1 2; do python3 -m unittest -v && break; done").ended(0, "1 passed");
    with("python3 -m unittest -v; true").ended(1, "1 failed, though the command");
}

#[test]
fn a_command_that_runs_nothing_is_no_pass() {
    let with = |file: (&str, &str)| Machine::with(&[("test/cart.test.js", ""), file]).run(&["test"]);
    with(("Makefile", "test:\n\t@echo 'not ok 1 cart'; false\n")).ended(1, "1 failed");
    with(("Makefile", "test:\n\t@echo 'ok 1 cart'\n")).ended(0, "1 passed");
    with(("Makefile", ".PHONY: test\ntest:\n")).ended(1, "no test ran, though test/cart.test.js");
    with(("package.json", r#"{"scripts": {"test": "echo none yet && exit 0"}}"#)).ended(1, "no test ran, though");
}

#[test]
fn narrowed_npm_tests_keep_the_posttest_script() {
    let machine = Machine::with(&[
        ("package.json", r#"{"scripts": {"test": "node --test", "posttest": "! grep TODO cart.js"}}"#),
        ("cart.js", "// done\n"),
        ("test/cart.test.js", "require('../cart');\n"),
        ("test/other.test.js", ""),
    ])
    .committed();
    machine.pipe(patch("cart.js", "// done", "// TODO"), &["apply", "--yes"]).ended(1, "1 of 2 test files");
    machine.pipe(patch("cart.js", "// done", "// fine"), &["apply", "--yes"]).ended(0, "Only the impacted tests ran");
    machine.run(&["test", "impacted", "--changed-from", "HEAD~"]).ended(0, "1 passed (impacted tests only)");
    machine.run(&["quality", "gate"]).ended(0, "impacted tests only");
}

#[test]
fn a_save_during_a_patchs_tests_runs_them_again() {
    let machine = Machine::with(&[("a", "old\n"), ("b", "good\n")]).committed();
    let meeting = machine.outside("meeting");
    std::fs::create_dir(&meeting).unwrap();
    let command = format!(
        "grep -q good b && cd {} && touch began && until test -e saved; do sleep 0.05; done",
        meeting.display()
    );
    let settings = format!("[test]\ncommand = {command:?}\n[sandbox]\nwritable = [{meeting:?}]");
    std::fs::write(machine.outside("galley/config.toml"), settings).unwrap();
    let mut apply = machine.command(&["apply", "--yes"]);
    let applying = std::thread::spawn(move || Ran::of(&mut apply, patch("a", "old", "new").as_bytes()));
    eventually("the tests have begun", || meeting.join("began").exists());
    machine.write("b", "bad\n");
    std::fs::write(meeting.join("saved"), "").unwrap();
    applying.join().unwrap().ended(1, "b changed while the tests ran");
    assert_eq!(machine.read("a"), "old\n");
}

#[test]
fn a_goals_tests_can_be_cancelled_after_a_message() {
    let turn = vec![Script::calls(&[edit("a", "old", "new")]), Script::text("Done.")];
    let machine = Machine::with(&[("a", "old\n"), ("Makefile", "test:\n\tsleep 600\n")]).committed().answering(turn);
    let terminal = machine.open(&["run", "--tui", "--goal", "go"]);
    terminal.wait_for("make -k test").keys("more").wait_for("more").keys("\r").keys("\x03").wait_for("cancelled");
}
