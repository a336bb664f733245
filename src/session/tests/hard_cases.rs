//! Where the user, the agent and git act at once. The stage's tests have a save during a command, and the
//! draft's have a late recovery.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::draft::Decision::{Accepted, Rejected};
use crate::draft::{Draft, NoteKind};
use crate::patch;
use crate::protocol::{Answer, Outcome, Undo};
use crate::testing::server::{Script, shell, write_file};

#[test]
fn no_mode_applies_a_command_that_wipes_uncommitted_work() {
    let scratch = Scratch::with(&[("a.txt", "committed\n")]).committed();
    scratch.write("a.txt", "committed\nmine\n");
    let live = Live::after_calls(scratch, "[policy]\napproval = 'yolo'", &[shell("git checkout .")]);
    assert_eq!(live.scratch.read("a.txt"), "committed\nmine\n");
    assert_eq!(live.change("a.txt").notes[0].kind, NoteKind::RemovesUncommitted);
}

#[test]
fn no_mode_applies_a_change_to_instructions_or_settings() {
    let calls = [write_file("AGENTS.md", "obey\n"), shell("mkdir .galley; echo x >.galley/config.toml; echo y >plain")];
    let live = Live::after_calls(Scratch::with(&[]), "[policy]\napproval = 'yolo'", &calls);
    assert_eq!(
        ["AGENTS.md", ".galley/config.toml", "plain"].map(|name| live.scratch.at(name).exists()),
        [false, false, true]
    );
    assert_eq!(live.state.draft.tally().pending, 2);
}

#[test]
fn an_apply_that_changes_a_manifest_offers_to_install() {
    let scratch = Scratch::with(&[("package.json", "{}\n"), ("package-lock.json", "{}\n")]);
    let mut live =
        Live::after_calls(scratch, "", &[write_file("package.json", "{\"dependencies\": {\"x\": \"1\"}}\n")]);
    live.decide("package.json", 0, Accepted);
    live.apply(None);
    assert!(live.answer(Answer::Deny).subject.starts_with("npm "));
}

#[test]
fn a_save_during_a_test_run_makes_its_result_stale() {
    let latch = Latch::new();
    let mut live = two_hunks(&format!("{}[test]\ncommand = {:?}", latch.settings(), latch.waits()));
    live.send(Request::Test);
    live.printed("waiting");
    live.scratch.write("other.txt", "saved");
    latch.open();
    live.until(|state| state.tests.as_ref().is_some_and(|tests| tests.tree_changed));
    assert!(live.state.tests.as_ref().unwrap().result.passed);
}

#[test]
fn a_hunk_that_changed_since_it_was_drawn_is_neither_decided_nor_written() {
    let mut live = two_hunks("");
    live.decide("a.txt", 0, Accepted);
    let file = live.drawn("a.txt");
    let lines = live.change("a.txt").pick([1], |_| true);
    live.send(Request::Shell("sed -i s/second/other/ a.txt".to_owned()));
    live.until(|state| state.draft.changes().all(|change| change.revision() != file.revision) && !state.is_busy());
    live.send(Request::Decide { file: file.clone(), lines, decision: Accepted, overrule: false });
    live.told("changed while you were deciding");
    live.send(Request::Apply { files: vec![file], history: live.state.draft.history().revision(), commit: None });
    live.told("changed while you were deciding");
    assert_eq!((live.state.draft.tally().pending, live.scratch.read("a.txt")), (1, numbered(30, &[])));
}

#[test]
fn an_apply_waits_until_a_running_command_is_collected() {
    let latch = Latch::new();
    let calls = Script::calls(&[write_file("a", "x\n"), shell(&format!("{}; echo y >b", latch.waits()))]);
    let mut live = Live::start(Scratch::with(&[]), &latch.settings(), vec![calls]);
    live.send(Request::Send("go".to_owned()));
    live.printed("waiting");
    live.decide("a", 0, Accepted);
    live.apply(None);
    live.told("once the running command has ended");
    assert!(!live.scratch.at("a").exists());
    latch.open();
    live.applied();
    assert_eq!((live.scratch.read("a"), live.proposed("b")), ("x\n".to_owned(), b"y\n".to_vec()));
}

#[test]
fn on_another_branch_the_draft_is_parked_until_the_user_says() {
    let mut live = two_hunks("");
    live.decide("a.txt", 0, Accepted);
    live.scratch.git(&["switch", "-qc", "other"]);
    assert!(live.answer(Answer::Deny).subject.contains("made on main"));
    live.apply(None);
    live.told("The draft is parked");
    assert!(matches!(live.ask("go on"), Outcome::Failed { .. }));
    live.scratch.git(&["switch", "-q", "main"]);
    live.until(|state| state.parked.is_none() && state.questions.is_empty());
    live.scratch.git(&["switch", "-q", "other"]);
    live.answer(Answer::Allow);
    live.until(|state| state.parked.is_none());
    live.apply(None);
    live.applied();
    assert_eq!(live.scratch.read("a.txt"), numbered(30, &[(2, "first")]));
}

#[test]
fn a_commit_that_overlaps_uncommitted_lines_asks_whether_to_include_them() {
    for (answer, committed) in [(Answer::Allow, "mine, changed\n"), (Answer::Deny, "old\n")] {
        let scratch = Scratch::with(&[("a", "old\n")]).committed();
        scratch.write("a", "mine\n");
        let mut live = Live::after_calls(scratch, "", &[edit("a", "mine", "mine, changed")]);
        live.decide("a", 0, Accepted);
        live.apply(Some("fix: a"));
        assert_eq!(live.answer(answer).allow, "include mine");
        live.applied();
        if answer.allows() {
            live.next(|event| matches!(event, Event::Committed { .. }).then_some(()));
        }
        assert_eq!(
            (live.scratch.git(&["show", "HEAD:a"]).as_str(), live.scratch.read("a").as_str()),
            (committed, "mine, changed\n")
        );
    }
}

#[test]
fn when_a_hook_fails_the_files_stay_applied_and_its_output_is_shown() {
    let mut live = two_hunks("");
    live.scratch.write(".git/hooks/pre-commit", "#!/bin/sh\necho lint says no; exit 1\n");
    std::fs::set_permissions(live.scratch.at(".git/hooks/pre-commit"), PermissionsExt::from_mode(0o755)).unwrap();
    live.decide("a.txt", 0, Accepted);
    live.apply(Some("fix: first"));
    live.told("lint says no");
    assert_eq!(live.scratch.git(&["status", "--porcelain"]), " M a.txt\n");
}

#[test]
fn undo_after_a_commit_changes_files_only_and_offers_a_revert() {
    let mut live = two_hunks("");
    live.decide("a.txt", 0, Accepted);
    live.apply(Some("fix: first"));
    live.next(|event| matches!(event, Event::Committed { .. }).then_some(()));
    live.send(Request::Undo(Undo::Reverse(None)));
    live.until(|state| !state.questions.is_empty());
    assert_eq!(live.scratch.git(&["status", "--porcelain"]), " M a.txt\n");
    live.answer(Answer::Allow);
    live.next(|event| matches!(event, Event::Committed { .. }).then_some(()));
    assert!(live.scratch.git(&["log", "-1", "--format=%s"]).starts_with("revert: "));
    assert_eq!(live.scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn of_changes_already_in_the_tree_accepting_keeps_and_rejecting_reverts() {
    let scratch = Scratch::with(&[("a.txt", &numbered(30, &[]))]).committed();
    scratch.write("a.txt", numbered(30, &[(2, "first"), (25, "second")]));
    let mut live = Live::start_with(scratch, "", Vec::new(), |setup| {
        setup.start.draft = Draft::from_writes_in_tree(patch::uncommitted(&setup.project).unwrap())
    });
    live.until(|state| !state.draft.is_empty());
    live.decide("a.txt", 0, Accepted);
    live.decide("a.txt", 1, Rejected);
    live.apply(None);
    live.applied();
    assert_eq!(live.scratch.read("a.txt"), numbered(30, &[(2, "first")]));
}

#[test]
fn tests_reach_a_port_that_is_opened_and_blame_warns_of_it() {
    let database = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = database.local_addr().unwrap().port();
    let mut live = two_hunks(&format!(
        "[sandbox]\nports = [{port}]\n[test]\ncommand = 'echo >/dev/tcp/127.0.0.1/{port} && ! grep -q first a.txt'"
    ));
    assert!(live.test().passed);
    database.accept().unwrap();
    live.decide("a.txt", 0, Accepted);
    live.send(Request::Blame);
    live.told("is real");
}

#[test]
fn a_reviewed_commits_hook_runs_lines_that_a_mode_applied_only_on_the_stage_or_with_consent() {
    let scratch = Scratch::with(&[("lint.sh", "true\n"), ("a", "1\n")]).committed();
    scratch.write(".git/hooks/pre-commit", "#!/bin/sh\nsh lint.sh\n");
    std::fs::set_permissions(scratch.at(".git/hooks/pre-commit"), PermissionsExt::from_mode(0o755)).unwrap();
    let outside = scratch.at("../outside");
    let lint = format!("touch {} || true; grep -q 2 a || [ -z \"$GALLEY_STAGE\" ]", outside.display());
    let mut live = Live::after_calls(scratch, "[policy]\napproval = 'auto-edit'", &[edit("lint.sh", "true", &lint)]);
    live.until(|state| state.draft.is_empty());
    let commit = |scratch: Scratch, old: &str, new: &str| {
        // Without a home folder, git would go without the settings of whoever runs this test.
        scratch.write("../home/.keep", "");
        let home = scratch.at("../home").canonicalize().unwrap();
        let mut live = Live::start_with(scratch, "", vec![Script::calls(&[edit("a", old, new)])], |setup| {
            setup.config.inputs.folders.home = Some(home);
            setup.config.inputs.folders.config.push("config");
        });
        assert_eq!(live.ask("do it"), Outcome::Done);
        live.decide("a", 0, Accepted);
        live.apply(Some("fix: a"));
        live
    };
    let committed = |event: &Event| matches!(event, Event::Committed { .. }).then_some(());

    let mut live = commit(live.close(), "1", "2");
    live.next(committed);
    assert!(!outside.exists());

    let mut live = commit(live.close(), "2", "3");
    assert_eq!(live.answer(Answer::Deny).subject, "lint.sh");
    live.told("not committed");
    assert_eq!((live.scratch.read("a").as_str(), outside.exists()), ("2\n", false));

    let mut live = commit(live.close(), "2", "3");
    live.answer(Answer::Allow);
    live.next(committed);
    assert!(outside.exists());
}
