use super::*;
use crate::protocol::{Models, Request};
use crate::testing::numbered;
use crate::testing::server::{edit, shell, write_file};

#[test]
fn part_of_a_hunk_is_accepted_line_by_line() {
    let mut desk = Desk::reviewing(&[("a", "top\nend\n")], &[write_file("a", "top\none\ntwo\nthree\nend\n")]);
    desk.press("v y n y").shows("✓ 1  ✗ 0  ○ 0").press("A").shows("Applied to a.");
    assert_eq!(desk.live.scratch.read("a"), "top\none\nthree\nend\n");
}

#[test]
fn files_are_decided_whole_and_a_decision_is_taken_back() {
    let old = numbered(30, &[]);
    let new = numbered(30, &[(2, "x"), (25, "y")]);
    let mut desk =
        Desk::reviewing(&[("a", &old), ("b", &old), ("c", &old)], &["a", "b", "c"].map(|name| write_file(name, &new)));
    desk.press("Y N").shows("✓ 2  ✗ 2  ○ 2").press("u").shows("✓ 2  ✗ 0  ○ 4");
    desk.press("H j n")
        .shows("✓ 2  ✗ 1  ○ 3")
        .press("h k n")
        .shows("✓ 1  ✗ 2  ○ 3")
        .press("Ctrl+A A")
        .shows("Applied to");
    assert_eq!(
        ["a", "b", "c"].map(|name| desk.live.scratch.read(name)),
        [numbered(30, &[(2, "x")]), new, numbered(30, &[(2, "x")])]
    );
}

#[test]
fn search_owns_n_until_escape_and_the_file_list_jumps() {
    let calls: Vec<_> = (10..40)
        .map(|number| write_file(&format!("f{number}"), if number % 15 == 0 { "needle\n" } else { "hay\n" }))
        .collect();
    let mut desk = Desk::reviewing(&[], &calls);
    desk.press("/").paste("needle").press("Enter n Esc y").shows("✓ 1  ✗ 0");
    desk.press("f").paste("f39").press("Enter y").shows("✓ 2").press("A").shows("Applied to f30, f39.");
}

#[test]
fn context_widens_and_narrows() {
    let mut desk = Desk::reviewing(&[("a", &numbered(30, &[]))], &[edit("a", "line 15\n", "x\n")]);
    assert_eq!(["j", "+", "-"].map(|key| desk.press(key).screen().contains("line 22")), [false, true, false]);
}

#[test]
fn keys_typed_right_after_commit_edit_its_message() {
    let mut desk = Desk::reviewing(&[], &[write_file("a", "x\n")]);
    desk.press("y C Ctrl+U n o Enter").shows("Committed");
    assert_eq!(desk.live.scratch.git(&["log", "-1", "--format=%s"]), "no\n");
}

#[test]
fn a_question_takes_neither_the_keyboard_nor_a_key_from_before_it_was_drawn() {
    let mut desk = Desk::new(Live::start(
        Scratch::with(&[]),
        "[policy]\napproval = 'untrusted'",
        vec![Script::calls(&[shell("echo x >a")])],
    ));
    let early = Instant::now();
    desk.press("g o Enter").shows("Run this command?").press("a d d");
    assert_eq!(desk.app.typed(), "add");
    desk.press("Ctrl+G");
    desk.app.key(crossterm::event::KeyCode::Char('a').into(), early);
    assert_eq!(desk.app.take_effects(), []);
    desk.press("a").shows("○ 1");
}

#[test]
fn a_command_too_long_for_the_panel_must_be_seen_whole_before_it_is_allowed() {
    let line = format!("{}echo hidden >a", "true\n".repeat(40));
    let mut desk = Desk::new(Live::start(
        Scratch::with(&[]),
        "[policy]\napproval = 'untrusted'",
        vec![Script::calls(&[shell(&line)])],
    ));
    desk.press("g o Enter").shows("shows all of it").press("Esc a").shows("to see all of it first");
    desk.press("Ctrl+G G").shows("echo hidden").press("a").shows("○ 1");
}

#[test]
fn a_paste_is_one_message_and_a_mistyped_command_stays_in_the_input() {
    let mut desk = Desk::new(Live::start(Scratch::with(&[]), "", Vec::new()));
    desk.paste("/hlep").press("Enter").shows("Did you mean /help?");
    assert_eq!(desk.app.typed(), "/hlep");
    desk.press("Ctrl+U").paste("one\rtwo").press("Ctrl+J x");
    desk.app.key(crossterm::event::KeyCode::Enter.into(), Instant::now());
    assert_eq!(desk.app.take_effects()[0], Effect::Request(Request::Send("one\ntwo\nx".to_owned())));
}

#[test]
fn a_choice_and_a_key_are_sent_as_requests_and_the_key_is_never_drawn() {
    let mut desk = Desk::new(Live::start(Scratch::with(&[]), "", Vec::new()));
    desk.paste("/approval").press("Enter").shows("every command asks");
    desk.paste("auto").press("Down Enter").shows("Approval is now auto.");
    desk.paste("/login anthropic").press("Enter").shows("Key for Anthropic");
    assert!(desk.paste("sk-1").screen().contains("› ••••"));
    let login = Models::Login { provider: Some("anthropic".into()), key: Some("sk-1".into()), switches: false };
    assert_eq!(desk.effects_of("Enter"), [Effect::Request(Request::Models(login))]);
}

#[test]
fn the_commit_prompt_closes_when_there_is_nothing_to_commit() {
    let mut desk = Desk::reviewing(&[], &[write_file("a", "x\n")]);
    assert!(desk.press("C").screen().contains("Commit message"));
    while desk.screen().contains("Commit message") {
        desk.live.next_update();
    }
    assert!(desk.screen().contains("y accept"));
}

#[test]
fn work_that_has_no_events_can_be_cancelled() {
    let mut desk = Desk::new(Live::start(Scratch::with(&[]), "", Vec::new()));
    desk.app.update(Update::Busy(true));
    assert_eq!(desk.effects_of("Ctrl+C"), [Effect::Request(Request::Cancel)]);
}

#[test]
fn the_cursor_returns_to_its_hunk_after_a_save_that_emptied_the_file_for_a_while() {
    let old = numbered(60, &[]);
    let new = numbered(60, &[(5, "x"), (30, "y"), (55, "z")]);
    let mut desk = Desk::reviewing(&[("a", &old)], &[write_file("a", &new)]);
    desk.size = (80, 40);
    desk.press("j").shows("▌○  2/3");
    desk.live.scratch.write("a", "");
    desk.shows("1/1");
    desk.live.scratch.write("a", numbered(60, &[(15, "mine")]));
    let screen = desk.shows("/3").screen();
    assert!(screen.contains("▌○  2/3"), "{screen}");
}

#[test]
fn a_cleared_key_prompt_still_hides_what_is_typed() {
    let mut desk = Desk::new(Live::start(Scratch::with(&[]), "", Vec::new()));
    desk.paste("/login anthropic").press("Enter").shows("Key for Anthropic");
    assert!(desk.paste("wrong").press("Ctrl+U").paste("right\n").screen().contains("› ••••• "));
}
