//! What small models get wrong in a call, and what is forgiven.

use serde_json::json;

use crate::config::ToolProfile;
use crate::draft::NoteKind;
use crate::protocol::ToolCall;
use crate::testing::server::{Script, edit, write_file};
use crate::testing::{Live, Scratch};
use crate::tools::{CallForm, Registry};

/// The file after the edit, or else what the model is told.
fn edited(text: &str, old: &str, new: &str) -> String {
    let live = Live::after_calls(Scratch::with(&[("a", text)]), "", &[edit("a", old, new)]);
    if live.state.draft.is_empty() { live.results().remove(0) } else { String::from_utf8(live.proposed("a")).unwrap() }
}

#[test]
fn an_edit_with_other_indentation_takes_the_files() {
    let nested = "def f():\n    if a:\n        b()\n    c()\n";
    for (text, old, new, after) in [
        (
            nested,
            "if a:\n    b()",
            "if a:\n    if z:\n        b()",
            "def f():\n    if a:\n        if z:\n            b()\n    c()\n",
        ),
        (
            nested,
            "  if a:\n    b()\n",
            "  if a:\n    for z in y:\n      b()\n",
            "def f():\n    if a:\n        for z in y:\n            b()\n    c()\n",
        ),
        (
            nested,
            "\n      if a:\n          b()\n",
            "\n      if z:\n          b()\n",
            "def f():\n    if z:\n        b()\n    c()\n",
        ),
        (nested, "if a:\nb()\nc()", "if a:\nz()\nc()", "def f():\n    if a:\n        z()\n    c()\n"),
        (nested, "if a:\n    b()\n", "", "def f():\n    c()\n"),
        ("f {\n\tx\n}\n", "f {\n    x", "f {\n    if y {\n        x\n    }", "f {\n\tif y {\n\t\tx\n\t}\n}\n"),
        ("\u{feff}a  \r\nb\r\nc", "a\nb ", "a\nx\ny", "\u{feff}a  \r\nx\r\ny\r\nc"),
    ] {
        assert_eq!(edited(text, old, new), after, "{old:?}");
    }
}

#[test]
fn an_edit_is_never_a_guess() {
    let twice = "  a\n  b\n    a\n    b\n";
    assert!(edited(twice, "a\nb", "c").contains("more than once in a (line 1, 3)"));
    assert!(edited("  x\n  x\n  x\n", "x\nx", "y").contains("more than once"));
    // Nothing says whether z() belongs inside the `if`.
    let nested = "if a:\n    b()\nc()\n";
    assert!(edited(nested, "if a:\nb()\nc()", "if a:\nb()\nz()\nc()").contains("from line 1:\nif a:\n    b()\nc()"));
    assert!(edited(nested, "\tb()", "\t\tb()").contains("The nearest text"));
    assert!(edited(nested, " \n \n", "x").contains("not found"));
}

#[test]
fn near_misses_run_as_they_were_meant() {
    let calls = [
        ("functions.ReadFile", json!({"filePath": "a", "offset": "2", "limit": 1.0})),
        ("str_replace", json!({"file": "a", "old_str": 30, "new_str": 60, "replaceAll": "True"})),
        ("write_fiel", json!({"arguments": "{'path': 'b', content: 'x\ny\n',}"})),
        ("todos", json!({"steps": "[\"one\"]"})),
    ];
    let live = Live::after_calls(Scratch::with(&[("a", "30\nsecond 30\nthird\n")]), "", &calls);
    assert!(live.results()[0].starts_with("second 30\n[That was lines 2-2"), "{:?}", live.results());
    assert_eq!((live.proposed("a"), live.proposed("b")), (b"60\nsecond 60\nthird\n".into(), b"x\ny\n".into()));
    assert_eq!(live.state.plan.len(), 1);
}

#[test]
fn the_policy_rules_on_the_repaired_call() {
    let call = ("bash", json!({"cmd": "echo ran", "network": "true"}));
    let live = Live::after_calls(Scratch::with(&[]), "[policy]\napproval = \"never\"", &[call]);
    assert!(live.results()[0].starts_with("Refused"), "{:?}", live.results());
}

#[test]
fn what_is_in_doubt_is_malformed() {
    let form = |name: &str, arguments: &str| {
        Registry::new(Default::default()).form_of(&ToolCall {
            id: String::new(),
            name: name.into(),
            arguments: arguments.into(),
        })
    };
    assert_eq!([form("list_dir", ""), form("read_file", r#"{"path": "a", "limit": null}"#)], [CallForm::Exact; 2]);
    assert_eq!([form("ls", "{}"), form("read_file", "```json\n{\"path\": \"a\"}}\n```")], [CallForm::Repaired; 2]);
    for (name, arguments) in [
        ("exit", "{}"),
        ("write_file", r#"{"path": "a", "content": "half of it"#),
        ("write_file", r#"{"path": "a", "content": "all of it?""#),
        ("write_file", r#"{"path": "a", "content": "print("hi")"}"#),
        ("write_file", r#"{"path": "a", "content": 1.50}"#),
        ("read_file", r#"{"file": "a", "filename": "b"}"#),
        ("read_file", r#"{"path": "a", "limit": "ten"}"#),
        ("read_file", r#"{"path": "a"}{"path": "b"}"#),
        ("grep", r#"{"pattern": "\bword\d"}"#),
    ] {
        assert_eq!(form(name, arguments), CallForm::Malformed, "{arguments}");
    }
}

#[test]
fn a_comment_in_place_of_code_is_flagged_and_no_mode_applies_it() {
    let whole = "def a():\n    return 1\n\ndef b():\n    return 2\n";
    let scripts = vec![
        Script::calls(&[write_file("m.py", "def a():\n    return 9\n\n# ... rest unchanged\n")]),
        Script::text("done"),
        Script::calls(&[write_file("m.py", &whole.replace('1', "9"))]),
    ];
    let mut live = Live::start(Scratch::with(&[("m.py", whole)]), "[policy]\napproval = \"auto-edit\"", scripts);
    live.ask("change a");
    assert!(live.results()[0].contains("line 4 of m.py is a comment in place of code"));
    assert_eq!((&live.change("m.py").notes[0].kind, live.scratch.read("m.py").as_str()), (&NoteKind::Elided, whole));
    live.ask("put it back");
    assert_eq!(live.scratch.read("m.py"), whole.replace('1', "9"));
}

#[test]
fn full_schemas_say_more_about_the_same_tools() {
    let lean = crate::session::built_in_tools(Default::default());
    let full = crate::session::built_in_tools(ToolProfile::Full);
    let additions: toml::Table = include_str!("../../../assets/prompts/full-schemas.toml").parse().unwrap();
    for (name, added) in &additions {
        let [lean, full] = [&lean, &full].map(|tools| tools.specs().iter().find(|spec| spec.name == *name).unwrap());
        assert_eq!(full.description, format!("{} {}", lean.description, added["advice"].as_str().unwrap()));
        assert_eq!(crate::tools::arguments::signature(lean), crate::tools::arguments::signature(full));
        assert!(
            full.parameters["properties"].as_object().unwrap().values().all(|schema| schema["description"].is_string())
        );
    }
    let live = Live::after_calls(Scratch::with(&[]), "[agent]\ntool_profile = \"Full\"", &[("list_dir", json!({}))]);
    assert!(live.server.requests()[0].1.contains("It shows one level"));
}
