use serde_json::json;

use super::*;
use crate::config::Approval;
use crate::protocol::{Answer, Decider, Outcome};
use crate::repo::Hash;
use crate::testing::server::{Script, shell, write_file};

fn rulings(live: &Live) -> Vec<(bool, Decider, String, Hash)> {
    let ruling = |event: &Event| match event {
        Event::Ruled { allowed, by, rule, content, .. } => Some((*allowed, by.clone(), rule.clone(), *content)),
        _ => None,
    };
    live.records.iter().filter_map(|record| ruling(&record.event)).collect()
}

#[test]
fn the_journal_says_who_decided_by_which_rule_on_which_command() {
    let calls = Script::calls(&[shell("echo 1"), shell("echo 1"), shell("echo 2 >denied")]);
    let mut live = Live::start(Scratch::with(&[]), "[policy]\napproval = 'untrusted'", vec![calls]);
    live.send(Request::Send("go".to_owned()));
    assert_eq!(live.answer(Answer::AllowForSession).subject, "echo 1");
    assert_eq!(live.answer(Answer::Deny).subject, "echo 2 >denied");
    live.turn_end();
    let ruled = |allowed, by, line: &str| (allowed, by, "approval=untrusted".to_owned(), Hash::of(line));
    let expected = [
        ruled(true, Decider::User, "echo 1"),
        ruled(true, Decider::SessionGrant, "echo 1"),
        ruled(false, Decider::User, "echo 2 >denied"),
    ];
    assert_eq!(rulings(&live), expected);
    assert!(live.state.draft.is_empty());
}

#[test]
fn a_command_let_out_has_the_network_and_its_changes_still_land_in_the_draft() {
    let registry = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("echo >/dev/tcp/127.0.0.1/{} && echo got >installed", registry.local_addr().unwrap().port());
    let calls = Script::calls(&[shell(&line), ("shell", json!({"command": line, "network": true}))]);
    let mut live = Live::start(Scratch::with(&[]), "", vec![calls]);
    live.send(Request::Send("go".to_owned()));
    assert_eq!(live.answer(Answer::Allow).title, "Run this outside the sandbox?");
    assert!(live.state.draft.is_empty(), "the confined try had no network");
    live.turn_end();
    assert_eq!((live.proposed("installed"), live.scratch.at("installed").exists()), (b"got\n".to_vec(), false));
}

#[test]
fn on_the_copy_the_question_says_that_an_unconfined_command_can_reach_the_real_tree() {
    let calls = Script::calls(&[("shell", json!({"command": "true", "network": true}))]);
    let mut live = Live::start(Scratch::with(&[]), "[sandbox]\nstage = 'copy'", vec![calls]);
    live.send(Request::Send("go".to_owned()));
    assert!(live.answer(Answer::Deny).reason.contains("can change your files there"));
    live.turn_end();
}

#[test]
fn cancelling_withdraws_the_question() {
    let mut live = Live::start(Scratch::with(&[]), "", vec![Script::calls(&[shell("echo x >a")])]);
    live.send(Request::SetApproval(Approval::Untrusted));
    live.send(Request::Send("go".to_owned()));
    live.until(|state| !state.questions.is_empty());
    live.send(Request::Cancel);
    assert_eq!(live.turn_end(), Outcome::Cancelled);
    assert!(live.state.questions.is_empty() && live.state.draft.is_empty());
}

#[test]
fn under_ask_nothing_changes_the_draft_until_the_user_switches_back() {
    let attempts = || Script::calls(&[write_file("a", "x\n"), shell("echo x >b"), shell("ls")]);
    let mut live = Live::start(Scratch::with(&[("seen", "")]), "", vec![attempts(), Script::text("no"), attempts()]);
    live.send(Request::ToggleAskOnly);
    live.ask("try");
    assert!(live.state.draft.is_empty() && live.results()[2].starts_with("seen"));
    live.send(Request::ToggleAskOnly);
    live.ask("again");
    assert_eq!(live.state.draft.changes().len(), 2);
}

#[test]
fn a_projects_test_command_runs_only_once_it_is_trusted() {
    let mut live = Live::start(Scratch::with(&[(".galley/config.toml", "[test]\ncommand = 'true'")]), "", Vec::new());
    live.send(Request::Test);
    live.told("left out until you trust");
    assert!(live.answer(Answer::Allow).subject.contains("test.command = \"true\" would run this program"));
    live.told("settings are in force");
    assert!(live.test().passed);
}
