use serde_json::json;

use super::*;
use crate::protocol::Answer;
use crate::testing::server::{Script, shell};

const TESTS: &str = "[test]\ncommand = 'cat ../home/lib/code'";

/// A session whose user has a package, a diary and a key in their home folder.
fn start(scratch: Scratch, calls: &[(&str, serde_json::Value)], yes: bool) -> Live {
    for (name, text) in [
        ("lib/Cargo.toml", ""),
        ("lib/code", "of lib\n"),
        ("lib/.env", "A=s3cret"),
        ("diary", "s3cret"),
        (".ssh/id", "s3cret"),
    ] {
        scratch.write(&format!("../home/{name}"), text);
    }
    let home = scratch.at("../home").canonicalize().unwrap();
    Live::start_with(scratch, TESTS, vec![Script::calls(calls)], |setup| {
        setup.config.inputs.folders.home = Some(home);
        setup.config.inputs.folders.config.push("config");
        setup.yes = yes;
    })
}

fn questions(live: &Live) -> usize {
    live.records.iter().filter(|record| matches!(record.event, Event::Asked { .. })).count()
}

#[test]
fn one_answer_opens_a_package_to_commands_file_tools_and_tests_for_the_session() {
    let calls = [
        shell("echo >> runs; cat ~/lib/code"),
        shell("cat ~/lib/code"),
        ("read_file", json!({"path": "../home/lib/code"})),
        ("list_dir", json!({"path": "~/lib"})),
        ("read_file", json!({"path": "~/lib/.env"})),
        ("read_file", json!({"path": "~/.ssh/id"})),
    ];
    let mut live = start(Scratch::with(&[]), &calls, false);
    live.send(Request::Send("go".to_owned()));
    assert!(live.answer(Answer::Allow).subject.ends_with("/home/lib"));
    live.turn_end();
    let results = live.results();
    assert!(results[0].contains("Run it again") && live.proposed("runs") == b"\n", "{results:?}");
    assert!(
        results[1].starts_with("of lib") && results[2] == "of lib\n" && results[3].contains("lib/code"),
        "{results:?}"
    );
    assert!(results[4..].iter().all(|result| result.contains("hidden from you")), "{results:?}");
    assert!(live.test().passed && questions(&live) == 1);

    let mut live = start(live.close(), &[], false);
    live.send(Request::Test);
    live.answer(Answer::AllowForProject);
    live.told("Run it again");
    let mut live = start(live.close(), &[], false);
    assert!(live.test().passed && questions(&live) == 0);
}

#[test]
fn a_denied_path_is_not_asked_for_again() {
    let calls = [
        ("read_file", json!({"path": "~/diary"})),
        shell("cat ~/diary"),
        ("grep", json!({"pattern": "s", "path": "~/diary"})),
    ];
    let mut live = start(Scratch::with(&[]), &calls, false);
    live.send(Request::Send("go".to_owned()));
    live.answer(Answer::Deny);
    live.turn_end();
    let results = live.results();
    assert!(
        results.iter().all(|result| result.contains("chose to keep it") && !result.contains("s3cret")),
        "{results:?}"
    );
    assert_eq!((results.len(), questions(&live)), (3, 1));
}

#[test]
fn yes_opens_nothing_and_both_the_user_and_the_model_learn_the_setting() {
    let mut live = start(Scratch::with(&[]), &[shell("cat ~/diary")], true);
    live.send(Request::Send("go".to_owned()));
    live.told("readable = [");
    live.turn_end();
    let result = &live.results()[0];
    assert!(result.contains("readable = [") && !result.contains("s3cret") && questions(&live) == 0, "{result}");
}

#[test]
fn a_project_cannot_open_a_path_until_it_is_trusted() {
    let config = Scratch::with(&[(".galley/config.toml", "[sandbox]\nreadable = ['~']")]).config("");
    assert!(config.settings.sandbox.readable.is_empty() && config.trust.leaves_out("sandbox.readable"));
}
