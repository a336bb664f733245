//! Pastes without brackets, which the terminal reports as keys.

use super::*;
use crate::protocol::Request;
use crate::testing::server::{shell, write_file};
use crate::tui::input::burst::{Burst, key_of};

impl Desk {
    /// The requests that these characters make when they arrive together.
    fn requests_of_burst(&mut self, sent: &str) -> Vec<Request> {
        self.draw();
        self.app.burst(Burst { keys: sent.chars().map(key_of).collect(), at: Instant::now(), follows_closely: false });
        let requests = self.app.take_effects().into_iter().filter_map(|effect| match effect {
            Effect::Request(Request::ListSavedPrompts) => None,
            Effect::Request(request) => Some(request),
            other => panic!("{sent:?} made {other:?}"),
        });
        requests.collect()
    }
}

fn with_a_draft_and_a_question() -> Desk {
    let calls = [write_file("a", "x\n"), write_file("b", "x\n"), shell("echo x >c")];
    let mut desk =
        Desk::new(Live::start(Scratch::with(&[]), "[policy]\napproval = 'untrusted'", vec![Script::calls(&calls)]));
    desk.press("g o Enter").shows("Run this command?");
    desk
}

#[test]
fn a_line_with_its_enter_waits_for_another_enter() {
    for line in ["fix it", "!rm x", "/approval yolo"] {
        let mut desk = Desk::new(Live::start(Scratch::with(&[]), "", Vec::new()));
        assert_eq!(desk.requests_of_burst(&format!("{line}\r")), []);
        assert_eq!(desk.shows("Press it again").app.typed(), format!("{line}\n"));
        assert!(matches!(desk.effects_of("Enter").first(), Some(Effect::Request(_))));
    }
}

#[test]
fn a_word_of_bound_keys_goes_to_the_input() {
    let mut desk = with_a_draft_and_a_question();
    for word in ["aA", "dad", "yA", "YA", "yy", "jjy", "Cq"] {
        assert_eq!(desk.press("Ctrl+U Esc 2").requests_of_burst(word), []);
        assert_eq!(desk.app.typed(), word);
    }
}

#[test]
fn keys_that_were_taken_for_a_paste_can_be_replayed() {
    let mut desk = Desk::reviewing(&[], &[write_file("a", "x\n"), write_file("b", "x\n")]);
    desk.paste("half").press("Esc 2");
    assert_eq!(desk.requests_of_burst("ny"), []);
    desk.press("A").shows("Press Ctrl+T").press("Ctrl+T").shows("Applied to b.");
    assert_eq!(desk.app.typed(), "half");
    assert_eq!(desk.press("4 Ctrl+U").requests_of_burst("fix it\r\x14")[0], Request::Send("fix it".to_owned()));
    assert_eq!(desk.requests_of_burst("one\rtwo\r\x14"), []);
}

#[test]
fn a_search_may_come_with_its_enter() {
    let mut desk = Desk::reviewing(&[], &[write_file("a", "hay\n"), write_file("b", "needle\n")]);
    desk.requests_of_burst("/needle\r");
    desk.shows("▌○  2/2");
}

#[test]
fn no_burst_sends_decides_or_applies_wherever_the_keyboard_is() {
    let characters: Vec<char> = "yYnNAadcCefTuvRSrtq1234ijk/: \r\r\t\n\x01\x07\x13".chars().collect();
    let places = ["1", "2", "3", "4", "2 c", "2 f", "2 v", "2 Ctrl+P", "F1"];
    let mut desk = with_a_draft_and_a_question();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..600 {
        desk.press("Esc Esc Esc 4 Ctrl+U Esc").press(random.choice(places).unwrap());
        let sent: String = (0..random.usize(2..6)).filter_map(|_| random.choice(&characters)).collect();
        let mut requests = desk.requests_of_burst(&sent);
        requests.retain(|request| *request != Request::ListRecipes);
        assert_eq!(requests, [], "{sent:?}");
    }
}
