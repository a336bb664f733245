//! The handle's promises: each request is answered, waiting work holds up nothing else, and a panic is a failure.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::draft::Decision::Accepted;
use crate::error::ErrorCode;
use crate::journal::{path_of, read_state};
use crate::protocol::{Drawn, Level, Outcome, Reply, RequestId};
use crate::session::Update;
use crate::session::parts::SessionParts;
use crate::session::workflows::{review, turn};
use crate::testing::server::{Script, shell, write_file};

fn errors(live: &Live) -> Vec<&str> {
    let notices = live.records.iter().filter_map(|record| match &record.event {
        Event::Notice { level: Level::Error, text } => Some(text.as_str()),
        _ => None,
    });
    notices.collect()
}

fn await_busy(live: &mut Live, busy: bool) {
    while !matches!(live.next_update(), Update::Busy(now) if now == busy) {}
}

#[test]
fn two_sessions_share_a_process_and_a_project_and_nothing_else() {
    let latch = Latch::new();
    let calls = Script::calls(&[write_file("first", "1\n"), shell(&latch.waits())]);
    let mut first = Live::start(Scratch::with(&[]), &latch.settings(), vec![calls]);
    let slow_turn = first.send(Request::Send("go".to_owned()));
    first.printed("waiting");

    let calls = Script::calls(&[shell("ls >second")]);
    let mut second = Live::start_with(Scratch::with(&[]), "", vec![calls], |setup| {
        setup.project = first.scratch.project.clone();
        setup.session = SessionFile::new(&setup.project);
    });
    assert_eq!(second.ask("go"), Outcome::Done);
    second.decide("second", 0, Accepted);
    let apply = second.apply(None);
    second.reply(apply).unwrap();
    second.request(Request::Cancel).unwrap();
    drop(second);
    assert_eq!(first.scratch.read("second"), "second\n", "the first session's draft was not in sight");

    latch.open();
    first.reply(slow_turn).unwrap();
    assert_eq!(first.state.last_outcome, Some(Outcome::Done));
    assert_eq!((first.proposed("first"), first.state.draft.changes().len()), (b"1\n".to_vec(), 1));
}

#[test]
fn a_refusal_is_only_a_reply_and_an_error_is_in_chat_too() {
    let mut live = Live::start(Scratch::with(&[]), "", Vec::new());
    live.reply(RequestId::OPEN).unwrap();
    assert_eq!(live.request(Request::SendReview).unwrap_err().code, ErrorCode::NotNow);
    assert!(errors(&live).is_empty());

    let failure = live.request(Request::Export("missing/folder/a.md".to_owned())).unwrap_err();
    assert_eq!((failure.code, errors(&live)), (ErrorCode::Failed, vec![failure.message.as_str()]));
}

#[test]
fn a_panic_ends_its_turn_or_fails_its_request_and_the_session_goes_on() {
    let panics = Arc::new(AtomicBool::new(true));
    let switch = panics.clone();
    let model = Calling(move || {
        assert!(!switch.load(Ordering::Relaxed), "the cause");
        vec![write_file("a", "x\n")]
    });
    let scratch = Scratch::with(&[]).committed();
    let mut live = Live::start_with(scratch, "[commit]\nuse_model = true", Vec::new(), |setup| {
        setup.model = Some(Arc::new(model));
    });
    let failure = live.ask("go").failure().unwrap();
    assert!(failure.code == ErrorCode::Internal && failure.message.contains("the cause"), "{failure:?}");
    assert!(!live.state.is_busy());

    panics.store(false, Ordering::Relaxed);
    assert_eq!(live.ask("again"), Outcome::Done);
    live.decide("a", 0, Accepted);
    panics.store(true, Ordering::Relaxed);
    assert_eq!(live.request(Request::SuggestCommitMessage).unwrap_err().code, ErrorCode::Internal);
    assert!(errors(&live).iter().any(|error| error.contains("the cause")));
    let apply = live.apply(None);
    live.reply(apply).unwrap();
    assert_eq!(live.scratch.read("a"), "x\n");
}

#[test]
fn an_apply_that_waits_for_another_galley_holds_back_nothing_and_can_be_cancelled() {
    let mut live = two_hunks("");
    live.decide("a.txt", 0, Accepted);
    let lock = lock_applies(&live.scratch);
    let apply = live.apply(None);
    let lines = live.change("a.txt").pick([1], |_| true);
    live.told("Waiting for another apply");
    live.request(Request::Comment { file: live.drawn("a.txt"), lines, text: "why?".to_owned() }).unwrap();
    live.request(Request::Send("meanwhile, see @a.txt".to_owned())).unwrap();
    assert!(matches!(live.request(Request::ShowStats), Ok(Reply::Stats(stats)) if stats.turns == 2));
    let (saved, _) = read_state(&path_of(&live.scratch.project, &live.state.session), &live.scratch.project).unwrap();
    assert!(saved.conversation.iter().any(|message| message.text().contains("meanwhile")));
    assert!(!live.has_reply(apply));

    live.send(Request::Cancel);
    assert_eq!(live.reply(apply).unwrap_err().code, ErrorCode::Cancelled);
    assert_eq!((live.change("a.txt").notes.len(), live.state.draft.tally().accepted), (1, 1));
    drop(lock);
    assert_eq!(live.close().read("a.txt"), numbered(30, &[]));
}

#[test]
fn a_commits_hook_holds_back_neither_a_comment_nor_a_command() {
    let mut live = two_hunks("");
    let latch = Latch::new();
    live.scratch.write(".git/hooks/pre-commit", format!("#!/bin/sh\n{}\n", latch.waits()));
    std::fs::set_permissions(live.scratch.at(".git/hooks/pre-commit"), PermissionsExt::from_mode(0o755)).unwrap();
    live.decide("a.txt", 0, Accepted);
    let commit = live.apply(Some("fix: first"));
    live.applied();
    let lines = live.change("a.txt").pick([0], |_| true);
    live.request(Request::Comment { file: live.drawn("a.txt"), lines, text: "why?".to_owned() }).unwrap();
    live.request(Request::Shell("true".to_owned())).unwrap();
    assert!(!live.has_reply(commit));
    latch.open();
    live.reply(commit).unwrap();
    assert_eq!(live.scratch.git(&["log", "-1", "--format=%s"]), "fix: first\n");
}

#[test]
fn a_hunk_that_is_rejected_while_its_apply_waits_is_not_written() {
    for commit in [None, Some("fix: first")] {
        let latch = Latch::new();
        let mut live = two_hunks(&latch.settings());
        live.send(Request::Shell(latch.waits()));
        live.printed("waiting");
        live.decide("a.txt", 0, Accepted);
        let apply = live.apply(commit);
        live.told("Applying once");
        live.decide("a.txt", 0, crate::draft::Decision::Rejected);
        latch.open();
        assert_eq!(live.reply(apply).unwrap_err().code, ErrorCode::DraftChanged);
        assert_eq!(live.scratch.read("a.txt"), numbered(30, &[]));
        assert_eq!(live.scratch.git(&["rev-list", "--count", "HEAD"]), "1\n");
    }
}

#[test]
fn work_without_events_is_announced_as_busy() {
    let mut live = two_hunks("");
    live.decide("a.txt", 0, Accepted);
    live.request(Request::Send(String::new())).unwrap();
    let _lock = lock_applies(&live.scratch);
    live.apply(None);
    await_busy(&mut live, true);
    assert!(!live.state.is_busy());
    live.send(Request::Cancel);
    await_busy(&mut live, false);
}

#[test]
fn quitting_finishes_an_apply_but_does_not_wait_for_a_lock() {
    let mut live = two_hunks("");
    live.decide("a.txt", 0, Accepted);
    live.apply(None);
    assert_eq!(live.close().read("a.txt"), numbered(30, &[(2, "first")]));

    let mut live = two_hunks("");
    live.decide("a.txt", 0, Accepted);
    let _lock = lock_applies(&live.scratch);
    live.apply(None);
    live.send(Request::Send("not lost".to_owned()));
    let live = reopened(live, "");
    assert_eq!(live.state.draft.tally().accepted, 1);
    let was_sent = live.state.conversation.iter().any(|message| message.text().contains("not lost"));
    assert!(was_sent || live.state.queued_messages().eq(["not lost"]));
}

#[test]
fn an_unanswered_offer_holds_up_no_commit_and_is_withdrawn_on_quitting() {
    let scratch = Scratch::with(&[("requirements.txt", "one==1\n")]).committed();
    let calls = [edit("requirements.txt", "1", "2"), write_file("z", "z\n")];
    let mut live = Live::after_calls(scratch, "", &calls);
    for name in ["requirements.txt", "z"] {
        live.decide(name, 0, Accepted);
        let commit = live.apply(Some("fix: one"));
        live.reply(commit).unwrap();
        live.request(Request::Cancel).unwrap();
        assert_eq!(live.state.questions.len(), 1);
    }
    assert_eq!(live.scratch.git(&["rev-list", "--count", "HEAD"]), "3\n");
    let journal = path_of(&live.scratch.project, &live.state.session);
    let scratch = live.close();
    assert!(read_state(&journal, &scratch.project).unwrap().0.questions.is_empty());
}

#[test]
fn a_message_right_after_clear_starts_the_new_conversation() {
    let mut live = two_hunks("");
    live.send(Request::Clear);
    assert_eq!(live.ask("afresh"), Outcome::Done);
    let sent = live.server.last_messages().concat();
    assert!(sent.contains("afresh") && !sent.contains("do it"), "{sent}");
}

#[test]
fn workflows_run_without_an_actor_or_a_server() {
    let scratch = Scratch::with(&[]);
    let setup = setup_with_model(&scratch, "", Arc::new(Calling(|| vec![write_file("a", "x\n")])));
    let parts = SessionParts::open(setup, Box::new(drop));
    turn::propose(parts.agent_context(), "go", &CancellationToken::new()).unwrap();
    let draft = &parts.workspace.draft;
    let drawn = |change: &Arc<crate::draft::Change>| Drawn { path: change.path.clone(), revision: change.revision() };
    review::accept_pending(draft, &draft.snapshot().changes().map(drawn).collect::<Vec<_>>(), None).unwrap();
    assert_eq!(draft.snapshot().tally().accepted, 1);
    parts.close();
}

#[test]
fn a_cancel_ends_the_wait_for_the_memorys_lock() {
    let scratch = Scratch::with(&[]);
    scratch.project.prepare_data().unwrap();
    let lock = File::create(scratch.project.data.join("recall.lock")).unwrap();
    lock.lock().unwrap();
    let remember = ("memory", serde_json::json!({"action": "add", "text": "the tests need a database"}));
    let mut live = Live::start(scratch, "", vec![Script::calls(&[remember])]);
    live.send(Request::Send("go".to_owned()));
    live.next(|event| matches!(event, Event::CallStarted { .. }).then_some(()));
    live.send(Request::Cancel);
    assert_eq!(live.turn_end(), Outcome::Cancelled);
    assert!(!live.scratch.at("recall.md").exists());
}

#[test]
fn a_message_with_an_attachment_does_not_wait_for_the_agents_command() {
    let latch = Latch::new();
    let script = Script::calls(&[crate::testing::server::shell(&latch.waits())]);
    let mut live = Live::start(Scratch::with(&[("a.txt", "its text\n")]), &latch.settings(), vec![script]);
    live.send(Request::Send("go".to_owned()));
    live.printed("waiting");
    live.send(Request::Send("see @a.txt".to_owned()));
    live.until(|state| state.queued_messages().next().is_some());
    assert_eq!(live.state.queue[0], Block::file_note("a.txt", "The user attached a.txt:\nits text\n"));
    latch.open();
    assert_eq!(live.turn_end(), Outcome::Done);
}

#[test]
fn a_resumed_session_knows_which_lines_of_a_commands_result_are_galleys() {
    let mut live = two_hunks("");
    live.request(Request::Shell("echo one; echo two".to_owned())).unwrap();
    let live = reopened(live, "");
    let status_lines = live.state.entries.iter().rev().find_map(|entry| match &entry.item {
        crate::journal::Item::Call(call) => call.result.as_ref()?.status_lines,
        _ => None,
    });
    assert_eq!((live.results().pop().unwrap().as_str(), status_lines), ("one\ntwo\n[exit code 0]", Some(1)));
}
