use super::*;
use crate::draft::Decision::{Accepted, Rejected};
use crate::draft::Tally;
use crate::protocol::{Outcome, Undo};
use crate::testing::server::{Script, write_file};

#[test]
fn a_sent_review_tells_the_agent_and_only_new_lines_are_pending_afterwards() {
    let first = Script::calls(&[edit("a.txt", "line 2\n", "first\n"), edit("a.txt", "line 25\n", "second\n")]);
    let scripts = vec![first, Script::text("done"), Script::calls(&[edit("a.txt", "line 25\n", "better\n")])];
    let mut live = Live::start(Scratch::with(&[("a.txt", &numbered(30, &[]))]), "", scripts);
    live.ask("go");
    live.decide("a.txt", 0, Accepted);
    live.decide("a.txt", 1, Rejected);
    live.send(Request::Comment {
        file: live.drawn("a.txt"),
        lines: live.change("a.txt").pick([1], |_| true),
        text: "too vague".to_owned(),
    });
    live.send(Request::SendReview);
    assert_eq!(live.turn_end(), Outcome::Done);
    let told = live.server.last_messages().into_iter().find(|message| message.contains("too vague")).unwrap();
    assert!(told.to_lowercase().contains("rejected") && told.contains("second"), "{told}");
    assert_eq!(live.state.draft.tally(), Tally { accepted: 1, pending: 1, rejected: 0 });
    assert_eq!(live.proposed("a.txt"), numbered(30, &[(2, "first"), (25, "better")]).as_bytes());
}

#[test]
fn tests_see_the_accepted_lines_only_and_go_stale_with_the_selection() {
    let mut live = two_hunks("[test]\ncommand = 'grep -q first a.txt && ! grep -q second a.txt'");
    assert!(!live.test().passed);
    live.decide("a.txt", 0, Accepted);
    live.until(|state| state.tests.as_ref().unwrap().selection_changed);
    assert!(live.test().passed);
    live.scratch.write("other.txt", "saved");
    live.until(|state| state.tests.as_ref().unwrap().tree_changed);
}

#[test]
fn a_pass_for_one_hunk_is_not_shown_for_another_with_the_same_text() {
    let twice = |text| numbered(30, &[(2, text), (25, text)]);
    let scratch = Scratch::with(&[("a.txt", &twice("old"))]);
    let line = "sed -i.bak s/old/new/ a.txt; rm a.txt.bak";
    let mut live = Live::after_calls(scratch, "[test]\ncommand = 'true'", &[crate::testing::server::shell(line)]);
    live.decide("a.txt", 0, Accepted);
    assert!(live.test().passed);
    live.decide("a.txt", 1, Accepted);
    live.decide("a.txt", 0, crate::draft::Decision::Rejected);
    live.catch_up();
    assert!(live.state.tests.as_ref().unwrap().selection_changed);
}

#[test]
fn a_failing_run_has_its_counts_and_names_and_blame_finds_the_hunk() {
    let tests = "import unittest, m\nclass T(unittest.TestCase):\n    def test_a(self): assert m.A\n    def test_b(self): assert m.B\n";
    let scratch = Scratch::with(&[("test_m.py", tests), ("m.py", &format!("A = 1\n{}B = 1\n", "#\n".repeat(20)))]);
    let mut live = Live::after_calls(scratch, "", &[edit("m.py", "A = 1", "A = 2"), edit("m.py", "B = 1", "B = 0")]);
    live.send(Request::AcceptPending { files: vec![live.drawn("m.py")], history: None });
    let result = live.test();
    assert_eq!(result.summary, "1 failed, 1 passed");
    assert!(result.failing[0].contains("test_b"));
    live.send(Request::Blame);
    let blamed = live.next(|event| if let Event::Blamed { hunk, .. } = event { Some(hunk.clone()) } else { None });
    assert_eq!(blamed.unwrap().index, 1);
}

#[test]
fn the_users_own_command_sees_the_draft_and_its_changes_join_it() {
    let mut live = two_hunks("");
    live.send(Request::Shell("grep -c -e first -e second a.txt > count".to_owned()));
    live.until(|state| state.draft.changes().len() == 2);
    assert_eq!((live.proposed("count"), live.scratch.at("count").exists()), (b"2\n".to_vec(), false));
}

#[test]
fn a_commit_holds_the_accepted_lines_and_the_project_journal_records_each_step() {
    let mut live = two_hunks("");
    live.scratch.write("a.txt", numbered(30, &[(14, "mine")]));
    live.until(|state| {
        state
            .draft
            .changes()
            .any(|change| change.base.as_ref().unwrap().bytes().ends_with(numbered(30, &[(14, "mine")]).as_bytes()))
    });
    live.decide("a.txt", 0, Accepted);
    live.apply(Some("fix: first"));
    live.next(|event| matches!(event, Event::Committed { .. }).then_some(()));
    assert_eq!(live.scratch.git(&["show", "HEAD:a.txt"]), numbered(30, &[(2, "first")]));
    assert_eq!(live.scratch.read("a.txt"), numbered(30, &[(2, "first"), (14, "mine")]));
    assert_eq!(live.state.draft.tally().pending, 1);

    live.send(Request::Undo(Undo::Reverse(None)));
    live.applied();
    assert_eq!(live.scratch.read("a.txt"), numbered(30, &[(14, "mine")]));
    let kind = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap()["event"]["type"].clone();
    assert_eq!(
        live.scratch.read(".galley/journal.jsonl").lines().map(kind).collect::<Vec<_>>(),
        ["applied", "committed", "applied"]
    );
}

#[test]
fn a_save_on_the_same_lines_is_a_conflict_that_takes_a_choice() {
    let mut live = two_hunks("");
    live.scratch.write("a.txt", numbered(30, &[(2, "mine")]));
    live.told("Your save overlaps the draft in a.txt");
    live.send(Request::AcceptPending { files: vec![live.drawn("a.txt")], history: None });
    live.until(|state| state.draft.tally().accepted == 1);
    live.apply(None);
    live.applied();
    assert_eq!(live.scratch.read("a.txt"), numbered(30, &[(2, "mine"), (25, "second")]));
    assert!(live.change("a.txt").has_conflict(0));
}

#[test]
fn auto_edit_applies_all_but_a_hunk_that_adds_a_secret() {
    let secret = format!("key = 'ghp_{}'\n", "a1B2c3D4e5F6".repeat(3));
    let live = Live::after_calls(
        Scratch::with(&[]),
        "[policy]\napproval = 'auto-edit'",
        &[write_file("a", "x\n"), write_file("b", &secret)],
    );
    assert_eq!((live.scratch.read("a").as_str(), live.scratch.at("b").exists()), ("x\n", false));
    assert_eq!(live.change("b").notes[0].kind, crate::draft::NoteKind::Secret);
}

#[test]
fn an_apply_stops_once_if_an_ignored_folder_has_changed_since_the_pass() {
    an_apply_stops_once_after_an_edit_to("gen/api/client.py");
}

#[test]
fn an_apply_stops_once_if_an_installed_package_was_edited_since_the_pass() {
    an_apply_stops_once_after_an_edit_to("node_modules/left/lib/index.js");
}

fn an_apply_stops_once_after_an_edit_to(file: &str) {
    let scratch = Scratch::with(&[(".gitignore", "gen/\n"), (file, "old\n")]);
    let calls = [crate::testing::server::write_file("a.txt", "new\n")];
    let settings = &format!("[test]\ncommand = 'grep -q old {file}'");
    let scripts = vec![crate::testing::server::Script::calls(&calls)];
    // Unattended, there is no watcher whose first report could find the change before the apply does.
    let mut live = Live::start_with(scratch, settings, scripts, |setup| setup.attended = false);
    live.ask("do it");
    live.decide("a.txt", 0, Accepted);
    // The job looks at the tree once more after it has recorded the result, so this waits for its reply.
    live.request(Request::Test).unwrap();
    assert!(live.state.tests.as_ref().unwrap().result.passed);
    live.scratch.write(file, "regenerated\n");
    live.apply(None);
    live.told("have changed since the tests passed");
    assert!(live.state.tests.as_ref().unwrap().tree_changed && !live.scratch.at("a.txt").exists());
    live.apply(None);
    live.applied();
    assert_eq!(live.scratch.read("a.txt"), "new\n");
}
