//! A build cached from rejected lines never answers for the accepted ones, with real tools on a real stage.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::checks::{Scope, TestOutputReader, plan_tests};
use crate::config::{Folders, Settings};
use crate::stage::{Command, Stage, StageOptions, StageRole};
use crate::testing::{Scratch, layer};

type Files<'a> = &'a [(&'a str, Option<&'a str>)];

/// Tests each selection in turn on one stage, with no pause between, and gives the last one's output.
fn expect(scratch: &Scratch, rounds: &[(Files<'_>, bool)]) -> Vec<u8> {
    let options = StageOptions { settings: Settings::default(), folders: Folders::under(scratch.project.data.clone()) };
    let mut stage = Stage::open(&scratch.project, StageRole::Check, &options).unwrap();
    let mut output = Vec::new();
    for (round, (files, passes)) in rounds.iter().enumerate() {
        let layer = layer(files);
        let line = plan_tests(scratch.project.view(&layer), &options.settings.test, &[], Scope::All).unwrap().lines();
        // Settings of the outer build must not send this one's products elsewhere, or switch its cache off.
        let line = format!("unset CARGO_TARGET_DIR PYTHONDONTWRITEBYTECODE; {line}");
        output.clear();
        stage.show(&layer).unwrap();
        let command = Command::shell(&line, Duration::from_secs(120));
        let exit = stage.run(&command, &CancellationToken::new(), &mut |piece| output.extend_from_slice(piece));
        stage.collect().unwrap();
        assert_eq!(exit.unwrap().is_success(), *passes, "round {round}: {}", String::from_utf8_lossy(&output));
    }
    output
}

/// The tree fails, `cure` passes, and `other` fails. All three have the same size.
fn expect_no_stale_answer(scratch: &Scratch, name: &str, cure: &str, other: &str) -> Vec<u8> {
    let cure = [(name, Some(cure))];
    let other = [(name, Some(other))];
    expect(scratch, &[(&cure, true), (&[], false), (&cure, true), (&other, false), (&cure, true)])
}

fn passed(output: &[u8]) -> u64 {
    let mut reader = TestOutputReader::default();
    reader.push(output);
    reader.finish().counts().unwrap().passed
}

fn c_project() -> Scratch {
    Scratch::with(&[
        ("Makefile", "test: app\n\t./app\napp: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n"),
        (".gitignore", "app\n*.o\n"),
        ("main.c", "#include \"code.h\"\nint main(void) { return CODE - 0; }\n"),
        ("code.h", "#define CODE 1\n"),
    ])
}

#[test]
fn make_builds_again_after_an_edit_of_the_same_size() {
    let main = |less: u8| format!("#include \"code.h\"\nint main(void) {{ return CODE - {less}; }}\n");
    expect_no_stale_answer(&c_project(), "main.c", &main(1), &main(2));
}

#[test]
fn make_builds_again_though_the_makefile_misses_a_header() {
    expect_no_stale_answer(&c_project(), "code.h", "#define CODE 0\n", "#define CODE 2\n");
}

#[test]
fn make_does_not_link_a_rejected_new_file() {
    let call = ("main.c", Some("int zero(void);\nint main(void) { return zero(); }\n"));
    expect(&c_project(), &[(&[call, ("zero.c", Some("int zero(void) { return 0; }\n"))], true), (&[call], false)]);
}

#[test]
fn cargo_builds_again_after_an_edit_or_without_a_rejected_new_file() {
    let library = |code: u8| format!("#[test] fn zero() {{ assert_eq!({code}, 0); }}\n");
    let manifest = "[package]\nname = \"cart\"\nedition = \"2021\"\n[lib]\ndoctest = false\n";
    let scratch = Scratch::with(&[("Cargo.toml", manifest), ("src/lib.rs", &library(1))]);
    assert_eq!(passed(&expect_no_stale_answer(&scratch, "src/lib.rs", &library(0), &library(2))), 1);
    let call = ("src/lib.rs", Some("mod extra;\n"));
    expect(&scratch, &[(&[call, ("src/extra.rs", Some(&library(0)))], true), (&[call], false)]);
}

#[test]
fn python_compiles_again_after_an_edit_or_without_a_rejected_new_file() {
    let test = "import unittest, cart\nclass T(unittest.TestCase):\n  def test_zero(self): assert cart.CODE == 0\n";
    let scratch = Scratch::with(&[("tests/test_cart.py", test), ("cart.py", "CODE = 1\n")]);
    assert_eq!(passed(&expect_no_stale_answer(&scratch, "cart.py", "CODE = 0\n", "CODE = 2\n")), 1);
    let call = ("cart.py", Some("from extra import CODE\n"));
    expect(&scratch, &[(&[call, ("extra.py", Some("CODE = 0\n"))], true), (&[call], false)]);
}
