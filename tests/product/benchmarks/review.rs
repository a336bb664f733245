//! From a key in the Diff pane to its effect on the screen.

use std::time::Duration;

use super::{median, time};
use crate::machine::Machine;
use crate::terminal::Terminal;

/// Each hunk takes ten lines of a unified diff.
fn with_uncommitted_hunks(hunks: usize) -> Machine {
    let text = |changed: &dyn Fn(usize) -> String| -> String {
        let context = |hunk| (0..9).map(|line| format!("context {hunk:05} {line}\n")).collect::<String>();
        (0..hunks).map(|hunk| context(hunk) + &changed(hunk)).collect()
    };
    let machine = Machine::with(&[("big.txt", &text(&|hunk| format!("old {hunk:05}\n")))]).committed();
    machine.write("big.txt", text(&|hunk| format!("new {hunk:05}\nadded {hunk:05}\n")));
    machine
}

fn review(machine: &Machine, first_words: &str) -> Terminal {
    let terminal = Terminal::start(&machine.command(&["review"]), (120, 40));
    terminal.wait_for(first_words);
    terminal
}

/// A person's pace, so that one key's work is over before the next.
fn pause() {
    std::thread::sleep(Duration::from_millis(50));
}

#[test]
#[ignore = "prints figures"]
fn many_hunks() {
    for hunks in [2_000, 20_000] {
        let machine = with_uncommitted_hunks(hunks);
        let open = median((0..7).map(|_| time(|| review(&machine, "new 00000"))));
        let terminal = review(&machine, "new 00000");
        let press = |key: &str, effect: String| {
            pause();
            time(|| terminal.keys(key).wait_for(&effect))
        };
        let next = median((2..42).map(|hunk| press("j", format!("▌○  {hunk}/"))));
        let decide = median((1..41).map(|accepted| press("y", format!("✓ {accepted}  ✗"))));
        println!("{hunks} hunks: open {open:.1?}, next hunk {next:.2?}, decide {decide:.2?}");
    }
}

#[test]
#[ignore = "prints figures"]
fn a_line_of_a_megabyte() {
    let line = "var a = f(b, c); ".repeat((1 << 20) / 17);
    let machine = Machine::with(&[("app.js", &format!("{line}\n"))]).committed();
    machine.write("app.js", format!("start(); {line}\n"));
    let open = median((0..7).map(|_| time(|| review(&machine, "○ 1"))));
    let terminal = review(&machine, "○ 1");
    let decide = median([("y", "✓ 1  ✗"), ("u", "✓ 0  ✗")].repeat(10).into_iter().map(|(key, effect)| {
        pause();
        time(|| terminal.keys(key).wait_for(effect))
    }));
    println!("A 1 MB line: open {open:.1?}, decide {decide:.2?}");
}
