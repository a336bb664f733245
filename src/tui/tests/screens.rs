use insta::assert_snapshot;
use serde_json::json;

use super::*;
use crate::testing::numbered;
use crate::testing::server::{edit, shell, write_file};

const CART: &str = "def total(items):\n    cents = sum(i.price for i in items)\n    return round(cents * TAX)\n";

fn shop() -> Desk {
    let plan = json!({"todos": [{"text": "Find the rounding", "status": "done"}, {"text": "Round half up", "status": "doing"}, "Add a test"]});
    let calls = [
        ("todos", plan),
        edit("cart.py", "round(", "half_up("),
        write_file("test_cart.py", "assert total([]) == 0\n"),
        shell("exit 3"),
    ];
    let reply = Script::text("`round` goes to the **even** cent.\n\n- one\n- two\n\n```python\nhalf_up(2.5)\n```");
    let mut desk =
        Desk::new(Live::start(Scratch::with(&[("cart.py", CART)]).committed(), "", vec![Script::calls(&calls), reply]));
    desk.live.ask("totals are a cent off");
    // The estimate depends on the length of the prompt, which is no business of these pictures.
    desk.draw();
    desk.app.session_mut().state_mut().context_tokens = 1_500;
    desk
}

#[test]
fn empty_panes_say_what_will_appear() {
    let mut desk = Desk::new(Live::start(Scratch::with(&[]), "", Vec::new()));
    desk.size = (120, 16);
    assert_snapshot!(desk.shows("scripted").screen());
}

#[test]
fn a_wide_screen_has_four_panes() {
    let mut desk = shop();
    desk.size = (120, 24);
    desk.press("Esc 2 y c").paste("name the case").press("Enter").shows("↳ name the case");
    assert_snapshot!(desk.screen());
}

#[test]
fn the_smallest_screen_has_one_pane_under_tabs() {
    let mut desk = shop();
    desk.size = (60, 15);
    assert_snapshot!(
        [desk.screen(), desk.press("Esc 2").screen(), desk.press("s").screen(), desk.press("3").screen()].concat()
    );
}

#[test]
fn every_kind_of_change_is_shown_for_what_it_is() {
    let moved = numbered(9, &[]);
    let files = [
        ("moved", moved.as_str()),
        ("run.sh", "x\n"),
        ("dos", "a\n"),
        ("space", "a b\n"),
        ("Cargo.lock", "1\n"),
        ("gone", "g\n"),
    ];
    let line = "mv moved renamed; chmod +x run.sh; ln -s dos link; printf '\\0\\1' >binary; touch empty; rm gone; \
        printf 'a\\r\\n' >dos; printf 'a\\tb ' >space; echo 2 >Cargo.lock";
    let mut desk = Desk::reviewing(&files, &[shell(line)]);
    desk.size = (80, 34);
    assert_snapshot!(desk.screen().split_once('\n').unwrap().1);
    desk.press("Ctrl+A").shows("○ 0").press("A").shows("Applied to");
    assert_eq!(desk.live.scratch.git(&["status", "--porcelain"]).lines().count(), 10);
}

#[test]
fn escape_sequences_and_direction_marks_are_drawn_as_text_everywhere() {
    let bad = "\u{1b}[2J\u{202e}";
    let calls =
        [write_file(&format!("f{bad}"), bad), shell(&format!("echo '{bad}'")), ("todos", json!({"todos": [bad]}))];
    let mut desk = Desk::new(Live::start(Scratch::with(&[]), "", vec![Script::calls(&calls), Script::text(bad)]));
    desk.live.ask(bad);
    for keys in ["Esc", "1", "2", "3", "k Enter"] {
        let screen = desk.press(keys).screen();
        assert!(screen.contains("␛[2J‹U+202E›") && !screen.contains(['\u{1b}', '\u{202e}']), "{screen}");
    }
}

#[test]
fn changed_words_stand_out_and_code_gets_its_colours() {
    let mut desk = shop();
    desk.press("Esc 2");
    let screen = desk.screen();
    let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains("half_up")).unwrap();
    let place = |word: &str| (line[..line.find(word).unwrap()].chars().count() as u16, row as u16);
    while desk.draw()[place("return")].fg == ratatui::style::Color::Reset {
        desk.colours_ready.recv().unwrap();
    }
    let drawn = desk.draw();
    assert_ne!(drawn[place("half_up")].bg, drawn[place("cents")].bg);
}

#[test]
fn no_size_and_no_key_breaks_the_screen() {
    let keys = [
        "Esc", "1", "2", "2", "2", "3", "4", "Tab", "j", "k", "h", "H", "y", "n", "u", "v", "s", "f", "z", "c", "/",
        "+", "Enter", "F1", "PgDn", "PgUp", "g", "G",
    ];
    let mut desk = shop();
    let mut random = fastrand::Rng::with_seed(7);
    desk.paste("日本語 👩‍💻 e\u{301}");
    for _ in 0..1_500 {
        desk.size = (random.u16(0..130), random.u16(0..30));
        assert_eq!(desk.press(random.choice(keys).unwrap()).draw().area.width, desk.size.0);
    }
}
