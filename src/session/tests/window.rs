//! A long conversation in a small window, and an agent that goes round in circles.

use serde_json::json;

use crate::draft::Decision;
use crate::journal::{Item, read_state};
use crate::protocol::{CompactionMethod, ContextPart, Event, Outcome, Reply, Request};
use crate::testing::server::{Script, edit, shell};
use crate::testing::{Live, Scratch, numbered, small_window};

fn methods(live: &Live) -> Vec<CompactionMethod> {
    let method =
        |event: &Event| if let Event::Compacted { compaction } = event { Some(compaction.method) } else { None };
    live.records.iter().filter_map(|record| method(&record.event)).collect()
}

fn in_small_window(settings: &str, turns: usize) -> (Live, small_window::Tally) {
    let scratch = Scratch::with(&[("AGENTS.md", "Indent with four spaces.")]);
    let (server, tally) = small_window::start();
    for (name, text) in &small_window::files() {
        scratch.write(name, text);
    }
    let config =
        scratch.config(&format!("[backend]\nbase_url = {:?}\nmodel = \"m\"\nretries = 0\n{settings}", server.url));
    let mut live = Live::start_with(scratch, "", Vec::new(), |setup| setup.config = config);
    for turn in 1..=turns {
        let request =
            if turn == 1 { "Audit the billing modules.".to_owned() } else { format!("Now look at part {turn}.") };
        assert_eq!(live.ask(&request), Outcome::Done, "turn {turn}");
        if turn == 3 {
            let file = live.drawn("notes.txt");
            let lines = live.change("notes.txt").pick([0], |_| true);
            live.send(Request::Comment { file, lines, text: "never touch the notes".to_owned() });
            live.next(|event| matches!(event, Event::DraftChanged { .. }).then_some(()));
            live.decide("notes.txt", 0, Decision::Rejected);
            live.send(Request::SendReview);
            assert_eq!(live.turn_end(), Outcome::Done);
        }
    }
    let tally = std::mem::take(&mut *tally.lock().unwrap());
    for words in
        ["Audit the billing modules.", "+an unwanted line", "never touch the notes", "Indent with four spaces."]
    {
        assert!(tally.last_request.contains(words), "{words} is lost from {}", tally.last_request);
    }
    (live, tally)
}

#[test]
fn two_thousand_turns_fit_in_8192_tokens_and_keep_the_task_and_a_rejection() {
    let (live, tally) = in_small_window("context_window = 8192", 2_000);
    let methods = methods(&live);
    assert_eq!((tally.rejected, tally.rewritten), (0, methods.len()));
    assert!(
        [CompactionMethod::Pruned, CompactionMethod::Summarised, CompactionMethod::Fallback]
            .iter()
            .all(|method| methods.contains(method))
    );
}

#[test]
fn an_overflow_reveals_a_window_that_the_server_did_not_state() {
    let (live, tally) = in_small_window("", 60);
    assert!((1..=3).contains(&tally.rejected) && live.state.window().is_some(), "{} rejected", tally.rejected);
    let project = &live.scratch.project;
    let session = &live.state.session;
    let (reopened, problems) = read_state(&crate::journal::path_of(project, session), project).unwrap();
    assert_eq!((&reopened.conversation, problems), (&live.state.conversation, Vec::new()));
    assert!(matches!(&reopened.entries[0].item, Item::User(text) if text == "Audit the billing modules."));
}

#[test]
fn a_message_too_large_for_the_window_fails_once_and_blocks_nothing() {
    let (mut live, _) = in_small_window("context_window = 8192", 4);
    assert!(
        matches!(live.ask(&"word ".repeat(9_000)), Outcome::Failed { error, .. } if error.contains("no longer fits"))
    );
    assert_eq!(live.ask("Something smaller, then."), Outcome::Done);
}

#[test]
fn compact_summarises_on_request_and_context_shows_the_result() {
    let scripts =
        vec![Script::calls(&[("read_file", json!({"path": "a"}))]), Script::text("seen"), Script::text("SUMMARY")];
    let mut live = Live::start(Scratch::with(&[("a", &numbered(300, &[]))]), "", scripts);
    live.send(Request::Compact(String::new()));
    live.told("nothing to compact");
    live.ask("read a");
    live.send(Request::Compact("the numbering".to_owned()));
    assert_eq!(live.ask("next"), Outcome::Done);
    assert!(live.server.requests()[2].1.contains("take care over this: the numbering"));
    let sent = live.server.last_messages().concat();
    assert!(
        sent.contains("SUMMARY") && sent.contains("<message>read a</message>") && !sent.contains("line 150"),
        "{sent}"
    );
    let Ok(Reply::Context(usage)) = live.request(Request::ShowContext) else { panic!() };
    for wanted in [ContextPart::ToolSchemas, ContextPart::Summary] {
        assert!(usage.parts.iter().any(|(part, tokens)| *part == wanted && *tokens > 0), "{usage:?}");
    }
}

/// How many of `steps`, repeated, were made before the turn ended, and what ended it.
fn circling(steps: &[(&str, serde_json::Value)]) -> (usize, String) {
    let scripts = steps.iter().cycle().take(30).map(|step| Script::calls(std::slice::from_ref(step))).collect();
    let mut live = Live::start(Scratch::with(&[("a", "one\n"), ("b", "two\n")]), "", scripts);
    let problem = live.ask("go").problem().unwrap_or_default();
    assert_eq!(live.server.last_messages().concat().contains("You keep"), !problem.is_empty());
    (live.results().len(), problem)
}

#[test]
fn each_kind_of_loop_gets_a_nudge_and_then_a_stop() {
    let read = |path: &str| ("read_file", json!({"path": path}));
    let misses: Vec<_> = (0..30).map(|number| edit("a", &format!("absent {number}"), "x")).collect();
    let loops = [
        (&[read("a")][..], "the same read_file call"),
        (&[read("a"), read("b")], "the same 2 calls"),
        (&[edit("a", "one", "1"), edit("a", "1", "one")], "changing a back and forth"),
        (&misses, "the same error from edit"),
    ];
    for (steps, words) in loops {
        let (made, problem) = circling(steps);
        assert!(made < 10 && problem.contains(words), "{made} calls: {problem}");
    }
}

#[test]
fn running_the_tests_again_after_a_change_is_no_loop() {
    let failing = shell("echo 'FAILED: the very same assertion as before'; false");
    let steps: Vec<_> =
        (0..15).flat_map(|number| [edit("a", "one", &format!("one {number}")), failing.clone()]).collect();
    assert_eq!(circling(&steps), (30, String::new()));
}
