use serde_json::{Value, json};

use super::*;
use crate::protocol::Outcome;
use crate::testing::server::{Script, shell, write_file};

#[test]
fn the_first_request_is_small_and_each_later_one_only_appends() {
    let scripts = vec![
        Script::calls(&[write_file("a", "x\n"), shell("ls")]),
        Script::text("one"),
        Script::status(500, "", "down"),
    ];
    let mut live = Live::start(Scratch::with(&[]).committed(), "", scripts);
    for text in ["hi", "fails", "again"] {
        live.ask(text);
    }
    let bodies: Vec<String> = live.server.requests().into_iter().map(|(_, body)| body).collect();
    assert!(bodies[0].len() <= 6_000, "{} bytes", bodies[0].len());
    assert_eq!(bodies.len(), 4);
    for pair in bodies.windows(2) {
        assert!(pair[1].starts_with(pair[0].strip_suffix("]}").unwrap()));
    }
}

#[test]
fn a_message_typed_meanwhile_reaches_the_agent_at_its_next_step() {
    let latch = Latch::new();
    let mut live = Live::start(Scratch::with(&[]), &latch.settings(), vec![Script::calls(&[shell(&latch.waits())])]);
    live.send(Request::Send("start".to_owned()));
    live.printed("waiting");
    live.send(Request::Send("use tabs".to_owned()));
    live.until(|state| state.queued_messages().count() == 1);
    latch.open();
    assert_eq!(live.turn_end(), Outcome::Done);
    assert_eq!((live.server.requests().len(), live.server.last_messages().pop().unwrap().as_str()), (2, "use tabs"));
}

#[test]
fn cancelling_keeps_the_draft_and_a_conversation_that_goes_on() {
    let calls = Script::calls(&[write_file("a", "x\n"), shell("echo waiting; sleep 600"), write_file("b", "never\n")]);
    let mut live =
        Live::start(Scratch::with(&[]), "", vec![calls, Script::deltas(&[json!({"content": "Half a"})]).stalling()]);
    live.send(Request::Send("start".to_owned()));
    live.printed("waiting");
    live.send(Request::Cancel);
    assert_eq!(live.turn_end(), Outcome::Cancelled);
    live.send(Request::Send(String::new()));
    live.until(|state| state.streaming == "Half a");
    live.send(Request::Cancel);
    assert_eq!(live.turn_end(), Outcome::Cancelled);

    assert_eq!(live.ask("go on"), Outcome::Done);
    assert_eq!(live.state.draft.changes().len(), 1);
    let request: Value = serde_json::from_str(&live.server.requests()[2].1).unwrap();
    let roles: Vec<&str> =
        request["messages"].as_array().unwrap().iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "tool", "tool", "assistant", "user"]);
}

#[test]
fn max_turns_ends_a_runaway_turn() {
    let scripts = (0..9).map(|step| Script::calls(&[write_file("a", &step.to_string())])).collect();
    let mut live = Live::start(Scratch::with(&[]), "[agent]\nmax_turns = 3", scripts);
    assert_eq!(live.ask("go"), Outcome::MaxTurns { limit: 3 });
    assert_eq!((live.server.requests().len(), live.proposed("a")), (3, b"2".to_vec()));
}

#[test]
fn a_failed_request_loses_neither_the_message_nor_the_draft() {
    let cut_short = Script::deltas(&[
        json!({"tool_calls": [{"index": 0, "function": {"name": "shell", "arguments": "{\"command\": \"rm"}}]}),
    ]);
    let scripts =
        vec![Script::status(401, "", "{\"error\": \"bad key\"}"), Script::calls(&[write_file("a", "x\n")]), cut_short];
    let mut live = Live::start(Scratch::with(&[]), "", scripts);
    assert!(live.ask("my request").problem().unwrap().contains("401: bad key. Check the key"));
    assert!(live.ask("").problem().unwrap().contains("cut short"));
    assert_eq!(live.ask(""), Outcome::Done);
    assert_eq!(live.server.last_messages()[1..], ["my request", "", "Created a."]);
    assert_eq!(live.proposed("a"), b"x\n");
}

#[test]
fn without_a_model_the_session_opens_says_how_to_get_one_and_keeps_the_message() {
    let mut live = Live::start_with(Scratch::with(&[]), "", Vec::new(), |setup| {
        setup.config.settings.backend = Default::default()
    });
    assert!(live.ask("hello").problem().unwrap().contains("Ollama"));
    assert!(live.state.model_advice.is_some());
    assert_eq!(live.state.queued_messages().collect::<Vec<_>>(), ["hello"]);
}
