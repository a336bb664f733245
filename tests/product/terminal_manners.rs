//! What the workbench says to the terminal beside its frames.

use std::fs;

use crate::machine::{Machine, eventually};
use crate::server::{Script, write_file};
use crate::terminal::Terminal;

fn colours(screen: &vt100::Screen) -> Vec<vt100::Color> {
    let cells = (0..40).flat_map(|row| (0..120).filter_map(move |column| screen.cell(row, column)));
    cells.flat_map(|cell| [cell.fgcolor(), cell.bgcolor()]).filter(|colour| *colour != vt100::Color::Default).collect()
}

fn drafting() -> Machine {
    Machine::with(&[]).answering(vec![Script::calls(&[write_file("a.py", "import os\n")]), Script::text("Written.")])
}

#[test]
fn the_colours_suit_the_terminal() {
    let terminal = drafting().with_variable("COLORTERM", "truecolor").open(&[]);
    terminal.keys("\x1b]11;rgb:ffff/fefe/f0f0\x1b\\typed").wait_for("› typed");
    terminal.wait_until("the light theme", |screen| colours(screen).contains(&vt100::Color::Rgb(0x0b, 0x6e, 0x8a)));
    for (name, value, most) in
        [("NO_COLOR", "1", None), ("TERM", "linux", Some(15)), ("TERM", "xterm-256color", Some(255))]
    {
        let machine = drafting().with_variable(name, value);
        let fits = |colour: &vt100::Color| matches!(colour, vt100::Color::Idx(index) if Some(*index) <= most);
        machine
            .open(&[])
            .keys("go\r")
            .wait_for("import os")
            .wait_until(value, |screen| colours(screen).iter().all(fits));
    }
}

#[test]
fn the_title_the_bell_and_the_clipboard_reach_the_terminal() {
    let machine = drafting();
    let terminal = machine.open(&[]);
    terminal
        .keys("\x1b[Ogo\r")
        .wait_for("Written.")
        .wait_for_bytes("\x1b]2;galley: review · project\x1b\\")
        .wait_for_bytes("\x07");
    terminal.keys("\t\t\x19").wait_for_bytes("\x1b]52;c;aW1wb3J0IG9zCg==");
}

#[test]
fn the_editor_writes_the_message_and_the_conversation_is_exported() {
    let machine =
        Machine::with(&[]).answering(vec![Script::text("Read.")]).with_variable("EDITOR", "sed -i s/draft/final/");
    let terminal = machine.open(&[]);
    terminal
        .keys("a draft\x18")
        .wait_for("› a final")
        .keys("\r")
        .wait_for("Read.")
        .keys("/export talk.md\r")
        .wait_for("Exported");
    assert_eq!(machine.read("talk.md"), "# a final\n\n## You\n\na final\n\n## Agent\n\nRead.\n");
    terminal.keys("/export talk.md\r").wait_for("cannot create");
    drop(terminal);
    machine
        .open(&[])
        .wait_for("scripted")
        .keys("\x12")
        .wait_for("/export talk.md")
        .keys("final\r")
        .wait_for("› a final");
}

#[test]
fn ctrl_z_gives_the_shell_back_and_fg_returns() {
    let machine = Machine::with(&[]).with_variable("PS1", "shell> ");
    let terminal = Terminal::start(machine.program("bash").arg("--norc"), (120, 40));
    terminal
        .wait_for("shell> ")
        .keys(&format!("{}\r", env!("CARGO_BIN_EXE_galley")))
        .wait_for("F1 help")
        .keys("half\x1a")
        .wait_for("Stopped");
    terminal.keys("fg\r").wait_for("F1 help").keys(" typed").wait_for("› half typed").keys("\x15/quit\r");
    terminal.wait_until("the shell is back", |screen| !screen.alternate_screen());
}

#[test]
fn the_users_theme_and_keys_are_used_and_their_faults_named() {
    let machine = Machine::with(&[
        ("../galley/config.toml", "[ui]\nkeymap = 'Emacs'\ntheme = 'mine'"),
        ("../galley/keymap.toml", "\u{feff}[typing]\r\nsubmit = ['Ctrl+U']\r\n"),
        ("../galley/themes/mine.toml", "[palette]\naccent = 'sparkly'"),
    ]);
    let terminal = machine.open(&[]);
    terminal
        .resize((220, 40))
        .wait_for("sparkly, in focus, is no colour")
        .wait_for("clear_input")
        .wait_for("Alt+X palette");
    terminal.keys("/theme nord\x15");
    eventually("the choice is kept", || fs::read_to_string(machine.outside("galley/theme-choice.toml")).is_ok());
    machine.run(&["config"]).ended(0, "ui.theme = \"nord\"");
}

#[test]
fn keys_that_come_with_a_resize_or_in_a_long_burst_are_not_held_back() {
    let machine = Machine::with(&[]);
    let terminal = machine.open(&[]);
    terminal.keys("ready ").wait_for("ready");
    // Galley is stopped so that it often finds the resize and the keys in one poll.
    for round in 0..20 {
        let word = format!("w{round}.");
        terminal.signal(libc::SIGSTOP).resize((100 + round, 30)).signal(libc::SIGCONT).burst(&word).wait_for(&word);
    }
    terminal.signal(libc::SIGSTOP).burst(&format!("{}end", "x".repeat(1_500))).signal(libc::SIGCONT).wait_for("xend");
}
