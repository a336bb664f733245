//! What the auto modes, the agent and the user make of a change that the draft does not hold.

use serde_json::{Value, json};

use crate::draft::{Decision, NoteKind};
use crate::journal::{newest_session, read_state};
use crate::protocol::{Outcome, Request};
use crate::testing::server::{Script, edit, shell, write_file};
use crate::testing::{Live, Scratch, path};

const AUTO: &str = "[policy]\napproval = \"auto-edit\"";

fn write(name: &str) -> (&'static str, Value) {
    write_file(name, "new\n")
}

fn project() -> Scratch {
    Scratch::with(&[(".gitignore", "*.yml\n*.log\nout/\n"), ("a", "the only line\n")]).committed()
}

fn flags(live: &Live, name: &str) -> Vec<NoteKind> {
    live.change(name).notes.iter().map(|note| note.kind.clone()).collect()
}

#[test]
fn no_mode_applies_a_draft_that_lacks_source_until_a_person_has() {
    let turns = [vec![shell("mv a all; truncate -s 33M all"), write("b")], vec![write("c")], vec![write("d")]];
    let scripts = turns.iter().flat_map(|calls| [Script::calls(calls), Script::text("done")]).collect();
    let mut live = Live::start(project(), AUTO, scripts);
    assert_eq!([live.ask("one"), live.ask("two")], [Outcome::Done, Outcome::Done]);
    assert!(live.results()[0].contains("Dropped, not in the draft: all: it is 34 MB"), "{:?}", live.results());
    assert_eq!((live.state.draft.changes().len(), live.scratch.at("b").exists()), (3, false));

    live.decide("a", 0, Decision::Rejected);
    live.decide("b", 0, Decision::Accepted);
    live.decide("c", 0, Decision::Accepted);
    let (_, journal) = newest_session(&live.scratch.project).unwrap();
    assert_eq!(read_state(&journal, &live.scratch.project).unwrap().0.dropped_source(), ["all"]);
    live.apply(None);
    live.applied();
    live.ask("three");
    assert_eq!(live.scratch.read("d"), "new\n");
}

#[test]
fn a_new_ignored_file_holds_nothing_up_and_can_be_taken() {
    let line = "echo port > new.yml; echo x > tmp.yml; echo x > run.log; echo b > b";
    let mut live = Live::after_calls(project(), AUTO, &[shell(line), shell("rm tmp.yml")]);
    assert!(live.results()[0].contains("new.yml, tmp.yml: git ignores"), "{:?}", live.results());
    let named: Vec<&str> = live.state.dropped.iter().map(|dropped| dropped.path.as_str()).collect();
    assert_eq!((named, live.scratch.read("b").as_str()), (vec!["new.yml"], "b\n"));
    live.send(Request::Take("new.yml".to_owned()));
    live.told("new.yml is in the draft");
    assert_eq!((live.proposed("new.yml"), live.state.dropped.len()), (b"port\n".to_vec(), 0));
    live.send(Request::Take("none.yml".to_owned()));
    live.told("has no ignored file");
}

#[test]
fn local_settings_and_half_a_move_wait_for_a_person() {
    let scratch = project();
    scratch.write("local.yml", "the port is 1\n");
    let calls = [shell("sed -i s/1/2/ local.yml; mv a b"), shell("mkdir out; cp b out/"), shell("rm b")];
    let live = Live::after_calls(scratch, AUTO, &calls);
    assert!(flags(&live, "local.yml").contains(&NoteKind::Ignored));
    assert_eq!(flags(&live, "a"), [NoteKind::MovedAway { to: "out/b".to_owned() }]);
}

#[test]
fn the_agent_is_told_why_the_rename_of_an_ignored_file_waits() {
    let scratch = project();
    scratch.write("local.yml", "the port is 1\n");
    let live = Live::after_calls(scratch, AUTO, &[shell("mv local.yml local.conf")]);
    assert!(live.results()[0].contains("The change to local.yml waits for the user"), "{:?}", live.results());
}

#[test]
fn a_move_by_way_of_an_ignored_folder_is_a_rename() {
    let live = Live::after_calls(project(), AUTO, &[shell("mkdir out; mv a out/"), shell("mv out/a b")]);
    assert!(live.state.draft.is_empty() && live.state.dropped.is_empty() && !live.scratch.at("a").exists());
    assert_eq!(live.scratch.read("b"), "the only line\n");
}

#[test]
fn replacing_an_unread_untracked_file_waits_for_a_person() {
    let scratch = project();
    for name in ["unread", "read", "shown"] {
        scratch.write(name, format!("my {name} notes\n"));
    }
    let read = ("read_file", json!({"path": "read"}));
    let calls = [read, shell("cat shown"), write("unread"), write("read"), write("shown"), write("a")];
    let live = Live::after_calls(scratch, AUTO, &calls);
    assert_eq!(live.state.draft.changes().map(|change| change.path.clone()).collect::<Vec<_>>(), [path("unread")]);
    assert_eq!(flags(&live, "unread"), [NoteKind::ReplacesUnread]);
}

#[test]
fn ignoring_a_large_new_file_lifts_the_hold() {
    let calls = [shell("truncate -s 33M program; echo b > b"), shell("echo program >> .gitignore")];
    assert_eq!(Live::after_calls(project(), AUTO, &calls).scratch.read("b"), "b\n");
}

#[test]
fn an_edit_starts_from_the_ignored_file_that_a_command_wrote() {
    let calls = [shell("echo port 1 > new.yml"), edit("new.yml", "port 1", "port 2")];
    assert_eq!(Live::after_calls(project(), "", &calls).proposed("new.yml"), b"port 2\n");
}

#[test]
fn a_file_waits_with_the_flagged_file_that_its_lines_moved_to() {
    let moved = format!("def the_moved_function():\n    return 'ghp_{}'\n", "a1B2".repeat(9));
    let scratch = Scratch::with(&[("from.py", &format!("import os\n{moved}"))]).committed();
    let live = Live::after_calls(scratch, AUTO, &[shell("tail -2 from.py > to.py; sed -i 2,3d from.py; echo b > b")]);
    assert_eq!((live.state.draft.changes().len(), live.scratch.read("b").as_str()), (2, "b\n"));
    assert!(live.scratch.read("from.py").contains("the_moved_function"));
}

#[test]
fn a_patch_that_deletes_an_unread_untracked_file_waits_for_a_person() {
    let scratch = project();
    for name in ["unread", "quoted"] {
        scratch.write(name, format!("my {name} notes\n"));
    }
    let patches = [
        "*** Begin Patch\n*** Delete File: unread\n*** Delete File: a\n*** End Patch",
        "--- a/quoted\n+++ /dev/null\n@@ -1 +0,0 @@\n-my quoted notes\n",
    ];
    let calls = patches.map(|patch| ("apply_patch", json!({"patch": patch})));
    let live = Live::after_calls(scratch, &format!("{AUTO}\n[agent]\ntool_profile = \"full\""), &calls);
    assert_eq!(flags(&live, "unread"), [NoteKind::ReplacesUnread]);
    assert_eq!(["unread", "quoted", "a"].map(|name| live.scratch.at(name).exists()), [true, false, false]);
}

#[test]
fn a_named_file_is_proposed_once_an_edit_stops_git_ignoring_it() {
    let calls = [shell("mkdir out; echo x = 1 > out/util.py"), edit(".gitignore", "out/\n", "")];
    assert_eq!(Live::after_calls(project(), AUTO, &calls).scratch.read("out/util.py"), "x = 1\n");
}
