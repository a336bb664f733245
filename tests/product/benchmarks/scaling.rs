//! What ten times the reply, the history or the output costs.

use std::time::Duration;

use serde_json::{Value, json};

use super::{cpu_time, median, peak_mib, time};
use crate::machine::Machine;
use crate::server::{Script, Server, shell};
use crate::terminal::Terminal;

/// From a key to its echo, for as long as the screen lacks `end`, and at least 20 times.
fn keys_until(terminal: &Terminal, end: &str) -> (Duration, Duration) {
    let mut times = Vec::new();
    while times.len() < 20 || !terminal.text().contains(end) {
        std::thread::sleep(Duration::from_millis(100));
        times.push(time(|| terminal.keys("§").wait_for("› §")));
        terminal.keys("\x15").wait_without("› §");
    }
    (median(times.clone()), times.into_iter().max().unwrap())
}

fn report(what: &str, machine: &Machine) {
    let terminal = machine.open(&[]);
    let (usual, worst) = keys_until(terminal.keys("go\r"), "FINISHED");
    let cpu = cpu_time(terminal.pid());
    let memory = peak_mib(terminal.pid());
    println!("{what}: CPU {cpu:.2?}, key {usual:.2?} (at worst {worst:.1?}), peak {memory:.0} MiB");
}

#[test]
#[ignore = "prints figures"]
fn a_long_reply() {
    let prose = "## A heading\n\nSome **bold** words and `code`, in a sentence.\n\n- one\n- two\n\n";
    for (kind, start, unit) in
        [("prose", "", prose), ("one code block", "```py\n", "total = price * count  # in cents\n")]
    {
        for kilobytes in [20, 200] {
            let text = format!("{start}{}FINISHED", unit.repeat(kilobytes * 1_000 / unit.len()));
            let deltas: Vec<Value> =
                text.as_bytes().chunks(16).map(|piece| json!({"content": str::from_utf8(piece).unwrap()})).collect();
            let script = Script { pause: Duration::from_millis(2), ..Script::deltas(&deltas).done() };
            report(&format!("{kilobytes} KB of {kind}"), &Machine::with(&[]).answering(vec![script]));
        }
    }
}

#[test]
#[ignore = "prints figures"]
fn a_flood_of_output() {
    for size in ["100M", "1000M"] {
        let scripts = vec![
            Script::calls(&[shell(&format!("yes 'a line of a build log' | head -c {size}"))]),
            Script::text("FINISHED"),
        ];
        report(&format!("{size}B of output"), &Machine::with(&[]).answering(scripts));
    }
}

#[test]
#[ignore = "prints figures"]
fn a_long_history() {
    let mut machine = Machine::with(&[("../galley/config.toml", "[backend]\ncontext_window = 32000")]);
    let mut replies = 0;
    machine.model = Server::responding(move |_, body| {
        replies += usize::from(body.contains("\"tools\""));
        Script::text(&format!("{}Reply {replies}.", "Some words. ".repeat(30)))
    });
    let terminal = machine.open(&[]);
    for turn in 1..=2_000 {
        terminal.keys(&format!("request {turn}\r")).wait_for(&format!("Reply {turn}."));
        if [200, 2_000].contains(&turn) {
            let cpu = cpu_time(terminal.pid());
            println!(
                "{turn} turns: CPU {cpu:.2?}, key {:.2?}, peak {:.0} MiB",
                keys_until(&terminal, "").0,
                peak_mib(terminal.pid())
            );
        }
    }
}
