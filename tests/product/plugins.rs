//! WASM plugins.

use std::fs;

use serde_json::json;

use crate::extensions::{heard, trust, unapplied, with_example};
use crate::machine::{Machine, Ran};
use crate::mcp_server::Client;
use crate::server::Script;

fn compile(machine: &Machine) {
    let mut clang = machine.program("clang");
    clang.current_dir(machine.at(".galley/plugins/stamp")).args([
        "--target=wasm32-wasi",
        "stamp.c",
        "-o",
        "stamp.wasm",
    ]);
    Ran::of(&mut clang, b"").ended(0, "");
}

#[test]
fn echo_sum_parses_and_adds_for_every_kind_of_caller() {
    let machine = Machine::with(&[]).answering(vec![Script::calls(&[("plugin__echo_sum", json!({"a": 20, "b": 22}))])]);
    machine.run(&["plugin", "example"]).ended(0, "Created");
    machine.run(&["plugin", "example"]).ended(1, "exists");
    let sum = |payload: &str| machine.pipe(payload, &["plugin", "invoke", "--id", "echo_sum"]);
    let sums = [
        (r#"{"a": 1, "b": 2}"#, "3"),
        (r#"{"b": 0.2, "a": 0.1}"#, "0.3"),
        (r#"{"a": -100.05, "b": 0}"#, "-100.05"),
        (r#"{"x": {"a": 9}, "y": "\"a\": 9", "a": 5, "b": -5}"#, "0"),
    ];
    for (payload, total) in &sums {
        sum(payload).ended(0, &format!("{{\"sum\":{total}}}\n"));
    }
    sum(r#"{"a": 1}"#).ended(1, "must be numbers");
    sum(r#"{"a": 1, "b": "2"}"#).ended(1, "must be numbers");
    sum("[1").ended(64, "one JSON object");
    assert_eq!(fs::read_dir(machine.outside("galley/cache/plugins")).unwrap().count(), 1, "it is compiled once");

    machine.run(&["exec", "add"]).ended(0, "ok");
    assert!(heard(&machine).ends_with(r#"{"sum":42}"#));
    let invocation = json!({"id": "echo_sum", "payload": {"a": 2, "b": 2}});
    assert_eq!(Client::of(&machine, &["--yes"]).call("plugin.invoke", invocation)["result"], json!({"sum": 4}));
}

#[test]
fn a_devit_manifest_works_through_its_link() {
    let manifest = "id = \"sum\"\r\nname = \"Echo Sum\"\r\nwasm = \"sum.wat\"\r\nversion = \"0.1.0\"\r\nallowed_dirs = []\r\nenv = []\r\n";
    let machine = Machine::with(&[
        (".devit/plugins/sum/devit-plugin.toml", manifest),
        (".devit/plugins/sum/sum.wat", include_str!("../../assets/echo_sum/echo_sum.wat")),
        (".devit/plugins/out/devit-plugin.toml", "id = 'out'\nwasm = 'x'\nallowed_dirs = ['a/../..']"),
    ]);
    machine.run(&["links", machine.outside("bin").to_str().unwrap()]).ended(0, "");
    let link = |arguments: &[&str]| {
        Ran::of(
            machine.program(machine.outside("bin/devit-plugin").to_str().unwrap()).args(arguments),
            br#"{"a":1,"b":2}"#,
        )
    };
    link(&["invoke", "--id", "sum"]).ended(2, "until you trust");
    link(&["invoke", "--manifest", ".devit/plugins/sum/devit-plugin.toml"]).ended(2, "until you trust");
    trust(&machine);
    link(&["invoke", "--id", "sum"]).ended(0, r#"{"sum":3}"#);
    let listed = link(&["list"]).ended(0, "is outside the project").json().remove(0);
    assert_eq!((&listed[0]["version"], listed.as_array().unwrap().len()), (&json!("0.1.0"), 1));
}

#[test]
fn what_a_compiled_plugin_writes_comes_up_for_review() {
    let machine = with_example(".galley/plugins/stamp").answering(vec![Script::calls(&[("plugin__stamp", json!({}))])]);
    compile(&machine);
    assert_eq!(unapplied(&machine, &["exec", "go", "--trust"]), json!(["docs/VERSION"]));
    let invoke = ["plugin", "invoke", "--id", "stamp", "--trust"];
    machine.pipe("{}", &invoke).ended(2, "galley resume");
    assert!(!machine.at("docs").exists());
    machine.pipe("{}", &[&invoke[..], &["--yes", "--stage", "copy"]].concat()).ended(0, "stamped");
    assert_eq!(machine.read("docs/VERSION"), "1.2.0\n");
}

#[test]
fn a_compiled_plugin_reaches_nothing_beyond_its_folders_even_unconfined() {
    let machine = with_example(".galley/plugins/stamp").with_variable("OTHER", "x");
    for name in ["docs/own", "private", "../home/private"] {
        machine.write(name, "text");
    }
    std::os::unix::fs::symlink(machine.outside("home"), machine.at("docs/link")).unwrap();
    let paths = [
        "docs/own",
        "private",
        "docs/../private",
        "docs/link/private",
        machine.outside("home/private").to_str().unwrap(),
    ]
    .map(str::to_owned);
    let tries =
        paths.map(|path| format!(r#"printf("%d,%d,", !!fopen("{path}", "r"), !!fopen("{path}", "a"));"#)).concat();
    let source = format!(
        "#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ printf(\"[\"); {tries} printf(\"%d]\", !!getenv(\"OTHER\")); }}"
    );
    machine.write(".galley/plugins/stamp/stamp.c", source);
    compile(&machine);
    let invoke = || machine.pipe("{}", &["plugin", "invoke", "--id", "stamp", "--trust", "--no-sandbox"]);
    invoke().ended(0, "[1,1,0,0,0,0,0,0,0,0,0]");
    machine.write(
        ".galley/plugins/stamp/galley-plugin.toml",
        "id = 'stamp'\nwasm = 'stamp.wasm'\nallowed_dirs = ['docs/link']",
    );
    invoke().ended(1, "leads out of the project");
}

#[test]
fn limits_hold_against_a_plugin_that_loops_grows_or_floods() {
    let machine = Machine::with(&[("../bad/galley-plugin.toml", "id = 'bad'\nwasm = 'bad.wat'")]);
    let flood = "(i32.store (i32.const 4) (i32.const 60000)) (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))";
    let bodies = [
        ("(br $again)".to_owned(), "2", 124, "time limit of 2 s"),
        ("(drop (memory.grow (i32.const 100))) (br $again)".to_owned(), "60", 1, "memory limit of 256 MiB"),
        (format!("{flood} (br $again)"), "60", 1, "output limit"),
        (String::new(), "60", 1, "child_invalid_json"),
        ("unreachable".to_owned(), "60", 1, "the plugin failed"),
    ];
    for (body, secs, code, words) in bodies {
        let import =
            r#"(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))"#;
        machine.write(
            "../bad/bad.wat",
            format!(r#"(module {import} (memory (export "memory") 1) (func (export "_start") (loop $again {body})))"#),
        );
        machine
            .pipe("{}", &["plugin", "invoke", "--manifest", "../bad/galley-plugin.toml", "--timeout-secs", secs])
            .ended(code, words);
    }
}
