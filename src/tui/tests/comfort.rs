use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::style::Color;

use super::*;
use crate::protocol::Request;
use crate::testing::numbered;
use crate::testing::server::{edit, shell};
use crate::tui::panes::focus::PaneId;

fn after_replies(replies: &[&str]) -> Desk {
    let mut desk =
        Desk::new(Live::start(Scratch::with(&[]), "", replies.iter().map(|reply| Script::text(reply)).collect()));
    for number in 1..=replies.len() {
        desk.live.ask(&format!("request {number}\nits second line"));
    }
    desk
}

#[test]
fn the_palette_runs_actions_and_commands_by_their_words() {
    let mut desk = Desk::reviewing(&[("a", "old\n")], &[edit("a", "old", "new")]);
    desk.press("Ctrl+P").paste("accept whole").press("Enter").shows("✓ 1");
    desk.press("Ctrl+P").paste("cache hits").press("Enter").shows("This session");
}

#[test]
fn history_is_searched_by_any_of_a_messages_lines() {
    let mut desk = after_replies(&["one", "two"]);
    desk.press("Ctrl+R").paste("second 1").press("Enter");
    assert_eq!(desk.app.typed(), "request 1\nits second line");
}

#[test]
fn a_long_paste_is_folded_sent_whole_and_deleted_whole() {
    let mut desk = after_replies(&[]);
    let long = numbered(500, &[]);
    assert!(
        desk.paste("see ").paste(&long).paste(&long).screen().contains("see [paste 1: 500 lines][paste 2: 500 lines]")
    );
    assert_eq!(
        desk.press("Backspace Ctrl+W").effects_of("Enter")[0],
        Effect::Request(Request::Send(format!("see {long}")))
    );
}

#[test]
fn the_cursor_follows_wide_characters_emoji_and_combining_marks() {
    for (text, width) in [("ab", 2), ("日本", 4), ("e\u{301}", 1), ("🙂", 2), ("👩\u{200d}💻", 2), ("❤\u{fe0f}", 2)]
    {
        let mut desk = after_replies(&[]);
        let mut terminal = Terminal::new(TestBackend::new(80, 24)).unwrap();
        desk.paste(text);
        terminal.draw(|frame| desk.app.draw(frame)).unwrap();
        assert_eq!(terminal.get_cursor_position().unwrap().x, 4 + width, "{text}");
        assert!(text == "ab" || text == "日本" || desk.press("Backspace").app.typed().is_empty(), "{text}");
    }
}

#[test]
fn what_is_copied_is_source_text() {
    let wide = "x".repeat(200);
    let mut desk = after_replies(&[&format!("Use **this**:\n```py\nif a:\n\t{wide}\n```")]);
    assert_eq!(desk.press("Esc Ctrl+Y Down").effects_of("Enter"), [Effect::Copy(format!("if a:\n\t{wide}\n"))]);
    let mut desk = Desk::reviewing(&[("a", "top\nold\n")], &[edit("a", "old", "one\ntwo")]);
    assert_eq!(desk.effects_of("Ctrl+Y"), [Effect::Copy("top\none\ntwo\n".to_owned())]);
    assert_eq!(desk.press("v j").effects_of("Ctrl+Y"), [Effect::Copy("one\n".to_owned())]);
}

#[test]
fn chat_logs_and_plan_are_searched() {
    let long = |name: &str| format!("{name} needle\n\n{}", numbered(40, &[]).replace('\n', "\n\n"));
    let mut desk = after_replies(&[&long("older"), &long("newer")]);
    assert!(desk.press("Esc /").paste("needle").press("Enter").screen().contains("newer needle"));
    assert!(desk.press("n").screen().contains("older needle"));
    assert_eq!(desk.draw().content.iter().filter(|cell| cell.bg == Color::Yellow).count(), "needle".len());
    assert!(desk.press("Esc /").paste("absent").press("Enter").screen().contains("Not found."));

    let todos = serde_json::json!({"todos": (1..60).map(|number| format!("step {number}.")).collect::<Vec<_>>()});
    let mut desk = Desk::reviewing(&[], &[shell("echo nee''dle"), shell("true"), ("todos", todos)]);
    assert!(desk.press("3 /").paste("needle").press("Enter Enter").screen().contains("echo nee''dle\n".trim_end()));
    assert!(
        !desk.screen().contains("true")
            && desk.press("Esc 1 /").paste("step 50").press("Enter").screen().contains("step 50.")
    );
}

#[test]
fn the_theme_picker_previews_and_only_enter_keeps() {
    let mut desk = after_replies(&[]);
    let paper = |desk: &mut Desk| desk.draw()[(40, 3)].bg;
    assert_eq!(paper(desk.paste("/theme").press("Enter n o r d")), Color::Rgb(0x2e, 0x34, 0x40));
    assert_eq!(paper(desk.press("Esc")), Color::Reset);
    assert_eq!(
        desk.paste("/theme").press("Enter Down Down").effects_of("Enter"),
        [Effect::SaveTheme("light".to_owned())]
    );
}

#[test]
fn the_wheel_scrolls_the_pane_under_it_and_a_click_goes_there() {
    let mut desk = after_replies(&[&numbered(60, &[]).replace('\n', "\n\n")]);
    desk.size = (120, 30);
    let point = |desk: &mut Desk, kind, column| {
        desk.draw();
        desk.app.mouse(MouseEvent { kind, column, row: 20, modifiers: KeyModifiers::NONE });
    };
    point(&mut desk, MouseEventKind::Down(MouseButton::Left), 3);
    point(&mut desk, MouseEventKind::ScrollUp, 110);
    assert!(desk.app.panes().focus().pane() == PaneId::Logs && desk.screen().contains("more below"));
}

#[test]
fn with_no_model_enter_lists_the_providers() {
    let setup = |setup: &mut crate::session::Setup| setup.config.settings.backend = Default::default();
    let mut desk = Desk::new(Live::start_with(Scratch::with(&[]), "", Vec::new(), setup));
    desk.shows("Enter choose a model")
        .press("Enter")
        .shows("Automatic")
        .paste("anthropic")
        .press("Enter")
        .shows("Key for Anthropic");
}

#[test]
fn the_users_command_shows_its_exit_code_only_when_it_fails() {
    let mut desk = after_replies(&[]);
    let screen = desk.paste("!echo fi''ne").press("Enter").shows("✓").screen();
    assert!(screen.contains("  fine") && !screen.contains("[exit code"), "{screen}");
    desk.paste("!exit 3").press("Enter").shows("[exit code 3]");
}
