//! The message that `C` suggests.

use super::*;
use crate::draft::Decision::Accepted;
use crate::journal::estimate_tokens;
use crate::protocol::Reply;
use crate::testing::server::{Script, write_file};

const TOKEN: &str = concat!("ghp_", "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8");

/// The first of two hunks in `a.txt` is accepted, in a repository whose subjects name an area.
fn reviewed(settings: &str, answer: Script) -> Live {
    let scratch = Scratch::with(&[("a.txt", &numbered(30, &[]))]).committed();
    for subject in ["cart: add a total", "docs: name the tax", "cart: round down"] {
        scratch.git(&["commit", "-q", "--allow-empty", "-m", subject]);
    }
    let calls = [
        edit("a.txt", "line 2\n", &format!("first {TOKEN}\n")),
        edit("a.txt", "line 25\n", "second\n"),
        write_file("a.lock", &numbered(5_000, &[])),
    ];
    let mut live = Live::start(scratch, settings, vec![Script::calls(&calls), Script::text("Done."), answer]);
    live.ask("Please rename the second line. Be quick.");
    live.decide("a.txt", 0, Accepted);
    live
}

fn text_of(reply: Reply) -> String {
    let Reply::CommitMessage(message) = reply else { panic!("{reply:?}") };
    message
}

#[test]
fn the_model_writes_it_from_the_accepted_lines_in_the_logs_style() {
    let mut live = reviewed("", Script::text("```\nfix(lines): Call it first.\n\nThe old name misled.\n```"));
    live.decide("a.lock", 0, Accepted);
    let message = text_of(live.request(Request::SuggestCommitMessage).unwrap());
    assert_eq!(message, "lines: call it first\n\nThe old name misled.");
    let shown = live.server.last_messages().join("\n");
    for words in ["`area: summary`", "docs: name the tax", "Be quick", "+first [REDACTED]", "+line 5000"] {
        assert!(shown.contains(words), "{words} is not in {shown}");
    }
    assert!(!shown.contains("+second") && estimate_tokens(&shown) < 7_000);
}

#[test]
fn without_the_model_it_comes_from_the_request() {
    let mut live = reviewed("[commit]\nuse_model = false", Script::text("never: asked for"));
    assert_eq!(text_of(live.request(Request::SuggestCommitMessage).unwrap()), "a: rename the second line");
    assert_eq!(live.server.requests().len(), 2);
}

#[test]
fn a_slow_model_holds_back_nothing_and_ends_with_a_cancel_or_a_commit() {
    for commits in [false, true] {
        let mut live = reviewed("", Script::deltas(&[]).stalling());
        let suggestion = live.send(Request::SuggestCommitMessage);
        live.request(Request::Undo(crate::protocol::Undo::List)).unwrap();
        while live.server.requests().len() < 3 {
            std::thread::yield_now();
        }
        assert!(!live.has_reply(suggestion));
        let ending = if commits { live.apply(Some("")) } else { live.send(Request::Cancel) };
        assert_eq!(text_of(live.reply(suggestion).unwrap()), "a: rename the second line");
        live.reply(ending).unwrap();
        assert_eq!(live.scratch.git(&["log", "-1", "--format=%s"]) == "a: rename the second line\n", commits);
    }
}
