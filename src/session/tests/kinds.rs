//! A session's kind and its modes are in the journal, and outlast a failure, a resume and new settings.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::apply::undo;
use crate::config::Approval;
use crate::draft::Decision::Accepted;
use crate::error::ErrorCode;
use crate::protocol::{Answer, Outcome, RequestId, SessionKind};
use crate::testing::server::{Script, shell, write_file};

const YOLO: &str = "[policy]\napproval = 'yolo'";

fn goal_session(settings: &str) -> Live {
    let scripts = vec![Script::calls(&[write_file("a", "x\n")])];
    Live::start_with(Scratch::with(&[]).committed(), settings, scripts, |setup| {
        setup.start.kind = SessionKind::Goal { goal: "the goal".to_owned() };
        setup.start.runs_checks = true;
    })
}

/// The approval mode, and whether `/ask` is on. Switching `/ask` twice makes the session announce both.
fn modes(live: &mut Live) -> (Approval, bool) {
    live.request(Request::ToggleAskOnly).unwrap();
    live.request(Request::ToggleAskOnly).unwrap();
    let guards = live.state.guards.as_ref().unwrap();
    (guards.approval, guards.ask_only)
}

#[test]
fn a_goals_tests_hold_up_neither_a_message_nor_a_cancel() {
    let mut live = goal_session("[test]\ncommand = 'echo waiting; sleep 600'");
    live.printed("waiting");
    assert_eq!(live.ask("more"), Outcome::Done);
    live.request(Request::Cancel).unwrap();
    live.until(|state| !state.is_busy());
}

#[test]
fn a_goal_that_is_applied_while_its_command_runs_is_recorded() {
    let latch = Latch::new();
    let scripts = vec![Script::calls(&[write_file("a", "x\n"), shell(&latch.waits())])];
    let mut live = Live::start_with(Scratch::with(&[]), &latch.settings(), scripts, |setup| {
        setup.start.kind = SessionKind::Goal { goal: "the goal".to_owned() };
    });
    live.printed("waiting");
    live.decide("a", 0, Accepted);
    live.apply(None);
    live.told("Applying once");
    latch.open();
    live.until(|state| state.kind == SessionKind::Chat);
    assert_eq!(live.scratch.read("a"), "x\n");
    assert_eq!(live.scratch.read("update_plan.yaml").matches("the goal").count(), 1);
}

#[test]
fn a_resumed_goal_is_applied_by_no_mode_and_is_recorded_once() {
    let mut live = goal_session(YOLO);
    live.reply(RequestId::OPEN).unwrap();
    let mut live = reopened(live, YOLO);
    assert_eq!(live.ask("go on"), Outcome::Done);
    assert!(!live.scratch.at("a").exists());

    live.decide("a", 0, Accepted);
    live.apply(None);
    live.until(|state| state.kind == SessionKind::Chat);
    assert_eq!(live.scratch.read("update_plan.yaml").matches("the goal").count(), 1);
}

#[test]
fn a_goal_whose_files_are_written_but_not_committed_is_recorded_as_failed() {
    let mut live = goal_session("");
    live.reply(RequestId::OPEN).unwrap();
    live.scratch.write(".git/hooks/pre-commit", "#!/bin/sh\nexit 1\n");
    std::fs::set_permissions(live.scratch.at(".git/hooks/pre-commit"), PermissionsExt::from_mode(0o755)).unwrap();
    live.decide("a", 0, Accepted);
    let commit = live.apply(Some("feat: a"));
    assert_eq!(live.reply(commit).unwrap_err().code, ErrorCode::GitCommitFailed);
    let plan = live.scratch.read("update_plan.yaml");
    assert!(plan.contains("the goal") && plan.contains("failed"), "{plan}");
}

#[test]
fn an_undo_is_still_one_after_a_failed_try_and_a_resume() {
    let mut live = two_hunks("");
    live.decide("a.txt", 0, Accepted);
    live.apply(None);
    live.applied();
    let scratch = live.close();
    let (undone, draft) = undo::draft_for(&scratch.project, None).unwrap();
    let mut live = Live::start_with(scratch, "", Vec::new(), |setup| {
        setup.start.kind = SessionKind::Undo { apply: undone.id };
        setup.start.draft = draft;
    });
    live.reply(RequestId::OPEN).unwrap();
    live.decide("a.txt", 0, Accepted);
    let lock = lock_applies(&live.scratch);
    let first_try = live.apply(None);
    live.send(Request::Cancel);
    assert_eq!(live.reply(first_try).unwrap_err().code, ErrorCode::Cancelled);
    drop(lock);

    let mut live = reopened(live, "");
    let second_try = live.apply(None);
    live.reply(second_try).unwrap();
    assert_eq!(undo::history(&live.scratch.project)[0].undoes, Some(undone.id));
    assert_eq!(live.state.kind, SessionKind::Chat);
}

#[test]
fn stricter_modes_survive_trust_a_switch_and_a_restart() {
    let mut other = Live::start(Scratch::with(&[]), YOLO, Vec::new());
    other.ask("hello");
    let other_id = other.state.session.clone();
    let mut live = Live::start(other.close(), YOLO, Vec::new());
    live.send(Request::SetApproval(Approval::Untrusted));
    live.send(Request::ToggleAskOnly);

    live.scratch.write(".galley/config.toml", "[test]\ncommand = 'true'");
    live.send(Request::Trust);
    live.answer(Answer::Allow);
    live.told("settings are in force");
    assert_eq!(modes(&mut live), (Approval::Untrusted, true));

    live.request(Request::Resume(other_id.clone())).unwrap();
    assert_eq!(modes(&mut live), (Approval::Untrusted, true));
    assert_eq!(live.state.session, other_id);

    assert_eq!(modes(&mut reopened(live, YOLO)), (Approval::Untrusted, true));
}

#[test]
fn a_restart_does_not_bring_back_a_looser_mode() {
    let mut live = two_hunks("");
    live.request(Request::SetApproval(Approval::Yolo)).unwrap();
    assert_eq!(modes(&mut reopened(live, "")), (Approval::OnRequest, false));
}
