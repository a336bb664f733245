//! The map of a large tree, and memory over a long conversation.

use std::fs;
use std::time::Duration;

use super::{median, peak_mib, resident_mib, time};
use crate::machine::Machine;
use crate::small_window;
use crate::terminal::Terminal;

const WORDS: [&str; 12] =
    ["order", "cart", "price", "user", "token", "cache", "route", "event", "queue", "report", "image", "login"];

/// Python files of eight functions and about 1 KB, a hundred to a folder.
fn tree(files: usize) -> Machine {
    let machine = Machine::with(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut name = || format!("{}_{}{}", WORDS[random.usize(..12)], WORDS[random.usize(..12)], random.u32(..100_000));
    for number in 0..files {
        let mut function = |_| {
            format!(
                "def {}(value):\n    \"\"\"Works out one part.\"\"\"\n    return {}(value) + {}\n\n\n",
                name(),
                name(),
                name()
            )
        };
        let text: String = (0..8).map(&mut function).collect();
        machine.write(&format!("p{}/m{}/{}.py", number / 5_000, number / 100, name()), text);
    }
    machine
}

/// The time to the first echoed key, and the median of the next forty.
fn start_and_type(machine: &Machine) -> (Terminal, Duration, Duration) {
    let mut terminal = None;
    let first = time(|| _ = terminal.insert(machine.open(&[])).keys("z").wait_for("› z"));
    let terminal = terminal.unwrap();
    let keys = (2..42).map(|count| {
        // Spread over two seconds of the indexing.
        std::thread::sleep(Duration::from_millis(50));
        time(|| terminal.keys("z").wait_for(&"z".repeat(count)))
    });
    let keys = median(keys);
    (terminal, first, keys)
}

#[test]
#[ignore = "prints figures"]
fn a_large_tree() {
    for files in [10, 10_000, 100_000] {
        let machine = tree(files);
        let (_, first, keys) = start_and_type(&machine);
        println!("{files} files, while indexing: first key {first:.1?}, later keys {keys:.1?}");
        fs::remove_dir_all(machine.outside("galley/cache/maps")).unwrap();
        let [cold, warm] = [(); 2].map(|()| time(|| machine.run(&["context", "map"]).ended(0, "Wrote")));

        machine.write("probe.py", "def zebra_start(): pass\n");
        let terminal = machine.open(&[]);
        terminal.keys("@zebra_").wait_for("zebra_start");
        let saves = median((0..15).map(|round| {
            let name = format!("zebra_{round}x");
            time(|| (machine.write("probe.py", format!("def {name}(): pass\n")), terminal.wait_for(&name)))
        }));
        let queries = [
            ("ordercart1", "order_cart1"),
            ("login_ima", "login_image"),
            ("probe", "probe.py"),
            ("zbr14", "zebra_14x"),
        ];
        let mentions =
            queries.into_iter().filter(|(query, _)| files > 10 || !query.contains(['c', 'g'])).cycle().take(20).map(
                |(query, answer)| {
                    terminal.keys("\x15").wait_without("› @").wait_without(answer);
                    time(|| terminal.keys(&format!("\x1b[200~@{query}\x1b[201~")).wait_for(answer))
                },
            );
        let mentions: Vec<Duration> = mentions.collect();
        std::thread::sleep(Duration::from_secs(2));
        let before = super::cpu_time(terminal.pid());
        std::thread::sleep(Duration::from_secs(10));
        println!(
            "  cold {cold:.2?}, warm {warm:.2?}; a save {saves:.0?}; @ {:.1?}, at most {:.1?}; idle {:?} of CPU in 10 s; {:.0} MiB, peak {:.0}",
            median(mentions.clone()),
            mentions.iter().max().unwrap(),
            super::cpu_time(terminal.pid()) - before,
            resident_mib(terminal.pid()),
            peak_mib(terminal.pid()),
        );
    }
}

#[test]
#[ignore = "prints figures"]
fn two_thousand_turns() {
    let mut machine = Machine::with(&[]);
    let (server, tally) = small_window::start();
    machine.model = server;
    for (name, text) in small_window::files() {
        machine.write(&name, text);
    }
    fs::write(machine.outside("galley/config.toml"), format!("[backend]\ncontext_window = {}", small_window::WINDOW))
        .unwrap();
    let terminal = machine.open(&[]);
    for turn in 1..=2_000 {
        terminal.keys(&format!("Now look at part {turn}.\r")).wait_for(&format!("Reply {turn}."));
        if turn % 200 == 0 {
            println!(
                "turn {turn}: {:.1} MiB, {} requests rejected",
                resident_mib(terminal.pid()),
                tally.lock().unwrap().rejected
            );
        }
    }
}
