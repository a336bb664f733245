//! Opening a long journal.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;

use serde_json::{Value, json};

use super::{median, peak_mib, time};
use crate::machine::Machine;
use crate::terminal::Terminal;

/// Turns of ten events, with a `/clear` after every hundred of them as a compaction would bound the conversation.
fn event(seq: u64) -> Value {
    let said = |role, text: String| json!({"type": "message", "message": {"role": role, "blocks": [{"type": "text", "text": text}]}});
    match seq % 10 {
        0 if seq.is_multiple_of(1_000) => json!({"type": "rewound", "to": 1, "conversation": {}}),
        1 => json!({"type": "turn_started"}),
        2 => said("user", format!("request {seq}")),
        3 | 5 => json!({"type": "call_started", "tool": "shell", "summary": "cargo test"}),
        4 | 6 => {
            json!({"type": "call_finished", "call": seq - 1, "ok": true, "summary": "", "text": "output\n".repeat(40), "millis": 9})
        }
        7 => said("assistant", format!("{} Reply {seq}.", "Some words. ".repeat(20))),
        8 => json!({"type": "turn_ended", "outcome": {"kind": "done"}}),
        _ => json!({"type": "usage", "input_tokens": 900, "output_tokens": 50}),
    }
}

fn append(journal: &std::path::Path, seqs: Range<u64>) {
    let mut file = BufWriter::new(File::options().append(true).open(journal).unwrap());
    let blank = "0".repeat(64);
    for seq in seqs {
        let line =
            json!({"v": 1, "seq": seq, "ts": "2026-01-01T00:00:00Z", "prev": blank, "event": event(seq), "sig": blank});
        writeln!(file, "{line}").unwrap();
    }
}

#[test]
#[ignore = "prints figures"]
fn a_long_journal() {
    for events in [10_000, 1_000_000] {
        let machine = Machine::with(&[]);
        machine.run(&["exec", "start"]).ended(0, "ok");
        let journal =
            machine.run(&["sessions", "--json"]).json()[0]["sessions"][0]["journal"].as_str().unwrap().to_owned();
        let written = fs::read_to_string(&journal).unwrap().lines().count() as u64;
        // The first reading leaves the summary that a live session would have. Then the journal grows past it.
        append(journal.as_ref(), written + 1..events - 900);
        let unsummarised = time(|| machine.run(&["snapshot"]).ended(0, "Reply"));
        append(journal.as_ref(), events - 900..events);
        for command in ["watch", "resume"] {
            let mut memory = 0.0;
            let open = median((0..9).map(|_| {
                let mut terminal = None;
                let took = time(|| {
                    _ = terminal
                        .insert(Terminal::start(&machine.command(&[command]), (120, 40)))
                        .wait_for(&format!("{}.", events - 3))
                });
                memory = peak_mib(terminal.as_ref().unwrap().pid());
                took
            }));
            println!(
                "{events} events, {command}: {open:.1?}, peak {memory:.0} MiB; without a summary {unsummarised:.1?}"
            );
        }
    }
}
