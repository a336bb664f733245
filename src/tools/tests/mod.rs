mod repairs;
mod secrets;

use serde_json::{Value, json};

use crate::journal::Item;
use crate::protocol::StepStatus;
use crate::testing::server::{Script, edit, shell, write_file};
use crate::testing::{Live, Scratch, numbered};

fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({"path": path}))
}

/// Makes the calls, and checks that each result has the words beside it.
#[track_caller]
fn expect(scratch: Scratch, cases: &[((&str, Value), &str)]) -> Live {
    let live = Live::after_calls(scratch, "", &cases.iter().map(|(call, _)| call.clone()).collect::<Vec<_>>());
    assert_eq!(live.results().len(), cases.len());
    for (result, (call, words)) in live.results().iter().zip(cases) {
        assert!(result.contains(words), "{call:?} gave {result:?}");
    }
    live
}

#[test]
fn every_tool_sees_the_draft_over_the_tree() {
    let live = expect(
        Scratch::with(&[("src/a.py", "x = 1\n"), ("gone.py", "x = 0\n")]),
        &[
            (edit("src/a.py", "1", "2"), "Edited src/a.py at line 1."),
            (write_file("src/new/b.py", "x = 3\n"), "Created"),
            (shell("rm gone.py; cat src/a.py src/new/b.py"), "x = 2\nx = 3\n[exit code 0]"),
            (read("./src/a.py"), "x = 2\n"),
            (read("gone.py"), "does not exist"),
            (("list_dir", json!({"path": "src"})), "src/a.py\nsrc/new/"),
            (
                ("apply_patch", json!({"patch": "--- a/src/a.py\n+++ b/src/a.py\n@@\n-x = 2\n+x = 4\n"})),
                "Patched src/a.py.",
            ),
            (("grep", json!({"pattern": "x = "})), ""),
            (("glob", json!({"pattern": "*.py"})), ""),
        ],
    );
    assert_eq!(live.results()[7..], ["src/a.py:1:x = 4\nsrc/new/b.py:1:x = 3", "src/a.py\nsrc/new/b.py"]);
    assert_eq!((live.scratch.read("src/a.py").as_str(), live.scratch.at("gone.py").exists()), ("x = 1\n", true));
}

#[test]
fn a_mistake_goes_back_with_the_way_to_try_again() {
    let live = expect(
        Scratch::with(&[("cart.py", "def total():\n    return 1\nx\nx\n"), ("logo.png", "\0\x01")]),
        &[
            (("launch_rocket", json!({})), "The tools are: read_file, edit"),
            (("edit", json!({"path": "cart.py"})), r#"Call edit again with {"path": string, "old_string": string"#),
            (read("carts.py"), "Did you mean cart.py?"),
            (edit("cart.py", "def total():\n    return 2", "y"), "from line 1:\ndef total():\n    return 1"),
            (edit("cart.py", "x\n", "y\n"), "more than once in cart.py (line 3, 4)"),
            (read("logo.png"), "binary file"),
            (read("."), "is a folder"),
        ],
    );
    assert!(live.state.draft.is_empty());
}

#[test]
fn no_path_leads_out_of_the_project_or_into_git() {
    let scratch = Scratch::with(&[("a", ""), ("../outside.txt", "private")]);
    std::os::unix::fs::symlink("..", scratch.at("up")).unwrap();
    std::os::unix::fs::symlink(".git", scratch.at("inner")).unwrap();
    let outside = scratch.at("../outside.txt").canonicalize().unwrap();
    let names =
        ["../outside.txt", "up/outside.txt", outside.to_str().unwrap(), ".git/config", "inner/config", ".GIT/hooks/x"];
    let mut calls: Vec<_> =
        names.iter().flat_map(|name| [read(name), write_file(name, "x"), edit(name, "private", "x")]).collect();
    calls.extend([("grep", json!({"pattern": "private", "path": "up"})), ("list_dir", json!({"path": ".."}))]);
    let live = Live::after_calls(scratch.committed(), "", &calls);
    let succeeded = |item: &Item| matches!(item, Item::Call(call) if call.result.as_ref().unwrap().ok);
    assert!(!live.state.entries.iter().any(|entry| succeeded(&entry.item)), "{:#?}", live.results());
    assert!(live.state.draft.is_empty());
}

#[test]
fn endings_marks_odd_bytes_and_modes_survive_an_edit() {
    let scratch =
        Scratch::with(&[("dos.txt", "\u{feff}a\r\nb\r\nc"), ("whole.txt", "\u{feff}a\r\nb\r\n"), ("run.sh", "a\n")]);
    scratch.write("latin.txt", b"caf\xe9\nb\n");
    std::fs::set_permissions(scratch.at("run.sh"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let calls = [
        edit("dos.txt", "a\nb\n", "a\nx\ny\n"),
        write_file("whole.txt", "a\nz\n"),
        edit("latin.txt", "b", "c"),
        write_file("run.sh", "b\n"),
    ];
    let live = Live::after_calls(scratch, "", &calls);
    assert_eq!(live.proposed("dos.txt"), "\u{feff}a\r\nx\r\ny\r\nc".as_bytes());
    assert_eq!(live.proposed("whole.txt"), "\u{feff}a\r\nz\r\n".as_bytes());
    assert_eq!(live.proposed("latin.txt"), b"caf\xe9\nc\n");
    assert!(live.change("run.sh").proposed.as_ref().unwrap().mode.is_executable());
}

#[test]
fn long_output_is_cut_for_the_model_and_whole_in_the_store() {
    let live = expect(
        Scratch::with(&[("long.txt", &numbered(9_000, &[]))]),
        &[(shell("cat long.txt"), "bytes cut from the middle"), (read("long.txt"), "For more, use offset")],
    );
    let Some(Item::Call(call)) =
        live.state.entries.iter().map(|entry| &entry.item).find(|item| matches!(item, Item::Call(_)))
    else {
        panic!()
    };
    let result = call.result.as_ref().unwrap();
    assert!(result.text.starts_with("line 1\n") && result.text.contains("line 9000\n") && result.text.len() < 25_000);
    assert_eq!(
        std::fs::read_to_string(live.scratch.project.store().path(result.output.unwrap())).unwrap(),
        numbered(9_000, &[])
    );
}

#[test]
fn a_100_mb_file_is_refused_with_another_way_to_read_it() {
    let scratch = Scratch::with(&[]);
    std::fs::File::create(scratch.at("huge.log")).unwrap().set_len(100_000_000).unwrap();
    expect(scratch, &[(read("huge.log"), "Use shell with head"), (edit("huge.log", "a", "b"), "MiB")]);
}

#[test]
fn what_a_command_writes_to_ignored_paths_is_readable_and_not_proposed() {
    let live = expect(
        Scratch::with(&[(".gitignore", "out/\n")]),
        &[(shell("mkdir out; echo built >out/log"), "exit code 0"), (read("out/log"), "built")],
    );
    assert!(live.state.draft.is_empty() && !live.scratch.at("out").exists());
    assert_eq!(live.state.not_proposed, (vec![crate::testing::path("out")], 1));
}

#[test]
fn todos_fill_the_plan() {
    let live = expect(
        Scratch::with(&[]),
        &[(("todos", json!({"todos": [{"text": "a", "status": "completed"}, "b"]})), "1 of 2 done")],
    );
    assert_eq!(
        live.state.plan.iter().map(|step| step.status).collect::<Vec<_>>(),
        [StepStatus::Done, StepStatus::Pending]
    );
}

#[test]
fn a_secret_reaches_neither_the_model_nor_the_journal_and_is_never_overwritten() {
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let scratch = Scratch::with(&[("app.py", &format!("KEY = '{token}'\nDEBUG = 1\n")), (".env", "DB_PASS=hunter2\n")]);
    let live = expect(
        scratch,
        &[
            (read("app.py"), "KEY = '[REDACTED]'"),
            (shell("head -c 20 app.py; sleep 0.1; tail -c +21 app.py; cat .env"), "KEY = '[REDACTED]'"),
            (("grep", json!({"pattern": "KEY|DB"})), "[REDACTED]"),
            (read(".env"), "DB_PASS=galley_stand_in_"),
            (write_file("app.py", "KEY = '[REDACTED]'\nDEBUG = 0\n"), "must not be written"),
            (edit("app.py", "DEBUG = 1", "DEBUG = 0"), "Edited"),
        ],
    );
    let journal = std::fs::read_to_string(crate::journal::newest_session(&live.scratch.project).unwrap().1).unwrap();
    for text in [journal, live.server.requests().pop().unwrap().1] {
        assert!(!text.contains(&token[8..]) && !text.contains("hunter2"));
    }
    assert_eq!(live.proposed("app.py"), format!("KEY = '{token}'\nDEBUG = 0\n").as_bytes());
}

#[test]
fn a_file_written_from_an_old_reading_does_not_undo_a_save() {
    let scripts = vec![
        Script::calls(&[read("a")]),
        Script::text("read"),
        Script::calls(&[write_file("a", &numbered(20, &[(1, "agent")]))]),
    ];
    let mut live = Live::start(Scratch::with(&[("a", &numbered(20, &[]))]), "", scripts);
    live.ask("read");
    live.scratch.write("a", numbered(20, &[(20, "mine")]));
    live.ask("write");
    assert_eq!(live.proposed("a"), numbered(20, &[(1, "agent"), (20, "mine")]).as_bytes());
}
